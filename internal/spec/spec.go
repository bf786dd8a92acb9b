// Package spec reads ebb.yaml into the model, and lists all that is wrong with it by file and line.
package spec

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// Version is the version of the spec format that this ebb reads.
const Version = 1

// Options is what a spec is read with.
type Options struct {
	// Name is the file's name in messages.
	Name string
	// Dir is the absolute path of the folder that relative paths start from.
	Dir string
	// Vars overrides the defaults under `vars`.
	Vars    map[string]string
	Catalog adapter.Catalog
	// Folders holds flavors' folders that were packed elsewhere. Any other is read from its path.
	Folders map[string][]byte
	// Sources does the same for the other files whose content is stored.
	Sources map[string]model.SourceFile
	// Sealed keeps the reader off this machine's files: it neither reads one nor tells whether one exists.
	Sealed bool
}

type stackDoc struct {
	Version int      `json:"version"`
	Stack   string   `json:"stack"`
	Vars    *node    `json:"vars"`
	Include []string `json:"include"`
	Groups  *node    `json:"groups"`
}

// Parse checks a spec and fills in its defaults. It reads the files that the spec names and calls
// nothing. The error is a *Faults.
func Parse(source []byte, opts Options) (*model.StackSpec, error) {
	r := &report{file: cmp.Or(opts.Name, "ebb.yaml"), folders: map[string][]byte{}}
	r.sources = &adapter.Sources{Dir: opts.Dir, Carried: opts.Sources, Sealed: opts.Sealed}
	var stack *model.StackSpec
	if root := readTree(source, r); root != nil {
		stack = readStack(root, opts, r)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return stack, nil
}

func readStack(root *node, opts Options, r *report) *model.StackSpec {
	const starter = "a spec has `version`, `stack` and `groups`; `ebb init` writes one"
	switch root.kind {
	case mapKind:
	case nullKind:
		r.add(root.at, "", "the spec is empty", starter)
		return nil
	default:
		r.wrongType(root, "the spec", "a mapping", starter)
		return nil
	}
	if v := root.get("version"); v != nil && v.kind == numberKind && withoutZeroFraction(v.literal) != strconv.Itoa(Version) {
		r.add(v.at, "version", "this ebb reads specs of version 1, and this is version "+v.text, "write `version: 1`, or use a newer ebb")
		return nil
	}
	// Keys that begin with x- hold anchors, and mean nothing themselves.
	root = readVariables(root.get("vars"), opts.Vars, r).expand(root.without(func(key string) bool {
		return key == "vars" || strings.HasPrefix(key, "x-")
	}))
	doc := stackDoc{Version: Version}
	r.decode(root, "", &doc)
	if doc.Version != Version {
		r.add(root.get("version").at, "version", "this ebb reads specs of version 1", "write `version: 1`")
	}
	for _, need := range [][2]string{{"version", "version: 1"}, {"stack", "stack: NAME"}, {"groups", "groups: {NAME: {size: 1, provider: process}}"}} {
		if root.get(need[0]) == nil && !misspelt(root, need[0]) {
			r.add(root.at, need[0], "the spec has no `"+need[0]+"`", "add `"+need[1]+"`")
		}
	}
	if name := root.get("stack"); name != nil && name.scalar() {
		r.checkName(name.at, "stack", "a stack", doc.Stack, plainName)
	}
	r.stack = doc.Stack
	stack := &model.StackSpec{Name: doc.Stack, Include: readInclude(root.get("include"), r)}
	if doc.Groups != nil && r.isMap(doc.Groups, "groups", "write it as {NAME: {size: 1, provider: process}}") {
		stack.Groups = readGroups(doc.Groups, opts, r)
	}
	if stack.Warnings, stack.Sources = r.warnings, r.sources.Read; len(r.folders) > 0 {
		stack.Folders = r.folders
	}
	return stack
}

// misspelt reports whether the mapping has a key that is refused with a suggestion of this one.
func misspelt(n *node, key string) bool {
	return slices.ContainsFunc(n.entries, func(e entry) bool { return nearest(e.key, []string{key}) != "" })
}

func readGroups(n *node, opts Options, r *report) map[string]*model.GroupSpec {
	if len(n.entries) == 0 {
		r.add(n.at, "groups", "the spec has no groups", "add one; to remove a whole stack, use `ebb destroy`")
	}
	all := &groupSet{byName: map[string]*group{}, specs: map[string]*model.GroupSpec{}}
	for _, e := range n.entries {
		r.checkName(e.at, "groups."+e.key, "a group", e.key, plainName)
		g := readGroup(e, opts, r)
		all.list = append(all.list, g)
		all.byName[e.key], all.specs[e.key] = g, g.spec
	}
	all.checkReferences()
	all.checkCycles()
	all.setRepairDefaults()
	for _, g := range all.list {
		g.checkTemplates(all)
		g.checkFolderForSecrets(all)
	}
	return all.specs
}

func readInclude(list *node, r *report) (paths []string) {
	if list == nil {
		return nil
	}
	for _, item := range list.items {
		if !item.scalar() {
			continue
		}
		if !filepath.IsLocal(item.text) {
			r.add(item.at, "include", quote(item.text)+" is not inside the spec's folder", "move it there, and name it by a relative path")
			continue
		}
		if err := statWithin(r.sources, item.text); err != nil {
			r.add(item.at, "include", "cannot include "+quote(item.text)+": "+withoutPath(err).Error(), "name a file or folder that lies beside the spec")
		}
		paths = append(paths, filepath.ToSlash(filepath.Clean(item.text)))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// statWithin fails for a path that does not exist, or that a link leads out of the spec's folder.
func statWithin(sources *adapter.Sources, path string) error {
	if sources.Sealed {
		return nil // whoever packed it has checked
	}
	root, err := os.OpenRoot(cmp.Or(sources.Dir, "."))
	if err != nil {
		return err
	}
	defer root.Close()
	_, err = root.Stat(path)
	return err
}
