//go:build real

package valkey_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	client "github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
)

const keys = 20_000

func TestMain(m *testing.M) {
	flavortest.Overlap()
	m.Run()
}

// cluster is a rig that can also reach its nodes as a client.
type cluster struct {
	*flavortest.Rig
	settings *valkey.Settings
}

// newCluster runs "valkey" or "redis".
func newCluster(t *testing.T, server string, replicas int, secure bool) cluster {
	command := []string{flavortest.Find(t, server, server+"-server")}
	spec := &model.GroupSpec{Dir: t.TempDir(), Units: []model.UnitSpec{{Name: server, Command: command}}}
	settings := &valkey.Settings{Replicas: replicas}
	if secure {
		settings.TLS, settings.Auth = flavortest.Secure(t, spec.Dir)
		settings.Auth.User = "ebb"
	}
	return cluster{flavortest.New(t, settings, spec), settings}
}

func (c cluster) connect(in *model.Instance, single bool) client.Client {
	option := client.ClientOption{InitAddress: []string{layout.Endpoint(in.Info(), "client")}, ForceSingleClient: single}
	if c.settings.TLS != nil {
		config, err := c.settings.TLS.Config(c.Cluster(), in.Info())
		if err != nil {
			c.T.Fatal(err)
		}
		option.TLSConfig, option.Password = config, flavortest.Password
	}
	return valkeytest.Connect(c.T, option)
}

func (c cluster) ask(in *model.Instance, words ...string) string {
	c.T.Helper()
	node := c.connect(in, true)
	defer node.Close()
	return valkeytest.Ask(c.T, node, words...)
}

func (c cluster) fill() {
	all := c.connect(c.Members[0], false)
	defer all.Close()
	valkeytest.Fill(c.T, all, "key", keys)
}

func (c cluster) verify() {
	c.T.Helper()
	for _, in := range c.Members {
		if err := valkeytest.ShapeOf(c.ask(in, "CLUSTER", "NODES")).Even(len(c.Members)/(c.settings.Replicas+1), c.settings.Replicas); err != nil {
			c.T.Fatalf("by the word of %s, %v", in.Name, err)
		}
	}
	all := c.connect(c.Members[0], false)
	defer all.Close()
	valkeytest.ReadBack(c.T, all, "key", keys)
}

