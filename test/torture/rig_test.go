//go:build real && linux

package torture

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// program is a cluster as its clients see it. Endpoints are ADDRESS:PORT of members.
type program interface {
	// write returns nil once the cluster has promised to keep the key.
	write(ctx context.Context, endpoints []string, key, value string) error
	// read connects as a new client, and returns those of the keys that exist.
	read(ctx context.Context, endpoints, keys []string) (map[string]string, error)
	// members returns the cluster's own list. One that has never started has no endpoint.
	members(ctx context.Context, endpoints []string) ([]string, error)
}

// rig is one sequence. Its operator works in episodes: a few commands and faults, then the faults
// end, the printed remedies are followed, and the programs are asked what has become of them.
type rig struct {
	*testing.T
	setup
	user    *ebbtest.User
	program program
	// choices draws the operator's moves, and targets whom they hit and when.
	choices, targets *rand.Rand
	// habits draws whether the operator reviews a plan first, or has a change wait for the window.
	habits  *rand.Rand
	began   time.Time
	hosts   []*testbed.SSHHost
	sshKey  string
	writer  *writer
	servers *census

	// good is the last edition that could work, and durable says that each so far survives a kill.
	good    edition
	durable bool
	backups int
	// db is the group as ebb last showed it. It tells the rig where members are, and proves nothing.
	db api.Group
	episode
	// login is what clients have, and unattended says that they must not ask ebb for another.
	login      atomic.Pointer[ebbtest.Login]
	unattended bool

	mu sync.Mutex
	// agreed holds the names of the instances that a stored plan said would go.
	agreed map[string]bool
}

// episode is what has been done since the cluster was last whole.
type episode struct {
	// before holds the instances at its start.
	before []api.Instance
	// floor is the fewest that its plans promised, and harmed counts the members that faults have hit.
	floor, harmed int
	// unknown says that a command may have been stored whose plan the operator never saw.
	unknown bool
	// busy says that anything has been done, and thinned that a member is missing until it is repaired.
	busy, thinned bool
	// deposed says that one of several controllers has been killed.
	deposed bool
	// heal ends the faults that last, and tidy runs once the cluster is whole again.
	heal, tidy []func()
	// makeRoom is set once the home's disk has been filled.
	makeRoom func()
}

func newRig(t *testing.T, seed uint64) *rig {
	r := &rig{T: t, user: ebbtest.New(t), began: time.Now(), agreed: map[string]bool{}}
	r.choices, r.targets = rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
	r.setup, r.good = drawSetup(seed)
	r.habits, r.window = rand.New(rand.NewPCG(seed, 3)), ebbtest.ClosedWindow()
	r.login.Store(&ebbtest.Login{})
	r.durable = r.good.persistence.survivesKill()
	switch r.server {
	case "old etcd":
		r.binary = flavortest.Find(t, "etcd", "etcd")
	case "valkey", "redis":
		r.binary = flavortest.Find(t, r.server, r.server+"-server")
	}
	// The home has a file system of its own, so that it can be filled.
	testbed.Run(t, "mkdir", r.user.Home)
	testbed.Run(t, "mount", "-t", "tmpfs", "-o", "size="+homeSize, "tmpfs", r.user.Home)
	t.Cleanup(func() {
		if log, _ := os.ReadFile(r.user.Home + "/controller.log"); t.Failed() {
			t.Logf("the end of the controller's log:\n%s", log[max(0, len(log)-1500):])
		}
		r.user.KillAll()
		testbed.Run(t, "umount", "-l", r.user.Home)
	})
	if r.overSSH {
		network := testbed.NewSSHNetwork(t)
		for r.sshKey = network.Key; len(r.hosts) < hostCount; {
			if r.supervised {
				r.hosts = append(r.hosts, network.SystemdHost(t))
			} else {
				r.hosts = append(r.hosts, network.Host(t))
			}
		}
	}
	switch {
	case r.isEtcd():
		r.program = newEtcd(r)
	case r.isValkey():
		r.program = newValkey(r)
	default:
		r.program = newStore(r)
	}
	return r
}

