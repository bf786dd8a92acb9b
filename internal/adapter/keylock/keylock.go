// Package keylock has a lock for each key, kept only while it is held.
package keylock

import (
	"context"
	"sync"
)

// Set is a set of locks. The zero value is ready to use.
type Set struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

// Lock waits for the key's lock, or until ctx ends.
func (s *Set) Lock(ctx context.Context, key string) (unlock func(), err error) {
	for {
		unlock, freed := s.take(key)
		if unlock != nil {
			return unlock, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// TryLock takes the key's lock if it is free.
func (s *Set) TryLock(key string) (unlock func(), ok bool) {
	unlock, _ = s.take(key)
	return unlock, unlock != nil
}

func (s *Set) take(key string) (unlock func(), freed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if holder, taken := s.held[key]; taken {
		return nil, holder
	}
	if s.held == nil {
		s.held = map[string]chan struct{}{}
	}
	mine := make(chan struct{})
	s.held[key] = mine
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.held, key)
		close(mine)
	}, nil
}
