package sim

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// calm is the least time between two short listings, or two freezes of the controller. Two that
// follow each other more closely are one long fault to whoever looks only twice.
const calm = 2 * time.Minute

// storm injects random faults into a run.
type storm struct {
	*sim
	// dice is that of the present fault or pause.
	dice
	// calls and crashRate are the chances that a call goes wrong, and that the controller dies at a commit or call.
	calls, crashRate float64
	// longest is the scale of the stack's own time-outs.
	longest time.Duration
	// jam makes every call of one op go wrong for a while.
	jam      model.Op
	jamKind  mishapKind
	jamUntil time.Time
	// lossy says that machines may be lost for good.
	lossy             bool
	nextBlip, nextNap time.Time
	faults            int
}

func (st *storm) begin() {
	st.untidy = true
	st.mishap = st.draw
	crashes := st.diceFor("crashes")
	st.crashes = func() bool {
		if !crashes.chance(st.crashRate) {
			return false
		}
		st.faults++
		return true
	}
}

// draw decides what goes wrong with a call.
func (st *storm) draw(call *model.Call) mishap {
	var kind mishapKind
	switch d := st.diceFor("mishap of " + subjectOf(call)); {
	case call.Op == st.jam && st.jamUntil.After(st.world.Now):
		kind = st.jamKind
	case !d.chance(st.calls):
		return mishap{}
	case call.Op == model.OpObserve:
		kind = pick(d, fails, isSlow, isSlow, listFails, listFails, viewFails, viewFails, probesFail, probesFail, hangs)
	default:
		kind = pick(d, fails, fails, fails, landsYetFails, landsYetFails, landsYetFails, comesLate, comesLate, comesTwice, isIgnored, isSlow, isSlow, hangs, landsYetHangs)
	}
	mayIgnore := call.Op == model.OpDrain || mayComeLate(call) && (call.Op == model.OpStop || call.Op == model.OpDestroy)
	if kind == comesLate && !mayComeLate(call) || kind == isIgnored && !mayIgnore || kind == comesTwice && call.Op == model.OpAction {
		kind = fails
	}
	st.faults++
	return mishap{kind: kind}
}

// span returns a time from 10 ms to beyond the stack's time-outs, each order of magnitude equally often.
func (st *storm) span() time.Duration {
	const shortest = 10 * time.Millisecond
	return time.Duration(float64(shortest) * math.Pow(float64(3*st.longest)/float64(shortest), math.Sqrt(st.rng.Float64())))
}

// strike has one thing go wrong in the world or with the controller.
func (st *storm) strike() {
	st.faults++
	st.dice = st.diceFor("fault")
	var live []*world.Node
	for _, n := range st.world.Nodes {
		if n.Exists && !n.Traits.Inert && st.store.Instances[n.ID] != nil {
			live = append(live, n)
		}
	}
	switch roll := st.rng.IntN(20); {
	case roll < 2:
		st.crash()
	case roll < 3:
		st.nap()
	case roll < 6 || len(live) == 0:
		st.jam = pick(st.dice, model.OpCreate, model.OpStart, model.OpJoin, model.OpDrain, model.OpDrain, model.OpLeave, model.OpHasLeft,
			model.OpHandoff, model.OpStop, model.OpDestroy, model.OpObserve, model.OpUndrain, model.OpSync, model.OpCleanup, model.OpDeleteVolume, model.OpAfterStart)
		st.jamKind, st.jamUntil = pick(st.dice, fails, fails, hangs, landsYetFails, isIgnored), st.world.Now.Add(st.span())
	case roll < 7:
		st.blip(pick(st.dice, live...).Group)
	case roll < 8:
		st.partition(live, pick(st.dice, live...))
	default:
		moving := slices.DeleteFunc(slices.Clone(live), func(n *world.Node) bool { return st.store.Instances[n.ID].Phase == model.Serving })
		if len(moving) > 0 && st.chance(0.4) {
			live = moving
		}
		st.afflict(pick(st.dice, live...))
	}
	st.world.Changed()
	st.check.Look()
}

func (st *storm) nap() {
	if st.awake() && st.world.Now.After(st.nextNap) {
		st.freeze(st.span())
		st.nextNap = st.thaw.Add(calm)
	}
}

// freeze holds the controller still, while its calls go on.
func (s *sim) freeze(d time.Duration) {
	s.note("FAULT the controller freezes for %s", d.Round(time.Millisecond))
	s.thaw = s.world.Now.Add(d)
	s.after(d, func() {})
}

