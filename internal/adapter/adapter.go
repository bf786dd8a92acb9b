// Package adapter is how providers and flavors make themselves known to the spec reader and to the
// controller.
package adapter

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"

	"example.com/ebb/internal/adapter/artifact"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Catalog lists the adapters of a binary by type. Each function returns a pointer to a settings
// struct that holds the defaults.
//
// The spec reader fills the struct by its json tags, and refuses unknown keys. Fields may be
// strings, ints, bools, structs, slices, string-keyed maps, pointers, json.RawMessage (free-form),
// and model's Duration, Amount, Value and Command. An `enum:"a,b"` tag limits a string. The keys
// `type`, `listLag` and `properties` are the reader's own.
type Catalog struct {
	Providers map[string]func() ProviderSettings
	Flavors   map[string]func() FlavorSettings
}

// Describer is the part of an adapter that runs when a spec is read.
type Describer interface {
	// Describe checks the group against the settings, and completes it: its own fields of
	// g.Traits, and for a flavor the ports, volumes and default unit that it brings. A flavor
	// describes a group before its provider does, and the size is checked by g.Traits afterwards.
	// It may read files under g.Dir, and calls nothing.
	Describe(g *model.GroupSpec) Description
}

// Automatic is a setting that can be written as the one word `auto`.
type Automatic interface{ SetAuto() }

// Description is the result of Describe.
type Description struct {
	// Shape is whatever in the settings shapes an instance. It becomes part of the revision, so it
	// must stay the same from one release to the next.
	Shape    string
	Problems []Problem
	// TakesArtifacts says that a provider is a model.Stager.
	TakesArtifacts bool
	// Links are the groups that a flavor has added to g.Needs.
	Links []Link
}

// Link is a group that a setting names, and the flavor that it must have.
type Link struct {
	Key, Group, Flavor string
	// Warn says what is amiss in the stored settings of that flavor, or nothing.
	Warn func(settings json.RawMessage) string
}

// Problem is a fault in a spec.
type Problem struct {
	// Key is the dotted path within the group, such as "provider.create" or "units.web.image".
	Key     string
	Message string
	// Hint says what to write.
	Hint string
}

// Refuse adds a problem.
func (d *Description) Refuse(key, message, hint string) {
	d.Problems = append(d.Problems, Problem{Key: key, Message: message, Hint: hint})
}

// ProviderSettings are the settings of a provider.
type ProviderSettings interface {
	Describer
	// Open returns the provider, without calling anything. One is shared by all groups with equal
	// settings, from many goroutines. If it is an io.Closer, it is closed when the controller stops.
	Open(env Env) (model.Provider, error)
}

// FlavorSettings are the settings of a flavor.
type FlavorSettings interface {
	Describer
	// Open is as for a provider. It is also called with an empty Env when a spec is read, before
	// Describe, to see which steps the flavor has.
	Open(env Env) (model.Flavor, error)
}

// FolderSettings are those of the flavor that runs folders. The reader gives them the folder before Open.
type FolderSettings interface{ SetFolder(*model.Folder) }

// ChangeWarner is a flavor's settings of which a change does more than the steps of a plan say.
type ChangeWarner interface {
	// WarnOfChange gets the settings that the group had, in their stored form.
	WarnOfChange(before json.RawMessage) []string
}

// DescribeFlavor sets g.Traits.Ops and Access from the interfaces that the flavor implements, and then has the
// settings describe the group.
func DescribeFlavor(settings FlavorSettings, g *model.GroupSpec) (d Description) {
	flavor, err := settings.Open(Env{})
	if err != nil {
		d.Refuse("flavor", "cannot open the flavor: "+err.Error(), "")
		return d
	}
	if closer, ok := flavor.(io.Closer); ok {
		defer closer.Close()
	}
	g.Traits.TakeFrom(flavor)
	return settings.Describe(g)
}

// Env is what the controller lends to an adapter.
type Env struct {
	// Home is ebb's state folder. An adapter keeps its files in a subfolder named after it.
	Home string
	// Binary is the path of ebb's own executable.
	Binary    string
	Runner    *command.Runner
	Blobs     model.Blobs
	Artifacts *artifact.Cache
	// Notify asks for the group to be observed now, because of the instances with these IDs if they are known. It never blocks.
	Notify func(group model.GroupKey, ids ...string)
	// Warn tells the user of something in the group's events. A repeated message is dropped.
	Warn func(group model.GroupKey, message string)
	// Resolve expands a value, reading the secret that it names relative to dir. A secret read this
	// way is masked in whatever ebb shows.
	Resolve func(dir string, v model.Value) (string, error)
}

// BuiltInFlavors returns those that a spec can name by `type`.
func (c Catalog) BuiltInFlavors() map[string]func() FlavorSettings {
	flavors := maps.Clone(c.Flavors)
	delete(flavors, model.FolderType)
	return flavors
}

// Provider returns the stored settings of a provider.
func (c Catalog) Provider(a model.Adapter) (ProviderSettings, error) {
	return settingsOf("provider", c.Providers, a)
}

// Flavor returns the stored settings of a flavor.
func (c Catalog) Flavor(a model.Adapter) (FlavorSettings, error) {
	return settingsOf("flavor", c.Flavors, a)
}

func settingsOf[S Describer](noun string, kinds map[string]func() S, a model.Adapter) (settings S, err error) {
	fresh, ok := kinds[a.Kind()]
	if !ok {
		return settings, fmt.Errorf("this ebb has no %s %q", noun, a.Type)
	}
	settings = fresh()
	if len(a.Settings) > 0 {
		if err := json.Unmarshal(a.Settings, settings); err != nil {
			return settings, fmt.Errorf("cannot read the settings of %s %s: %w", noun, a.Type, err)
		}
	}
	return settings, nil
}
