package docker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/container"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

const hostNetwork = "host"

type settings struct {
	// Host is the daemon, as DOCKER_HOST would name it on the machine that runs it.
	Host    string `json:"host,omitempty"`
	Network string `json:"network,omitempty"`
	// Address is where instances on the host network are reached, if not where the daemon is.
	Address string `json:"address,omitempty"`
	// Bind is the address of the machine on which a named network's ports are published.
	Bind string `json:"bind,omitempty"`
}

// New returns the provider's settings with their defaults.
func New() adapter.ProviderSettings { return &settings{Network: hostNetwork} }

func (c *settings) Open(env adapter.Env) (model.Provider, error) {
	p := &provider{settings: *c, env: env, daemons: map[string]*daemon{}}
	if c.Network != hostNetwork {
		return networked{p}, nil
	}
	return p, nil
}

func (c *settings) Describe(g *model.GroupSpec) adapter.Description {
	var d adapter.Description
	g.Traits.RunsUnits, g.Traits.CanStop, g.Traits.CanStart = true, true, true
	g.Traits.Local = c.Host == "" || strings.HasPrefix(c.Host, "unix:")
	g.Traits.Site = strings.Join([]string{c.Host, c.Network, c.Address}, " ")
	d.Shape = g.Traits.Site + " " + c.Bind
	if c.SharesAddress() {
		g.Traits.Exclusive = slices.ContainsFunc(slices.Collect(maps.Values(g.Ports)), func(n int) bool { return n != 0 })
	}
	c.checkPlace(g, &d)
	checkUnits(g, &d)
	checkVolumes(g, &d)
	if g.SSH != nil {
		d.Refuse("ssh", "containers cannot be hosts", "remove it")
	}
	if _, err := hostConfigOf(g.Properties); err != nil {
		d.Refuse("provider.properties", err.Error(), "use the fields of the Engine API's HostConfig, such as Memory or CapAdd")
	}
	return d
}

func (c *settings) checkPlace(g *model.GroupSpec, d *adapter.Description) {
	switch scheme, rest, _ := strings.Cut(c.Host, "://"); {
	case c.Host == "":
	case scheme == "ssh":
		d.Refuse("provider.host", "a daemon behind SSH is reached through hosts", "list the machine in an inventory group, and name that group in hosts")
	case scheme == "unix" && path.IsAbs(rest), scheme == "tcp" && rest != "":
	default:
		d.Refuse("provider.host", fmt.Sprintf("%q is not a daemon's address", c.Host), "write unix:///PATH or tcp://HOST:PORT")
	}
	if c.Network == "" || c.Network == "bridge" || c.Network == "none" || strings.Contains(c.Network, ":") {
		d.Refuse("provider.network", fmt.Sprintf("network %q gives a container no address that lasts", c.Network),
			"write host, or the name of a network made with docker network create")
	}
	if c.Address != "" && (g.Hosts != "" || c.Network != hostNetwork) {
		d.Refuse("provider.address", "only instances on the host network of one daemon share an address", "remove it")
	}
	if c.Bind == "" {
		return
	}
	if c.Network == hostNetwork {
		d.Refuse("provider.bind", "the host network has no ports to publish", "remove it, or name a network")
	} else if _, err := netip.ParseAddr(c.Bind); err != nil {
		d.Refuse("provider.bind", fmt.Sprintf("%q is not an IP address", c.Bind), "write 127.0.0.1, or 0.0.0.0 for all")
	}
}

func checkUnits(g *model.GroupSpec, d *adapter.Description) {
	if len(g.Units) == 0 {
		d.Refuse("units", "the docker provider needs a unit to run", "add units: {main: {image: NAME}}")
	}
	for _, u := range g.Units {
		key := "units." + u.Name
		switch {
		case u.UnitFile != "":
			d.Refuse(key+".unitFile", "a container has no unit file", "use image and command, or the systemd provider")
		case u.Image == "" && !u.Builtin:
			d.Refuse(key+".image", "unit "+u.Name+" needs an image", "add image: NAME")
		case u.Image != "" && !isTemplate(u.Image):
			if _, err := reference.ParseAnyReference(u.Image); err != nil {
				d.Refuse(key+".image", fmt.Sprintf("%q is not an image: %v", u.Image, err), "write NAME:TAG")
			}
		}
	}
}

func checkVolumes(g *model.GroupSpec, d *adapter.Description) {
	taken := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(g.Volumes)) {
		v, key, at := g.Volumes[name], "volumes."+name, mountPoint(g, name)
		switch {
		case v.Within != "":
			d.Refuse(key+".within", "a Docker volume cannot lie within another", "remove it")
		case v.Size != "":
			d.Refuse(key+".size", "Docker does not limit the size of a volume", "remove it")
		case !path.IsAbs(at) || at == "/" || at == filesDir:
			d.Refuse(key+".path", "a volume cannot be mounted at "+at, "write an absolute path such as /var/lib/"+name)
		case taken[at] != "":
			d.Refuse(key+".path", "volume "+taken[at]+" is mounted at "+at+" too", "give each volume its own path")
		}
		taken[at] = name
	}
}

func mountPoint(g *model.GroupSpec, volume string) string {
	if at := g.Volumes[volume].Path; at != "" {
		return path.Clean(at)
	}
	return "/ebb/volumes/" + volume
}

func isTemplate(text string) bool { return strings.Contains(text, "{{") }

// hostConfigOf reads a group's properties. An init is the default because a program that is process 1
// ignores the signals that it does not handle, and each stop would then take the whole stopTimeout.
func hostConfigOf(properties json.RawMessage) (*container.HostConfig, error) {
	config := &container.HostConfig{Init: new(true)}
	if len(properties) == 0 {
		return config, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(properties))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(config); err != nil {
		return nil, fmt.Errorf("cannot read the properties: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	switch {
	case config.RestartPolicy.Name != "" || config.AutoRemove:
		return nil, errors.New("the fields RestartPolicy and AutoRemove are ebb's to set, since nothing may restart a leaver")
	case config.NetworkMode != "" || len(config.PortBindings) > 0:
		return nil, errors.New("the fields NetworkMode and PortBindings follow from the settings network and bind")
	}
	return config, nil
}
