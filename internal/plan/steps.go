package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

// drainPace is the shortest time between two drain calls that both find something left.
const drainPace = 100 * time.Millisecond

// perform makes the call of the present step until it is done, then records what it returned.
func (p *planner) perform(m *member) progress {
	op := m.Step
	p.noteDoubt(m)
	try := m.fact.tries.since(op, m.StepAt)
	if try.done() {
		p.recordResult(m, try)
		return passed
	}
	p.intend(m)
	return p.pursue(m, try, model.Call{Op: op})
}

// unverified reports whether the instance has been started again, or is about to be, and is not known
// to have its data.
func unverified(m *member) bool {
	return m.Checkpoint != nil && (m.Step == model.OpPrepareStart || m.Step == model.OpStart || m.Step == model.OpRejoin || m.Step == model.OpVerify)
}

// check performs a step whose refusal is final, and so halts the group at once.
func (p *planner) check(m *member) progress {
	try := m.fact.tries.since(m.Step, latest(m.StepAt, p.g.Edited))
	switch {
	case m.itch == model.ForUpdate && p.restarted(m) && p.g.Halt == nil && p.g.Paused == "":
		p.unfinished = true
		return held // its revision is outdated by now, and reconsider starts it again
	case try == nil || try.Running:
	case try.Result.Outcome == model.Refused && (m.fate == "" || m.Phase == model.Draining):
		w := p.callWait(m, m.Step, try)
		w.For, w.Deadline = describeRefusal(m.Step), time.Time{}
		p.fail(w)
	case m.Step == model.OpCheckpoint && (m.ailing() || m.Mode == model.Together && (m.Reason != model.ForStop || p.health(m) != Healthy)) && !try.done() && (try.Failures > 0 || !m.fact.Up):
		return passed // it was failing already, and the restart may be what repairs it
	}
	return p.perform(m)
}

func describeRefusal(op model.Op) string {
	switch op {
	case model.OpCanDestroy:
		return "cannot be destroyed"
	case model.OpCheckpoint:
		return "cannot be restarted safely"
	case model.OpPrepareStart:
		return "cannot be started safely"
	default:
		return "has come back without all of its data"
	}
}

// intend records what may have happened once the present step's call is made.
func (p *planner) intend(m *member) {
	reach := m.Reached
	switch m.Step {
	case model.OpCreate:
		reach = max(reach, model.Made)
	case model.OpEnroll, model.OpStart:
		reach = max(reach, model.Enrolled)
	case model.OpBeforeStop, model.OpDrain:
		if !m.HasBegun(m.Step) {
			p.edit(m).Begun = append(slices.Clone(m.Begun), m.Step)
		}
	}
	if reach != m.Reached {
		p.edit(m).Reached = reach
	}
}

// pursue makes or repeats a call, and says that the instance waits for it.
func (p *planner) pursue(m *member, try *Try, call model.Call) progress {
	if m.Forced && p.forceGivesUp(m, try) {
		return passed
	}
	call.Timeout = p.timeout(m, call.Op)
	if call.Op == model.OpDrain || call.Op == model.OpHandoff || call.Op == model.OpLeave {
		call.Leavers = p.leavers()
	}
	if m.fact.tries.busy() == nil {
		p.attempt(m, try, call)
	}
	p.unfinished = p.unfinished || try == nil || try.Failures < forceAttempts
	p.wait(p.callWait(m, call.Op, try))
	return held
}

func (p *planner) timeout(m *member, op model.Op) time.Duration {
	timeout := p.spec.Deadline.Std()
	if m.Forced && op != model.OpDestroy {
		timeout = min(timeout, forcePatience)
	}
	if op == model.OpStop {
		timeout += StopTimeout(p.spec, m.Instance)
	}
	return timeout
}

// StopTimeout returns how long the instance's units get to stop gracefully.
func StopTimeout(spec *model.GroupSpec, in *model.Instance) time.Duration {
	if in.Forced {
		return min(spec.Removal.StopTimeout.Std(), forcePatience)
	}
	return spec.Removal.StopTimeout.Std()
}

