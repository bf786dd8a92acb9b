//go:build real && linux

package torture

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

// The kinds of fault.
const (
	dataLost    = "data is lost"
	outage      = "an outage that the plan ruled out"
	unagreed    = "without consent"
	falseStatus = "status is false"
	noWayOut    = "the remedies lead nowhere"
	leftRunning = "something is left running"
)

const (
	lookPace = 250 * time.Millisecond
	// maxRemedies bounds the remedies that one recovery follows, and workLimit the work after each.
	maxRemedies = 8
	workLimit   = 3 * time.Minute
	// grace is how long the operator lets a degraded group be, since a crash or a failover ends by itself.
	grace = 15 * time.Second
	// clientTimeout is how long a new client tries before it calls a cluster unusable.
	clientTimeout = 12 * time.Second
)

// awaitEnd returns once ebb is no longer at work on the group. That takes room on its disk, as its remedy says.
func (r *rig) awaitEnd() {
	if r.makeRoom != nil {
		r.makeRoom()
	}
	limit := time.Now().Add(workLimit)
	if r.server == "opensearch" { // each node takes half a minute to start, and one change may replace five
		limit = limit.Add(workLimit)
	}
	for ; !r.look() || r.db.State == model.Working || r.hostsAtWork(); time.Sleep(lookPace) {
		if time.Now().After(limit) {
			r.fail(noWayOut, "the group never comes to rest")
		}
	}
}

// settled has ebb take a fresh look, and reports whether it then calls the group settled.
func (r *rig) settled() bool {
	return r.user.Try("wait", stack, "--timeout", "3s").Code == 0 && r.look() && r.db.State == model.Settled
}

var printedCommand = regexp.MustCompile(`(?m)(?:^\s*|: )ebb ([^\n` + "`" + `]+)$`)

