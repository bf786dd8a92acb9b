package artifact

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// Transfers lists the downloads and copies under way.
type Transfers struct {
	mu   sync.Mutex
	open []*Transfer
}

// Transfer counts the bytes that are written to it.
type Transfer struct {
	list           *Transfers
	what, instance string
	size           int64
	done           atomic.Int64
}

// Begin lists a transfer until its End. instance is the ID of the one that waits for it, or empty for a
// request. A size that is not known is negative.
func (ts *Transfers) Begin(what, instance string, size int64) *Transfer {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := &Transfer{list: ts, what: what, instance: instance, size: size}
	ts.open = append(ts.open, t)
	return t
}

func (t *Transfer) Write(data []byte) (int, error) {
	t.done.Add(int64(len(data)))
	return len(data), nil
}

// End takes the transfer off the list.
func (t *Transfer) End() {
	t.list.mu.Lock()
	defer t.list.mu.Unlock()
	t.list.open = slices.DeleteFunc(t.list.open, func(other *Transfer) bool { return other == t })
}

// Progress describes the transfers that an instance waits for, or for an empty ID those that requests do.
func (ts *Transfers) Progress(instance string) (lines []string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	const mib = 1 << 20
	for _, t := range ts.open {
		switch done := float64(t.done.Load()) / mib; {
		case t.instance != instance:
		case t.size < 0:
			lines = append(lines, fmt.Sprintf("%s, %.1f MiB so far", t.what, done))
		default:
			lines = append(lines, fmt.Sprintf("%s, %.1f of %.1f MiB", t.what, done, float64(t.size)/mib))
		}
	}
	return lines
}
