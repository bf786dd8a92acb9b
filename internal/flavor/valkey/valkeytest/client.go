// Package valkeytest judges a Valkey or Redis cluster as its users would: through a cluster client.
package valkeytest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
)

const timeout = time.Minute

// Connect returns a client that is closed when the test ends.
func Connect(t testing.TB, option valkey.ClientOption) valkey.Client {
	t.Helper()
	option.DisableCache = true
	client, err := valkey.NewClient(option)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// Ask sends one command, and returns its answer as text.
func Ask(t testing.TB, client valkey.Client, words ...string) string {
	t.Helper()
	answer, err := client.Do(t.Context(), client.B().Arbitrary(words[0]).Args(words[1:]...).Build()).ToAny()
	if err != nil {
		t.Fatalf("%s: %v", strings.Join(words, " "), err)
	}
	return strings.TrimPrefix(fmt.Sprint(answer), "txt:")
}

// Fill writes the keys PREFIX0 up to n, each with its own name as its value.
func Fill(t testing.TB, client valkey.Client, prefix string, n int) {
	t.Helper()
	each(t, client, prefix, n, func(key string) valkey.Completed { return client.B().Set().Key(key).Value(key).Build() },
		func(_ string, answer valkey.ValkeyResult) error { return answer.Error() })
}

// ReadBack fails the test unless each key that Fill would write has its value.
func ReadBack(t testing.TB, client valkey.Client, prefix string, n int) {
	t.Helper()
	each(t, client, prefix, n, func(key string) valkey.Completed { return client.B().Get().Key(key).Build() },
		func(key string, answer valkey.ValkeyResult) error {
			value, err := answer.ToString()
			if err == nil && value != key {
				return fmt.Errorf("its value is %q", value)
			}
			return err
		})
}

func each(t testing.TB, client valkey.Client, prefix string, n int, command func(string) valkey.Completed, check func(string, valkey.ValkeyResult) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*timeout)
	defer cancel()
	const batch = 1000
	for first := 0; first < n; first += batch {
		var commands []valkey.Completed
		for i := first; i < min(n, first+batch); i++ {
			commands = append(commands, command(prefix+strconv.Itoa(i)))
		}
		for i, answer := range client.DoMulti(ctx, commands...) {
			key := prefix + strconv.Itoa(first+i)
			if err := check(key, answer); err != nil {
				t.Fatalf("key %s: %v", key, err)
			}
		}
	}
}

// Load writes keys as Fill does, one after another, until the returned function is called. That
// gives the number of acknowledged keys, and of the tries that failed and were repeated.
func Load(t testing.TB, client valkey.Client, prefix string) (stop func() (written, failed int)) {
	ctx, cancel := context.WithCancel(t.Context())
	var written, failed int
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
			key := prefix + strconv.Itoa(written)
			if err := client.Do(ctx, client.B().Set().Key(key).Value(key).Build()).Error(); err == nil {
				written++
			} else if ctx.Err() == nil {
				if failed++; failed <= 3 {
					t.Logf("a write failed: %v", err)
				}
			}
		}
	})
	stop = func() (int, int) {
		cancel()
		wg.Wait()
		return written, failed
	}
	t.Cleanup(func() { stop() })
	return stop
}

// Shape is a cluster by one node's word.
type Shape struct {
	Nodes int
	// Slots and Replicas map the ID of each primary with slots to how many it has.
	Slots, Replicas map[string]int
	// Open says that the node has a slot half moved.
	Open bool
}

// ShapeOf reads CLUSTER NODES apart from the flavor's own parser.
func ShapeOf(nodes string) Shape {
	shape := Shape{Slots: map[string]int{}, Replicas: map[string]int{}, Open: strings.Contains(nodes, "[")}
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if strings.Contains(fields[2], "handshake") {
			continue
		}
		shape.Nodes++
		if fields[3] != "-" {
			shape.Replicas[fields[3]]++
		}
		for _, run := range fields[8:] {
			var first, last int
			switch n, _ := fmt.Sscanf(run, "%d-%d", &first, &last); n {
			case 1:
				shape.Slots[fields[0]]++
			case 2:
				shape.Slots[fields[0]] += last - first + 1
			}
		}
	}
	return shape
}

// Even returns an error unless the cluster has just these shards, with their share of the slots.
func (s Shape) Even(shards, replicas int) error {
	if s.Open || len(s.Slots) != shards || s.Nodes != shards*(replicas+1) {
		return fmt.Errorf("the cluster is %+v, want %d shards of %d nodes", s, shards, replicas+1)
	}
	for id, slots := range s.Slots {
		if share := 16384 / shards; slots < share*98/100 || slots > share*102/100 || s.Replicas[id] != replicas {
			return fmt.Errorf("the cluster is uneven: %+v", s)
		}
	}
	return nil
}
