package valkey

import (
	"context"
	"fmt"
)

// Redis 7 keeps the votes of an election that a node has won for twice cluster-node-timeout. If the
// node is a replica again within that time, its next failover uses them, and so claims the slots with
// an epoch below that of its primary. The others reject the claim, and the writes that it has
// acknowledged meanwhile are lost. This file gives such a node the highest epoch.

// outrank raises the epoch of a node that may hold such votes.
func (n *node) outrank(ctx context.Context) error {
	if n.info.number("cluster_stats_messages_auth-req_sent") == 0 {
		return nil
	}
	return n.conn.cluster(ctx, "BUMPEPOCH")
}

// confirmTakeover returns a step if a node has taken over in that way from a primary that is down.
// Unlike a former primary that is out of date, it knows the other's last epoch, and keeps the slots.
func (s *survey) confirmTakeover() *step {
	for _, n := range s.witnesses() {
		for _, down := range s.where(func(down *node) bool { return n.owns() && !down.up && n.table[down.id] != nil }) {
			known := n.table[down.id]
			for _, w := range s.witnesses() {
				if e := w.table[down.id]; e != nil && e.slots.has(n.slots.list()[0]) && e.epoch == known.epoch && e.epoch > n.epoch && known.follows == "" && known.slots == (slotSet{}) {
					return &step{what: fmt.Sprintf("tell the others that %s has taken over from %s", n.in.Name, down.in.Name), do: func(ctx context.Context) error {
						return n.conn.cluster(ctx, "BUMPEPOCH")
					}}
				}
			}
		}
	}
	return nil
}
