package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// cycle asks for instances to be replaced, restarted, stopped or started.
func (ed *Edit) cycle(req Request) error {
	levels := AtAny
	switch {
	case len(req.More) > 0 && req.Kind != Replace, req.AllAtOnce && req.Kind != Restart:
		return errorf(Invalid, "only replace takes several targets, and only restart takes --all-at-once")
	case req.To != "" && (req.Kind != Replace || len(req.More) > 0):
		return errorf(Invalid, "only the replacement of one instance takes --to")
	case len(req.More) > 0 || req.To != "":
		levels = AtInstance
	case req.AllAtOnce:
		levels = AtStack | AtGroup
	}
	named := map[model.GroupKey]bool{}
	for _, target := range append([]string{req.Target}, req.More...) {
		t, err := ed.resolve(target, levels)
		if err == nil {
			named[t.Groups[0].Group.Key] = true
			err = ed.cycleTarget(t, req)
		}
		if err == nil && req.To != "" {
			err = ed.placeOnto(t.Groups[0], t.Instance, req.To)
		}
		if err != nil {
			return err
		}
	}
	if len(req.More) > 0 {
		if len(named) > 1 {
			return errorf(Invalid, "the instances must be of one group")
		}
		ed.Target, ed.Summary = string(slices.Collect(maps.Keys(named))[0]), model.Count(1+len(req.More), "instance")
	}
	if req.Kind == Replace && req.Force && !ed.Changes() {
		return refuse(Unsafe, model.Remedies{model.Ebb("Replace it safely", "replace", ed.Target)}, "no instance of %s is known to be dead", ed.Target)
	}
	if req.AllAtOnce && !ed.allAtOnce {
		return refuse(Unsafe, model.Remedies{model.Ebb("Restart it without an outage", "restart", ed.Target)},
			"%s is not down for its clients, and restarting all of it together would take it down", ed.Target)
	}
	return nil
}

// isDown reports whether the last observation gives reason to think that clients cannot use the group.
func isDown(g *plan.Group) bool {
	view := g.Facts.View
	healthy := slices.ContainsFunc(g.Instances, func(in *model.Instance) bool { return g.Facts.Of(in.ID).Health == facts.Healthy })
	return len(g.Instances) > 0 && !g.Group.Unobservable() && (!healthy || !view.Available || len(view.Problems) > 0)
}

// restartTogether orders all instances of a group that is down to restart, whatever the budget.
func (ed *Edit) restartTogether(g *plan.Group) error {
	record := g.Group
	if err := errors.Join(living(record), ed.e.checkStop(g)); err != nil {
		return err
	}
	switch {
	case !record.Spec.CanRestart():
		return errorf(Unsafe, "cannot restart %s: %v", record.Key, record.Spec.CheckStep(model.Restart))
	case record.Stopped:
		return refuse(Unsafe, model.Remedies{model.Ebb("Start it", "start", string(record.Key))}, "%s is stopped", record.Key)
	}
	ge := ed.group(g)
	ge.After.Halt, ge.After.Rollout.Prepared, ge.changed, ed.allAtOnce, ed.Summary = nil, false, true, true, "all at once"
	ge.After.AskRestart(g.Instances)
	ed.Grave = append(ed.Grave, fmt.Sprintf("stop all %s of %s together, so that none serves until they are back", model.Count(len(g.Instances), "instance"), record.Key))
	return nil
}

