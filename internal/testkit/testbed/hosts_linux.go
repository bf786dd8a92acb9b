package testbed

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

// Admin is the ordinary user of every SSH host, who may use sudo. Guest may not.
const (
	Admin = "admin"
	Guest = "guest"
)

// SSHHome is the folder in which the test's ssh finds its configuration and known_hosts.
const SSHHome = "/run/home/root/.ssh"

// SSHNetwork joins a test and its SSH hosts. It needs Isolate.
type SSHNetwork struct {
	// Key is the private key that every user of every host accepts.
	Key   string
	dir   string
	hosts int
}

// NewSSHNetwork makes a network without hosts. The machine's own users and their SSH files are hidden.
func NewSSHNetwork(t testing.TB) *SSHNetwork {
	t.Helper()
	requireIsolation(t)
	n := &SSHNetwork{dir: t.TempDir()}
	n.Key = newSSHKey(t, n.dir+"/id")
	for file, text := range map[string]string{
		"passwd": "root:x:0:0::/run/home/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n" +
			"admin:x:1000:1000::/run/home/admin:/bin/bash\nguest:x:1001:1001::/run/home/guest:/bin/sh\n",
		"shadow": "root:*:1::::::\nadmin:*:1::::::\nguest:*:1::::::\n",
		"group":  "root:x:0:\nadmin:x:1000:\nguest:x:1001:\nsystemd-journal:x:999:admin\nnogroup:x:65534:\n",
	} {
		Run(t, "chmod", "644", Write(t, n.dir+"/"+file, text))
		Run(t, "mount", "--bind", n.dir+"/"+file, "/etc/"+file)
	}
	Write(t, SSHHome+"/config", "")
	ip := Tool(t, "ip")
	Run(t, ip, "link", "add", "hosts", "type", "bridge")
	Run(t, ip, "addr", "add", "10.77.0.1/24", "dev", "hosts")
	Run(t, ip, "link", "set", "hosts", "up")
	return n
}

