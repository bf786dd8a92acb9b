// Package unitdir is how providers that run units on a machine keep their instances there:
//
//	ROOT/instances/STACK.GROUP.ID/   labels, files/, on a host work/, and the provider's notes on each unit
//	ROOT/volumes/ID/
//
// The instance's folder is its Handle.
package unitdir

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Root is the folder of one provider on one machine.
type Root string

// Instances returns the folder that holds all instances.
func (r Root) Instances() string { return path.Join(string(r), "instances") }

// Instance returns the instance's folder.
func (r Root) Instance(in *model.Instance) string {
	return path.Join(r.Instances(), Prefix(in.Group)+escape(in.ID))
}

// Volume returns the folder of the volume with this ID.
func (r Root) Volume(id string) string { return path.Join(string(r), "volumes", escape(id)) }

// Prefix is what the folder names of a group's instances begin with, and no others.
func Prefix(group model.GroupKey) string {
	return escape(group.Stack()) + "." + escape(group.Name()) + "."
}

// escape makes a name a single path element without dots. It is never empty.
func escape(name string) string {
	if name == "" {
		return "%"
	}
	return strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

// Files returns the folder for rendered files, given the instance's.
func Files(dir string) string { return path.Join(dir, "files") }

// Labels returns the content of the instance's labels file.
func Labels(in *model.Instance) string {
	return in.Name + " " + in.Revision + " " + in.Manifest() + "\n"
}

// ParseLabels reads what Labels wrote.
func ParseLabels(text string) (name, revision, manifest string) {
	name, rest, _ := strings.Cut(strings.TrimSpace(text), " ")
	revision, manifest, _ = strings.Cut(rest, " ")
	return name, revision, manifest
}

// FileNames returns the names of the unit's files in order, and refuses one that would land outside
// the files folder.
func FileNames(u model.Unit) ([]string, error) {
	names := slices.Sorted(maps.Keys(u.Files))
	for _, name := range names {
		if !filepath.IsLocal(name) || path.Clean(name) == "." {
			return nil, fmt.Errorf("cannot write file %q of unit %s: the name leaves the instance's folder", name, u.Name)
		}
	}
	return names, nil
}

// Digest stands for the content of a unit's files, to tell whether the unit has loaded them.
func Digest(u model.Unit) string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(u.Files)) {
		fmt.Fprintf(sum, "%q %q\n", name, u.Files[name])
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

// Env returns all that ebb adds to a unit's environment, secrets too.
func Env(u model.Unit, dir string) []string {
	return slices.Concat(u.Env, u.Secrets, []string{"EBB_FILES=" + Files(dir)})
}

// Command returns the unit's argument list, given where ebb's binary is.
func Command(u model.Unit, binary string) []string {
	if u.Builtin {
		return append([]string{binary}, u.Command...)
	}
	return u.Command
}

// UnitNames lists the units of the instance's revision, the main one first.
func UnitNames(s *model.Subject) []string {
	var names []string
	for _, u := range s.Spec.Units {
		names = append(names, u.Name)
	}
	return names
}

// LogUnit returns the unit that a request for logs names, which by default is the main one.
func LogUnit(s *model.Subject, opts model.LogOptions) (string, error) {
	names := UnitNames(s)
	switch {
	case opts.Unit == "" && len(names) > 0:
		return names[0], nil
	case slices.Contains(names, opts.Unit):
		return opts.Unit, nil
	}
	return "", fmt.Errorf("%s has no unit %q; its units are %s", s.Name, opts.Unit, strings.Join(names, ", "))
}

// Summarize fills in an instance's presence and detail from its units. logs holds the last lines of
// those that are down.
func Summarize(l *model.Listed, logs map[string]string) {
	l.Presence = model.Off
	if len(l.Units) > 0 {
		l.Presence = l.Units[0].State
	}
	for _, u := range l.Units {
		if u.State != model.Off {
			continue
		}
		l.Detail = "unit " + u.Name + " is not running"
		if u.Exit != "" {
			l.Detail += " (" + u.Exit + ")"
		}
		if said := logs[u.Name]; said != "" {
			l.Detail += ": " + strings.ToValidUTF8(said, "?")
		}
		return
	}
}
