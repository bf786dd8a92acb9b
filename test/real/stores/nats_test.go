//go:build real && linux

package stores

import (
	"testing"

	"example.com/ebb/internal/testkit/clients"
)

func natsCluster(t *testing.T) *cluster {
	c := fromExample(t, "nats", "demo/bus", "client")
	c.found(&clients.NATS{Login: c.current})
	return c
}

func TestNATSKeepsItsStreamsThroughItsLife(t *testing.T) {
	isolated(t, "nats", func(t *testing.T) { natsCluster(t).live() })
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
