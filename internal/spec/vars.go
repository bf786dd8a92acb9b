package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// reference matches ${var.NAME}, its escape with a second dollar sign, and one that is not closed.
var reference = regexp.MustCompile(`\$?\$\{var\.([^}\s]*)(\}?)`)

// variables replaces references in the values of a tree.
type variables struct {
	*report
	values map[string]*node
	spent  int
}

// readVariables returns the declared variables with the overrides applied. An override takes the
// type of its default where it can, so that a number stays one in free-form properties.
func readVariables(declared *node, overrides map[string]string, r *report) *variables {
	v := &variables{report: r, values: map[string]*node{}}
	if declared == nil {
		declared = &node{}
	}
	if declared.kind != mapKind && declared.kind != nullKind && declared.kind != brokenKind {
		r.add(declared.at, "vars", "vars must be a mapping, and is "+declared.describe(), "write `vars: {NAME: DEFAULT}`")
	}
	for _, e := range declared.entries {
		key, value := "vars."+e.key, e.value
		if !wordName.pattern.MatchString(e.key) {
			r.add(e.at, key, quote(e.key)+" cannot be the name of a variable", wordName.hint)
		}
		text, overridden := overrides[e.key]
		switch {
		case value.kind == listKind || value.kind == mapKind:
			r.add(e.at, key, "variable "+e.key+" must be one value, and is "+value.describe(), "share a list or a mapping with a YAML anchor")
			value = &node{kind: brokenKind}
		case overridden:
			given := &node{kind: textKind, text: text}
			if k, literal := classify(text); k == value.kind || value.kind == nullKind {
				given.kind, given.literal = k, literal
			}
			value = given
		case value.kind == nullKind:
			r.add(e.at, key, "variable "+e.key+" has no value", "pass --var "+e.key+"=VALUE, or give it a default")
			value = &node{kind: brokenKind}
		case strings.Contains(value.text, "${var."):
			r.add(e.at, key, "the default of "+e.key+" cannot use another variable", "write the value out")
		}
		v.values[e.key] = value
	}
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		if v.values[name] == nil {
			r.add(declared.at, "vars", "--var or --var-file sets "+quote(name)+", which the spec does not declare", v.hint(name))
		}
	}
	return v
}

// ParseVars reads a file that maps the names of variables to their values. The error is a *Faults.
func ParseVars(source []byte, name string) (map[string]string, error) {
	r, vars := &report{file: name}, map[string]string{}
	const hint = "write a line `NAME: VALUE` for each variable, or {} for none"
	if root := readTree(source, r); root != nil && root.kind == nullKind {
		r.add(root.at, "", "the file is empty", hint)
	} else if root != nil && r.isMap(root, "a file of variables", hint) {
		for _, e := range root.entries {
			if vars[e.key] = e.value.text; !e.value.scalar() {
				r.wrongType(e.value, "variable "+e.key, "one value", "write `"+e.key+": VALUE`, with \"\" for empty text")
			}
		}
	}
	return vars, r.err()
}

func (v *variables) hint(name string) string {
	if v.full() {
		return ""
	}
	if names := slices.Sorted(maps.Keys(v.values)); nearest(name, names) != "" {
		return suggest(name, names)
	}
	return "declare it at the top, as `vars: {NAME: DEFAULT}`"
}

// expand returns a copy of the tree with references replaced.
func (v *variables) expand(n *node) *node {
	out := *n
	out.items, out.entries = slices.Clone(n.items), slices.Clone(n.entries)
	for i, item := range out.items {
		out.items[i] = v.expand(item)
	}
	for i, e := range out.entries {
		if strings.Contains(e.key, "${var.") {
			v.add(e.at, "", "a key cannot use a variable", "write the key out")
		}
		out.entries[i].value = v.expand(e.value)
	}
	if n.kind == textKind && strings.Contains(n.text, "${var.") {
		v.expandText(&out)
	}
	return &out
}

func (v *variables) expandText(n *node) {
	written := n.text
	n.text = reference.ReplaceAllStringFunc(written, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		name, closed := strings.CutSuffix(strings.TrimPrefix(match, "${var."), "}")
		value := v.values[name]
		switch {
		case !closed:
			v.add(n.at, "", "a reference to a variable is not closed", "write ${var.NAME}, or $${var. for the text itself")
		case value == nil:
			v.add(n.at, "", "there is no variable "+quote(name), v.hint(name))
		case value.kind == brokenKind || v.spent > maxExpansion:
		default:
			if v.spent += len(value.text); v.spent > maxExpansion {
				v.add(n.at, "", "variables make the spec larger than 32 MiB", "put large text in a file, and name it in `include`")
				break
			}
			if n.varied = true; match == written {
				n.kind, n.literal = value.kind, value.literal
			}
			return value.text
		}
		n.kind = brokenKind
		return ""
	})
}
