package adapter

import (
	"context"
	"maps"
)

// ControllersFlavor is the type of the flavor whose instances are ebb's own controllers.
const ControllersFlavor = "ebb"

// Authority returns the controllers' certificate authority with its key, in PEM.
type Authority func(context.Context) ([]byte, error)

// ControllersSettings are the settings of ControllersFlavor.
type ControllersSettings interface {
	FlavorSettings
	// SetAuthority is called before Open.
	SetAuthority(Authority)
}

// WithAuthority returns a copy of the catalog in which ControllersFlavor gets the authority. No other
// adapter does, whatever methods it has.
func (c Catalog) WithAuthority(authority Authority) Catalog {
	fresh, ok := c.Flavors[ControllersFlavor]
	if !ok {
		return c
	}
	c.Flavors = maps.Clone(c.Flavors)
	c.Flavors[ControllersFlavor] = func() FlavorSettings {
		settings := fresh()
		if controllers, ok := settings.(ControllersSettings); ok {
			controllers.SetAuthority(authority)
		}
		return settings
	}
	return c
}
