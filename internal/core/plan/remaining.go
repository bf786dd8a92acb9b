package plan

import (
	"iter"

	"example.com/ebb/internal/core/model"
)

// Work is what is left to do in a group, whether or not it can be done now.
type Work struct {
	// Remove and Restart yield the instances as they will be once chosen: with their Reason and Mode.
	// They are to be read before the engine's next step.
	Remove, Restart iter.Seq[*model.Instance]
	Create          int
	// Founds says that the first of those to create finds no cluster to join.
	Founds bool
}

// Remaining returns the work that a group has yet to begin or to finish, were it not halted or held
// by a canary or a window. It begins no repair, since a lost instance may come back.
func Remaining(input Input) Work {
	p := newPass(input)
	g := p.editGroup()
	p.spec = new(*p.spec)
	g.Halt, g.Rollout.PastCanary, p.spec.Repair.After, p.closed = nil, true, model.Forever, false
	c := chooser{classify(p.snapshot)}
	return Work{Remove: c.toRemove, Restart: c.toRestart, Create: c.lacking, Founds: c.lacking > 0 && !c.founded()}
}

func (c chooser) toRemove(yield func(*model.Instance) bool) {
	var going []*member
	for _, m := range c.members {
		if m.removeReason != "" {
			going = append(going, m)
		}
	}
	c.sortCandidates(going)
	for _, m := range going {
		in := *m.Instance
		if in.Reason, in.Mode, in.Forced = m.removeReason, c.removalMode(m), c.forced(m); !yield(&in) {
			return
		}
	}
}

func (c chooser) toRestart(yield func(*model.Instance) bool) {
	for _, m := range c.members {
		var reason model.Reason
		switch {
		case m.removeReason != "":
		case m.serving():
			reason = m.restartReason
		case m.Phase == model.Stopped && c.outdated(m):
			reason = model.ForUpdate
		}
		if reason == "" {
			continue
		}
		in := *m.Instance
		if in.Reason = reason; !yield(&in) {
			return
		}
	}
}
