package etcd

import (
	"maps"
	"sync"
	"time"

	"google.golang.org/grpc"

	"example.com/ebb/internal/core/model"
)

// pool keeps a connection to each member, and a token for each cluster and password. A login costs the cluster
// a write and a password hash, which is too much for every observation.
type pool struct {
	mu     sync.Mutex
	groups map[model.GroupKey]*session
}

type session struct {
	mu    sync.Mutex
	conns map[string]*grpc.ClientConn // by the instance's ID
	// tokens has more than one while a password's file differs from the cluster's password.
	tokens map[tokenOwner]string
	// hung holds when each instance last let a probe's whole time pass.
	hung map[string]time.Time
	// added holds when each peer URL was enrolled, until an observation knows its instance.
	added map[string]time.Time
	// defragmented holds the revision at which each instance last was, with no older one left.
	defragmented map[string]int64
	// login is held during a login, so that probes that run together share one.
	login chan struct{}
}

// tokenOwner is what a token was got with: either of two passwords, which differ only in a rotation. One of
// another password would hide that this one is wrong, and one of an earlier cluster names a log entry, which
// a member would wait for without end.
type tokenOwner struct{ cluster, newest, oldest string }

const (
	// hungFor is how long a member that gave no answer gets only promptTime to begin one.
	hungFor = 10 * time.Second
	// enrollingFor is longer than any observation that began before an instance was recorded.
	enrollingFor = time.Minute
)

func newSession() *session {
	return &session{
		conns: map[string]*grpc.ClientConn{}, hung: map[string]time.Time{}, added: map[string]time.Time{},
		tokens: map[tokenOwner]string{}, defragmented: map[string]int64{}, login: make(chan struct{}, 1),
	}
}

func newPool() *pool { return &pool{groups: map[model.GroupKey]*session{}} }

func (p *pool) session(group model.GroupKey) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.groups[group] == nil {
		p.groups[group] = newSession()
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
		s.closeAll()
		delete(p.groups, group)
	}
}

// Close closes every connection.
func (p *pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.groups {
		s.closeAll()
	}
	clear(p.groups)
	return nil
}

func (s *session) conn(id, endpoint string, dial func() (*grpc.ClientConn, error)) (*grpc.ClientConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn := s.conns[id]; conn != nil {
		if conn.Target() == target(endpoint) {
			return conn, nil
		}
		_ = conn.Close() // its port has changed
		delete(s.conns, id)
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

func (s *session) closeAll() { s.closeIf(func(string, *grpc.ClientConn) bool { return true }) }

func (s *session) tokenOf(owner tokenOwner) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tokens[owner]
}

func (s *session) setToken(token string, owner tokenOwner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[owner] = token
}

// keepTokensOf drops the tokens of any other cluster, since a later one may get the same ID.
func (s *session) keepTokensOf(cluster string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.tokens, func(owner tokenOwner, _ string) bool { return owner.cluster != cluster })
}

func (s *session) defragmentedAt(id string, revision int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.defragmented[id] == revision
}

func (s *session) setDefragmented(id string, revision int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.defragmented[id] = revision
}

func (s *session) hungLately(id string) bool { return s.within(s.hung, id, hungFor) }

func (s *session) setHung(id string, hung bool) { s.mark(s.hung, id, hung) }

// enrolling reports whether ebb has just added a member with this peer URL, which an observation
// under way may have no record of.
func (s *session) enrolling(url string) bool { return s.within(s.added, url, enrollingFor) }

func (s *session) enroll(url string) { s.mark(s.added, url, true) }

func (s *session) recorded(url string) { s.mark(s.added, url, false) }

// within forgets the marks that are older than the limit, and reports whether the key has one.
func (s *session) within(marks map[string]time.Time, key string, limit time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(marks, func(_ string, at time.Time) bool { return time.Since(at) > limit })
	return !marks[key].IsZero()
}

func (s *session) mark(marks map[string]time.Time, key string, set bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(marks, key); set {
		marks[key] = time.Now()
	}
}
