package spec

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// providerKeys are the keys of a provider that the reader takes itself.
func providerKeys() []string { return []string{"type", "listLag", "properties"} }

// readAdapters reads the settings of the provider and the flavor. known is false if either has no
// type that the catalog knows.
func (g *group) readAdapters(doc groupDoc, opts Options) (flavor adapter.FlavorSettings, provider adapter.ProviderSettings, known bool) {
	catalog := opts.Catalog
	if known = true; doc.Flavor.get("from") != nil {
		flavor, known = g.readFolder(doc.Flavor, opts)
	} else if doc.Flavor != nil {
		flavor, known = readAdapter(g, "flavor", doc.Flavor, catalog.BuiltInFlavors(), []string{"type"}, &g.spec.Flavor)
	}
	if doc.Provider == nil {
		if g.node.get("provider") == nil && !misspelt(g.node, "provider") {
			g.refuse("provider", "group "+g.name+" has no `provider`", "add one of: "+strings.Join(slices.Sorted(maps.Keys(catalog.Providers)), ", "))
		}
		return nil, nil, false
	}
	provider, found := readAdapter(g, "provider", doc.Provider, catalog.Providers, providerKeys(), &g.spec.Provider)
	if lag := doc.Provider.get("listLag"); lag != nil {
		g.decode(lag, g.key("provider.listLag"), &g.spec.ListLag)
	}
	key := g.key("provider.properties")
	if p := doc.Provider.get("properties"); p != nil && g.isMap(p, key, "write it as {NAME: VALUE}") && len(p.entries) > 0 {
		g.decode(p, key, &g.spec.Properties)
	}
	return flavor, provider, known && found
}

func readAdapter[S adapter.Describer](g *group, noun string, n *node, kinds map[string]func() S, own []string, into *model.Adapter) (settings S, known bool) {
	names, typ := slices.Sorted(maps.Keys(kinds)), n
	if n.kind == mapKind {
		typ = n.get("type")
	}
	switch {
	case typ == nil:
		g.refuse(noun+".type", "the "+noun+" has no `type`", "add one of: "+strings.Join(names, ", "))
		return settings, false
	case !typ.scalar():
		g.wrongType(typ, g.key(noun), "the name of a "+noun, "use one of: "+strings.Join(names, ", "))
		return settings, false
	case kinds[typ.text] == nil:
		g.add(typ.at, g.key(noun), "unknown "+noun+" "+quote(typ.text), suggest(typ.text, names))
		return settings, false
	}
	into.Type = typ.text
	settings = kinds[typ.text]()
	if n.kind == mapKind {
		g.decodeStruct(n, g.key(noun), reflect.ValueOf(settings).Elem(), own)
	}
	return settings, true
}

// decodeInto fills the settings of a flavor that is a folder. taken are the keys that the folder declares.
func (g *group) decodeInto(n *node, settings adapter.FlavorSettings, taken []string) {
	g.decodeStruct(n, g.key("flavor"), reflect.ValueOf(settings).Elem(), taken)
}

// describe lets the adapters check and complete the group, and gives it its revision.
func (g *group) describe(flavor adapter.FlavorSettings, provider adapter.ProviderSettings) {
	shape := writtenShape(g.spec, g.node.get("provider").get("properties"))
	wroteUnits := g.node.get("units") != nil && len(g.spec.Units) > 0
	var byFlavor adapter.Description
	if flavor != nil {
		byFlavor = adapter.DescribeFlavor(flavor, g.spec)
		g.links = byFlavor.Links
		g.storeSettings("flavor", flavor, &g.spec.Flavor)
	}
	if reader, ok := provider.(adapter.SourceReader); ok {
		reader.UseSources(g.sources)
	}
	byProvider := provider.Describe(g.spec)
	g.storeSettings("provider", provider, &g.spec.Provider)
	g.spec.Revision, g.described = shape.revision(byProvider.Shape, byFlavor.Shape), true

	if len(g.spec.Artifacts) > 0 && !byProvider.TakesArtifacts {
		byProvider.Refuse("artifacts", "provider "+g.spec.Provider.Type+" takes no artifacts", "put them in a group with `provider: process` or `systemd`")
	}
	problems := slices.Concat(byFlavor.Problems, byProvider.Problems)
	if !wroteUnits && len(g.spec.Units) > 0 && !g.spec.Traits.RunsUnits {
		g.refuse("flavor", "flavor "+g.spec.Flavor.Type+" runs a unit, and provider "+g.spec.Provider.Type+" runs none",
			"move the flavor to a group with `provider: process` or `systemd`, and `hosts: "+g.name+"`")
		return
	}
	for _, p := range problems {
		if !g.followsFromUnread(p.Key) {
			g.refuse(p.Key, p.Message, p.Hint)
		}
	}
}

// followsFromUnread reports whether a problem may only echo a fault that is listed already: one in
// the same value, or a misspelt key beside it.
func (g *group) followsFromUnread(key string) bool {
	return slices.ContainsFunc(g.unread, func(unread string) bool {
		return strings.HasPrefix(key+".", unread+".") || strings.HasPrefix(unread, key+".") ||
			nearest(unread, []string{key}) != "" || unread == "provider.properties" || strings.HasPrefix(unread, "group ")
	})
}

func (g *group) storeSettings(noun string, settings adapter.Describer, into *model.Adapter) {
	data, err := json.Marshal(settings)
	if err != nil {
		g.refuse(noun, "cannot store the settings of "+into.Type+": "+err.Error(), "")
	} else if string(data) != "{}" {
		into.Settings = data
	}
}
