package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// advanceAll moves each instance along its route as far as the evidence allows.
func (p *pass) advanceAll() {
	p.count()
	for _, m := range p.members {
		atRest := m.serving() && m.Step == "" && !m.Proving && !m.DiedDraining && m.Synced == p.digest && p.health(m) == facts.Healthy
		if m.Phase == model.Stopped || atRest && p.supervisorRests(m) && p.syncAgainAt(m).IsZero() {
			continue
		}
		if !p.takeRoom() {
			return
		}
		p.changeMode(m)
		p.keepRunning(m)
		p.finishSwitchingOff(m)
		p.advance(m)
	}
}

// advance takes the steps of one instance until one is held.
func (p *pass) advance(m *member) {
	for going := true; going && m.Phase != model.Removed && m.Phase != model.Stopped && (!m.serving() || m.Step != ""); {
		going = p.follow(m, m.Route())
	}
}

// follow takes the steps that are left of a route, and reports whether the instance goes on by another.
func (p *pass) follow(m *member, route *model.Edge) bool {
	for _, step := range route.Steps[max(route.Index(m.Step), 0):] {
		switch {
		case m.Step == step.Op:
		case m.Step == model.GateSurvived && !p.spec.Takes(model.OpBeforeStop, m.Instance):
			// No call comes between this gate and the next, so one observation serves both.
			if step.Op != model.GateCleared {
				continue
			}
			p.edit(m).Step = step.Op
		default:
			p.stepTo(m, step.Op)
		}
		p.noteProgress(m)
		h := guard{p.snapshot}.permit(takedown{member: m, at: stepping})
		if h == nil {
			h = router{p.snapshot}.next(m, step)
		}
		switch {
		case h != nil && h.detour != skipStep:
			return p.takeDetour(m, h)
		case h != nil:
			p.skip(m, m.Step)
		case m.Step == model.OpCleanup && !p.cleanUp(m):
			return false
		default:
			p.recordStep(m)
		}
	}
	p.arrive(m, route.To)
	return true
}

// takeDetour does what a hold asks for, and reports whether the instance goes on from somewhere else.
func (p *pass) takeDetour(m *member, h *hold) bool {
	switch h.detour {
	case drainAsUp:
		p.edit(m).Mode = model.Failing
	case drainAsDown:
		p.edit(m).Mode = model.Down
	case drainAgain:
	case undo:
		p.edit(m).Mode = model.Undo
		p.stepTo(m, "")
		return true
	case stayStopped:
		if p.g.Stopped && m.Mode == model.Again {
			p.edit(m).Mode = model.Together
		}
		p.move(m, model.Stopped)
		return true
	case giveUpHost:
		p.edit(m).GivenUp = true
		fallthrough
	default:
		return !p.hold(h)
	}
	p.stepTo(m, model.OpDrain)
	return true
}

func (p *pass) skip(m *member, step model.Op) {
	if !slices.Contains(m.Skipped, step) {
		p.edit(m).Skipped = append(slices.Clone(m.Skipped), step)
	}
}

// intend records what may have happened once a call is made.
func (p *pass) intend(m *member, op model.Op) {
	if (op == model.OpStart || op == model.OpRevive) && m.fact.Presence == model.Vanished && !p.traitsOf(m).Exact {
		p.edit(m).Doubt = p.now // the call makes it anew, and may do so late
	}
	if (op == model.OpStart || op == model.OpRevive) && !m.newcomer() && !m.serving() {
		p.noteBegun(m, model.OpStart)
	}
	switch {
	case op == model.OpCreate && m.Reached < model.Made:
		p.edit(m).Reached = model.Made
	case (op == model.OpEnroll || op == model.OpStart) && m.Reached < model.Enrolled:
		p.edit(m).Reached = model.Enrolled
	case op == model.OpDrain || op == model.OpBeforeStop:
		p.noteBegun(m, op)
	case op == model.OpRevive:
		if m.Phase == model.Stopping { // it has to be stopped once more
			p.stepTo(m, model.GateVotes)
		}
		p.noteCrash(m, "is down, and is started again: "+m.fact.Detail)
	case op == model.OpSupervise:
		p.edit(m).Supervised = m.fact.Supervisor.Run
	case op == model.OpUnsupervise && m.Supervised == "": // the record was behind, as after an adoption
		p.edit(m).Supervised = anyRun
	case op == model.OpSync: // until the call has succeeded, the files may hold anything
		in := p.edit(m)
		if in.Synced = syncing(p.now); p.spec.HasLinkHooks() {
			in.Told = model.Telling(in.Told, p.in.Group.records().LinkPeers())
		}
	}
}

