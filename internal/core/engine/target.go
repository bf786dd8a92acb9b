package engine

import (
	"cmp"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Level is a set of the things that a target can name.
type Level int

// The levels of a target.
const (
	AtStack Level = 1 << iota
	AtGroup
	AtInstance
	AtAny = AtStack | AtGroup | AtInstance
)

func (l Level) String() string {
	var nouns []string
	for i, noun := range []string{"stack", "group", "instance"} {
		if l&(1<<i) != 0 {
			nouns = append(nouns, noun)
		}
	}
	if len(nouns) == 3 {
		return "stack, group or instance"
	}
	return strings.Join(nouns, " or ")
}

// Target is what a user has named.
type Target struct {
	Path   string
	Level  Level
	Groups []*plan.Group
	// Instance is set if the target is one.
	Instance *model.Instance
}

// Resolve finds STACK, STACK/GROUP or STACK/GROUP/INSTANCE, or an unambiguous ending of one, among
// the given levels. An instance's ID stands for its name. A prefix never matches.
func (e *Engine) Resolve(text string, levels Level) (Target, error) {
	stack, text := CutLimit(text)
	matches := func(levels Level) []Target {
		return slices.DeleteFunc(e.matches(strings.Split(text, "/"), levels), func(t Target) bool { return stack != "" && t.Groups[0].Group.Key.Stack() != stack })
	}
	found := matches(levels)
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		var paths []string
		for _, t := range found[:min(len(found), 5)] {
			paths = append(paths, t.Path)
		}
		return Target{}, errorf(Invalid, "%q could be %s; name one of them", text, strings.Join(paths, " or "))
	}
	if other := matches(AtAny); len(other) > 0 {
		return Target{}, errorf(Invalid, "%s is not what this command takes: name one %s", other[0].Path, levels)
	}
	if stack != "" && text != stack {
		return Target{}, errorf(NotFound, "stack %s has no %s %q; `ebb status` lists them", stack, levels, text)
	}
	return Target{}, errorf(NotFound, "there is no %s %q; `ebb status` lists them", levels, text)
}

// limitMark is in no name and no address.
const limitMark = "//"

// Limit returns a target that is looked for only in one stack. An empty one becomes that stack.
func Limit(stack, target string) string { return stack + limitMark + cmp.Or(target, stack) }

// CutLimit undoes Limit. The stack is empty for a target that has none.
func CutLimit(text string) (stack, target string) {
	if stack, target, limited := strings.Cut(text, limitMark); limited {
		return stack, target
	}
	return "", text
}

// Instances returns every instance that a target could be.
func (e *Engine) Instances(text string) []Target {
	return e.matches(strings.Split(text, "/"), AtInstance)
}

func (e *Engine) matches(parts []string, levels Level) []Target {
	// A full path wins over an ending, or it could not be written at all.
	if len(parts) == 1 && levels&AtStack != 0 {
		if groups := e.Stack(parts[0]); len(groups) > 0 {
			return []Target{{Path: parts[0], Level: AtStack, Groups: groups}}
		}
	}
	if len(parts) > 1 {
		g := e.groups[model.KeyOf(parts[0], parts[1])]
		if g != nil && len(parts) == 2 && levels&AtGroup != 0 {
			return []Target{groupTarget(g)}
		}
		if g != nil && len(parts) == 3 && levels&AtInstance != 0 {
			return instanceTarget(g, parts[2])
		}
	}
	var found []Target
	for key, g := range e.groups {
		if len(parts) == 1 && levels&AtGroup != 0 && key.Name() == parts[0] {
			found = append(found, groupTarget(g))
		}
		if levels&AtInstance != 0 && (len(parts) == 1 || len(parts) == 2 && key.Name() == parts[0]) {
			found = append(found, instanceTarget(g, parts[len(parts)-1])...)
		}
	}
	slices.SortFunc(found, func(a, b Target) int { return strings.Compare(a.Path, b.Path) })
	return found
}

func groupTarget(g *plan.Group) Target {
	return Target{Path: string(g.Group.Key), Level: AtGroup, Groups: []*plan.Group{g}}
}

// instanceTarget prefers the newest of a name, which an older one that is going may still carry.
func instanceTarget(g *plan.Group, name string) []Target {
	for _, in := range slices.Backward(g.Instances) {
		if in.Name == name || in.ID == name {
			return []Target{{Path: in.Path(), Level: AtInstance, Groups: []*plan.Group{g}, Instance: in}}
		}
	}
	return nil
}

// WasDestroyed reports whether history remembers the destruction or release of this target.
func (e *Engine) WasDestroyed(text string) bool {
	stack, text := CutLimit(text)
	for _, change := range e.history.changes {
		if kind := Kind(change.Kind); kind != Destroy && kind != Remove && kind != Release || !change.Within(stack) {
			continue
		}
		if change.Target == text || strings.HasSuffix(change.Target, "/"+text) {
			return true
		}
		for _, key := range change.Groups {
			if Kind(change.Kind) != Remove && (string(key) == text || key.Name() == text || key.Stack() == text) {
				return true
			}
		}
	}
	return false
}
