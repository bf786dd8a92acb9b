//go:build real

// Package valkey_test measures how fast the valkey flavor empties a primary, beside valkey-cli and redis-cli.
package valkey_test

import (
	"os/exec"
	"testing"
	"time"

	client "github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
)

const keys = 1_000_000

// BenchmarkEmptyOneOfFourPrimaries runs each side on the same cluster, so that they share the
// machine's load, and reads all keys back after each.
func BenchmarkEmptyOneOfFourPrimaries(b *testing.B) {
	for _, server := range []string{"valkey", "redis"} {
		b.Run(server, func(b *testing.B) {
			c := newCluster(b, server)
			var ebb time.Duration
			peers := map[string]time.Duration{"valkey": 0, server: 0}
			drain := func(in *model.Instance) { c.Drain(in, model.ForShrink) }
			c.empty(drain) // whoever went first would pay for growing the takers' tables
			for b.Loop() {
				ebb += c.empty(drain)
				for peer := range peers {
					peers[peer] += c.empty(c.rebalance(peer))
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ebb.Seconds()/float64(b.N), "ebb-s")
			for peer, took := range peers {
				b.ReportMetric(took.Seconds()/float64(b.N), peer+"-cli-s")
				b.ReportMetric(took.Seconds()/ebb.Seconds(), "times-"+peer+"-cli")
			}
		})
	}
}

type cluster struct{ *flavortest.Rig }

func newCluster(b *testing.B, server string) cluster {
	unit := model.UnitSpec{Name: server, Command: []string{flavortest.Find(b, server, server+"-server")}}
	c := cluster{flavortest.New(b, valkey.New(), &model.GroupSpec{Units: []model.UnitSpec{unit}})}
	c.Once = true
	c.Grow(4)
	if server == "redis" {
		// valkey-cli 9 aborts at Redis's empty answer about a setting, and goes on if it may not ask.
		for _, in := range c.Members {
			valkeytest.Ask(b, c.connect(in, true), "ACL", "SETUSER", "default", "-config|get")
		}
	}
	valkeytest.Fill(b, c.connect(c.Members[0], false), "key", keys)
	return c
}

func (c cluster) connect(in *model.Instance, single bool) client.Client {
	return valkeytest.Connect(c.T, client.ClientOption{InitAddress: []string{layout.Endpoint(in.Info(), "client")}, ForceSingleClient: single})
}

// empty times one way to empty the last node, and then gives the node its share back.
func (c cluster) empty(how func(*model.Instance)) time.Duration {
	in := c.Members[3]
	c.Spec.Size = 3
	began := time.Now()
	how(in)
	took := time.Since(began)
	if shape := valkeytest.ShapeOf(valkeytest.Ask(c.T, c.connect(c.Members[0], true), "CLUSTER", "NODES")); shape.Slots[in.Member] > 0 || shape.Open {
		c.T.Fatalf("%s is not empty: %+v", in.Name, shape)
	}
	valkeytest.ReadBack(c.T, c.connect(c.Members[0], false), "key", keys)
	c.Spec.Size = 4
	c.Undrain(in)
	return took
}

// rebalance uses the CLI that comes with the given server.
func (c cluster) rebalance(server string) func(*model.Instance) {
	program := flavortest.Find(c.T, server, server+"-cli")
	return func(in *model.Instance) {
		args := []string{"--cluster", "rebalance", layout.Endpoint(c.Members[0].Info(), "client"), "--cluster-weight", in.Member + "=0"}
		if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
			c.T.Fatalf("%s: %v\n%s", program, err, out)
		}
	}
}
