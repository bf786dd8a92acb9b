package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	// maxFresh bounds the calls that have only just begun. A call gives up its place after
	// freshFor, so that calls that hang in one group keep no other group waiting.
	maxFresh = 128
	freshFor = 200 * time.Millisecond
	// stopTimeout is how long the end of a term waits for its cancelled calls to return.
	stopTimeout = 3 * time.Second
)

var errUnwanted = errors.New("it is no longer wanted")

// calls makes the engine's calls, each on a goroutine of its own.
type calls struct {
	c       *Controller
	ctx     context.Context
	end     context.CancelCauseFunc
	fresh   chan struct{}
	running sync.WaitGroup
	// cancels is guarded by the controller's lock.
	cancels map[uint64]context.CancelCauseFunc
}

func newCalls(c *Controller) *calls {
	cs := &calls{c: c, fresh: make(chan struct{}, maxFresh), cancels: map[uint64]context.CancelCauseFunc{}}
	cs.ctx, cs.end = context.WithCancelCause(context.Background())
	return cs
}

func (cs *calls) launch(batch []*model.Call) {
	for _, call := range batch {
		ctx, cancel := context.WithCancelCause(cs.ctx)
		cs.cancels[call.Seq] = cancel
		cs.running.Go(func() {
			result := cs.make(ctx, call)
			cancel(nil)
			cs.c.inbox.post(func() {
				delete(cs.cancels, call.Seq)
				cs.c.engine.Finish(call.Seq, result, cs.c.clock.now())
				if call.Op != model.OpObserve {
					return
				}
				if g := cs.c.engine.Group(call.Scene.Group.Key); g != nil {
					cs.c.noteAll(cs.c.health.observed(g, call.Observes(), cs.c.engine.Now()))
				}
			})
		})
	}
}

func (cs *calls) make(ctx context.Context, call *model.Call) model.Result {
	select {
	case cs.fresh <- struct{}{}:
		giveUp := sync.OnceFunc(func() { <-cs.fresh })
		defer time.AfterFunc(freshFor, giveUp).Stop()
		defer giveUp()
	case <-ctx.Done():
	}
	if err := cs.c.identify(ctx, call); err != nil {
		return model.Result{Outcome: model.Refused, Message: err.Error()}
	}
	// Asking the store takes time, so the lease is checked on both sides of that.
	notMade := model.Result{Outcome: model.Failed, Message: "the call was not made"}
	if ctx.Err() != nil || !cs.c.config.Term.Certain() {
		return notMade
	}
	if err := cs.c.spareStore(ctx, call); err != nil {
		return model.Result{Outcome: model.Pending, Message: err.Error()}
	}
	if ctx.Err() != nil || !cs.c.config.Term.Certain() {
		return notMade
	}
	if call.Op == model.OpRemoveVoter {
		return cs.c.removeVoter(ctx, call.Instance)
	}
	began := time.Now()
	result := cs.c.driver.Do(ctx, call)
	cs.c.config.Called(call, result, time.Since(began))
	return result
}

func (cs *calls) cancel(seqs []uint64) {
	for _, seq := range seqs {
		if cancel := cs.cancels[seq]; cancel != nil {
			cancel(errUnwanted)
		}
	}
}

// stop cancels every call. The next term makes them again.
func (cs *calls) stop() {
	cs.end(errors.New("the controller stopped"))
	returned := make(chan struct{})
	go func() {
		cs.running.Wait()
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(stopTimeout):
	}
}
