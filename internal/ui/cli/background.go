package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
)

const (
	// readyVariable tells a controller in the background which descriptor to close once it serves.
	readyVariable = "EBB_READY_FD"
	// stoppedFile says that the home's controller was shut down on purpose.
	stoppedFile = "run/stopped"
	// maxLog is the size at which the log is set aside, when a controller is next started.
	maxLog = 8 << 20
)

// revive sees to it that the home's controller is there to answer.
func (a *app) revive(ctx context.Context, l *link) error {
	if err := l.home.Make(); err != nil {
		return err
	}
	if l.home.Holder() != 0 { // it is starting or stopping
		return sleep.For(ctx, 10*time.Millisecond)
	}
	if home.ReadForward(l.home) != nil && !hasStore(l.home) {
		a.link = nil // it has handed over
		return nil
	}
	if _, err := os.Stat(l.home.Path(stoppedFile)); err == nil && l.answered {
		return errors.New("the controller was shut down; what is stored goes on with the next command")
	}
	return startController(ctx, l.home)
}

// startController starts the home's controller in the background, and returns once it serves.
func startController(ctx context.Context, dir home.Dir) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	if info, err := os.Stat(dir.Log()); err == nil && info.Size() > maxLog {
		_ = os.Rename(dir.Log(), dir.Log()+".1") // if not, it only grows
	}
	log, err := os.OpenFile(dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("cannot start the controller: %w", err)
	}
	defer log.Close()
	logged, _ := log.Seek(0, io.SeekEnd) // only to show what is new
	ready, signal, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := exec.Command(binary, "serve")
	// A hook or a unit may run ebb too, and the controller must not take their instance for its own.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "EBB_ID=") || strings.HasPrefix(v, "EBB_INSTANCE=") || strings.HasPrefix(v, "EBB_TOKEN=")
	})
	cmd.Env = append(cmd.Env, "EBB_HOME="+string(dir), readyVariable+"=3")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = "/", log, log, []*os.File{signal}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	if signal.Close(); err != nil {
		return fmt.Errorf("cannot start the controller: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = ready.SetReadDeadline(time.Now()) })()
	said, err := io.ReadAll(ready)
	if err != nil || string(said) == "ready" {
		go func() { _ = cmd.Wait() }() // so that one that dies leaves no zombie
		return ctx.Err()
	}
	err = cmd.Wait()
	if dir.Holder() != 0 || strings.Contains(string(said), home.ErrLocked.Error()) {
		return nil // another command has started one
	}
	if len(said) == 0 {
		all, _ := os.ReadFile(dir.Log()) // the exit status says enough without it
		said = fmt.Appendf(nil, "%v; the end of %s:\n%s", err, dir.Log(), firstLines(string(all[min(int(logged), len(all)):]), 5))
	}
	return fmt.Errorf("the controller cannot start: %s", said)
}

func firstLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[:min(n, len(lines))], "\n")
}

// moveOut fetches the records of controllers that are being destroyed, and leaves them for this
// home's own controller, which takes them in as it starts and finishes from outside.
func (a *app) moveOut(ctx context.Context, l *link) error {
	if !l.remote {
		return errors.New("what is left to destroy holds this controller; finish from another machine or home, with --server")
	}
	if !l.home.Has(home.HandoverFile) {
		if err := a.checkVacant(ctx, l.home); err != nil {
			return err
		}
		name, err := l.home.Name("")
		if err != nil {
			return err
		}
		a.errs.line("The controllers go last. Moving their records to %s, to finish from there.", l.home)
		records, err := fetch(ctx, l.Client, http.MethodPost, "/v1/admin/handover/"+name)
		if err != nil {
			return fmt.Errorf("cannot fetch the records: %w", err)
		}
		if _, err := stopController(ctx, l.home); err != nil {
			return err
		}
		if err := l.home.Write(home.HandoverFile, records); err != nil {
			return err
		}
	}
	a.server, a.link = "", &link{Client: api.Local(l.home.Dial), home: l.home}
	return nil
}

// checkVacant refuses a home that has a state of its own, here or with other controllers.
func (a *app) checkVacant(ctx context.Context, dir home.Dir) error {
	occupied := exitf(exitRefused, "the controllers go last, and a controller in %s would have to finish that, but it has a state of its own; run the command again with an empty EBB_HOME", dir)
	if a.server != "" && home.ReadForward(dir) != nil {
		return occupied
	}
	if !hasStore(dir) {
		return nil
	}
	own := &app{link: &link{Client: api.Local(dir.Dial), home: dir}}
	status, err := get[api.Status](ctx, own, "/v1/status", url.Values{"limit": {"-1"}})
	if err != nil {
		return err
	}
	volumes, err := get[api.Volumes](ctx, own, "/v1/volumes", url.Values{"limit": {"1"}})
	if err == nil && len(status.Stacks)+len(volumes.Volumes) > 0 {
		return occupied
	}
	return err
}

func fetch(ctx context.Context, client *api.Client, method, path string) ([]byte, error) {
	body, err := client.Open(ctx, method, path, nil, nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var data bytes.Buffer
	if _, err := data.ReadFrom(body); err != nil {
		return nil, &api.UnreachableError{Cause: err}
	}
	return data.Bytes(), nil
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// userName is who asks, for the events of controllers that this home has handed over to.
func userName() string {
	host, _ := os.Hostname() // the name will do without it
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + host
	}
	return host
}
