// Package command runs a command, on the controller or on a host.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/ebb/internal/core/model"
)

// pipeGrace is how long output is awaited from children that outlive the command.
const pipeGrace = 100 * time.Millisecond

// Runner runs commands. It is safe for concurrent use.
type Runner struct {
	journal   journal
	pool      pool
	shells    shells
	slowHosts slowHosts
	reaper    reaper
}

// NewRunner returns a runner that keeps its files under ebb's home.
func NewRunner(home string) *Runner {
	return &Runner{journal: journal{dir: filepath.Join(home, "commands")}, pool: pool{dir: filepath.Join(home, "ssh")}}
}

// Close ends the connections that the runner holds.
func (r *Runner) Close() error {
	r.shells.end(func(*keptShell) bool { return true })
	r.pool.close()
	r.reaper.close()
	return nil
}

// Request is a command and where to run it.
type Request struct {
	model.Exec
	// Dir is the working folder, on the machine that the command runs on. On a host the default is
	// the login's.
	Dir string
	// Host is that machine. Nil is the controller's, where the command inherits the controller's
	// environment without its EBB_ variables.
	Host *model.Host
	// Included, if set, is a bundle. A command on a host runs in a temporary folder that holds its files.
	Included []byte
	// Serial, if set, keeps the command from overlapping with one that had the same Serial and that
	// a controller left running when it died. It is a file name, such as an instance's ID.
	Serial string
}

// Run runs the command to its end. Its process group is killed if ctx ends first or, without a Serial,
// if this process dies. An error means that the command could not be run or did not finish, so its
// outcome is unknown. For a host that does not answer it is an UnreachableError.
func (r *Runner) Run(ctx context.Context, req Request) (model.Output, error) {
	if len(req.Args) == 0 {
		return model.Output{}, errors.New("the command is empty")
	}
	if req.Host != nil {
		return r.runThere(ctx, req)
	}
	return r.runHere(ctx, req)
}

func (r *Runner) runHere(ctx context.Context, req Request) (model.Output, error) {
	if _, err := os.Stat(req.Dir); req.Dir != "" && err != nil { // exec would blame the program
		return model.Output{}, fmt.Errorf("cannot run %s: %w", req.Args[0], err)
	}
	kept := NewCapture(req.Exec)
	cmd := grouped(ctx, req.Args)
	cmd.Dir, cmd.Env = req.Dir, append(cmd.Env, req.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = req.Input(), kept.Stdout, kept.Stderr

	err := r.complete(ctx, cmd, req.Serial)
	out, tooLong := kept.Output()
	var exit *exec.ExitError
	switch {
	case tooLong != nil:
		return out, tooLong
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return out, nil
	case ctx.Err() != nil && cmd.Process != nil:
		return out, fmt.Errorf("%s was killed: %w", req.Args[0], context.Cause(ctx))
	case errors.As(err, &exit) && exit.ExitCode() >= 0:
		out.Code = exit.ExitCode()
		return out, nil
	}
	return out, fmt.Errorf("cannot run %s: %w", req.Args[0], err)
}

// grouped returns a command without a terminal, whose process group is killed when ctx ends.
func grouped(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = inherited()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipeGrace
	return cmd
}

func (r *Runner) complete(ctx context.Context, cmd *exec.Cmd, serial string) error {
	if serial == "" {
		return r.reaper.run(cmd)
	}
	done, err := r.journal.start(ctx, serial, cmd)
	if err != nil {
		return err
	}
	defer done()
	return cmd.Wait()
}

func inherited() []string {
	var env []string
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "EBB_") || strings.HasPrefix(v, "EBB_HOME=") {
			env = append(env, v)
		}
	}
	return env
}

// Failure returns nil for a command that exited with 0, and otherwise an error in its own words.
func Failure(name string, out model.Output) error {
	if out.Code == 0 {
		return nil
	}
	if said := LastLines(string(out.Stderr), 5); said != "" {
		return fmt.Errorf("%s exited with %d: %s", name, out.Code, said)
	}
	return fmt.Errorf("%s exited with %d", name, out.Code)
}

// Remaining reads the last line of a drain hook. Silence is not zero.
func Remaining(out model.Output) (int64, bool) {
	left, err := strconv.ParseUint(LastLines(string(out.Stdout), 1), 10, 62)
	return int64(left), err == nil
}

// LastLines returns the last n lines of text, without the space around them.
func LastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-n):], "\n"))
}
