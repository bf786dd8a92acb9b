package model

import (
	"slices"
	"strings"
	"text/template/parse"
)

// FilesUse reports whether the template of any file reads a top-level field of its data.
func (s *GroupSpec) FilesUse(field string) bool {
	for _, u := range s.Units {
		for _, text := range u.Files {
			if templateUses(text, field) {
				return true
			}
		}
	}
	return false
}

// unitsUse is FilesUse, for commands and variables too.
func (s *GroupSpec) unitsUse(field string) bool {
	for _, u := range s.Units {
		for _, v := range u.Env {
			if templateUses(v.Text, field) {
				return true
			}
		}
		if slices.ContainsFunc(u.Command, func(text string) bool { return templateUses(text, field) }) {
			return true
		}
	}
	return s.FilesUse(field)
}

// templateUses reports whether any branch of a template reads a top-level field of its data.
func templateUses(text, field string) bool {
	if !strings.Contains(text, field) {
		return false // which spares the parse
	}
	tree, defined := parse.New("t"), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", defined); err != nil {
		return false // it cannot be expanded either
	}
	for _, t := range defined {
		if nodeUses(t.Root, field) {
			return true
		}
	}
	return false
}

// nodeUses takes any dot or variable for the template's data, since each may hold it.
func nodeUses(node parse.Node, field string) bool {
	uses := func(n parse.Node) bool { return nodeUses(n, field) }
	switch n := node.(type) {
	case *parse.FieldNode:
		return n.Ident[0] == field
	case *parse.VariableNode:
		return len(n.Ident) > 1 && n.Ident[1] == field
	case *parse.ChainNode:
		return n.Field[0] == field || uses(n.Node)
	case *parse.ListNode:
		return n != nil && slices.ContainsFunc(n.Nodes, uses)
	case *parse.PipeNode:
		return n != nil && slices.ContainsFunc(n.Cmds, func(c *parse.CommandNode) bool { return slices.ContainsFunc(c.Args, uses) })
	case *parse.ActionNode:
		return uses(n.Pipe)
	case *parse.TemplateNode:
		return uses(n.Pipe)
	case *parse.IfNode:
		return uses(&n.BranchNode)
	case *parse.RangeNode:
		return uses(&n.BranchNode)
	case *parse.WithNode:
		return uses(&n.BranchNode)
	case *parse.BranchNode:
		return uses(n.Pipe) || uses(n.List) || uses(n.ElseList)
	}
	return false
}
