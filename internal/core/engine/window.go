package engine

import (
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
)

// CanWait reports whether a request of this kind takes --in-window.
func (k Kind) CanWait() bool {
	return slices.Contains([]Kind{Apply, Update, Scale, Remove, Replace, Restart, Maintain}, k)
}

// applyWindow has the edit's changes wait for their windows, or says how a request that does not wait
// meets one that does.
func (ed *Edit) applyWindow(req Request) error {
	switch {
	case req.Now && req.Kind != Resume:
		return errorf(Invalid, "only resume takes --now")
	case req.InWindow && (!req.Kind.CanWait() || req.Force || req.DestroyData || req.AllAtOnce || req.Done || req.Member != ""):
		return errorf(Invalid, "--in-window goes with apply, update, scale, remove, replace, restart and maintain, and not with --force, --destroy-data, --all-at-once, --member or --done")
	case req.InWindow && slices.ContainsFunc(ed.volumes, ed.expiresSooner):
		return errorf(Unsafe, "a shorter removal.keepData cannot wait for a window: it holds for retained volumes once it is stored. Apply it by itself, without --in-window")
	}
	for _, ge := range ed.Groups {
		switch held := ge.After.Rollout.InWindow; {
		case req.InWindow && ge.changed:
			if err := ed.waitForWindow(ge); err != nil {
				return err
			}
		case held == nil || !req.Kind.TakesSteps():
		case req.Now || ge.changesAll(req.Kind):
			ge.After.Rollout.InWindow, ge.changed = nil, true
		case len(ge.instances) > 0:
			size := max(held.Size+ge.After.Spec.Size-ge.Before.Spec.Size, min(held.Size, 1)) // the last member needs a successor
			ge.After.Rollout.InWindow = &model.InWindow{Size: size, Except: held.Except.With(numbersOf(ge.instances))}
		}
	}
	return nil
}

// changesAll reports whether the edit asks something of the group as a whole, and not of named instances.
func (ge *GroupEdit) changesAll(kind Kind) bool {
	before, after := ge.Before, ge.After
	return after.Spec != before.Spec && kind != Remove || after.Size() == 0 || after.Stopped != before.Stopped || after.Source != before.Source ||
		after.RestartRound != before.RestartRound || after.Rollout.ReplaceUpTo != before.Rollout.ReplaceUpTo || after.Credentials.Round != before.Credentials.Round
}

func (ed *Edit) waitForWindow(ge *GroupEdit) error {
	before, after := ge.Before, ge.After
	switch {
	case after.Spec.Window == nil:
		return errorf(Invalid, "%s has no `window` to wait for. Give it one, or change it without --in-window", after.Key)
	case after.Size() == 0 && before != nil:
		return errorf(Unsafe, "the teardown of %s cannot wait for a window, since it holds from the moment that it is stored", after.Key)
	case after.Stopped:
		return errorf(Unsafe, "%s is stopped, so its change waits for its start and not for a window", after.Key)
	case after.Source != nil || after.Credentials.Rotation.What != "":
		return refuse(Unsafe, model.Remedies{model.Ebb("Wait for it", "wait", string(after.Key))}, "%s is in a restore or a rotation, which cannot wait for a window", after.Key)
	}
	held := &model.InWindow{}
	if before != nil {
		held.Size = before.Size()
	}
	if before != nil && held.Size == 0 { // a teardown is taken back, and those that it has left stay
		for _, in := range ed.e.groups[after.Key].Instances {
			if in.Phase.Life() == model.Alive && in.Number > after.ClearUpTo {
				held.Size = min(held.Size+1, after.Size())
			}
		}
	}
	if before != nil && before.Rollout.InWindow != nil { // an earlier change has come part of its way
		earlier, living := before.Rollout.InWindow.Size, 0
		for _, in := range ed.e.groups[after.Key].Instances {
			if in.Phase.Life() == model.Alive && in.Phase != model.Draining {
				living++
			}
		}
		held.Size = min(max(living, min(earlier, held.Size)), max(earlier, held.Size))
	}
	after.Rollout.InWindow = held
	return nil
}

// aheadOfWindow returns those of a group's changes that name instances, and came after all that wait for its window.
func (e *Engine) aheadOfWindow(changes []uint64) (ahead []uint64) {
	for _, id := range changes {
		switch change := e.Change(id); {
		case change == nil:
		case change.InWindow:
			ahead = nil
		case slices.Contains([]Kind{Remove, Replace, Restart, Stop, Start, Maintain}, Kind(change.Kind)):
			ahead = append(ahead, id)
		}
	}
	return ahead
}

// noteWindows says which groups wait, and until when.
func (ed *Edit) noteWindows() {
	for _, key := range ed.Scope() {
		g := ed.after(key)
		if w := g.Spec.Window; g.Rollout.InWindow != nil && w != nil && ed.Kind.TakesSteps() {
			opening := w.Opening(ed.e.now)
			note := fmt.Sprintf("the window of %s is open", key)
			if w.Closed(ed.e.now) {
				note = fmt.Sprintf("the steps of %s wait for its window, which opens %s", key, w.Format(opening))
			} else if closing := w.Closing(ed.e.now); !closing.IsZero() {
				note += " until " + w.Format(closing) + "; steps that have not begun by then wait for the next"
			}
			if len(g.Rollout.InWindow.Except) > 0 {
				note += ". What was asked of named instances without --in-window does not wait"
			}
			ed.Notes = append(ed.Notes, note)
		}
	}
}

func numbersOf(instances []*model.Instance) model.Numbers {
	numbers := make([]int, len(instances))
	for i, in := range instances {
		numbers[i] = in.Number
	}
	return model.NumbersOf(numbers...)
}
