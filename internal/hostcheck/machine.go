package hostcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// tryAlone makes the checks that need no other machine.
func (c Check) tryAlone(ctx context.Context, m *machine) {
	if m.answers = m.host == nil || c.tryLogin(ctx, m); !m.answers {
		return
	}
	if m.host != nil {
		m.clock = c.readClock(ctx, m.host)
	}
	for _, name := range c.guestsOf(m) {
		g := c.Stack.Groups[name]
		if provider := c.requirer(g); provider != nil {
			for _, r := range provider.Requirements(g, m.host, c.Home) {
				c.try(ctx, m, r)
			}
		}
		c.tryFixedPorts(ctx, m, name)
	}
}

// requirer returns the group's provider, if that needs anything of a machine.
func (c Check) requirer(g *model.GroupSpec) adapter.Requirer {
	settings, _ := c.Catalog.Provider(g.Provider) // the spec was read with this catalog
	provider, _ := settings.(adapter.Requirer)
	return provider
}

// tryLogin tells a login that fails from a sudo or a shell that does.
func (c Check) tryLogin(ctx context.Context, m *machine) bool {
	out, err := c.sh(ctx, m.host, "uname -s")
	if system := strings.TrimSpace(string(out.Stdout)); err == nil && system == "Linux" {
		return true
	} else if err == nil {
		m.report(problem("shell", "it is not Linux: uname says "+cmp.Or(system, command.LastLines(string(out.Stderr), 1)), "Use a machine that runs Linux."))
		return false
	}
	if unreachable, ok := errors.AsType[*command.UnreachableError](err); ok {
		m.report(problem("login", unreachable.Reason, "Check the address and the group's ssh settings. The login must need no password, and an agent must be in the controller's environment."))
		return false
	}
	plain := *m.host
	plain.SSH.Sudo = false
	if _, plainErr := c.sh(ctx, &plain, ":"); m.host.SSH.Sudo && plainErr == nil {
		m.report(problem("sudo", err.Error(), "Install sudo and give the login a rule with NOPASSWD, or drop ssh.sudo."))
	} else {
		m.report(problem("shell", err.Error(), "Give the login a shell that can run sh."))
	}
	return false
}

func (c Check) try(ctx context.Context, m *machine, r adapter.Requirement) {
	out, err := c.sh(ctx, m.host, r.Script)
	f := api.Finding{Check: r.Check, Warning: r.Warning, Remedies: model.Remedies{r.Fix}}
	switch f.Text = strings.Join(strings.Fields(string(out.Stdout)+string(out.Stderr)), " "); {
	case err != nil:
		m.report(untried(r.Check, err))
	case out.Code != 0:
		m.report(f)
	}
}

func untried(check string, err error) api.Finding {
	return problem(check, "it could not be checked: "+err.Error(), "Check again once the machine answers.")
}

// tryFixedPorts looks for listeners on a group's fixed ports, other than its own instances.
func (c Check) tryFixedPorts(ctx context.Context, m *machine, name string) {
	g := c.Stack.Groups[name]
	if !g.Traits.Exclusive {
		return
	}
	out, err := c.sh(ctx, m.host, "cat /proc/net/tcp /proc/net/tcp6")
	if err != nil {
		m.report(untried("ports", err))
		return
	}
	listening := command.ParseSockets(string(out.Stdout))
	for _, in := range c.Recorded[name].Instances {
		if m.host == nil && in.Host == "" || m.host != nil && in.Host == m.host.ID {
			for _, port := range in.Ports {
				delete(listening, port)
			}
		}
	}
	for _, port := range slices.Sorted(maps.Keys(g.Ports)) {
		if listening[g.Ports[port]] {
			m.report(problem("ports", fmt.Sprintf("something listens on %d, which is the port %s of %s", g.Ports[port], port, name),
				"Stop that program or choose another port. If it is this group's own server, take it over with ebb adopt."))
		}
	}
}
