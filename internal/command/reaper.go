package command

import (
	"context"
	"io"
	"log/slog"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// reaperScript reads lines that each list all process groups to kill, and acts on the last one when
// its input ends.
const reaperScript = `while read -r line; do groups=$line; done; for group in $groups; do kill -KILL "-$group"; done`

// reaper is one shell that kills the commands under way when this process dies, however it does. They
// would otherwise run on without a timeout, and each new controller would add its own.
type reaper struct {
	mu     sync.Mutex
	groups []string
	shell  *exec.Cmd
	input  io.WriteCloser
}

// run runs a command that leads a process group of its own.
func (r *reaper) run(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	group := strconv.Itoa(cmd.Process.Pid)
	defer r.forget(group)
	if err := r.add(group); err != nil {
		slog.Warn("cannot start the shell that ends commands if the controller dies", "error", err)
	}
	return cmd.Wait()
}

func (r *reaper) forget(group string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.groups = slices.DeleteFunc(r.groups, func(other string) bool { return other == group })
	if r.shell != nil {
		_ = r.send() // a shell that has died kills nothing
	}
}

// add sends the list with one more group, to a new shell if none runs.
func (r *reaper) add(group string) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.groups = append(r.groups, group); r.shell != nil && r.send() == nil {
		return nil
	}
	r.stop()
	shell := grouped(context.Background(), []string{"/bin/sh", "-c", reaperScript, "ebb-reaper"})
	shell.Dir = "/"
	if r.input, err = shell.StdinPipe(); err == nil {
		err = shell.Start()
	}
	if err != nil {
		return err
	}
	r.shell = shell
	return r.send()
}

func (r *reaper) send() error {
	_, err := io.WriteString(r.input, strings.Join(r.groups, " ")+"\n")
	return err
}

func (r *reaper) stop() {
	if r.shell != nil {
		r.input.Close()
		_ = r.shell.Wait() // it fails if a group had ended already
		r.shell = nil
	}
}

func (r *reaper) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop()
}
