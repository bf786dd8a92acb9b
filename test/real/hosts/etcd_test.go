//go:build real && linux

package hosts

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
	"example.com/ebb/internal/testkit/testbed"
)

const etcdCommand = ".bin etcd"

// What the test adds to the example: shorter waits, and groups that repair at once whatever is known to be lost.
const (
	brisk  = "    removal: {settleFor: 1s}\n    update: {readyFor: 0s}\n    poll: 2s\n"
	eager  = "    repair: {after: 1ms}\n    update: {readyFor: 0s}\n    poll: 2s\n"
	agents = "  agents:\n    size: 4\n    hosts: machines\n    provider: process\n    units: {main: {command: [sleep, '1000']}}\n" + eager
)

// members returns "NAME@ADDRESS" for each member, as the cluster has them.
func members(t *testing.T, writer *load.Writer) string {
	t.Helper()
	resp, err := writer.Client.MemberList(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, m := range resp.Members {
		peer, _ := url.Parse(m.PeerURLs[0])
		found = append(found, m.Name+"@"+peer.Hostname())
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func serversOn(hosts []*testbed.SSHHost) string {
	var counts []int
	for _, h := range hosts {
		counts = append(counts, len(running(h, etcdCommand)))
	}
	return fmt.Sprint(counts)
}

func writeTo(u *ebbtest.User, endpoints []string) *load.Writer {
	u.T.Helper()
	writer, err := load.Start(endpoints, 5*time.Millisecond)
	if err != nil {
		u.T.Fatal(err)
	}
	u.T.Cleanup(writer.Close)
	u.Await("a write", func() bool { return writer.Tally().Acknowledged > 0 })
	return writer
}

func TestEtcdOnFourHosts(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network := newNetwork(t)
		hosts := []*testbed.SSHHost{network.Host(t), network.Host(t), network.Host(t), network.Host(t)}
		u := withExample(t, "ssh")
		u.Write("ebb.yaml", strings.NewReplacer("  machines:\n    size:", "  machines:\n"+eager+"    size:", "  kv:\n", agents+"  kv:\n"+brisk).Replace(u.Read("ebb.yaml")))
		u.Run("apply", "--yes", "--var", "provider=process")
		writer := writeTo(u, load.Endpoints(u.Group("kv")))
		want(t, "members", members(t, writer), "kv-1@10.77.0.11 kv-2@10.77.0.12 kv-3@10.77.0.13")

		u.Run("remove", "machines-2", "--yes")
		want(t, "members", members(t, writer), "kv-1@10.77.0.11 kv-3@10.77.0.13 kv-4@10.77.0.14")
		want(t, "servers on each host", serversOn(hosts), "[1 0 1 1]")
		u.Run("replace", "machines-1", "--yes")
		const moved = "kv-3@10.77.0.13 kv-4@10.77.0.14 kv-5@10.77.0.12"
		want(t, "members", members(t, writer), moved)
		want(t, "servers on each host", serversOn(hosts), "[0 1 1 1]")
		tally, err := writer.Finish()
		if t.Log(tally); err != nil {
			t.Fatal(err)
		}

		processes := func() (all string) {
			for _, h := range hosts {
				all += fmt.Sprint(running(h, etcdCommand), running(h, "sleep 1000"))
			}
			return all
		}
		all := func(state model.State) func() bool {
			return func() bool {
				return !slices.ContainsFunc(ebbtest.JSON[api.Status](u, "status").Stacks[0].Groups, func(g api.Group) bool { return g.State != state })
			}
		}
		u.Run("wait", "fleet")
		before := processes()
		heal := hosts[3].CutOff(t)
		u.Await("each group to miss an instance", all(model.Degraded))
		u.Expect(0, "cannot reach host machines-4", "why")
		u.KillController() // one that starts during the outage has never seen the host
		u.Await("the next controller to miss them too", all(model.Degraded))
		heal()
		u.Await("each group to settle", all(model.Settled))
		writer = writeTo(u, load.Endpoints(u.Group("kv")))
		want(t, "members", members(t, writer), moved)
		want(t, "the processes on each host", processes(), before)
		writer.Close()

		u.Run("destroy", "fleet", "--destroy-data", "--yes")
		want(t, "volumes left", len(u.Volumes()), 0)
		awaitClean(t, hosts...)
	})
}
