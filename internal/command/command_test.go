package command_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/testbed"
)

func newRunner(t *testing.T, home string) *command.Runner {
	r := command.NewRunner(home)
	t.Cleanup(func() { r.Close() })
	return r
}

func script(h *model.Host, text string, args ...string) command.Request {
	return command.Request{Host: h, Exec: model.Exec{Args: append([]string{"sh", "-c", text, "sh"}, args...)}}
}

func mustRun(t *testing.T, r *command.Runner, req command.Request) string {
	t.Helper()
	out, err := r.Run(t.Context(), req)
	if err = errors.Join(err, command.Failure("it", out)); err != nil {
		t.Fatal(err)
	}
	return string(out.Stdout)
}

func awaitFile(t *testing.T, path string) {
	t.Helper()
	testbed.Until(t, func() error { _, err := os.Stat(path); return err })
}

// held makes a FIFO for a command to hold open for writing. ended waits until no process does.
func held(t *testing.T) (path string, opened, ended func()) {
	path = filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	var f *os.File
	return path, func() { f, _ = os.Open(path) }, func() {
		_, _ = io.Copy(io.Discard, f)
		f.Close()
	}
}

func TestHere(t *testing.T)        { behaves(t, nil) }
func TestOnAFakeHost(t *testing.T) { behaves(t, testbed.FakeSSH(t, 1).Hosts[0]) }

// behaves checks what holds wherever a command runs. The host shares the test's temporary files.
func behaves(t *testing.T, h *model.Host) {
	r := newRunner(t, t.TempDir())
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	awkward := `it's "$HOME" $(id) \n %s !! ` + string(everyByte[1:]) + "\n"

	t.Run("ValuesArriveUnchanged", func(t *testing.T) {
		req := script(h, `printf '%s|' "$@" "$VALUE" "${PWD##*/}"; cat`, awkward, "", "*")
		req.Env, req.Stdin, req.Dir = []string{"VALUE=" + awkward}, bytes.Repeat(everyByte, 300), filepath.Dir(testbed.Write(t, t.TempDir()+"/a 'b'/f", ""))
		if got, want := mustRun(t, r, req), awkward+"||*|"+awkward+"|a 'b'|"+string(req.Stdin); got != want {
			t.Fatalf("got %.700q", got)
		}
	})
	t.Run("AnyExitCodeIsTheCommands", func(t *testing.T) {
		for _, code := range []int{0, 1, 127, 255} {
			out, err := r.Run(t.Context(), script(h, fmt.Sprint("printf out; printf err >&2; exit ", code)))
			if err != nil || out.Code != code || string(out.Stdout) != "out" || string(out.Stderr) != "err" {
				t.Errorf("exit %d gave %d, %q, %q, %v", code, out.Code, out.Stdout, out.Stderr, err)
			}
		}
	})
	t.Run("OnlyTheEndOfALongOutputIsKeptIfThatWillDo", func(t *testing.T) {
		req := script(h, `head -c 3000000 /dev/zero; echo 7`)
		req.Tail = true
		if got := mustRun(t, r, req); len(got) != 256<<10 || !strings.HasSuffix(got, "\x007\n") {
			t.Fatalf("%d bytes were kept", len(got))
		}
	})
	t.Run("WhatCannotRunIsAnError", func(t *testing.T) {
		for _, serial := range []string{"", "a"} {
			missing, nowhere := command.Request{Host: h, Exec: model.Exec{Args: []string{"no-such-program"}}}, script(h, "true")
			missing.Serial, nowhere.Serial, nowhere.Dir = serial, serial, "/no-such-folder"
			for want, req := range map[string]command.Request{"no-such-program": missing, "no-such-folder": nowhere} {
				if _, err := r.Run(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s: %v", want, err)
				}
			}
		}
	})
	t.Run("CancellingKillsItsChildren", func(t *testing.T) {
		for _, serial := range []string{"", "a"} {
			fifo, opened, ended := held(t)
			ctx, cancel := context.WithCancel(t.Context())
			var watching sync.WaitGroup
			watching.Go(func() { opened(); cancel(); ended() })
			req := script(h, `sleep 600 >"$1" & wait`, fifo)
			req.Serial = serial
			if _, err := r.Run(ctx, req); !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
			watching.Wait()
		}
	})
	t.Run("AChildThatStaysDoesNotHoldItUp", func(t *testing.T) {
		pid := strings.TrimSpace(mustRun(t, r, script(h, `sleep 600 & echo $!`)))
		mustRun(t, r, script(h, `kill "$1"`, pid))
	})
	t.Run("ManyRunAtOnce", func(t *testing.T) {
		// None ends before all have begun, and they are more than one connection carries.
		const all = 20
		dir := t.TempDir()
		var running sync.WaitGroup
		for i := range all {
			running.Go(func() {
				out, err := r.Run(t.Context(), script(h, `: >"$1/$2"; until [ -e "$1/go" ]; do sleep 0.1; done`, dir, fmt.Sprint(i)))
				if err != nil || out.Code != 0 {
					t.Errorf("%+v, %v", out, err)
				}
			})
		}
		for i := range all {
			awaitFile(t, filepath.Join(dir, fmt.Sprint(i)))
		}
		testbed.Write(t, dir+"/go", "")
		running.Wait()
	})
	t.Run("APipeCarriesBothWays", func(t *testing.T) {
		req := script(h, `printf %s "$VALUE"; cat; echo sorry >&2; exit 3`)
		req.Env = []string{"VALUE=hello "}
		conn, err := r.Pipe(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = conn.Write(everyByte)
		_ = conn.CloseWrite()
		got, err := io.ReadAll(conn)
		if string(got) != "hello "+string(everyByte) || err == nil || !strings.Contains(err.Error(), "sorry") {
			t.Fatalf("got %q, %v", got, err)
		}
	})
	t.Run("Serial", func(t *testing.T) { serial(t, h) })
}

func TestTheControllersVariablesStayWithIt(t *testing.T) {
	t.Setenv("EBB_TOKEN", "s3cret")
	t.Setenv("CLOUD", "north")
	if got := mustRun(t, newRunner(t, t.TempDir()), script(nil, `printf %s "$EBB_TOKEN$CLOUD"`)); got != "north" {
		t.Fatalf("got %q", got)
	}
}

func TestASilentHostIsUnreachable(t *testing.T) {
	fake, r := testbed.FakeSSH(t, 1), newRunner(t, t.TempDir())
	h := fake.Hosts[0]
	for range 2 { // without a connection, and with one
		heal := fake.CutOff(t, h)
		var silent *command.UnreachableError
		if _, err := r.Run(t.Context(), script(h, "true")); !errors.As(err, &silent) || !strings.Contains(err.Error(), "No route") {
			t.Fatal(err)
		}
		heal()
		mustRun(t, r, script(h, "true"))
	}
}

func TestAnAddressIsNeverAnOption(t *testing.T) {
	h := testbed.FakeSSH(t, 1).Hosts[0]
	for _, h.Address = range []string{"", "-oProxyCommand=true", "a;b", "$(id)"} {
		if _, err := newRunner(t, t.TempDir()).Run(t.Context(), script(h, "true")); err == nil || !strings.Contains(err.Error(), "not an address") {
			t.Errorf("%q: %v", h.Address, err)
		}
	}
}