func (p *pass) noteBegun(m *member, op model.Op) {
	if !m.HasBegun(op) {
		p.edit(m).Begun = append(slices.Clone(m.Begun), op)
	}
}

// noteProgress records what an unfinished step has shown so far, and brings the tally up to date for
// the step that asks the budget.
func (p *pass) noteProgress(m *member) {
	switch m.Step {
	case model.OpCreate:
		p.noteDoubt(m)
	case model.GatePeers:
		if m.MadeAt.IsZero() && p.needsPeers { // its provider makes nothing
			p.edit(m).MadeAt = p.now
		}
	case model.GateListed, model.GateDestroyed:
		if !m.Listed && m.fact.Present() {
			p.edit(m).Listed = true
		}
	case model.OpDrain:
		try := m.try()
		if !try.Done() || m.Remaining != nil && try.Result.Remaining >= *m.Remaining {
			return // only a new low is progress
		}
		if p.edit(m).Remaining = new(try.Result.Remaining); *m.Remaining > 0 {
			p.stepTo(m, model.OpDrain)
		}
	case model.GateCleared:
		if (router{p.snapshot}).applies(m, m.Step) {
			p.count()
		}
	default:
	}
}

// noteDoubt records that a call which makes the instance may yet take effect: one that failed, or that an earlier
// controller may have made. A start is such a call, should the instance have vanished by then. It goes by the
// phase's start, because force restarts the step's clock.
func (p *pass) noteDoubt(m *member) {
	makes := m.Step == model.OpCreate || m.Step == model.OpStart
	if !makes && m.fact.LateStart == nil || m.Reached < model.Made || p.traitsOf(m).Exact {
		return
	}
	var doubt time.Time
	if makes && (m.StepAt.Before(p.in.Started) || m.Forced && m.Since.Before(p.in.Started)) {
		doubt = p.in.Started
	}
	if try := m.fact.Tries.Since(model.OpCreate, m.Since); try != nil && try.Result.Outcome == model.Failed {
		doubt = try.Ended
	}
	if late := m.fact.LateStart; late != nil {
		doubt = model.Latest(doubt, late.Until.Add(-p.g.SiteOf(m.Instance).ListLag.Std()))
	}
	if doubt.After(m.Doubt) {
		p.edit(m).Doubt = doubt
	}
}

// recordStep records what a step that has passed has brought.
func (p *pass) recordStep(m *member) {
	if m.Step == model.GateRevised && m.Reason != model.ForMaintain {
		p.takeRevision(m)
	}
	if m.Step == model.GateStopped && m.Supervised != "" && (router{p.snapshot}).applies(m, m.Step) {
		p.edit(m).Supervised = ""
	}
	try := m.try()
	if !try.Done() {
		return
	}
	in, result := p.edit(m), &try.Result
	switch m.Step {
	case model.OpReserve:
		in.Ports = result.Ports
	case model.OpCreate, model.OpClaim:
		p.recordPlacement(m, result.Placement)
	case model.OpStart:
		// A start that is repeated may find the units running, with the files of an earlier one.
		if in.Synced = ""; !p.spec.HasLinkHooks() && try.Count == 1 && !m.StepAt.Before(p.in.Started) {
			in.Synced = try.Digest
		}
	case model.OpUnsupervise, model.OpStop:
		if m.Step == model.OpUnsupervise || p.traitsOf(m).Exact { // or the stop has yet to be confirmed
			in.Supervised = ""
		}
	case model.OpMaintain:
		if in.Asked == model.ForMaintain && in.Maintenance != nil {
			in.Asked, in.Maintenance = "", nil
		}
	case model.OpCheckpoint:
		in.Checkpoint = result.Checkpoint
	case model.OpVerify:
		in.Checkpoint = nil
	case model.OpEnroll, model.OpJoin:
		joined := result.Membership
		if in.Member = cmp.Or(joined.Member, in.Member); len(joined.Notes) > 0 {
			in.Notes = joined.Notes
		}
		if joined.ClusterID != "" && p.g.ClusterID == "" {
			p.editGroup().ClusterID = joined.ClusterID
		}
	default:
	}
}

