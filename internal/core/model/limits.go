package model

import (
	"fmt"
	"time"
)

// Quorum returns the fewest members of n that make a majority.
func Quorum(n int) int { return n/2 + 1 }

// Strategy returns how outdated instances are updated: in place where they have volumes, unless
// that would lose quorum.
func (s *GroupSpec) Strategy() Strategy {
	switch {
	case s.Update.Strategy != "":
		return s.Update.Strategy
	case len(s.Volumes) == 0 || s.Traits.Quorum && s.Size-1 < Quorum(s.Size):
		return Replace
	}
	return Restart
}

// MaxGrowth returns how many instances may exist above the size.
func (s *GroupSpec) MaxGrowth() int { return s.Update.MaxGrowth.Of(s.Size) }

// GrowsFirst reports whether a replacement can be made before the instance that it replaces goes.
func (s *GroupSpec) GrowsFirst() bool {
	noRoom := s.Traits.Exclusive && s.Hosts == "" || s.Traits.Borrowed && len(s.Traits.Pool) <= s.Size
	return s.MaxGrowth() > 0 && len(s.Names) == 0 && !noRoom
}

// Floor returns the fewest healthy serving instances that a step may leave.
func (s *GroupSpec) Floor(growsFirst bool) int {
	switch {
	case s.Update.MinAlive != nil:
		return min(s.Update.MinAlive.Of(s.Size), s.Size)
	case growsFirst:
		return s.Size
	}
	return min(max(s.Size-1, 1), s.Size)
}

// GuardsQuorum reports whether steps must keep a majority. A minAlive below it accepts the outage.
func (s *GroupSpec) GuardsQuorum() bool {
	return s.Traits.Quorum && (s.Update.MinAlive == nil || s.Floor(false) >= Quorum(s.Size))
}

// CanRestart reports whether the provider can restart an instance in place.
func (s *GroupSpec) CanRestart() bool { return s.Traits.CanStop && s.Traits.CanStart }

// CheckSize returns why the group cannot have its size, or nil.
func (s *GroupSpec) CheckSize() error {
	t, n := s.Traits, s.Size
	switch {
	case n > MaxSize:
		return fmt.Errorf("size %d is over the limit of %d", n, MaxSize)
	case n < s.MinSize:
		return fmt.Errorf("size %d is below minSize %d", n, s.MinSize)
	case n == 0:
		return nil
	case n < t.MinSize:
		return fmt.Errorf("size %d is below %d, the fewest that %s can run with", n, t.MinSize, s.Flavor.Type)
	case t.SizeStep > 1 && n%t.SizeStep != 0:
		return fmt.Errorf("size %d is not a multiple of %d, as %s needs with these settings", n, t.SizeStep, s.Flavor.Type)
	case t.OddSize && n%2 == 0:
		return fmt.Errorf("size %d is even, and %s needs an odd number", n, s.Flavor.Type)
	case t.Borrowed && n > len(t.Pool):
		return fmt.Errorf("size %d is more than the %s in the inventory", n, Count(len(t.Pool), "machine"))
	case t.Exclusive && s.Hosts == "" && n > 1:
		return fmt.Errorf("size %d does not fit on one machine, because the ports are fixed", n)
	}
	return nil
}

// CheckStep returns why no healthy instance can ever be replaced or restarted under the group's
// limits, with the numbers that would work, or nil.
func (s *GroupSpec) CheckStep(how Strategy) error {
	n := s.Size
	if n == 0 {
		return nil
	}
	lower := fmt.Sprintf("set update.minAlive to %d", n-1)
	if n > 1 {
		lower += " or less"
	} else {
		lower += ", which accepts an outage"
	}
	if how == Restart {
		switch {
		case s.Traits.Borrowed:
			return fmt.Errorf("ebb does not switch the machines of an %s off or on; name a group that runs on them", s.Provider.Type)
		case !s.CanRestart():
			return fmt.Errorf("provider %s cannot stop and start an instance in place; give it `stop` and `start`, or set update.strategy to replace", s.Provider.Type)
		case s.Floor(false) > n-1:
			return fmt.Errorf("a restart leaves %d of %d serving, and minAlive is %d; %s, or use update.strategy: replace", n-1, n, s.Floor(false), lower)
		case s.GuardsQuorum() && n-1 < Quorum(n):
			return fmt.Errorf("a restart leaves %d of %d serving, which is not a quorum; %s, or use update.strategy: replace", n-1, n, lower)
		}
		return nil
	}
	switch {
	case s.GrowsFirst():
		return nil
	case s.Flavored() && s.Cluster == "" && n == 1:
		return fmt.Errorf("the only member of a %s cluster cannot go before its replacement has come; let the group grow first, or restart it in place", s.Flavor.Type)
	case s.Floor(false) <= n-1:
		return nil
	case s.MaxGrowth() == 0:
		return fmt.Errorf("with maxGrowth 0 and minAlive %d of %d, no instance can come or go; set update.maxGrowth to 1 or more, or %s", s.Floor(false), n, lower)
	}
	return fmt.Errorf("here an instance must go before its replacement comes, which leaves %d of %d serving, and minAlive is %d; %s", n-1, n, s.Floor(false), lower)
}

// DeadlineOf returns how long a step may go without progress.
func (s *GroupSpec) DeadlineOf(step Op) Duration {
	if s.StartDeadline > 0 && (step == GateUp || step == OpJoin || step == OpRejoin || step == OpVerify || step == GateHealthy) {
		return s.StartDeadline
	}
	return s.Deadline
}

// ForceTimeout is how long force tries a step before it passes over it.
const ForceTimeout = 10 * time.Second

// StopTimeout returns how long the instance's units get to stop gracefully.
func (s *GroupSpec) StopTimeout(in *Instance) time.Duration {
	if in.Forced {
		return min(s.Removal.StopTimeout.Std(), ForceTimeout)
	}
	return s.Removal.StopTimeout.Std()
}
