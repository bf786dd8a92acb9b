package valkey

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// goal is what the cluster should become.
type goal struct {
	shards, replicas int
	// going nodes must end up with nothing. doomed nodes are likely to go next, so they are the last
	// to be given anything.
	going, doomed func(*node) bool
}

// usable reports whether the node can be given a part.
func (g goal) usable(n *node) bool {
	return n.up && n.joined() && n.in.Phase != model.Joining && !g.going(n)
}

func (f *flavor) goal(c *model.Cluster, going func(*node) bool) goal {
	return goal{
		shards: max(1, c.Spec.Size/(f.Replicas+1)), replicas: f.Replicas, going: going,
		doomed: func(n *node) bool { return kit.Going(c, n.in) },
	}
}

// restingGoal adds shards as nodes allow. It takes none away for a shrink that has not begun, or
// was halted: only where the group has its size and `replicas` has risen.
func (f *flavor) restingGoal(c *model.Cluster, s *survey) goal {
	g := f.goal(c, func(*node) bool { return false })
	if usable := len(s.where(g.usable)); usable != c.Spec.Size || len(s.nodes) != usable {
		g.shards = max(min(g.shards, usable/(f.Replicas+1)), len(s.owners()))
	}
	return g
}

// drainingGoal goes straight to the spec's number of shards, so that a shrink by several moves each
// key once. A shard may go short of a replica while a node is being replaced.
func (f *flavor) drainingGoal(c *model.Cluster, s *survey, going func(*node) bool) goal {
	g := f.goal(c, going)
	usable := len(s.where(g.usable))
	g.shards = min(g.shards, max(usable/(f.Replicas+1), len(s.owners())), usable)
	return g
}

// arrangement is the part that each node should have.
type arrangement struct {
	// primaries keep or get slots. One that is going holds them until a replica takes over.
	primaries []*node
	// dissolving primaries give all their slots away.
	dissolving []*node
	// primaryOf holds each replica that a shard needs, whether it follows already or not.
	primaryOf map[*node]*node
	replicas  []*node
}

// arrange changes as little as it can, and gives the same answer at each stage of the way there.
func (s *survey) arrange(g goal) *arrangement {
	a := &arrangement{primaryOf: map[*node]*node{}}
	owners := s.owners()
	slices.SortStableFunc(owners, func(x, y *node) int { return slices.Compare(s.expendable(g, x), s.expendable(g, y)) })
	kept := min(len(owners), g.shards)
	a.primaries, a.dissolving = slices.Clip(owners[:kept]), owners[kept:]

	for _, primary := range a.primaries {
		a.keepReplicas(s, g, primary)
	}
	free := func() []*node {
		return s.where(func(n *node) bool {
			return g.usable(n) && !slices.Contains(a.primaries, n) && a.primaryOf[n] == nil && !slices.Contains(a.dissolving, s.primaryOf(n))
		})
	}
	for len(a.primaries) < g.shards && len(free()) > 0 {
		primary := best(free(), func(n *node) []int {
			return []int{rank(g.doomed(n)), rank(n.follows != ""), -len(s.followers(n)), crowding(n, a.primaries)}
		})
		a.primaries = append(a.primaries, primary)
		a.keepReplicas(s, g, primary)
	}
	for candidates := free(); len(candidates) > 0 && len(a.primaries) > 0; candidates = free() {
		neediest := best(a.primaries, func(p *node) []int { return []int{len(a.members(g, p))} })
		if len(a.members(g, neediest)) > g.replicas {
			break
		}
		a.assign(best(candidates, func(n *node) []int {
			return []int{rank(g.doomed(n)), crowding(n, a.members(g, neediest))}
		}), neediest)
	}
	if len(a.dissolving) == 0 {
		a.findSuccessors(g)
		a.separate(g)
	}
	return a
}

// expendable orders shards: the greatest is dissolved first.
func (s *survey) expendable(g goal, primary *node) []int {
	going, doomed := 0, 0
	for _, n := range append(s.followers(primary), primary) {
		going, doomed = going+rank(g.going(n)), doomed+rank(g.doomed(n))
	}
	return []int{going, rank(s.dwindling(primary)), doomed, primary.in.Number}
}

// keepReplicas keeps as many of the primary's followers as its shard needs.
func (a *arrangement) keepReplicas(s *survey, g goal, primary *node) {
	followers := slices.DeleteFunc(s.followers(primary), func(n *node) bool { return !g.usable(n) })
	for len(followers) > 0 && len(a.members(g, primary)) <= g.replicas {
		n := best(followers, func(n *node) []int {
			return []int{rank(!n.linked()), rank(g.doomed(n)), crowding(n, a.members(g, primary))}
		})
		a.assign(n, primary)
		followers = slices.DeleteFunc(followers, func(other *node) bool { return other == n })
	}
}

func (a *arrangement) assign(replica, primary *node) {
	if a.primaryOf[replica] == nil {
		a.replicas = append(a.replicas, replica)
	}
	a.primaryOf[replica] = primary
}

// members returns the nodes that will make up the primary's shard.
func (a *arrangement) members(g goal, primary *node) []*node {
	var nodes []*node
	if !g.going(primary) {
		nodes = append(nodes, primary)
	}
	for _, n := range a.replicas {
		if a.primaryOf[n] == primary {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// findSuccessors takes a replica from another shard for one that would be left without any node.
func (a *arrangement) findSuccessors(g goal) {
	for _, primary := range a.primaries {
		if len(a.members(g, primary)) > 0 || len(a.replicas) == 0 {
			continue
		}
		n := best(a.replicas, func(n *node) []int { return []int{-len(a.members(g, a.primaryOf[n]))} })
		if len(a.members(g, a.primaryOf[n])) > 1 {
			a.assign(n, primary)
		}
	}
}

// separate swaps replicas between shards while that spreads them better. A replica that is in sync
// moves only to get off a shared host, since its shard is short of a copy meanwhile; for zones it stays.
func (a *arrangement) separate(g goal) {
	cost := func(primary *node) (total int) {
		members := a.members(g, primary)
		for i, n := range members {
			total += crowding(n, members[:i])
		}
		return total
	}
	for improved := true; improved; {
		improved = false
		for i, x := range a.replicas {
			for _, y := range a.replicas[:i] {
				px, py := a.primaryOf[x], a.primaryOf[y]
				before, worthwhile := cost(px)+cost(py), 1
				if x.follows == px.id || y.follows == py.id {
					worthwhile = sameHost / 2
				}
				a.primaryOf[x], a.primaryOf[y] = py, px
				if before-cost(px)-cost(py) >= worthwhile {
					improved = true
				} else {
					a.primaryOf[x], a.primaryOf[y] = px, py
				}
			}
		}
	}
}

// sameHost is the cost of two nodes on one host. Two in one zone cost 1.
const sameHost = 1000

func crowding(n *node, others []*node) (cost int) {
	for _, other := range others {
		if cmp.Or(n.in.Host, n.in.Address) == cmp.Or(other.in.Host, other.in.Address) {
			cost += sameHost
		}
		cost += rank(n.in.Zone != "" && n.in.Zone == other.in.Zone)
	}
	return cost
}

// best returns the first of the nodes with the lowest score.
func best(nodes []*node, score func(*node) []int) *node {
	return slices.MinFunc(nodes, func(x, y *node) int { return slices.Compare(score(x), score(y)) })
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}
