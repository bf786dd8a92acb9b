package valkey

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

const (
	// openAtOnce is the number of slots that move together. Each opening or closing of slots costs
	// every node a write of its configuration, however many there are.
	openAtOnce = 512
	// With two takers the giver has a command at hand while its answer to the last is on its way.
	takersAtOnce = 2
	// The keys of slotsInBatch slots are listed together. The giver serves no client during one MIGRATE.
	slotsInBatch, keysAtOnce = 128, 200
	setSlotsInPacket         = 10
	// bytesAtOnce bounds the keys of one MIGRATE, where their sizes are known.
	bytesAtOnce = 1 << 20
	// migrateTimeout is for a MIGRATE of small keys. The giver serves nobody while it waits.
	migrateTimeout = 4 * time.Second
)

// moveByKeys moves the slots of one giver the way that every server can: open, MIGRATE, close.
// Each move is to another taker.
func (s *survey) moveByKeys(ctx context.Context, moves ...move) error {
	began, lanes := time.Now(), make(chan struct{}, takersAtOnce)
	var failed atomic.Bool
	spare := spareSlots(moves)
	return cmp.Or(layout.Each(moves, func(m move) (err error) {
		room := m.to.room()
		for slots := range slices.Chunk(m.slots, openAtOnce) {
			lanes <- struct{}{}
			if !failed.Load() && time.Since(began) <= workFor {
				batch := move{m.from, m.to, slots}
				var sizes slotSizes
				if m.from.data() > min(m.to.room(), m.from.keyLimit()) {
					sizes, err = batch.vet(ctx, spare, &room)
				}
				if err == nil {
					err = s.transfer(ctx, batch, sizes)
				}
				if err != nil {
					failed.Store(true)
				}
			}
			<-lanes
		}
		return err
	})...)
}

// migrateError is a failure to move keys. It names the slots that it has left open, if that is known.
type migrateError struct {
	error
	open []int
}

func (e *migrateError) Unwrap() error { return e.error }

// transfer carries a move through from any point at which an earlier try may have ended. If keys fail
// to move, it still closes each slot whose keys are all on one side. sizes may be nil.
func (s *survey) transfer(ctx context.Context, m move, sizes slotSizes) error {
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
		if err := s.migrateKeys(ctx, move{m.from, m.to, slots}, sizes); err != nil {
			return &migrateError{err, m.closeWhole(ctx, ungiven)}
		}
	}
	return m.handOver(ctx)
}

// closeWhole closes those of the slots that are wholly moved or wholly unmoved, and returns the
// others. What it fails to close is found by the next survey.
func (m move) closeWhole(ctx context.Context, slots []int) (open []int) {
	ctx, cancel := context.WithTimeout(ctx, 2*migrateTimeout)
	defer cancel()
	closed, err := m.retract(ctx, slots)
	if err != nil {
		return nil
	}
	open = without(slots, closed)
	moved, err := m.from.emptySlots(ctx, open)
	if err != nil || len(moved) > 0 && (move{m.from, m.to, moved}).handOver(ctx) != nil {
		return nil
	}
	return without(open, moved)
}

// handOver gives the taker slots of which the giver has no key left.
func (m move) handOver(ctx context.Context) error {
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
	return n.mark(ctx, slots, state, peer.id)
}

// mark sends a SETSLOT for each slot. Valkey has each wait for its replicas, and version 9 never
// answers those that reach it meanwhile, so it gets no more at once than fit into one packet.
func (n *node) mark(ctx context.Context, slots []int, words ...string) error {
	atOnce := max(1, len(slots))
	if n.info["valkey_version"] != "" {
		atOnce = setSlotsInPacket
	}
	for some := range slices.Chunk(slots, atOnce) {
		if err := n.conn.batch(ctx, setSlot(some, words...)...); err != nil {
			return err
		}
	}
	return nil
}

func setSlot(slots []int, words ...string) [][]string {
	commands := make([][]string, len(slots))
	for i, slot := range slots {
		commands[i] = append([]string{"CLUSTER", "SETSLOT", strconv.Itoa(slot)}, words...)
	}
	return commands
}

func (s *survey) migrateKeys(ctx context.Context, m move, sizes slotSizes) error {
	target := m.from.table[m.to.id]
	if target == nil {
		return model.Pendingf("%s has not met %s", m.from.in.Name, m.to.in.Name)
	}
	for slots := m.slots; len(slots) > 0; {
		lists, err := m.from.listKeys(ctx, slots, keysAtOnce)
		if err != nil {
			return err
		}
		var unfinished []int
		for i, keys := range lists {
			if len(keys) == 0 {
				continue
			}
			largest := sizes[slots[i]].largest
			// One at a time. If the taker hangs, each that is queued stops the giver until it times out.
			for keys := range slices.Chunk(keys, max(1, int(bytesAtOnce/max(1, largest)))) {
				if err := s.migrate(ctx, m.from, target, keys, migrateTimeout*time.Duration(1+largest/bytesPerSecond)); err != nil {
					return err
				}
			}
			unfinished = append(unfinished, slots[i])
		}
		slots = unfinished
	}
	return nil
}

func (s *survey) migrate(ctx context.Context, from *node, to *entry, keys []string, timeout time.Duration) error {
	// A key that both have is a copy from a try that timed out. Clients have used the giver's since.
	command := []string{"MIGRATE", to.host, strconv.Itoa(to.port), "", "0", strconv.FormatInt(timeout.Milliseconds(), 10), "REPLACE"}
	if s.login.user != "" {
		command = append(command, "AUTH2", s.login.user, s.login.password)
	}
	command = slices.Concat(command, []string{"KEYS"}, keys)
	if err := from.conn.ask(ctx, commandTimeout+timeout, command)[0].Error(); err != nil {
		return from.conn.failed(command, err)
	}
	return nil
}
