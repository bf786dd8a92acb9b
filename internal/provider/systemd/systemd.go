// Package systemd runs units as services of systemd, on the controller's machine or on hosts.
package systemd

import (
	"context"
	"path"
	"regexp"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/scripted"
	"example.com/ebb/internal/provider/kit/unitdir"
)

type settings struct {
	// Manager is by default the system's for root, and otherwise the user's.
	Manager string `json:"manager,omitempty" enum:"system,user"`
}

// New returns the provider's settings.
func New() adapter.ProviderSettings { return &settings{} }

var unitFileName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9:_.-]*@?\.service$`)

func (s *settings) Describe(g *model.GroupSpec) adapter.Description {
	d := unitdir.Describe(g)
	g.Traits.Site, d.Shape = s.Manager, s.Manager
	seen := map[string]bool{}
	for _, u := range g.Units {
		key, file, runs := "units."+u.Name, path.Base(u.UnitFile), len(u.Command) > 0 || u.Builtin
		switch {
		case u.UnitFile == "" && !runs:
			d.Refuse(key+".command", "unit "+u.Name+" has no command", "add one, such as `command: [/usr/bin/server]`, or a `unitFile`")
		case u.UnitFile == "":
		case len(u.Command) > 0 && !u.Builtin && !g.Flavored():
			d.Refuse(key+".unitFile", "unit "+u.Name+" has both a command and a unit file", "keep one of them")
		case !unitFileName.MatchString(file):
			d.Refuse(key+".unitFile", file+" is not the name of a service", "name it like web.service, or like web@.service for a template")
		case seen[file]:
			d.Refuse(key+".unitFile", "two units have a file named "+file, "rename one")
		case !isTemplate(file):
			g.Traits.Exclusive = true
			if g.Size > 1 && g.Hosts == "" {
				d.Refuse(key+".unitFile", "a machine can run "+file+" only once", "make it a template, "+strings.TrimSuffix(file, ".service")+"@.service, or spread the group with `hosts`")
			}
		}
		seen[file] = true
		if u.User != "" && s.Manager == "user" {
			d.Refuse(key+".user", "a user's manager cannot run a unit as another user", "drop `user`, or set `manager: system`")
		}
	}
	return d
}

func isTemplate(file string) bool { return strings.HasSuffix(file, "@.service") }

func (s *settings) Open(env adapter.Env) (model.Provider, error) {
	return provider{scripted.New("systemd", services{manager: s.Manager}, env)}, nil
}

type provider struct{ *scripted.Provider }

// Claim takes over a service that a person started.
func (p provider) Claim(ctx context.Context, s *model.Subject, service string) error {
	return p.Adopt(ctx, s, "claim "+shell.Quote(s.Spec.Units[0].Name, service))
}
