package sim

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// rule spoils the calls of one op, on one subject or on all.
type rule struct {
	op      model.Op
	subject string
	mishap
}

func (st *story) follow(call *model.Call) mishap {
	for _, r := range st.rules {
		switch {
		case r.op != call.Op:
		case r.subject == "all", r.subject == call.Name, call.Instance != nil && r.subject == call.Instance.Name,
			call.Scene != nil && r.subject == call.Scene.Group.Key.Name():
			return r.mishap
		}
	}
	return mishap{}
}

// node returns the newest node of a name. One that was never made is an empty one.
func (st *story) node(name string) *world.Node {
	for _, n := range slices.Backward(st.world.Nodes) {
		if n.Name == name {
			return n
		}
	}
	return &world.Node{}
}

// record returns the newest record of a name, or nil.
func (st *story) record(name string) *model.Instance {
	for key := range st.store.Groups {
		for _, in := range slices.Backward(st.store.Of(key)) {
			if in.Name == name {
				return in
			}
		}
	}
	return nil
}

// harm has something go wrong, or come right again.
func (st *story) harm(verb string, args []string) (err error) {
	defer st.world.Changed()
	st.note("FAULT %s %v", verb, args)
	kinds := map[string]mishapKind{
		"fails": fails, "refuses": refuses, "hangs": hangs, "is-ignored": isIgnored, "comes-late": comesLate,
		"lands-yet-fails": landsYetFails, "has-no-listing": listFails,
	}
	switch verb {
	case "call": // OP SUBJECT HOW ['MESSAGE']
		if kinds[args[2]] == none {
			return fmt.Errorf("no call %s", args[2])
		}
		st.rules = append(st.rules, rule{model.Op(args[0]), args[1], mishap{kinds[args[2]], append(args, "")[3]}})
	case "heal":
		st.rules = nil
		clear(st.world.Broken)
		st.healNodes()
	case "crash":
		st.crash()
	case "lose-lease": // the calls that it has under way may still land
		st.seat = st.successors()[0]
		st.crash()
	case "freeze-controller":
		var d time.Duration
		d, err = time.ParseDuration(args[0])
		st.freeze(d)
	case "crash-after": // OP COUNT
		return st.crashAfter(model.Op(args[0]), args[1])
	case "break": // an instance's name, or the arguments of apply and then a group
		return st.spoil(st.world.Broken, args)
	case "forget": // the arguments of apply, and then a group
		return st.spoil(st.world.Forgetful, args)
	case "failover-lag":
		st.world.FailoverLag, err = time.ParseDuration(args[0])
	case "add-member": // GROUP voter|learner
		st.world.AddStray(st.store.Groups[keyOf(args[0])], model.Stray{ID: "by-hand", Detail: "a " + args[1], Voter: args[1] == "voter"})
	case "alarm":
		st.world.ClusterOf(st.store.Groups[keyOf(args[0])]).Alarm = st.world.Now
	case "jam": // its members run, and work only once all have restarted
		st.world.ClusterOf(st.store.Groups[keyOf(args[0])]).DownUntilRestarted(st.world.Of(keyOf(args[0])))
	case "list-lag":
		st.world.ListLag, err = time.ParseDuration(args[0])
	case "catch-up":
		st.world.CatchUp, err = time.ParseDuration(args[0])
	case "supervisors":
		st.world.Supervisors = true
	case "shard-size":
		st.world.ShardSize, err = strconv.Atoi(args[0])
	case "zones":
		st.world.Zones, err = strconv.Atoi(args[0])
	case "move-in":
		st.moveIn(keyOf(args[0]))
	case "stray":
		st.plantStray(st.specs[""])
	default:
		for _, name := range args {
			if err := st.harmNode(verb, st.node(name)); err != nil {
				return err
			}
		}
	}
	return err
}

func (st *story) harmNode(verb string, n *world.Node) error {
	if !n.Exists {
		return fmt.Errorf("no such node exists")
	}
	switch verb {
	case "kill":
		st.world.Kill(n)
	case "reboot":
		st.world.Reboot(n, 5*time.Second)
	case "wreck":
		n.Wrecked = true
		st.world.Kill(n)
	case "lose":
		st.world.Lose(n)
	case "vanish":
		st.world.Vanish(n)
	case "freeze":
		n.Hung = true
	case "sicken":
		n.Sick = true
	case "only-copy":
		n.OnlyCopy = true
	case "cut":
		n.Cut = true
	case "unlist":
		n.Unlisted = true
	default:
		return fmt.Errorf("a story has no word %q", verb)
	}
	st.hintAt(n)
	return nil
}

// spoil adds a name or a revision to a set of the world.
func (st *story) spoil(set map[string]bool, args []string) error {
	if len(args) == 1 {
		set[args[0]] = true
		return nil
	}
	stack, err := st.readSpec(args[:len(args)-1])
	if err == nil {
		set[stack.Groups[args[len(args)-1]].Revision] = true
	}
	return err
}

// crashAfter kills the controller just after each of the next calls of an op has had its effect.
func (st *story) crashAfter(op model.Op, count string) error {
	left, err := strconv.Atoi(count)
	others := st.crashes
	st.crashes = func() bool {
		landed := slices.ContainsFunc(st.flights, func(f *flight) bool { return f.call.Op == op && f.landed })
		if landed && left > 0 {
			left--
			return true
		}
		return others()
	}
	return err
}
