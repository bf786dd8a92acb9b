package unitdir

import (
	"maps"
	"slices"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// Describe sets the traits and makes the checks that hold for every provider whose instances are
// units on a machine.
func Describe(g *model.GroupSpec) (d adapter.Description) {
	g.Traits.Exact, g.Traits.RunsUnits, g.Traits.CanStop, g.Traits.CanStart = true, true, true, true
	g.Traits.Local, d.TakesArtifacts = true, true
	if len(g.Units) == 0 {
		d.Refuse("units", "the "+g.Provider.Type+" provider has nothing to run", "add a unit, such as `units: {web: {command: [./server]}}`, or a flavor")
	}
	if len(g.Properties) > 0 {
		d.Refuse("provider.properties", "the "+g.Provider.Type+" provider takes no properties", "pass settings to a unit in its `env` or `files`")
	}
	for _, name := range slices.Sorted(maps.Keys(g.Ports)) {
		if g.Ports[name] == 0 {
			continue
		}
		g.Traits.Exclusive = true
		if g.Size > 1 && g.Hosts == "" {
			d.Refuse("ports."+name, model.Count(g.Size, "instance")+" on one machine cannot share a fixed port",
				"let ebb pick one with `ports: ["+name+"]`, or spread the group with `hosts`")
		}
	}
	return d
}
