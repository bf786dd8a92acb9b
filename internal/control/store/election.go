package store

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	leaseTTL = 2 * time.Second
	// leaseMargin is how long before its end a lease counts as in doubt.
	leaseMargin = 200 * time.Millisecond
	renewEvery  = 300 * time.Millisecond
)

// ErrDeposed says that this controller no longer leads, or cannot be sure that it does.
var ErrDeposed = errors.New("this controller no longer leads")

// Controller is one running controller, as the others see it.
type Controller struct {
	// Name is the same for each start from one home.
	Name string `json:"name"`
	// Address is where its API listens for other machines, if it does.
	Address string `json:"address,omitempty"`
	// Instances are the IDs of the instances that it runs in.
	Instances []string `json:"instances,omitempty"`
	Version   string   `json:"version,omitempty"`
}

// Session is a controller's presence in the store. It lasts while its lease is certain.
type Session struct {
	store *Store
	me    Controller
	lease clientv3.LeaseID
	// renewed is when the last renewal that succeeded was sent.
	renewed atomic.Pointer[time.Time]
	ctx     context.Context
	end     context.CancelCauseFunc
}

// OpenSession begins a session. With a store of its own a controller needs no lease: the lock on its
// home keeps others away.
func (s *Store) OpenSession(ctx context.Context, me Controller) (*Session, error) {
	session := &Session{store: s, me: me}
	session.ctx, session.end = context.WithCancelCause(ctx)
	if !s.shared {
		return session, nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTTL)
	defer cancel()
	sent := time.Now()
	lease, err := s.client.Grant(ctx, int64(leaseTTL/time.Second))
	if err == nil {
		session.lease = lease.ID
		_, err = s.client.Put(ctx, controllerPrefix+me.Name, session.card(), clientv3.WithLease(lease.ID))
	}
	if err != nil {
		session.end(err)
		return nil, err
	}
	session.renewed.Store(&sent)
	go session.renew()
	return session, nil
}

func (s *Session) card() string {
	card, _ := json.Marshal(s.me) // strings only
	return string(card)
}

func (s *Session) renew() {
	tick := time.NewTicker(renewEvery)
	defer tick.Stop()
	for s.certain() {
		select {
		case <-s.ctx.Done():
			return
		case <-tick.C:
		}
		sent := time.Now()
		ctx, cancel := context.WithTimeout(s.ctx, 2*renewEvery)
		if _, err := s.store.client.KeepAliveOnce(ctx, s.lease); err == nil && s.certain() {
			s.renewed.Store(&sent)
		}
		_ = s.store.FollowMembers(ctx) // the next renewal tries again
		cancel()
	}
}

// certain reports whether the lease is sure to hold, and ends the session if not. It reads both
// clocks, because the steady one stands still while the machine sleeps.
func (s *Session) certain() bool {
	if renewed := s.renewed.Load(); renewed != nil {
		if max(time.Since(*renewed), time.Now().Round(0).Sub(renewed.Round(0))) > leaseTTL-leaseMargin {
			s.end(ErrDeposed)
		}
	}
	return s.ctx.Err() == nil
}

// Context ends with the session.
func (s *Session) Context() context.Context { return s.ctx }

// Close ends the session, so that another controller can lead at once.
func (s *Session) Close() {
	s.end(ErrDeposed)
	if s.lease != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), renewEvery)
		defer cancel()
		_, _ = s.store.client.Revoke(ctx, s.lease) // otherwise it runs out
	}
}

