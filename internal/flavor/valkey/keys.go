package valkey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/ebb/internal/layout"
	"example.com/ebb/internal/model"
)

const (
	// openAtOnce is the number of slots that move together. Each opening or closing of slots costs
	// every node a write of its configuration, however many there are.
	openAtOnce = 512
	// With two takers the giver has a command at hand while its answer to the last is on its way.
	takersAtOnce = 2
	// The keys of slotsInBatch slots are listed together. The giver serves no client during one MIGRATE.
	slotsInBatch, keysAtOnce = 128, 200
	// migrateTimeout is in milliseconds. The giver serves nobody while it waits.
	migrateTimeout = "4000"
)

// moveByKeys moves the slots of one giver the way that every server can: open, MIGRATE, close.
// Each move is to another taker.
func (s *survey) moveByKeys(ctx context.Context, moves ...move) error {
	began, lanes := time.Now(), make(chan struct{}, takersAtOnce)
	var failed atomic.Bool
	return cmp.Or(layout.Each(moves, func(m move) (err error) {
		for slots := range slices.Chunk(m.slots, openAtOnce) {
			lanes <- struct{}{}
			if !failed.Load() && time.Since(began) <= workFor {
				if err = s.transfer(ctx, move{m.from, m.to, slots}); err != nil {
					failed.Store(true)
				}
			}
			<-lanes
		}
		return err
	})...)
}

// transfer carries a move through from any point at which an earlier try may have ended.
func (s *survey) transfer(ctx context.Context, m move) error {
	if m.from.info.hasOtherDatabases() {
		return fmt.Errorf("%s has keys outside database 0, which only atomic migration moves", m.from.in.Name)
	}
	untaken := slices.DeleteFunc(slices.Clone(m.slots), m.to.slots.has)
	ungiven := slices.DeleteFunc(slices.Clone(untaken), func(slot int) bool { return !m.from.slots.has(slot) })
	// A taker heeds no news of a slot that it imports. If the giver has failed over meanwhile, the
	// taker believes the slot to be nobody's, and refuses its keys.
	if known := m.to.table[m.from.id]; known != nil {
		if err := m.to.setSlots(ctx, slices.DeleteFunc(slices.Clone(ungiven), known.slots.has), "NODE", m.from); err != nil {
			return err
		}
	}
	if err := m.to.setSlots(ctx, untaken, "IMPORTING", m.from); err != nil {
		return err
	}
	if err := m.from.setSlots(ctx, ungiven, "MIGRATING", m.to); err != nil {
		return err
	}
	for slots := range slices.Chunk(ungiven, slotsInBatch) {
		if err := s.migrateKeys(ctx, move{m.from, m.to, slots}); err != nil {
			return err
		}
	}
	// The taker claims first. The other way round, a crash would leave the slots to nobody.
	if err := m.to.claim(ctx, m.slots); err != nil {
		return err
	}
	// A giver that has heard of the loss of its last slot may be a replica by now.
	if err := m.from.setSlots(ctx, m.slots, "NODE", m.to); err != nil && !said(err, "only with masters", "only with primaries") {
		return err
	}
	return nil
}

// claim makes imported slots the node's own. Redis raises its epoch and writes to every other node
// for each slot that it takes while importing it, so all but one are closed first. One transaction
// keeps anyone from seeing a slot that is closed and not taken, or taken at the old epoch.
// Valkey passes each SETSLOT on to its replicas and waits for them, which no transaction may.
func (n *node) claim(ctx context.Context, slots []int) error {
	last := len(slots) - 1
	if n.info["valkey_version"] != "" || slices.ContainsFunc(slots, n.slots.has) {
		return n.setSlots(ctx, slots, "NODE", n)
	}
	err := n.conn.transact(ctx, slices.Concat(setSlot(slots[:last], "STABLE"), setSlot(slots, "NODE", n.id))...)
	if said(err, "OOM command not allowed") { // a full Redis discards any transaction
		return n.setSlots(ctx, slots, "NODE", n)
	}
	return err
}

func (n *node) setSlots(ctx context.Context, slots []int, state string, peer *node) error {
	return n.conn.batch(ctx, setSlot(slots, state, peer.id)...)
}

func setSlot(slots []int, words ...string) [][]string {
	commands := make([][]string, len(slots))
	for i, slot := range slots {
		commands[i] = append([]string{"CLUSTER", "SETSLOT", strconv.Itoa(slot)}, words...)
	}
	return commands
}

func (s *survey) migrateKeys(ctx context.Context, m move) error {
	target := m.from.table[m.to.id]
	if target == nil {
		return model.Pendingf("%s has not met %s", m.from.in.Name, m.to.in.Name)
	}
	// A key that both have is a copy from a try that timed out. Clients have used the giver's since.
	migrate := []string{"MIGRATE", target.host, strconv.Itoa(target.port), "", "0", migrateTimeout, "REPLACE"}
	if s.login.user != "" {
		migrate = append(migrate, "AUTH2", s.login.user, s.login.password)
	}
	for slots := m.slots; len(slots) > 0; {
		lists := make([][]string, len(slots))
		for i, slot := range slots {
			lists[i] = []string{"CLUSTER", "GETKEYSINSLOT", strconv.Itoa(slot), strconv.Itoa(keysAtOnce)}
		}
		var unfinished []int
		for i, answer := range m.from.conn.ask(ctx, commandTimeout, lists...) {
			keys, err := answer.AsStrSlice()
			if err != nil {
				return fmt.Errorf("cannot list the keys of slot %d on %s: %w", slots[i], m.from.in.Name, err)
			}
			if len(keys) == 0 {
				continue
			}
			// One at a time. If the taker hangs, each that is queued stops the giver for migrateTimeout.
			if err := m.from.conn.batch(ctx, slices.Concat(migrate, []string{"KEYS"}, keys)); err != nil {
				return err
			}
			unfinished = append(unfinished, slots[i])
		}
		slots = unfinished
	}
	return nil
}

// openSlots returns the moves that were begun and not ended. An end is nil if it is no member, and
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

// finishOpenSlots always goes forward: keys may be on either side, and clients already look for
// the missing ones at the taker.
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
		return stuck("its other end is no primary of the group: run valkey-cli --cluster fix")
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
		do:   func(ctx context.Context) error { return s.moveByKeys(ctx, m) },
	}
}
