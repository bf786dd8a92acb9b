// Package process runs units as plain processes, on the controller's machine or on hosts.
package process

import (
	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/layout"
	"example.com/ebb/internal/model"
)

type settings struct{}

// New returns the provider's settings. It has none.
func New() adapter.ProviderSettings { return &settings{} }

func (*settings) Describe(g *model.GroupSpec) adapter.Description {
	d := layout.Describe(g)
	for _, u := range g.Units {
		key := "units." + u.Name
		switch {
		case u.UnitFile != "":
			d.Refuse(key+".unitFile", "the process provider cannot run a unit file", "use `provider: systemd`")
		case u.User != "":
			d.Refuse(key+".user", "the process provider runs units as ebb's own user", "use `provider: systemd`")
		case len(u.Command) == 0 && !u.Builtin:
			d.Refuse(key+".command", "unit "+u.Name+" has no command", "add one, such as `command: [./server]`")
		}
	}
	return d
}

func (*settings) Open(env adapter.Env) (model.Provider, error) { return newLocal(env), nil }
