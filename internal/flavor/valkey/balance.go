package valkey

import (
	"fmt"
	"slices"
)

// tolerance is how far, in percent, a shard may be from its share before slots move for that alone.
const tolerance = 1

// move is slots that go from one primary to another.
type move struct {
	from, to *node
	slots    []int // ascending
}

// moves spreads the slots evenly. No primary both gives and takes.
func (a *arrangement) moves() []move {
	if len(a.primaries) == 0 {
		return nil
	}
	// The odd slots stay with the primaries that have most.
	byCount := slices.Clone(a.primaries)
	slices.SortStableFunc(byCount, func(x, y *node) int { return y.slots.count() - x.slots.count() })
	share := slotCount / len(byCount)
	excess, uneven := map[*node]int{}, len(a.dissolving) > 0
	for i, n := range byCount {
		excess[n] = n.slots.count() - share - rank(i < slotCount%len(byCount))
		uneven = uneven || max(excess[n], -excess[n])*100 > share*tolerance
	}
	if !uneven {
		return nil
	}
	var moves []move
	givers := slices.Clone(a.dissolving)
	slices.Reverse(givers)
	for _, from := range append(givers, a.primaries...) {
		slots := from.slots.list()
		if surplus, kept := excess[from]; kept {
			slots = slots[len(slots)-max(0, surplus):]
		}
		for _, to := range a.primaries {
			if n := min(len(slots), -excess[to]); n > 0 {
				moves = append(moves, move{from, to, slots[:n]})
				slots, excess[to] = slots[n:], excess[to]+n
			}
		}
	}
	return moves
}

func countSlots(moves []move) (n int) {
	for _, m := range moves {
		n += len(m.slots)
	}
	return n
}

// overflow says which primary the moves would not fit in, or nothing. A full one evicts keys or
// refuses writes. The estimate takes a primary's slots to be of one size.
func overflow(moves []move) string {
	incoming := map[*node]int64{}
	for _, m := range moves {
		data := m.from.info.number("used_memory")
		for _, overhead := range []string{"used_memory_startup", "mem_not_counted_for_evict", "mem_replication_backlog", "mem_clients_normal"} {
			data -= m.from.info.number(overhead)
		}
		incoming[m.to] += max(0, data) * int64(len(m.slots)) / int64(m.from.slots.count())
	}
	for _, m := range moves {
		limit, name := m.to.info.number("maxmemory"), "maxmemory"
		if limit == 0 {
			limit, name = m.to.info.number("total_system_memory"), "memory"
		}
		need := m.to.info.number("used_memory") - m.to.info.number("mem_not_counted_for_evict") + incoming[m.to]
		if limit > 0 && need > limit {
			return fmt.Sprintf("the keys of %s do not fit: %s would need %.1f MiB, and its %s is %.1f MiB",
				m.from.in.Name, m.to.in.Name, float64(need)/(1<<20), name, float64(limit)/(1<<20))
		}
	}
	return ""
}
