package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Await waits until the process has ended, whoever its parent is. It holds no thread meanwhile.
func (id ID) Await(ctx context.Context) error {
	if fd, err := unix.PidfdOpen(id.PID, 0); err == nil {
		_ = unix.SetNonblock(fd, true) // if not, the wait below fails and polling takes over
		handle := os.NewFile(uintptr(fd), "pidfd")
		defer handle.Close()
		defer context.AfterFunc(ctx, func() { _ = handle.SetReadDeadline(time.Unix(1, 0)) })()
		if conn, err := handle.SyscallConn(); err == nil {
			_ = conn.Read(func(uintptr) bool { return !id.Alive() })
		}
	}
	return poll(ctx, func() bool { return !id.Alive() })
}

func bootID() (string, error) {
	text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(text)), err
}

func statusOf(pid int) (status, error) {
	text, err := os.ReadFile(procPath(pid, "stat"))
	if err != nil {
		return status{}, err
	}
	return parseStat(string(text))
}

// parseStat reads /proc/PID/stat. The name in brackets may hold anything, brackets too.
func parseStat(text string) (status, error) {
	const state, threads, start = 0, 17, 19
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) <= start {
		return status{}, fmt.Errorf("cannot read the process status %q", text)
	}
	ticks, err := strconv.ParseUint(fields[start], 10, 64)
	// The first thread shows as a zombie while the others still hold files and ports.
	zombie := fields[state] == "X" || fields[state] == "Z" && (fields[threads] == "1" || fields[threads] == "0")
	return status{start: ticks, zombie: zombie}, err
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) }

func membersOf(group int) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if pgid, err := unix.Getpgid(pid); err != nil || pgid != group {
			continue
		}
		if st, err := statusOf(pid); err == nil && !st.zombie {
			pids = append(pids, pid)
		}
	}
	return pids
}

func carries(pid int, mark, log string) bool {
	env, _ := os.ReadFile(procPath(pid, "environ"))
	if slices.Contains(strings.Split(string(env), "\x00"), mark) {
		return true
	}
	ours, errOurs := os.Stat(log)
	theirs, errTheirs := os.Stat(procPath(pid, "fd/2"))
	return errOurs == nil && errTheirs == nil && os.SameFile(ours, theirs)
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }
