// Package panics keeps a panic in one adapter from ending the controller, on whichever goroutine it happens.
package panics

import (
	"fmt"
	"log/slog"

	"github.com/sourcegraph/conc/panics"
)

// Error is a panic that has been recovered and logged.
type Error struct{ value string }

func (e *Error) Error() string { return "a fault in ebb, whose log has the details: " + e.value }

// Catch runs do, and returns its panic as an *Error. That includes a panic on a goroutine of package
// conc, which raises it again on the goroutine that waits.
func Catch(do func() error) (err error) {
	caught := panics.Try(func() { err = do() })
	if caught == nil {
		return err
	}
	// The innermost has the stack of the goroutine on which it began.
	for {
		inner, ok := caught.Value.(*panics.Recovered)
		if !ok {
			break
		}
		caught = inner
	}
	slog.Error("an adapter panicked", "fault", caught.Value, "stack", string(caught.Stack))
	return &Error{fmt.Sprint(caught.Value)}
}

// Log runs do. A panic is logged, and ends only do.
func Log(do func()) {
	_ = Catch(func() error { do(); return nil }) // Catch has logged it
}

// Go is Log on a new goroutine, for work whose result nobody waits for.
func Go(do func()) { go Log(do) }
