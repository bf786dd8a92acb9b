package api

import "example.com/ebb/internal/core/model"

// Hosts is the machines that instances can run on.
type Hosts struct {
	Hosts []Host `json:"hosts"`
}

// Host is one machine.
type Host struct {
	// Name is STACK/GROUP/INSTANCE, and Also has the names that other inventories give the same machine.
	Name  string         `json:"name,omitempty"`
	Also  []string       `json:"also,omitempty"`
	Group model.GroupKey `json:"group"`
	// Spare says that it is in the group's inventory and not in use, so it has no name and no phase.
	Spare       bool        `json:"spare,omitempty"`
	Address     string      `json:"address"`
	Zone        string      `json:"zone,omitempty"`
	Phase       model.Phase `json:"phase,omitempty"`
	Health      string      `json:"health"`
	Detail      string      `json:"detail,omitempty"`
	Cordoned    bool        `json:"cordoned"`
	Maintenance bool        `json:"maintenance"`
	Guests      []Guest     `json:"guests"`
}

// Guest is an instance on a host.
type Guest struct {
	// Name is STACK/GROUP/INSTANCE.
	Name   string      `json:"name"`
	Phase  model.Phase `json:"phase"`
	Health string      `json:"health"`
}
