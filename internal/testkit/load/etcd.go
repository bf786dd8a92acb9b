// Package load is the client that writes to an etcd cluster while ebb changes it, in the
// demonstration, the tests and the benchmarks. It judges by the cluster alone.
package load

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/api"
)

const (
	writeTimeout = 10 * time.Second
	// followEvery is how often the client asks the cluster for its members.
	followEvery = 25 * time.Millisecond
)

// Endpoints returns the client endpoints of a group of etcd members.
func Endpoints(g api.Group) (endpoints []string) {
	for _, in := range g.Instances {
		if in.Phase == "serving" {
			endpoints = append(endpoints, "http://"+net.JoinHostPort(in.Address, strconv.Itoa(in.Ports["client"])))
		}
	}
	return endpoints
}

// Writer writes one key after another with etcd's own client, and tries none twice.
type Writer struct {
	// Client follows the membership, and can be used to ask the cluster about itself.
	Client  *clientv3.Client
	prefix  string
	stop    chan struct{}
	running sync.WaitGroup

	mu    sync.Mutex
	acked []int
	tally Tally
}

// Tally is what a writer has seen.
type Tally struct {
	Acknowledged, Failed int
	// Lost counts the acknowledged writes that could not be read back.
	Lost int
	// LongestStall is the longest time between two acknowledgements.
	LongestStall time.Duration
	LastFailure  error
}

func (t Tally) String() string {
	text := fmt.Sprintf("%d writes acknowledged, %d lost, %d failed; longest stall %s", t.Acknowledged, t.Lost, t.Failed, t.LongestStall.Round(time.Millisecond))
	if t.LastFailure != nil {
		text += "; last failure: " + t.LastFailure.Error()
	}
	return text
}

// Start begins writing, with a pause between two writes.
func Start(endpoints []string, pause time.Duration) (*Writer, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop(), AutoSyncInterval: followEvery})
	if err != nil {
		return nil, err
	}
	w := &Writer{Client: client, prefix: "load/" + rand.Text()[:8] + "/", stop: make(chan struct{})}
	w.running.Go(func() {
		last := time.Now()
		for n := 0; ; n++ {
			ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
			_, err := client.Put(ctx, w.prefix+strconv.Itoa(n), value(n))
			cancel()
			if w.note(n, err, time.Since(last)); err == nil {
				last = time.Now()
			}
			select {
			case <-w.stop:
				return
			case <-time.After(pause):
			}
		}
	})
	return w, nil
}

func value(n int) string { return "value " + strconv.Itoa(n) }

func (w *Writer) note(n int, err error, since time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tally.LongestStall = max(w.tally.LongestStall, since); err != nil {
		w.tally.Failed, w.tally.LastFailure = w.tally.Failed+1, err
		return
	}
	w.acked, w.tally.Acknowledged = append(w.acked, n), w.tally.Acknowledged+1
}

// Tally returns what the writer has seen so far.
func (w *Writer) Tally() Tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tally
}

// Finish stops writing, and reads every acknowledged write back.
func (w *Writer) Finish() (Tally, error) {
	w.halt()
	defer w.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	resp, err := w.Client.Get(ctx, w.prefix, clientv3.WithPrefix())
	if err != nil {
		return w.tally, fmt.Errorf("cannot read the writes back: %w", err)
	}
	stored := make(map[string]string, len(resp.Kvs))
	for _, kv := range resp.Kvs {
		stored[string(kv.Key)] = string(kv.Value)
	}
	for _, n := range w.acked {
		if stored[w.prefix+strconv.Itoa(n)] != value(n) {
			w.tally.Lost++
		}
	}
	if w.tally.Lost > 0 || w.tally.Acknowledged == 0 {
		return w.tally, fmt.Errorf("%d of %d acknowledged writes are lost", w.tally.Lost, w.tally.Acknowledged)
	}
	return w.tally, nil
}

func (w *Writer) halt() {
	select {
	case <-w.stop:
	default:
		close(w.stop)
	}
	w.running.Wait()
}

// Close stops the writer without reading anything back. It may follow Finish.
func (w *Writer) Close() {
	_ = w.Client.Close() // it ends a write under way, and reports only that it was closed before
	w.halt()
}
