//go:build real && linux

package flavors_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
)

// tagOn returns a hash tag whose slot the node has.
func (c cache) tagOn(in api.Instance) string {
	return "{" + strings.Fields(strings.Trim(c.ask(in, "KEYS", "key*"), "[]"))[0] + "}"
}

func (c cache) fillLarge(prefix string, n int) {
	client, value := c.client(), strings.Repeat("x", 20_000)
	for i := range n {
		if err := client.Do(c.T.Context(), client.B().Set().Key(fmt.Sprint(prefix, i)).Value(value).Build()).Error(); err != nil {
			c.T.Fatal(err)
		}
	}
}

func (c cache) countKeys() (total int) {
	for _, in := range c.primaries() {
		var n int
		_, _ = fmt.Sscan(c.ask(in, "DBSIZE"), &n)
		total += n
	}
	return total
}

func TestValkeyMovesSlotsByTheirSizesAndEvictsNothing(t *testing.T) {
	onBothWith(t, 3, 0, "--maxmemory, 20mb, --maxmemory-policy, allkeys-lru", func(t *testing.T, c *custom) {
		leaver := c.nodes()[2]
		tag := c.tagOn(leaver)
		c.fillLarge("spread", 1050)
		c.fillLarge(tag, 450)
		c.ask(c.nodes()[0], "CONFIG", "SET", "maxmemory", "18mb")
		c.ask(c.nodes()[1], "CONFIG", "SET", "maxmemory", "18mb")
		c.Expect(3, "do not fit", "remove", leaver.Name, "--yes")

		t.Log("they fit if the taker of the large slot gets little else")
		c.ask(c.nodes()[0], "CONFIG", "SET", "maxmemory", "22mb")
		c.ask(c.nodes()[1], "CONFIG", "SET", "maxmemory", "22mb")
		c.Run("remove", leaver.Name, "--yes")
		if have := c.countKeys(); have != fewKeys+1500 {
			t.Fatalf("%d keys are left", have)
		}
	})
}

func TestAHugeRedisKeyIsRefusedByNameOrLeftWhereItIs(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "redis", 1, 0)
	c.found(`--cluster-node-timeout, "2000"`)
	const key = "foo" // in slot 12182, which a second shard would get
	c.ask(c.nodes()[0], "SETRANGE", key, "40000000", "x")
	c.Run("scale", "cache", "2")
	holder := c.nodes()[0]
	c.Expect(3, `"foo"`, "remove", holder.Name, "--yes")

	t.Log("the remedy works")
	for _, in := range c.nodes() {
		c.ask(in, "CONFIG", "SET", "cluster-node-timeout", "10000")
	}
	c.Run("remove", holder.Name, "--yes")
	if size := c.ask(c.nodes()[0], "STRLEN", key); size != "40000001" {
		t.Fatalf("its size is %s", size)
	}
	c.readBack()
}

func TestNoRedisSlotStaysOpenWhenAMoveCannotGoOn(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "redis", 2, 0)
	c.found(`--cluster-node-timeout, "2000"`)
	from, to := c.nodes()[0], c.nodes()[1]
	tag := c.tagOn(from)
	valkeytest.Fill(t, c.client(), tag, 10)
	c.ask(from, "SETRANGE", tag+"huge", "40000000", "x")
	slot := c.ask(from, "CLUSTER", "KEYSLOT", tag)

	// As a crash leaves it: one slot with keys on both sides and a huge one to go, and a taker that is full.
	c.KillController()
	for _, open := range []string{slot, "0", "1", "2"} {
		c.ask(to, "CLUSTER", "SETSLOT", open, "IMPORTING", c.ask(from, "CLUSTER", "MYID"))
		c.ask(from, "CLUSTER", "SETSLOT", open, "MIGRATING", c.ask(to, "CLUSTER", "MYID"))
	}
	c.ask(from, "MIGRATE", to.Address, fmt.Sprint(to.Ports["client"]), tag+"0", "0", "5000")
	c.ask(to, "CONFIG", "SET", "maxmemory", "1mb")
	c.Try("resume", "cache", "--yes", "--detach") // any command starts the controller
	c.Await("the slots to close", func() bool {
		return !slices.ContainsFunc(c.nodes(), func(in api.Instance) bool { return valkeytest.ShapeOf(c.ask(in, "CLUSTER", "NODES")).Open })
	})
	c.Await("the settings to be put back", func() bool {
		settings := c.ask(to, "CONFIG", "GET", "maxmemory", "cluster-node-timeout")
		return strings.Contains(settings, "maxmemory:1048576") && strings.Contains(settings, "timeout:2000")
	})
	c.readBack()
	valkeytest.ReadBack(t, c.client(), tag, 10)
}

func TestANewValkeyNodeHasTheFunctionsAccountsAndSettingsOfTheOthers(t *testing.T) {
	onBothWith(t, 2, 1, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		c.ask(c.primaries()[0], "FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('read', function(keys) return redis.call('GET', keys[1]) end)")
		for _, in := range c.nodes() {
			c.ask(in, "ACL", "SETUSER", "app", "on", ">secret", "~key*", "+@all", "(~other* +get)")
			c.ask(in, "CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
		}
		call := func() {
			t.Helper()
			app := valkeytest.Connect(t, valkey.ClientOption{InitAddress: []string{clientEndpoint(c.nodes()[0])}, Username: "app", Password: "secret"})
			for i := range fewKeys {
				key := fmt.Sprint("key", i)
				if value, err := app.Do(t.Context(), app.B().Fcall().Function("read").Numkeys(1).Key(key).Build()).ToString(); value != key {
					t.Fatalf("the call for %s gave %q, %v", key, value, err)
				}
			}
		}
		c.Run("scale", "cache", "4")
		call()
		for _, in := range c.nodes() {
			if policy := c.ask(in, "CONFIG", "GET", "maxmemory-policy"); !strings.Contains(policy, "allkeys-lfu") {
				t.Errorf("%s has %s", in.Name, policy)
			}
		}
		rolled(c.User, "cache")
		call()
	})
}
