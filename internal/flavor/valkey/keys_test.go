//go:build real

package valkey_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
)

// halfMoved returns two Redis primaries with the first slots open between them.
func halfMoved(t *testing.T, secure bool, args ...string) (c cluster, from, to *model.Instance) {
	t.Parallel()
	c = newCluster(t, "redis", 0, secure)
	c.Spec.Units[0].Command = append(c.Spec.Units[0].Command, args...)
	c.Grow(2)
	c.fill()
	from, to = c.Members[0], c.Members[1]
	for slot := range 10 {
		c.ask(to, "CLUSTER", "SETSLOT", fmt.Sprint(slot), "IMPORTING", from.Member)
		c.ask(from, "CLUSTER", "SETSLOT", fmt.Sprint(slot), "MIGRATING", to.Member)
	}
	return c, from, to
}

func (c cluster) failedChore() (err error) {
	c.Until("await a failure", func() error {
		if err = c.Flavor.(model.Tender).Tend(c.T.Context(), c.Cluster()); err == nil || !strings.Contains(err.Error(), "MIGRATE failed") {
			return fmt.Errorf("the chore gave %w", err)
		}
		return nil
	})
	return err
}

func TestATakerThatIsFullStillClaimsTheSlotsWhoseKeysItHas(t *testing.T) {
	c, from, to := halfMoved(t, false)
	for slot := range 10 {
		for key := range strings.FieldsSeq(strings.Trim(c.ask(from, "CLUSTER", "GETKEYSINSLOT", fmt.Sprint(slot), "100"), "[]")) {
			c.ask(from, "MIGRATE", to.Address, fmt.Sprint(to.Ports["client"]), key, "0", "5000")
		}
	}
	c.ask(to, "CONFIG", "SET", "maxmemory", "1")
	c.Until("finish the move", func() error { return c.Flavor.(model.Tender).Tend(t.Context(), c.Cluster()) })
	if table := c.ask(to, "CLUSTER", "NODES"); strings.Contains(table, "[") {
		t.Fatalf("a slot is open:\n%s", table)
	}
	c.ask(to, "CONFIG", "SET", "maxmemory", "0") // a cluster with a full node does not settle
	c.Settle()
	c.verify()
}

// Each MIGRATE to a taker that hangs would stop the giver until it timed out.
func TestNoMigrateFollowsOneThatHasFailed(t *testing.T) {
	c, from, to := halfMoved(t, false)
	c.ask(to, "CONFIG", "SET", "maxmemory", "1")
	c.ask(from, "CONFIG", "RESETSTAT")
	err := c.failedChore()
	if stats := c.ask(from, "INFO", "commandstats"); !strings.Contains(stats, "cmdstat_migrate:calls=1,") {
		t.Errorf("after %v, the giver counts:\n%s", err, stats)
	}
}

func TestAServerWithoutMigrateDoesNotEchoThePassword(t *testing.T) {
	c, _, _ := halfMoved(t, true, "--rename-command", "MIGRATE", "elsewhere")
	if err := c.failedChore(); strings.Contains(err.Error(), flavortest.Password[:4]) || !strings.Contains(err.Error(), "unknown command") {
		t.Error(err)
	}
}

// tapped shows what is about to be sent.
type tapped struct {
	net.Conn
	tap func([]byte)
}

func (c tapped) Write(data []byte) (int, error) {
	c.tap(data)
	return c.Conn.Write(data)
}

func TestTwoDrainsDoNotMoveTheSameSlotsToDifferentTakers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "redis", 0, false)
	c.Grow(3)
	c.fill()
	first, second := c.Members[2], c.Members[0]
	first.Phase, c.Spec.Size = model.Draining, 2
	early := c.Cluster()
	second.Phase = model.Draining
	late := c.Cluster()

	// The first drain has chosen the second leaver as its taker when the second drain comes.
	overtake := sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, _ = c.Flavor.(model.Drainer).Drain(ctx, late, second.Info()) // it may have to wait for its turn
	})
	early.Dial = func(ctx context.Context, in *model.InstanceInfo, port int) (net.Conn, error) {
		conn, err := late.Dial(ctx, in, port)
		return tapped{conn, func(data []byte) {
			if bytes.Contains(data, []byte("IMPORTING")) {
				overtake()
			}
		}}, err
	}
	if _, err := c.Flavor.(model.Drainer).Drain(t.Context(), early, first.Info()); err != nil {
		t.Error(err)
	}
	c.Spec.Size = 1
	c.Remove(first, model.ForShrink)
	c.Remove(second, model.ForShrink)
	c.verify()
}
