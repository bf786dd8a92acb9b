package world

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

// Standing is a node's place in its cluster.
type Standing int

// The standings.
const (
	Outside Standing = iota
	// Learner: it is enrolled, and has no vote.
	Learner
	Member
	// Left: it has been removed for good.
	Left
)

// Cluster is the software on the nodes of one or more groups.
type Cluster struct {
	ID string
	// Nodes are its learners and members, whether or not they still exist.
	Nodes  []*Node
	Leader *Node
	// Outages counts the times that it lost its quorum, and Elections those that it lost its leader.
	Outages, Elections int
	// Behind says that its data is short of copies until further notice.
	Behind bool
	// Alarm is since when it has refused writes, if it does.
	Alarm time.Time
	// Loaded names the source whose data it has, if that is not its own.
	Loaded string
	// Outage, if set, is what it says while it is not available.
	Outage string

	// stuck holds the nodes that must start anew before it is available, with their starts so far.
	stuck             map[*Node]int
	quorum, available bool
	settledAt         time.Time
	chores            int
}

// ClusterOf returns the newest cluster that a group's instances form or join.
func (w *World) ClusterOf(g *model.Group) *Cluster {
	key := g.Key
	if g.Spec.Cluster != "" {
		key = key.Sibling(g.Spec.Cluster)
	}
	if w.clusters[key] == nil {
		w.clusters[key] = &Cluster{}
	}
	return w.clusters[key]
}

// Votes returns how many members have a vote, and how many of those answer.
func (c *Cluster) Votes(without ...*Node) (voters, working int) {
	for _, n := range c.Nodes {
		if n.Standing == Member && n.Traits.Quorum && !slices.Contains(without, n) {
			if voters++; n.Answers() {
				working++
			}
		}
	}
	return voters, working
}

// Available reports whether the cluster can change its membership.
func (c *Cluster) Available() bool { return len(c.stuck) == 0 && (!c.quorum || c.available) }

// DownUntilRestarted takes the cluster down until each of the nodes has been restarted or destroyed.
// The caller calls Changed.
func (c *Cluster) DownUntilRestarted(nodes []*Node) {
	c.stuck = map[*Node]int{}
	for _, n := range nodes {
		c.stuck[n] = n.Starts
	}
}

// AddStray gives a group's cluster a member that no provider knows. The caller calls Changed.
func (w *World) AddStray(g *model.Group, stray model.Stray) {
	n := &Node{ID: stray.ID, Name: stray.ID, Traits: g.Spec.Traits, Exists: true, On: stray.Working, warm: true, stray: &stray}
	if w.Admit(g, n, Learner); stray.Voter {
		n.Standing = Member
	}
}

// straysOf returns the members of a scene's cluster that are none of its instances.
func (c *Cluster) straysOf(scene *model.Scene) (strays []model.Stray) {
	for _, n := range c.Nodes {
		recorded := func(r model.Roster) bool { return r.Find(n.ID) != nil && !r.Find(n.ID).Phase.Departed() }
		switch {
		case n.stray != nil:
			strays = append(strays, *n.stray)
		case !recorded(scene.Roster) && !slices.ContainsFunc(scene.Related, recorded):
			strays = append(strays, model.Stray{ID: n.ID, Detail: "it was left behind", Voter: n.Standing == Member && n.Traits.Quorum, Working: n.Answers()})
		}
	}
	return strays
}

func (w *World) removeStray(c *Cluster, id string) model.Result {
	if !c.Available() {
		return pending("quorum is lost")
	}
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.ID == id }); i >= 0 {
		c.Nodes[i].quit()
	}
	return done()
}

func (c *Cluster) elect() {
	maps.DeleteFunc(c.stuck, func(n *Node, starts int) bool { return n.On && n.Starts > starts || n.Destroyed })
	if c.quorum {
		voters, working := c.Votes()
		if c.available && working <= voters/2 {
			c.Outages++
		}
		c.available = working > voters/2
	}
	fit := func(n *Node) bool { return n.Standing == Member && n.Answers() && n.Traits.Quorum == c.quorum }
	if c.Leader != nil && (!fit(c.Leader) || !c.Available()) {
		c.Leader = nil
		c.Elections++
	}
	if c.Leader == nil && c.Available() {
		if i := slices.IndexFunc(c.Nodes, fit); i >= 0 {
			c.Leader = c.Nodes[i]
		}
	}
}