func (ed *Edit) cycleTarget(t Target, req Request) error {
	for _, g := range t.Groups {
		if t.Level == AtStack && living(g.Group) != nil && slices.ContainsFunc(t.Groups, func(g *plan.Group) bool { return living(g.Group) == nil }) {
			continue
		}
		if t.Level == AtStack && len(t.Groups) > 1 && g.Group.Spec.Traits.Borrowed && req.Kind != Replace {
			ed.Notes = append(ed.Notes, "the machines of "+string(g.Group.Key)+" are left as they are")
			continue
		}
		if req.AllAtOnce {
			if !isDown(g) {
				ed.Notes = append(ed.Notes, string(g.Group.Key)+" is not down, and is left as it is")
			} else if err := ed.restartTogether(g); err != nil {
				return err
			}
			continue
		}
		if req.Kind == Replace && req.Force {
			if err := ed.replaceLost(g, t.Instance, req); err != nil {
				return err
			}
			continue
		}
		if err := checkMaintenance(g, t.Instance, req.Kind); err != nil {
			return err
		}
		// A halted group takes what may repair it, and that answers the halt.
		answers := req.Kind != Stop && repairs(g, t.Instance) || req.Kind == Start && g.Group.Stopped
		if err := changeable(g); err != nil && (!answers && (req.Kind != Replace || !answersData(g.Group, req)) || living(g.Group) != nil) {
			return err
		}
		if req.Kind == Stop && t.Instance == nil {
			if err := ed.e.checkStop(g); err != nil {
				return err
			}
		}
		if err := checkCycle(g, t.Instance, req); err != nil {
			return err
		}
		ge := ed.group(g)
		if ge.changed = true; answers {
			ge.After.Halt = nil
		}
		ge.After.Rollout.RolledBack = "" // that was the outcome of an earlier change
		if req.Kind == Replace || req.Kind == Restart {
			ge.After.Rollout.Prepared = false
		}
		if req.Kind == Replace && req.DestroyData {
			if err := ed.replaceWithData(g, t.Instance); err != nil {
				return err
			}
			continue
		}
		if t.Instance != nil {
			if restartsInstead(g, t.Instance, req.Kind) {
				ed.Notes = append(ed.Notes, "this gives up the replacement of "+t.Instance.Path())
				ge.instance(t.Instance).DestroyData = false
			}
			ge.instance(t.Instance).Asked = map[Kind]model.Reason{Replace: model.ForReplace, Restart: model.ForRestart, Stop: model.ForStop}[req.Kind]
			continue
		}
		switch req.Kind {
		case Replace:
			ge.After.Rollout.ReplaceUpTo = g.Group.Numbered
		case Restart:
			ge.After.AskRestart(g.Instances)
		case Stop:
			ge.After.Stopped = true
		default:
			ge.After.Stopped = false
			for _, in := range g.Instances {
				if in.Asked == model.ForStop {
					ge.instance(in).Asked = ""
				}
			}
		}
	}
	return nil
}

// replaceWithData asks for one instance, or for all, to be replaced and their data given up.
func (ed *Edit) replaceWithData(g *plan.Group, only *model.Instance) error {
	if g.Group.Spec.Protect {
		return refuseProtected(g.Group)
	}
	for _, in := range g.Instances {
		if only != nil && in != only || in.Phase.Life() != model.Alive {
			continue
		}
		if err := checkGuests(g, in); err != nil {
			return err
		}
		marked := ed.group(g).instance(in)
		if marked.Asked != model.ForShrink {
			marked.Asked = model.ForReplace
		}
		ed.giveUpData(g, marked)
	}
	return nil
}

// restartsInstead reports whether a restart may take the place of a replacement. That of a member which
// fails may be unable to begin until it is back.
func restartsInstead(g *plan.Group, in *model.Instance, kind Kind) bool {
	return kind == Restart && in.Asked == model.ForReplace && in.Phase == model.Serving && g.Facts.Of(in.ID).Failing
}

func checkCycle(g *plan.Group, only *model.Instance, req Request) error {
	record, spec, name, kind := g.Group, g.Group.Spec, string(g.Group.Key), req.Kind
	costs := slices.ContainsFunc(g.Instances, func(in *model.Instance) bool { return inService(g, in) })
	if only != nil {
		name, costs = only.Path(), inService(g, only)
		switch {
		case only.Phase.Life() == model.Alive && req.DestroyData && (only.Asked == model.ForShrink || answersData(record, req)):
			return nil // it goes as it was meant to, and its data with it
		case only.Phase.Life() != model.Alive || only.Asked == model.ForShrink:
			return errorf(Unsafe, "%s is being removed", name)
		case only.Asked == model.ForReplace && kind != Replace && !restartsInstead(g, only, kind):
			return errorf(Unsafe, "%s is being replaced", name)
		case record.Stopped && kind == Start:
			return refuse(Unsafe, model.Remedies{model.Ebb("Start all of it", "start", string(record.Key))}, "all of %s is stopped", record.Key)
		}
	}
	var err error
	switch {
	case kind == Start:
	case kind == Replace && costs:
		err = spec.CheckStep(model.Replace)
	case kind != Replace && (!spec.CanRestart() || costs && (kind == Restart || only != nil)):
		err = spec.CheckStep(model.Restart)
	}
	if err != nil && kind == Stop && spec.CanRestart() {
		return refuse(Unsafe, model.Remedies{model.Ebb("Stop all of them", "stop", string(record.Key))},
			"cannot stop %s alone: the others would be fewer than minAlive or a quorum", name)
	}
	if err != nil {
		return errorf(Unsafe, "cannot %s %s: %v", kind, name, err)
	}
	return nil
}

