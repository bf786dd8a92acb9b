package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// SSHHost is a machine with an sshd, and its own network, processes, /run and /var/lib. That, the
// users' homes and systemd's configuration outlast a boot. They are in memory, so a power cut loses no
// write that was not synced.
type SSHHost struct {
	model.Host
	pid   atomic.Int64
	boots atomic.Int64
	link  string
	dir   string

	// start runs its process 1.
	start func() (*exec.Cmd, error)
	// mu guards init, which is nil while the power is off, and ended, which is closed once that is gone.
	mu    sync.Mutex
	init  *exec.Cmd
	ended chan struct{}
}

// hostSetup runs in the host's namespaces, with its folder, its address, ip and the users' key.
const hostSetup = `set -e
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/sshd /run/home "$1/disk/lib" "$1/disk/home/root"
mount --bind "$1/disk/lib" /var/lib
mount --bind "$1/disk/home" /run/home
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
func (n *SSHNetwork) Host(t testing.TB) *SSHHost {
	t.Helper()
	return n.add(t, nil, func(sshd string) string { return sshd + " & wait" })
}

// add starts a host, which runs the script that init returns for the command line of its sshd. With a
// cgroup, each boot has one of its own below that.
func (n *SSHNetwork) add(t testing.TB, cgroup *os.File, init func(sshd string) string) *SSHHost {
	t.Helper()
	n.hosts++
	h := &SSHHost{link: "host" + strconv.Itoa(n.hosts), dir: t.TempDir()}
	h.Host = model.Host{ID: fmt.Sprintf("%020x", n.hosts), Name: h.link, SSH: model.SSH{Key: n.Key}}
	h.Address = "10.77.0." + strconv.Itoa(10+n.hosts)
	h.ChangeKey(t)
	Run(t, "mkdir", h.dir+"/disk")
	Run(t, "mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", h.dir+"/disk")
	console, err := os.OpenFile(h.dir+"/console", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	ip, hardware := Tool(t, "ip"), fmt.Sprintf("02:00:00:00:00:%02x", n.hosts)
	script := hostSetup + init(shell.Quote(Tool(t, "sshd"), "-D", "-f", sshdConfig(t, h.dir, "/run/authorized_keys"), "-E", h.dir+"/log"))
	h.start = func() (*exec.Cmd, error) {
		cmd := exec.Command("sh", "-c", script, "sh", h.dir, h.Address, ip, n.Key+".pub")
		cmd.Stdout, cmd.Stderr = console, console
		return cmd, h.boot(cmd, cgroup, ip, hardware)
	}
	t.Cleanup(func() {
		h.PowerOff()
		console.Close()
		if said, _ := os.ReadFile(console.Name()); t.Failed() && len(said) > 0 {
			t.Logf("the console of %s:\n%s", h.Name, command.LastLines(string(said), 20))
		}
		Run(t, "umount", "--lazy", h.dir+"/disk")
	})
	h.PowerOn(t)
	return h
}

// boot starts process 1 in namespaces of its own, and connects it to the network.
func (h *SSHHost) boot(cmd *exec.Cmd, cgroup *os.File, ip, hardware string) error {
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	if boots := h.boots.Add(1); cgroup != nil {
		dir := fmt.Sprintf("%s/boot-%d", cgroup.Name(), boots)
		errMake := os.Mkdir(dir, 0o755)
		own, err := os.Open(dir)
		if err != nil {
			return errors.Join(errMake, err)
		}
		defer own.Close()
		attr.UseCgroupFD, attr.CgroupFD, attr.Cloneflags = true, int(own.Fd()), attr.Cloneflags|syscall.CLONE_NEWCGROUP
	}
	cmd.SysProcAttr = attr
	wired, errPipe := cmd.StdinPipe()
	if err := errors.Join(errPipe, cmd.Start()); err != nil {
		return err
	}
	defer wired.Close()
	h.pid.Store(int64(cmd.Process.Pid))
	said, err := exec.Command(ip, "link", "add", h.link, "master", "hosts", "up", "type", "veth",
		"peer", "name", "eth0", "address", hardware, "netns", strconv.Itoa(cmd.Process.Pid)).CombinedOutput()
	if err != nil {
		return fmt.Errorf("cannot connect %s: %w: %s", h.Name, err, said)
	}
	_, err = fmt.Fprintln(wired)
	return err
}

// PowerOn boots the host, and waits for its sshd. If its process 1 ends, as in a reboot, it boots again.
func (h *SSHHost) PowerOn(t testing.TB) {
	t.Helper()
	h.mu.Lock()
	err := h.run(t, Tool(t, "ip"))
	h.mu.Unlock()
	if err != nil {
		t.Fatal(err)
	}
	awaitSSHD(t, h.Address)
}

// run starts process 1. The caller holds mu.
func (h *SSHHost) run(t testing.TB, ip string) error {
	cmd, err := h.start()
	if cmd.Process == nil {
		return err
	}
	ended := make(chan struct{})
	h.init, h.ended = cmd, ended
	go func() {
		defer close(ended)
		_ = cmd.Wait()                                    // however it ends
		_ = exec.Command(ip, "link", "del", h.link).Run() // it may have gone with its namespace
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.init == cmd && err == nil {
			if err := h.run(t, ip); err != nil {
				t.Error(err)
			}
		}
	}()
	return err
}

// PowerOff ends all of the host's processes at once.
func (h *SSHHost) PowerOff() {
	h.mu.Lock()
	cmd, ended := h.init, h.ended
	h.init = nil
	h.mu.Unlock()
	if cmd != nil {
		_ = cmd.Process.Kill() // it may have just ended
		<-ended
	}
}

// Boots counts the times that the host has booted.
func (h *SSHHost) Boots() int { return int(h.boots.Load()) }
