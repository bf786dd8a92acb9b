package infrakit

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

type settings struct {
	// Plugin is the instance plugin, as NAME or NAME/TYPE.
	Plugin string  `json:"plugin"`
	Flavor *flavor `json:"flavor,omitempty"`
	// Group is the InfraKit group whose instances belong to this one.
	Group string `json:"group,omitempty"`
	// Address is the path to an instance's address in its description, such as Tags.ip.
	Address    string `json:"address,omitempty"`
	PluginsDir string `json:"pluginsDir,omitempty"`
}

type flavor struct {
	Plugin     string          `json:"plugin"`
	Properties json.RawMessage `json:"properties,omitempty"`
}

// New returns the provider's settings.
func New() adapter.ProviderSettings { return &settings{} }

func (c *settings) Open(env adapter.Env) (model.Provider, error) {
	return &provider{settings: *c, env: env}, nil
}

var pluginName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*(/.+)?$`)

func (c *settings) Describe(g *model.GroupSpec) (d adapter.Description) {
	g.Traits.Site = fmt.Sprintf("%q %q", c.Plugin, c.Group)
	d.Shape = g.Traits.Site
	const form = "write the name of its socket, and after a / its type if it has one"
	if !pluginName.MatchString(c.Plugin) {
		d.Refuse("provider.plugin", fmt.Sprintf("the infrakit provider needs an instance plugin, and %q names none", c.Plugin), form)
	}
	if c.Flavor != nil {
		d.Shape += fmt.Sprintf(" %q %s", c.Flavor.Plugin, c.Flavor.Properties)
		if !pluginName.MatchString(c.Flavor.Plugin) {
			d.Refuse("provider.flavor.plugin", fmt.Sprintf("%q names no flavor plugin", c.Flavor.Plugin), form)
		}
	}
	if top, rest, _ := strings.Cut(c.Address, "."); c.Address != "" && c.Address != "ID" && c.Address != "LogicalID" && (rest == "" || top != "Tags" && top != "Properties") {
		d.Refuse("provider.address", fmt.Sprintf("%q is not part of an instance's description", c.Address), "write ID, LogicalID, Tags.NAME or Properties.PATH")
	}
	if len(g.Units) > 0 {
		d.Refuse("units", "the infrakit provider makes machines and runs no units", "put the units in another group whose hosts is this one")
	}
	if len(g.Volumes) > 0 {
		d.Refuse("volumes", "InfraKit plugins make no volumes", "attach existing disks with the flavor plugin's Attachments")
	}
	if g.Hosts != "" {
		d.Refuse("hosts", "InfraKit plugins run beside the controller", "remove it")
	}
	return d
}
