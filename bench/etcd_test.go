package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
)

// BenchmarkEtcdReplace replaces all three members under a writing client: by ebb, and by a careful
// script on the same server.
func BenchmarkEtcdReplace(b *testing.B) {
	s := measure(b)
	underLoad := func(tool string, endpoints []string, replace func()) {
		time.Sleep(6 * time.Second) // etcd takes no new member for 5 s after the last has connected
		writer, err := load.Start(endpoints, 2*time.Millisecond)
		if err != nil {
			b.Fatal(err)
		}
		s.time(tool, replace)
		tally, err := writer.Finish()
		if err != nil {
			b.Fatal(tool, err)
		}
		b.Logf("%s: %v", tool, tally)
		s.add(tool+"-failed", float64(tally.Failed))
		s.add(tool+"-stall-ms", float64(tally.LongestStall.Milliseconds()))
	}
	for b.Loop() {
		u := running(b)
		u.Write("ebb.yaml", "version: 1\nstack: b\ngroups: {kv: {size: 3, provider: process, flavor: etcd, removal: {settleFor: 0s}}}\n")
		u.Run("apply")
		underLoad("ebb", load.Endpoints(u.Group("kv")), func() { u.Run("replace", "kv", "--yes") })
		u.KillAll()

		script := startScript(b, u)
		underLoad("script", script.endpoints(), script.replaceAll)
		u.KillAll()
	}
	s.ratio("times-faster", "script-s", "ebb-s")
}

// script is a runbook in code: add a learner, start it, promote it, wait until it serves, move the
// leadership, remove an old member and stop it. It retries each step every 50 ms.
type script struct {
	b       *testing.B
	u       *ebbtest.User
	members []member
	made    int
}

type member struct {
	name, client, peer string
	pid                int
}

func (s *script) fresh() member {
	s.made++
	return member{name: fmt.Sprint("m", s.made), client: "http://127.0.0.1:" + freePort(s.b), peer: "http://127.0.0.1:" + freePort(s.b)}
}

func (s *script) start(m *member, state string) {
	var cluster []string
	for _, other := range s.members {
		cluster = append(cluster, other.name+"="+other.peer)
	}
	m.pid = daemon(s.u, ebbtest.Binary(), "etcd", "--name", m.name, "--data-dir", m.name, "--listen-client-urls", m.client, "--advertise-client-urls", m.client,
		"--listen-peer-urls", m.peer, "--initial-advertise-peer-urls", m.peer, "--initial-cluster", strings.Join(cluster, ","), "--initial-cluster-state", state)
}

func startScript(b *testing.B, u *ebbtest.User) *script {
	s := &script{b: b, u: u}
	s.members = []member{s.fresh(), s.fresh(), s.fresh()}
	for i := range s.members {
		s.start(&s.members[i], "new")
	}
	s.awaitServing(s.members[0])
	return s
}

func (s *script) endpoints() (endpoints []string) {
	for _, m := range s.members {
		endpoints = append(endpoints, m.client)
	}
	return endpoints
}

func (s *script) retry(at member, step func(context.Context, *clientv3.Client) error) {
	var last error
	defer func() {
		if last != nil {
			s.b.Log(last)
		}
	}()
	until(s.b, "a step of the script", 50*time.Millisecond, func() bool {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{at.client}, Logger: zap.NewNop()})
		if err != nil {
			return false
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		defer cancel()
		last = step(ctx, client)
		return last == nil
	})
}

func (s *script) awaitServing(m member) {
	s.retry(m, func(ctx context.Context, c *clientv3.Client) error {
		_, err := c.Get(ctx, "health")
		return err
	})
}

func (s *script) replaceAll() {
	for range 3 {
		old, via, next := s.members[0], s.members[1], s.fresh()
		var id, oldID uint64
		s.retry(via, func(ctx context.Context, c *clientv3.Client) error {
			_, refused := c.MemberAddAsLearner(ctx, []string{next.peer})
			list, err := c.MemberList(ctx) // an attempt that timed out may have landed
			for i := 0; err == nil && i < len(list.Members); i++ {
				if list.Members[i].PeerURLs[0] == next.peer {
					id = list.Members[i].ID
					return nil
				}
			}
			return errors.Join(refused, err, errors.New("it is not listed"))
		})
		s.members = append(s.members, next)
		s.start(&s.members[3], "existing")
		s.retry(via, func(ctx context.Context, c *clientv3.Client) error {
			if _, err := c.MemberPromote(ctx, id); !errors.Is(err, rpctypes.ErrMemberNotLearner) {
				return err
			}
			return nil
		})
		s.awaitServing(next)
		s.retry(old, func(ctx context.Context, c *clientv3.Client) error {
			status, err := c.Status(ctx, old.client)
			if err == nil {
				if oldID = status.Header.MemberId; status.Leader == oldID {
					_, err = c.MoveLeader(ctx, id)
				}
			}
			return err
		})
		s.retry(via, func(ctx context.Context, c *clientv3.Client) error {
			if _, err := c.MemberRemove(ctx, oldID); !errors.Is(err, rpctypes.ErrMemberNotFound) {
				return err
			}
			return nil
		})
		_ = syscall.Kill(old.pid, syscall.SIGTERM) // it may have stopped by itself
		s.members = s.members[1:]
	}
}

// BenchmarkFailover measures from the end of one leader to a change that the next has finished.
func BenchmarkFailover(b *testing.B) {
	s, u := measure(b), running(b)
	u.Write("ebb.yaml", "version: 1\nstack: b\ngroups:\n  ctl: {size: 3, provider: process, flavor: ebb, units: {controller: {restart: never}}}\n  g: {size: 0, provider: none}\n")
	u.Run("apply")
	size := 0
	work := func() {
		size++
		u.Run("scale", "g", fmt.Sprint(size))
	}
	for b.Loop() {
		u.Run("wait", "ctl")
		until(b, "the handover", 50*time.Millisecond, func() bool { return u.ControllerPID() == 0 })
		all := ebbtest.JSON[api.Controllers](u, "controllers").Controllers
		successor := all[slices.IndexFunc(all, func(c api.Controller) bool { return !c.Leading })].Name
		s.time("handover", func() { u.Run("controllers", "lead", successor); work() })

		members := u.Group("ctl").Instances
		leader := members[slices.IndexFunc(members, func(in api.Instance) bool { return in.Leader })]
		s.time("kill", func() { kill(b, leader.Units[0].PID); work() })
		u.Run("restart", leader.Name)
	}
}
