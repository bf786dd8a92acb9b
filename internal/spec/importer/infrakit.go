package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec"
)

// object is a JSON object whose keys are taken one by one, in any case as InfraKit takes them, so that
// those left over can be named.
type object map[string]any

func (o object) take(key string) any {
	for _, written := range slices.Sorted(maps.Keys(o)) {
		if strings.EqualFold(written, key) {
			defer delete(o, written)
			return o[written]
		}
	}
	return nil
}

func (o object) has(key string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(o)), func(written string) bool { return strings.EqualFold(written, key) })
}

func (o object) object(key string) object {
	inner, _ := o.take(key).(map[string]any)
	return inner
}

func (o object) text(key string) string {
	switch value := o.take(key).(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	}
	return ""
}

func (d *draft) noteRest(where string, o object) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if o[key] != nil {
			d.notef("%s%s is left out: ebb has nothing like it", where, key)
		}
	}
}

var documentStart = regexp.MustCompile(`(?m)^---[ \t]*$`)

func (d *draft) readInfraKit(path string) error {
	source, err := spec.ReadFile(path)
	if err != nil {
		return err
	}
	text, err := spec.Text(source, path)
	if err != nil {
		return err
	}
	text, vars, err := d.liftTemplates(text)
	if err != nil {
		return fmt.Errorf("%s:%w", path, err)
	}
	line := 0
	for _, part := range documentStart.Split(text, 1000) {
		// Blank lines in front keep the line of a fault true.
		data, err := spec.ToJSON([]byte(strings.Repeat("\n", line)+part), path)
		if err != nil {
			return err
		}
		line += strings.Count(part, "\n")
		var doc any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err = decoder.Decode(&doc); err == nil {
			err = d.readEntry(doc, vars)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(d.groups) == 0 {
		return fmt.Errorf(`%s holds no InfraKit group: that is {"ID", "Properties"}, or kind: group; for an Inago group, name its folder`, path)
	}
	return nil
}

// readEntry takes a group in either form, a list of them, or one that is wrapped for the manager.
func (d *draft) readEntry(doc any, vars lifted) error {
	if list, ok := doc.([]any); ok {
		for _, item := range list {
			if err := d.readEntry(item, vars); err != nil {
				return err
			}
		}
		return nil
	}
	fields, _ := doc.(map[string]any)
	switch entry := object(fields); {
	case entry.has("kind"):
		kind, metadata := entry.text("kind"), entry.object("metadata")
		name := metadata.text("name")
		if first, _, _ := strings.Cut(kind, "/"); first != "group" {
			d.notef("%s %s is left out: only groups carry over", kind, name)
			return nil
		}
		entry.take("version")
		properties := entry.object("properties")
		d.noteRest(name+": metadata.", metadata)
		d.noteRest(name+": ", entry)
		return d.readGroup(name[strings.LastIndex(name, "/")+1:], properties, vars)
	case entry.has("ID"):
		id, properties := entry.text("ID"), entry.object("Properties")
		d.noteRest(id+": ", entry)
		return d.readGroup(id, properties, vars)
	case entry.has("Plugin"):
		return d.readEntry(entry.take("Properties"), vars)
	case doc != nil:
		d.notef("an entry that is not a group is left out")
	}
	return nil
}

func (d *draft) readGroup(id string, properties object, vars lifted) error {
	instance, flavor := properties.object("Instance"), properties.object("Flavor")
	allocation, updating := properties.object("Allocation"), properties.object("Updating")
	name, plugin := d.groupName(vars.spell(id)), instance.text("Plugin")
	if id == "" || plugin == "" {
		return fmt.Errorf("group %q needs an ID and an Instance.Plugin", vars.spell(id))
	}
	group, err := readAllocation(allocation, vars)
	if err != nil {
		return fmt.Errorf("group %s: %w", name, err)
	}
	provider := mapping{{"type", "infrakit"}, {"plugin", vars.text(plugin)}, {"group", vars.text(id)}}
	var failures [2]error
	switch given := instance.take("Properties").(type) {
	case map[string]any:
		var value any
		value, failures[0] = vars.value(given)
		provider.add("properties", value)
	case nil:
	default:
		d.notef("%s: Instance.Properties is left out: write it as a mapping under provider.properties", name)
	}
	if plugin := flavor.text("Plugin"); plugin != "" {
		role := mapping{{"plugin", vars.text(plugin)}}
		if given := flavor.take("Properties"); given != nil {
			given, failures[1] = vars.value(given)
			role.add("properties", given)
		}
		provider.add("flavor", role)
		if !strings.Contains(plugin, "vanilla") {
			d.notef("%s: plugin %s drains an instance just before it is destroyed, which cannot be undone; ebb's own flavors and hooks drain first", name, vars.spell(plugin))
		}
	}
	group.add("provider", provider)
	if update := d.readUpdating(name, updating, vars); len(update) > 0 {
		group.add("update", update)
	}
	d.noteRest(name+": Allocation.", allocation)
	d.noteRest(name+": Instance.", instance)
	d.noteRest(name+": Flavor.", flavor)
	d.noteRest(name+": Updating.", updating)
	d.noteRest(name+": ", properties)
	d.groups.add(name, group)
	return errors.Join(failures[:]...)
}

var logicalID = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$`)

func readAllocation(allocation object, vars lifted) (mapping, error) {
	size, written := allocation.text("Size"), allocation.take("LogicalIDs")
	ids, isList := written.([]any)
	number, err := strconv.Atoi(size)
	switch {
	case written != nil && !isList:
		return nil, errors.New("its Allocation.LogicalIDs is not a list")
	case len(ids) > 0 && size != "" && size != "0":
		return nil, errors.New("its Allocation has both Size and LogicalIDs")
	case len(ids) > 0:
		for i, id := range ids {
			text, _ := id.(string)
			if !logicalID.MatchString(text) || slices.Contains(ids[:i], any(text)) {
				return nil, fmt.Errorf("the logical ID %q is repeated, or cannot be the name of an instance", fmt.Sprint(id))
			}
			ids[i] = vars.text(text)
		}
		return mapping{{"names", ids}}, nil
	case vars.text(size) != size:
		return mapping{{"size", vars.text(size)}}, nil
	case err != nil || number < 0 || number > model.MaxSize:
		return nil, fmt.Errorf("its Allocation needs LogicalIDs, or a Size from 0 to %d", model.MaxSize)
	}
	return mapping{{"size", number}}, nil
}

func (d *draft) readUpdating(name string, updating object, vars lifted) (update mapping) {
	if text := updating.text("Duration"); text != "" {
		if span, err := model.ParseDuration(text); err == nil && span != model.Forever {
			update.add("readyFor", span.String())
		} else {
			d.notef("%s: Updating.Duration %q is left out: set update.readyFor", name, vars.spell(text))
		}
	}
	if count := updating.text("Count"); count != "" && count != "0" {
		d.notef("%s: Updating.Count is left out: ebb waits for a time, which is update.readyFor", name)
	}
	return update
}
