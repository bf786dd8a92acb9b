package opensearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// floodBlock is the ID of the block that a full disk puts on an index.
const floodBlock = "12"

// Observe asks each node for its name, and the manager for the rest.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	return f.TLS.Observe(ctx, c, f.observe)
}

func (f *flavor) observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.ClusterView{}, err
	}
	view := model.ClusterView{Members: map[string]model.MemberView{}}
	for _, n := range s.nodes[:len(c.Members)] {
		id, fault := s.idOf(n.in), s.fault(n)
		view.Members[n.in.ID] = model.MemberView{
			Up: n.up, Healthy: fault == "", Dependent: n.up && s.outage != "", Leader: id != "" && id == s.Manager, Version: n.Version.Number, Detail: fault,
			// One that the manager still has may only be slow, and has its shards.
			Unknown: n.doubt || !n.up && id != "",
		}
	}
	if c.ID == "" {
		return kit.Unfounded(view, "cluster"), nil
	}
	if view.Reason = s.outage; s.outage != "" {
		view.Remedies = model.Remedies{model.Advice("Bring most of its managers back, and check what ebb logs in with.")}
		return view, nil
	}
	_, view.Reason = s.short()
	view.Available, view.Settled, view.Problems, view.Strays = true, view.Reason == "", s.problems(), s.strays()
	if view.Settled && s.lacksReplicas() {
		view.Warnings = []string{"an index has more replicas than there are nodes for, so the cluster stays yellow"}
	} else if !view.Settled {
		view.Remedies = model.Remedies{model.Advice("If that lasts, GET /_cluster/allocation/explain says why.")}
	}
	if chore := s.nextChore(); chore != nil {
		view.Chore, view.ChoreKind = chore.what, model.ChoreUndoes
	}
	return view, nil
}

func (s *survey) fault(n *node) string {
	switch id := s.idOf(n.in); {
	case !n.up:
		return n.trouble
	case s.outage != "":
		return s.outage
	case id == "":
		return "it is not in the cluster"
	case n.in.Member != "" && id != n.in.Member:
		return "it has come back as a new node, so it has lost its data"
	}
	return ""
}

func (s *survey) problems() (problems []model.Problem) {
	report := func(reason, advice string) {
		problems = append(problems, model.Problem{Reason: reason, Remedies: model.Remedies{model.Advice(advice)}})
	}
	if red := s.red(); red != "" {
		report(red, "Bring back the node that has it. If that is lost, restore the index or delete it.")
	}
	for _, id := range slices.Sorted(maps.Keys(s.Blocks.Global)) {
		report("the cluster is blocked: "+s.Blocks.Global[id].Description, "Lift the block in the cluster's settings.")
	}
	for _, index := range slices.Sorted(maps.Keys(s.Blocks.Indices)) {
		if _, full := s.Blocks.Indices[index][floodBlock]; full {
			report("index "+index+" refuses writes, since a disk is nearly full", "Make room, or add a node.")
			break
		}
	}
	return problems
}

// strays returns the nodes that are not instances.
func (s *survey) strays() (strays []model.Stray) {
	voters := s.Metadata.Coordination.Voters
	for _, id := range slices.Sorted(maps.Keys(s.Nodes)) {
		other := s.Nodes[id]
		if !slices.ContainsFunc(s.nodes, func(n *node) bool { return kit.UniqueName(n.in) == other.Name }) {
			strays = append(strays, model.Stray{
				ID: id, Detail: fmt.Sprintf("node %s at %s, which goes once it is drained and stopped", other.Name, other.Address),
				Voter: s.f.Role != Data && slices.Contains(voters, id), Working: true,
			})
		}
	}
	return strays
}

// Recognize finds the instances among the manager's nodes by their names.
func (f *flavor) Recognize(ctx context.Context, c *model.Cluster) (model.Census, error) {
	s, err := f.survey(ctx, c)
	if err != nil || s.outage != "" {
		return model.Census{}, cmp.Or(err, errors.New(s.outage))
	}
	census := model.Census{ClusterID: s.Cluster, Members: map[string]model.Membership{}}
	for _, n := range s.nodes[:len(c.Members)] {
		if n.up && n.Cluster != s.Cluster && n.Cluster != unformed {
			return census, kit.DifferentClusters(s.witness.in, n.in)
		} else if id := s.idOf(n.in); id != "" {
			census.Members[n.in.ID] = f.membership(id)
		}
	}
	for _, stray := range s.strays() {
		census.Strangers = append(census.Strangers, s.Nodes[stray.ID].Name)
	}
	return census, nil
}
