package testbed

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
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
func NewSSHNetwork(t *testing.T) *SSHNetwork {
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

func newSSHKey(t *testing.T, path string) string {
	t.Helper()
	_ = os.Remove(path)
	Run(t, Tool(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)
	return path
}

// SSHHost is a machine with an sshd, and its own network, processes, /run and /var/lib.
type SSHHost struct {
	model.Host
	pid  int
	link string
	dir  string
}

// hostSetup runs in the host's namespaces, with its folder, its address, ip and the users' key.
const hostSetup = `set -e
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs -o mode=755 tmpfs /var/lib
mkdir -p /run/sshd /run/home/root
install -d -o admin /run/home/admin
install -d -o guest /run/home/guest
install -m 644 "$4" /run/authorized_keys
printf 'Defaults !fqdn\nadmin ALL=(ALL) NOPASSWD: ALL\n' | install -m 440 /dev/stdin /run/sudoers
[ ! -e /etc/sudoers ] || mount --bind /run/sudoers /etc/sudoers
echo localhost >/proc/sys/kernel/hostname
read -r _
"$3" link set lo up
"$3" addr add "$2/24" dev eth0
"$3" link set eth0 up
`

// Host adds a host. Its process 1 is a shell, which reaps.
func (n *SSHNetwork) Host(t *testing.T) *SSHHost {
	t.Helper()
	return n.boot(t, &syscall.SysProcAttr{}, func(sshd string) string { return sshd + " & wait" })
}

// boot starts a host, which runs the script that init returns for the command line of its sshd.
func (n *SSHNetwork) boot(t *testing.T, attr *syscall.SysProcAttr, init func(sshd string) string) *SSHHost {
	t.Helper()
	n.hosts++
	h := &SSHHost{link: "host" + strconv.Itoa(n.hosts), dir: t.TempDir()}
	h.Host = model.Host{ID: fmt.Sprintf("%020x", n.hosts), Name: h.link, SSH: model.SSH{Key: n.Key}}
	h.Address = "10.77.0." + strconv.Itoa(10+n.hosts)
	h.ChangeKey(t)
	config := sshdConfig(t, h.dir, "/run/authorized_keys")

	ip := Tool(t, "ip")
	cmd := exec.Command("sh", "-c", hostSetup+init(shell.Quote(Tool(t, "sshd"), "-D", "-f", config, "-E", h.dir+"/log")), "sh", h.dir, h.Address, ip, n.Key+".pub")
	attr.Cloneflags |= syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	attr.Setsid = true
	console, errConsole := os.OpenFile(h.dir+"/console", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	cmd.SysProcAttr, cmd.Stdout, cmd.Stderr = attr, console, console
	wired, errPipe := cmd.StdinPipe()
	if err := errors.Join(errConsole, errPipe, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	h.pid = cmd.Process.Pid
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		console.Close()
		if said, _ := os.ReadFile(console.Name()); t.Failed() && len(said) > 0 {
			t.Logf("the console of %s:\n%s", h.Name, command.LastLines(string(said), 20))
		}
	})
	Run(t, ip, "link", "add", h.link, "master", "hosts", "up", "type", "veth", "peer", "name", "eth0", "netns", strconv.Itoa(h.pid))
	fmt.Fprintln(wired)
	wired.Close()
	awaitSSHD(t, h.Address)
	return h
}

func sshdConfig(t *testing.T, dir, authorizedKeys string) string {
	t.Helper()
	return Write(t, dir+"/sshd_config", "HostKey "+dir+"/key\nAuthorizedKeysFile "+authorizedKeys+"\n"+
		"StrictModes no\nUsePAM no\nPidFile none\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nKexAlgorithms curve25519-sha256\n")
}

func awaitSSHD(t *testing.T, address string) {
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
func (n *SSHNetwork) Here(t *testing.T) string {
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
func (h *SSHHost) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", h.pid, path) }

// Run runs a command on the host as root, without SSH, and returns what it printed.
func (h *SSHHost) Run(t *testing.T, args ...string) string {
	t.Helper()
	return Run(t, append([]string{Tool(t, "nsenter"), "--target", strconv.Itoa(h.pid), "--mount", "--pid", "--net", "--"}, args...)...)
}

// Processes returns the argument lists of the host's processes by PID.
func (h *SSHHost) Processes() map[int]string {
	found := map[int]string{}
	files, _ := filepath.Glob(h.Path("/proc/[0-9]*/cmdline"))
	for _, file := range files {
		if args, _ := os.ReadFile(file); len(args) > 0 {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			found[pid] = strings.TrimSpace(strings.ReplaceAll(string(args), "\x00", " "))
		}
	}
	return found
}

// Clean returns an error that names all that ebb has left on the host: processes, folders and services.
func (h *SSHHost) Clean() error {
	var left []string
	for pid, args := range h.Processes() {
		if pid != 1 && !strings.Contains(args, "sshd") && !strings.Contains(args, "/systemd/systemd") && !strings.Contains(args, "read ebb_line") {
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
func (h *SSHHost) PublicKey(t *testing.T) string {
	t.Helper()
	return Run(t, "cat", h.dir+"/key.pub")
}

// ChangeKey gives the host a new key. sshd reads it for each login.
func (h *SSHHost) ChangeKey(t *testing.T) {
	t.Helper()
	newSSHKey(t, h.dir+"/key")
}

// CutOff drops all of the host's traffic without a word, until heal is called.
func (h *SSHHost) CutOff(t *testing.T) (heal func()) {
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
