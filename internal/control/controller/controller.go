// Package controller runs the engine for one term of leadership: it commits what the engine writes,
// makes its calls, and answers questions about what has been committed.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// Term is the right to write the store.
type Term interface {
	Load(ctx context.Context) (model.Records, error)
	Commit(ctx context.Context, w *model.Writes) error
	Blobs() model.Blobs
	// Certain reports whether the term is sure to last beyond this moment.
	Certain() bool
}

// Config is what a controller works with.
type Config struct {
	Name    string
	Term    Term
	Catalog adapter.Catalog
	// Env is lent to the adapters. The controller fills in what is its own.
	Env   adapter.Env
	Place driver.Place
	// Self names the instances that the controller runs in, and Peers is as it stands at the start.
	Self  []string
	Peers Peers
	// Lone says that no other controller can use its store, and Reachable that it has a remote API.
	Lone, Reachable bool
	// Look returns the peers as it stands now.
	Look func(context.Context) (Peers, error)
	// Spare says why the store cannot do without a peer now, for good or for a restart.
	Spare func(ctx context.Context, peer api.Controller, forGood bool) error
	// RemoveVoter takes a peer out of the store, unless the others would have no quorum.
	RemoveVoter func(ctx context.Context, peer api.Controller) error
	// Writable returns why the store must not be written now, and MaxSpec bounds a group's spec.
	Writable func() error
	MaxSpec  int
	// Committed is told each commit once it is durable, and Called each call once it has ended.
	// Neither may block.
	Committed func(w *model.Writes, took time.Duration)
	Called    func(call *model.Call, result model.Result, took time.Duration)
}

// Controller is safe for concurrent use.
type Controller struct {
	config   Config
	driver   *driver.Driver
	runner   *command.Runner
	calls    *calls
	inbox    inbox
	askers   askers
	clock    clock
	machines machines
	// heldBack is why the records have not gone to the group of controllers.
	heldBack atomic.Pointer[string]

	// mu guards what follows. Whenever it is free, all that the engine holds has been committed.
	mu     sync.Mutex
	engine *engine.Engine
	// ended is why the engine can no longer be used, and trouble why it must wait.
	ended, trouble error
	// turns counts the steps taken, and turned closes at the next.
	turns  uint64
	turned chan struct{}
	warned map[model.GroupKey]map[string]bool
	self   self
	drains drains
	health healthLog
	// controllers is the key of the group of controllers, if there is one.
	controllers model.GroupKey
	// yielding says that the engine has asked for another controller to lead.
	yielding bool
}

// New loads the records. Nothing happens until Run.
func New(ctx context.Context, config Config) (*Controller, error) {
	records, err := config.Term.Load(ctx)
	if err != nil {
		return nil, err
	}
	c := &Controller{config: config, turned: make(chan struct{}), warned: map[model.GroupKey]map[string]bool{}, health: healthLog{}}
	c.inbox.ring = make(chan struct{}, 1)
	if n := len(records.Events); n > 0 {
		c.clock.last = records.Events[n-1].At
	}
	c.runner = command.NewRunner(config.Env.Home)
	env := config.Env
	env.Runner, env.Blobs = c.runner, config.Term.Blobs()
	env.Notify = func(key model.GroupKey, ids ...string) { c.inbox.post(func() { c.engine.Hint(key, ids...) }) }
	env.Warn = func(key model.GroupKey, text string) { c.inbox.post(func() { c.warn(key, text) }) }
	c.driver = driver.New(config.Catalog, env, config.Place)
	c.driver.OnHook = func(event model.Event) { c.inbox.post(func() { c.engine.Note(event, c.clock.now()) }) }
	c.driver.RefreshSteps(records.Groups)
	c.driver.Track(&model.Writes{Groups: model.Delta[model.Group]{Put: records.Groups}, Instances: model.Delta[model.Instance]{Put: records.Instances}})
	c.driver.Learn(records.Groups...)
	c.calls = newCalls(c)
	c.engine = engine.New(records, c.clock.now(), freshSeed())
	c.engine.Contain(func(key model.GroupKey, err error) {
		if !c.warned[key][err.Error()] {
			slog.Error("planning panicked", "group", key, "fault", err, "stack", string(debug.Stack()))
			c.warn(key, err.Error())
		}
	})
	if config.Place.Shared {
		c.engine.Sign(config.Name)
	}
	c.self = self{peers: config.Peers, stale: true}
	c.noteControllers(records.Groups)
	c.dropUnusedBundles(ctx)
	c.loadKeptCredentials(ctx)
	c.pruneArtifacts()
	if err := c.driver.ClearScratch(); err != nil {
		slog.Warn("cannot delete what an earlier controller was working on", "error", err)
	}
	c.runner.KeepKeys(ctx, env.Blobs, records.Instances, records.Volumes)
	return c, nil
}

