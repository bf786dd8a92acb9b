// Package importer writes a spec for an InfraKit group file or an Inago group folder.
package importer

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// Options is what the source does not say.
type Options struct {
	// Stack is the stack's name. The default is that of the first group.
	Stack string
	// Slices is the size of an Inago group. The default is 1.
	Slices int
}

// Result is a spec, and what the source has that the spec does not carry over.
type Result struct {
	// Spec is YAML that begins with the notes as comments. Its paths start from the working folder.
	Spec  []byte
	Notes []string
}

// draft is a spec being written.
type draft struct {
	groups, vars mapping
	notes        []string
}

func (d *draft) notef(format string, args ...any) {
	d.notes = append(d.notes, strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
}

// Import reads a folder as an Inago group, and a file as InfraKit's. It changes nothing.
func Import(path string, opts Options) (*Result, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	d := &draft{}
	switch {
	case info.IsDir():
		err = d.readInago(path, cmp.Or(opts.Slices, 1))
	case opts.Slices != 0:
		err = fmt.Errorf("%s is a file, and only an Inago group's folder takes a number of slices", path)
	default:
		err = d.readInfraKit(path)
	}
	if err != nil {
		return nil, err
	}
	top := mapping{{"version", 1}, {"stack", cmp.Or(opts.Stack, d.groups[0].key)}}
	if len(d.vars) > 0 {
		top.add("vars", d.vars)
	}
	top.add("groups", d.groups)
	var out strings.Builder
	for _, note := range d.notes {
		out.WriteString("# " + printable(note) + "\n")
	}
	top.write(&out, "")
	return &Result{Spec: []byte(out.String()), Notes: d.notes}, nil
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// nameFor returns the nearest name that a spec accepts and that the mapping does not have yet.
func nameFor(wanted string, taken mapping) string {
	base := cmp.Or(strings.Trim(fmt.Sprintf("%.56s", notInName.ReplaceAllString(wanted, "-")), "-_"), "main")
	name := base
	for n := 2; taken.has(name); n++ {
		name = base + "-" + strconv.Itoa(n)
	}
	return name
}

// groupName is nameFor with a note where the name differs.
func (d *draft) groupName(wanted string) string {
	name := nameFor(wanted, d.groups)
	if name != wanted {
		d.notef("group %q is named %s, since a spec cannot have that name", wanted, name)
	}
	return name
}

// literal keeps text from being taken for a reference to a variable.
func literal(text string) string { return strings.ReplaceAll(text, "${var.", "$${var.") }
