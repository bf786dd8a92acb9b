package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

const (
	// maxEdits bounds the records that one pass changes. A larger group may change one in editShare,
	// because each pass reads all of them: the number of passes then stays the same as groups grow.
	maxEdits  = 1000
	editShare = 10
	// maxCalls bounds the calls that one group has under way.
	maxCalls = 128
)

// pass carries out what the stages answer, and collects the output.
type pass struct {
	*snapshot
	out   Output
	holds []*hold
	// working says that work is left, even if no instance is moving.
	working bool
	// volumes holds those that this pass has changed.
	volumes map[string]*model.Volume
	edits   int
	drawn   uint64
	// dropped says that the group's record is gone.
	dropped bool
	// counted says that no record has changed since the tally was made.
	counted bool
}

func newPass(in Input) *pass { return &pass{snapshot: newSnapshot(in)} }

// count brings the tally up to date.
func (p *pass) count() {
	if !p.counted {
		p.tally, p.counted = p.newTally(), true
	}
}

// hold does what a hold asks for, keeps it for the report, and reports whether there was one.
func (p *pass) hold(h *hold) bool {
	if h == nil {
		return false
	}
	if h.serving = h.member != nil && h.member.serving(); h.call != nil {
		p.call(h.member, *h.call)
	}
	if h.cancel != nil {
		p.cancel(h.cancel)
	}
	if h.snapshot != "" {
		p.orderSnapshot(h.snapshot)
	}
	p.out.Yield, p.working, p.holds = p.out.Yield || h.yield, p.working || h.working, append(p.holds, h)
	return true
}

// busy reports whether the group has work left. A stopped group that only waits for a person has none.
func (p *pass) busy() bool {
	people, others := false, p.edits > 0
	for _, h := range p.holds {
		people, others = people || h.Kind == model.WaitPerson, others || h.Kind != "" && h.Kind != model.WaitPerson
	}
	return (p.working || p.anyMember((*member).moving)) && (!p.g.Stopped || !people || others)
}

// call records the intent of a call and asks for it, unless the group has as many under way as it may.
func (p *pass) call(m *member, call model.Call) bool {
	if p.facts.Running+len(p.out.Calls) >= maxCalls && call.Op != model.OpObserve {
		return false
	}
	if m != nil {
		p.intend(m, call.Op)
		call.Instance, m.called = m.Instance, m.called || call.Name == ""
	}
	if call.Timeout == 0 {
		call.Timeout = p.spec.Deadline.Std()
	}
	p.out.Calls = append(p.out.Calls, call)
	return true
}

func (p *pass) cancel(try *facts.Try) { p.out.Cancel = append(p.out.Cancel, try.Seq) }

// edit returns the member's record for changing. Maps and slices in it are still shared.
func (p *pass) edit(m *member) *model.Instance {
	if p.counted = false; m.Instance == m.stored {
		changed := *m.stored
		m.Instance = &changed
		p.edits += 1 + len(m.Volumes)
	}
	return m.Instance
}

// editGroup returns the group's record for changing.
func (p *pass) editGroup() *model.Group {
	if p.counted = false; p.g == p.in.Group.Group {
		changed := *p.g
		p.g = &changed
	}
	return p.g
}

// stepTo ends the present step. Only the record of a create step says that such a call may be under way, so
// what is unknown about that call is noted first.
func (p *pass) stepTo(m *member, step model.Op) {
	in := p.edit(m)
	if p.noteDoubt(m); m.Step == model.OpCreate && m.busy() != nil && m.busy().Op == model.OpCreate {
		in.Doubt = p.now
	}
	in.Step, in.StepAt = step, p.now
}

// move takes an instance along one edge of the phase table. There is no other way to change phase.
func (p *pass) move(m *member, to model.Phase) {
	from := m.Phase
	if !m.CanBecome(to) {
		panic("plan: the phase table has no edge from " + string(from) + " to " + string(to) + " in mode " + string(m.Mode))
	}
	p.stepTo(m, "")
	in := p.edit(m)
	in.Phase, in.Since, p.moved = to, p.now, p.now
	if in.Mode != model.Release { // nothing happens to such an instance, so there is nothing to tell
		p.out.Moves = append(p.out.Moves, model.Move{Instance: in, From: from, To: to, Reason: in.Reason})
	}
}

// takeRoom reports whether this pass may change another record. If not, it leaves the work to the next.
func (p *pass) takeRoom() bool {
	room := p.edits < max(maxEdits, max(len(p.in.Group.Instances), p.spec.Size)/editShare)
	p.working = p.working || !room
	return room
}

func (p *pass) newID() string {
	p.drawn++
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(p.in.Seed[:], p.drawn))
	return hex.EncodeToString(sum[:model.IDLength/2])
}

func (p *pass) event(kind model.EventKind, instance, text string) {
	p.out.Writes.Events = append(p.out.Writes.Events, model.Event{At: p.now, Group: p.g.Key, Instance: instance, Kind: kind, Text: text})
}

// finish turns the changed records into the output.
func (p *pass) finish() Output {
	w := &p.out.Writes
	p.out.Roster = model.Roster{Group: p.g, Instances: p.in.Group.Instances}
	if p.edits > 0 {
		kept := make([]*model.Instance, 0, len(p.members))
		for _, m := range p.members {
			switch {
			case m.Phase != model.Removed:
				if kept = append(kept, m.Instance); m.Instance != m.stored {
					w.Instances.Put = append(w.Instances.Put, m.Instance)
				}
			case m.stored != nil:
				w.Instances.Drop = append(w.Instances.Drop, m.stored)
			}
		}
		p.out.Roster.Instances = kept
	}
	switch {
	case p.dropped:
		w.Groups.Drop = append(w.Groups.Drop, p.g)
		p.out.Roster.Group, p.out.Status, p.out.Wake = nil, Status{State: model.Working, Outcome: model.ChangeDone}, time.Time{}
	case p.g != p.in.Group.Group:
		w.Groups.Put = append(w.Groups.Put, p.g)
	}
	return p.out
}