// remedies returns the changing commands that `ebb why` prints, in order.
func (r *rig) remedies() (commands []string) {
	for _, match := range printedCommand.FindAllStringSubmatch(r.user.Try("why", group).Stdout+r.whyHosts(), -1) {
		if command := match[1]; !slices.Contains([]string{"logs", "why", "cannot"}, strings.Fields(command)[0]) && !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	return commands
}

// recover does as ebb says until the group has settled: the first remedy that it has tried least.
func (r *rig) recover() {
	tried := map[string]int{}
	var refused []string
	for followed, since := 0, time.Now(); ; time.Sleep(lookPace) {
		switch r.awaitEnd(); {
		case r.db.State == model.Settled && r.settled():
			return
		case r.db.State == model.Settled && r.whyHosts() == "", r.db.State == model.Working:
			continue
		case r.db.State == model.Degraded && time.Since(since) < grace && !r.thinned:
			continue
		}
		// That remedy is for what is lost for good, and the operator knows when it has taken that much.
		remedies := slices.DeleteFunc(r.remedies(), func(command string) bool { return strings.HasPrefix(command, "recover ") })
		if len(remedies) == 0 && time.Since(since) < 4*grace {
			continue
		}
		if followed++; followed > maxRemedies || len(remedies) == 0 {
			r.fail(noWayOut, "the group is %s after %d remedies", r.db.State, followed-1)
		}
		command := slices.MinFunc(remedies, func(a, b string) int { return tried[a] - tried[b] })
		tried[command]++
		// One may be refused because the group has moved on, but not while it is still printed.
		if result, stored := r.change(strings.Fields(command)...); !stored && result.Code != 1 && slices.Contains(r.remedies(), command) {
			if refused = append(refused, command); slices.Index(refused, command) < len(refused)-1 {
				r.fail(noWayOut, "ebb %s is printed, and refused: %s", command, result.Stderr)
			}
			tried[command]--
		}
		since = time.Now()
	}
}

// patiently repeats a question of a new client until it is answered.
func (r *rig) patiently(ask func(context.Context) error) (err error) {
	for limit := time.Now().Add(clientTimeout); time.Now().Before(limit); time.Sleep(lookPace) {
		r.fetchLogin()
		ctx, cancel := context.WithTimeout(r.Context(), clientTimeout/2)
		err = ask(ctx)
		if cancel(); err == nil {
			return nil
		}
	}
	return err
}

// usable returns why a new client cannot use the cluster, or why its members are not ebb's instances.
func (r *rig) usable() error {
	return r.patiently(func(ctx context.Context) error {
		if _, err := r.program.read(ctx, r.endpoints(), []string{"first-1", "first-2", "first-4", "{crowded}first-0"}); err != nil {
			return fmt.Errorf("a new client fails: %w", err)
		}
		members, err := r.program.members(ctx, r.endpoints())
		if err == nil && !slices.Equal(slices.Sorted(slices.Values(members)), slices.Sorted(slices.Values(r.endpoints()))) {
			err = fmt.Errorf("the cluster's members are %q, and ebb's are %q", members, r.endpoints())
		}
		return err
	})
}

// judgeStatus demands, while faults last, that a group which is called settled works.
func (r *rig) judgeStatus() {
	if r.look(); r.db.State != model.Settled || !r.settled() {
		return
	}
	if err := r.usable(); err != nil && r.settled() && r.usable() != nil {
		r.fail(falseStatus, "the group is called settled, and %v", err)
	}
}

// judge ends an episode.
func (r *rig) judge() {
	for _, tidy := range r.tidy {
		tidy()
	}
	if err := r.usable(); err != nil {
		r.fail(falseStatus, "the group is called settled, and %v", err)
	}
	var missing []string
	var acked int
	if err := r.patiently(func(ctx context.Context) (err error) {
		missing, acked, err = r.writer.missing(ctx, r.endpoints())
		return err
	}); err != nil {
		r.fail(falseStatus, "the group is called settled, and its data cannot be read: %v", err)
	}
	if len(missing) > 0 {
		r.fail(dataLost, "%d of %d acknowledged writes do not read back, such as %q", len(missing), acked, missing[:min(5, len(missing))])
	}
	if fewest := r.servers.reset(); fewest < r.floor-r.harmed && !r.unknown {
		r.fail(outage, "only %d servers ran; the plans promised %d, and faults hit %d", fewest, r.floor, r.harmed)
	}
	for _, in := range r.before {
		// usable has shown that the instances are just the cluster's members.
		stays := slices.ContainsFunc(r.db.Instances, func(now api.Instance) bool { return now.ID == in.ID })
		if !stays && !r.agreed[in.Name] && !r.agreed["many"] && !r.unknown {
			r.fail(unagreed, "%s has left the cluster, and no plan said so", in.Name)
		}
	}
	r.judgeProcesses(len(r.db.Instances))
	r.note("all is well: %d members, %d writes", len(r.db.Instances), acked)
}

func (r *rig) judgeProcesses(want int) {
	if err := r.patiently(func(context.Context) error {
		if running := r.running(); len(running) != want {
			return fmt.Errorf("%d servers run, for %d instances", len(running), want)
		}
		return nil
	}); err != nil {
		r.fail(leftRunning, "%v", err)
	}
}

func (r *rig) judgeTeardown() {
	if r.plain("destroy", stack, "--destroy-data", "--yes") != 0 {
		r.fail(noWayOut, "the stack cannot be destroyed")
	}
	r.judgeProcesses(0)
	for _, h := range r.hosts {
		for _, args := range h.Processes() {
			if strings.Contains(args, "/ebb/") && !strings.Contains(args, "read ebb_line") {
				r.fail(leftRunning, "%s still runs %s", h.Address, args)
			}
		}
	}
	if left := r.user.Processes(); len(left) > 0 && !r.controllers && !r.overSSH {
		r.fail(leftRunning, "processes %v still run", left)
	}
}
