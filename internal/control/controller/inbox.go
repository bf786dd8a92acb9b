package controller

import (
	"sync"
	"sync/atomic"
	"time"
)

// inbox carries news from any goroutine to the next turn. Posting never blocks.
type inbox struct {
	mu   sync.Mutex
	news []func()
	ring chan struct{}
}

func (i *inbox) post(apply func()) {
	i.mu.Lock()
	i.news = append(i.news, apply)
	i.mu.Unlock()
	i.wake()
}

func (i *inbox) wake() {
	select {
	case i.ring <- struct{}{}:
	default:
	}
}

func (i *inbox) take() []func() {
	i.mu.Lock()
	defer i.mu.Unlock()
	news := i.news
	i.news = nil
	return news
}

// askers lets requests through between two long turns. One takes the lock several times, and would
// otherwise wait for a whole turn at each.
type askers struct {
	inside atomic.Int32
	// entries grows whenever one comes or goes.
	entries atomic.Uint32
}

// longTurn is the shortest turn after which requests are waited for.
const longTurn = 20 * time.Millisecond

func (a *askers) enter() (leave func()) {
	a.inside.Add(1)
	return func() {
		a.entries.Add(1)
		a.inside.Add(-1)
	}
}

// yield waits while requests keep coming, for no longer than the last turn took.
func (a *askers) yield(turn time.Duration) {
	if turn < longTurn || a.inside.Load() == 0 {
		return
	}
	for limit, seen := time.Now().Add(turn), a.entries.Load()-1; time.Now().Before(limit); time.Sleep(min(turn/10, 5*time.Millisecond)) {
		now := a.entries.Load()
		if now == seen && a.inside.Load() == 0 {
			return
		}
		seen = now
	}
}
