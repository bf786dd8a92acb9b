package command

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

const (
	// slowAfter is how long a look at a host must take for the next not to count on it.
	slowAfter = time.Second
	// graceForSilent is enough for a login to a host that has come back.
	graceForSilent = 500 * time.Millisecond
)

var errSlow = errors.New("it is slow to answer")

// slowHosts holds the hosts at which a group's last look took long. The fault may be that group's alone.
type slowHosts struct {
	mu      sync.Mutex
	byPlace map[place]*slowHost
}

type place struct {
	host  string
	group model.GroupKey
}

type slowHost struct {
	// err is why that look failed, or nil.
	err error
	// asked says that a look is under way which nobody waits for.
	asked bool
}

// Look lists what is on a host, for a listing of many. One that kept the last listing waiting does not do so
// again, as far as the scope's patience allows: it is asked all the same, and this listing has the reason in place of its answer.
// needed says that the group has instances there. list must end by the deadline of its context.
func (r *Runner) Look(ctx context.Context, h *model.Host, scope *model.Scope, needed bool, list func(context.Context) ([]model.Listed, error)) ([]model.Listed, error) {
	type answer struct {
		listed []model.Listed
		err    error
	}
	at := place{h.ID, scope.Group}
	ask := func(ctx context.Context) (a answer) {
		began := time.Now()
		a.err = panics.Catch(func() (err error) { a.listed, err = list(ctx); return err })
		r.slowHosts.note(at, time.Since(began), a.err)
		return a
	}
	skip, asked, why := r.slowHosts.consult(at, scope.Patience, needed)
	if !skip {
		a := ask(ctx)
		return a.listed, a.err
	}
	answered, grace := make(chan answer, 1), graceForSilent
	if scope.Patience == model.Hurried {
		grace = 0
	}
	if !asked || grace > 0 {
		deadline, limited := ctx.Deadline()
		if !limited {
			deadline = time.Now().Add(connectWithin)
		}
		ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		go func() {
			defer cancel()
			answered <- ask(ctx)
		}()
	}
	select {
	case a := <-answered:
		return a.listed, a.err
	case <-time.After(grace):
		return nil, why
	}
}

// consult reports whether a listing may go on without the host, and why, and whether it is being asked already.
func (l *slowHosts) consult(at place, wait model.Patience, needed bool) (skip, asked bool, why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.byPlace[at]
	if last == nil || wait == model.Patient || last.err == nil && (needed || wait != model.Hurried) {
		return false, false, nil
	}
	if asked, last.asked, why = last.asked, true, last.err; why == nil {
		why = errSlow
	}
	return true, asked, why
}

func (l *slowHosts) note(at place, took time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.byPlace, at); took < slowAfter {
		return
	}
	if l.byPlace == nil {
		l.byPlace = map[place]*slowHost{}
	}
	l.byPlace[at] = &slowHost{err: err}
}

func (l *slowHosts) forget(host string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.byPlace, func(at place, _ *slowHost) bool { return at.host == host })
}
