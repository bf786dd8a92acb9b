// Package origin looks at a cluster that a person started under systemd, and changes nothing. It is
// what `ebb discover` and `ebb adopt` share with the flavors that can explore one.
package origin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// ClientPort is the name of the port that an endpoint names.
const ClientPort = "client"

// Existing is a flavor's setting that says where its cluster already runs.
type Existing struct {
	// Endpoint is the HOST:PORT of any member.
	Endpoint string `json:"endpoint"`
	// Unit is the name of the members' service, or a pattern such as etcd@*.service.
	Unit string `json:"unit"`
}

var unitPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9:_.@*\\-]*$`)

// Validate returns the first fault of the setting.
func (e *Existing) Validate() error {
	if _, err := e.Seed(); err != nil {
		return err
	}
	if !unitPattern.MatchString(e.Unit) {
		return fmt.Errorf("%q is not the name of a service, such as etcd.service or etcd@*.service", e.Unit)
	}
	return nil
}

// Check adds the faults of the setting to d. A nil setting has none.
func (e *Existing) Check(g *model.GroupSpec, d *adapter.Description) {
	if e == nil {
		return
	}
	if err := e.Validate(); err != nil {
		d.Refuse("flavor.existing", err.Error(), "write existing: {endpoint: 10.0.0.1:2379, unit: etcd.service}")
	}
	if g.Provider.Type != "systemd" {
		d.Refuse("flavor.existing", "only the systemd provider can take over a running service", "use provider: systemd, or remove existing")
	}
}

// Seed returns the member that the endpoint names, as far as that tells.
func (e *Existing) Seed() (*model.InstanceInfo, error) {
	host, port, err := SplitEndpoint(e.Endpoint)
	return Member(host, map[string]int{ClientPort: port}), err
}

// Member returns the outline of a member: enough for a flavor to talk to it.
func Member(address string, ports map[string]int) *model.InstanceInfo {
	in := &model.InstanceInfo{Address: address, Ports: ports, Phase: model.Serving, Reached: model.Served}
	in.Name = layout.Endpoint(in, ClientPort)
	in.ID = in.Name
	return in
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9:][A-Za-z0-9:_.-]*$`)

// SplitEndpoint reads HOST:PORT.
func SplitEndpoint(endpoint string) (host string, port int, err error) {
	host, number, err := net.SplitHostPort(endpoint)
	if err == nil {
		port, err = strconv.Atoi(number)
	}
	if err != nil || !hostName.MatchString(host) || port < 1 || port > 65535 {
		return "", 0, fmt.Errorf("%.80q is not a HOST:PORT", endpoint)
	}
	return host, port, nil
}

// Explorer is a flavor that can describe a cluster that ebb did not make.
type Explorer interface {
	// Origin returns the flavor's `existing`, or nil.
	Origin() *Existing
	// Explore lists all members of the seed's cluster, each made by Member.
	Explore(ctx context.Context, c *model.Cluster, seed *model.InstanceInfo) ([]*model.InstanceInfo, error)
	// Study works out how a member is set up.
	Study(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, service *Service) (Setup, error)
	// Draft returns a unit that runs the program with the settings.
	Draft(program string, settings map[string]string) model.UnitSpec
}

// Setup is how one member is set up.
type Setup struct {
	Program string
	// Volumes maps a volume's name to its folder.
	Volumes map[string]string
	// Settings are those that the flavor does not make by itself.
	Settings map[string]Setting
	Replica  bool
	// Notes are what the user should know.
	Notes []string
}

// Setting is one setting of a member.
type Setting struct {
	Value string
	// Placed says that it names the member's address, ports or folders, even if all members agree.
	Placed bool
	// Vital says that a member that starts without it does not find its data.
	Vital bool
}

// Found is a member with all that is known of it.
type Found struct {
	*model.InstanceInfo
	Service *Service
	Setup
}

// Survey finds every member of the cluster, and the service that runs it. place prepares a member
// for c.Exec. manager is "system", "user", or empty for the default of whoever runs the commands.
func Survey(ctx context.Context, flavor Explorer, c *model.Cluster, manager string, place func(*model.InstanceInfo) error) ([]Found, error) {
	existing := flavor.Origin()
	seed, err := existing.Seed()
	if err != nil {
		return nil, err
	}
	members, err := flavor.Explore(ctx, c, seed)
	if err != nil {
		return nil, fmt.Errorf("cannot list the members through %s: %w", existing.Endpoint, err)
	}
	slices.SortFunc(members, func(a, b *model.InstanceInfo) int { return strings.Compare(a.Name, b.Name) })
	found := make([]*Found, len(members))
	for i, in := range members {
		found[i] = &Found{InstanceInfo: in}
	}
	failures := layout.Each(found, func(f *Found) (err error) {
		if err = place(f.InstanceInfo); err != nil {
			return err
		}
		if f.Service, err = Inspect(ctx, c, f.InstanceInfo, manager, existing.Unit); err == nil {
			f.Setup, err = flavor.Study(ctx, c, f.InstanceInfo, f.Service)
		}
		return err
	})
	var all []Found
	for i, f := range found {
		if all = append(all, *f); failures[i] != nil {
			return nil, fmt.Errorf("the member at %s: %w", f.Name, failures[i])
		}
		if !slices.Equal(slices.Sorted(maps.Keys(f.Setup.Volumes)), slices.Sorted(maps.Keys(found[0].Setup.Volumes))) {
			return nil, fmt.Errorf("the members at %s and %s do not have the same kinds of folders", found[0].Name, f.Name)
		}
	}
	if len(found) == 0 {
		return nil, errors.New("the cluster lists no member")
	}
	return all, nil
}
