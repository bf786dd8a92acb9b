package valkey

import (
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
)

// findUnrecorded returns the entry of a silent node whose join was never recorded, or nil. It asks
// newcomers too, which may still list a node that the members have forgotten.
func (s *survey) findUnrecorded(n *node) *entry {
	entries := s.unclaimed()
	i := slices.IndexFunc(entries, func(e *entry) bool { return e.isAt(n.in) })
	if i < 0 && n.in.Phase.Life() != model.Alive {
		// An entry loses its address when another server answers there.
		i = slices.IndexFunc(entries, func(e *entry) bool { return e.failed && e.follows == "" && (e.host == "" || e.mayBeAt(n.in)) })
	}
	if i < 0 {
		return nil
	}
	return entries[i]
}

// unclaimed returns the entries without slots, from all tables, that belong to no instance.
func (s *survey) unclaimed() (entries []*entry) {
	for _, w := range s.nodes {
		for id, e := range w.table {
			if e.slots == (slotSet{}) && s.byID(id) == nil {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func (e *entry) isAt(in *model.InstanceInfo) bool {
	return e.host == in.Address && e.port == in.Ports[clientPort]
}

// mayBeAt goes by the ports alone for an instance with a name, whose IP address may be gone with it.
func (e *entry) mayBeAt(in *model.InstanceInfo) bool {
	return e.isAt(in) || named(in) && e.port == in.Ports[clientPort] && e.bus == in.Ports[busPort]
}

// mayReappear says how a leaver that no table lists could still turn up in one, or nothing. Each of
// these ends within cluster-node-timeout.
func (s *survey) mayReappear(n *node) string {
	for _, w := range s.nodes {
		// FORGET does not end a handshake, and the ban that it sets does not apply to one.
		if slices.ContainsFunc(w.handshakes, func(e *entry) bool { return w == n || e.mayBeAt(n.in) }) {
			return w.in.Name + " is in a handshake that may make " + n.in.Name + " known again"
		}
		listed := slices.ContainsFunc(s.witnesses(), func(m *node) bool { return m.table[w.id] != nil })
		if w != n && w.trouble == noAnswer && listed && !s.suspected(w.id) {
			return fmt.Sprintf("%s does not answer, and may still list %s", w.in.Name, n.in.Name)
		}
	}
	for _, e := range s.unclaimed() {
		if n.id == "" && e.unanswered && e.follows == "" && e.mayBeAt(n.in) {
			return fmt.Sprintf("node %.8s may be %s, and is not reported as failed yet", e.id, n.in.Name)
		}
	}
	return ""
}

// listsUnasked reports whether any table has a node that gave none itself.
func (s *survey) listsUnasked() bool {
	for _, w := range s.nodes {
		for id := range w.table {
			if n := s.byID(id); n == nil || n.table == nil {
				return true
			}
		}
	}
	return false
}
