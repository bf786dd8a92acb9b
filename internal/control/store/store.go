// Package store keeps ebb's records in etcd: embedded and without a port, embedded across several
// controllers, or external. Only the elected controller writes records, through a Term.
package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// Format is the version of the records that this binary writes. It reads no newer one.
const Format = 2

// The layout of the keys. Everything under keptPrefix is in a backup.
const (
	rootPrefix       = "/ebb/"
	formatKey        = rootPrefix + "format"
	leaderKey        = rootPrefix + "leader"
	successorKey     = rootPrefix + "heir"
	controllerPrefix = rootPrefix + "controller/"
	journalPrefix    = rootPrefix + "journal/"
	keptPrefix       = rootPrefix + "kept/"
	recordPrefix     = keptPrefix + "record/"
	blobPrefix       = keptPrefix + "blob/"
	partPrefix       = keptPrefix + "part/"
	settingPrefix    = keptPrefix + "setting/"
)

// requestTimeout bounds one request to etcd.
const requestTimeout = 30 * time.Second

// Options say where the store is.
type Options struct {
	// Dir holds the embedded store. Whoever opens it must hold the lock on ebb's home.
	Dir string
	// Name tells this controller's member from the others.
	Name string
	// Fatal is called if the embedded store cannot go on. It must end the process.
	Fatal func(error)
	// Peer, if set, lets the embedded store span controllers.
	Peer *Peer
	// Endpoints, if set, are those of an external etcd, which takes the place of the embedded one.
	Endpoints []string
	TLS       *tls.Config
	// Learned is told the endpoints whenever that store's members change.
	Learned func(endpoints []string)
}

// Store is an open store.
type Store struct {
	client *clientv3.Client
	// embedded is nil if the store is external.
	embedded *embed.Etcd
	dir      string
	// shared says that other controllers may use the store, so that leading needs a lease.
	shared  bool
	limits  limits
	learned func([]string)
	// direct says that an external store has been reached at an address that it advertises.
	direct    bool
	following sync.Mutex
	upkeep    upkeep
	// headroomAt is the size of the database when room was last allocated beyond it.
	headroomAt atomic.Int64
}

// limits are those of one transaction.
type limits struct{ ops, bytes int }

// Open starts or connects to the store, and refuses one of a newer format. It returns once the store
// answers, so without a quorum it waits until ctx ends.
func Open(ctx context.Context, opts Options) (s *Store, err error) {
	if len(opts.Endpoints) > 0 {
		s = &Store{shared: true, learned: opts.Learned, limits: limits{ops: 120, bytes: 1 << 20}} // within etcd's defaults
		s.client, err = clientv3.New(clientv3.Config{
			Endpoints: opts.Endpoints, TLS: opts.TLS, Logger: zap.NewNop(), DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 2 * time.Second,
		})
	} else {
		s, err = openEmbedded(ctx, opts)
	}
	if err != nil {
		return nil, err
	}
	if err := s.checkFormat(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) checkFormat(ctx context.Context) error {
	if s.voteless() {
		return nil // it can ask nothing yet, and the check is made again when it leads
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	resp, err := s.client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(formatKey), "=", 0)).
		Then(clientv3.OpPut(formatKey, strconv.Itoa(Format))).Else(clientv3.OpGet(formatKey)).Commit()
	if err != nil {
		return fmt.Errorf("the store does not answer: %w", err)
	}
	if resp.Succeeded {
		return nil
	}
	return readable(string(resp.Responses[0].GetResponseRange().Kvs[0].Value))
}

// ErrNewer marks state that a later ebb has written.
var ErrNewer = errors.New("upgrade ebb; nothing was changed")

func readable(format string) error {
	if n, err := strconv.Atoi(format); err != nil || n > Format {
		return fmt.Errorf("the state has format %.20s, and this ebb reads up to format %d: %w", format, Format, ErrNewer)
	}
	return nil
}

// Shared reports whether other controllers may use the store.
func (s *Store) Shared() bool { return s.shared }

// MaxSpec returns the size of the largest group spec that can be stored. A record holds several.
func (s *Store) MaxSpec() int { return s.limits.bytes / 4 }

// Stopped closes if the embedded store stops by itself, as it does when it is removed.
func (s *Store) Stopped() <-chan struct{} {
	if s.embedded == nil {
		return nil
	}
	return s.embedded.Server.StopNotify()
}

// Close stops the store.
func (s *Store) Close() {
	s.upkeep.stop()
	_ = s.client.Close() // it reports only that its context has ended
	if s.embedded != nil {
		// A member that leads the store tries to hand that over, in vain if the others are stopping too.
		defer time.AfterFunc(time.Second, s.embedded.Server.HardStop).Stop()
		s.embedded.Close()
	}
}

// Settings returns the values of the settings whose names begin with prefix. Settings are the
// controllers' own, such as tokens, and any of them may read and write them.
func (s *Store) Settings(ctx context.Context, prefix string) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := s.client.Get(ctx, settingPrefix+prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	values := make([][]byte, len(resp.Kvs))
	for i, kv := range resp.Kvs {
		values[i] = kv.Value
	}
	return values, nil
}

// Setting returns the value of a setting, or nil.
func (s *Store) Setting(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := s.client.Get(ctx, settingPrefix+name)
	if err != nil || len(resp.Kvs) == 0 {
		return nil, err
	}
	return resp.Kvs[0].Value, nil
}

// PutIfAbsent stores a setting unless it exists, and returns the value that stands.
func (s *Store) PutIfAbsent(ctx context.Context, name string, value []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := settingPrefix + name
	resp, err := s.client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, string(value))).Else(clientv3.OpGet(key)).Commit()
	if err != nil || resp.Succeeded {
		return value, err
	}
	return resp.Responses[0].GetResponseRange().Kvs[0].Value, nil
}

// Unset removes a setting, and reports whether it existed.
func (s *Store) Unset(ctx context.Context, name string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := s.client.Delete(ctx, settingPrefix+name)
	return err == nil && resp.Deleted > 0, err
}

// scan visits the keys under a prefix in order, all as they stood at one moment.
func (s *Store) scan(ctx context.Context, prefix string, visit func(key string, value []byte) error) error {
	defer s.upkeep.reading()()
	from, end, revision := prefix, clientv3.GetPrefixRangeEnd(prefix), int64(0)
	// Each page costs a walk over all keys that are left, so pages are large.
	for page := int64(20_000); ; {
		pageCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		resp, err := s.client.Get(pageCtx, from, clientv3.WithRange(end), clientv3.WithLimit(page), clientv3.WithRev(revision))
		cancel()
		if err != nil {
			return fmt.Errorf("cannot read the store: %w", err)
		}
		for _, kv := range resp.Kvs {
			if err := visit(string(kv.Key), kv.Value); err != nil {
				return err
			}
		}
		if !resp.More {
			return nil
		}
		if from = string(resp.Kvs[len(resp.Kvs)-1].Key) + "\x00"; revision == 0 {
			revision = resp.Header.Revision
		}
	}
}
