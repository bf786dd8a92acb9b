package model

import (
	"maps"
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

	// Credentials holds secrets, and must reach no view, plan, event or log.
	Credentials Credentials `json:"credentials,omitzero"`

	Snapshots Snapshots `json:"snapshots,omitzero"`
	// Source is set while the group is being restored or recovered.
	Source *Source `json:"source,omitempty"`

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
	// LostMachines lists, oldest first, the addresses of an inventory that force has given up. They are used last.
	LostMachines []string `json:"lostMachines,omitempty"`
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
	// Onto is where the next new instance goes.
	Onto Onto `json:"onto,omitzero"`
	// Prepared says that beforeChange has run.
	Prepared   bool `json:"prepared,omitempty"`
	PastCanary bool `json:"pastCanary,omitempty"`
	// RolledBack says why the change was given up.
	RolledBack string    `json:"rolledBack,omitempty"`
	InWindow   *InWindow `json:"inWindow,omitempty"`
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
	// On is the other group that the step waited for, if any.
	On GroupKey `json:"on,omitempty"`
	// Size stands in for the spec's size while a shrink is halted.
	Size int `json:"size,omitempty"`
	// Remedies are those that do not depend on how the group stands later.
	Remedies Remedies `json:"remedies,omitempty"`
}

// Suspended reports whether the group is halted or paused.
func (g *Group) Suspended() bool { return g.Halt != nil || g.Paused != "" }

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

// LeastSize is Size, less the growth that may have to wait for a window.
func (g *Group) LeastSize() int {
	if held := g.Rollout.InWindow; held != nil {
		return min(held.Size, g.Size())
	}
	return g.Size()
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

// SetSpec gives the group a new spec, and keeps the old one for the instances that have it.
func (g *Group) SetSpec(spec *GroupSpec) {
	if spec.Equal(g.Good) {
		spec = g.Good // so that comparing the pointers is enough
	}
	if g.Spec != nil && g.Spec.Revision != spec.Revision {
		g.Older = maps.Clone(g.Older)
		if g.Older == nil {
			g.Older = map[string]*GroupSpec{}
		}
		g.Older[g.Spec.Revision] = g.Spec
		delete(g.Older, spec.Revision)
		g.Rollout.PastCanary = false
	}
	g.Spec = spec
}

// Unobservable reports whether the group has nothing to observe, so that its instances count as healthy.
func (g *Group) Unobservable() bool {
	for _, older := range g.Older {
		if !older.Traits.Inert {
			return false
		}
	}
	return g.Spec.Traits.Inert && g.Spec.Health == nil && !g.Spec.HasView()
}
