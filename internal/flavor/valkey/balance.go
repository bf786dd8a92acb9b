package valkey

import (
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