func (r *rig) run() {
	r.note("%+v", r.setup)
	if r.auth {
		flavortest.Secure(r, r.user.Dir)
	}
	if r.controllers {
		r.user.Write("control.yaml", "version: 1\nstack: control\ngroups:\n  ctl: {size: 3, provider: process, flavor: ebb, removal: {settleFor: 0s}}\n")
		r.user.Run("apply", "-f", "control.yaml")
		r.user.Await("the first controller to hand over", func() bool { return r.user.ControllerPID() == 0 })
	}
	r.writeSpec(r.good)
	r.note("the spec is:\n%s", r.user.Read("ebb.yaml"))
	r.change("apply")
	r.recover()
	r.writer, r.servers = startWriter(r), startCensus(r)
	r.writer.fill()
	for range 2 + r.choices.IntN(2) {
		r.episode = episode{before: r.db.Instances, floor: len(r.db.Instances)}
		r.servers.reset()
		login := r.login.Load()
		for range 1 + r.choices.IntN(4) {
			r.move()
			r.busy = true
			time.Sleep(time.Duration(r.targets.IntN(pick(r.targets, 20, 300, 1500))) * time.Millisecond) // so that the next strikes at a random moment
			r.look()
		}
		r.judgeStatus()
		for _, heal := range slices.Backward(r.heal) {
			heal()
		}
		r.note("the faults end")
		r.recover()
		r.judge()
		r.judgeCredentials(login)
	}
	r.writer.stop()
	r.judgeTeardown()
}

func (r *rig) note(format string, args ...any) {
	r.Helper()
	r.Logf("%6.1fs %s", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

// fail ends the sequence with a fault of ebb's.
func (r *rig) fail(kind, format string, args ...any) {
	r.Helper()
	events := strings.Split(r.user.Try("events").Stdout, "\n")
	r.Fatalf("FAULT (%s): %s\n%s%s\n%s", kind, fmt.Sprintf(format, args...), r.user.Try("status", group).Text(), r.user.Try("why", group).Text(),
		strings.Join(events[max(0, len(events)-40):], "\n"))
}

func (r *rig) writeSpec(e edition) { r.user.Write("ebb.yaml", r.spec(e, r.sshKey)) }

// look asks ebb where the members are, and reports whether it has answered.
func (r *rig) look() bool {
	var status api.Status
	if json.Unmarshal([]byte(r.user.Try("status", group, "-o", "json").Stdout), &status) != nil || len(status.Stacks) == 0 {
		return false
	}
	r.fetchLogin()
	if r.db = status.Stacks[0].Groups[0]; r.writer != nil {
		r.writer.aim(r.endpoints())
	}
	return true
}

func endpoint(in api.Instance) string {
	return net.JoinHostPort(in.Address, strconv.Itoa(cmp.Or(in.Ports["client"], in.Ports["sql"], in.Ports["http"])))
}

func (r *rig) serving() []api.Instance {
	return slices.DeleteFunc(slices.Clone(r.db.Instances), func(in api.Instance) bool { return in.Phase != model.Serving })
}

func (r *rig) endpoints() (endpoints []string) {
	for _, in := range r.serving() {
		endpoints = append(endpoints, endpoint(in))
	}
	return endpoints
}

// change runs a changing command without waiting for its work, and notes what its plan promised. If it
// asks, the operator agrees. It returns how the command ended, and whether the change is stored.
func (r *rig) change(args ...string) (ebbtest.Result, bool) {
	words := 1 // of the command's name
	if args[0] == "snapshot" {
		words++
	}
	result := r.user.Try(slices.Insert(slices.Clone(args), words, "--detach", "-o", "json")...)
	if result.Code == 3 && strings.Contains(result.Stderr, "add --yes") {
		args = slices.Insert(slices.Clone(args), words, "--yes")
		result = r.user.Try(slices.Insert(slices.Clone(args), words, "--detach", "-o", "json")...)
	}
	var accepted api.Accepted
	stored := json.Unmarshal([]byte(result.Stdout), &accepted) == nil && accepted.Change != nil
	r.note("$ ebb %s (exit %d)\n%s", strings.Join(args, " "), result.Code, strings.TrimSpace(result.Stderr))

	r.mu.Lock()
	defer r.mu.Unlock()
	// An answer that was lost is given again without its plan.
	lost := stored && accepted.Plan.Groups == nil || !stored && result.Code == 1 && !strings.Contains(result.Stderr, "nothing was changed")
	r.unknown = r.unknown || lost
	for _, g := range accepted.Plan.Groups {
		if g.Group == group && !slices.Contains([]string{"pause", "release"}, accepted.Plan.Kind) {
			r.floor = min(r.floor, g.FewestAlive)
		}
	}
	for _, step := range accepted.Plan.Steps {
		if step.Do == "remove" {
			r.agreed[cmp.Or(step.Instance, "many")] = true
		}
	}
	return result, stored
}
