// Package proc starts local processes so that they can be found again after the controller dies,
// and watches and ends their process groups.
package proc

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"
)

// ID names a process for good. A PID alone is reused, so its start time and the boot go with it.
// The process leads a session and a process group of its own.
type ID struct {
	PID   int
	Start uint64
	Boot  string
}

// Identify returns the ID of the process that has the PID now.
func Identify(pid int) (ID, error) {
	st, err := statusOf(pid)
	if err != nil {
		return ID{}, fmt.Errorf("cannot identify process %d: %w", pid, err)
	}
	boot, err := bootID()
	if err != nil {
		return ID{}, fmt.Errorf("cannot identify this boot: %w", err)
	}
	return ID{PID: pid, Start: st.start, Boot: boot}, nil
}

func (id ID) String() string { return fmt.Sprintf("%d %d %s", id.PID, id.Start, id.Boot) }

// Parse reads what String wrote.
func Parse(text string) (id ID, ok bool) {
	_, err := fmt.Sscanf(strings.TrimSpace(text), "%d %d %s", &id.PID, &id.Start, &id.Boot)
	// As a group, 0 and 1 would name the caller's own and every process.
	if err != nil || id.PID <= 1 {
		return ID{}, false
	}
	return id, true
}

// status is what the kernel says of a process.
type status struct {
	start  uint64
	zombie bool
}

// Alive reports whether the process runs. A zombie does not. Where the kernel cannot be asked, as
// when files run out, it counts as running: the opposite mistake would start it twice.
func (id ID) Alive() bool {
	if !id.thisBoot() {
		return false
	}
	st, err := statusOf(id.PID)
	if err != nil {
		return !isGone(err)
	}
	return st.start == id.Start && !st.zombie
}

func (id ID) thisBoot() bool {
	boot, err := bootID()
	return id.PID > 1 && (err != nil || boot == id.Boot)
}

// Signal signals the whole process group. The caller must know that the group is still this
// process's: it has just seen the process alive, or Left says so.
func (id ID) Signal(sig syscall.Signal) {
	if id.PID > 1 {
		_ = syscall.Kill(-id.PID, sig) // an empty group is the goal
	}
}

// Left reports whether a process that died unobserved has left others in its group. The group's
// number may have passed to a stranger since, so one of them must carry the mark in its
// environment or write to the log.
func (id ID) Left(mark, log string) bool {
	if !id.thisBoot() {
		return false
	}
	for _, pid := range id.members() {
		if carries(pid, mark, log) {
			return true
		}
	}
	return false
}

// members lists the living processes of the group.
func (id ID) members() []int {
	if id.PID <= 1 || syscall.Kill(-id.PID, 0) != nil {
		return nil
	}
	return membersOf(id.PID)
}

// AwaitGroup waits until the process and all others of its group have ended.
func (id ID) AwaitGroup(ctx context.Context) error {
	if err := id.Await(ctx); err != nil {
		return err
	}
	return poll(ctx, func() bool { return len(id.members()) == 0 })
}

// poll asks often at first, since most waits are short.
func poll(ctx context.Context, done func() bool) error {
	for pause := time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
	return nil
}