// Admit gives a node a standing in its group's cluster.
func (w *World) Admit(g *model.Group, n *Node, standing Standing) {
	if n.Cluster == nil {
		n.Cluster = w.ClusterOf(g)
		n.Cluster.Nodes = append(n.Cluster.Nodes, n)
		n.Cluster.quorum = n.Cluster.quorum || n.Traits.Quorum
	}
	if standing > n.Standing {
		n.Standing, n.Admitted = standing, w.Now
	}
}

func (n *Node) quit() {
	if n.Cluster != nil {
		n.Cluster.Nodes = slices.DeleteFunc(n.Cluster.Nodes, func(other *Node) bool { return other == n })
		n.Standing = Left
	}
}

func (w *World) unsettle(c *Cluster) { c.settledAt = w.Now.Add(w.WarmUp + w.CatchUp) }

// TakePart has a node join by itself where no step does that, and take on data once it serves.
func (w *World) TakePart(g *model.Group, in *model.Instance, n *Node) {
	spec := g.Spec
	if n.Standing < Member && in.Reached >= model.Joined && !spec.Does(model.OpJoin) && (spec.HasView() || spec.HasRemovalHooks()) && n.Answers() {
		w.Admit(g, n, Member)
		w.Changed()
	}
	if !n.seeded && in.Reached == model.Served && spec.Does(model.OpDrain) {
		n.seeded, n.Shards = true, w.Shards
	}
}

// step carries out a call to a flavor or a hook.
func (w *World) step(call *model.Call) model.Result {
	g, in := call.Scene.Group, call.Instance
	c := w.ClusterOf(g)
	if in == nil {
		if call.Op == model.OpTend {
			c.chores = max(0, c.chores-1)
		}
		if call.Op == model.OpRemoveStray {
			return w.removeStray(c, g.RemoveMember)
		}
		return done()
	}
	n := w.nodeOf(g, in)
	if n == nil {
		return done()
	}
	w.TakePart(g, in, n)
	c = cmp.Or(n.Cluster, c)
	founds := in.Bootstrap && in.Reached < model.Served
	switch call.Op {
	case model.OpEnroll, model.OpJoin, model.OpCanLeave, model.OpDrain, model.OpLeave, model.OpHasLeft:
		if !c.Available() && !founds && !in.Mode.NoSurvivors() {
			return failed("quorum is lost")
		}
	default:
	}
	switch call.Op {
	case model.OpEnroll:
		if !call.Scene.Founds(in) { // or there is no cluster to take it yet
			w.Admit(g, n, Learner)
		}
	case model.OpJoin:
		return w.join(g, n, founds)
	case model.OpCanLeave:
		return w.canLeave(c, n, call.Leavers)
	case model.OpHandoff:
		if successor := w.nodes[call.Successor.ID]; c.Leader == n && successor != nil && successor.Answers() && successor.Standing == Member {
			c.Leader = successor
		}
	case model.OpDrain:
		return drain(n, in)
	case model.OpUndrain:
		n.Drained = false
	case model.OpCheckpoint, model.OpPrepareStart, model.OpVerify:
		return w.keepData(call.Op, n, in)
	case model.OpBeforeStop, model.OpAfterStart:
		n.Announced = call.Op == model.OpBeforeStop
	case model.OpLeave:
		return w.leave(g, c, n, in)
	case model.OpHasLeft:
		if n.Standing != Left && n.Standing != Outside && g.Spec.Does(model.OpLeave) {
			return pending("the cluster still lists " + n.Name)
		}
	default:
	}
	return done()
}

// keepData takes the steps around a restart. It does not foresee that a revision is forgetful where
// it has a checkpoint to go back to.
func (w *World) keepData(op model.Op, n *Node, in *model.Instance) model.Result {
	result := done()
	switch {
	case op != model.OpPrepareStart && !n.Answers():
		return failed(n.Name + " does not answer")
	case op == model.OpCheckpoint:
		result.Checkpoint = []byte("true")
	case op == model.OpVerify && n.Emptied, op == model.OpPrepareStart && in.Checkpoint == nil && w.WouldStartEmpty(n, in.Revision):
		return model.Result{Outcome: model.Refused, Message: "revision " + in.Revision + " does not load its data"}
	case op == model.OpPrepareStart && w.WouldHarm(n):
		return pending("the others still copy from it")
	}
	return result
}

func (w *World) join(g *model.Group, n *Node, founds bool) model.Result {
	if !n.Answers() {
		return pending(n.Name + " does not answer yet")
	}
	if founds && g.Spec.Flavored() && n.Cluster == nil {
		w.clusters[g.Key] = &Cluster{ID: n.ID, Loaded: n.Seeded}
	}
	if n.Standing < Member {
		w.Admit(g, n, Member)
		w.unsettle(n.Cluster)
		if g.Spec.Does(model.OpTend) && g.Spec.Does(model.OpDrain) && !founds {
			n.Cluster.chores = 2
		}
	}
	result := done()
	result.Membership = model.Membership{ClusterID: n.Cluster.ID, Member: n.Name}
	return result
}

