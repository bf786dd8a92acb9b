// Package world is a fake of all that ebb acts on: providers, machines, disks, and clusters with a
// quorum, a leader and data that can be lost. It answers the engine's calls, and calls nothing real.
//
// It defends nothing that a real provider would not. Told to stop the last copy of some data, it does.
package world

import (
	"slices"
	"strconv"
	"time"

	"example.com/ebb/internal/core/model"
)

// World is the truth. Whoever changes a field of it, or of a node, calls Changed.
type World struct {
	Now time.Time
	// Nodes and Disks hold all that was ever made, oldest first.
	Nodes []*Node
	Disks []*Disk
	// Version grows with each change.
	Version int

	// WarmUp is how long a started node takes to answer, CatchUp how long its cluster then takes to
	// be fully replicated, and LeaveLag how long a leave takes to show where it can be confirmed.
	WarmUp, CatchUp, LeaveLag time.Duration
	// ListLag is how long a new node stays out of inexact listings, at most its spec's listLag.
	ListLag time.Duration
	// Shards is how much data a member holds. One drain call moves one.
	Shards int64
	// Zones is the number of zones that machines are spread over.
	Zones int
	// Broken holds the revisions and the names whose units exit as soon as they start.
	Broken map[string]bool
	// Forgetful holds the revisions that start without the data that another has left.
	Forgetful map[string]bool
	// FailoverLag, if set, says that members keep nothing across a crash. It is how long the others
	// then take to stop copying from one that is down.
	FailoverLag time.Duration
	// Supervisors says that providers which run units have a supervisor.
	Supervisors bool
	// ShardSize, if set, is how many members of a flavor without a quorum have the same data.
	ShardSize int

	// Snapshots holds when each group's last snapshot was taken.
	Snapshots map[model.GroupKey]time.Time

	nodes    map[string]*Node
	disks    map[string]*Disk
	byGroup  map[model.GroupKey][]*Node
	clusters map[model.GroupKey]*Cluster
	timers   []timer
}

// Node is an instance as it really is.
type Node struct {
	ID, Name, Revision, Zone, Address string
	Group                             model.GroupKey
	Host                              *Node
	// Disks are its own, and Holds those of its guests.
	Disks, Holds []*Disk
	// Traits are those of its provider and flavor. Probed says that ebb can tell more than whether it is on.
	Traits model.Traits
	Probed bool
	// Listens is the address at which it answers a probe. Empty is any.
	Listens string

	Exists, On bool
	// Vanished: it was deleted behind ebb's back, and a start makes it again.
	Vanished bool
	// Hung: it is on and does not answer. Sick: it answers that it is not well. Cut: not even its
	// provider can see it. Unlisted: listings leave it out. Wrecked: only a real restart brings it up.
	Hung, Sick, Cut, Unlisted, Wrecked bool
	// Starts counts the times that its units were started. Destroyed says that ebb did that.
	Starts    int
	Destroyed bool
	// Stopped says that ebb has stopped it since it last meant to start it.
	Stopped bool
	// Supervisable says that it has a supervisor, Supervised that this is on, and Run names its last start.
	Supervisable, Supervised bool
	Run                      string
	// Maintained counts the commands that have run on it, and Maintenance is the ID of the last.
	Maintained  int
	Maintenance string

	Cluster  *Cluster
	Standing Standing
	// Admitted is when it got that standing.
	Admitted time.Time
	// Shard is as in model.MemberView.
	Shard string
	// Shards is the data that it alone holds.
	Shards int64
	// Emptied says that it runs without the data that it had. OnlyCopy says that nobody can rebuild
	// its shards, and that a drain hook counts none while it is down.
	Emptied, OnlyCopy bool
	// Drained says that it takes no work, and Announced that beforeStop has run and afterStart has not.
	Drained, Announced bool
	// Links holds the IDs of the linked instances that its files name.
	Links []string

	// Seeded names the source whose data was written to its disks before its first start.
	Seeded string

	// Holding is the credentials that it runs with, and files those that it would start with.
	Holding, files Holding

	guests       []*Node
	warm, seeded bool
	listedFrom   time.Time
	// wrote is the revision that wrote its data, and crashedAt when it last died without a stop.
	wrote     string
	crashedAt time.Time
	// restarting says that its supervisor is at work.
	restarting bool
	// stray is set for a member that is not an instance at all.
	stray *model.Stray
}

// Disk is a volume as it really is.
type Disk struct {
	ID, Name string
	// Owner is the node that has it or had it last.
	Owner  *Node
	Host   *Node
	Exists bool
}

type timer struct {
	at time.Time
	do func()
}

// New returns an empty world in which everything is immediate.
func New(now time.Time) *World {
	return &World{
		Now: now, Broken: map[string]bool{}, Forgetful: map[string]bool{}, nodes: map[string]*Node{}, disks: map[string]*Disk{},
		byGroup: map[model.GroupKey][]*Node{}, clusters: map[model.GroupKey]*Cluster{}, Snapshots: map[model.GroupKey]time.Time{},
	}
}

