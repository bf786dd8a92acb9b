package valkey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/core/model"
)

const (
	// sampleKeys of each slot are measured to plan moves, and everyKey just before the slot moves.
	sampleKeys, everyKey = 32, math.MaxInt32
	// askAtOnce bounds the commands of one batch.
	askAtOnce = 4096
	// keyOverhead is about what the tables of keys and expiries take for a key, beyond its MEMORY USAGE.
	keyOverhead = 32
	// bytesPerSecond is how much of one key a busy server is trusted to dump or restore in a second.
	bytesPerSecond = 16 << 20
)

// slotSize is the memory that a slot takes, with its largest key.
type slotSize struct {
	bytes, largest int64
	key            string
}

type slotSizes map[int]slotSize

func (z slotSizes) total(slots []int) (bytes int64) {
	for _, slot := range slots {
		bytes += z[slot].bytes
	}
	return bytes
}

// largest returns the one of the slots that has the largest key.
func (z slotSizes) largest(slots []int) (most slotSize) {
	for _, slot := range slots {
		if z[slot].largest > most.largest {
			most = z[slot]
		}
	}
	return most
}

// data is an upper bound of the memory that the node's keys take.
func (n *node) data() int64 {
	return n.info.memory() - n.info.number("used_memory_startup") - n.info.number("mem_clients_normal")
}

func (n *node) memoryLimit() (limit int64, name string) {
	if limit = n.info.number("maxmemory"); limit > 0 {
		return limit, "maxmemory"
	}
	return cmp.Or(n.info.number("total_system_memory"), math.MaxInt64), "memory"
}

// room is how much the node can take before it evicts keys or refuses writes. It leaves some for the
// buffers of the move, and for the replication backlog that the move fills.
func (n *node) room() int64 {
	limit, _ := n.memoryLimit()
	return max(0, limit-n.info.memory()-n.reserve())
}

func (n *node) reserve() int64 {
	limit, _ := n.memoryLimit()
	reserve := min(limit/20, 64<<20)
	if n.info["repl_backlog_active"] == "1" {
		free := max(0, limit-n.info.memory()-reserve)
		reserve += min(free/2, max(0, n.info.number("repl_backlog_size")-n.info.number("mem_replication_backlog")))
	}
	return reserve
}

func (n *node) nodeTimeout() time.Duration {
	return time.Duration(cmp.Or(info(n.settings).number("cluster-node-timeout"), 15000)) * time.Millisecond
}

// keyLimit is the size of the largest key that MIGRATE may move. Both ends serve nobody meanwhile, and
// count as failed once that takes longer than the node timeout.
func (n *node) keyLimit() int64 {
	return min(int64(n.nodeTimeout().Seconds()*bytesPerSecond), cmp.Or(info(n.settings).number("proto-max-bulk-len"), 512<<20))
}

func (m move) overflow(need int64) error {
	limit, name := m.to.memoryLimit()
	return model.Refusef("the keys of %s do not fit: %s would need %s, and its %s is %s. Raise that, or delete keys",
		m.from.in.Name, m.to.in.Name, mebibytes(m.to.info.memory()+m.to.reserve()+need), name, mebibytes(limit))
}

func (n *node) tooLarge(z slotSize) error {
	timeout := 1000 * (z.largest/bytesPerSecond + 2)
	remedy := fmt.Sprintf("raise cluster-node-timeout to %d on all nodes", timeout)
	if z.largest > info(n.settings).number("proto-max-bulk-len") {
		remedy += " and proto-max-bulk-len above its size"
	}
	return model.Refusef("the key %.200q on %s takes %s, and moving it would stop two nodes for so long that they might count as failed: split or delete it, or %s",
		z.key, n.in.Name, mebibytes(z.largest), remedy)
}

// fit returns the moves, with other slots or takers where that makes them fit. It is Refused if a taker
// would be overfull, and with seekLarge if a key that has to move is too large. It measures nothing
// where all of the givers' data would do.
func (s *survey) fit(ctx context.Context, moves []move, seekLarge bool) ([]move, error) {
	atMost := map[*node]int64{}
	for _, m := range moves {
		atMost[m.to] += m.from.data()
	}
	tight := slices.ContainsFunc(moves, func(m move) bool { return atMost[m.to] > m.to.room() })
	sizes := slotSizes{}
	for rest := moves; len(rest) > 0; rest = rest[len(firstGivers(rest)):] {
		from := rest[0].from
		mayBlock := seekLarge && !s.movesAtomically() && from.data() > from.keyLimit() && countSlots(firstGivers(rest)) == from.slots.count()
		if !tight && !mayBlock || from.table == nil {
			continue
		}
		own, err := from.measure(ctx, from.slots.list(), sampleKeys)
		if err != nil {
			return nil, err
		}
		if most := own.largest(from.slots.list()); mayBlock && most.largest > from.keyLimit() {
			return nil, from.tooLarge(most)
		}
		maps.Copy(sizes, own)
	}
	if sizes.overflow(moves) == nil {
		return moves, nil
	}
	dealt := sizes.deal(moves)
	return dealt, sizes.overflow(dealt)
}

func (z slotSizes) overflow(moves []move) error {
	need := map[*node]int64{}
	for _, m := range moves {
		need[m.to] += z.total(m.slots)
	}
	for _, m := range moves {
		if need[m.to] > m.to.room() {
			return m.overflow(need[m.to])
		}
	}
	return nil
}

