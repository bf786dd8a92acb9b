// Package hostcheck tries the machines of a spec for what its groups need, and changes nothing.
package hostcheck

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sourcegraph/conc/iter"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

const (
	// atOnce bounds the machines that are tried together, and stepTimeout each command.
	atOnce      = 32
	stepTimeout = 20 * time.Second
)

// Check is one run.
type Check struct {
	Stack *model.StackSpec
	// Recorded holds the stack's groups that exist, by name.
	Recorded map[string]model.Roster
	Catalog  adapter.Catalog
	Runner   *command.Runner
	// Settle tells a host where the files that its SSH settings name are, given the spec's folder.
	Settle func(h *model.Host, dir string)
	// Home is the controller's state folder.
	Home string
}

// machine is a host, or with a nil host the controller's machine.
type machine struct {
	api.CheckedMachine
	host *model.Host
	// answers says that it runs commands.
	answers bool
	clock   offset
}

// Run tries each machine by itself, and then the network between those that answer.
func (c Check) Run(ctx context.Context) *api.Check {
	machines, notes := c.machines()
	each := iter.Iterator[*machine]{MaxGoroutines: atOnce}
	each.ForEach(machines, func(m **machine) { c.tryAlone(ctx, *m) })
	each.ForEach(machines, func(m **machine) { c.tryNetwork(ctx, *m, machines) })
	compareClocks(machines)

	result := &api.Check{Stack: c.Stack.Name, Machines: []api.CheckedMachine{}, Notes: notes}
	for _, m := range machines {
		result.Machines = append(result.Machines, m.CheckedMachine)
		for _, f := range m.Findings {
			if f.Warning {
				result.Warnings++
			} else {
				result.Problems++
			}
		}
	}
	return result
}

func (c Check) names() []string { return slices.Sorted(maps.Keys(c.Stack.Groups)) }

// guestsOf returns the names of the groups that may have instances on a machine.
func (c Check) guestsOf(m *machine) []string {
	return slices.DeleteFunc(c.names(), func(name string) bool {
		g := c.Stack.Groups[name]
		return g.Hosts != m.Group || m.host == nil && !g.Traits.Local
	})
}

// machines lists the controller's machine if a group runs there, all of each inventory, and the other
// hosts that have been made.
func (c Check) machines() (all []*machine, notes []string) {
	if own := (&machine{}); len(c.guestsOf(own)) > 0 {
		all = append(all, own)
	}
	for _, name := range c.names() {
		g, hosts := c.Stack.Groups[name], c.hostsOf(name)
		hasGuests := slices.ContainsFunc(c.names(), func(other string) bool { return c.Stack.Groups[other].Hosts == name })
		if !hasGuests && !g.Traits.Borrowed {
			continue
		}
		if !g.Traits.Borrowed && len(hosts) < g.Size {
			notes = append(notes, name+" lacks "+model.Count(g.Size-len(hosts), "host")+" in service. Check again once ebb apply has made them.")
		}
		for _, h := range hosts {
			all = append(all, &machine{CheckedMachine: api.CheckedMachine{Group: name, Address: h.Address}, host: h})
		}
	}
	return all, notes
}

// hostsOf returns how to reach the machines of a group with the spec's settings. One that is in use
// keeps its ID, which its pinned key goes by.
func (c Check) hostsOf(name string) (hosts []*model.Host) {
	g, recorded := c.Stack.Groups[name], c.Recorded[name]
	for _, entry := range g.Traits.Pool {
		h := &model.Host{ID: "unused-" + entry.Address, Name: entry.Address, Machine: entry, Borrowed: true}
		if i := slices.IndexFunc(recorded.Instances, func(in *model.Instance) bool { return in.Address == entry.Address }); i >= 0 {
			h.ID, h.Name = recorded.Instances[i].ID, recorded.Instances[i].Name
		}
		hosts = append(hosts, h)
	}
	for _, in := range recorded.Instances {
		if !g.Traits.Borrowed && in.Phase == model.Serving {
			hosts = append(hosts, recorded.Reach(in))
		}
	}
	for _, h := range hosts {
		h.SSH = *cmp.Or(g.SSH, &model.SSH{})
		c.Settle(h, g.Dir)
	}
	return hosts
}

// report adds a finding, unless another group has led to the same.
func (m *machine) report(f api.Finding) {
	if !slices.ContainsFunc(m.Findings, func(known api.Finding) bool { return known.Check == f.Check && known.Text == f.Text }) {
		m.Findings = append(m.Findings, f)
	}
}

func problem(check, text, fix string) api.Finding {
	return api.Finding{Check: check, Text: text, Remedies: model.Remedies{model.Advice(fix)}}
}

func warning(check, text, fix string) api.Finding {
	f := problem(check, text, fix)
	f.Warning = true
	return f
}

// sh runs a script on a host, or for nil here.
func (c Check) sh(ctx context.Context, on *model.Host, script string) (model.Output, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return c.Runner.Run(ctx, command.Request{Host: on, Exec: model.Exec{Args: []string{"sh"}, Stdin: []byte("{\n" + script + "\n} </dev/null\n")}})
}
