package adapter

import "example.com/ebb/internal/core/model"

// Requirer is the settings of a provider whose instances need something of their machine.
type Requirer interface {
	// Requirements lists what `ebb check` tries for a group. on is nil for the controller's machine, and
	// home is ebb's state folder there.
	Requirements(g *model.GroupSpec, on *model.Host, home string) []Requirement
	// SharesAddress reports whether instances are reached at the address of their host.
	SharesAddress() bool
}

// Requirement is one thing that a machine should have.
type Requirement struct {
	// Check is its kind, in one word.
	Check string
	// Script is for sh, and changes nothing. It fails if the machine falls short, and prints how.
	Script string
	// Warning says that instances can run without it.
	Warning bool
	Fix     model.Remedy
}

// SupervisionCaveater is the settings of a model.Supervisor that depends on how a machine is set up.
type SupervisionCaveater interface {
	// SupervisionCaveat says on what, or nothing. ssh is nil for the controller's machine.
	SupervisionCaveat(ssh *model.SSH) string
}
