package command

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	// maxSessions keeps a connection, with the session that holds it open, under sshd's default of 10.
	maxSessions = 8
	// connectWithin bounds a whole login, jump hosts included.
	connectWithin = 30 * time.Second
	idleFor       = time.Minute
)

// pool holds the connections to hosts. Each is an ssh process that shares its connection through a
// socket, and that ends when its standard input does, so none outlives the controller.
type pool struct {
	// dir holds sockets and pinned keys. ssh runs in it and names them relatively, because the path
	// of a socket is limited to about 100 bytes.
	dir string
	// keys, if set, holds the pinned keys, of which the files are then only copies.
	keys model.Blobs

	mu      sync.Mutex
	closed  bool
	byHost  map[model.Host][]*connection
	running sync.WaitGroup
}

type connection struct {
	socket string
	hangUp func()
	// ready closes when the login has ended, after which ssh and err are fixed.
	ready chan struct{}
	ssh   invocation
	err   error

	// The pool's lock guards these.
	sessions int
	idle     *time.Timer
	// retired says that it ends with its last session.
	retired bool
}

// client returns the command for a session. It logs in by itself if the socket will not serve it.
func (c *connection) client(flags []string, remote ...string) []string {
	return c.ssh.args(slices.Concat([]string{"-S", c.socket, "-o", "ControlMaster=no"}, flags), remote...)
}

// session returns a connection with room for one more session.
func (p *pool) session(ctx context.Context, h *model.Host) (c *connection, release func(), err error) {
	for {
		c, reserved, err := p.reserve(*h)
		if err != nil {
			return nil, nil, err
		}
		release = func() {}
		if reserved {
			release = sync.OnceFunc(func() { p.release(*h, c) })
		}
		select {
		case <-c.ready:
			err = c.err
		case <-ctx.Done():
			// The login goes on, so that a slow one serves the next call.
			if err = context.Cause(ctx); errors.Is(ctx.Err(), context.DeadlineExceeded) {
				err = unreachable(h, "it did not answer in time")
			}
		}
		switch {
		case err != nil:
			release()
			return nil, nil, err
		case reserved:
			return c, release, nil
		}
	}
}

// reserve takes a place on a connection. If all are full and one is still logging in, it returns
// that one to wait for: sshd drops logins that come in a crowd.
func (p *pool) reserve(h model.Host) (c *connection, reserved bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, false, errors.New("the controller is stopping")
	}
	for _, c := range p.byHost[h] {
		if c.sessions < maxSessions {
			c.sessions++
			return c, true, nil
		}
		select {
		case <-c.ready:
		default:
			return c, false, nil
		}
	}
	life, hangUp := context.WithCancel(context.Background())
	c = &connection{socket: rand.Text()[:12] + ".sock", hangUp: hangUp, ready: make(chan struct{}), sessions: 1}
	if p.byHost == nil {
		p.byHost = map[model.Host][]*connection{}
	}
	p.byHost[h] = append(p.byHost[h], c)
	p.running.Go(func() { p.hold(life, h, c) })
	return c, true, nil
}

func (p *pool) release(h model.Host, c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.sessions--; c.sessions > 0 {
		return
	}
	if c.idle != nil {
		c.idle.Stop()
	}
	if c.retired {
		p.drop(h, c)
		return
	}
	c.idle = time.AfterFunc(idleFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if c.sessions == 0 {
			p.drop(h, c)
		}
	})
}

// drop ends a connection. The caller holds the lock.
func (p *pool) drop(h model.Host, c *connection) {
	c.hangUp()
	if p.byHost[h] = slices.DeleteFunc(p.byHost[h], func(o *connection) bool { return o == c }); len(p.byHost[h]) == 0 {
		delete(p.byHost, h)
	}
}

// hold logs in, and returns when the connection has ended.
func (p *pool) hold(life context.Context, h model.Host, c *connection) {
	wait, err := p.login(life, &h, c)
	if c.err = err; err == nil {
		close(c.ready)
		wait()
	} else {
		defer close(c.ready) // after the drop, so that a retry gets a fresh connection
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(h, c)
	_ = os.Remove(filepath.Join(p.dir, c.socket)) // ssh removes it, unless it was killed
}

func (p *pool) login(life context.Context, h *model.Host, c *connection) (wait func(), err error) {
	slow := time.AfterFunc(connectWithin, c.hangUp)
	defer slow.Stop()
	if c.ssh, err = p.invocationFor(life, h); err != nil {
		return nil, fmt.Errorf("cannot connect to host %s: %w", h.Name, err)
	}
	mark := rand.Text()
	flags := []string{"-S", c.socket, "-o", "ControlMaster=yes", "-o", "ControlPersist=no"}
	cmd := grouped(life, c.ssh.args(flags, "exec sh -c 'echo "+mark+"; echo "+mark+"; read ebb_line'"))
	greeted, ended := make(chan struct{}), make(chan struct{})
	stderr := &tail{limit: maxStderr}
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, newFrame(mark, io.Discard, func() { close(greeted) }), stderr
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to host %s: %w", h.Name, err)
	}
	go func() {
		_ = cmd.Wait() // its stderr says more
		close(ended)
	}()
	select {
	case <-greeted:
		if err := p.storeKey(life, h, c.ssh); err != nil {
			c.hangUp()
			<-ended
			return nil, fmt.Errorf("cannot store the key of host %s: %w", h.Name, err)
		}
		return func() { <-ended }, nil
	case <-ended:
	}
	if life.Err() != nil {
		return nil, unreachable(h, "the login did not finish")
	}
	return nil, unreachable(h, explain(h, string(stderr.data)))
}

// retire ends each connection to a host as soon as it has no session.
func (p *pool) retire(hostID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for h, connections := range p.byHost {
		if h.ID != hostID {
			continue
		}
		for _, c := range slices.Clone(connections) {
			if c.retired = true; c.sessions == 0 {
				p.drop(h, c)
			}
		}
	}
}

// hangUp ends the connections to the hosts that match.
func (p *pool) hangUp(matches func(model.Host) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for h, connections := range p.byHost {
		if matches(h) {
			for _, c := range slices.Clone(connections) {
				p.drop(h, c)
			}
		}
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.hangUp(func(model.Host) bool { return true })
	p.running.Wait()
}