func onBoth(t *testing.T, test func(t *testing.T, server string)) {
	t.Parallel()
	for _, server := range []string{"valkey", "redis"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func TestConformanceWithTLSAndAuth(t *testing.T) {
	onBoth(t, func(t *testing.T, server string) {
		c := newCluster(t, server, 1, true)
		flavortest.Run(t, flavortest.Program{
			Size: 6, Step: 2,
			Rig:    func(*testing.T) *flavortest.Rig { return c.Rig },
			Write:  func(*flavortest.Rig) { c.fill() },
			Verify: func(*flavortest.Rig) { c.verify() },
		})
		if command := c.Unit(c.Members[0]).Command; strings.Contains(fmt.Sprint(command), "open") {
			t.Errorf("the password is in %q", command)
		}
	})
}

func TestAMoveIsFinishedFromEachPointOfInterruption(t *testing.T) {
	onBoth(t, func(t *testing.T, server string) {
		c := newCluster(t, server, 0, false)
		c.Grow(3)
		c.fill()
		from, to := c.Members[0], c.Members[1] // the founder keeps the lowest slots
		for done := 1; done <= 5; done++ {
			slot := fmt.Sprint(done)
			names := strings.Fields(strings.Trim(c.ask(from, "CLUSTER", "GETKEYSINSLOT", slot, "100"), "[]"))
			migrate := func(options ...string) {
				for _, key := range names {
					c.ask(from, append([]string{"MIGRATE", to.Address, fmt.Sprint(to.Ports["client"]), key, "0", "5000"}, options...)...)
				}
			}
			for _, step := range []func(){
				func() { c.ask(to, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.Member) },
				func() { c.ask(from, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.Member) },
				func() { migrate("COPY") },
				func() { migrate("REPLACE") },
				func() { c.ask(to, "CLUSTER", "SETSLOT", slot, "NODE", to.Member) },
			}[:done] {
				step()
			}
			// Valkey's giver closes the slot by itself once the taker claims it.
			if view := c.View(); done < 5 && (view.Settled || view.Chore == "") {
				t.Fatalf("after %d steps of a move, the view is %+v", done, view)
			}
			c.Settle()
			c.verify()
		}
	})
}

func TestAMoveIsFinishedAfterEitherEndHasFailedOver(t *testing.T) {
	onBoth(t, func(t *testing.T, server string) {
		c := newCluster(t, server, 1, false)
		c.Grow(4)
		c.fill()
		for end := range 2 {
			var primaries []*model.Instance // the giver first
			slot := fmt.Sprint(100 + end)
			for _, in := range c.Members {
				if c.isPrimary(in) {
					primaries = append(primaries, in)
				}
			}
			if c.ask(primaries[0], "CLUSTER", "COUNTKEYSINSLOT", slot) == "0" {
				slices.Reverse(primaries)
			}
			from, to := primaries[0], primaries[1]
			c.ask(to, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.Member)
			c.ask(from, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.Member)
			key := strings.Trim(c.ask(from, "CLUSTER", "GETKEYSINSLOT", slot, "1"), "[]")
			c.ask(from, "MIGRATE", to.Address, fmt.Sprint(to.Ports["client"]), key, "0", "5000")

			replicas := c.ask(from, "CLUSTER", "REPLICAS", primaries[end].Member)
			successor := c.Members[slices.IndexFunc(c.Members, func(in *model.Instance) bool { return strings.HasPrefix(replicas, "["+in.Member) })]
			c.Until("await the replica", func() error { return c.caughtUp(successor, primaries[end]) })
			c.ask(successor, "CLUSTER", "FAILOVER", "TAKEOVER")
			c.Until("fail over", func() error {
				if valkeytest.ShapeOf(c.ask(primaries[1-end], "CLUSTER", "NODES")).Replicas[successor.Member] == 0 {
					return errors.New("the other end has not heard of it")
				}
				return nil
			})
			c.Settle()
			c.verify()
		}
	})
}

func (c cluster) caughtUp(replica, primary *model.Instance) error {
	if have, want := c.ask(replica, "DBSIZE"), c.ask(primary, "DBSIZE"); have != want {
		return fmt.Errorf("it has %s of %s keys", have, want)
	}
	return nil
}

func (c cluster) isPrimary(in *model.Instance) bool {
	return strings.Contains(c.ask(in, "INFO", "replication"), "role:master")
}

func TestWithoutReplicas(t *testing.T) {
	onBoth(t, func(t *testing.T, server string) {
		c := newCluster(t, server, 0, false)
		c.Grow(3)
		c.fill()
		refusal := func(in *model.Instance, want string) {
			t.Helper()
			var refused *model.RefusedError
			if err := c.Flavor.CanLeave(t.Context(), c.Cluster(), in.Info()); !errors.As(err, &refused) || !strings.Contains(refused.Reason, want) {
				t.Fatalf("CanLeave gave %v, want a refusal with %q", err, want)
			}
		}

		t.Log("keys that do not fit stay")
		c.ask(c.Members[0], "CONFIG", "SET", "maxmemory", "1mb")
		refusal(c.Members[2], "do not fit")
		c.ask(c.Members[0], "CONFIG", "SET", "maxmemory", "0")

		t.Log("the only copy stays")
		c.Stop(c.Members[2])
		refusal(c.Members[2], "only copy")
		if left, err := c.Flavor.(model.Drainer).Drain(t.Context(), c.Cluster(), c.Members[2].Info()); err == nil {
			t.Fatalf("the drain of a dead primary left %d", left)
		}
		if c.Flavor.Leave(t.Context(), c.Cluster(), c.Members[2].Info()) == nil {
			t.Fatal("a dead primary was forgotten")
		}
		c.Start(c.Members[2])
		c.Settle()
		c.verify()

		t.Log("a primary restarts with nobody to fail over to")
		c.Restart(c.Members[1])
		c.verify()

		t.Log("an emptied node gets its share back")
		c.Drain(c.Members[2], model.ForShrink)
		c.Undrain(c.Members[2])
		c.verify()

		t.Log("a newcomer takes a whole shard over")
		c.Replace(c.Members[0])
		c.verify()

		t.Log("the number of replicas changes")
		c.settings.Replicas = 2
		c.Open(c.settings)
		c.Settle()
		c.verify()
		c.settings.Replicas = 0
		c.Open(c.settings)
		c.Settle()
		c.verify()
	})
}

func TestAWrongPasswordIsNotTakenForAnOutage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "valkey", 0, true)
	c.Grow(1)
	c.Open(&valkey.Settings{TLS: c.settings.TLS})
	if view := c.View(); view.Available || !view.Members[c.Members[0].ID].Unknown || !strings.Contains(view.Reason, "cannot log in") {
		t.Errorf("the view is %+v", view)
	}
}

func TestAPrimaryThatIsSlowToAnswerDoesNotStopWithoutAFailover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "valkey", 1, false)
	c.Grow(2)
	primary := c.Members[slices.IndexFunc(c.Members, c.isPrimary)]
	primary.Phase, primary.Reason = model.Restarting, model.ForRestart
	c.Signal(primary, syscall.SIGSTOP)
	var pending *model.PendingError
	if err := c.Flavor.(model.Quiescer).Quiesce(t.Context(), c.Cluster(), primary.Info()); !errors.As(err, &pending) {
		t.Errorf("with the primary silent, Quiesce gave %v", err)
	}
	c.Kill(primary)
	if err := c.Flavor.(model.Quiescer).Quiesce(t.Context(), c.Cluster(), primary.Info()); err != nil {
		t.Errorf("with the primary dead, Quiesce gave %v", err)
	}
}
