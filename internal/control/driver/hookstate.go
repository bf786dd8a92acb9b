package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"example.com/ebb/internal/core/model"
)

const (
	// stateLine begins a line of a hook's output that stores a value.
	stateLine = "ebb:state "
	// statePrefix begins the keys of the blobs, which end with the ID of a cluster's first group.
	statePrefix  = "hook-state/"
	maxStateSize = 16 << 10
)

var stateName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,100}$`)

// hookState is what a cluster's hooks have stored, by name.
type hookState map[string]string

// hookStates keeps the state of each cluster. A state is replaced, and never changed.
type hookStates struct {
	// blobs is nil in a driver that has no store.
	blobs model.Blobs
	mu    sync.Mutex
	known map[string]hookState
}

func (hs *hookStates) get(ctx context.Context, id string) (hookState, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return hs.load(ctx, id)
}

func (hs *hookStates) load(ctx context.Context, id string) (hookState, error) {
	if state, known := hs.known[id]; known {
		return state, nil
	}
	state := hookState{}
	if hs.blobs != nil {
		data, found, err := hs.blobs.Get(ctx, statePrefix+id)
		if err == nil && found {
			err = json.Unmarshal(data, &state)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the hooks' state: %w", err)
		}
	}
	hs.known[id] = state
	return state, nil
}

// set stores all of the assignments, or none. An empty value deletes its name.
func (hs *hookStates) set(ctx context.Context, id string, assignments []string) error {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	old, err := hs.load(ctx, id)
	if err != nil {
		return err
	}
	state := maps.Clone(old)
	for _, assignment := range assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || !stateName.MatchString(name) || !utf8.ValidString(value) {
			return fmt.Errorf("a line that begins with %q must go on with NAME=VALUE, in UTF-8, with letters, digits, _, . and - in the name", stateLine)
		}
		if state[name] = value; value == "" {
			delete(state, name)
		}
	}
	data, _ := json.Marshal(state) // plain data
	switch {
	case maps.Equal(state, old):
		return nil
	case len(data) > maxStateSize:
		return fmt.Errorf("the hooks' state would be over %d KiB", maxStateSize>>10)
	case hs.blobs != nil:
		delete(hs.known, id)
		if err := hs.blobs.Put(ctx, statePrefix+id, data); err != nil {
			return fmt.Errorf("cannot store the hooks' state: %w", err)
		}
	}
	hs.known[id] = state
	return nil
}

// ForgetHookState drops the state of a group that is gone.
func (d *Driver) ForgetHookState(ctx context.Context, g *model.Group) error {
	hs := &d.states
	hs.mu.Lock()
	defer hs.mu.Unlock()
	delete(hs.known, g.ID)
	return hs.blobs.Delete(ctx, statePrefix+g.ID)
}

// cutStateLines returns a hook's output without its lines for the state, and what those assign. Unless
// the hook has succeeded, a last line without an end may have been cut short, and assigns nothing.
func cutStateLines(stdout []byte, succeeded bool) (rest []byte, assignments []string) {
	for line := range strings.Lines(string(stdout)) {
		if assignment, ok := strings.CutPrefix(line, stateLine); ok && (succeeded || strings.HasSuffix(line, "\n")) {
			assignments = append(assignments, strings.TrimRight(assignment, "\r\n"))
		} else {
			rest = append(rest, line...)
		}
	}
	return rest, assignments
}
