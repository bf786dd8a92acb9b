//go:build real && linux

package hosts

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
	"example.com/ebb/internal/testkit/testbed"
)

// otherStack has an inventory of its own for the same machines.
const otherStack = `version: 1
stack: other
groups:
  metal:
    size: 3
    provider: {type: inventory, machines: [{address: 10.77.0.11}, {address: 10.77.0.12}, {address: 10.77.0.13}]}
    ssh: {user: admin, sudo: true}
  web: {size: 3, hosts: metal, provider: process, units: {main: {command: [sleep, "2000"]}}}
`

// patch notes the guests that run beside it, in a file that outlasts the reboot.
const patch = `echo "ran, beside $(cat /proc/[0-9]*/comm | grep -c -e ^ebb- -e ^valkey -e ^sleep) guests" >>patched && systemctl reboot`

func TestEveryHostIsRebootedUnderLoad(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 3, 3, etcdAndValkey)
		f.Write("other.yaml", otherStack)
		f.Run("apply")
		f.Run("apply", "-f", "other.yaml")
		nodes := f.Group("cache").Instances
		writer := writeTo(f.User, load.Endpoints(f.Group("kv")))
		valkeytest.Fill(t, awaitCache(t, nodes), "key", 2000)
		boots := func() (n int) {
			for _, h := range f.hosts {
				n += h.Boots()
			}
			return n
		}

		f.Run("maintain", "machines", "--detach", "--", "sh", "-c", patch)
		f.Await("the second reboot", func() bool { return boots() >= 5 })
		f.KillController()
		f.Run("wait")
		for _, h := range f.hosts {
			noted, _ := os.ReadFile(h.Path("/run/home/root/patched"))
			want(t, "what the command found on "+h.Name, string(noted), "ran, beside 0 guests\n")
			want(t, "the boots of "+h.Name, h.Boots(), 2)
			want(t, "the other stack's guests on "+h.Name, len(running(h, "sleep 2000")), 1)
		}
		tally, err := writer.Finish()
		if t.Log(tally); err != nil || tally.Failed > 0 {
			t.Fatal(tally, err)
		}
		valkeytest.ReadBack(t, awaitCache(t, nodes), "key", 2000)

		// By hand, and by the machine's address.
		f.Run("maintain", "10.77.0.12")
		want(t, "what runs on the host", fmt.Sprint(running(f.hosts[1], etcdCommand), running(f.hosts[1], "[cluster]"), running(f.hosts[1], "sleep 2000")), "[] [] []")
		f.hosts[1].PowerOff()
		f.Expect(3, "the budget", "maintain", "machines-3")
		for _, group := range []string{"machines", "metal", "kv", "cache", "web"} {
			want(t, "the state of "+group, f.Group(group).State, model.InMaintenance)
		}
		listed := ebbtest.JSON[api.Hosts](f.User, "hosts").Hosts
		want(t, "the hosts", fmt.Sprint(len(listed), listed[1].Maintenance, len(listed[1].Guests), listed[1].Also), "3 true 4 [other/metal/metal-2]")
		valkeytest.ReadBack(t, awaitCache(t, slices.DeleteFunc(slices.Clone(nodes), func(in api.Instance) bool { return in.Host == "machines-2" })), "key", 2000)
		f.Expect(0, "other/web-2 (stopped)", "hosts", "10.77.0.12")
		f.hosts[1].PowerOn(t)
		f.Run("maintain", "metal-2", "--done")
		valkeytest.ReadBack(t, awaitCache(t, nodes), "key", 2000)
		want(t, "servers on each host", serversOn(f.hosts), "[1 1 1]")
	})
}

func TestAFailedCommandHaltsAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 2, 2, "  web: {size: 2, hosts: machines, provider: systemd, units: {main: {command: [sleep, '1000']}}}\n")
		f.Run("apply")
		runs := func() (all []int) {
			for _, h := range f.hosts {
				noted, _ := os.ReadFile(h.Path("/run/home/root/runs"))
				all = append(all, strings.Count(string(noted), "it's $HOME\n"))
			}
			return all
		}
		f.Expect(4, "its command ended with 7: no such package", "maintain", "machines", "--",
			"sh", "-c", `echo "$1" >>runs; [ -e /var/lib/fixed ] || { echo no such package >&2; exit 7; }`, "sh", "it's $HOME")
		f.KillController()
		f.Expect(4, "halted", "wait", "machines")
		want(t, "the runs on each host", fmt.Sprint(runs()), "[0 1]")
		want(t, "guests on the host that failed", len(running(f.hosts[1], "sleep 1000")), 0)
		for _, h := range f.hosts {
			h.Run(t, "touch", "/var/lib/fixed")
		}
		f.Run("resume", "machines")
		want(t, "the runs on each host", fmt.Sprint(runs()), "[1 2]")
		want(t, "guests", len(running(f.hosts[0], "sleep 1000"))+len(running(f.hosts[1], "sleep 1000")), 2)
	})
}

func TestADeadHostIsSwappedAndItsMembersDoNotRejoin(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 4, 3, strings.ReplaceAll(etcdAndValkey, "    provider:", "    removal: {settleFor: 0s}\n    provider:"))
		f.Run("apply")
		nodes := f.Group("cache").Instances
		writer := writeTo(f.User, load.Endpoints(f.Group("kv")))
		valkeytest.Fill(t, awaitCache(t, nodes), "key", 2000)
		old := slices.DeleteFunc(slices.Clone(nodes), func(in api.Instance) bool { return in.Host != "machines-2" })
		before := f.Group("kv").Instances
		member := before[slices.IndexFunc(before, func(in api.Instance) bool { return in.Host == "machines-2" })]
		swapped := strings.Join(slices.DeleteFunc(strings.Fields(members(t, writer)+" kv-4@10.77.0.14"), func(m string) bool { return m == member.Name+"@10.77.0.12" }), " ")

		f.hosts[1].PowerOff()
		f.Await("ebb to offer the swap", func() bool {
			return strings.Contains(f.Run("why", "machines"), "ebb replace fleet/machines/machines-2 --force")
		})
		f.Expect(0, "create kv-4 on machines-4", "replace", "machines-2", "--force", "--yes")
		f.Run("wait")
		want(t, "members", members(t, writer), swapped)
		nodes = f.Group("cache").Instances
		f.Run("shutdown")

		f.hosts[1].PowerOn(t)
		for _, in := range old {
			f.awaitHeld(in, "its cluster has forgotten it")
			want(t, "the process of "+in.Name, f.show(in, "MainPID"), "0")
		}
		f.awaitHeld(member, "permanently removed")
		want(t, "members", members(t, writer), swapped)
		if err := valkeytest.ShapeOf(ask(nodes[0], "CLUSTER", "NODES")).Even(3, 1); err != nil {
			t.Fatal(err)
		}
		valkeytest.ReadBack(t, awaitCache(t, nodes), "key", 2000)
		if _, err := writer.Finish(); err != nil {
			t.Fatal(err)
		}

		f.Run("status")
		f.Await("ebb to end what it had to leave", func() bool { return f.hosts[1].Run(t, "find", "/etc/systemd", "-name", "ebb-fleet-*") == "" })
		if _, err := os.Stat(f.hosts[1].Path(member.Volumes["data"] + "/member")); err != nil {
			t.Error("the data of the member that was forced out is not kept:", err)
		}
	})
}
