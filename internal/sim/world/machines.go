package world

import (
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	// restartPause is how long a supervisor waits before each start, and rebootTime how long a reboot takes.
	restartPause = 2 * time.Second
	rebootTime   = 3 * time.Second
)

// restartLater has the node's supervisor start it, once its guard agrees.
func (w *World) restartLater(n *Node) {
	if n.restarting || !n.Supervised {
		return
	}
	n.restarting = true
	w.after(restartPause, func() {
		if n.restarting = false; !n.Supervised || n.On || !n.Exists || n.Host != nil && !n.Host.Runs() {
			return
		}
		switch guarded := len(n.Traits.Ops) > 0; {
		case guarded && (n.Standing == Left || w.WouldStartEmpty(n, n.Revision)):
			return // no later try would differ
		case !guarded || !w.WouldHarm(n):
			w.SwitchOn(n)
		}
		if !n.On {
			w.restartLater(n)
		}
	})
}

// Reboot ends the node's units and those of its guests, and starts its own again after a while.
func (w *World) Reboot(n *Node, after time.Duration) {
	if !n.On {
		return
	}
	w.Kill(n)
	starts := n.Starts
	w.after(after, func() {
		if n.Starts == starts && !n.Stopped && (n.Host == nil || n.Host.Runs()) {
			w.SwitchOn(n)
		}
	})
}

// maintain runs a command once. One that begins with "reboot" reboots the machine, in all of its records.
func (w *World) maintain(n *Node, in *model.Instance) model.Result {
	switch {
	case !n.Runs() || n.Hung:
		return failed("its machine does not answer")
	case n.Maintenance == in.Maintenance.ID:
		return done()
	}
	n.Maintenance, n.Maintained = in.Maintenance.ID, n.Maintained+1
	if in.Maintenance.Command[0] != "reboot" {
		return done()
	}
	for _, same := range w.Machine(n) {
		w.Reboot(same, rebootTime)
	}
	return pending("the machine is about to go down")
}

// Machine returns the node, with those that other inventories have for the same machine.
func (w *World) Machine(n *Node) (nodes []*Node) {
	for _, other := range w.Nodes {
		if other == n || other.Exists && n.Traits.Borrowed && other.Traits.Borrowed && other.Address == n.Address {
			nodes = append(nodes, other)
		}
	}
	return nodes
}

// Guests returns the nodes that have been made on this one.
func (n *Node) Guests() []*Node { return n.guests }

func (n *Node) supervision() model.Supervision {
	found := model.Supervision{Possible: n.Supervisable, On: n.Supervised}
	if n.Runs() {
		found.Run = n.Run
	}
	return found
}
