package proc

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// zombieState is SZOMB of <sys/proc.h>.
const zombieState = 5

// Await waits until the process has ended, whoever its parent is.
func (id ID) Await(ctx context.Context) error {
	return poll(ctx, func() bool { return !id.Alive() })
}

func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

func statusOf(pid int) (status, error) {
	found, err := unix.SysctlKinfoProcSlice("kern.proc.pid", pid)
	switch {
	case err != nil:
		return status{}, err
	case len(found) == 0:
		return status{}, unix.ESRCH
	}
	p := found[0]
	return status{start: uint64(p.Proc.P_starttime.Nano()), zombie: p.Proc.P_stat == zombieState}, nil
}

func isGone(err error) bool { return errors.Is(err, unix.ESRCH) }

func membersOf(group int) (pids []int) {
	found, _ := unix.SysctlKinfoProcSlice("kern.proc.pgrp", group)
	for _, p := range found {
		if p.Proc.P_stat != zombieState {
			pids = append(pids, int(p.Proc.P_pid))
		}
	}
	return pids
}

func carries(pid int, mark, _ string) bool {
	argsAndEnv, _ := unix.SysctlRaw("kern.procargs2", pid)
	return slices.Contains(strings.Split(string(argsAndEnv), "\x00"), mark)
}
