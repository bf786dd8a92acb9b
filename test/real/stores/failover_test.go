//go:build real && linux

package stores

import (
	"fmt"
	"slices"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/clients"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

const postgresOnHosts = `version: 1
stack: demo
groups:
  machines:
    size: 3
    provider: {type: inventory, machines: [{address: 10.77.0.11}, {address: 10.77.0.12}, {address: 10.77.0.13}]}
    ssh: {user: admin, sudo: true, key: %s}
  kv: {size: 3, provider: systemd, hosts: machines, flavor: {type: etcd, history: 1h, tls: auto, auth: auto}}
  db:
    size: 3
    provider: systemd
    hosts: machines
    flavor: {type: postgres, store: kv, binDir: %s, failoverAfter: 20s, tls: auto}
    units: {patroni: {user: guest}}
`

func TestPostgresFailsOverWithNoController(t *testing.T) {
	isolated(t, "postgres", func(t *testing.T) {
		network := testbed.NewSSHNetwork(t)
		hosts := []*testbed.SSHHost{network.SystemdHost(t), network.SystemdHost(t), network.SystemdHost(t)}
		c := &cluster{User: ebbtest.New(t), group: "demo/db", port: "sql"}
		c.Write("ebb.yaml", fmt.Sprintf(postgresOnHosts, network.Key, testbed.PostgresBin(t)))
		c.found(&clients.Postgres{Login: c.current})
		p, old, endpoints := &clients.Postgres{Login: c.current}, c.leader(), c.endpoints()

		c.Run("shutdown")
		heal := hosts[slices.IndexFunc(hosts, func(h *testbed.SSHHost) bool { return h.Address == old.Address })].CutOff(t)
		c.Verify("cutting the primary off")
		db, promoted, err := p.Primary(t.Context(), endpoints)
		if err != nil || db.Close(t.Context()) != nil || promoted == c.endpoint(old) || c.ControllerPID() != 0 {
			t.Fatalf("the primary is %s, and the controller is %d: %v", promoted, c.ControllerPID(), err)
		}

		c.Await("ebb to show the new primary", func() bool { return c.endpoint(c.leader()) == promoted })
		heal()
		c.Await("the old primary to be a replica", func() bool { return c.Group(c.group).State == model.Settled })
		c.check("the return of the old primary")
		acked := len(c.Acked())
		c.Await("the old primary to have all rows", func() bool {
			return ask(c, p, c.endpoint(old), fmt.Sprintf("SELECT (pg_is_in_recovery() AND count(*) >= %d)::text FROM kept", acked)) == "true"
		})
	})
}
