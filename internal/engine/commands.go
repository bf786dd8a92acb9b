package engine

import (
	"slices"

	"example.com/ebb/internal/model"
	"example.com/ebb/internal/plan"
)

// cycle asks for instances to be replaced, restarted, stopped or started.
func (ed *Edit) cycle(req Request) error {
	t, err := ed.resolve(req.Target, AtAny)
	if err != nil {
		return err
	}
	for _, g := range t.Groups {
		if t.Level == AtStack && living(g.Group) != nil && slices.ContainsFunc(t.Groups, func(g *plan.Group) bool { return living(g.Group) == nil }) {
			continue
		}
		if t.Level == AtStack && len(t.Groups) > 1 && g.Group.Spec.Traits.Borrowed && req.Kind != Replace {
			ed.Notes = append(ed.Notes, "the machines of "+string(g.Group.Key)+" are left as they are")
			continue
		}
		if err := changeable(g.Group); err != nil && (req.Kind != Replace || !answersData(g.Group, req) || g.Group.Life != model.Alive) {
			return err
		}
		if req.Kind == Stop && t.Instance == nil {
			if err := ed.e.checkStop(g); err != nil {
				return err
			}
		}
		if err := checkCycle(g, t.Instance, req.Kind); err != nil {
			return err
		}
		ge := ed.group(g)
		ge.changed = true
		if req.Kind == Replace || req.Kind == Restart {
			ge.After.Prepared = false
		}
		if req.Kind == Replace && req.DestroyData {
			if err := ed.replaceWithData(g, t.Instance); err != nil {
				return err
			}
			continue
		}
		if t.Instance != nil {
			ge.instance(t.Instance).Asked = map[Kind]model.Reason{Replace: model.ForReplace, Restart: model.ForRestart, Stop: model.ForStop}[req.Kind]
			continue
		}
		switch req.Kind {
		case Replace:
			ge.After.ReplaceUpTo = g.Group.Numbered
		case Restart:
			for _, in := range g.Instances {
				ge.After.RestartRound = max(ge.After.RestartRound, in.RestartRound+1)
			}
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
		if err := ed.checkGuests(g, in); err != nil {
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

func checkCycle(g *plan.Group, only *model.Instance, kind Kind) error {
	record, spec, name := g.Group, g.Group.Spec, string(g.Group.Key)
	costs := slices.ContainsFunc(g.Instances, func(in *model.Instance) bool { return inService(g, in) })
	if only != nil {
		name, costs = only.Path(), inService(g, only)
		switch {
		case only.Phase.Life() != model.Alive || only.Asked == model.ForShrink:
			return errorf(Unsafe, "%s is being removed", name)
		case only.Asked == model.ForReplace && kind != Replace:
			return errorf(Unsafe, "%s is being replaced", name)
		case record.Stopped && kind == Start:
			return errorf(Unsafe, "all of %s is stopped: ebb start %s", record.Key, record.Key)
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
		return errorf(Unsafe, "cannot stop %s alone: the others would be fewer than minAlive or a quorum; to stop all: ebb stop %s", name, record.Key)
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
		ge, record := ed.group(g), g.Group
		switch {
		case req.Kind == Resume:
			resume(ge)
		case req.Kind == Rollback && len(t.Groups) > 1 && (record.Good == nil || record.Life != model.Alive):
			ed.Notes = append(ed.Notes, string(record.Key)+" has no good spec to go back to, and is left as it is")
		case req.Kind == Rollback:
			err = ed.rollBack(g)
		case record.Halt != nil && len(t.Groups) == 1:
			err = refuseHalted(record)
		case record.Halt == nil:
			ge.After.Paused, ge.changed = model.ByUser, true
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func resume(ge *GroupEdit) {
	g := ge.After
	ge.changed = ge.changed || g.Halt != nil || g.Paused != ""
	g.PastCanary = g.PastCanary || g.Paused == model.ByCanary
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
		return errorf(Unsafe, "%s has never settled, so it has no good spec to go back to\n%s", old.Key, plan.HaltRemedy(old))
	}
	ge := ed.group(g)
	after := ge.After
	resume(ge)
	if old.Spec.Size != old.Good.Size {
		after.Scaled = true
	}
	plan.SetSpec(after, old.Good)
	after.PastCanary, after.Prepared, after.ReplaceUpTo, after.RolledBack, after.Restore = true, true, 0, "", nil
	for _, in := range g.Instances {
		if in.Phase.Life() != model.Alive {
			continue
		}
		after.RestartRound = min(after.RestartRound, in.RestartRound)
		if in.Asked != "" && !in.Forced {
			dropped := ge.instance(in)
			dropped.Asked, dropped.DestroyData = "", false
		}
	}
	ge.changed = ge.changed || old.Spec != old.Good || old.ReplaceUpTo > 0 || after.RestartRound != old.RestartRound
	if ge.supersedes = ge.changed; !ge.changed {
		ed.Notes = append(ed.Notes, string(old.Key)+" is at its last good spec already; to go further back, apply an earlier file")
	}
	return nil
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

// ForkUnpaused is Fork without the pauses, a canary's too, of the edit's groups and of their guests.
// Its forecast shows all that the request leads to, which is what a person agrees to, since resuming
// asks nothing more.
func (ed *Edit) ForkUnpaused() *Engine {
	fork := ed.Fork()
	var lift func(g *plan.Group)
	lift = func(g *plan.Group) {
		record := *g.Group
		record.Paused, record.PastCanary, g.Group = "", true, &record
		fork.unstick(g)
		for _, other := range g.Dependants {
			if other.Group.Spec.Hosts == record.Key.Name() {
				lift(other)
			}
		}
	}
	for _, ge := range ed.Groups {
		lift(fork.groups[ge.After.Key])
	}
	return fork
}
