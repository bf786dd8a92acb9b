package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template/parse"
	"time"

	"example.com/ebb/internal/core/model"
)

// Check returns why a template could not expand for an instance of g, or nil. It looks into every
// branch, taken or not. stack holds the groups of g's stack by name, and file says that it is one.
func Check(text string, g *model.GroupSpec, stack map[string]*model.GroupSpec, file bool) error {
	if !strings.Contains(text, "{{") {
		return nil
	}
	t, err := compile(text)
	if err != nil {
		return err
	}
	if len(t.Templates()) > 1 {
		return errors.New("a template cannot define others")
	}
	if err := takeEveryBranch(t.Root); err != nil {
		return err
	}
	scene := &model.Scene{Roster: sampleRoster("group", g)}
	for _, name := range append(slices.Clone(g.Needs), g.Cluster) {
		if needed := stack[name]; needed != nil {
			quiet := *needed // its own templates are checked where they stand
			quiet.Publish = map[string]string{}
			for key := range needed.Publish {
				quiet.Publish[key] = key
			}
			scene.Related = append(scene.Related, sampleRoster(name, &quiet))
		}
	}
	d := For(scene, scene.Instances[0])
	if file {
		d.source = sampleSource{}
	}
	d.Artifacts = map[string]string{}
	for name := range g.Artifacts {
		d.Artifacts[name] = name
	}
	if hosts := stack[g.Hosts]; hosts != nil {
		d.Host = peerOf(sample(&model.Group{Spec: hosts}, 1))
	}
	// How many peers there are is not known yet, so an index past the samples is not a fault.
	if _, err = d.execute(t); err != nil && !strings.Contains(err.Error(), "out of range") {
		return err
	}
	return nil
}

func sampleRoster(name string, spec *model.GroupSpec) model.Roster {
	g := &model.Group{Key: model.KeyOf("stack", name), Spec: spec}
	return model.Roster{Group: g, Instances: []*model.Instance{sample(g, 1), sample(g, 2), sample(g, 3), sample(g, 4)}}
}

// sample returns a stand-in for an instance of g. Number 0 has no name or address.
func sample(g *model.Group, number int) *model.Instance {
	in := &model.Instance{Group: g.Key, Phase: model.Serving, MadeAt: time.Unix(1, 0), Ports: g.Spec.Ports, Volumes: map[string]model.Attachment{}}
	if number > 0 {
		in.Name, in.ID, in.Address = fmt.Sprint(g.Key.Name(), "-", number), fmt.Sprintf("%0*d", model.IDLength, number), "192.0.2.1"
	}
	for name := range g.Spec.Volumes {
		in.Volumes[name] = model.Attachment{}
	}
	return in
}

// takeEveryBranch rewrites a template so that running it evaluates all that it names.
func takeEveryBranch(list *parse.ListNode) error {
	if list == nil {
		return nil
	}
	var nodes []parse.Node
	for _, node := range list.Nodes {
		var branch *parse.BranchNode
		switch n := node.(type) {
		case *parse.IfNode:
			branch = &n.BranchNode
			node = &parse.ActionNode{NodeType: parse.NodeAction, Pos: n.Pos, Pipe: n.Pipe}
		case *parse.WithNode:
			branch = &n.BranchNode
		case *parse.RangeNode:
			branch = &n.BranchNode
			if _, counts := n.Pipe.Cmds[0].Args[0].(*parse.NumberNode); counts {
				return errors.New("range takes a list such as .Peers, and no number")
			}
		case *parse.BreakNode, *parse.ContinueNode:
			continue
		}
		nodes = append(nodes, node)
		if branch == nil {
			continue
		}
		if err := errors.Join(takeEveryBranch(branch.List), takeEveryBranch(branch.ElseList)); err != nil {
			return err
		}
		if node.Type() == parse.NodeAction {
			nodes = append(nodes, branch.List)
		}
		if branch.ElseList != nil {
			nodes, branch.ElseList = append(nodes, branch.ElseList), nil
		}
	}
	list.Nodes = nodes
	return nil
}
