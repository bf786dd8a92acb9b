package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/world"
)

// race is two things that fall into one pass, which no story can time. Its seed is one whose run has it.
type race struct {
	seed   uint64
	name   string
	occurs func(pass) bool
}

// pass is what the engine has just planned. The store is still as before it.
type pass struct {
	*sim
	*engine.Batch
}

func races() []race {
	return []race{
		{115, "a pass comes between the old observation after a freeze and the one that replaces it", func(p pass) bool {
			return p.world.Now.Sub(p.thaw).Abs() < time.Millisecond && slices.ContainsFunc(p.Planned, func(key model.GroupKey) bool {
				g := p.engine.Group(key)
				return g != nil && g.Status.State == model.Working && !g.Facts.Ended.Before(p.thaw) && p.thaw.Sub(g.Facts.Began) > g.Group.Spec.Poll.Std()
			})
		}},
		{1798582437, "a leader restarts for its host while a canary is due", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				return g.Spec.Update.Canary > 0 && in.Revision != g.Spec.Revision && in.Reason == model.ForRestart && in.Step == model.OpHandoff
			})
		}},
		{1798782148, "a group settles while a snapshot that the user asked for is still due", func(p pass) bool {
			return p.snapshotDue() && p.atRest()
		}},
		{1799077018, "a host's guest must go while the growth that its plan counts on waits for a window", func(p pass) bool {
			return slices.ContainsFunc(p.engine.Groups(), func(g *plan.Group) bool {
				return slices.ContainsFunc(g.Status.Waits, func(w model.Wait) bool { return strings.Contains(w.For, "to grow before") })
			})
		}},
		{1799503213, "a group has no work yet, and has agreed to another inventory's maintenance of its machine", func(p pass) bool {
			return slices.ContainsFunc(p.engine.Groups(), func(g *plan.Group) bool {
				return g.Group.Agreed != nil && g.Status.State == model.Settled && len(g.Sharers) > 0 &&
					slices.ContainsFunc(g.Sharers[0].Instances, func(in *model.Instance) bool { return in.Asked == model.ForMaintain })
			})
		}},
		{1800002242, "a machine's maintenance has begun when another inventory that has it is destroyed", func(p pass) bool {
			return p.moves(model.Restarting, model.Serving, func(in *model.Instance) bool {
				twins := p.store.Groups[in.Group.Sibling("same")]
				return in.Asked == model.ForMaintain && twins != nil && twins.Life != model.Alive
			})
		}},
		{1799911206, "a dying group has a member that was stopped both with it and by name", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				return g.Life != model.Alive && in.Phase == model.Draining && in.Asked == model.ForStop
			})
		}},
		{1798780277493, "files are written while a start that failed, and carried others, is yet to take effect", func(p pass) bool {
			return p.late > 0 && slices.ContainsFunc(p.Calls, func(c *model.Call) bool {
				if c.Op != model.OpSync {
					return false
				}
				late := p.engine.Group(c.Instance.Group).Facts.Of(c.Instance.ID).LateStart
				return late != nil && late.Digest != c.Scene.Digest()
			})
		}},
		{1798781495891, "crashes of the controller keep a join from its deadline", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				return in.Step == model.OpJoin && g.Halt == nil && p.world.Now.Sub(in.StepAt) > 2*g.Spec.DeadlineOf(in.Step).Std()
			})
		}},
		{46, "a replacement and a shrink begin in one pass", func(p pass) bool {
			return p.moves(model.Serving, model.Draining, func(in *model.Instance) bool {
				return in.Reason == model.ForShrink && p.moves(model.Serving, model.Draining, func(other *model.Instance) bool {
					return other.Group == in.Group && (other.Reason == model.ForReplace || other.Reason == model.ForUpdate)
				})
			})
		}},
		{1041, "one newcomer is withdrawn as the last old member is forced out, and another stays", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				return g.Spec.Flavored() && in.Reached < model.Served && in.Phase == model.Draining &&
					p.beside(in, func(other *model.Instance) bool { return other.Phase == model.Joining }) &&
					!p.beside(in, func(other *model.Instance) bool { return other.Reached == model.Served && !other.Forced })
			})
		}},
		{3296, "the hosts of hosts go to size 0 while the last guests settle", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				vms := p.store.Groups["s/vms"]
				return g.Spec.Hosts == "boxes" && in.Phase == model.Settling && vms != nil && vms.Life == model.Alive && vms.Spec.Size == 0
			})
		}},
		{5015120, "a lone controller runs on a newcomer that an update has overtaken", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				return p.leadsAlone(in) && in.Revision != g.Spec.Revision
			})
		}},
		{762, "force comes beside a create call, and a call is yet to land", func(p pass) bool {
			return p.late > 0 && p.has(func(_ *model.Group, in *model.Instance) bool {
				return in.Forced && !in.Doubt.IsZero() && p.world.Node(in.ID) == nil
			})
		}},
		{1106, "a second loss sets the brake as the repair of the first has made the second a surplus", func(p pass) bool {
			return p.moves(model.Serving, model.Draining, func(in *model.Instance) bool {
				g := p.store.Groups[in.Group]
				return in.Reason == model.ForShrink && (in.Mode == model.Failing || in.Mode == model.Down) && in.Asked == "" && g.Spec == g.Good && g.Spec.Repair.After != model.Forever
			})
		}},
		{1021, "hosts go to size 0 under guests that have never served", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				hosts := p.hostsOf(g)
				return in.Reached < model.Served && hosts != nil && hosts.Life == model.Alive && hosts.Spec.Size == 0
			})
		}},
		{802, "a group halts while its hosts are stopped", func(p pass) bool {
			return p.has(func(g *model.Group, _ *model.Instance) bool {
				hosts := p.hostsOf(g)
				return g.Halt != nil && hosts != nil && hosts.Stopped
			})
		}},
		{1798652554, "force takes a member as a leaver that counted on it comes to its last gate", func(p pass) bool {
			return p.has(func(_ *model.Group, in *model.Instance) bool {
				return in.Phase == model.Draining && in.Step == model.GateCleared && p.moves(model.Serving, model.Draining, func(other *model.Instance) bool { return other.Forced })
			})
		}},
		{1798571876, "an unverified member is to be replaced, in a group that has too many", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				return in.Checkpoint != nil && in.Revision != g.Spec.Revision && g.Spec.Strategy() == model.Replace && len(p.store.Of(g.Key)) > g.Spec.Size
			})
		}},
		{224, "the last guests settle on hosts that are all to be replaced", func(p pass) bool {
			return p.has(func(g *model.Group, in *model.Instance) bool {
				host := p.store.Instances[in.Host]
				return g.Size() > 0 && in.Phase == model.Settling && host != nil && host.Phase == model.Draining &&
					!p.beside(in, func(other *model.Instance) bool { return other.Phase.Life() == model.Alive }) &&
					!p.beside(host, func(other *model.Instance) bool { return other.Asked == "" })
			})
		}},
		{1798900656, "a forced member's record goes before its leave shows, while another waits to be chosen", func(p pass) bool {
			return p.moves(model.Cleaning, model.Removed, func(in *model.Instance) bool {
				n := p.world.Node(in.ID)
				return in.Forced && n != nil && n.Standing == world.Member && len(p.store.Of(in.Group)) > p.store.Groups[in.Group].Spec.Size+2
			})
		}},
	}
}

