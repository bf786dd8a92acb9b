package valkey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"example.com/ebb/internal/core/model"
)

// openSlots returns the moves that were begun and not ended. An end is nil if it is not a member, and
// follows its shard to a new primary.
func (s *survey) openSlots() []move {
	ends := map[int]move{}
	primaries := s.where(func(n *node) bool { return n.table != nil && n.follows == "" })
	for _, n := range primaries {
		for slot, id := range n.migrating {
			ends[slot] = move{from: n, to: s.primaryOf(s.byID(id))}
		}
	}
	for _, n := range primaries {
		for slot, id := range n.importing {
			ends[slot] = move{from: s.primaryOf(s.byID(id)), to: n}
		}
	}
	var moves []move
	for _, slot := range slices.Sorted(maps.Keys(ends)) {
		m := ends[slot]
		i := slices.IndexFunc(moves, func(other move) bool { return other.from == m.from && other.to == m.to })
		if i < 0 {
			i, moves = len(moves), append(moves, m)
		}
		moves[i].slots = append(moves[i].slots, slot)
	}
	return moves
}

// finishOpenSlots goes forward: keys may be on either side, and clients already look for the missing
// ones at the taker. Only a slot that cannot be moved, and of which the taker has nothing, goes back.
func (s *survey) finishOpenSlots() *step {
	open := s.openSlots()
	if len(open) == 0 {
		return nil
	}
	m := open[0]
	stuck := func(reason string) *step {
		return &step{what: fmt.Sprintf("slot %d is half moved, and %s", m.slots[0], reason), blocked: true}
	}
	switch {
	case m.from == nil || m.to == nil || m.from == m.to:
		return stuck("its other end is not a primary of the group: run valkey-cli --cluster fix")
	case !m.from.up || !m.to.up:
		return stuck("its other end is down")
	}
	for _, owner := range s.owners() {
		if owner != m.from && owner != m.to && slices.ContainsFunc(m.slots, owner.slots.has) {
			return stuck(owner.in.Name + " owns it: run valkey-cli --cluster fix")
		}
	}
	if reason := s.epochDoubt(open[:1]); reason != "" {
		return waitFor(reason)
	}
	return &step{
		what: fmt.Sprintf("finish moving %s from %s to %s", model.Count(len(m.slots), "slot"), m.from.in.Name, m.to.in.Name),
		do:   func(ctx context.Context) error { return s.finish(ctx, m) },
	}
}

// finish ends a move whose slots are open.
func (s *survey) finish(ctx context.Context, m move) error {
	m.slots = m.slots[:min(len(m.slots), openAtOnce)]
	given := slices.DeleteFunc(slices.Clone(m.slots), func(slot int) bool { return !m.from.slots.has(slot) || m.to.slots.has(slot) })
	sizes, err := m.from.measure(ctx, given, everyKey)
	if err != nil {
		sizes = nil // it reads no key while it takes the cluster for down, which these very slots may cause
	}
	unmovable := slices.DeleteFunc(slices.Clone(given), func(slot int) bool { return sizes[slot].largest <= m.from.keyLimit() })
	if m.to.info["maxmemory_policy"] != "noeviction" && sizes.total(given) > m.to.room() {
		unmovable = given
	}
	closed, err := m.retract(ctx, unmovable)
	if err != nil || len(closed) > 0 {
		return err
	}
	// What is left has keys on both sides, and no client is served well until it has moved.
	if largest := sizes.largest(given).largest; largest > m.from.keyLimit() {
		timeout := 4 * time.Second * time.Duration(1+largest/bytesPerSecond)
		for _, n := range s.witnesses() {
			restore, err := n.override(ctx, "cluster-node-timeout", max(timeout, n.nodeTimeout()).Milliseconds())
			if err != nil {
				return err
			}
			defer restore()
		}
	}
	err = s.transfer(ctx, m, sizes)
	var failed *migrateError
	if !errors.As(err, &failed) || len(failed.open) == 0 || !said(err, "OOM") || m.to.info["maxmemory_policy"] != "noeviction" {
		return err
	}
	restore, err := m.to.override(ctx, "maxmemory", 2*(m.to.info.number("used_memory")+sizes.total(given)))
	if err != nil {
		return err
	}
	defer restore()
	return s.transfer(ctx, move{m.from, m.to, failed.open}, sizes)
}

// override changes a setting until the returned function is called.
func (n *node) override(ctx context.Context, name string, value int64) (restore func(), err error) {
	return func() {
		_ = n.configure(context.WithoutCancel(ctx), name, n.settings[name]) // a node that is down has it back at its start
	}, n.configure(ctx, name, strconv.FormatInt(value, 10))
}

// retract closes those of the slots of which the taker has no key that the giver lacks, and returns them.
func (m move) retract(ctx context.Context, slots []int) (closed []int, err error) {
	if len(slots) == 0 {
		return nil, nil
	}
	if err := m.dropCopies(ctx, slots); err != nil {
		return nil, err
	}
	// The taker closes first, so that no client can add a key after the count.
	if closed, err = m.to.emptySlots(ctx, slots); err == nil {
		err = m.to.mark(ctx, closed, "STABLE")
	}
	if err != nil {
		return nil, err
	}
	still, err := m.to.emptySlots(ctx, closed)
	if err != nil {
		return nil, err
	}
	if err := m.to.setSlots(ctx, without(closed, still), "IMPORTING", m.from); err != nil {
		return nil, err
	}
	return still, m.from.mark(ctx, still, "STABLE")
}

// dropCopies deletes what a MIGRATE that timed out has left at the taker: keys that the giver still has.
// Clients reach those only at the giver.
func (m move) dropCopies(ctx context.Context, slots []int) error {
	lists, err := m.to.listKeys(ctx, slots, keysAtOnce)
	if err != nil {
		return err
	}
	for _, keys := range lists {
		for _, key := range keys {
			if has, _ := m.from.conn.ask(ctx, commandTimeout, []string{"EXISTS", key})[0].AsInt64(); has != 1 {
				break // the slot stays open whatever the other keys are
			}
			if err := m.to.conn.batch(ctx, []string{"ASKING"}, []string{"UNLINK", key}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *node) emptySlots(ctx context.Context, slots []int) (empty []int, err error) {
	counts, err := n.countKeys(ctx, slots)
	for i, count := range counts {
		if count == 0 {
			empty = append(empty, slots[i])
		}
	}
	return empty, err
}

func without(slots, others []int) []int {
	var drop slotSet
	for _, slot := range others {
		drop.add(slot)
	}
	return slices.DeleteFunc(slices.Clone(slots), drop.has)
}
