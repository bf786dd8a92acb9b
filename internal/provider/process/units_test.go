package process_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestUnrulyUnits(t *testing.T) { unruly(t, nil) }

// scriptUnit is an instance whose unit is a script. That gets a folder of the test's as $1.
type scriptUnit struct {
	*providertest.Rig
	s            *model.Subject
	shared, home string
}

func startScript(t *testing.T, hosts []*model.Host, script string) *scriptUnit {
	t.Parallel()
	u := &scriptUnit{shared: t.TempDir()}
	u.Rig = providertest.NewRig(t, providertest.Config{
		Type: "process", New: process.New, Hosts: hosts, Timeout: 90 * time.Second,
		Units: []model.Unit{{Name: "web", Command: []string{"sh", "-c", script, "sh", u.shared}}},
	})
	u.s = u.Record()
	u.s.StopTimeout = time.Millisecond
	u.Must(u.Create, u.s)
	u.Must(u.Provider.Start, u.s)
	u.home = filepath.Dir(u.Provider.(model.FileKeeper).FilesDir(u.s))
	return u
}

// await returns the line that the script writes to a file of the shared folder.
func (u *scriptUnit) await(name string) (line string) {
	u.Until(func() error {
		text, _ := os.ReadFile(filepath.Join(u.shared, name))
		var whole bool
		if line, whole = strings.CutSuffix(string(text), "\n"); !whole {
			return fmt.Errorf("the unit has not written %s", name)
		}
		return nil
	})
	return line
}

func (u *scriptUnit) process(t *testing.T, name string) proc.ID {
	pid, _ := strconv.Atoi(u.await(name))
	id, err := proc.Identify(pid)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func (u *scriptUnit) logs(ctx context.Context, opts model.LogOptions, w io.Writer) error {
	return u.Provider.(model.LogReader).Logs(ctx, u.s, opts, w)
}

func (u *scriptUnit) awaitLastLine(want string) {
	u.Until(func() error {
		var last strings.Builder
		if err := u.logs(context.Background(), model.LogOptions{Tail: 1}, &last); err != nil || last.String() != want+"\n" {
			return fmt.Errorf("the log ends with %.80q: %w", last.String(), err)
		}
		return nil
	})
}

// unruly checks units that do not stop, that flood their logs, and that crash.
func unruly(t *testing.T, hosts []*model.Host) {
	const awaitGo = `until [ -e "$1/go" ]; do sleep 0.05; done; `
	t.Run("OneThatIgnoresSIGTERMIsKilledWithItsChildren", func(t *testing.T) {
		u := startScript(t, hosts, `trap '' TERM; sleep 600 & echo $! >"$1/child"; echo $$ >"$1/main"; wait`)
		main, child := u.process(t, "main"), u.process(t, "child")
		u.Must(u.Provider.Stop, u.s)
		if main.Alive() || child.Alive() {
			t.Errorf("the unit runs: %t; its child runs: %t", main.Alive(), child.Alive())
		}
		testbed.Until(t, func() error {
			if left := proc.Within(u.home); len(left) > 0 {
				return fmt.Errorf("the processes %v are left", left)
			}
			return nil
		})
	})
	t.Run("ALogKeepsItsLimitUnwatchedAndLosesNoLine", func(t *testing.T) {
		u := startScript(t, hosts, `head -c 30000000 /dev/zero; echo; seq 1500000; echo >"$1/done"; exec sleep 600`)
		u.await("done")
		u.awaitLastLine("1500000")
		for _, name := range []string{"web.log", "web.log.1"} {
			if info, err := os.Stat(filepath.Join(u.home, name)); err != nil || info.Size() > 8<<20 {
				t.Errorf("%s is %+v: %v", name, info, err)
			}
		}
		var got, want strings.Builder
		for i := 500_001; i <= 1_500_000; i++ {
			want.WriteString(strconv.Itoa(i) + "\n")
		}
		if err := u.logs(t.Context(), model.LogOptions{}, &got); err != nil || !strings.HasSuffix(got.String(), want.String()) {
			t.Errorf("the %d bytes of the log do not end with the last million lines: %v", got.Len(), err)
		}
	})
	t.Run("FollowingGoesOnInTheNextFile", func(t *testing.T) {
		u := startScript(t, hosts, `echo first; `+awaitGo+`head -c 9000000 /dev/zero; echo last; exec sleep 600`)
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		var end string
		err := u.logs(ctx, model.LogOptions{Follow: true}, writerFunc(func(p []byte) {
			if end = end[max(0, len(end)-8):] + string(p); end == "first\n" {
				_ = os.WriteFile(u.shared+"/go", nil, 0o600) // otherwise the test times out
			} else if strings.HasSuffix(end, "last\n") {
				cancel()
			}
		}))
		if err != nil || !strings.HasSuffix(end, "last\n") {
			t.Errorf("it did not reach the last line: %v", err)
		}
	})
	t.Run("ItOutlivesAShutdownSignalToItsWriterAndALogThatCannotBeWritten", func(t *testing.T) {
		u := startScript(t, hosts, `echo first; `+awaitGo+`head -c 20000000 /dev/zero && echo >"$1/done"; exec sleep 600`)
		u.awaitLastLine("first")
		note, _ := os.ReadFile(u.home + "/web.log-writer")
		writer, _ := proc.Parse(string(note))
		if !writer.Alive() {
			t.Fatalf("the writer is %q", note)
		}
		writer.Signal(syscall.SIGTERM)
		testbed.Run(t, "sh", "-c", `rm "$1" && mkdir "$1"`, "sh", u.home+"/web.log")
		testbed.Write(t, u.shared+"/go", "")
		u.await("done")
	})
	t.Run("ACrashShowsItsLastOutputAndLeavesNoChild", func(t *testing.T) {
		u := startScript(t, hosts, `env -i /bin/sh -c 'sleep 600; :' & echo $! >"$1/child"; `+awaitGo+`seq 5000; echo out of luck >&2; exit 3`)
		child := u.process(t, "child")
		u.Reopen()
		testbed.Write(t, u.shared+"/go", "")
		var l model.Listed
		u.Until(func() error {
			if l = u.Find(u.s); l.Presence != model.Off {
				return fmt.Errorf("it is listed as %+v", l)
			}
			return nil
		})
		if !strings.Contains(l.Detail, "out of luck") {
			t.Errorf("it is listed as %+v", l)
		}
		u.Must(u.Provider.Stop, u.s)
		if child.Alive() {
			t.Error("its child runs")
		}
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
