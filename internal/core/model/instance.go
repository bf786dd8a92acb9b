package model

import (
	"encoding/json"
	"slices"
	"time"
)

// Instance is the record of one member of a group.
type Instance struct {
	ID       string    `json:"id"`
	Group    GroupKey  `json:"group"`
	Name     string    `json:"name"`
	Number   int       `json:"number"`
	Revision string    `json:"revision"`
	Phase    Phase     `json:"phase"`
	Since    time.Time `json:"since"`
	// Step is the intent within the phase. StepAt is when it began or last made progress.
	Step   Op        `json:"step,omitempty"`
	StepAt time.Time `json:"stepAt,omitzero"`

	Machine `json:"machine,omitzero"`
	// Host is the ID of the instance that this one runs on.
	Host    string                `json:"host,omitempty"`
	Ports   map[string]int        `json:"ports,omitempty"`
	Volumes map[string]Attachment `json:"volumes,omitempty"`
	// Handle is the provider's own name for the instance, where it picks one.
	Handle string `json:"handle,omitempty"`
	// Member and Notes are the flavor's: its name for the member, and what it must remember.
	Member string          `json:"member,omitempty"`
	Notes  json.RawMessage `json:"notes,omitempty"`

	// Checkpoint is the flavor's note of the data that it held before a planned stop. It stays until
	// a start has been verified against it.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`

	// Reached is the furthest that its creation has come.
	Reached Reach `json:"reached,omitempty"`
	// MadeAt is when its create call was confirmed.
	MadeAt time.Time `json:"madeAt,omitzero"`
	// Doubt is the last time that a create or a start had no known outcome, or that a start was to make it anew.
	Doubt        time.Time `json:"doubt,omitzero"`
	RestartRound int       `json:"restartRound,omitempty"`
	// Synced is the digest of the peers and links that its files and hooks last saw.
	Synced string `json:"synced,omitempty"`
	// Supervised is set while its supervisor may be on. It names the last run that ebb knows of.
	Supervised string `json:"supervised,omitempty"`
	// Told lists the peers that linkJoined has announced to it.
	Told []LinkPeer `json:"told,omitempty"`

	// Asked is what a person has asked of this instance by name.
	Asked Reason `json:"asked,omitempty"`
	// Maintenance goes with ForMaintain. Without it, the maintenance lasts until a person ends it.
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	Exit        `json:"exit,omitzero"`

	// Bootstrap says that it founds its cluster.
	Bootstrap bool `json:"bootstrap,omitempty"`
	// Listed says that a listing has shown it.
	Listed bool `json:"listed,omitempty"`
	// Proving says that it comes from an update and has not yet been healthy for readyFor.
	Proving bool `json:"proving,omitempty"`
	// DiedDraining says that it died in mid-drain, and has not stayed healthy since.
	DiedDraining bool `json:"diedDraining,omitempty"`
	// Forced says that its removal may pass over steps.
	Forced bool `json:"forced,omitempty"`
	// Cordoned says that it takes no new guest.
	Cordoned bool `json:"cordoned,omitempty"`
	// DestroyData lets it go with the retained data that it hosts, whatever the proof.
	DestroyData bool `json:"destroyData,omitempty"`
}

// Reach is how far the creation of an instance came. Each level is recorded before its call, so it
// says what may have happened.
type Reach int

// The levels of Reach.
const (
	Recorded Reach = iota
	Made
	Enrolled
	Joined
	Served
)

// Exit is the progress of a removal, a restart or an adoption. It is zero while the instance serves.
type Exit struct {
	Reason Reason `json:"reason,omitempty"`
	Mode   Mode   `json:"mode,omitempty"`
	// Service is the service to be claimed for it.
	Service string `json:"service,omitempty"`
	// Begun lists the calls that may have been made, and that an undo must answer: drain, beforeStop and start.
	Begun []Op `json:"begun,omitempty"`
	// GivenUp says that it is a dead host whose guests are given up with it, so it never returns.
	GivenUp bool `json:"givenUp,omitempty"`
	// NewVolumes says that a restart has added a volume, which the provider must make.
	NewVolumes bool `json:"newVolumes,omitempty"`
	// Remaining is the lowest count that the drain has reported.
	Remaining *int64 `json:"remaining,omitempty"`
	Proof     Proof  `json:"proof,omitempty"`
	// Skipped names the steps that force passed over.
	Skipped  []Op      `json:"skipped,omitempty"`
	Cleanups []Cleanup `json:"cleanups,omitempty"`
}

// HasBegun reports whether a call may have been made.
func (e *Exit) HasBegun(op Op) bool { return slices.Contains(e.Begun, op) }

// AwaitsItsData reports whether a restart is at a step that fails if the instance lacks the data that it had.
func (in *Instance) AwaitsItsData() bool {
	return in.Checkpoint != nil && (in.Step == OpVerify || in.Step == OpPrepareStart)
}

// Proof is the evidence that an instance's data is no longer needed. Empty is none.
type Proof string

// The kinds of proof.
const (
	// Confirmed: it was drained, the survivors confirmed its leave, and the group settled.
	Confirmed Proof = "confirmed"
	// Unmoved: it left and the group settled, but no flavor or hook moved its data or vouched for it.
	Unmoved Proof = "unmoved"
	// Ordered: a person ordered its whole cluster down.
	Ordered Proof = "ordered"
)

// Cleanup is work left to do once an instance is destroyed.
type Cleanup struct {
	Name    string  `json:"name"`
	Kind    string  `json:"kind"`
	Command Command `json:"command"`
}

// CleanupCommand is the kind of cleanup that runs a command of the spec.
const CleanupCommand = "command"

// Path returns "STACK/GROUP/INSTANCE".
func (in *Instance) Path() string { return string(in.Group) + "/" + in.Name }

// Attachment ties a volume to an instance.
type Attachment struct {
	ID string `json:"id"`
	// Path is what units see: a folder, a mount point or a device.
	Path string `json:"path,omitempty"`
}

// LinkPeer is an instance of a linked group.
type LinkPeer struct {
	ID      string `json:"id"`
	Group   string `json:"group"`
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	// Unsure says that a hook about it may or may not have run.
	Unsure bool `json:"unsure,omitempty"`
}

// Telling returns what an instance may know while it is being told of peers. If that is cut short,
// it still hears of the departure of each peer that it may have heard of.
func Telling(told, peers []LinkPeer) []LinkPeer {
	unheard := make(map[string]bool, len(peers))
	for _, peer := range peers {
		unheard[peer.ID] = true
	}
	var all []LinkPeer
	for _, peer := range told {
		peer.Unsure = peer.Unsure || !unheard[peer.ID]
		delete(unheard, peer.ID)
		all = append(all, peer)
	}
	for _, peer := range peers {
		if peer.Unsure = true; unheard[peer.ID] {
			all = append(all, peer)
		}
	}
	return all
}

// Host says how to reach an instance that others run on.
type Host struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Machine
	SSH SSH `json:"ssh,omitzero"`
	// Dir is the base of relative paths in SSH.
	Dir string `json:"dir,omitempty"`
	// Borrowed says that the machine existed before ebb, so the user's known_hosts may know it.
	Borrowed bool `json:"borrowed,omitempty"`
}
