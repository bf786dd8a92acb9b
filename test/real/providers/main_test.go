//go:build real

// Package providers tests the binary end to end on Docker, OpenTofu, Kubernetes and systemd.
package providers

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// TestMain lets more tests run at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	ebbtest.Main(m)
}

// isolated is testbed.Isolate for tests that run side by side. The copy of the test that runs the body
// is alone in its process, and changes its environment.
func isolated(t *testing.T, body func(*testing.T)) {
	if os.Getppid() != 1 {
		t.Parallel()
	}
	testbed.Isolate(t, body)
}

func example(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile("../../../examples/" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}

// withEtcd repeats a use of one member until it succeeds.
func withEtcd(t *testing.T, endpoint string, use func(context.Context, *clientv3.Client) error) {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	testbed.Until(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		return use(ctx, client)
	})
}

// ledger writes to an etcd cluster between changes, and checks each member for all that was written.
type ledger struct {
	t    *testing.T
	keys int
}

func (l *ledger) check(endpoints []string, members int) {
	l.t.Helper()
	want(l.t, "endpoints", len(endpoints), members)
	for _, endpoint := range endpoints {
		withEtcd(l.t, endpoint, func(ctx context.Context, c *clientv3.Client) error {
			listed, err := c.MemberList(ctx)
			if err != nil {
				return err
			}
			found, err := c.Get(ctx, "ledger/", clientv3.WithPrefix(), clientv3.WithCountOnly())
			if err == nil {
				want(l.t, "members at "+endpoint, len(listed.Members), members)
				want(l.t, "keys at "+endpoint, int(found.Count), l.keys)
			}
			return err
		})
	}
	for range 20 {
		l.keys++
		withEtcd(l.t, endpoints[0], func(ctx context.Context, c *clientv3.Client) error {
			_, err := c.Put(ctx, fmt.Sprint("ledger/", l.keys), "kept")
			return err
		})
	}
}

func clientEndpoints(u *ebbtest.User, group string) (endpoints []string) {
	for _, in := range u.Group(group).Instances {
		endpoints = append(endpoints, fmt.Sprint(in.Address, ":", in.Ports["client"]))
	}
	return endpoints
}

func count(text string) int { return len(strings.Fields(text)) }