// answer pauses, resumes or rolls back.
func (ed *Edit) answer(req Request) error {
	t, err := ed.resolve(req.Target, AtAny)
	if err != nil {
		return err
	}
	if ed.instant = req.Kind == Pause; t.Instance != nil { // an answer is always to the whole group
		ed.Target = string(t.Instance.Group)
	}
	for _, g := range t.Groups {
		record := g.Group
		if req.Kind == Rollback && len(t.Groups) > 1 && record.Paused == model.ByUser {
			ed.Notes = append(ed.Notes, fmt.Sprintf("%s is paused, and is left as it is; to roll it back too: ebb rollback %[1]s", record.Key))
			continue
		}
		switch ge := ed.group(g); {
		case req.Kind == Resume:
			ge.changed = ge.changed || g.Status.State == model.Paused // a wait for consent is in no record, and deadlines begin anew after it
			retryMaintenance(g, ge)
			ed.resumeGuests(g, t.Groups)
			if resume(ge); req.AcceptDataLoss {
				ed.acceptDataLoss(g)
			}
		case req.Kind == Rollback && len(t.Groups) > 1 && (record.Good == nil || record.Life != model.Alive):
			ed.Notes = append(ed.Notes, string(record.Key)+" has no good spec to go back to, and is left as it is")
		case req.Kind == Rollback:
			err = ed.rollBack(g)
		case record.Halt != nil && len(t.Groups) == 1:
			err = refuseHalted(g)
		case record.Halt == nil:
			ge.After.Paused, ge.changed = model.ByUser, true
			if slices.ContainsFunc(g.Instances, func(in *model.Instance) bool { return in.Supervised != "" }) {
				ed.instant = false // it waits until the supervisors are off
				ed.Notes = append(ed.Notes, fmt.Sprintf("until %s is resumed, nothing starts its instances after a crash or a reboot", record.Key))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resumeGuests clears the halts that a group of hosts has taken on, at any depth. With one of them left, the hosts
// would halt again at once. named holds the groups that the request resumes anyway.
func (ed *Edit) resumeGuests(hosts *plan.Group, named []*plan.Group) {
	for _, guests := range hosts.Dependants {
		halt := hosts.Group.Halt
		if halt == nil || halt.On != guests.Group.Key || guests.Group.Halt == nil || slices.Contains(named, guests) {
			continue
		}
		ge := ed.group(guests)
		retryMaintenance(guests, ge)
		ge.After.Halt, ge.changed = nil, true
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s has halted for %s, so that tries again too", hosts.Group.Key, halt.On))
		ed.resumeGuests(guests, named)
	}
}

// acceptDataLoss drops what was noted of the data of members that have been started again, and a restore
// that has yet to end.
func (ed *Edit) acceptDataLoss(g *plan.Group) {
	if ge := ed.group(g); g.Group.Loading() {
		ge.After.Source, ge.changed = nil, true
		ed.Grave = append(ed.Grave, fmt.Sprintf("leave %s without the data of %s", g.Group.Key, g.Group.Source.Describe()))
	}
	for _, in := range g.Instances {
		if in.AwaitsItsData() {
			ed.group(g).instance(in).Checkpoint = nil
			ed.Grave = append(ed.Grave, "take "+in.Path()+" back into service without the data that it has lost")
		}
	}
}

func resume(ge *GroupEdit) {
	g := ge.After
	ge.changed = ge.changed || g.Suspended()
	g.Rollout.PastCanary = g.Rollout.PastCanary || g.Paused == model.ByCanary
	g.Halt, g.Paused, g.FromBackup = nil, "", false
}

// rollBack returns a group to its last good spec, and drops what was asked of single instances.
// It is an ordinary update: what is past the point of no return is finished and made anew.
func (ed *Edit) rollBack(g *plan.Group) error {
	old := g.Group
	if err := living(old); err != nil {
		return err
	}
	if old.Good == nil {
		var remedies model.Remedies
		if old.Halt != nil {
			remedies = plan.HaltRemedies(g)
		}
		return refuse(Unsafe, remedies, "%s has never settled, so it has no good spec to go back to", old.Key)
	}
	ge := ed.group(g)
	after := ge.After
	resume(ge)
	if old.Spec.Size != old.Good.Size {
		after.Scaled = true
	}
	after.SetSpec(old.Good)
	ed.followSpec(old, old.Good)
	after.RemoveMember = ""
	if old.Loading() {
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s goes on loading %s, since its old data is no longer in service", old.Key, old.Source.Describe()))
	} else if old.Source != nil {
		after.Source, ge.changed = nil, true
	}
	rotating := old.Credentials.Rotation.What
	if rotating != "" {
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s goes on rotating its %s, which is never taken back", old.Key, rotating))
	}
	after.Rollout, after.Restore = model.Rollout{PastCanary: true, Prepared: true}, nil
	for _, in := range g.Instances {
		if in.Phase.Life() != model.Alive {
			continue
		}
		if rotating == "" { // or the restarts may be the rotation's
			after.RestartRound = min(after.RestartRound, in.RestartRound)
		}
		if in.Asked != "" && !in.Forced {
			dropped := ge.instance(in)
			dropped.Asked, dropped.Maintenance, dropped.DestroyData = "", nil, false
		}
	}
	ge.changed = ge.changed || old.Spec != old.Good || old.Rollout.ReplaceUpTo > 0 || len(old.Restore) > 0 || after.RestartRound != old.RestartRound
	if ge.supersedes = ge.changed; !ge.changed {
		ed.Notes = append(ed.Notes, string(old.Key)+" is at its last good spec already; to go further back, apply an earlier file")
	}
	return nil
}

// CanRollBack reports whether a rollback would do more to a group than a resume.
func (e *Engine) CanRollBack(g *plan.Group) bool {
	record, resumed := *g.Group, *g
	record.Halt, record.Paused, resumed.Group = nil, "", &record
	ed := &Edit{e: e, byKey: map[model.GroupKey]*GroupEdit{}}
	return !pastReturn(g) && ed.rollBack(&resumed) == nil && ed.Changes()
}

// rollsBack reports whether a failed update is to be rolled back unasked. The other groups must allow
// the good spec, as for a person's rollback. A forecast shows the failure as a halt.
func (e *Engine) rollsBack(g *plan.Group) bool {
	record := g.Group
	if record.Spec.Update.OnFailure != "rollback" || record.Good == nil || record.Good.Revision == record.Spec.Revision || record.Life != model.Alive || e.forecast || pastReturn(g) {
		return false
	}
	ed := &Edit{e: e, byKey: map[model.GroupKey]*GroupEdit{}}
	ge := ed.group(g)
	ge.After.SetSpec(record.Good)
	ge.changed = true
	return ed.checkRelations() == nil
}

// maxActions bounds the actions that a group has open.
const maxActions = 2000

func (ed *Edit) action(req Request) error {
	ed.instant = true
	if req.Kind == CancelAction {
		return ed.cancelAction(req.Target)
	}
	t, err := ed.resolve(req.Target, AtGroup|AtInstance)
	if err != nil {
		return err
	}
	g := t.Groups[0]
	if len(req.Command) == 0 {
		return errorf(Invalid, "give the command to run after --")
	}
	for _, in := range g.Instances {
		if in == t.Instance && in.Phase.Life() == model.Alive || t.Instance == nil && in.Phase == model.Serving {
			ed.Actions = append(ed.Actions, &model.Action{Group: in.Group, Instance: in.ID, Name: in.Name, Command: req.Command, State: model.ActionQueued})
		}
	}
	open := len(ed.Actions)
	for _, a := range g.Actions {
		if a.Open() {
			open++
		}
	}
	switch {
	case len(ed.Actions) == 0 || g.Group.Released:
		return errorf(Unsafe, "%s has no instance in service to run it on", t.Path)
	case open > maxActions:
		return errorf(Unsafe, "%s would have more than %d actions open", g.Group.Key, maxActions)
	}
	ed.group(g)
	return nil
}

func (ed *Edit) cancelAction(id string) error {
	for _, g := range ed.e.groups {
		for _, a := range g.Actions {
			if a.ID != id {
				continue
			}
			if !a.Open() {
				return errorf(Unsafe, "action %s has ended already: it is %s", id, a.State)
			}
			cancelled := *a
			cancelled.State, cancelled.Reason, cancelled.Ended = model.ActionCancelled, "cancelled on request", ed.e.now
			ed.Actions = append(ed.Actions, &cancelled)
			ed.group(g)
			return nil
		}
	}
	return errorf(NotFound, "there is no action %q; `ebb actions` lists them", id)
}
