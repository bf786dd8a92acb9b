package model

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// GroupKey is "STACK/GROUP".
type GroupKey string

// KeyOf joins a stack's name and a group's.
func KeyOf(stack, group string) GroupKey { return GroupKey(stack + "/" + group) }

// Stack returns the stack's name.
func (k GroupKey) Stack() string {
	stack, _, _ := strings.Cut(string(k), "/")
	return stack
}

// Name returns the group's name within its stack.
func (k GroupKey) Name() string {
	_, name, _ := strings.Cut(string(k), "/")
	return name
}

// Sibling returns the key of another group of the same stack.
func (k GroupKey) Sibling(name string) GroupKey { return KeyOf(k.Stack(), name) }

// Group is the record of a group. A stack has no record: it is its groups.
type Group struct {
	Key  GroupKey   `json:"key"`
	ID   string     `json:"id"`
	Life Life       `json:"life"`
	Spec *GroupSpec `json:"spec"`
	// Good is the spec at which the group last settled.
	Good *GroupSpec `json:"good,omitempty"`
	// Older holds the spec of each earlier revision that an instance still has.
	Older map[string]*GroupSpec `json:"older,omitempty"`
	// Edited is when a person last changed what the group should do.
	Edited time.Time `json:"edited"`
	// Scaled says that the size comes from a command, and not from the spec file.
	Scaled bool `json:"scaled,omitempty"`
	// Changes lists the changes that wait for this group.
	Changes []uint64 `json:"changes,omitempty"`
	// Numbered is the highest number given to an instance.
	Numbered int `json:"numbered,omitempty"`
	// ClusterID is what the flavor's cluster calls itself.
	ClusterID string `json:"clusterId,omitempty"`

	// Agreed bounds the change under way.
	Agreed  *Agreement `json:"agreed,omitempty"`
	Rollout Rollout    `json:"rollout,omitzero"`

	Paused  Pause `json:"paused,omitempty"`
	Halt    *Halt `json:"halt,omitempty"`
	Stopped bool  `json:"stopped,omitempty"`
	// FromBackup says that it was restored, and nobody has agreed yet to what resuming it would do.
	FromBackup bool `json:"fromBackup,omitempty"`
	// ClearUpTo marks the members of a cluster that is being taken down whole.
	ClearUpTo int `json:"clearUpTo,omitempty"`
	// RestartRound asks each instance of an earlier round to restart.
	RestartRound int `json:"restartRound,omitempty"`
	// Step is the group's own intent, and StepAt when it was recorded.
	Step   Op        `json:"step,omitempty"`
	StepAt time.Time `json:"stepAt,omitzero"`
	// RemoveMember is the ID of a stray that a person has ordered out of the cluster.
	RemoveMember string `json:"removeMember,omitempty"`
	// Restore lists retained volumes that the next new instance takes.
	Restore []string `json:"restore,omitempty"`

	Forced      bool `json:"forced,omitempty"`
	DestroyData bool `json:"destroyData,omitempty"`
	Released    bool `json:"released,omitempty"`
}

// Rollout is the progress of the change under way. It is dropped whole once no instance has the
// change yet to take.
type Rollout struct {
	// ReplaceUpTo asks for fresh instances in place of those numbered up to it.
	ReplaceUpTo int `json:"replaceUpTo,omitempty"`
	// Prepared says that beforeChange has run.
	Prepared   bool `json:"prepared,omitempty"`
	PastCanary bool `json:"pastCanary,omitempty"`
	// RolledBack says why the change was given up.
	RolledBack string `json:"rolledBack,omitempty"`
}

// Pause says who paused a group.
type Pause string

// The kinds of pause.
const (
	ByUser   Pause = "user"
	ByCanary Pause = "canary"
)

// Halt is a failure that stays until a person answers it.
type Halt struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
	Kind   WaitKind  `json:"kind,omitempty"`
	// Subject is the instance whose step failed, if any.
	Subject string `json:"subject,omitempty"`
	// Size stands in for the spec's size while a shrink is halted.
	Size int `json:"size,omitempty"`
	// Remedies are those that do not depend on how the group stands later.
	Remedies Remedies `json:"remedies,omitempty"`
}

