// Package sleep waits in a way that a context can end.
package sleep

import (
	"context"
	"time"
)

// For returns nil once d has passed, or sooner why ctx has ended.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
