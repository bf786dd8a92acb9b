package docker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// daemon is the connection to one Docker Engine.
type daemon struct {
	*client.Client
	// host is the machine that it runs on. It is the zero value for the controller's own daemon.
	host model.Host

	mu      sync.Mutex
	watches map[model.GroupKey]*watch
}

// daemon returns the connection to a host's daemon, or for nil to the controller's.
func (p *provider) daemon(on *model.Host) (*daemon, error) {
	var host model.Host
	if on != nil {
		host = *on
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if d := p.daemons[host.ID]; d != nil {
		if d.host == host {
			return d, nil
		}
		d.close()
		delete(p.daemons, host.ID)
	}
	options, err := p.route(host)
	if err != nil {
		return nil, err
	}
	api, err := client.New(options...)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to Docker: %w", err)
	}
	d := &daemon{Client: api, host: host, watches: map[model.GroupKey]*watch{}}
	p.daemons[host.ID] = d
	return d, nil
}

// daemonOf returns the connection to an instance's daemon. Where the spec names none, the handle says
// which it was: a controller started with another DOCKER_HOST or context would find the instance gone.
func (p *provider) daemonOf(s *model.Subject) (*daemon, error) {
	return p.daemonWith(s.Name, s.On, s.Handle)
}

// daemonWith returns the daemon that has something. On any other it would seem to be gone.
func (p *provider) daemonWith(name string, host *model.Host, handle string) (*daemon, error) {
	d, err := p.daemon(host)
	if err == nil && handle != "" && handle != p.handleOn(d) {
		return nil, fmt.Errorf("%s is on the daemon at %s, and this controller uses %s: run `ebb shutdown`, and go on with DOCKER_HOST=%[2]s", name, handle, d.DaemonHost())
	}
	return d, err
}

func (p *provider) handleOn(d *daemon) string {
	if p.Host != "" || d.host.ID != "" {
		return ""
	}
	return d.DaemonHost()
}

func (p *provider) route(host model.Host) ([]client.Opt, error) {
	if host.ID != "" {
		args := p.cli("system", "dial-stdio")
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := p.env.Runner.Pipe(ctx, command.Request{Exec: model.Exec{Args: args}, Host: &host})
			if err != nil {
				return nil, err
			}
			return conn, nil
		}
		// The name only shows in errors.
		return []client.Opt{client.WithHost("http://" + host.Name), client.WithDialContext(dial)}, nil
	}
	address := cmp.Or(p.Host, os.Getenv(client.EnvOverrideHost))
	if address == "" {
		var err error
		if address, err = contextHost(configDir()); err != nil {
			return nil, err
		}
	}
	switch {
	case strings.HasPrefix(address, "ssh://"):
		return nil, fmt.Errorf("cannot connect to Docker at %s: a daemon behind SSH is reached through hosts", address)
	case strings.HasPrefix(address, "tcp://"):
		return []client.Opt{client.WithTLSClientConfigFromEnv(), client.WithHost(address)}, nil
	}
	return []client.Opt{client.WithHost(address)}, nil
}

// machine returns the address of the machine that the daemon runs on.
func (d *daemon) machine() string {
	if d.host.ID != "" {
		return d.host.Address
	}
	if u, err := url.Parse(d.DaemonHost()); err == nil && u.Scheme == "tcp" {
		return u.Hostname()
	}
	return "127.0.0.1"
}

func (d *daemon) close() error {
	d.unwatch(func(model.GroupKey) bool { return true })
	return d.Close()
}

// box is the container of one unit.
type box struct{ container.Summary }

func (b box) unit() string { return b.Labels[labelUnit] }

func (b box) order() int {
	n, _ := strconv.Atoi(b.Labels[labelOrder])
	return n
}

// up reports whether it has a process. A paused one has: it is frozen, which only a probe can tell.
func (b box) up() bool {
	return b.State == container.StateRunning || b.State == container.StatePaused
}

// boxes returns the containers that have a label, in the order of their units.
func (d *daemon) boxes(ctx context.Context, label, value string) ([]box, error) {
	found, err := d.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: labelled(label, value)})
	if err != nil {
		return nil, err
	}
	var boxes []box
	for _, c := range found.Items {
		// An image committed from a unit's container hands its labels on to containers that are not ebb's.
		if suffix := "-" + c.Labels[labelID]; slices.ContainsFunc(c.Names, func(n string) bool { return strings.HasSuffix(n, suffix) }) {
			boxes = append(boxes, box{c})
		}
	}
	slices.SortFunc(boxes, func(a, b box) int { return a.order() - b.order() })
	return boxes, nil
}

// boxOf returns the container of a unit, or for "" of the main one.
func (d *daemon) boxOf(ctx context.Context, s *model.Subject, unit string) (box, error) {
	boxes, err := d.boxes(ctx, labelID, s.ID)
	if err != nil {
		return box{}, err
	}
	for _, b := range boxes {
		if b.unit() == unit || unit == "" && b.order() == 0 {
			return b, nil
		}
	}
	return box{}, fmt.Errorf("%s has no container for %s", s.Name, cmp.Or(unit, "its main unit"))
}

// remove takes along the anonymous volumes that the image declares, and no named one.
func (d *daemon) remove(ctx context.Context, b box) error {
	_, err := d.ContainerRemove(ctx, b.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("cannot remove the container of unit %s: %w", b.unit(), err)
	}
	return nil
}

func labelled(label, value string) client.Filters {
	return client.Filters{}.Add("label", label+"="+value)
}
