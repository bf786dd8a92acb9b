package ebbtest

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/core/model"
)

// ControllerPID returns the process that holds the home, or 0.
func (u *User) ControllerPID() int { return home.Dir(u.Home).Holder() }

// KillController ends the controller with kill -9, and reports whether one ran.
func (u *User) KillController() bool {
	u.T.Helper()
	pid := u.ControllerPID()
	if pid <= 0 {
		return false
	}
	_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
	u.Await("the controller to die", func() bool { return u.ControllerPID() != pid })
	return true
}

// Processes returns the processes that work in Root or write their output there, but for the
// controller and the log writers that units have now.
func (u *User) Processes() []int {
	controller, all := u.ControllerPID(), proc.Within(u.Root)
	var writers []int
	_ = filepath.WalkDir(u.Root, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".log-writer") {
			note, _ := os.ReadFile(path) // it may have just gone
			if id, ok := proc.Parse(string(note)); ok {
				writers = append(writers, id.PID)
			}
		}
		return nil
	})
	return slices.DeleteFunc(all, func(pid int) bool {
		group, err := syscall.Getpgid(pid)
		return err != nil || pid == controller || slices.Contains(writers, group)
	})
}

// KillAll ends the controller and all that it has started on this machine.
func (u *User) KillAll() {
	u.T.Helper()
	u.KillController()
	u.Await("the test's processes to end", func() bool {
		left := proc.Within(u.Root)
		for _, pid := range left {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
		}
		return len(left) == 0
	})
}

// KillAtEachStep follows a group until it has settled, and kills the controller whenever it waits
// for something new. It returns how often it did.
func (u *User) KillAtEachStep(group string) (kills int) {
	u.T.Helper()
	seen := map[string]bool{}
	u.Await(group+" to settle", func() bool {
		var why api.Why
		if json.Unmarshal([]byte(u.Try("why", group, "-o", "json").Stdout), &why) != nil {
			return false
		}
		g, fresh := why.Groups[0], false
		if g.State == model.Halted {
			u.T.Fatal(u.Run("why"), u.Run("events"))
		}
		for _, w := range g.Waits {
			step := w.Subject + " " + strings.TrimRight(w.For, "0123456789 slot")
			fresh, seen[step] = fresh || !seen[step], true
		}
		if fresh && u.KillController() {
			kills++
		}
		return g.State == model.Settled
	})
	return kills
}
