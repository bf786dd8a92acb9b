package infrakit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sourcegraph/conc/iter"

	"example.com/ebb/internal/core/model"
)

// maxHealthCalls bounds the calls of Flavor.Healthy that one listing has under way.
const maxHealthCalls = 16

// instances returns the group's instances by ebb's ID. One that InfraKit made has no such tag, and
// gets an ID that follows from the plugin's, so that adopting it changes nothing in the world.
func (p *provider) instances(ctx context.Context, group model.GroupKey, dir string) (map[string][]description, error) {
	instances := p.plugin(p.Plugin, dir)
	byID := map[string][]description{}
	for _, tag := range []string{groupTag(group), string(group)} { // earlier releases wrote the second
		own, err := instances.describe(ctx, tagGroup, tag)
		if err != nil {
			return nil, err
		}
		for _, d := range own {
			if id := d.Tags[tagID]; id != "" {
				byID[id] = append(byID[id], d)
			}
		}
	}
	if p.Group == "" {
		return byID, nil
	}
	inherited, err := instances.describe(ctx, tagInfraKitGroup, p.Group)
	for _, d := range inherited {
		if d.Tags[tagID] == "" {
			sum := sha256.Sum256([]byte(string(group) + "\n" + d.ID))
			byID[hex.EncodeToString(sum[:model.IDLength/2])] = []description{d}
		}
	}
	return byID, err
}

func (p *provider) find(ctx context.Context, s *model.Subject) ([]description, error) {
	own, err := p.plugin(p.Plugin, s.Dir).describe(ctx, tagID, s.ID)
	if err != nil || len(own) > 0 || p.Group == "" {
		return own, err
	}
	byID, err := p.instances(ctx, s.Group, s.Dir)
	return byID[s.ID], err
}

func (p *provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	byID, err := p.instances(ctx, scope.Group, scope.Dir)
	if err != nil {
		return nil, err
	}
	inService := map[string]bool{}
	for _, m := range scope.Members {
		inService[m.ID] = m.Phase.Life() == model.Alive
	}
	all := make([]model.Listed, len(byID))
	for i, id := range slices.Sorted(maps.Keys(byID)) {
		d := byID[id][0]
		all[i] = model.Listed{
			ID: id, Presence: model.Running, Name: d.Tags[tagName], Revision: d.Tags[tagRevision], Manifest: d.Tags[tagManifest], Address: p.addressOf(d),
		}
		if all[i].Name == "" && d.LogicalID != nil && len(scope.Spec.Names) > 0 {
			all[i].Name = *d.LogicalID
		}
		if len(byID[id]) > 1 {
			p.warn(scope.Group, fmt.Sprintf("plugin %s has %s and %s for %s; both go when it is removed", p.Plugin, d.ID, byID[id][1].ID, all[i].Name))
		}
	}
	iter.Iterator[model.Listed]{MaxGoroutines: maxHealthCalls}.ForEach(all, func(l *model.Listed) {
		if p.Flavor != nil && inService[l.ID] {
			l.Presence, l.Detail = p.health(ctx, scope.Dir, byID[l.ID][0])
		}
	})
	return all, nil
}

// health turns the flavor plugin's verdict into a presence. Only its "unhealthy" counts against an instance.
func (p *provider) health(ctx context.Context, dir string, d description) (model.Presence, string) {
	const healthy, unhealthy = 1, 2
	answer, err := p.plugin(p.Flavor.Plugin, dir).call(ctx, "Flavor.Healthy", params{Properties: p.flavorProperties(), Instance: d})
	switch {
	case err != nil:
		return model.Unreachable, err.Error()
	case answer.Health == healthy:
		return model.Running, ""
	case answer.Health == unhealthy:
		return model.Starting, "plugin " + p.Flavor.Plugin + " calls it unhealthy"
	}
	return model.Unreachable, "plugin " + p.Flavor.Plugin + " does not know its health"
}

// addressOf follows the setting. Without one, a logical ID that is an IP address is the address.
func (p *provider) addressOf(d description) string {
	var logical string
	if d.LogicalID != nil {
		logical = *d.LogicalID
	}
	switch top, rest, _ := strings.Cut(p.Address, "."); top {
	case "ID":
		return d.ID
	case "LogicalID":
		return logical
	case "Tags":
		return d.Tags[rest]
	case "Properties":
		return textAt(d.Properties, strings.Split(rest, "."))
	}
	if _, err := netip.ParseAddr(logical); err != nil {
		return ""
	}
	return logical
}

// textAt returns the string that a path of keys and indexes leads to, or "".
func textAt(value json.RawMessage, path []string) (text string) {
	for _, step := range path {
		var object map[string]json.RawMessage
		var array []json.RawMessage
		if i, err := strconv.Atoi(step); err == nil && json.Unmarshal(value, &array) == nil && i >= 0 && i < len(array) {
			value = array[i]
		} else if json.Unmarshal(value, &object) == nil {
			value = object[step]
		} else {
			return ""
		}
	}
	if json.Unmarshal(value, &text) != nil {
		return ""
	}
	return text
}