func (p *planner) recordResult(m *member, try *Try) {
	in, result := p.edit(m), try.Result
	switch try.Op {
	case model.OpReserve:
		in.Ports = result.Ports
	case model.OpCreate:
		p.recordPlacement(m, result.Placement)
	case model.OpStart:
		// A start that is repeated may find the units running, with the files of an earlier one.
		if in.Synced = ""; !p.spec.HasLinkHooks() && try.Count == 1 && !m.StepAt.Before(p.in.Started) {
			in.Synced = try.digest
		}
	case model.OpCheckpoint:
		in.Checkpoint = result.Checkpoint
	case model.OpVerify:
		in.Checkpoint = nil
	case model.OpEnroll, model.OpJoin:
		joined := result.Membership
		setIf(&in.Member, joined.Member)
		if len(joined.Notes) > 0 {
			in.Notes = joined.Notes
		}
		if joined.ClusterID != "" && p.g.ClusterID == "" {
			p.editGroup().ClusterID = joined.ClusterID
		}
	}
}

func (p *planner) recordPlacement(m *member, placed model.Placement) {
	in := p.edit(m)
	in.NewVolumes = false
	if in.MadeAt.IsZero() {
		in.MadeAt = p.now
	}
	setIf(&in.Address, placed.Address)
	setIf(&in.Zone, placed.Zone)
	setIf(&in.SSHAddress, placed.SSHAddress)
	setIf(&in.HostKey, placed.HostKey)
	setIf(&in.Handle, placed.Handle)
	in.Volumes = maps.Clone(in.Volumes)
	for _, name := range sortedKeys(in.Volumes) {
		if attached, path := in.Volumes[name], placed.Volumes[name]; path != "" && path != attached.Path {
			in.Volumes[name] = model.Attachment{ID: attached.ID, Path: path}
			p.editVolume(attached.ID).Path = path
		}
	}
}

func setIf(field *string, value string) {
	if value != "" {
		*field = value
	}
}

// noteCreate records how the create call of a doomed newcomer has ended.
func (p *planner) noteCreate(m *member) {
	p.unfinished = true
	if try := m.fact.tries.since(model.OpCreate, m.Since); m.Step == model.OpCreate && try.done() {
		p.recordResult(m, try)
		p.stepTo(m, model.OpEnroll)
	}
}

// noteDoubt records that a create call may yet take effect: one that failed, or that an earlier
// controller may have made. It goes by the phase's start, because force restarts the step's clock.
func (p *planner) noteDoubt(m *member) {
	if m.Step != model.OpCreate || m.Reached < model.Made || p.g.SiteOf(m.Instance).Traits.Exact {
		return
	}
	var doubt time.Time
	if m.StepAt.Before(p.in.Started) || m.Forced && m.Since.Before(p.in.Started) {
		doubt = p.in.Started
	}
	if try := m.fact.tries.since(model.OpCreate, m.Since); try != nil && try.Result.Outcome == model.Failed {
		doubt = try.Ended
	}
	if doubt.After(m.Doubt) {
		p.edit(m).Doubt = doubt
	}
}

// handoff moves leadership away, until an observation after the call shows that it has moved.
func (p *planner) handoff(m *member) progress {
	try := m.fact.tries.since(model.OpHandoff, m.StepAt)
	knowsLeader := p.spec.Flavored() || p.spec.HasHook(model.OpLeader)
	switch {
	case m.Reached < model.Joined, !knowsLeader && try.done():
		return passed
	case knowsLeader && (try == nil || try.done()):
		since := m.StepAt
		if try != nil {
			since = try.Ended
		}
		if !p.saw(since) || p.facts.View.Members == nil {
			p.watch(m.StepAt)
			return p.holdFor(m, model.WaitCluster, "a look at who leads", p.facts.View.Reason)
		}
		if !m.fact.Member.Leader {
			return passed
		}
	}
	successor := p.successor(m)
	switch {
	case successor != nil:
	case try != nil && slices.ContainsFunc(p.members, func(other *member) bool { return other != m && other.Phase == model.Serving }):
		// A switchover makes the others look unhealthy for a while, and must not be left half-way.
		p.watch(m.StepAt)
		return p.holdFor(m, model.WaitCluster, "a healthy member to take the lead", cmp.Or(try.Result.Message, p.sickness()))
	default:
		return passed
	}
	return p.pursue(m, try, model.Call{Op: model.OpHandoff, Successor: successor})
}

