package model

import (
	"encoding/json"
	"time"
)

// Volume is the record of one piece of storage. Once retained it has no parent, so it carries all
// that is needed to delete it.
type Volume struct {
	ID       string      `json:"id"`
	Name     string      `json:"name"`
	State    VolumeState `json:"state"`
	Group    GroupKey    `json:"group"`
	GroupID  string      `json:"groupId"`
	Instance string      `json:"instance"`
	// Owner is the name of the instance that has it or had it last.
	Owner string `json:"owner"`
	Path  string `json:"path,omitempty"`
	// Within is the ID of the volume under this one.
	Within string `json:"within,omitempty"`

	// Restored says that it held data before its present instance got it.
	Restored bool `json:"restored,omitempty"`
	// Forced says that its record goes even if it cannot be deleted.
	Forced bool `json:"forced,omitempty"`
	// Supervised says that it is a Leftover which starts when its machine boots.
	Supervised bool `json:"supervised,omitempty"`
	// WithHost says that its owner was left to end with its host, and may run until then.
	WithHost bool `json:"withHost,omitempty"`

	Proof Proof `json:"proof,omitempty"`
	// Until is when a retained volume expires. Zero is never.
	Until time.Time `json:"until,omitzero"`
	// Since is when it entered its state.
	Since      time.Time       `json:"since,omitzero"`
	Provider   Adapter         `json:"provider,omitzero"`
	Properties json.RawMessage `json:"properties,omitempty"`
	Dir        string          `json:"dir,omitempty"`
	Machine    string          `json:"machine,omitempty"`
	Bundle     Bundle          `json:"bundle,omitzero"`
	Host       *Host           `json:"host,omitempty"`
	// Handle is that of the instance that had it last.
	Handle string `json:"handle,omitempty"`
}

// Leftover is the name of a record that stands for an instance which force could not destroy on a
// borrowed machine, or under a supervisor. It has the instance's ID, and its handle as the path. Deleting
// it ends the instance.
const Leftover = "(leftover)"

// VolumeState is the life of a volume.
type VolumeState string

// The states of a volume.
const (
	Attached VolumeState = "attached"
	Retained VolumeState = "retained"
	Deleting VolumeState = "deleting"
)

// Fits reports whether an instance of the spec has a volume of this name, in the place where this one is.
func (v *Volume) Fits(spec *GroupSpec) bool {
	_, wanted := spec.Volumes[v.Name]
	return wanted && spec.Provider.Type == v.Provider.Type && (v.Host == nil) == (spec.Hosts == "")
}