// Run works until ctx ends or a commit fails. After that the controller is of no more use, and
// recovery is to make a new one.
func (c *Controller) Run(ctx context.Context) error {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		c.mu.Lock()
		began := time.Now()
		if ctx.Err() != nil {
			c.end(context.Cause(ctx))
		}
		wake := c.turn()
		ended := c.ended
		c.mu.Unlock()
		if ended != nil {
			c.calls.stop()
			return errors.Join(ended, c.driver.Close(), c.runner.Close())
		}
		c.askers.yield(time.Since(began))
		if alarm.Stop(); !wake.IsZero() {
			alarm.Reset(wake.Sub(c.clock.now()))
		}
		select {
		case <-ctx.Done():
		case <-c.inbox.ring:
		case <-alarm.C:
		}
	}
}

// turn takes in what has happened, plans, commits, and only then calls. It returns when the next
// turn is due. The caller holds mu.
func (c *Controller) turn() (wake time.Time) {
	if c.ended != nil {
		return wake
	}
	if c.trouble = c.config.Writable(); c.trouble != nil {
		c.announce()
		return c.clock.now().Add(time.Second)
	}
	for _, apply := range c.inbox.take() {
		apply()
	}
	c.step()
	return c.engine.Wake()
}

func (c *Controller) step() {
	if c.self.stale && !c.alone() {
		c.placeSelf()
	}
	batch := c.engine.Step(c.clock.now())
	c.yielding = c.yielding || batch.Yield
	if len(batch.Moves)+batch.Writes.Groups.Len() > 0 && !c.alone() {
		c.self.stale = true
		c.inbox.wake()
	}
	if w := &batch.Writes; w.Len() > 0 {
		began := time.Now()
		err := c.keepCredentials(context.Background(), w.Groups.Drop)
		if err == nil {
			err = c.config.Term.Commit(context.Background(), w)
		}
		if err != nil {
			c.end(fmt.Errorf("cannot write the store: %w", err))
			return
		}
		c.driver.Track(w)
		c.drains.note(w.Instances, c.engine.Now())
		if events := c.health.dropped(w.Instances.Drop); len(events) > 0 {
			c.inbox.post(func() { c.noteAll(events) })
		}
		c.noteControllers(w.Groups.Put)
		for _, g := range w.Groups.Drop {
			delete(c.warned, g.Key)
		}
		c.config.Committed(w, time.Since(began))
	}
	c.calls.cancel(batch.Cancel)
	c.calls.launch(batch.Calls)
	c.announce()
}

func (c *Controller) end(why error) {
	if c.ended == nil {
		c.ended = why
		c.announce()
		c.inbox.wake()
	}
}

func (c *Controller) announce() {
	c.turns++
	close(c.turned)
	c.turned = make(chan struct{})
}

// maxWarnings bounds the messages that are remembered for a group, in order to drop repeats.
const maxWarnings = 200

func (c *Controller) warn(key model.GroupKey, text string) {
	if c.warned[key][text] {
		return
	}
	if c.warned[key] == nil || len(c.warned[key]) >= maxWarnings {
		c.warned[key] = map[string]bool{}
	}
	c.warned[key][text] = true
	c.engine.Warn(key, text, c.clock.now())
}

// Note adds a line to the events, and returns once that is stored. It waits briefly for a store that
// takes no writes.
func (c *Controller) Note(ctx context.Context, text string) {
	noted := false
	c.inbox.post(func() {
		c.engine.Warn("", text, c.clock.now())
		noted = true
	})
	_ = c.await(ctx, 5*time.Second, func() (bool, error) { return noted, nil }) // the deed is done either way
}

// Complain is Note for trouble that may last. A repeat is dropped.
func (c *Controller) Complain(text string) { c.inbox.post(func() { c.warn("", text) }) }

// read runs look on the committed state.
func (c *Controller) read(look func() error) error {
	return c.await(context.Background(), 0, func() (bool, error) { return true, look() })
}

// await runs look on the committed state after each turn, until it is satisfied or the time is up.
func (c *Controller) await(ctx context.Context, timeout time.Duration, look func() (satisfied bool, err error)) error {
	limit := time.NewTimer(timeout)
	defer limit.Stop()
	for {
		turned, satisfied, err := c.lookOnce(look)
		if satisfied || err != nil {
			return translate(err)
		}
		select {
		case <-turned:
		case <-limit.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Controller) lookOnce(look func() (bool, error)) (turned <-chan struct{}, satisfied bool, err error) {
	defer c.askers.enter()()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended != nil {
		return nil, false, api.Errorf(api.Unavailable, "the controller is starting over: %v", c.ended)
	}
	defer func() {
		if fault := recover(); fault != nil { // the engine may be half changed
			slog.Error("a request panicked", "fault", fault, "stack", string(debug.Stack()))
			c.end(fmt.Errorf("a fault in ebb: %v", fault))
			err = fmt.Errorf("a fault in ebb, whose log has the details: %v", fault)
		}
	}()
	satisfied, err = look()
	return c.turned, satisfied, err
}

// translate gives the engine's refusals their form in the API.
func translate(err error) error {
	var refusal *engine.Error
	if !errors.As(err, &refusal) {
		return err
	}
	return &api.Error{Code: api.Code(refusal.Code), Message: refusal.Error(), Remedies: refusal.Remedies}
}

// Trouble returns what keeps the controller from working, if anything does.
func (c *Controller) Trouble() string {
	if err := c.config.Writable(); err != nil {
		return err.Error()
	}
	if reason := c.heldBack.Load(); reason != nil {
		return *reason
	}
	return ""
}