// Size returns the size that the group holds to now.
func (g *Group) Size() int {
	switch {
	case g.Life != Alive:
		return 0
	case g.Halt != nil && g.Halt.Size > g.Spec.Size:
		return g.Halt.Size
	}
	return g.Spec.Size
}

// SpecOf returns the spec that shaped the instance.
func (g *Group) SpecOf(in *Instance) *GroupSpec {
	if in.Revision != g.Spec.Revision {
		if older := g.Older[in.Revision]; older != nil {
			return older
		}
	}
	return g.Spec
}

// SiteOf returns the spec whose provider settings reach the instance: the newest for its site, so
// that a corrected command also applies to old instances.
func (g *Group) SiteOf(in *Instance) *GroupSpec {
	if own := g.SpecOf(in); own != g.Spec && !own.SameSite(g.Spec) {
		return own
	}
	return g.Spec
}

// EarlierProbes returns the probes that the instance was once judged by, where they differ from the
// present one. A nil among them says that its outdated revision had none.
func (g *Group) EarlierProbes(in *Instance) (probes []*HealthSpec) {
	for _, spec := range []*GroupSpec{g.SpecOf(in), g.Good} {
		if spec == nil || spec.Revision != in.Revision || spec.Health == nil && in.Revision == g.Spec.Revision {
			continue
		}
		if !spec.Health.Equal(g.Spec.Health) && !slices.ContainsFunc(probes, spec.Health.Equal) {
			probes = append(probes, spec.Health)
		}
	}
	return probes
}

// DependsOn lists the groups that this one depends on, and the hosts of its older instances.
func (g *Group) DependsOn() []string {
	names := g.Spec.DependsOn()
	for _, older := range g.Older {
		if older.Hosts != "" {
			names = append(names, older.Hosts)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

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
	Member    string          `json:"member,omitempty"`
	Notes     json.RawMessage `json:"notes,omitempty"`
	Bootstrap bool            `json:"bootstrap,omitempty"`

	// Checkpoint is the flavor's note of the data that it held before a planned stop. It stays until
	// a start has been verified against it.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`

	// DiedDraining says that it died in mid-drain, and has not been healthy since.
	DiedDraining bool `json:"diedDraining,omitempty"`

	// Reached is the furthest that its creation has come.
	Reached Reach `json:"reached,omitempty"`
	// Listed says that a listing has shown it.
	Listed bool `json:"listed,omitempty"`
	// MadeAt is when its create call was confirmed.
	MadeAt time.Time `json:"madeAt,omitzero"`
	// Doubt is the last time that a create call ended without a known outcome.
	Doubt time.Time `json:"doubt,omitzero"`
	// Proving says that it comes from an update and has not yet been healthy for readyFor.
	Proving      bool `json:"proving,omitempty"`
	RestartRound int  `json:"restartRound,omitempty"`
	// Synced is the digest of the peers and links that its files and hooks last saw.
	Synced string `json:"synced,omitempty"`
	// Told lists the peers that linkJoined has announced to it.
	Told []LinkPeer `json:"told,omitempty"`

	// Asked is what a person has asked of this instance by name.
	Asked  Reason `json:"asked,omitempty"`
	Forced bool   `json:"forced,omitempty"`
	// DestroyData lets it go with the retained data that it hosts, whatever the proof.
	DestroyData bool `json:"destroyData,omitempty"`
	Exit        `json:"exit,omitzero"`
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
	// Begun lists the calls that may have been made, and that an undo must answer: drain and beforeStop.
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
// borrowed machine. It has the instance's ID, and its folder as the path. Deleting it ends the instance.
const Leftover = "(leftover)"

// VolumeState is the life of a volume.
type VolumeState string

// The states of a volume.
const (
	Attached VolumeState = "attached"
	Retained VolumeState = "retained"
	Deleting VolumeState = "deleting"
)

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
