//go:build real && linux

package stores

import (
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/clients"
	"example.com/ebb/internal/testkit/testbed"
)

func natsCluster(t *testing.T) *cluster {
	c := fromExample(t, "nats", "demo/bus", "client")
	c.found(&clients.NATS{Login: c.current})
	return c
}

func TestNATSKeepsItsStreamsThroughItsLife(t *testing.T) {
	isolated(t, "nats", func(t *testing.T) { natsCluster(t).live() })
}

// After a full stop the others know a server that has not come back only by its ID.
func TestNATSRemovesAServerThatTheOthersHaveNotHeardFrom(t *testing.T) {
	long(t)
	isolated(t, "nats", func(t *testing.T) {
		c := natsCluster(t)
		c.do("scale", c.group, "4")
		down := c.group + "/" + c.Group(c.group).Instances[0].Name
		c.Run("stop", down, "--yes")
		for _, in := range c.Group(c.group).Instances[1:] {
			testbed.Run(t, "kill", "-KILL", strconv.Itoa(in.Units[0].PID))
		}
		c.Await("the others to be back", func() bool {
			return strings.Count(c.Run("events"), "is started again") >= 3 && c.Group(c.group).Counts.Healthy == 3
		})
		c.do("remove", down)
		if g := c.Group(c.group); g.State != model.Settled {
			t.Fatalf("it is %s: %s", g.State, g.Reason)
		}
	})
}

func TestNATSRotatesItsCredentials(t *testing.T) {
	long(t)
	isolated(t, "nats", func(t *testing.T) {
		natsCluster(t).rotate(func(l clients.Login) clients.Client { return &clients.NATS{Login: l} })
	})
}

func TestNATSPassesTheFlavorTest(t *testing.T) {
	long(t)
	isolated(t, "nats", func(t *testing.T) {
		fromExample(t, "nats", "", "").Expect(0, "nats passes", "flavor", "test", "../../flavors/nats")
	})
}
