// Package ebbtest drives the real binary as a user would, in folders of a test's own.
package ebbtest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
)

// binaryVariable names the binary under test. `make test` sets it, so that it is built once.
const binaryVariable = "EBB_TEST_BINARY"

// Timeout bounds each command and each wait. It is far above what any needs, and asserts no speed.
const Timeout = 3 * time.Minute

// Main builds ebb unless it has been, runs the tests, and exits. Call it from TestMain.
func Main(m *testing.M) {
	if os.Getenv(binaryVariable) != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "ebb-binary")
	if err == nil {
		build := exec.Command("go", "build", "-o", filepath.Join(dir, "ebb"), "example.com/ebb/cmd/ebb")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		err = errors.Join(build.Run(), os.Chmod(dir, 0o755), os.Setenv(binaryVariable, filepath.Join(dir, "ebb")))
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build ebb:", err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir) // a temporary folder
	os.Exit(code)
}

// Binary returns the path of the binary under test.
func Binary() string { return os.Getenv(binaryVariable) }

// User is somebody with a folder to work in and a home for ebb.
type User struct {
	T testing.TB
	// Root holds both. Whatever still runs in it when the test ends is killed.
	Root, Dir, Home string
	// Env is added to the environment of each command, and so of the controller.
	Env []string
	// Binary, if set, is run in place of the one under test.
	Binary string
}

// New returns a user with empty folders.
func New(t testing.TB) *User {
	t.Helper()
	root, err := os.MkdirTemp("", "ebb")
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	u := &User{T: t, Root: root, Dir: filepath.Join(root, "work"), Home: filepath.Join(root, "home")}
	if err := errors.Join(err, os.Mkdir(u.Dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if log, _ := os.ReadFile(home.Dir(u.Home).Log()); t.Failed() {
			t.Logf("the end of the controller's log:\n%s", log[max(0, len(log)-4000):])
		}
		u.KillAll()
		if err := os.RemoveAll(root); err != nil {
			t.Error(err)
		}
	})
	return u
}

// WithHome returns the same user with another home under Root.
func (u *User) WithHome(name string) *User {
	other := *u
	other.Home, other.Env = filepath.Join(u.Root, name), slices.Clone(u.Env)
	return &other
}

// Write puts a file into the working folder. One that begins with #! can be run.
func (u *User) Write(name, content string) {
	u.T.Helper()
	path, mode := filepath.Join(u.Dir, name), os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	// A process that another test forks meanwhile would hold a script open for writing, and keep it
	// from being run. So a child of this one writes it.
	write := exec.Command("sh", "-c", `mkdir -p "${1%/*}" && cat >"$1.part" && chmod "$2" "$1.part" && mv "$1.part" "$1"`, "sh", path, fmt.Sprintf("%o", mode))
	write.Stdin = strings.NewReader(content)
	if out, err := write.CombinedOutput(); err != nil {
		u.T.Fatalf("cannot write %s: %v: %s", name, err, out)
	}
}

// Read returns a file of the working folder, or nothing if there is none.
func (u *User) Read(name string) string {
	data, _ := os.ReadFile(filepath.Join(u.Dir, name))
	return string(data)
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Text returns all that the command wrote.
func (r Result) Text() string { return r.Stdout + r.Stderr }

// Command returns ebb with these arguments, ready to start. It is killed when ctx ends.
func (u *User) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(u.Binary, Binary()), args...)
	cmd.Dir, cmd.WaitDelay = u.Dir, time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "EBB_") })
	cmd.Env = append(append(cmd.Env, "EBB_HOME="+u.Home), u.Env...)
	return cmd
}

// Start begins a command, and returns a function that waits for its end.
func (u *User) Start(args ...string) (wait func() Result) {
	u.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	var stdout, stderr bytes.Buffer
	cmd := u.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		cancel()
		u.T.Fatal(err)
	}
	return func() Result {
		defer cancel()
		_ = cmd.Wait() // the exit code tells; it is -1 for a command that was killed
		return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
	}
}

// Try runs a command, however it ends.
func (u *User) Try(args ...string) Result {
	u.T.Helper()
	return u.Start(args...)()
}

// Run runs a command that must succeed, and returns its standard output.
func (u *User) Run(args ...string) string {
	u.T.Helper()
	return u.Expect(0, "", args...).Stdout
}

// Expect runs a command that must end with the code, and say the text on either output.
func (u *User) Expect(code int, text string, args ...string) Result {
	u.T.Helper()
	r := u.Try(args...)
	if r.Code != code || !strings.Contains(r.Text(), text) {
		u.T.Fatalf("ebb %s: exit %d, want %d and %q\n%s\n%s", strings.Join(args, " "), r.Code, code, text, r.Text(), u.why())
	}
	return r
}

func (u *User) why() string {
	if u.ControllerPID() == 0 {
		return ""
	}
	return u.Try("why").Text()
}

// JSON runs a reading command with -o json.
func JSON[T any](u *User, args ...string) (value T) {
	u.T.Helper()
	if err := json.Unmarshal([]byte(u.Run(append(args, "-o", "json")...)), &value); err != nil {
		u.T.Fatalf("ebb %s: %v", strings.Join(args, " "), err)
	}
	return value
}

// Group returns the status of one group.
func (u *User) Group(target string) api.Group {
	u.T.Helper()
	return JSON[api.Status](u, "status", target).Stacks[0].Groups[0]
}

// Volumes returns all volumes.
func (u *User) Volumes() []api.Volume {
	u.T.Helper()
	return JSON[api.Volumes](u, "volumes").Volumes
}

// Await returns once the condition holds.
func (u *User) Await(what string, holds func() bool) {
	u.T.Helper()
	for limit, pace := time.Now().Add(Timeout), 5*time.Millisecond; !holds(); pace = min(pace*2, 200*time.Millisecond) {
		if time.Now().After(limit) {
			u.T.Fatalf("waited in vain for %s\n%s", what, u.why())
		}
		time.Sleep(pace)
	}
}

// ClosedWindow returns a value for the key window that does not open within the next eleven hours.
func ClosedWindow() string {
	return fmt.Sprintf(`{cron: "0 %d * * *", for: 1h}`, (time.Now().UTC().Hour()+12)%24)
}
