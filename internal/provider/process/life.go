package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

// launch starts a unit that does not run. The caller holds the instance's lock.
func (p *local) launch(ctx context.Context, s *model.Subject, u unit, want model.Unit) error {
	if err := p.stop(ctx, u, s.StopTimeout); err != nil {
		return err
	}
	if err := writeFiles(unitdir.Files(u.dir), want); err != nil {
		return err
	}
	if err := u.write(loadedNote, unitdir.Digest(want)); err != nil {
		return err
	}
	args := unitdir.Command(want, p.env.Binary)
	if len(args) == 0 {
		return errors.New("its command is empty")
	}
	output, reapWriter, err := u.startWriter()
	if err != nil {
		return fmt.Errorf("cannot start the writer of its log: %w", err)
	}
	u.remove(exitNote)
	cmd := &exec.Cmd{Args: args, Dir: s.Dir, Env: append(basicEnv(), unitdir.Env(want, u.dir)...), Stdout: output, Stderr: output}
	id, err := proc.Start(cmd, func(id proc.ID) error { return u.write(pidNote, id.String()) })
	output.Close()
	if err != nil {
		reapWriter()
		awaitWriter(ctx, u.writer())
		u.remove(writerNote)
		u.remove(pidNote)
		return fmt.Errorf("cannot run %s: %w", args[0], err)
	}
	p.watch(u, id, &child{wait: releaseHandle(cmd.Process), reapWriter: reapWriter})
	return nil
}

// basicEnv is the part of the controller's environment that units get.
func basicEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return !slices.Contains(inheritedNames(), name)
	})
}

func inheritedNames() []string {
	return []string{"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"}
}

// stop ends the unit's whole process group. A stop that is repeated keeps the first one's clock.
// The caller holds the instance's lock.
func (p *local) stop(ctx context.Context, u unit, timeout time.Duration) error {
	id, err := u.process()
	if err != nil || id.PID == 0 {
		return err
	}
	began, asked := u.stoppingSince()
	alive := id.Alive()
	switch {
	case !alive && !u.left(id):
		return p.dropRecord(ctx, u, id)
	case alive && !asked:
		// A full disk must not prevent a stop.
		_ = u.write(stoppingNote, strconv.FormatInt(began.UnixMilli(), 10))
	case !asked:
		timeout = 0 // what a crashed process left goes at once
	}
	if alive {
		id.Signal(syscall.SIGTERM)
		id.Signal(syscall.SIGCONT)
	}
	grace, cancel := context.WithTimeout(ctx, timeout-max(0, time.Since(began)))
	defer cancel()
	p.exitOf(grace, id) // until it is reaped it counts for its group, and to find that out takes a look at all processes
	if id.AwaitGroup(grace) != nil && ctx.Err() == nil {
		id.Signal(syscall.SIGKILL)
	}
	if err := id.AwaitGroup(ctx); err != nil {
		return fmt.Errorf("process %d has not ended: %w", id.PID, err)
	}
	return p.dropRecord(ctx, u, id)
}

// stoppingSince returns when a stop began, or else the present.
func (u unit) stoppingSince() (began time.Time, asked bool) {
	if ms, err := strconv.ParseInt(u.read(stoppingNote), 10, 64); err == nil {
		return time.UnixMilli(ms), true
	}
	return time.Now(), false
}

// dropRecord notes that the process and its group have ended. The caller holds the instance's lock.
func (p *local) dropRecord(ctx context.Context, u unit, id proc.ID) error {
	if exit := p.exitOf(ctx, id); exit != "" {
		_ = u.write(exitNote, exit) // only for people to read
	}
	awaitWriter(ctx, u.writer())
	u.remove(writerNote)
	u.remove(stoppingNote)
	return os.Remove(u.path(pidNote))
}

// observe says whether a unit runs, and takes over one that an earlier controller started.
func (p *local) observe(u unit) (model.UnitState, error) {
	id, err := u.process()
	if err != nil {
		return model.UnitState{}, err
	}
	// While a call holds the lock, the process may be a child that it is about to watch.
	if unlock, free := p.locks.TryLock(u.dir); free {
		if id.PID != 0 {
			p.watch(u, id, nil)
		}
		unlock()
	}
	running := model.UnitState{Name: u.name, State: model.Running, PID: id.PID}
	if id.Alive() {
		return running, nil
	}
	off := model.UnitState{Name: u.name, State: model.Off}
	if id.PID != 0 {
		if _, asked := u.stoppingSince(); asked && u.left(id) {
			return running, nil
		}
		off.Exit = p.exitOf(p.open, id)
	}
	if off.Exit == "" {
		off.Exit = u.read(exitNote)
	}
	return off, nil
}
