package controller

import (
	"crypto/rand"
	"sync"
	"time"
)

// clock follows the wall clock forward. If that is set back, it ticks on from where it was, so that
// no record lies in the future and no timer stalls.
type clock struct {
	mu sync.Mutex
	// last is the latest answer, and read the system's reading at that moment.
	last, read time.Time
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	read := time.Now()
	return c.advance(read.Round(0), read)
}

// clockSlack is how far ahead of the wall clock this one may be before it counts as set back.
const clockSlack = 50 * time.Millisecond

func (c *clock) advance(wall, read time.Time) time.Time {
	if wall.Before(c.last.Add(-clockSlack)) && !c.read.IsZero() {
		c.last = c.last.Add(read.Sub(c.read))
	} else if wall.After(c.last) {
		c.last = wall
	}
	c.last, c.read = c.last.UTC(), read
	return c.last
}

func freshSeed() (seed [32]byte) {
	_, _ = rand.Read(seed[:]) // it never fails
	return seed
}