func newSSHKey(t testing.TB, path string) string {
	t.Helper()
	_ = os.Remove(path)
	Run(t, Tool(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)
	return path
}

func sshdConfig(t testing.TB, dir, authorizedKeys string) string {
	t.Helper()
	return Write(t, dir+"/sshd_config", "HostKey "+dir+"/key\nAuthorizedKeysFile "+authorizedKeys+"\n"+
		"StrictModes no\nUsePAM no\nPidFile none\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nKexAlgorithms curve25519-sha256\n")
}

func awaitSSHD(t testing.TB, address string) {
	t.Helper()
	Until(t, func() error {
		conn, err := net.DialTimeout("tcp", address+":22", 100*time.Millisecond)
		if err == nil {
			conn.Close()
		}
		return err
	})
}

// Here starts an sshd for root on the test's own machine, and returns its address.
func (n *SSHNetwork) Here(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	newSSHKey(t, dir+"/key")
	Run(t, "mkdir", "-p", "/run/sshd")
	Daemon(t, Tool(t, "sshd"), "-D", "-e", "-f", sshdConfig(t, dir, n.Key+".pub"))
	awaitSSHD(t, "127.0.0.1")
	return "127.0.0.1:22"
}

// As returns how to reach the host as a user.
func (h *SSHHost) As(user string, sudo bool) *model.Host {
	host := h.Host
	host.SSH.User, host.SSH.Sudo = user, sudo
	return &host
}

// Path returns where the test finds a file of the host.
func (h *SSHHost) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", h.pid.Load(), path) }

// Run runs a command on the host as root, without SSH, and returns what it printed.
func (h *SSHHost) Run(t testing.TB, args ...string) string {
	t.Helper()
	return Run(t, append([]string{Tool(t, "nsenter"), "--target", fmt.Sprint(h.pid.Load()), "--mount", "--pid", "--net", "--"}, args...)...)
}

// Processes returns the argument lists of the host's processes by PID. It leaves out a child that has
// yet to start its own program, and until then looks like a second copy of its parent.
func (h *SSHHost) Processes() map[int]string {
	all, parents := map[int]string{}, map[int]int{}
	folders, _ := filepath.Glob(h.Path("/proc/[0-9]*"))
	for _, folder := range folders {
		// The process may end at any time.
		args, _ := os.ReadFile(folder + "/cmdline")
		status, _ := os.ReadFile(folder + "/status")
		if parent := parentLine.FindSubmatch(status); len(args) > 0 && parent != nil {
			pid, _ := strconv.Atoi(filepath.Base(folder))
			all[pid] = strings.TrimSpace(strings.ReplaceAll(string(args), "\x00", " "))
			parents[pid], _ = strconv.Atoi(string(parent[1]))
		}
	}
	found := maps.Clone(all)
	maps.DeleteFunc(found, func(pid int, args string) bool { return args == all[parents[pid]] })
	return found
}

var parentLine = regexp.MustCompile(`(?m)^PPid:\s+(\d+)`)

// Clean returns an error that names all that ebb has left on the host: processes, folders and services.
func (h *SSHHost) Clean() error {
	var left []string
	for pid, args := range h.Processes() {
		idle := strings.Contains(args, "read ebb_line") || strings.HasSuffix(args, " ebb-shell") // they end with their connection
		if pid != 1 && !strings.Contains(args, "sshd") && !strings.Contains(args, "/systemd/systemd") && !idle {
			left = append(left, fmt.Sprintf("process %d: %.200s", pid, args))
		}
	}
	for _, pattern := range []string{
		"/var/lib/*", "/run/home/*/.local/share/*", "/run/home/*/.ebb*", "/run/ebb*/*", "/run/systemd/system/*", "/run/user/*/ebb*/*", "/run/user/*/systemd/user/*",
		"/etc/systemd/*/ebb-*", "/etc/systemd/*/*/ebb-*", "/run/home/*/.config/systemd/*/ebb-*", "/run/home/*/.config/systemd/*/*/ebb-*",
	} {
		files, _ := filepath.Glob(h.Path(pattern))
		for _, file := range files {
			if file = strings.TrimPrefix(file, h.Path("")); file != "/var/lib/systemd" && file != "/var/lib/sudo" {
				within, _ := exec.Command("find", h.Path(file), "-maxdepth", "4", "-printf", " %P").Output() // only for the message
				left = append(left, file+":"+string(within))
			}
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("%s is not clean:\n%s", h.Name, strings.Join(left, "\n"))
	}
	return nil
}

// Logins counts the logins that sshd has accepted.
func (h *SSHHost) Logins() int {
	log, _ := os.ReadFile(h.dir + "/log")
	return strings.Count(string(log), "Accepted publickey")
}

// PublicKey returns the host's key as a .pub file has it.
func (h *SSHHost) PublicKey(t testing.TB) string {
	t.Helper()
	return Run(t, "cat", h.dir+"/key.pub")
}

// ChangeKey gives the host a new key. sshd reads it for each login.
func (h *SSHHost) ChangeKey(t testing.TB) {
	t.Helper()
	newSSHKey(t, h.dir+"/key")
}

// CutOff drops all of the host's traffic without a word, until heal is called.
func (h *SSHHost) CutOff(t testing.TB) (heal func()) {
	t.Helper()
	ip := Tool(t, "ip")
	Run(t, ip, "link", "set", h.link, "nomaster")
	return func() { Run(t, ip, "link", "set", h.link, "master", "hosts") }
}

// VolumeOn returns a function that says where the test finds a volume of one of the hosts.
func VolumeOn(hosts ...*SSHHost) func(*model.Volume) string {
	return func(v *model.Volume) string {
		for _, h := range hosts {
			if h.ID == v.Host.ID {
				return h.Path(v.Path)
			}
		}
		return ""
	}
}

// KillOn returns a function that kills a process of an instance on one of the hosts.
func KillOn(hosts ...*SSHHost) func(*testing.T, *model.Subject, int) {
	return func(t *testing.T, s *model.Subject, pid int) {
		for _, h := range hosts {
			if h.ID == s.On.ID {
				h.Run(t, "kill", "-9", strconv.Itoa(pid))
			}
		}
	}
}
