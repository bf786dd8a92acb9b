package process

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command/proc"
)

//go:embed log-writer.sh
var writerScript string

const (
	writerFile = "log-writer"
	// writerGrace bounds the wait for a log writer. A process that has left the unit's group can keep it running.
	writerGrace = 3 * time.Second
)

// startWriter starts the process that keeps a unit's log, and returns the pipe to it. It has a session
// of its own, so that it outlasts a kill of the unit's group and writes the last output.
// Once the unit has ended, or is no longer watched, call reap.
func (u unit) startWriter() (pipe *os.File, reap func(), err error) {
	if err := replaceFile(filepath.Join(u.dir, writerFile), writerScript); err != nil {
		return nil, nil, err
	}
	input, pipe, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer input.Close()
	var size int64
	if info, err := os.Stat(u.path(logNote)); err == nil {
		size = info.Size()
	}
	// It needs no gate: if the controller dies before it is recorded, its input ends.
	cmd := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"/bin/sh", writerFile, "./" + filepath.Base(u.path(logNote)), strconv.Itoa(maxLog), strconv.FormatInt(size, 10)},
		Dir: u.dir, Env: []string{"PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin"}, Stdin: input, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		pipe.Close()
		return nil, nil, err
	}
	id, err := proc.Identify(cmd.Process.Pid)
	wait := releaseHandle(cmd.Process)
	reap = func() { reapAtEnd(id, wait) }
	if err == nil {
		err = u.write(writerNote, id.String())
	}
	if err != nil {
		pipe.Close()
		reap()
		return nil, nil, err
	}
	return pipe, reap, nil
}

// reapAtEnd waits for a child in the background.
func reapAtEnd(id proc.ID, wait func() string) {
	panics.Go(func() {
		_ = id.Await(context.Background()) // unlike wait, it holds no thread; it fails only with its context
		wait()
	})
}

// releaseHandle closes the handle of a child, since each open file slows every later start of a command. A child
// keeps its PID until it is waited for, which the result does. That returns how it ended.
func releaseHandle(child *os.Process) (wait func() string) {
	pid := child.Pid
	_ = child.Release() // it fails only on Windows
	return func() string {
		child, _ := os.FindProcess(pid) // likewise
		state, err := child.Wait()
		if err != nil {
			return ""
		}
		return state.String()
	}
}

// writer returns the unit's log writer, or the zero ID.
func (u unit) writer() proc.ID {
	id, _ := proc.Parse(u.read(writerNote))
	return id
}

// awaitWriter waits until the output of a unit that has ended is in its log.
func awaitWriter(ctx context.Context, writer proc.ID) {
	if writer.Alive() {
		ctx, cancel := context.WithTimeout(ctx, writerGrace)
		defer cancel()
		_ = writer.Await(ctx)
	}
}

// output returns a path of what the unit's processes write to. Those that an earlier release started
// write to the log themselves.
func (u unit) output() string {
	if writer := u.writer(); writer.Alive() {
		return "/proc/" + strconv.Itoa(writer.PID) + "/fd/0"
	}
	return u.path(logNote)
}