// Campaign returns once this controller leads. Until then it tells follow who does: nil for nobody.
func (s *Session) Campaign(follow func(*Controller)) (*Term, error) {
	client := s.store.client
	for {
		resp, err := client.Txn(s.ctx).Then(clientv3.OpGet(leaderKey), clientv3.OpGet(successorKey)).Commit()
		if err != nil {
			return nil, err
		}
		leaders, successors := resp.Responses[0].GetResponseRange().Kvs, resp.Responses[1].GetResponseRange().Kvs
		var leader *Controller
		var held int64
		if len(leaders) > 0 {
			leader, held = &Controller{}, leaders[0].CreateRevision
			if err := json.Unmarshal(leaders[0].Value, leader); err != nil {
				return nil, err
			}
		}
		unleased := len(leaders) > 0 && leaders[0].Lease == 0 // left from when the store had one controller
		if !s.store.shared || unleased || leader == nil && (len(successors) == 0 || string(successors[0].Value) == s.me.Name) {
			if term, err := s.claim(held); term != nil || err != nil {
				return term, err
			}
			continue
		}
		// A key in its own name is from before a restart, or is a copy's of this home. It is waited out too.
		if leader != nil && leader.Name == s.me.Name {
			leader = nil
		}
		follow(leader)
		if err := s.awaitChange(resp.Header.Revision); err != nil {
			return nil, err
		}
	}
}

// claim takes the lead if its key is still as it was seen. The key's creation is the epoch.
func (s *Session) claim(held int64) (*Term, error) {
	client := s.store.client
	if held != 0 {
		_, err := client.Txn(s.ctx).If(clientv3.Compare(clientv3.CreateRevision(leaderKey), "=", held)).Then(clientv3.OpDelete(leaderKey)).Commit()
		return nil, err
	}
	resp, err := client.Txn(s.ctx).If(clientv3.Compare(clientv3.CreateRevision(leaderKey), "=", 0)).
		Then(clientv3.OpPut(leaderKey, s.card(), clientv3.WithLease(s.lease)), clientv3.OpDelete(successorKey)).Commit()
	if err != nil || !resp.Succeeded {
		return nil, err
	}
	term := &Term{store: s.store, session: s, Epoch: resp.Header.Revision}
	return term, s.store.checkFormat(s.ctx)
}

// awaitChange returns once the leader or the successor may have changed.
func (s *Session) awaitChange(since int64) error {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	select {
	case <-s.store.client.Watch(ctx, leaderKey, clientv3.WithRev(since+1)):
	case <-s.store.client.Watch(ctx, successorKey, clientv3.WithRev(since+1)):
	case <-ctx.Done():
	}
	return context.Cause(s.ctx)
}

// Controllers returns those that attend a shared store now.
func (s *Store) Controllers(ctx context.Context) ([]Controller, error) {
	var all []Controller
	err := s.scan(ctx, controllerPrefix, func(_ string, value []byte) error {
		all = append(all, Controller{})
		return json.Unmarshal(value, &all[len(all)-1])
	})
	return all, err
}

// Term is one controller's time as the leader. Each of its writes lands only while it lasts.
type Term struct {
	store   *Store
	session *Session
	// Epoch grows from each term to the next.
	Epoch int64
}

// Certain reports whether this controller is sure to lead now.
func (t *Term) Certain() bool { return t.session.certain() }

// Context ends with the term.
func (t *Term) Context() context.Context { return t.session.ctx }

// TransferLeadership ends the term, and keeps the lead free for one controller for the length of a lease.
func (t *Term) TransferLeadership(ctx context.Context, successor string) error {
	defer t.session.end(ErrDeposed)
	lease, err := t.store.client.Grant(ctx, int64(leaseTTL/time.Second))
	if err == nil {
		_, err = t.fenced(ctx, clientv3.OpDelete(leaderKey), clientv3.OpPut(successorKey, successor, clientv3.WithLease(lease.ID)))
	}
	return err
}

// fenced runs one transaction if this term is still the present one.
func (t *Term) fenced(ctx context.Context, ops ...clientv3.Op) (revision int64, err error) {
	if !t.Certain() {
		return 0, ErrDeposed
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer context.AfterFunc(t.session.ctx, cancel)()
	resp, err := t.store.client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(leaderKey), "=", t.Epoch)).Then(ops...).Commit()
	switch {
	case err != nil:
		return 0, err
	case !resp.Succeeded:
		t.session.end(ErrDeposed)
		return 0, ErrDeposed
	}
	return resp.Header.Revision, nil
}
