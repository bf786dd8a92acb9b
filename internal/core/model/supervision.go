package model

import (
	"context"
	"slices"
)

// Supervisor is a provider that can have an instance's units started again with no controller: after
// a crash, and when its machine boots. Its Stop and Destroy switch that off first. If its Start
// switches it on, a listing shows that as soon as the instance has run.
type Supervisor interface {
	// Supervise switches it on for each unit of SupervisedUnits, and restarts nothing. guard is the
	// flavor's script, or empty.
	Supervise(ctx context.Context, s *Subject, guard string) error
	// Unsupervise switches it off, calls off a restart that is pending, and stops nothing that runs.
	Unsupervise(ctx context.Context, s *Subject) error
	// SupervisionLimit says why it cannot supervise a group's instances, or nothing. guarded says that
	// their flavor's guard must run.
	SupervisionLimit(spec *GroupSpec, guarded bool) string
}

// RestartGuard is a flavor that has a say before a supervisor starts a member.
type RestartGuard interface {
	// Guard returns a script for sh. It runs on the member's machine as the main unit's user, with no
	// controller, and is tried every few seconds. It fails while a start would do harm, and says why.
	Guard(ctx context.Context, c *Cluster, s *Launch) (string, error)
	// NeedsGuard reports whether a member is better left down than started without the script.
	NeedsGuard() bool
}

// Supervision is how a listing finds an instance's supervisor.
type Supervision struct {
	// Possible says that Supervise can be called, and On that it holds for just the units that it should.
	Possible, On bool
	// Run tells one start of the main unit from the next. It is empty while that is down.
	Run string
	// Warning says how the machine keeps it from coming back by itself.
	Warning string
}

// The values of UnitSpec.Restart. Empty is RestartAlways.
const (
	RestartAlways = "always"
	RestartNever  = "never"
	// RestartByController: only ebb starts it again.
	RestartByController = "controller"
)

// SupervisedUnits names the units that a supervisor is to start again. Without the main one, none is.
func (s *GroupSpec) SupervisedUnits() (names []string) {
	for i := 0; i < len(s.Units) && s.WantsSupervision(); i++ {
		if s.Units[i].restartsByItself() {
			names = append(names, s.Units[i].Name)
		}
	}
	return names
}

// WantsSupervision reports whether serving instances are to come back with no controller. ebb's own
// controllers always do, from their first start, so that is not the planner's to switch.
func (s *GroupSpec) WantsSupervision() bool {
	return s.Traits.RunsUnits && !s.Traits.Controllers && len(s.Units) > 0 && s.Units[0].restartsByItself()
}

func (u *UnitSpec) restartsByItself() bool { return u.Restart == "" || u.Restart == RestartAlways }

// SupervisesJust reports whether the named units, in any order, are those of SupervisedUnits.
func (s *GroupSpec) SupervisesJust(names []string) bool {
	return len(names) > 0 && slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(s.SupervisedUnits())))
}
