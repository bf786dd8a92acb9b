// Package panics keeps a panic in one adapter from ending the controller, on whichever goroutine it happens.
package panics

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Error is a panic that has been recovered and logged.
type Error struct{ value string }

func (e *Error) Error() string { return "a fault in ebb, whose log has the details: " + e.value }

// Catch runs do, and returns its panic as an *Error.
func Catch(do func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case *Error:
			err = value
		default:
			slog.Error("an adapter panicked", "fault", value, "stack", string(debug.Stack()))
			err = &Error{fmt.Sprint(value)}
		}
	}()
	return do()
}

// Log runs do. A panic is logged, and ends only do.
func Log(do func()) {
	_ = Catch(func() error { do(); return nil }) // Catch has logged it
}

// Go is Log on a new goroutine, for work whose result nobody waits for.
func Go(do func()) { go Log(do) }

// Group is a sync.WaitGroup that passes a panic on to the goroutine that waits, so that a partial
// result is never taken for the whole.
type Group struct {
	running sync.WaitGroup
	first   atomic.Pointer[error]
}

// Go runs do on a new goroutine.
func (g *Group) Go(do func()) {
	g.running.Go(func() {
		if err := Catch(func() error { do(); return nil }); err != nil {
			g.first.CompareAndSwap(nil, &err)
		}
	})
}

// Wait returns once all have ended, and panics if one of them did.
func (g *Group) Wait() {
	g.running.Wait()
	if err := g.first.Load(); err != nil {
		panic(*err)
	}
}