// drain calls until nothing is left. Only a new low is progress.
func (p *planner) drain(m *member) progress {
	p.intend(m)
	try := m.fact.tries.since(model.OpDrain, m.StepAt)
	if try.done() {
		left := try.Result.Remaining
		if m.Remaining == nil || left < *m.Remaining {
			p.edit(m).Remaining = &left
			if left > 0 {
				p.stepTo(m, model.OpDrain)
				try = nil
			}
		}
		if left == 0 {
			return passed
		}
	}
	p.watch(m.Since)
	if last := m.fact.tries.find(model.OpDrain, ""); try == nil && last.done() && last.Ended.Add(drainPace).After(p.now) {
		p.wakeAt(last.Ended.Add(drainPace))
		p.wait(p.callWait(m, model.OpDrain, nil))
		return held
	}
	return p.pursue(m, try, model.Call{Op: model.OpDrain})
}

// callWait describes the wait for a call.
func (p *planner) callWait(m *member, op model.Op, try *Try) model.Wait {
	w := p.stepWait(m, model.WaitCall, describeCall(op))
	if op == model.OpDrain && m.Remaining != nil {
		w.For = fmt.Sprintf("its drain, with %d left", *m.Remaining)
	}
	if op == model.OpStop && !w.Deadline.IsZero() {
		w.Deadline = w.Deadline.Add(StopTimeout(p.spec, m.Instance))
	}
	if try == nil {
		if !w.Deadline.IsZero() && m.fact.tries.busy() == nil {
			// It waits for a turn among the group's calls, which is no fault of its own.
			w.Deadline = w.Deadline.Add(p.now.Sub(p.clockStart(m.StepAt)))
		}
		return w
	}
	if !w.Deadline.IsZero() {
		w.Deadline = w.Deadline.Add(max(0, try.First.Sub(p.clockStart(m.StepAt))))
	}
	w.Attempts, w.Detail = try.Count, try.Result.Message
	if m.Reached < model.Served && m.fact.Dead && m.Phase == model.Joining {
		w.Detail = m.fact.Detail
	}
	return w
}

func describeCall(op model.Op) string {
	switch op {
	case model.OpReserve:
		return "free ports"
	case model.OpCreate, model.OpStart, model.OpStop, model.OpDestroy:
		return "the provider to " + string(op) + " it"
	case model.OpRevive:
		return "the provider to start it again"
	case model.OpEnroll:
		return "the cluster to accept it as a member"
	case model.OpJoin:
		return "its join"
	case model.OpHandoff:
		return "leadership to move off it"
	case model.OpDrain:
		return "its drain"
	case model.OpUndrain:
		return "its drain to be undone"
	case model.OpLeave:
		return "the cluster to remove it"
	case model.OpHasLeft:
		return "the cluster to confirm that it has left"
	case model.OpQuiesce:
		return "its work to move before it stops"
	case model.OpRejoin:
		return "the cluster to take it back"
	case model.OpCanDestroy:
		return "the provider to agree that it can be destroyed"
	case model.OpCheckpoint:
		return "its data to be made ready for the restart"
	case model.OpPrepareStart:
		return "its return to be safe"
	case model.OpVerify:
		return "proof that it has come back with its data"
	case model.OpSync:
		return "its files and links to be refreshed"
	default:
		return "the " + string(op) + " hook"
	}
}