// blip leaves instances out of an inexact provider's listings, for less time than proves anything.
func (st *storm) blip(key model.GroupKey) {
	g := st.store.Groups[key]
	if st.world.Now.Before(st.nextBlip) {
		return
	}
	d := st.upTo(min(g.Spec.ListLag, g.Spec.Repair.After).Std() / 2)
	st.nextBlip = st.world.Now.Add(d + calm)
	all := st.chance(0.5)
	for _, in := range st.store.Of(key) {
		if n := st.world.Node(in.ID); n != nil && !n.Traits.Exact && in.Phase.Life() == model.Alive && (all || st.chance(0.5)) {
			st.suffer(n, &n.Unlisted, "is left out of listings", d)
		}
	}
}

// partition cuts off a node with all others of its zone.
func (st *storm) partition(live []*world.Node, one *world.Node) {
	d, seen := st.span(), st.chance(0.5)
	for _, n := range live {
		switch {
		case n != one && (n.Zone == "" || n.Zone != one.Zone):
		case seen:
			st.suffer(n, &n.Hung, "is cut off from all but its provider", d)
		default:
			st.suffer(n, &n.Cut, "is cut off", d)
		}
	}
}

func (st *storm) afflict(n *world.Node) {
	switch roll := st.rng.IntN(12); {
	case roll < 2 && len(n.Guests()) > 0:
		st.note("FAULT %s reboots", n.Name)
		st.world.Reboot(n, st.upTo(st.longest))
	case roll < 4:
		st.note("FAULT %s is killed", n.Name)
		st.world.Kill(n)
	case roll < 6:
		st.suffer(n, &n.Wrecked, "is killed, and cannot start", st.span())
		st.world.Kill(n)
	case roll < 8:
		st.suffer(n, &n.Hung, "hangs", st.span())
	case roll < 9:
		st.suffer(n, &n.Sick, "is unwell", st.span())
	case roll < 10 && n.Cluster != nil && st.store.Groups[n.Group].Spec.Flavored() && st.chance(0.5):
		st.tamper(st.store.Groups[n.Group], n.Cluster)
	case roll < 10 && n.Cluster != nil:
		st.suffer(n, &n.Cluster.Behind, "has a replica that lags", st.span())
	case roll < 11 && n.Traits.RunsUnits && !n.Traits.Exact && len(n.Holds) == 0:
		st.note("FAULT %s is deleted, and its volumes remain", n.Name)
		st.world.Vanish(n)
	case st.lossy && !n.Traits.Borrowed:
		st.note("FAULT %s is lost for good", n.Name)
		st.world.Lose(n)
	}
	if st.chance(0.6) {
		st.hintAt(n)
	}
}

// tamper raises an alarm in a cluster, or adds a member to it by hand that never starts.
func (st *storm) tamper(g *model.Group, c *world.Cluster) {
	if voters, working := c.Votes(); st.chance(0.5) || voters < 3 || working < voters || g.Spec.Cluster != "" || c != st.world.ClusterOf(g) {
		st.note("FAULT the cluster of %s refuses writes", g.Key)
		c.Alarm = st.world.Now
		return
	}
	stray := model.Stray{ID: "stray-" + strconv.Itoa(st.faults), Detail: "it was added by hand", Voter: st.chance(0.7)}
	st.note("FAULT %s is added to the cluster of %s by hand", stray.ID, g.Key)
	st.world.AddStray(g, stray)
}

// suffer sets a flag of the world for a while.
func (st *storm) suffer(n *world.Node, flag *bool, what string, d time.Duration) {
	st.note("FAULT %s %s for %s", n.Name, what, d.Round(time.Millisecond))
	*flag = true
	st.after(d, func() {
		*flag = false
		st.world.Changed()
	})
}

// heal ends all faults, and switches on what ebb cannot. What was lost for good stays so.
func (s *sim) heal() {
	s.mishap, s.crashes = func(*model.Call) mishap { return mishap{} }, func() bool { return false }
	s.untidy = false
	clear(s.world.Broken)
	s.healNodes()
}

func (s *sim) healNodes() {
	for _, n := range s.world.Nodes {
		n.Hung, n.Sick, n.Cut, n.Unlisted, n.Wrecked = false, false, false, false, false
		if n.Cluster != nil {
			n.Cluster.Behind, n.Cluster.Alarm = false, time.Time{}
		}
		in := s.store.Instances[n.ID]
		if in != nil && !n.Traits.CanStart && !in.Phase.Departed() && !midDrain(in) {
			s.world.SwitchOn(n)
		}
	}
	s.world.Changed()
	s.check.Look()
}

// midDrain reports whether an instance is drained as a living one. Nothing can tell one that died
// and came back between two looks from one that lived, so the simulator does not bring it back.
func midDrain(in *model.Instance) bool {
	return in.Phase == model.Draining && in.Reached == model.Served && in.HasBegun(model.OpDrain) && in.Mode != model.Undo && in.Mode != model.Down
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
