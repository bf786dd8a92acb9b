package model

// Maintenance is a command to run on a machine while its guests are stopped.
type Maintenance struct {
	// ID tells this order from earlier ones, so that the machine runs it once.
	ID      string   `json:"id"`
	Command []string `json:"command"`
	// Attempt counts the times that a person has had it tried again. Only a failed one is.
	Attempt int `json:"attempt,omitempty"`
}

// InMaintenance reports whether the instance is out of service for maintenance, or on its way there or back.
func (in *Instance) InMaintenance() bool {
	return in.Reason == ForMaintain && in.Mode != Undo && (in.Phase == Restarting || in.Phase == Stopped)
}

// HoldsMachine reports whether the instance is in maintenance by an order to itself. Other records of its
// machine are then in maintenance too.
func (in *Instance) HoldsMachine() bool { return in.Asked == ForMaintain && in.InMaintenance() }

// Onto is a person's choice of the place for a replacement.
type Onto struct {
	// Place is the ID of a host, or the address of a machine in the inventory.
	Place string `json:"place"`
	// After is the highest number that an instance had then.
	After int `json:"after"`
}
