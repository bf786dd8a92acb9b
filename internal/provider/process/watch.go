package process

import (
	"context"
	"sync"
	"syscall"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command/proc"
)

// watch is the wait for one process to end.
type watch struct {
	ended chan struct{}
	// exit is set before ended closes. Only a parent learns it.
	exit string
}

// child is a unit that this controller has started.
type child struct {
	wait       func() (exit string)
	reapWriter func()
}

// watch reports the end of a process as it happens. child is nil if this controller did not start it.
func (p *local) watch(u unit, id proc.ID, child *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watches[id] != nil || p.open.Err() != nil {
		if child != nil { // a listing has come first
			child.reapWriter()
			reapAtEnd(id, child.wait)
		}
		return
	}
	w := &watch{ended: make(chan struct{})}
	p.watches[id] = w
	p.watchers.Add(1)
	panics.Go(func() {
		defer p.watchers.Done()
		end := sync.OnceFunc(func() { close(w.ended) })
		defer func() {
			end()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.watches, id)
		}()
		witnessed := child != nil || id.Alive()
		err := id.Await(p.open)
		if child != nil {
			if child.reapWriter(); err == nil {
				w.exit = child.wait()
			}
		}
		_, asked := u.stoppingSince()
		end()
		if err == nil {
			p.clearUp(u, id, witnessed, asked)
		}
	})
}

// clearUp ends what a crashed process has left in its group, and reports the crash.
func (p *local) clearUp(u unit, id proc.ID, witnessed, asked bool) {
	// A stop gives the others their time. This watch lasts until the stop has read the exit.
	if witnessed && !asked {
		id.Signal(syscall.SIGKILL) // too soon for the group's number to be another's
		p.env.Notify(u.group, u.instance)
	}
	unlock, err := p.locks.Lock(p.open, u.dir)
	if err != nil {
		return
	}
	defer unlock()
	if now, err := u.process(); err == nil && now == id && (!asked || !u.left(id)) {
		_ = p.stop(p.open, u, 0) // the next start or stop tries again, and reports
	}
}

// exitOf says how a process that has ended did so, if that is known.
func (p *local) exitOf(ctx context.Context, id proc.ID) string {
	p.mu.Lock()
	w := p.watches[id]
	p.mu.Unlock()
	if w == nil {
		return ""
	}
	select {
	case <-w.ended:
		return w.exit
	case <-ctx.Done():
		return ""
	}
}
