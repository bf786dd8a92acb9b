//go:build real && linux

// Package stores tests the flavors for PostgreSQL, OpenSearch and NATS on those programs, under a writing client.
package stores

import (
	"flag"
	"net"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/clients"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "3") // they spend much of their time waiting
	ebbtest.Main(m)
}

// isolated runs body beside other tests, with a program on its PATH. The isolated copy is the child of process 1.
func isolated(t *testing.T, program string, body func(t *testing.T)) {
	if os.Getppid() != 1 {
		t.Parallel()
	}
	testbed.Isolate(t, func(t *testing.T) {
		testbed.Stores(t, program)
		body(t)
	})
}

// long leaves a test to `make test-stores`, since CI has no time for it.
func long(t *testing.T) {
	if os.Getenv("EBB_TEST_LONG") == "" {
		t.Skip("make test-stores runs this")
	}
}

// cluster is a group that a client writes to.
type cluster struct {
	*ebbtest.User
	*clients.Writer
	group, port string
	login       atomic.Pointer[ebbtest.Login]
	began       time.Time
}

// fromExample returns a cluster that has yet to be applied. Its user is an ordinary one.
func fromExample(t *testing.T, example, group, port string) *cluster {
	u := ebbtest.New(t)
	for from, to := range map[string]string{"examples/" + example: "/examples/" + example, "flavors": "/flavors"} {
		if err := os.CopyFS(u.Root+to, os.DirFS("../../../"+from)); err != nil {
			t.Fatal(err)
		}
	}
	u.Dir = u.Root + "/examples/" + example
	testbed.Demote(t, u)
	return &cluster{User: u, group: group, port: port}
}

func (c *cluster) current() ebbtest.Login { return *c.login.Load() }

func (c *cluster) fetchLogin() {
	login, err := c.Connect(c.group)
	if err != nil {
		c.T.Fatal(err)
	}
	c.login.Store(&login)
}

// apply makes the stack, which is destroyed when the test ends.
func (c *cluster) apply() {
	c.began = time.Now()
	c.T.Cleanup(func() {
		if !c.T.Failed() {
			c.Run("destroy", "demo", "--destroy-data", "--yes")
			return
		}
		events := c.Try("events").Text()
		c.T.Log(events[max(0, len(events)-3000):])
		for _, in := range c.Group(c.group).Instances {
			c.T.Log(in.Name, "\n", c.Try("logs", c.group+"/"+in.Name, "--tail", "12").Text())
		}
	})
	c.Run("apply")
}

func (c *cluster) found(client clients.Client) {
	c.apply()
	c.fetchLogin()
	c.Writer = clients.StartWriter(c.T, client, c.endpoints())
	c.check("founding")
}

func (c *cluster) endpoint(in api.Instance) string {
	return net.JoinHostPort(in.Address, strconv.Itoa(in.Ports[c.port]))
}

func (c *cluster) endpoints() (endpoints []string) {
	for _, in := range c.Group(c.group).Instances {
		if in.Phase == model.Serving {
			endpoints = append(endpoints, c.endpoint(in))
		}
	}
	return endpoints
}

func (c *cluster) leader() api.Instance {
	var instances []api.Instance
	leads := func(in api.Instance) bool { return in.Leader }
	c.Await("a leader", func() bool {
		instances = c.Group(c.group).Instances
		return slices.ContainsFunc(instances, leads)
	})
	return instances[slices.IndexFunc(instances, leads)]
}

// check reads all data back, and compares the cluster's members with ebb's.
func (c *cluster) check(after string) {
	c.T.Helper()
	c.Aim(c.endpoints())
	c.Verify(after + " at " + time.Since(c.began).Round(time.Second).String())
	c.VerifyMembers(after)
}

// do makes a change, and checks the cluster.
func (c *cluster) do(args ...string) {
	c.T.Helper()
	c.Run(append(args, "--yes")...)
	c.check(args[0])
}

// live goes from 3 members to 5 and back, by way of removing the leader, and restarts them.
func (c *cluster) live() {
	c.do("scale", c.group, "5")
	c.do("remove", c.group+"/"+c.leader().Name)
	c.do("scale", c.group, "3")
	before := c.Group(c.group).Instances
	c.do("restart", c.group)
	after := c.Group(c.group).Instances
	if len(after) != 3 {
		c.T.Fatalf("there are %d members", len(after))
	}
	for i, in := range after {
		if in.Units[0].PID == before[i].Units[0].PID {
			c.T.Fatalf("%s was not restarted", in.Name)
		}
	}
}

// rotate changes the password and the authority, and demands that each old one is then of no use.
func (c *cluster) rotate(client func(clients.Login) clients.Client) {
	for _, what := range []string{"password", "ca"} {
		old := c.current()
		c.Run("rotate", c.group, what, "--yes")
		c.fetchLogin()
		c.check("rotating the " + what)
		if _, err := client(func() ebbtest.Login { return old }).Read(c.T.Context(), c.endpoints()); err == nil {
			c.T.Fatalf("the old %s still works", what)
		}
	}
}
