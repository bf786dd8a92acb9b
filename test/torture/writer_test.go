//go:build real && linux

package torture

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/ebb/internal/api"
)

const (
	writePace    = 25 * time.Millisecond
	writeTimeout = 2 * time.Second
)

// writer is the client that writes throughout a sequence, and remembers what was acknowledged.
type writer struct {
	r         *rig
	endpoints atomic.Pointer[[]string]
	stop      func()

	// mu is held during each write.
	mu    sync.Mutex
	acked map[string]string
	// doubtful says that a member has been given up with its data, and may take further writes along.
	doubtful bool
}

func startWriter(r *rig) *writer {
	w := &writer{r: r, acked: map[string]string{}}
	w.aim(r.endpoints())
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			_ = w.write(fmt.Sprint("key-", n), fmt.Sprint("value ", n)) // one that fails is not counted on
			time.Sleep(writePace)
		}
	})
	w.stop = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(w.stop)
	return w
}

func (w *writer) aim(endpoints []string) {
	if len(endpoints) > 0 {
		w.endpoints.Store(&endpoints)
	}
}

func (w *writer) write(key, value string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, cancel := context.WithTimeout(w.r.Context(), writeTimeout)
	defer cancel()
	err := w.r.program.write(ctx, *w.endpoints.Load(), key, value)
	if err == nil && !w.doubtful {
		w.acked[key] = value
	}
	return err
}

// fill writes the data that is there before anything happens. Under a memory limit it is large, and
// much of it is in one slot.
func (w *writer) fill() {
	value := "a value"
	if w.r.limited {
		value = strings.Repeat("x", 60_000)
	}
	for n := range 300 {
		key := fmt.Sprint("first-", n)
		if n%3 == 0 {
			key = "{crowded}" + key
		}
		w.r.user.Await("a write of "+key, func() bool { return w.write(key, value) == nil })
	}
}

// giveUp stops counting on the keys that a member alone holds, and on those written until the cluster
// is whole again.
func (w *writer) giveUp(in api.Instance) {
	cluster, sharded := w.r.program.(*valkey)
	if !sharded {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doubtful = true
	for _, key := range cluster.keysOn(endpoint(in)) {
		delete(w.acked, key)
	}
}

// missing reads back all that was acknowledged, and returns the keys that are gone or changed.
func (w *writer) missing(ctx context.Context, endpoints []string) (keys []string, of int, err error) {
	w.mu.Lock()
	w.doubtful = false
	acked := maps.Clone(w.acked)
	w.mu.Unlock()
	all := slices.Sorted(maps.Keys(acked))
	found, err := w.r.program.read(ctx, endpoints, all)
	return slices.DeleteFunc(all, func(key string) bool { return found[key] == acked[key] }), len(acked), err
}
