//go:build real && linux

package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// rounds is how often a benchmark on hosts repeats its work, since it starts its hosts only once.
const rounds = 3

// fleet is a number of SSH hosts in namespaces of their own.
type fleet struct {
	b     *testing.B
	hosts []*testbed.SSHHost
}

func newFleet(b *testing.B, n int, add func(*testbed.SSHNetwork, testing.TB) *testbed.SSHHost) fleet {
	f, network := fleet{b: b}, testbed.NewSSHNetwork(b)
	testbed.Write(b, testbed.SSHHome+"/config", "IdentityFile "+network.Key+"\nStrictHostKeyChecking accept-new\nLogLevel ERROR\n")
	for range n {
		f.hosts = append(f.hosts, add(network, b))
	}
	return f
}

func (f fleet) addresses() (addresses []string) {
	for _, h := range f.hosts {
		addresses = append(addresses, h.Address)
	}
	return addresses
}

// spec has groups of a service on the hosts. The variable v is its version, which shows in its arguments.
func (f fleet) spec(provider string, size int, groups ...string) string {
	spec := fmt.Sprintf("version: 1\nstack: b\nvars: {v: '0'}\ngroups:\n  hosts: {size: %d, provider: {type: inventory, machines: [{address: %s}]}}\n",
		len(f.hosts), strings.Join(f.addresses(), "}, {address: "))
	for _, name := range groups {
		spec += fmt.Sprintf("  %s:\n    size: %d\n    hosts: hosts\n    provider: %s\n    update: {strategy: restart, readyFor: 0s}\n"+
			"    removal: {settleFor: 0s}\n    units: {main: {command: [sleep, '100000${var.v}']}}\n", name, size, provider)
	}
	return spec
}

// want fails unless so many processes on the hosts have these arguments.
func (f fleet) want(n int, args string) {
	f.b.Helper()
	until(f.b, fmt.Sprint(n, " times ", args), 10*time.Millisecond, func() bool {
		found := 0
		for _, h := range f.hosts {
			found += len(pidsOf(h, args))
		}
		return found == n
	})
}

func pidsOf(h *testbed.SSHHost, args string) (pids []int) {
	for pid, has := range h.Processes() {
		if strings.HasSuffix(has, args) {
			pids = append(pids, pid)
		}
	}
	return pids
}

const plainUnit = "[Service]\nType=exec\nExecStart=/bin/sleep %s\n"

// loop is the least that a roll takes: one command on each host, with no check.
func (f fleet) loop(version string, flags ...string) {
	script := "printf %s " + shell.Quote(fmt.Sprintf(plainUnit, version)) + " >/etc/systemd/system/loop.service && systemctl daemon-reload && systemctl restart loop"
	for _, address := range f.addresses() {
		testbed.Run(f.b, slices.Concat([]string{"ssh"}, flags, []string{address, script})...)
	}
}

const playbook = `- hosts: all
  serial: 1
  gather_facts: false
  tasks:
    - copy: {dest: /etc/systemd/system/play.service, content: %q}
    - systemd: {name: play, state: restarted, daemon_reload: true}
`

func (f fleet) play(u *ebbtest.User, ansible, version string) {
	u.Write("play.yaml", fmt.Sprintf(playbook, fmt.Sprintf(plainUnit, version)))
	cmd := exec.Command(ansible, "-i", strings.Join(f.addresses(), ","), "-e", "ansible_python_interpreter=/usr/bin/python3", "play.yaml")
	cmd.Dir, cmd.Env = u.Dir, append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=1", "ANSIBLE_SSH_ARGS=-o ControlMaster=auto -o ControlPersist=10m", "HOME="+u.Root)
	if out, err := cmd.CombinedOutput(); err != nil {
		f.b.Fatalf("%v\n%s", err, out)
	}
}

// BenchmarkHostsRoll rolls one systemd service across 20 hosts, one at a time. The first round installs
// the services, and is not timed.
func BenchmarkHostsRoll(b *testing.B) {
	testbed.IsolateBenchmark(b, func() {
		s, f, u, ansible := measure(b), newFleet(b, 20, (*testbed.SSHNetwork).SystemdHost), running(b), peer(b, "ansible-playbook")
		u.Write("ebb.yaml", f.spec("systemd", 20, "app"))
		shared := []string{"-o", "ControlMaster=auto", "-o", "ControlPersist=10m", "-o", "ControlPath=/run/loop-%h"}
		for round := range rounds + 1 {
			v := strconv.Itoa(round)
			roll := func(tool, version string, work func()) {
				if round == 0 {
					work()
				} else {
					s.time(tool, work)
				}
				f.want(20, "sleep "+version)
			}
			roll("ebb", "100000"+v, func() { u.Run("apply", "--var", "v="+v, "--yes") })
			roll("loop", "200000"+v, func() { f.loop("200000" + v) })
			roll("loop-with-shared-logins", "300000"+v, func() { f.loop("300000"+v, shared...) })
			if ansible != "" {
				roll("ansible", "400000"+v, func() { f.play(u, ansible, "400000"+v) })
			}
		}
		s.ratio("times-the-loop", "ebb-s", "loop-s")
		s.ratio("times-the-shared-loop", "ebb-s", "loop-with-shared-logins-s")
		s.ratio("times-faster-than-ansible", "ansible-s", "ebb-s")
	})
}

