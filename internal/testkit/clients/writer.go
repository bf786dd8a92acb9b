package clients

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	writePace    = 50 * time.Millisecond
	writeTimeout = 4 * time.Second
	// patience is how long a cluster gets to answer a reader. It asserts no speed.
	patience = 90 * time.Second
)

// Writer writes until its test ends, and remembers what was acknowledged.
type Writer struct {
	t         testing.TB
	client    Client
	endpoints atomic.Pointer[[]string]

	mu    sync.Mutex
	acked map[string]string
	// pause is the longest time between two acknowledged writes.
	pause time.Duration
	last  time.Time
}

// StartWriter returns once a write has been acknowledged.
func StartWriter(t testing.TB, client Client, endpoints []string) *Writer {
	w := &Writer{t: t, client: client, acked: map[string]string{}}
	w.Aim(endpoints)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for n := 0; t.Context().Err() == nil; n++ {
			w.write(fmt.Sprint("key-", n), fmt.Sprint("value ", n))
			time.Sleep(writePace)
		}
	})
	w.AwaitWrite()
	return w
}

// Aim tells the writer where the members are.
func (w *Writer) Aim(endpoints []string) { w.endpoints.Store(&endpoints) }

func (w *Writer) write(key, value string) {
	ctx, cancel := context.WithTimeout(w.t.Context(), writeTimeout)
	defer cancel()
	if w.client.Write(ctx, *w.endpoints.Load(), key, value) != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.last.IsZero() {
		w.pause = max(w.pause, time.Since(w.last))
	}
	w.acked[key], w.last = value, time.Now()
}

// Acked returns the acknowledged writes.
func (w *Writer) Acked() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.acked)
}

func (w *Writer) patiently(what string, try func(context.Context) error) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	for err := try(ctx); err != nil; err = try(ctx) {
		if time.Sleep(4 * writePace); ctx.Err() != nil {
			w.t.Fatalf("%s: %v", what, err)
		}
	}
}

// AwaitWrite waits for a write that begins after the call, and is acknowledged.
func (w *Writer) AwaitWrite() {
	w.t.Helper()
	before := len(w.Acked())
	w.patiently("writing", func(context.Context) error {
		if len(w.Acked()) < before+2 {
			return fmt.Errorf("none of %s acknowledges a write", *w.endpoints.Load())
		}
		return nil
	})
}

// Verify fails the test unless the cluster takes writes, and has all that it has acknowledged.
func (w *Writer) Verify(after string) {
	w.t.Helper()
	w.AwaitWrite()
	acked := w.Acked()
	var found map[string]string
	w.patiently("reading after "+after, func(ctx context.Context) (err error) {
		found, err = w.client.Read(ctx, *w.endpoints.Load())
		return err
	})
	if lost := slices.DeleteFunc(slices.Sorted(maps.Keys(acked)), func(key string) bool { return found[key] == acked[key] }); len(lost) > 0 {
		w.t.Fatalf("after %s, %d of %d acknowledged writes do not read back, such as %s", after, len(lost), len(acked), lost[0])
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.t.Logf("after %s, all %d writes read back; the longest pause was %s", after, len(acked), w.pause.Round(100*time.Millisecond))
	w.pause = 0
}

// VerifyMembers fails the test unless the cluster's members become just those that the writer is aimed at.
func (w *Writer) VerifyMembers(after string) {
	w.t.Helper()
	want := slices.Sorted(slices.Values(*w.endpoints.Load()))
	w.patiently("the members after "+after, func(ctx context.Context) error {
		members, err := w.client.Members(ctx, want)
		if slices.Sort(members); err == nil && !slices.Equal(members, want) {
			return fmt.Errorf("the cluster has %q, and ebb has %q", members, want)
		}
		return err
	})
}
