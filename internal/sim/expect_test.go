package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/world"
)

func keyOf(group string) model.GroupKey { return model.KeyOf("shop", group) }

// expect compares one thing with what the story says of it.
func (st *story) expect(what string, args []string) error {
	switch what {
	case "log":
		return inOrder(st.trace.lines[st.since:], args)
	case "no-log":
		for _, text := range args {
			if inOrder(st.trace.lines[st.since:], []string{text}) == nil {
				return fmt.Errorf("the log has %q", text)
			}
		}
		return nil
	case "steps":
		var steps []string
		for _, step := range st.plan.Steps {
			steps = append(steps, map[bool]string{true: "! "}[step.Grave]+map[bool]string{true: "later "}[step.Blocked]+revisions.ReplaceAllString(step.Text, "REV"))
		}
		return same(strings.Join(steps, " | "), strings.Join(args, " | "))
	case "asks":
		return same(strconv.FormatBool(st.plan.Beyond || len(st.plan.Unagreed()) > 0), args[0])
	case "promise":
		return same(strconv.Itoa(st.plan.Groups[0].FewestAlive), args[0])
	case "would-halt":
		return inOrder([]string{st.plan.Groups[0].Reason}, args)
	case "no-warning":
		return same(strings.Join(st.plan.Warnings, " | "), "")
	case "warning":
		return inOrder(st.plan.Warnings, args)
	case "change":
		change := st.store.Changes[st.change.ID]
		return begins(string(change.State), change.Reason, args)
	case "quiet":
		st.demandSilence()
		return nil
	case "state", "why":
		return st.expectStatus(what, st.engine.Group(keyOf(args[0])), args[1:])
	default:
		got, err := st.truth(what, args[0])
		if err != nil {
			return err
		}
		return same(got, strings.Join(args[1:], " "))
	}
}

func (st *story) expectStatus(what string, g *plan.Group, args []string) error {
	switch {
	case g == nil:
		return same("gone", args[0])
	case what == "why":
		var waits []string
		for _, w := range st.engine.Waits(g) {
			waits = append(waits, fmt.Sprintf("%s waits for %s", w.Subject, w.For), w.Detail, map[bool]string{true: "no deadline", false: "has a deadline"}[w.Deadline.IsZero()], w.Remedies.String(), fmt.Sprintf("after %d attempts", w.Attempts))
		}
		return inOrder(waits, args)
	case g.Status.State == model.Settled:
		st.check.Settled(g.Group.Key)
	}
	return begins(string(g.Status.State), g.Status.Reason, args)
}

// truth returns a fact about a group or a node, from the world or the store.
func (st *story) truth(what, name string) (string, error) {
	key, n := keyOf(name), st.node(name)
	names := func(keep func(*world.Node) bool) (string, error) {
		var kept []string
		for _, n := range st.world.Of(key) {
			if keep(n) {
				kept = append(kept, n.Name)
			}
		}
		slices.Sort(kept)
		return strings.Join(kept, " "), nil
	}
	switch what {
	case "running":
		return names((*world.Node).Runs)
	case "supervised":
		return names(func(n *world.Node) bool { return n.Exists && n.Supervised })
	case "commands":
		return strconv.Itoa(n.Maintained), nil
	case "existing":
		return names(func(n *world.Node) bool { return n.Exists })
	case "members":
		return names(func(n *world.Node) bool { return n.Standing == world.Member || n.Standing == world.Learner })
	case "made":
		return strconv.Itoa(len(st.world.Of(key))), nil
	case "size":
		return strconv.Itoa(st.store.Groups[key].Size()), nil
	case "fewest":
		return strconv.Itoa(st.extremes[key].fewest), nil
	case "most":
		return strconv.Itoa(st.extremes[key].most), nil
	case "outages":
		return strconv.Itoa(st.world.ClusterOf(st.store.Groups[key]).Outages), nil
	case "elections":
		return strconv.Itoa(st.world.ClusterOf(st.store.Groups[key]).Elections), nil
	case "leader":
		return st.world.ClusterOf(st.store.Groups[key]).Leader.Name, nil
	case "starts":
		return strconv.Itoa(n.Starts), nil
	case "revisions":
		counts := map[string]int{}
		for _, n := range st.world.Of(key) {
			counts[n.Revision]++
		}
		return strings.Trim(fmt.Sprint(slices.Sorted(maps.Values(counts))), "[]"), nil
	case "emptied":
		return names(func(n *world.Node) bool { return n.Emptied })
	case "host":
		return n.Host.Name, nil
	case "phase":
		if in := st.record(name); in != nil {
			return string(in.Phase), nil
		}
		return "removed", nil
	case "volume":
		return st.volumeOf(n), nil
	case "actions":
		var ends []string
		for _, a := range st.engine.Group(key).Actions {
			ends = append(ends, strings.TrimSpace(a.Name+" "+string(a.State)+" "+a.Reason))
		}
		slices.Sort(ends)
		return strings.Join(ends, " "), nil
	}
	return "", fmt.Errorf("a story cannot expect %q", what)
}

// volumeOf says how a node's first disk stands.
func (st *story) volumeOf(n *world.Node) string {
	d := n.Disks[0]
	switch v := st.store.Volumes[d.ID]; {
	case !d.Exists && v == nil:
		return "deleted"
	case !d.Exists:
		return "lost"
	case v == nil:
		return "unrecorded"
	case d.Owner != n:
		return "given to " + d.Owner.Name
	case v.State == model.Retained && v.Until.IsZero():
		return "retained for good"
	default:
		return string(v.State)
	}
}

func same(got, want string) error {
	if got != want {
		return fmt.Errorf("got %q", got)
	}
	return nil
}

// begins compares a state with the first argument, and looks for the others in its reason.
func begins(state, reason string, args []string) error {
	if state != args[0] || slices.ContainsFunc(args[1:], func(text string) bool { return !strings.Contains(reason, text) }) {
		return fmt.Errorf("got %s: %s", state, reason)
	}
	return nil
}

// inOrder looks for each text in a later line than the one before.
func inOrder(lines, texts []string) error {
	rest := lines
	for _, text := range texts {
		i := slices.IndexFunc(rest, func(line string) bool { return strings.Contains(line, text) })
		if i < 0 {
			return fmt.Errorf("%q does not follow in %q", text, lines[max(0, len(lines)-12):])
		}
		rest = rest[i+1:]
	}
	return nil
}
