package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"example.com/ebb/internal/core/model"
)

// FakeSSHScript is a stand-in for ssh that runs its last argument here. Like a real login, it prints
// things of its own first. A file ADDRESS.down beside it makes that host refuse, and ends a kept shell at its next script.
const FakeSSHScript = `#!/bin/sh
[ "$1" != -G ] || exit 0
while [ "$1" != -- ]; do shift; done
down=${0%/*}/$2.down
if [ -e "$down" ]; then
	echo "ssh: connect to host $2 port 22: No route to host" >&2
	exit 255
fi
echo Welcome
printf 'Mind the gap' >&2
session() { exec sh -c "$3"; }
case $3 in
*ebb-shell) while IFS= read -r line && [ ! -e "$down" ]; do printf '%s\n' "$line"; done | session "$@" ;;
*) session "$@" ;;
esac
`

// FakeHosts are hosts that are folders of this machine, for tests that need no sshd.
type FakeHosts struct {
	Hosts []*model.Host
	bin   string
}

// FakeSSH puts a stand-in for ssh on the PATH, and returns n hosts that it reaches.
func FakeSSH(t *testing.T, n int) *FakeHosts {
	t.Helper()
	f := &FakeHosts{bin: t.TempDir()}
	if err := os.WriteFile(f.bin+"/ssh", []byte(FakeSSHScript), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", f.bin+":"+os.Getenv("PATH"))
	for i := range n {
		h := &model.Host{ID: fmt.Sprintf("%020x", i+1), Name: fmt.Sprintf("host%d", i+1), SSH: model.SSH{Dir: t.TempDir() + "/it's $here"}}
		h.Address = fmt.Sprintf("127.0.0.%d", i+2)
		f.Hosts = append(f.Hosts, h)
	}
	return f
}

// CutOff makes the host refuse until heal is called.
func (f *FakeHosts) CutOff(t *testing.T, h *model.Host) (heal func()) {
	t.Helper()
	down := Write(t, f.bin+"/"+h.Address+".down", "")
	heal = func() { _ = os.Remove(down) }
	t.Cleanup(heal)
	return heal
}

// RequireHostTools skips a test that runs units on fake hosts where this machine could be no host.
func RequireHostTools(t *testing.T) {
	t.Helper()
	for _, tool := range []string{"setsid", "flock"} {
		if _, err := exec.LookPath(tool); err != nil {
			Lack(t, tool)
		}
	}
}
