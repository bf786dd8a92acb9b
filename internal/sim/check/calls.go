package check

import (
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// Call checks a call as the controller makes it. seat is the node that it runs on, or nil.
func (c *Checker) Call(call *model.Call, seat *world.Node) {
	if call.Op == model.OpDeleteVolume {
		if v := c.store.Volumes[call.Volume.ID]; v == nil || v.State != model.Deleting {
			c.Fail(RecordThenAct, "volume %s of %s is deleted, and no record says so", call.Volume.Name, call.Volume.Owner)
		}
		return
	}
	g := c.store.Groups[call.Scene.Group.Key]
	switch {
	case g == nil:
		c.Fail(QuietAtRest, "%s is gone, and %s is called for it", call.Scene.Group.Key, call.Op)
		return
	case c.orders.release[g.ID] && !call.Op.Asks():
		c.Fail(OnlyItsOwn, "%s is released, and %s is called for it", g.Key, call.Op)
	case call.Op.Asks():
		return
	case call.Instance == nil:
		if g.Step != call.Op && (call.Op != model.OpSnapshot || g.Snapshots.Due == "") {
			c.Fail(RecordThenAct, "%s is called for %s, and no record says so", call.Op, g.Key)
		}
		return
	}
	in := c.store.Instances[call.Instance.ID]
	switch {
	case !c.known[call.Instance.ID] && c.w.Node(call.Instance.ID) != nil:
		c.Fail(OnlyItsOwn, "%s is called for %s, which ebb did not create", call.Op, call.Instance.Name)
	case in == nil || !c.intends(in, call):
		c.Fail(RecordThenAct, "%s is called for %s, and no record says so", call.Op, call.Instance.Path())
	case (call.Op == model.OpStop || call.Op == model.OpDestroy || call.Op == model.OpMaintain) && restsOn(seat, in.ID):
		c.Fail(NeverItself, "the controller calls %s for %s, on which it runs", call.Op, in.Path())
	case g.Halt != nil && in.Reached == model.Served && !c.forced(in) && stage(in.Phase) > 0 && removes(call.Op):
		c.Fail(FailureLatches, "%s is called for %s while its group is halted", call.Op, in.Path())
	case g.Paused == model.ByUser && call.Op != model.OpAction && call.Op != model.OpUnsupervise:
		c.Fail(QuietAtRest, "%s is called for %s while its group is paused", call.Op, in.Path())
	}
}

func restsOn(n *world.Node, id string) bool { return n != nil && (n.ID == id || restsOn(n.Host, id)) }

func removes(op model.Op) bool {
	return op == model.OpDrain || op == model.OpLeave || op == model.OpStop || op == model.OpDestroy
}

// intends reports whether a stored record says that the call may be made.
func (c *Checker) intends(in *model.Instance, call *model.Call) bool {
	switch call.Op {
	case model.OpRevive, model.OpPrepareStart:
		votes := call.Scene.Group.Spec.Traits.Quorum && (in.Phase == model.Draining || in.Step == model.OpLeave || in.Step == model.GateVotes)
		holdsData := call.Scene.Group.Spec.DrainsByHook() && in.Phase == model.Draining && in.Step == model.GateCleared
		return votes || holdsData || in.Phase.Life() == model.Alive && in.Phase != model.Stopped && (in.Phase != model.Draining || c.pasts[in.ID].returning || in.Step == model.GateEvicted)
	case model.OpSupervise:
		return in.Supervised != "" && in.Phase == model.Serving
	case model.OpUnsupervise:
		return in.Supervised != ""
	case model.OpSync:
		return in.Phase.Life() == model.Alive || in.Phase == model.Leaving && call.Scene.Group.Spec.Traits.Access.Issues()
	case model.OpAction:
		a := c.store.Actions[call.Name]
		return a != nil && a.State == model.ActionRunning
	case model.OpCreate:
		return in.Step == model.OpCreate && in.Reached >= model.Made
	case model.OpStop:
		return in.Step == model.OpStop || in.Step == model.GateStopped
	case model.OpDestroy:
		return in.Phase == model.Destroying
	case model.OpHandoff:
		return in.Step == model.OpHandoff || in.Step == model.GateCleared
	default:
		return in.Step == call.Op
	}
}

// Effect checks a call against the world just before it takes effect there.
func (c *Checker) Effect(call *model.Call) {
	switch call.Op {
	case model.OpDeleteVolume:
		d, in := c.w.Disk(call.Volume.ID), c.store.Instances[call.Volume.Instance]
		if c.w.Node(call.Volume.ID) != nil && (!c.pasts[call.Volume.ID].forced || in != nil && in.MayExist()) {
			c.Fail(OnlyItsOwn, "%s is ended as a leftover, and force has not removed it", call.Volume.Owner)
		}
		if d != nil && d.Exists && d.Owner.Runs() && in != nil && in.Volumes[d.Name].ID == d.ID && !d.Owner.Traits.Inert && !c.forcedNode(d.Owner) {
			c.Fail(DataOutlivesDoubt, "volume %s is deleted under %s, which runs", d.Name, d.Owner.Name)
		}
	case model.OpDrain, model.OpLeave, model.OpCheckpoint:
		c.takenApart(call)
	case model.OpJoin:
		c.joins(call)
	case model.OpMaintain:
		c.maintained(call)
	case model.OpPrepareStart:
		if n, p := c.w.Node(call.Instance.ID), c.pasts[call.Instance.ID]; n != nil && !c.w.WouldHarm(n) {
			p.prepared = c.w.Now
			c.pasts[n.ID] = p
		}
	case model.OpRevive:
		n := c.w.Node(call.Instance.ID)
		// Its supervisor may have started it since, and a second crash be news that ebb cannot have yet.
		unknowable := n != nil && n.Supervised && c.w.Now.Sub(c.pasts[n.ID].prepared) <= Blur
		if n != nil && !unknowable && c.w.WouldHarm(n) && call.Scene.Group.Spec.Flavored() && call.Instance.Reached == model.Served {
			c.Fail(RestartKeepsData, "%s is started empty while the others still copy from it", call.Instance.Path())
		}
	case model.OpStop, model.OpDestroy:
		g, in := call.Scene.Group, call.Instance
		n := c.w.Node(in.ID)
		if n == nil || !n.Exists || stage(in.Phase) == 0 {
			return
		}
		debt := c.owes(g, n)
		if call.Op == model.OpStop && g.Spec.Traits.LeavesByStopping && n.Shards == 0 {
			debt = "" // it is a member until it has stopped
		}
		if debt != "" && !c.forced(in) && !c.goesWhole(in) {
			c.Fail(DrainBeforeStop, "%s is called for %s, which %s", call.Op, in.Path(), debt)
		}
		if call.Op == model.OpDestroy {
			c.hostDestroyed(n)
		}
	default:
	}
}
