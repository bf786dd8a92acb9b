//go:build real && linux

// Package install tests what `make dist` and `make install` make, and the files in packaging.
package install

import (
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

const (
	checkout = "../../.."
	nobody   = 65534
	// distVariable hands what has been built to a test that runs in a process of its own.
	distVariable = "EBB_TEST_DIST"
)

func TestMain(m *testing.M) { ebbtest.Main(m) }

// dist builds this platform's files. Without -trimpath, it shares the cache of other builds.
func dist(t *testing.T) (dir string) {
	testbed.Tool(t, "dpkg-deb")
	dir = t.TempDir()
	testbed.Run(t, "make", "-C", checkout, "dist", "PLATFORMS=linux/"+runtime.GOARCH, "BUILDFLAGS=", "VERSION=v1.2.3-rc1", "DIST="+dir)
	return dir
}

func deb(dist string) string { return filepath.Join(dist, "ebb_1.2.3~rc1_"+runtime.GOARCH+".deb") }

func TestInstalledFromTheDeb(t *testing.T) {
	if os.Getenv(distVariable) == "" {
		dir, u := dist(t), ebbtest.New(t)
		if sums := testbed.Run(t, "sh", "-c", `cd "$1" && sha256sum -c SHA256SUMS`, "sh", dir); strings.Count(sums, ": OK") != 2 {
			t.Errorf("the checksums say:\n%s", sums)
		}
		binary := u.Root + "/unpacked/usr/bin/ebb"
		testbed.Run(t, "dpkg-deb", "-x", deb(dir), u.Root+"/unpacked")
		testbed.Run(t, "tar", "-C", dir, "-xzf", dir+"/ebb_1.2.3-rc1_linux_"+runtime.GOARCH+".tar.gz")
		testbed.Run(t, "cmp", dir+"/ebb", binary)
		wantStatic(t, binary)
		firstSteps(t, u, binary, "v1.2.3-rc1")
		t.Setenv(distVariable, dir)
	}
	testbed.Isolate(t, func(t *testing.T) { underSystemd(t, deb(os.Getenv(distVariable))) })
}

func TestInstalledFromAClone(t *testing.T) {
	top, err := exec.Command(testbed.Tool(t, "git"), "rev-parse", "--show-toplevel").Output()
	if err != nil {
		testbed.Lack(t, "to run in a git repository")
	}
	u, clone := ebbtest.New(t), t.TempDir()
	testbed.Run(t, "git", "clone", "-q", "--depth=1", "file://"+strings.TrimSpace(string(top)), clone)
	testbed.Run(t, "make", "-C", clone, "install", "PREFIX="+u.Root+"/prefix")
	version := testbed.Run(t, "git", "-C", clone, "describe", "--tags", "--always")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	firstSteps(t, u, u.Root+"/prefix/bin/ebb", version)
}

func wantStatic(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Error("the binary needs a dynamic linker")
	}
}

// firstSteps does what a new user does: in an empty folder, with an empty home, and with no
// variables but HOME, PATH and TMPDIR. For root it does so as another user.
func firstSteps(t *testing.T, u *ebbtest.User, binary, version string) {
	temp := u.Root + "/tmp"
	testbed.Run(t, "mkdir", u.Home, temp)
	var as *syscall.Credential
	if os.Geteuid() == 0 {
		as = &syscall.Credential{Uid: nobody, Gid: nobody}
		testbed.Run(t, "chmod", "755", u.Root)
		testbed.Run(t, "chown", fmt.Sprint(nobody), u.Home, u.Dir, temp)
	}
	sh := func(script string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(context.Background(), ebbtest.Timeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, "sh", "-c", script)
		cmd.Env = []string{"HOME=" + u.Home, "PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin", "TMPDIR=" + temp}
		cmd.Dir, cmd.SysProcAttr = u.Dir, &syscall.SysProcAttr{Credential: as}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	if said := sh("ebb version"); !strings.HasPrefix(said, "ebb "+version+" ") {
		t.Errorf("ebb version says %q, and the build is %s", said, version)
	}
	sh("ebb init && ebb apply")
	for _, in := range members(t, sh("ebb status -o json")) {
		testbed.Until(t, func() error { return healthy(fmt.Sprint(in.Address, ":", in.Ports["client"])) })
	}
	sh("ebb destroy --all --destroy-data --yes && ebb shutdown")
	u.Await("all of ebb's processes to end", func() bool { return len(proc.Within(u.Root)) == 0 })
	// What stays is the spec, and the controller's own files, of which none is an instance's.
	if left := sh(`ls -A . "$TMPDIR"; cd && find . ! -type d \( ! -path './.local/state/ebb/*' -o -path '*/ebb/process/*' \)`); strings.Join(strings.Fields(left), " ") != ".: ebb.yaml "+temp+":" {
		t.Errorf("left behind:\n%s", left)
	}
}

func members(t *testing.T, statusJSON string) []api.Instance {
	t.Helper()
	var status api.Status
	if err := json.Unmarshal([]byte(statusJSON), &status); err != nil || len(status.Stacks) != 1 || status.Stacks[0].Groups[0].Counts.Healthy != 3 {
		t.Fatalf("%v; the status is %s", err, statusJSON)
	}
	return status.Stacks[0].Groups[0].Instances
}

// healthy asks etcd itself whether a member takes a write, and is one of three.
func healthy(endpoint string) error {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, errPut := client.Put(ctx, "installed", endpoint)
	listed, err := client.MemberList(ctx)
	if err == nil && len(listed.Members) != 3 {
		err = fmt.Errorf("%s knows %d members", endpoint, len(listed.Members))
	}
	return errors.Join(errPut, err)
}
