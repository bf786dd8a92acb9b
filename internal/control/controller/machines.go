package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/model"
)

const (
	identifyTimeout = 3 * time.Second
	identifyAgain   = time.Minute
	// identifyBeforeEnd is the time that a machine has to answer when it is about to be stopped or destroyed.
	identifyBeforeEnd = 15 * time.Second
)

// machines remembers which instances have been asked whether they are this machine.
type machines struct {
	mu sync.Mutex
	// own holds the answers, and next when to ask again where there has been none.
	own  map[string]bool
	next map[string]time.Time
}

// identify looks for the controller's own machine among those that a call concerns, and fails if the
// call might end it. It runs before the engine sees an observation, so the engine knows by the time
// that it chooses a leaver.
func (c *Controller) identify(ctx context.Context, call *model.Call) error {
	candidate := func(in *model.Instance) bool {
		return driver.MayBeOwnMachine(call.Scene.Group, in) && in.Reached == model.Served
	}
	switch call.Op {
	case model.OpObserve:
		due := slices.DeleteFunc(call.Scene.Serving(), func(in *model.Instance) bool { return !candidate(in) || !c.machines.due(in.ID) })
		ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
		defer cancel()
		for some := range slices.Chunk(due, maxAsked) {
			layout.Each(some, func(in *model.Instance) error { return c.askMachine(ctx, call.Scene, in) })
		}
	case model.OpStop, model.OpDestroy:
		if candidate(call.Instance) {
			return c.checkNotOwn(ctx, call.Scene, call.Instance)
		}
	default:
	}
	return nil
}

// checkNotOwn needs evidence that a machine is another: its own answer, now or earlier, or its
// provider's word that it does not run. Force does without.
func (c *Controller) checkNotOwn(ctx context.Context, scene *model.Scene, in *model.Instance) error {
	forced := in.Forced || scene.Group.Forced
	if _, known := c.machines.answer(in.ID); !known {
		timeout := identifyBeforeEnd
		if forced {
			timeout = identifyTimeout
		}
		asking, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if err := c.askMachine(asking, scene, in); err != nil && !forced && !c.isOff(ctx, scene, in) {
			return fmt.Errorf("cannot tell whether the controller runs on this machine, which does not answer: %w. "+
				"Make it answer, or switch it off at its provider. If you know that it is another: ebb remove %s --force", err, in.Path())
		}
	}
	if own, _ := c.machines.answer(in.ID); own {
		return errors.New("the controller runs on this machine")
	}
	return nil
}

func (c *Controller) isOff(ctx context.Context, scene *model.Scene, in *model.Instance) bool {
	ctx, cancel := context.WithTimeout(ctx, scene.Group.Spec.Deadline.Std())
	defer cancel()
	listed, err := c.driver.List(ctx, scene)
	return err == nil && !slices.ContainsFunc(listed, func(l model.Listed) bool {
		return l.ID == in.ID && l.Presence != model.Off && l.Presence != model.Vanished
	})
}

func (c *Controller) askMachine(ctx context.Context, scene *model.Scene, in *model.Instance) error {
	own, err := c.driver.IsOwnMachine(ctx, scene, in)
	if c.machines.note(in.ID, own, err); own {
		c.inbox.post(func() { c.self.found, c.self.stale = append(c.self.found, in.ID), true })
	}
	return err
}

func (m *machines) answer(id string) (own, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	own, known = m.own[id]
	return own, known
}

func (m *machines) due(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, known := m.own[id]
	return !known && time.Now().After(m.next[id])
}

func (m *machines) note(id string, own bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.next == nil {
		m.next, m.own = map[string]time.Time{}, map[string]bool{}
	}
	if err != nil {
		m.next[id] = time.Now().Add(identifyAgain)
	} else {
		m.own[id] = m.own[id] || own
	}
}
