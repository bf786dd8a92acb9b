package docker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/core/model"
)

// addressOf returns an address that outlasts the instance's containers. On a named network an IP
// address does not, so there it is a name in Docker's DNS.
func (p *provider) addressOf(d *daemon, s *model.Subject) string {
	if p.Network == hostNetwork {
		return cmp.Or(p.Address, d.machine())
	}
	return aliasOf(s)
}

// aliasOf fits one DNS label.
func aliasOf(s *model.Subject) string { return fmt.Sprintf("%.54s-%.8s", s.Name, s.ID) }

func (p *provider) checkNetwork(ctx context.Context, d *daemon) error {
	if p.Network == hostNetwork {
		return nil
	}
	_, err := d.NetworkInspect(ctx, p.Network, client.NetworkInspectOptions{})
	if errdefs.IsNotFound(err) {
		return fmt.Errorf("%w; make it with: docker network create %s", err, p.Network)
	}
	return err
}

// connect puts the main unit's container on the network, and any other into the main one's namespace.
func (p *provider) connect(c *client.ContainerCreateOptions, s *model.Subject, mainID string) error {
	c.HostConfig.NetworkMode = container.NetworkMode(p.Network)
	switch {
	case p.Network == hostNetwork:
		return nil
	case mainID != "":
		c.HostConfig.NetworkMode = container.NetworkMode("container:" + mainID)
		c.HostConfig.DNS, c.HostConfig.ExtraHosts = nil, nil
		return nil
	}
	c.Config.Hostname = aliasOf(s)
	c.NetworkingConfig = &network.NetworkingConfig{
		EndpointsConfig: map[string]*network.EndpointSettings{p.Network: {Aliases: []string{aliasOf(s)}}},
	}
	if p.Bind == "" {
		return nil
	}
	bind, err := netip.ParseAddr(p.Bind)
	if err != nil {
		return err
	}
	c.Config.ExposedPorts, c.HostConfig.PortBindings = network.PortSet{}, network.PortMap{}
	for _, number := range s.Ports {
		port, err := network.ParsePort(strconv.Itoa(number))
		if err != nil {
			return err
		}
		c.Config.ExposedPorts[port] = struct{}{}
		c.HostConfig.PortBindings[port] = []network.PortBinding{{HostIP: bind, HostPort: strconv.Itoa(number)}}
	}
	return nil
}

// networked is the provider on a named network, whose names the controller cannot resolve.
type networked struct{ *provider }

// Dial connects from the daemon's machine: to the published port, or else to the container itself.
func (p networked) Dial(ctx context.Context, s *model.Subject, port int) (net.Conn, error) {
	d, err := p.daemonOf(s)
	if err != nil {
		return nil, err
	}
	address, err := p.reach(ctx, d, s)
	if err != nil {
		return nil, err
	}
	address = net.JoinHostPort(address, strconv.Itoa(port))
	if s.On != nil {
		return p.env.Runner.Dial(ctx, s.On, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (p networked) reach(ctx context.Context, d *daemon, s *model.Subject) (string, error) {
	if bind, err := netip.ParseAddr(p.Bind); err == nil {
		if bind.IsUnspecified() {
			return d.machine(), nil
		}
		return p.Bind, nil
	}
	b, err := d.boxOf(ctx, s, "")
	if err != nil {
		return "", err
	}
	if b.NetworkSettings != nil {
		if endpoint := b.NetworkSettings.Networks[p.Network]; endpoint != nil && endpoint.IPAddress.IsValid() {
			return endpoint.IPAddress.String(), nil
		}
	}
	return "", fmt.Errorf("%s has no address on network %s: its container is %s", s.Name, p.Network, b.State)
}
