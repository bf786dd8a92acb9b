package store

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// The old versions of records are dropped once this many, or this many bytes, have been written.
	compactAfterKeys  = 20_000
	compactAfterBytes = 16 << 20
	// The file is rewritten when it is at least this large and a third of it is unused.
	defragmentAbove = 64 << 20
)

// upkeep keeps the embedded store small. It follows writes, so a store at rest is left alone. An
// external store's history is its operator's to compact.
type upkeep struct {
	keys, bytes atomic.Int64
	busy        atomic.Bool
	// history is held for reading while a scan needs an old revision.
	history sync.RWMutex
	running sync.WaitGroup
}

func (u *upkeep) reading() (done func()) {
	u.history.RLock()
	return u.history.RUnlock
}

func (u *upkeep) stop() { u.running.Wait() }

// wrote counts a commit.
func (s *Store) wrote(keys, bytes int, revision int64) {
	u := &s.upkeep
	due := u.keys.Add(int64(keys)) >= compactAfterKeys
	due = u.bytes.Add(int64(bytes)) >= compactAfterBytes || due
	if s.embedded == nil || !due || !u.busy.CompareAndSwap(false, true) {
		return
	}
	u.keys.Store(0)
	u.bytes.Store(0)
	u.running.Go(func() {
		defer u.busy.Store(false)
		if err := s.tidy(revision); err != nil {
			slog.Warn("cannot compact the store", "error", err)
		}
	})
}

func (s *Store) tidy(revision int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	s.upkeep.history.Lock()
	_, err := s.client.Compact(ctx, revision, clientv3.WithCompactPhysical())
	s.upkeep.history.Unlock()
	if err != nil {
		return err
	}
	size, used := s.Size()
	if free, _ := s.free(); size < defragmentAbove || used > size*2/3 || free < uint64(2*used+minFree) {
		return nil
	}
	return s.embedded.Server.Defragment()
}

// Size returns the bytes of the embedded store's file, and how many of them are in use.
func (s *Store) Size() (size, used int64) {
	if s.embedded == nil {
		return 0, 0
	}
	backend := s.embedded.Server.Backend()
	return backend.Size(), backend.SizeInUse()
}
