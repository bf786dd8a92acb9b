package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

const (
	// maxShown is the length of the longest value that a line of a diff spells out.
	maxShown = 120
	// maxFiles bounds the included files that a diff names.
	maxFiles = 50
)

// Diff lists what differs between two specs of a group, a line for each key, in the user's own key
// names. It shows a secret's reference, which is all that a spec has of it. A nil spec has no keys.
func Diff(before, after *model.GroupSpec) []string {
	was, is := flatten(before), flatten(after)
	var lines []string
	keys := slices.Concat(is.keys, slices.DeleteFunc(slices.Clone(was.keys), func(key string) bool { return is.values[key] != "" }))
	for _, key := range keys {
		a, b := was.values[key], is.values[key]
		switch {
		case a == b:
		case key == "units" && (a == "" || b == ""):
		case strings.HasPrefix(key, capturedPrefix):
			file := capturedFile(key)
			line := "the provider's file " + show(file) + ": " + describeEdit(was.captures(file), is.captures(file))
			if !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		case len(a) <= maxShown && len(b) <= maxShown:
			lines = append(lines, key+": "+cmp.Or(a, "(none)")+" -> "+cmp.Or(b, "(none)"))
		default:
			lines = append(lines, key+": "+describeEdit(a != "", b != ""))
		}
	}
	return lines
}

// DiffIncluded names the included files that differ, and shows none of their content.
func DiffIncluded(before, after map[string]model.SourceFile) (lines []string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		a, had := before[name]
		b, has := after[name]
		if had != has || a.Executable != b.Executable || !bytes.Equal(a.Data, b.Data) {
			lines = append(lines, "the included file "+show(name)+": "+describeEdit(had, has))
		}
	}
	if len(lines) > maxFiles {
		lines = append(lines[:maxFiles], "and "+model.Count(len(lines)-maxFiles, "more included file"))
	}
	return lines
}

// describeEdit words a difference by whether its subject exists before and after.
func describeEdit(before, after bool) string {
	switch {
	case !before:
		return "added"
	case !after:
		return "removed"
	}
	return "changed"
}

// capturedPrefix begins the keys of the files that a provider has captured, which have no key in the spec.
const capturedPrefix = "provider.contents."

// capturedFile turns the key "provider.contents.instance.main.tf.data" into "instance/main.tf".
func capturedFile(key string) string {
	file := strings.TrimPrefix(key, capturedPrefix)
	return strings.Replace(strings.TrimSuffix(file, path.Ext(file)), ".", "/", 1)
}

func (f *flat) captures(file string) bool {
	return slices.ContainsFunc(f.keys, func(key string) bool { return strings.HasPrefix(key, capturedPrefix) && capturedFile(key) == file })
}

// flat is a spec as dotted keys, each with its value as a plan shows it.
type flat struct {
	keys   []string
	values map[string]string
}

func (f *flat) set(key, value string) {
	if value != "" {
		f.keys, f.values[key] = append(f.keys, key), value
	}
}

func flatten(g *model.GroupSpec) *flat {
	f := &flat{values: map[string]string{}}
	if g == nil {
		return f
	}
	f.set("size", strconv.Itoa(g.Size))
	f.add("names", g.Names)
	f.set("provider", g.Provider.Type)
	f.add("provider", g.Provider.Settings)
	f.add("provider.properties", g.Properties)
	f.add("provider.listLag", g.ListLag)
	f.set("flavor", g.Flavor.Type)
	f.addFlavor(g)
	f.set("cluster", g.Cluster)
	f.set("hosts", g.Hosts)
	f.add("ssh", g.SSH)
	f.add("needs", g.Needs)
	f.add("publish", g.Publish)
	for _, name := range slices.Sorted(maps.Keys(g.Ports)) {
		if g.Ports[name] == 0 {
			f.set("ports."+name, "any free port")
		} else {
			f.add("ports."+name, g.Ports[name])
		}
	}
	f.add("volumes", slices.Sorted(maps.Keys(g.Volumes)))
	f.add("volumes", g.Volumes)
	f.add("artifacts", g.Artifacts)
	f.add("secrets", g.Generated)
	f.addUnits(g.Units)
	f.add("health", g.Health)
	f.add("hooks", g.Hooks)
	f.add("cleanups", g.Cleanups)
	f.add("snapshots", g.Snapshots)
	f.add("window", g.Window)
	f.add("minSize", g.MinSize)
	f.set("update.strategy", cmp.Or(string(g.Update.Strategy), "(default)"))
	f.add("update.maxGrowth", g.Update.MaxGrowth)
	if g.Update.MinAlive == nil {
		f.set("update.minAlive", "(default)")
	}
	f.add("update.minAlive", g.Update.MinAlive)
	f.add("update.readyFor", g.Update.ReadyFor)
	f.add("update.canary", g.Update.Canary)
	f.set("update.onFailure", cmp.Or(g.Update.OnFailure, "halt"))
	if g.Removal.Parallel == 0 {
		f.set("removal.parallel", "no limit")
	}
	f.add("removal", g.Removal)
	f.set("repair.after", strings.Replace(g.Repair.After.String(), "forever", "never", 1))
	f.add("repair.brake", g.Repair.Brake)
	f.add("deadline", g.Deadline)
	if g.StartDeadline > 0 {
		f.add("startDeadline", g.StartDeadline)
	}
	f.add("poll", g.Poll)
	f.add("protect", g.Protect)
	f.add("include", g.Bundle.Paths)
	f.set("the spec's folder", g.Dir)
	return f
}