// machineLoad returns what the whole machine uses over three polls, in percent of one core.
func machineLoad(b *testing.B) float64 {
	idle := func() (total, idle float64) {
		uptime, err := os.ReadFile("/proc/uptime")
		if _, errScan := fmt.Sscan(string(uptime), &total, &idle); cmp.Or(err, errScan) != nil {
			b.Fatal(err, errScan)
		}
		return total, idle
	}
	cores, _ := strconv.ParseFloat(testbed.Run(b, "getconf", "_NPROCESSORS_ONLN"), 64)
	began, before := idle()
	time.Sleep(30 * time.Second)
	ended, after := idle()
	return 100 * (cores - (after-before)/(ended-began))
}

// BenchmarkHostsAtRest measures the whole machine, with its 20 hosts, and then kills services.
func BenchmarkHostsAtRest(b *testing.B) {
	testbed.IsolateBenchmark(b, func() {
		s, f, u := measure(b), newFleet(b, 20, (*testbed.SSHNetwork).SystemdHost), running(b)
		u.Write("ebb.yaml", f.spec("systemd", 20, "app"))
		u.Run("apply", "--yes")
		s.add("one-group-%cpu", machineLoad(b))
		for _, h := range f.hosts[:5] {
			killed, last := pidsOf(h, "sleep 1000000"), ebbtest.JSON[api.Events](u, "events").Last
			h.Run(b, "kill", "-9", strconv.Itoa(killed[0]))
			s.time("crash-heard", func() {
				until(b, "an event of the crash", 20*time.Millisecond, func() bool { return ebbtest.JSON[api.Events](u, "events").Last != last })
			})
			f.want(20, "sleep 1000000")
			u.Run("wait", "b")
		}
		b.ReportMetric(slices.Max(s.values["crash-heard-s"]), "slowest-crash-heard-s")

		u.Write("ebb.yaml", f.spec("systemd", 20, "app", "app2", "app3", "app4", "app5"))
		u.Run("apply", "--yes")
		s.add("five-groups-%cpu", machineLoad(b))
		u.Run("shutdown")
		s.add("no-controller-%cpu", machineLoad(b))
	})
}

// BenchmarkHostsDead rolls five services beside a sixth host that has none, before and after that falls silent.
func BenchmarkHostsDead(b *testing.B) {
	testbed.IsolateBenchmark(b, func() {
		s, f, u := measure(b), newFleet(b, 6, (*testbed.SSHNetwork).Host), running(b)
		u.Write("ebb.yaml", f.spec("process", 5, "app"))
		u.Run("apply", "--yes")
		spare := f.hosts[slices.IndexFunc(f.hosts, func(h *testbed.SSHHost) bool { return len(pidsOf(h, "sleep 1000000")) == 0 })]
		version := 0
		roll := func(name string) {
			for range rounds {
				version++
				s.run(name, u, "apply", "--var", fmt.Sprint("v=", version), "--yes")
				f.want(5, fmt.Sprint("sleep 100000", version))
			}
		}
		roll("all-answer")
		spare.CutOff(b)
		roll("one-dead")
		b.ReportMetric(s.values["one-dead-s"][0], "first-with-one-dead-s")
	})
}

// BenchmarkHostsGrowth takes a group of processes through its life on 10 hosts, and on 100.
func BenchmarkHostsGrowth(b *testing.B) {
	testbed.IsolateBenchmark(b, func() {
		s, all := measure(b), newFleet(b, 100, (*testbed.SSHNetwork).Host)
		for range rounds {
			for _, n := range []int{10, 100} {
				f, u := fleet{b, all.hosts[:n]}, running(b)
				u.Write("ebb.yaml", f.spec("process", n, "app"))
				life(s, u, n, func(left int, version string) { f.want(left, "sleep 100000"+version) })
			}
		}
		reportGrowth(s, 10, 100)
	})
}