// Node returns the node that was made for an instance's ID, or nil.
func (w *World) Node(id string) *Node { return w.nodes[id] }

// Disk returns the disk that was made for a volume's ID, or nil.
func (w *World) Disk(id string) *Disk { return w.disks[id] }

// Of returns all nodes that were made for a group, oldest first.
func (w *World) Of(key model.GroupKey) []*Node { return w.byGroup[key] }

// Advance moves the clock forward.
func (w *World) Advance(now time.Time) {
	if now.After(w.Now) {
		w.Now = now
	}
	for i := 0; i < len(w.timers); {
		if t := w.timers[i]; t.at.After(w.Now) {
			i++
		} else {
			w.timers = slices.Delete(w.timers, i, i+1)
			t.do()
			w.Changed()
		}
	}
}

func (w *World) after(d time.Duration, do func()) {
	if d <= 0 {
		do()
		return
	}
	w.timers = append(w.timers, timer{w.Now.Add(d), do})
}

// Changed lets the clusters react to a change.
func (w *World) Changed() {
	w.Version++
	for _, c := range w.clusters {
		c.elect()
	}
}

// Reachable reports whether the node's provider can see it and act on it.
func (n *Node) Reachable() bool {
	return !n.Cut && (n.Host == nil || n.Host.Runs() && !n.Host.Hung && n.Host.Reachable())
}

// Runs reports whether its units run.
func (n *Node) Runs() bool { return n.Exists && n.On }

// Answers reports whether it can be talked to.
func (n *Node) Answers() bool { return n.Runs() && n.warm && !n.Hung && n.Reachable() }

// Healthy reports whether it does its work, as far as the probes of its spec could ever tell.
func (n *Node) Healthy() bool {
	switch {
	case !n.Probed:
		return n.Runs() && n.Reachable()
	case !n.Answers() || n.Sick:
		return false
	case len(n.Traits.Ops) == 0:
		return true
	}
	return n.Standing == Member && (!n.Traits.Quorum || n.Cluster.Available())
}

// Failing reports whether it is unhealthy by itself, and not only because its cluster is down.
func (n *Node) Failing() bool {
	return !n.Healthy() && (!n.Probed || !n.Answers() || n.Sick || n.Standing != Member)
}

// WouldStartEmpty reports whether a start at the revision would ignore the node's data.
func (w *World) WouldStartEmpty(n *Node, revision string) bool {
	return w.Forgetful[revision] && n.wrote != "" && n.wrote != revision
}

// WouldHarm reports whether the others would copy from the node, and lose their data, if it started now.
func (w *World) WouldHarm(n *Node) bool {
	return !n.On && !n.crashedAt.IsZero() && n.Standing == Member && w.Now.Sub(n.crashedAt) < w.FailoverLag
}

// Kill ends the node's units, and those of its guests.
func (w *World) Kill(n *Node) {
	if n.On {
		n.crashedAt = w.Now
	}
	w.switchOff(n)
	w.restartLater(n)
	w.Changed()
}

// Vanish deletes the node and leaves its disks, so that a start makes it again.
func (w *World) Vanish(n *Node) {
	w.switchOff(n)
	n.Exists, n.Vanished, n.Supervised = false, true, false
	w.Changed()
}

// Lose takes the node away for good, with its guests and their disks.
func (w *World) Lose(n *Node) {
	w.remove(n)
	w.Changed()
}

// SwitchOn starts the units of a node, unless they run. The caller calls Changed.
func (w *World) SwitchOn(n *Node) {
	if n.On || !n.Exists {
		return
	}
	n.Starts++
	if n.Wrecked || w.Broken[n.Revision] || w.Broken[n.Name] {
		return
	}
	n.Holding = n.files
	n.Run = "run " + strconv.Itoa(n.Starts)
	for _, guest := range n.guests {
		w.restartLater(guest)
	}
	n.On, n.Hung, n.warm, n.crashedAt = true, false, false, time.Time{}
	if n.Emptied = w.WouldStartEmpty(n, n.Revision); !n.Emptied {
		n.wrote = n.Revision
	}
	starts := n.Starts
	w.after(w.WarmUp, func() { n.warm = n.warm || n.Starts == starts })
	if n.Cluster != nil {
		w.unsettle(n.Cluster)
	}
}

func (w *World) switchOff(n *Node) {
	n.On = false
	for _, guest := range n.guests {
		w.switchOff(guest)
	}
}

func (w *World) remove(n *Node) {
	w.switchOff(n)
	n.Exists, n.Vanished = false, false
	if n.Traits.Borrowed {
		return
	}
	for _, guest := range n.guests {
		w.remove(guest)
	}
	for _, d := range n.Holds {
		d.Exists = false
	}
}
