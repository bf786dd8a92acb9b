//go:build real

package valkey_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/core/model"
)

// joining starts a node whose join is not recorded, and returns it with its node ID.
func (c cluster) joining() (*model.Instance, string) {
	in := c.Enroll()
	c.Start(in)
	in.Phase, in.Reached = model.Joining, model.Joined
	c.Until("await "+in.Name, func() error {
		if m := c.View().Members[in.ID]; !m.Up {
			return errors.New(m.Detail)
		}
		return nil
	})
	return in, c.ask(in, "CLUSTER", "MYID")
}

func (c cluster) meet(caller, called *model.Instance) {
	c.ask(caller, "CLUSTER", "MEET", "127.0.0.1", fmt.Sprint(called.Ports["client"]), fmt.Sprint(called.Ports["bus"]))
}

func (c cluster) awaitListed(id string, by ...*model.Instance) {
	for _, in := range by {
		c.Until("await the gossip", func() error {
			if !strings.Contains(c.ask(in, "CLUSTER", "NODES"), id) {
				return errors.New(in.Name + " has not heard of it")
			}
			return nil
		})
	}
}

// leave takes the node out, and demands that no other lists it.
func (c cluster) leave(leaver *model.Instance, id string) {
	c.T.Helper()
	leaver.Phase = model.Leaving
	c.Call(model.OpLeave, leaver, c.Flavor.Leave)
	c.Call(model.OpHasLeft, leaver, c.Flavor.HasLeft)
	c.Members = slices.DeleteFunc(c.Members, func(in *model.Instance) bool { return in == leaver })
	for _, in := range c.Members {
		if nodes := c.ask(in, "CLUSTER", "NODES"); strings.Contains(nodes, id) {
			c.T.Fatalf("%s still lists %s:\n%s", in.Name, id, nodes)
		}
	}
}

func onBothWithOneNode(t *testing.T, test func(t *testing.T, c cluster, member *model.Instance)) {
	onBoth(t, func(t *testing.T, server string) {
		c := newCluster(t, server, 0, false)
		c.Once = true
		c.Grow(1)
		test(t, c, c.Members[0])
	})
}

func TestADeadJoinerIsForgottenByANewcomerThatAloneListsIt(t *testing.T) {
	onBothWithOneNode(t, func(_ *testing.T, c cluster, _ *model.Instance) {
		dead, id := c.joining()
		newcomer, _ := c.joining()
		c.meet(newcomer, dead)
		c.awaitListed(id, newcomer)
		c.Kill(dead)
		c.leave(dead, id)
	})
}

func TestALeaveDoesNotEndBeforeItHasAskedANodeThatStartedMeanwhile(t *testing.T) {
	onBothWithOneNode(t, func(t *testing.T, c cluster, member *model.Instance) {
		dead, id := c.joining()
		c.meet(dead, member)
		c.awaitListed(id, member)
		dead.Phase = model.Leaving
		before := c.Cluster()
		newcomer, newID := c.joining()
		c.meet(newcomer, member)
		c.awaitListed(id, newcomer)
		c.awaitListed(newID, member)
		c.Kill(dead)
		if err := c.Flavor.Leave(t.Context(), before, dead.Info()); !errors.As(err, new(*model.PendingError)) {
			t.Fatalf("a leave that was not told of %s gave %v", newcomer.Name, err)
		}
		c.leave(dead, id)
	})
}

func TestALeaveWaitsForAHandshakeWithTheLeaver(t *testing.T) {
	onBothWithOneNode(t, func(t *testing.T, c cluster, member *model.Instance) {
		c.ask(member, "CONFIG", "SET", "cluster-node-timeout", "60000") // also the limit of a handshake
		leaver, id := c.joining()
		c.Signal(leaver, syscall.SIGSTOP)
		c.meet(member, leaver)
		leaver.Phase = model.Leaving
		if err := c.Flavor.Leave(t.Context(), c.Cluster(), leaver.Info()); err == nil || !strings.Contains(err.Error(), "handshake") {
			t.Fatalf("the leave gave %v", err)
		}
		c.Signal(leaver, syscall.SIGCONT)
		c.leave(leaver, id)
	})
}

func TestADeadJoinerIsForgottenAfterAnotherServerTookItsAddress(t *testing.T) {
	onBothWithOneNode(t, func(_ *testing.T, c cluster, member *model.Instance) {
		dead, id := c.joining()
		c.meet(member, dead)
		c.awaitListed(id, member)
		c.Kill(dead)
		c.Wipe(dead)
		c.Start(dead)
		c.awaitListed("noaddr", member)
		c.Kill(dead)
		c.leave(dead, id)
	})
}

func TestADeadJoinerWithANameIsForgotten(t *testing.T) {
	onBothWithOneNode(t, func(_ *testing.T, c cluster, member *model.Instance) {
		c.Place = func(in *model.Instance) { in.Address = "localhost" }
		c.DialHost = "127.0.0.1"
		dead, id := c.joining()
		c.meet(member, dead)
		c.awaitListed(id, member)
		c.Kill(dead)
		c.leave(dead, id)
	})
}

func TestAJoinDoesNotBringBackANodeThatHasLeft(t *testing.T) {
	onBothWithOneNode(t, func(t *testing.T, c cluster, member *model.Instance) {
		c.Add(1)
		leaver := c.Members[1]
		newcomer, _ := c.joining()
		before := c.Cluster()
		c.leave(leaver, leaver.Member)
		c.Until("join", func() error {
			_, err := c.Flavor.Join(t.Context(), before, newcomer.Info())
			return err
		})
		for _, in := range []*model.Instance{member, newcomer} {
			if nodes := c.ask(in, "CLUSTER", "NODES"); strings.Contains(nodes, leaver.Member) {
				t.Errorf("%s lists the node that has left:\n%s", in.Name, nodes)
			}
		}
	})
}
