package etcd

import (
	"sync"

	"google.golang.org/grpc"

	"example.com/ebb/internal/model"
)

// pool keeps a connection to each member, and a token for each cluster. A login costs the cluster
// a write and a password hash, which is too much for every observation.
type pool struct {
	mu     sync.Mutex
	groups map[model.GroupKey]*session
}

type session struct {
	mu    sync.Mutex
	conns map[string]*grpc.ClientConn // by the instance's ID
	token string
	// login is held during a login, so that probes that run together share one.
	login chan struct{}
}

func newPool() *pool { return &pool{groups: map[model.GroupKey]*session{}} }

func (p *pool) session(group model.GroupKey) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.groups[group] == nil {
		p.groups[group] = &session{conns: map[string]*grpc.ClientConn{}, login: make(chan struct{}, 1)}
	}
	return p.groups[group]
}

// prune closes the connections to instances that have departed.
func (p *pool) prune(c *model.Cluster) {
	present := map[string]bool{}
	for _, in := range c.Members {
		present[in.ID] = true
	}
	p.session(c.Group).closeIf(func(id string, _ *grpc.ClientConn) bool { return !present[id] })
}

// Forget closes the group's connections.
func (p *pool) Forget(group model.GroupKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.groups[group]; s != nil {
		s.closeIf(func(string, *grpc.ClientConn) bool { return true })
		delete(p.groups, group)
	}
}

// Close closes every connection.
func (p *pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.groups {
		s.closeIf(func(string, *grpc.ClientConn) bool { return true })
	}
	clear(p.groups)
	return nil
}

func (s *session) conn(id string, dial func() (*grpc.ClientConn, error)) (*grpc.ClientConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn := s.conns[id]; conn != nil {
		return conn, nil
	}
	conn, err := dial()
	if err == nil {
		s.conns[id] = conn
	}
	return conn, err
}

func (s *session) closeIf(stale func(id string, conn *grpc.ClientConn) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, conn := range s.conns {
		if stale(id, conn) {
			_ = conn.Close() // fails only if it is closed already
			delete(s.conns, id)
		}
	}
}

func (s *session) currentToken() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token
}

func (s *session) setToken(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token = token
}
