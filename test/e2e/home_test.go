package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestOneControllerAHomeBehindAPrivateSocket(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t).WithHome(strings.Repeat("a-long-name/", 10) + "home")
	var waits []func() ebbtest.Result
	for range 5 {
		waits = append(waits, u.Start("status"))
	}
	for _, wait := range waits {
		if r := wait(); r.Code != 0 {
			t.Fatalf("one of several first commands: %+v", r)
		}
	}
	u.Expect(1, "running on this home already", "serve")
	for _, path := range []string{home.Dir(u.Home).Socket(), filepath.Dir(home.Dir(u.Home).Socket())} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v, %v", path, info, err)
		}
	}
	fds := "/proc/" + strconv.Itoa(u.ControllerPID()) + "/fd"
	tcp, _ := os.ReadFile("/proc/net/tcp")
	tcp6, _ := os.ReadFile("/proc/net/tcp6")
	open, _ := os.ReadDir(fds)
	for _, fd := range open {
		link, _ := os.Readlink(filepath.Join(fds, fd.Name()))
		if inode, ok := strings.CutPrefix(link, "socket:["); ok && bytes.Contains(append(tcp, tcp6...), []byte(" "+strings.TrimSuffix(inode, "]")+" 1 ")) {
			t.Errorf("the controller has a TCP socket: %s", link)
		}
	}
	u.Expect(0, "has stopped", "shutdown")
	u.Expect(0, "No controller", "shutdown")
}

func TestAnUnusableHomeGetsAClearErrorAndLosesNothing(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", "version: 1\nstack: s\ngroups: {g: {size: 2, provider: none}}\n")
	u.WithHome("work/ebb.yaml/home").Expect(1, "cannot use", "apply")
	u.Run("apply")
	u.Run("shutdown")
	if os.Geteuid() != 0 { // root reads anything
		for _, path := range []string{u.Home, home.Dir(u.Home).Store()} {
			if err := os.Chmod(path, 0); err != nil {
				t.Fatal(err)
			}
			r := u.Try("status")
			if err := os.Chmod(path, 0o700); err != nil || r.Code != 1 || !strings.Contains(r.Stderr, "permission denied") || !strings.Contains(r.Stderr, path) {
				t.Fatalf("with %s unreadable: %v, %+v", path, err, r)
			}
		}
	}
	wantList(t, "instances", namesIn(u.Group("g")), "g-1", "g-2")
}

func TestAControllerStopsWhenItsHomeIsTakenAway(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Run("status")
	if err := os.Rename(u.Home, u.Home+".moved"); err != nil {
		t.Fatal(err)
	}
	u.Await("it to stop", func() bool { return len(u.Processes()) == 0 })
}

func TestADamagedStoreIsReportedAndRestoredFromABackup(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers())
	u.Run("apply")
	u.Run("backup", "state.gz")
	u.Run("scale", "web", "4")
	before := pidsIn(u.Group("web"))
	u.Expect(3, "--replace", "restore", "state.gz")
	u.Write("cut.gz", u.Read("state.gz")[:len(u.Read("state.gz"))-5])
	u.Expect(2, "not a whole backup", "restore", "cut.gz", "--replace", "--yes")
	u.Run("shutdown")

	if err := os.WriteFile(filepath.Join(home.Dir(u.Home).Store(), "member/snap/db"), bytes.Repeat([]byte("x"), 1<<16), 0o600); err != nil {
		t.Fatal(err)
	}
	u.Expect(1, "ebb restore", "status")
	u.Run("restore", "state.gz", "--new-store", "--yes")
	g := u.Group("web")
	if g.State != "paused" || len(g.Strays) != 1 || !strings.Contains(g.Strays[0], "web-4") {
		t.Fatalf("after the restore: %+v", g)
	}
	u.Expect(0, "web-4", "plan")
	u.Run("resume", "site")
	wantList(t, "PIDs", pidsIn(u.Group("web")), before[:3]...)
}