// addFlavor shows a folder by its settings and the digests of its files.
func (f *flat) addFlavor(g *model.GroupSpec) {
	var settings map[string]json.RawMessage
	var folder model.Folder
	if g.Flavor.Kind() != model.FolderType || json.Unmarshal(g.Flavor.Settings, &settings) != nil || json.Unmarshal(settings["folder"], &folder) != nil {
		f.add("flavor", g.Flavor.Settings)
		return
	}
	delete(settings, "folder")
	f.add("flavor", settings)
	f.add("flavor", g.Settings)
	for _, name := range slices.Sorted(maps.Keys(folder.Files)) {
		f.set("the flavor's file "+name, folder.Files[name])
	}
}

func (f *flat) addUnits(units []model.UnitSpec) {
	var names []string
	for _, u := range units {
		names = append(names, u.Name)
	}
	f.add("units", names)
	for _, u := range units {
		key := "units." + u.Name
		if u.Builtin {
			u.Command = append([]string{"ebb"}, u.Command...)
		}
		f.add(key+".command", u.Command)
		f.set(key+".image", u.Image)
		f.set(key+".unitFile", u.UnitFile)
		if u.UnitText != "" {
			f.set(key+".unitFile content", show(u.UnitText))
		}
		f.set(key+".user", u.User)
		for _, name := range slices.Sorted(maps.Keys(u.Env)) {
			f.set(key+".env."+name, showValue(u.Env[name]))
		}
		f.add(key+".files", u.Files)
		for _, name := range slices.Sorted(maps.Keys(u.SecretFiles)) {
			f.set(key+".files."+name, showValue(u.SecretFiles[name]))
		}
		f.add(key+".reload", u.Reload)
		f.set(key+".restart", u.Restart)
	}
}

// add flattens a value by its JSON form, whose keys are those of the spec.
func (f *flat) add(key string, value any) {
	data, err := json.Marshal(value)
	if err != nil {
		f.set(key, fmt.Sprint(value))
		return
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if decoder.Decode(&tree) == nil {
		f.addTree(key, tree)
	}
}

func (f *flat) addTree(key string, tree any) {
	object, ok := tree.(map[string]any)
	if !ok {
		if tree != nil {
			f.set(key, show(tree))
		}
		return
	}
	if v, ok := valueOf(key, object); ok {
		f.set(key, showValue(v))
		return
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if _, list := object[name].([]any); name == "command" && list && key != "health" && !strings.HasPrefix(key, "provider.properties") {
			f.addTree(key, object[name]) // the short form of a command
		} else {
			f.addTree(key+"."+name, object[name])
		}
	}
}

// valueOf recognizes the stored form of a model.Value.
func valueOf(key string, object map[string]any) (v model.Value, ok bool) {
	if len(object) != 1 || strings.HasPrefix(key, "provider.properties") || key == "publish" || strings.HasSuffix(key, ".files") {
		return v, false
	}
	v.Text, _ = object["text"].(string)
	v.SecretFile, _ = object["secretFile"].(string)
	v.SecretEnv, _ = object["secretEnv"].(string)
	v.Generated, _ = object["secret"].(string)
	return v, v != model.Value{}
}

func showValue(v model.Value) string {
	switch {
	case v.SecretFile != "":
		return "{secretFile: " + show(v.SecretFile) + "}"
	case v.SecretEnv != "":
		return "{secretEnv: " + v.SecretEnv + "}"
	case v.Generated != "":
		return "{secret: " + v.GeneratedName() + "}"
	}
	return show(v.Text)
}

// show writes a decoded JSON value on one line, with quotes only where they are needed.
func show(tree any) string {
	var parts []string
	switch tree := tree.(type) {
	case string:
		if quoted := strconv.Quote(tree); tree == "" || quoted[1:len(quoted)-1] != tree || strings.ContainsAny(tree, " ,") {
			return quoted
		}
		return tree
	case []any:
		for _, item := range tree {
			parts = append(parts, show(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			parts = append(parts, name+": "+show(tree[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case nil:
		return "null"
	}
	return fmt.Sprint(tree)
}
