//go:build real

package valkey_test

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

// shard returns a primary and its replica.
func (c cluster) shard() (primary, replica *model.Instance) {
	primary = c.Members[slices.IndexFunc(c.Members, c.isPrimary)]
	replicas := c.ask(primary, "CLUSTER", "REPLICAS", primary.Member)
	return primary, c.Members[slices.IndexFunc(c.Members, func(in *model.Instance) bool { return strings.HasPrefix(replicas, "["+in.Member) })]
}

func (c cluster) epoch(in *model.Instance) int {
	epoch, _ := strconv.Atoi(regexp.MustCompile(`cluster_my_epoch:(\d+)`).FindStringSubmatch(c.ask(in, "CLUSTER", "INFO"))[1])
	return epoch
}

func TestAShardFailsOverThreeTimesInARow(t *testing.T) {
	onBoth(t, func(t *testing.T, server string) {
		c := newCluster(t, server, 1, false)
		c.Grow(6)
		c.fill()
		from, to := c.shard()
		for round := range 3 {
			before := c.epoch(from)
			c.Call(model.OpQuiesce, from, c.Flavor.(model.Quiescer).Quiesce)
			c.Settle()
			if after := c.epoch(to); !c.isPrimary(to) || after <= before {
				t.Fatalf("%s has taken over: %t. Its epoch is %d, and was to be above %d", to.Name, c.isPrimary(to), after, before)
			}
			// A replica that takes over and is demoted again loses the writes that it acknowledged in between.
			if won := strings.Count(c.Log(to.Name), "Failover election won"); won != 1+round/2 {
				t.Fatalf("in failover %d, %s has taken over %d times", 1+round, to.Name, won)
			}
			from, to = to, from
		}
		c.verify()
	})
}

func TestAReplicaThatTookOverWithTheVotesOfAnEarlierElectionIsMadeKnown(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "redis", 1, false)
	c.Grow(6)
	c.fill()
	first, second := c.shard()
	c.ask(second, "CONFIG", "SET", "cluster-node-timeout", "60000") // for how long its votes last
	for _, next := range []*model.Instance{second, first} {
		c.ask(next, "CLUSTER", "FAILOVER")
		c.Until("fail over", func() error {
			if !c.isPrimary(next) {
				return errors.New(next.Name + " is a replica")
			}
			return nil
		})
		c.Settle()
	}
	lost := c.epoch(first)
	c.Kill(first)
	c.Until("await the takeover", func() error {
		if !c.isPrimary(second) {
			return errors.New(second.Name + " is a replica")
		}
		return nil
	})
	if own := c.epoch(second); own >= lost {
		t.Fatalf("this server took over with epoch %d, after %d, so the test no longer reaches its case", own, lost)
	}
	c.Settle(first)
	c.Start(first)
	c.Settle()
	if !c.isPrimary(second) {
		t.Errorf("%s has given its slots back to %s, and lost what was written meanwhile", second.Name, first.Name)
	}
	c.verify()
}