func (w *World) canLeave(c *Cluster, n *Node, leavers []*model.Instance) model.Result {
	if !n.Traits.Quorum || n.Standing != Member {
		return done()
	}
	going := []*Node{n}
	for _, in := range leavers {
		going = append(going, w.nodes[in.ID])
	}
	if voters, working := c.Votes(going...); working <= voters/2 {
		return model.Result{Outcome: model.Refused, Message: fmt.Sprintf("without %s only %d of %d voters would work", n.Name, working, voters)}
	}
	return done()
}

// drain moves one shard. The survivors rebuild those of a node that was down when it was chosen. Of
// one that has died since, nobody counts what is left.
func drain(n *Node, in *model.Instance) model.Result {
	n.Drained = true
	switch {
	case n.OnlyCopy && !n.Runs():
		return done()
	case in.Mode == model.Down || in.Mode == model.Teardown || in.Reached < model.Served:
	case !n.Runs():
		return done()
	case !n.Answers():
		return failed(n.Name + " does not answer")
	}
	n.Shards = max(0, n.Shards-1)
	return model.Result{Outcome: model.Done, Remaining: n.Shards}
}

func (w *World) leave(g *model.Group, c *Cluster, n *Node, in *model.Instance) model.Result {
	if voters, working := c.Votes(n); n.Traits.Quorum && n.Standing == Member && working <= voters/2 && !in.Mode.NoSurvivors() {
		return pending("the others would have no quorum")
	}
	lag := w.LeaveLag
	if !g.Spec.Takes(model.OpHasLeft, in) {
		lag = 0
	}
	w.after(lag, func() {
		n.quit()
		w.unsettle(c)
	})
	return done()
}

func (w *World) view(scene *model.Scene) model.ClusterView {
	spec, c := scene.Group.Spec, w.ClusterOf(scene.Group)
	view := model.ClusterView{Available: c.Available(), Settled: true, Members: make(map[string]model.MemberView, len(scene.Instances))}
	switch {
	case !view.Available:
		voters, working := c.Votes()
		view.Settled, view.Reason = false, cmp.Or(c.Outage, fmt.Sprintf("quorum is lost: %d of %d voters answer", working, voters))
	case spec.HasHook(model.OpSettled) && slices.ContainsFunc(w.byGroup[scene.Group.Key], func(n *Node) bool { return n.OnlyCopy && n.Shards > 0 && !n.Runs() }):
		view.Settled, view.Reason = false, "some data has no copy that runs"
	case (spec.Flavored() || spec.HasHook(model.OpSettled)) && (c.Behind || c.settledAt.After(w.Now)):
		view.Settled, view.Reason = false, "a replica is catching up"
	case c.chores > 0 && spec.Does(model.OpTend):
		view.Chore = "even out its data, with " + model.Count(c.chores, "move") + " left"
		if spec.Window != nil {
			view.ChoreKind = model.ChoreUpkeep
		}
	}
	if spec.Flavored() {
		view.Strays = c.straysOf(scene)
	}
	if spec.Flavored() && !c.Alarm.IsZero() {
		view.Problems = []model.Problem{{Reason: "it refuses writes"}}
	}
	for _, in := range scene.Instances {
		if n := w.nodes[in.ID]; n != nil && !in.Phase.Departed() {
			m := model.MemberView{Up: n.Answers(), Healthy: n.Healthy(), Shard: n.Shard, Leader: c.Leader == n && (spec.Flavored() || spec.HasHook(model.OpLeader))}
			if !m.Healthy {
				m.Detail = "it does not do its share"
			}
			view.Members[in.ID] = m
		}
	}
	return view
}

// neediestShard returns the shard of its group that a new node is expected to join, if there are any: one
// that its host lacks, with the fewest members that work or are still coming.
func (w *World) neediestShard(n *Node) string {
	others := w.byGroup[n.Group]
	if others[0].Shard == "" {
		return ""
	}
	rank := map[string]int{}
	for _, other := range others {
		weight := 0
		if other.Host == n.Host && other.Exists {
			weight = len(others)
		} else if other.Healthy() || other.Standing < Member {
			weight = 1
		}
		rank[other.Shard] += weight
	}
	delete(rank, "")
	return slices.MinFunc(slices.Sorted(maps.Keys(rank)), func(a, b string) int { return rank[a] - rank[b] })
}
