// Package testbed starts the real programs that providers are tested against, each on files and in
// namespaces of its own.
package testbed

import (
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

	"example.com/ebb/internal/command"
)

const timeout = 90 * time.Second

// Lack skips the test, or fails it where EBB_REQUIRE_REAL is set.
func Lack(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("EBB_REQUIRE_REAL") == "1" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Tool returns the path of a program that scripts/install-real has put in .tools, or else that is on
// the PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	tools := filepath.Join(source, "../../../../.tools")
	for _, dir := range []string{"bin", "usr/bin", "usr/sbin", "usr/lib/cni"} {
		if found, _ := filepath.Glob(filepath.Join(tools, "*", dir, name)); len(found) > 0 {
			return found[0]
		}
	}
	found, err := exec.LookPath(name)
	if err != nil {
		Lack(t, name+": run scripts/install-real")
	}
	return found
}

// Setenv is t.Setenv for a test that may be a parallel one. It needs Isolate, where the process is the test's own.
func Setenv(t testing.TB, name, value string) {
	t.Helper()
	requireIsolation(t)
	if err := os.Setenv(name, value); err != nil {
		t.Fatal(err)
	}
}

// Run runs a command that has to succeed, and returns what it printed.
func Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := exec.Command(args[0], args[1:]...).Output()
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		err = fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	if err != nil {
		t.Fatalf("%s: %v", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out))
}

// Daemon starts a program that runs until the test ends or stop is called. A failed test shows the
// end of its output.
func Daemon(t testing.TB, args ...string) (stop func()) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() {
		_ = cmd.Wait() // It ends by a signal.
		close(ended)
	}()
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		select {
		case <-ended:
		case <-time.After(3 * time.Second):
			_ = cmd.Process.Kill()
			<-ended
		}
	}
	t.Cleanup(func() {
		if said, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s said:\n%s", filepath.Base(args[0]), command.LastLines(string(said), 8))
		}
		stop()
	})
	return stop
}

// Until waits for the check to pass, and otherwise fails the test with its last error.
func Until(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// Write writes a file, with its folders, and returns its path.
func Write(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// scratch returns a folder on the isolated /run. Its path is short enough for sockets, and what a
// daemon mounts there needs no clearing up.
func scratch(t testing.TB) string {
	t.Helper()
	requireIsolation(t)
	dir, err := os.MkdirTemp("/run", "")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// busyboxRoot returns a tar file of a root filesystem that holds BusyBox.
func busyboxRoot(t testing.TB) string {
	t.Helper()
	root, busybox := scratch(t), Tool(t, "busybox")
	Run(t, "install", "-D", busybox, root+"/bin/busybox")
	Run(t, "install", "-d", "-m", "1777", root+"/tmp")
	Run(t, "chmod", "755", root)
	for applet := range strings.FieldsSeq(Run(t, busybox, "--list")) {
		if err := os.Symlink("busybox", root+"/bin/"+applet); err != nil && applet != "busybox" {
			t.Fatal(err)
		}
	}
	Run(t, "tar", "-C", root, "-cf", root+".tar", ".")
	return root + ".tar"
}
