package driver

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

const firstPort, portCount = model.FirstPickedPort, model.LastPickedPort - model.FirstPickedPort + 1

// ports knows which instance holds which port, whether or not it listens there now.
type ports struct {
	mu sync.Mutex
	// holders maps a port to the hosts that it is held on, by the ID of the instance that holds it.
	holders map[int]map[string]string
	held    map[string][]int
	claims  portClaims
}

func newPorts() *ports {
	return &ports{holders: map[int]map[string]string{}, held: map[string][]int{}, claims: portClaims{}}
}

func (p *ports) track(instances model.Delta[model.Instance]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, in := range instances.Put {
		for _, port := range in.Ports {
			p.hold(in, port)
		}
	}
	for _, in := range instances.Drop {
		for _, port := range p.held[in.ID] {
			if delete(p.holders[port], in.ID); len(p.holders[port]) == 0 {
				delete(p.holders, port)
				p.claims.release(port)
			}
		}
		delete(p.held, in.ID)
	}
}

func (p *ports) hold(in *model.Instance, port int) {
	if p.holders[port] == nil {
		p.holders[port] = map[string]string{}
	}
	if _, holds := p.holders[port][in.ID]; !holds {
		p.holders[port][in.ID], p.held[in.ID] = in.Host, append(p.held[in.ID], port)
		if in.Host == "" {
			p.claims.claim(port)
		}
	}
}

func (p *ports) releaseClaims() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port := range p.claims {
		p.claims.release(port)
	}
}

// pick holds a free port for the instance. Hosts may share a machine, so it prefers one that is
// held on no host at all.
func (p *ports) pick(in *model.Instance, free func(int) bool) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	start := rand.IntN(portCount)
	for _, anywhere := range []bool{true, false} {
		for i := range portCount {
			port := firstPort + (start+i)%portCount
			holders := p.holders[port]
			taken := len(holders) > 0 && (anywhere || slices.Contains(slices.Collect(maps.Values(holders)), in.Host))
			if !taken && free(port) && (in.Host != "" || p.claims.claim(port)) {
				p.hold(in, port)
				return port, nil
			}
		}
	}
	return 0, errors.New("every port from 20000 to 32767 is taken")
}

// reserve gives the instance each port of its spec that it lacks.
func (j *job) reserve(ctx context.Context) (map[string]int, error) {
	in := j.Instance
	wanted, picked := j.group.SpecOf(in).Ports, map[string]int{}
	maps.Copy(picked, in.Ports)
	free := j.freePorts(ctx)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if wanted[name] != 0 {
			picked[name] = wanted[name]
		} else if picked[name] == 0 {
			port, err := j.ports.pick(in, func(port int) bool {
				return !slices.Contains(slices.Collect(maps.Values(wanted)), port) && free(port)
			})
			if err != nil {
				return nil, err
			}
			picked[name] = port
		}
	}
	return picked, nil
}

// freePorts returns a test of whether nothing listens on a port of the instance's machine.
func (j *job) freePorts(ctx context.Context) func(int) bool {
	host := j.Scene.HostOf(j.Instance)
	if host == nil {
		return func(port int) bool {
			l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
			return err == nil && l.Close() == nil
		}
	}
	j.folders.settle(host, j.dir)
	// A host without these tables, or that does not answer, rules no port out.
	out, _ := j.Runner.Run(ctx, command.Request{Exec: model.Exec{Args: []string{"cat", "/proc/net/tcp", "/proc/net/tcp6"}}, Host: host})
	sockets := command.ParseSockets(string(out.Stdout))
	return func(port int) bool {
		_, bound := sockets[port]
		return !bound
	}
}
