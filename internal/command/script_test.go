package command_test

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/testbed"
)

func TestScriptsShareAShellAndNothingElse(t *testing.T) {
	fake, r := testbed.FakeSSH(t, 1), newRunner(t, t.TempDir())
	h := fake.Hosts[0]
	run := func(library, text string) model.Output {
		t.Helper()
		out, err := r.RunScript(t.Context(), command.Script{Host: h, Library: library, Text: text})
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	const awkward = "it's \"$HOME\" $(id) \\n %s \x1e\xff\n"
	first := run("greet() { printf %s \"$1\"; }", "left=over; cd /; umask 777; greet "+shell.Quote(awkward)+"; printf $$ >&2; exit 3")
	if string(first.Stdout) != awkward || first.Code != 3 {
		t.Fatalf("got %q and exit code %d", first.Stdout, first.Code)
	}
	if out := run("", "if then"); out.Code == 0 {
		t.Fatal("a script that cannot be parsed has succeeded")
	}
	next := run("", `cat; printf '%s' "$left$ebb_library"; command -v greet; [ "$(umask)" != 0777 ] && printf $$ >&2`)
	if len(next.Stdout) > 0 || string(next.Stderr) != string(first.Stderr) {
		t.Fatalf("the next script printed %q in shell %s, and the first ran in %s", next.Stdout, next.Stderr, first.Stderr)
	}

	heal := fake.CutOff(t, h)
	if _, err := r.RunScript(t.Context(), command.Script{Host: h, Text: "true"}); !errors.As(err, new(*command.UnreachableError)) || !strings.Contains(err.Error(), "No route") {
		t.Fatal(err)
	}
	heal()
	if out := run("", "printf $$"); string(out.Stdout) == string(first.Stderr) {
		t.Fatal("a shell that has ended has answered")
	}
}

func TestAScriptThatIsGivenUpEnds(t *testing.T) {
	h, r, note := testbed.FakeSSH(t, 1).Hosts[0], newRunner(t, t.TempDir()), t.TempDir()+"/pid"
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := r.RunScript(ctx, command.Script{Host: h, Text: "sleep 600 & echo $! >" + shell.Quote(note) + "; wait"})
		ended <- err
	}()
	var pid int
	testbed.Until(t, func() (err error) {
		text, _ := os.ReadFile(note)
		pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
		return err
	})
	if cancel(); !errors.Is(<-ended, context.Canceled) {
		t.Fatal("the script did not end as cancelled")
	}
	testbed.Until(t, func() error {
		if stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat"); syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			return errors.New("its child runs on")
		}
		return nil
	})
}

func TestAHostThatKeptOneListingWaitingDelaysNoOther(t *testing.T) {
	r, h, silent := newRunner(t, t.TempDir()), &model.Host{ID: "h"}, errors.New("no answer")
	after := func(err error) func(context.Context) ([]model.Listed, error) {
		return func(context.Context) ([]model.Listed, error) {
			time.Sleep(1100 * time.Millisecond) // what makes a host slow
			return []model.Listed{{ID: "a"}}, err
		}
	}
	release := make(chan struct{})
	held := func(context.Context) ([]model.Listed, error) {
		<-release
		return nil, nil
	}
	_, _ = r.Look(t.Context(), h, &model.Scope{Patience: model.Hurried}, true, after(silent))
	for _, wait := range []model.Patience{model.Hurried, model.Brief} {
		if _, err := r.Look(t.Context(), h, &model.Scope{Patience: wait}, true, held); !errors.Is(err, silent) {
			t.Fatalf("with patience %d: %v", wait, err)
		}
	}
	prompt := func(context.Context) ([]model.Listed, error) { return nil, nil }
	if _, err := r.Look(t.Context(), h, &model.Scope{Group: "other", Patience: model.Hurried}, true, prompt); err != nil {
		t.Fatal("another group got", err)
	}
	if listed, err := r.Look(t.Context(), h, &model.Scope{Patience: model.Patient}, true, after(nil)); err != nil || len(listed) != 1 {
		t.Fatal("a patient listing got", listed, err)
	}
	if _, err := r.Look(t.Context(), h, &model.Scope{Patience: model.Hurried}, false, held); err == nil {
		t.Fatal("a slow host without members was taken for empty")
	}
	if listed, err := r.Look(t.Context(), h, &model.Scope{Patience: model.Hurried}, true, after(nil)); err != nil || len(listed) != 1 {
		t.Fatal("a slow host with members was not waited for:", listed, err)
	}
	close(release)
}