func (p *pass) recordPlacement(m *member, placed model.Placement) {
	in := p.edit(m)
	in.NewVolumes, in.MadeAt = false, cmp.Or(in.MadeAt, p.now)
	in.Address, in.Zone, in.Handle = cmp.Or(placed.Address, in.Address), cmp.Or(placed.Zone, in.Zone), cmp.Or(placed.Handle, in.Handle)
	in.SSHAddress, in.HostKey = cmp.Or(placed.SSHAddress, in.SSHAddress), cmp.Or(placed.HostKey, in.HostKey)
	in.Volumes = maps.Clone(in.Volumes)
	for _, name := range sortedKeys(in.Volumes) {
		if attached, path := in.Volumes[name], placed.Volumes[name]; path != "" && path != attached.Path {
			in.Volumes[name] = model.Attachment{ID: attached.ID, Path: path}
			p.editVolume(attached.ID).Path = path
		}
	}
}

// takeRevision gives a stopped instance the revision that it will start with, which answers its reason
// to restart.
func (p *pass) takeRevision(m *member) {
	in := p.edit(m)
	if in.RestartRound = p.g.RestartRound; in.Asked == model.ForRestart {
		in.Asked = ""
	}
	if m.restartReason == model.ForUpdate && p.g.Halt == nil {
		in.Ports = portsFor(p.spec, p.g.SpecOf(in), in.Ports)
		in.Reason, in.Revision, in.Proving = model.ForUpdate, p.spec.Revision, p.spec.Update.ReadyFor > 0
		in.Volumes = maps.Clone(in.Volumes)
		for _, name := range sortedKeys(in.Volumes) {
			if _, wanted := p.spec.Volumes[name]; !wanted {
				p.detach(m, in.Volumes[name].ID, model.Ordered)
				delete(in.Volumes, name)
			}
		}
		in.NewVolumes = p.attachVolumes(m) || in.NewVolumes
	}
	m.restartReason = ""
}

// portsFor returns the ports that need no picking: the fixed ones, and those that were picked before.
func portsFor(spec, old *model.GroupSpec, had map[string]int) (ports map[string]int) {
	for name, port := range spec.Ports {
		if port == 0 && old != nil && old.Ports[name] == 0 {
			port = had[name]
		}
		if port != 0 {
			if ports == nil {
				ports = map[string]int{}
			}
			ports[name] = port
		}
	}
	return ports
}

// arrive ends a phase whose steps have all passed.
func (p *pass) arrive(m *member, next model.Phase) {
	if m.Phase == next {
		p.stepTo(m, "")
		return
	}
	if m.Phase == model.Draining && next == model.Serving && p.spec.FilesUse("Draining") {
		p.edit(m).Synced = ""
	}
	p.move(m, next)
	switch in := p.edit(m); next {
	case model.Joining:
		in.Reached, in.MadeAt = model.Joined, cmp.Or(in.MadeAt, p.now)
	case model.Serving:
		if in.Mode == model.Undo && in.HasBegun(model.OpStart) && p.spec.HasHook(model.OpAfterStart) {
			p.stepTo(m, model.GateHealthy) // as after a crash
		}
		in.Reached, in.Exit, in.Checkpoint, in.Listed = model.Served, model.Exit{}, nil, in.Listed || !p.unobservable
		p.noteMachine(m, false)
	case model.Destroying:
		in.Proof = proofOf(p.g, in)
	case model.Cleaning:
		p.releaseVolumes(m)
		p.queueCleanups(m)
		if m.Forced {
			p.event(model.EventWarning, m.Name, describeForce(p.g, in))
			p.noteMachine(m, true)
		}
	default:
	}
}

// proofOf returns the evidence that a leaver has gathered by the time that it has settled.
func proofOf(g *model.Group, in *model.Instance) model.Proof {
	switch {
	case in.Forced, len(in.Skipped) > 0:
		return ""
	case in.Mode == model.Teardown && in.Reason != model.ForDestroy && !in.Bootstrap:
		return "" // it was the last of a cluster that nobody ordered down
	case in.Mode == model.Teardown && g.Loading() && in.Reached == model.Served:
		return "" // other data takes the place of its own, which may be a mistake
	case in.Mode == model.Teardown:
		return model.Ordered
	case in.Checkpoint != nil:
		return "" // it may have come back from a restart without its data, and been drained of nothing
	case !g.Spec.VouchesForData() && in.Reached == model.Served:
		return model.Unmoved
	}
	return model.Confirmed
}