// deal keeps the number of slots of each move, and chooses them anew: a giver parts with its smallest,
// and the largest of those goes first, to the taker with most room.
func (z slotSizes) deal(moves []move) []move {
	bySize := func(x, y int) int { return cmp.Compare(z[x].bytes, z[y].bytes) }
	dealt, room := make([]move, len(moves)), map[*node]int64{}
	for i, m := range moves {
		dealt[i], room[m.to] = move{from: m.from, to: m.to}, m.to.room()
	}
	var pool []int
	for rest := moves; len(rest) > 0; rest = rest[len(firstGivers(rest)):] {
		own := rest[0].from.slots.list()
		slices.SortStableFunc(own, bySize)
		pool = append(pool, own[:countSlots(firstGivers(rest))]...)
	}
	slices.SortStableFunc(pool, bySize)
	for _, slot := range slices.Backward(pool) {
		choice := -1
		for i, m := range dealt {
			if m.from.slots.has(slot) && len(m.slots) < len(moves[i].slots) && (choice < 0 || room[m.to] > room[dealt[choice].to]) {
				choice = i
			}
		}
		dealt[choice].slots = append(dealt[choice].slots, slot)
		room[dealt[choice].to] -= z[slot].bytes
	}
	for _, m := range dealt {
		slices.Sort(m.slots)
	}
	return dealt
}

// spareSlots hands out, once each, the slots that the giver of the moves is to keep.
func spareSlots(moves []move) <-chan int {
	slots := moves[0].from.slots.list()
	for _, m := range moves {
		slots = without(slots, m.slots)
	}
	spare := make(chan int, len(slots))
	for _, slot := range slices.Backward(slots) {
		spare <- slot
	}
	close(spare)
	return spare
}

// vet measures a batch before it is opened, and takes its size from room. It swaps each slot with a key
// that is too large for a spare one, and is Refused if there is none or the batch does not fit.
func (m *move) vet(ctx context.Context, spare <-chan int, room *int64) (slotSizes, error) {
	sizes, err := m.from.measure(ctx, m.slots, everyKey)
	if err != nil {
		return nil, err
	}
	m.slots = slices.Clone(m.slots)
	for i := range m.slots {
		for sizes[m.slots[i]].largest > m.from.keyLimit() {
			other, ok := <-spare
			if !ok {
				return nil, m.from.tooLarge(sizes[m.slots[i]])
			}
			more, err := m.from.measure(ctx, []int{other}, everyKey)
			if err != nil {
				return nil, err
			}
			m.slots[i], sizes[other] = other, more[other]
		}
	}
	if *room -= sizes.total(m.slots); *room < 0 {
		return nil, m.overflow(m.to.room() - *room)
	}
	return sizes, nil
}

// measure sizes each slot by up to sample of its keys. Keys that it cannot ask for, as those of other
// databases, count as the node's average.
func (n *node) measure(ctx context.Context, slots []int, sample int) (slotSizes, error) {
	sizes := slotSizes{}
	for slots := range slices.Chunk(slots, slotsInBatch) {
		counts, err := n.countKeys(ctx, slots)
		if err != nil {
			return nil, err
		}
		lists, err := n.listKeys(ctx, slots, sample)
		if err != nil {
			return nil, err
		}
		usage, err := n.memoryUsage(ctx, slices.Concat(lists...))
		if err != nil {
			return nil, err
		}
		for i, keys := range lists {
			var z slotSize
			for j, key := range keys {
				if z.bytes += usage[j] + keyOverhead; usage[j] > z.largest {
					z.largest, z.key = usage[j], key
				}
			}
			if unseen := counts[i] - int64(len(keys)); unseen > 0 && len(keys) > 1 {
				z.bytes += (z.bytes - z.largest) / int64(len(keys)-1) * unseen // one outlier says nothing of the rest
			}
			if n.info.hasOtherDatabases() {
				z.bytes = max(z.bytes, n.data()/int64(n.slots.count()))
			}
			sizes[slots[i]], usage = z, usage[len(keys):]
		}
	}
	return sizes, nil
}

// memoryUsage is 0 for a key that has gone since it was listed.
func (n *node) memoryUsage(ctx context.Context, keys []string) ([]int64, error) {
	usage := make([]int64, 0, len(keys))
	for keys := range slices.Chunk(keys, askAtOnce) {
		commands := make([][]string, len(keys))
		for i, key := range keys {
			commands[i] = []string{"MEMORY", "USAGE", key}
		}
		for _, answer := range n.conn.ask(ctx, commandTimeout, commands...) {
			bytes, err := answer.AsInt64()
			if err != nil && !valkey.IsValkeyNil(err) && !said(err, "ASK ") {
				return nil, n.conn.failed(commands[0], err)
			}
			usage = append(usage, bytes)
		}
	}
	return usage, nil
}

func (n *node) countKeys(ctx context.Context, slots []int) ([]int64, error) {
	return askOfSlots(ctx, n, slots, valkey.ValkeyResult.AsInt64, "COUNTKEYSINSLOT")
}

func (n *node) listKeys(ctx context.Context, slots []int, atMost int) ([][]string, error) {
	return askOfSlots(ctx, n, slots, valkey.ValkeyResult.AsStrSlice, "GETKEYSINSLOT", strconv.Itoa(atMost))
}

func askOfSlots[T any](ctx context.Context, n *node, slots []int, read func(valkey.ValkeyResult) (T, error), question string, more ...string) ([]T, error) {
	commands, answers := make([][]string, len(slots)), make([]T, len(slots))
	for i, slot := range slots {
		commands[i] = append([]string{"CLUSTER", question, strconv.Itoa(slot)}, more...)
	}
	for i, result := range n.conn.ask(ctx, commandTimeout, commands...) {
		var err error
		if answers[i], err = read(result); err != nil {
			return nil, fmt.Errorf("cannot ask %s for the keys of slot %d: %w", n.in.Name, slots[i], err)
		}
	}
	return answers, nil
}
