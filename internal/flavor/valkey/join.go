package valkey

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

// Join gives the first node all slots, and introduces any other to the members as an empty
// primary. A cluster has no ID of its own, so its founder's stands for it.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	var m model.Membership
	err := f.work(ctx, c, func(s *survey) (*step, error) {
		n := s.of(in)
		if n.table == nil {
			return waitFor(in.Name + " does not serve yet: " + s.fault(n)), nil
		}
		m.Member = n.id
		if in.Bootstrap && c.ID == "" {
			m.ClusterID = n.id
			return n.found()
		}
		next, err := s.admit(n)
		if next == nil && err == nil && in.Reached < model.Served {
			err = f.equip(ctx, c, s, n)
		}
		return next, err
	})
	if err != nil {
		return model.Membership{}, err
	}
	m.Notes, err = json.Marshal(access.ModeOf(f.TLS))
	return m, err
}

func (n *node) found() (*step, error) {
	switch {
	case len(n.table) > 1:
		return nil, fmt.Errorf("%s is already one of %d nodes of a cluster: take that over with ebb adopt", n.in.Name, len(n.table))
	case n.slots.count() == slotCount:
		return nil, nil
	case n.epoch == 0:
		return n.number(), nil
	}
	return &step{what: "assign the slots", do: func(ctx context.Context) error {
		return n.conn.cluster(ctx, "ADDSLOTSRANGE", "0", strconv.Itoa(slotCount-1))
	}}, nil
}

// number gives a fresh node an epoch that no other newcomer has, which saves them rounds of gossip.
func (n *node) number() *step {
	return &step{what: "set the epoch of " + n.in.Name, do: func(ctx context.Context) error {
		return n.conn.cluster(ctx, "SET-CONFIG-EPOCH", strconv.Itoa(max(1, n.in.Number)))
	}}
}

func (s *survey) admit(n *node) (*step, error) {
	if reason := s.outage(); reason != "" {
		return &step{what: reason, blocked: true}, nil
	}
	members := slices.DeleteFunc(s.witnesses(), func(w *node) bool { return w == n })
	known := slices.ContainsFunc(members, func(w *node) bool { return w.table[n.id] != nil || n.table[w.id] != nil })
	switch {
	case !known && !n.joined() && (len(n.table) > 1 || n.owns()):
		// Meeting it would merge two clusters, and each would delete keys of the other.
		return nil, fmt.Errorf("%s belongs to another cluster", n.in.Name)
	case !known && n.epoch == 0 && n.info.number("cluster_known_nodes") == 1:
		return n.number(), nil
	}
	// Newcomers that are known already meet too, and need not wait for gossip. A node without slots
	// that is going or is listed nowhere is left out: a handshake would undo its leave.
	members = s.where(func(w *node) bool {
		listed := slices.ContainsFunc(members, func(m *node) bool { return m != w && m.table[w.id] != nil })
		return w != n && w.table != nil && w.in.Phase.Life() == model.Alive &&
			(w.joined() && w.owns() || listed && !kit.Going(s.cluster, w.in))
	})
	if len(members) == 0 && !known && !n.owns() {
		return waitFor("no member can meet " + n.in.Name + " yet"), nil
	}
	return s.introduce(append(members, n)), nil
}

// pair is two nodes, of which the first is to meet the second.
type pair struct{ caller, called *node }

// introduce has each pair of the nodes meet that do not know each other. The newer one calls.
func (s *survey) introduce(nodes []*node) *step {
	var strangers []pair
	for i, newer := range nodes {
		for _, older := range nodes[:i] {
			if newer.table[older.id] == nil {
				strangers = append(strangers, pair{newer, older})
			} else if older.table[newer.id] == nil {
				strangers = append(strangers, pair{older, newer})
			}
		}
	}
	if len(strangers) == 0 {
		return nil
	}
	what := fmt.Sprintf("introduce %s to %s", strangers[0].caller.in.Name, strangers[0].called.in.Name)
	return &step{what: what, do: func(ctx context.Context) error {
		for _, p := range strangers {
			if err := s.meet(ctx, p.caller, p.called); err != nil {
				return err
			}
		}
		return sleep.For(ctx, handshakeTime)
	}}
}