func TestSecretsReachUnitsAndNothingElse(t *testing.T) {
	t.Parallel()
	const fromFile, fromEnv = "file-secret-4711", "env-secret-0815"
	u := ebbtest.New(t)
	u.Env = []string{"DB_TOKEN=" + fromEnv, "UNRELATED=of-the-controller"}
	u.Write("ebb.yaml", `version: 1
stack: s
include: [.]
groups:
  g:
    size: 1
    provider: process
    deadline: 2s
    units:
      main:
        command: [sh, -c, "env >env.part && mv env.part env.txt; exec sleep 1000"]
        env: {A: {secretFile: token.txt}, B: {secretEnv: DB_TOKEN}}
    hooks:
      beforeStop: [sh, -c, 'echo "login with $(cat token.txt) failed" >&2; exit 1']
`)
	u.Expect(2, "token.txt", "apply")
	u.Write("token.txt", fromFile+"\n")
	shown := u.Run("apply")
	awaitFile(u, "env.txt")
	if env := u.Read("env.txt"); !strings.Contains(env, "A="+fromFile+"\n") || !strings.Contains(env, "B="+fromEnv+"\n") || strings.Contains(env, "UNRELATED") {
		t.Fatalf("the unit's environment:\n%s", env)
	}
	u.Run("shutdown") // the next controller has not read it for a unit
	shown += u.Expect(4, "login with [secret] failed", "destroy", "s", "--yes").Text()
	shown += u.Run("run", "g-1", "--", "cat", "token.txt")
	for _, command := range []string{"status", "why", "events", "changes", "actions"} {
		shown += u.Run(command, "-o", "json")
	}
	if values := unzipped(t, u.Run("backup", "-")); !strings.Contains(includedIn(t, values), "secretFile") || strings.Contains(includedIn(t, values), fromFile) {
		t.Error("the included files should hold the spec, and not its secret")
	}
	u.Run("shutdown")
	err := filepath.WalkDir(u.Home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			if bytes.Contains(data, []byte(fromFile)) || bytes.Contains(data, []byte(fromEnv)) {
				t.Errorf("%s holds a secret", path)
			}
		}
		return err
	})
	if err != nil || strings.Contains(shown, fromFile) || strings.Contains(shown, fromEnv) {
		t.Fatalf("%v; a secret may be in:\n%s", err, shown)
	}
}

// includedIn returns the archive of included files among a backup's values.
func includedIn(t *testing.T, values string) string {
	_, rest, _ := strings.Cut(values, "\x1f\x8b")
	r, err := gzip.NewReader(strings.NewReader("\x1f\x8b" + rest))
	if err != nil {
		t.Fatal(err)
	}
	r.Multistream(false)
	archive, _ := io.ReadAll(r)
	return string(archive)
}

func TestARestoreAsksAgainAndKeepsRevokedTokensRevoked(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply")
	u.Run("token", "create", "old")
	u.Run("pause", "db")
	u.Expect(6, "", "scale", "db", "2", "--yes")
	u.Run("backup", "state.gz")
	u.Run("token", "revoke", "old")
	u.Run("restore", "state.gz", "--replace", "--yes")
	u.Expect(0, "There are no tokens", "token", "list")
	u.Expect(3, "--yes", "resume", "db")
	u.Run("resume", "db", "--yes")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-2 running")
}

func TestFlagsThatDoNotWorkAreNotRemembered(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Expect(1, "cannot open the remote API", "serve", "--listen", "127.0.0.1:99999")
	u.Run("status")
}

func TestACommandTellsOfAFrozenControllerAndGoesOnAfterEitherRemedy(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"CONT": syscall.SIGCONT, "KILL": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := ebbtest.New(t)
			u.Write("ebb.yaml", sleepers())
			u.Run("apply")
			pid := u.ControllerPID()
			if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
				t.Fatal(err)
			}
			said, err := os.Create(filepath.Join(u.Dir, "said"))
			if err != nil {
				t.Fatal(err)
			}
			defer said.Close()
			status := u.Command(t.Context(), "status")
			status.Stdout, status.Stderr = said, said
			if err := status.Start(); err != nil {
				t.Fatal(err)
			}
			u.Await("the remedy", func() bool { return strings.Contains(u.Read("said"), "kill -"+name+" "+strconv.Itoa(pid)) })
			if err := errors.Join(syscall.Kill(pid, signal), status.Wait()); err != nil || !strings.Contains(u.Read("said"), "web") {
				t.Errorf("%v: %s", err, u.Read("said"))
			}
		})
	}
}
