package testbed

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/command/shell"
)

// ownCgroup makes a cgroup below the test's own, for a systemd to take as the whole tree.
func ownCgroup(t testing.TB) *os.File {
	t.Helper()
	mount, _, _ := strings.Cut(Run(t, "sh", "-c", "findmnt -n -t cgroup2 -o TARGET || true"), "\n")
	_, own, _ := strings.Cut(Run(t, "cat", "/proc/self/cgroup"), "0::")
	dir := filepath.Join(mount, own, "ebb-test-"+rand.Text())
	if mount == "" || os.Mkdir(dir, 0o755) != nil {
		Lack(t, "a cgroup2 tree that it can write to")
	}
	f, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		f.Close()
		_ = os.WriteFile(dir+"/cgroup.kill", []byte("1"), 0)
		Until(t, func() error { return removeCgroup(dir) })
	})
	return f
}

func removeCgroup(top string) error {
	var dirs []string
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

func systemdProgram(t testing.TB, name string) string {
	t.Helper()
	Tool(t, "systemctl")
	for _, dir := range []string{"/usr/lib/systemd/", "/lib/systemd/"} {
		if _, err := os.Stat(dir + name); err == nil {
			return dir + name
		}
	}
	Lack(t, name+": run scripts/install-real")
	return ""
}

// UserManager starts a systemd user manager, and points the test's environment at it. It needs Isolate.
func UserManager(t testing.TB) {
	t.Helper()
	runtime := scratch(t)
	Write(t, "/run/systemd/system/.booted", "")
	Write(t, runtime+"/units/basic.target", "[Unit]\n")
	Write(t, runtime+"/units/exit.target", "[Unit]\nDefaultDependencies=no\nSuccessAction=exit-force\n")
	Setenv(t, "XDG_RUNTIME_DIR", runtime)
	Setenv(t, "XDG_CONFIG_HOME", runtime+"/.config")
	Setenv(t, "DBUS_SESSION_BUS_ADDRESS", "unix:path="+runtime+"/bus")
	const enter = `echo $$ >"$1/cgroup.procs" && shift && exec unshare --cgroup --mount sh -c 'mount -t cgroup2 none /sys/fs/cgroup && exec "$@"' sh "$@"`
	Daemon(t, "sh", "-c", enter, "sh", ownCgroup(t).Name(), "env", "-i", "XDG_RUNTIME_DIR="+runtime, "HOME="+runtime, "SYSTEMD_GENERATOR_PATH=/run/none",
		"SYSTEMD_UNIT_PATH="+runtime+"/.config/systemd/user:"+runtime+"/systemd/user:"+runtime+"/units", systemdProgram(t, "systemd"), "--user", "--unit=basic.target")
	Until(t, func() error { return exec.Command("systemctl", "--user", "is-active", "basic.target").Run() })
}

// SystemdHost adds a host whose process 1 is systemd, with a journal and a manager for Admin. It
// loads none of the machine's own units, and cannot change the kernel's settings. `systemctl reboot` works.
func (n *SSHNetwork) SystemdHost(t testing.TB) *SSHHost {
	t.Helper()
	systemd, journald := systemdProgram(t, "systemd"), systemdProgram(t, "systemd-journald")
	const early = "[Unit]\nDefaultDependencies=no\n"
	h := n.add(t, ownCgroup(t), func(sshd string) string {
		script := "mkdir -p /run/units/user /run/systemd/journald.conf.d /run/user; install -d -m 700 -o admin /run/user/1000\n"
		for path, text := range map[string]string{
			"machine-id":                        "0123456789abcdef0123456789abcdef\n",
			"systemd/journald.conf.d/test.conf": "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\n",
			"units/sysinit.target":              early,
			"units/basic.target":                early + "Wants=systemd-journald.service sshd.service user@1000.service\n",
			"units/multi-user.target":           early + "Wants=basic.target\n",
			"units/shutdown.target":             early,
			"units/reboot.target":               early + "Requires=shutdown.target\nAfter=shutdown.target\nWants=reboot.service\nAllowIsolate=yes\n",
			"units/reboot.service":              early + "After=shutdown.target\nSuccessAction=exit-force\n",
			"units/user/basic.target":           early,
			"units/user/default.target":         early + "Wants=basic.target\n",
			"units/systemd-journald.service":    early + "[Service]\nType=notify\nStandardOutput=null\nExecStart=" + journald + "\n",
			"units/sshd.service":                "[Unit]\nAfter=user@1000.service\n[Service]\nExecStart=" + sshd + "\n",
			"units/user@1000.service": "[Unit]\nAfter=systemd-journald.service\n[Service]\nType=notify\nUser=admin\nSlice=user-1000.slice\nDelegate=yes\nKillSignal=SIGKILL\n" +
				"Environment=XDG_RUNTIME_DIR=/run/user/1000 SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_UNIT_PATH=/run/home/admin/.config/systemd/user:/run/user/1000/systemd/user:/run/units/user\n" +
				"ExecStart=" + systemd + " --user\n",
		} {
			script += shell.Print(text) + " >/run/" + path + "\n"
		}
		return script + `install -d -m 2755 -g systemd-journal /run/log/journal
mount --bind /run/machine-id /etc/machine-id
mount --bind "$1/console" /dev/console
mount -t tmpfs tmpfs /var/log
mkdir -p "$1/disk/systemd" && mount --bind "$1/disk/systemd" /etc/systemd
mount --bind -o ro /proc/sys /proc/sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 none /sys/fs/cgroup
exec env -i container=test SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_UNIT_PATH=/etc/systemd/system:/run/systemd/system:/run/units \
	setpriv --bounding-set=-sys_module,-sys_time,-sys_boot,-audit_control ` + systemd + " --system --unit=multi-user.target --log-target=journal"
	})
	return h
}
