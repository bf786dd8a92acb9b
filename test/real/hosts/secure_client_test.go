//go:build real && linux

package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

const requestTimeout = 5 * time.Second

// session is a new client of a cluster.
type session struct {
	put   func(ctx context.Context, key string) error
	has   func(ctx context.Context, key string) (bool, error)
	close func()
}

type opener func(ebbtest.Login) (session, error)

func openEtcd(login ebbtest.Login) (session, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: login.Endpoints, TLS: login.TLS, Username: login.User, Password: login.Password, DialTimeout: requestTimeout, Logger: zap.NewNop(),
	})
	return session{
		put: func(ctx context.Context, key string) error {
			_, err := client.Put(ctx, key, key)
			return err
		},
		has: func(ctx context.Context, key string) (bool, error) {
			got, err := client.Get(ctx, key, clientv3.WithCountOnly())
			return err == nil && got.Count == 1, err
		},
		close: func() { client.Close() },
	}, err
}

func openValkey(login ebbtest.Login) (session, error) {
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: slices.Clone(login.Endpoints), TLSConfig: login.TLS, Username: login.User, Password: login.Password,
		DisableCache: true, DisableRetry: true, PipelineMultiplex: -1, Dialer: net.Dialer{Timeout: requestTimeout},
	})
	return session{
		put: func(ctx context.Context, key string) error {
			return client.Do(ctx, client.B().Set().Key(key).Value(key).Build()).Error()
		},
		has: func(ctx context.Context, key string) (bool, error) {
			value, err := client.Do(ctx, client.B().Get().Key(key).Build()).ToString()
			if valkey.IsValkeyNil(err) {
				return false, nil
			}
			return value == key, err
		},
		close: func() { client.Close() },
	}, err
}

// write connects anew, and writes keys until one fails. It returns how many were acknowledged.
func (open opener) write(login ebbtest.Login, keys ...string) (int, error) {
	s, err := open(login)
	if err != nil {
		return 0, err
	}
	defer s.close()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	for i, key := range keys {
		if err := s.put(ctx, key); err != nil {
			return i, err
		}
	}
	return len(keys), nil
}

// visitor asks ebb for a login, connects and writes, again and again. An open connection would hide a
// certificate that has expired.
type visitor struct {
	u     *ebbtest.User
	group string
	open  opener
	stop  func()

	mu       sync.Mutex
	acked    []string
	failures []error
}

func startVisitor(t *testing.T, u *ebbtest.User, group string, open opener) *visitor {
	v := &visitor{u: u, group: group, open: open}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for round := 0; ctx.Err() == nil; round++ {
			login, err := u.Connect(group)
			if err != nil {
				continue // the controller has just been killed
			}
			keys := make([]string, 10)
			for i := range keys {
				keys[i] = fmt.Sprint("key-", round, "-", i)
			}
			n, err := open.write(login, keys...)
			v.mu.Lock()
			if v.acked = append(v.acked, keys[:n]...); err != nil {
				v.failures = append(v.failures, err)
			}
			v.mu.Unlock()
			time.Sleep(200 * time.Millisecond)
		}
	})
	v.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(v.stop)
	return v
}

// failed returns the failures since it was last asked.
func (v *visitor) failed() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	err := errors.Join(v.failures...)
	v.failures = nil
	return err
}

// readBack demands that a new client finds every write that was acknowledged. It follows stop.
func (v *visitor) readBack(t *testing.T) {
	t.Helper()
	if len(v.acked) == 0 {
		t.Fatalf("no write was acknowledged: %v", v.failed())
	}
	testbed.Until(t, func() error {
		login, err := v.u.Connect(v.group)
		if err != nil {
			return err
		}
		s, err := v.open(login)
		if err != nil {
			return err
		}
		defer s.close()
		for _, key := range v.acked {
			ctx, cancel := context.WithTimeout(t.Context(), requestTimeout)
			found, err := s.has(ctx, key)
			if cancel(); err != nil {
				return err
			} else if !found {
				t.Fatalf("%s was acknowledged, and is lost", key)
			}
		}
		return nil
	})
	t.Logf("%d acknowledged writes read back", len(v.acked))
}