func (p pass) moves(from, to model.Phase, such func(*model.Instance) bool) bool {
	return slices.ContainsFunc(p.Moves, func(m model.Move) bool { return m.From == from && m.To == to && such(m.Instance) })
}

// has reports whether a group of this pass has such an instance.
func (p pass) has(such func(*model.Group, *model.Instance) bool) bool {
	return slices.ContainsFunc(p.Planned, func(key model.GroupKey) bool {
		return slices.ContainsFunc(p.store.Of(key), func(in *model.Instance) bool { return such(p.store.Groups[key], in) })
	})
}

func (p pass) beside(in *model.Instance, such func(*model.Instance) bool) bool {
	return slices.ContainsFunc(p.store.Of(in.Group), func(other *model.Instance) bool { return other != in && such(other) })
}

func (p pass) hostsOf(g *model.Group) *model.Group {
	return p.store.Groups[g.Key.Sibling(g.Spec.Hosts)]
}

func (p pass) leadsAlone(in *model.Instance) bool {
	return p.seat != nil && p.seat.ID == in.ID && in.Reached < model.Served && len(p.successors()) == 0
}

// runWatching makes a seed's run, and returns the names of those of the races that occur in it.
func runWatching(seed uint64, watched ...race) (*sim, map[string]bool) {
	s, occurred := newSim(seed), map[string]bool{}
	s.planned = func(batch *engine.Batch) {
		for _, r := range watched {
			if !occurred[r.name] && r.occurs(pass{s, batch}) {
				occurred[r.name] = true
			}
		}
	}
	return s.runRandomly(), occurred
}

func TestPinnedRaces(t *testing.T) {
	for _, r := range races() {
		s, occurred := runWatching(r.seed, r)
		if !occurred[r.name] {
			t.Errorf("seed %d no longer has this race: %s. TestSoak with -v -seeds 20000 -races 20000 prints seeds that have", r.seed, r.name)
		}
		if v := s.check.Violation(); v != nil {
			t.Errorf("seed %d, %s: %v", r.seed, r.name, v)
		}
	}
}
