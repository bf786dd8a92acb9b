package spec

import (
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/render"
)

// groupSet is the groups of a stack, for the checks that concern more than one.
type groupSet struct {
	list   []*group
	byName map[string]*group
	specs  map[string]*model.GroupSpec
}

func (all *groupSet) names() []string {
	names := make([]string, len(all.list))
	for i, g := range all.list {
		names[i] = g.name
	}
	return names
}

func (all *groupSet) checkReferences() {
	for _, g := range all.list {
		seen := map[string]bool{}
		for _, link := range g.links {
			if other := all.find(g, link.Key, link.Group); other != nil && other.described && other.spec.Flavor.Type != link.Flavor {
				g.refuse(link.Key, "group "+link.Group+" does not have the flavor "+link.Flavor, "name one that has")
			} else if other != nil && other.described && link.Warn(other.spec.Flavor.Settings) != "" {
				g.warn(link.Warn(other.spec.Flavor.Settings))
			}
		}
		for _, name := range g.spec.Needs {
			switch {
			case slices.ContainsFunc(g.links, func(link adapter.Link) bool { return link.Group == name }):
			case seen[name]:
				g.refuse("needs", quote(name)+" is listed twice in needs", "keep one of them")
			case name != "" || !g.followsFromUnread("needs"):
				all.find(g, "needs."+name, name)
			}
			seen[name] = true
		}
		if g.spec.Hosts != "" {
			all.find(g, "hosts", g.spec.Hosts)
		}
		if g.spec.Cluster != "" {
			g.checkCluster(all.find(g, "cluster", g.spec.Cluster))
		}
	}
}

// find returns the group that a key of g names. If there is none, it reports that and returns nil.
func (all *groupSet) find(g *group, key, name string) *group {
	other := all.byName[name]
	if other == nil && !g.full() {
		others := slices.DeleteFunc(all.names(), func(n string) bool { return n == g.name })
		g.refuse(key, "the spec has no group "+quote(name), suggest(name, others))
	}
	return other
}

func (g *group) checkCluster(founder *group) {
	switch {
	case founder == nil || founder == g || !founder.described || !g.described:
	case founder.spec.Flavor.Type != g.spec.Flavor.Type:
		g.refuse("cluster", "groups "+g.name+" and "+founder.name+" have different flavors, so they cannot be one cluster", "give both the same flavor")
	case founder.spec.Cluster != "" && founder.spec.Cluster != g.name:
		g.refuse("cluster", "group "+founder.name+" itself joins the cluster of "+founder.spec.Cluster, "write `cluster: "+founder.spec.Cluster+"`")
	}
}

func (all *groupSet) checkCycles() {
	dependsOn := func(name string) []string {
		if s := all.specs[name]; s != nil {
			return s.DependsOn()
		}
		return nil
	}
	for _, cycle := range cycles(all.names(), dependsOn) {
		g, next := all.byName[cycle[0]], cycle[1]
		key := "needs." + next
		switch next {
		case g.spec.Hosts:
			key = "hosts"
		case g.spec.Cluster:
			key = "cluster"
		}
		g.refuse(key, "groups depend on each other in a cycle: "+drawCycle(cycle), "remove one `needs`, `hosts` or `cluster`, so that one group can start first")
	}
}

// cycles returns some cycles of a graph, and at least one if it has any. Each ends with its first name.
func cycles(names []string, edges func(string) []string) (found [][]string) {
	var trail []string
	onTrail, done := map[string]int{}, map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if done[name] || len(found) >= maxFaults {
			return
		}
		if i, ok := onTrail[name]; ok {
			found = append(found, append(slices.Clone(trail[i:]), name))
			return
		}
		onTrail[name], trail = len(trail), append(trail, name)
		for _, next := range edges(name) {
			visit(next)
		}
		trail, done[name] = trail[:len(trail)-1], true
	}
	for _, name := range names {
		visit(name)
	}
	return found
}

func drawCycle(cycle []string) string {
	if len(cycle) > 12 {
		cycle = slices.Concat(cycle[:10], []string{"...", cycle[0]})
	}
	return strings.Join(cycle, " -> ")
}

// checkTemplates expands each template over an example, once all that it can name is known.
func (g *group) checkTemplates(all *groupSet) {
	if !g.described || slices.ContainsFunc(g.spec.DependsOn(), func(name string) bool {
		return all.byName[name] == nil || !all.byName[name].described
	}) {
		return
	}
	g.checkTemplatesFor(g.spec, g.shape, all)
	if f := g.folder; f != nil {
		f.within(func() { f.checkTemplatesFor(g.spec, g.shape, all) })
	}
}

// checkTemplatesFor checks those that are written in g, for an instance of a group with this spec.
func (g *group) checkTemplatesFor(of *model.GroupSpec, shape string, all *groupSet) {
	check := func(key string, n *node) {
		if !strings.Contains(n.text, "{{") || g.full() {
			return
		}
		spec := *of
		if !strings.HasPrefix(key, "units.") && !strings.HasPrefix(key, "health.") {
			spec.Artifacts = nil // their paths mean nothing off the instance's machine
		}
		parts := strings.SplitN(key, ".", 4)
		if err := render.Check(n.text, &spec, all.specs, len(parts) == 4 && parts[0] == "units" && parts[2] == "files"); err != nil {
			g.add(n.at, g.key(key), key+": "+err.Error(), `a template can use .Stack .Group .Name .ID .Address .Ports .Volumes .Files .Artifacts .Peers .Members .Cluster .Size .Bootstrap .Links .Host .Secrets .Settings .Draining .TLS .User .Password; write {{"{{"}} for the braces themselves`)
		} else if shape != "" && parts[0] == "units" {
			spec.Settings = []byte(shape)
			if err := render.Check(n.text, &spec, all.specs, len(parts) == 4 && parts[2] == "files"); err != nil {
				g.add(n.at, g.key(key), key+" uses a setting that is live, so a change would not reach the unit: "+err.Error(), "remove `live` from the setting")
			}
		}
	}
	for _, key := range []string{"units", "health", "publish"} {
		g.node.get(key).eachText(key, check)
	}
	g.node.get("provider").get("properties").eachText("provider.properties", check)
}
