package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/ebb/internal/command/proc"
)

// journal has a file for each running command that has a Serial. The files that are there before
// this runner writes its first are those of a controller that died.
type journal struct {
	dir string

	mu      sync.Mutex
	orphans map[string][]orphan // by serial; nil until the folder is read
}

var errOrphan = errors.New("which an earlier controller started for the same purpose, had not finished")

type orphan struct {
	proc.ID
	file string
	// deadline is when its own controller would have killed it. Zero is never.
	deadline time.Time
}

// start starts cmd once no orphan has the serial. Call done after cmd has ended.
func (j *journal) start(ctx context.Context, serial string, cmd *exec.Cmd) (done func(), err error) {
	serial = url.PathEscape(serial)
	if err := j.outlast(ctx, serial); err != nil {
		return nil, err
	}
	var file string
	done = func() { _ = os.Remove(file) } // a file whose process is dead means nothing
	_, err = proc.Start(cmd, func(id proc.ID) error {
		var deadline int64
		if at, ok := ctx.Deadline(); ok {
			deadline = at.UnixMilli()
		}
		file = filepath.Join(j.dir, strconv.Itoa(id.PID)+"."+serial)
		return os.WriteFile(file, fmt.Appendf(nil, "%s\n%d", id, deadline), 0o600)
	})
	if err != nil {
		done()
	}
	return done, err
}

func (j *journal) outlast(ctx context.Context, serial string) error {
	orphans, err := j.orphansOf(serial)
	if err != nil {
		return fmt.Errorf("cannot read the record of running commands: %w", err)
	}
	for _, o := range orphans {
		if err := o.outlast(ctx); err != nil {
			return fmt.Errorf("process %d, %w: %w", o.PID, errOrphan, err)
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.orphans, serial)
	return nil
}

// outlast waits for the orphan, and kills it when its time or the caller's is up. A caller that is
// merely cancelled leaves it to the next.
func (o orphan) outlast(ctx context.Context) error {
	timeout := ctx
	if !o.deadline.IsZero() {
		var cancel func()
		timeout, cancel = context.WithDeadline(ctx, o.deadline)
		defer cancel()
	}
	if o.Await(timeout) != nil && errors.Is(timeout.Err(), context.DeadlineExceeded) && o.Alive() {
		o.Signal(syscall.SIGKILL)
		_ = o.AwaitGroup(ctx) // its only error is ctx's
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	_ = os.Remove(o.file)
	return nil
}

func (j *journal) orphansOf(serial string) ([]orphan, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.orphans == nil {
		found, err := readOrphans(j.dir)
		if err != nil {
			return nil, err
		}
		j.orphans = found
	}
	return j.orphans[serial], nil
}

func readOrphans(dir string) (map[string][]orphan, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	found := map[string][]orphan{}
	for _, entry := range entries {
		o := orphan{file: filepath.Join(dir, entry.Name())}
		text, err := os.ReadFile(o.file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		id, deadline, _ := strings.Cut(string(text), "\n")
		if o.ID, _ = proc.Parse(id); !o.Alive() {
			_ = os.Remove(o.file)
			continue
		}
		if ms, _ := strconv.ParseInt(deadline, 10, 64); ms > 0 {
			o.deadline = time.UnixMilli(ms)
		}
		_, serial, _ := strings.Cut(entry.Name(), ".")
		found[serial] = append(found[serial], o)
	}
	return found, nil
}
