package model

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// MaxSize is the largest size of a group.
const MaxSize = 100_000

// Ports are picked below the range that kernels give to outgoing connections.
const FirstPickedPort, LastPickedPort = 20000, 32767

// ControllerPort names the port of the API in a group of controllers.
const ControllerPort = "api"

// StackSpec is one spec file, checked and with its defaults filled in.
type StackSpec struct {
	Name   string
	Groups map[string]*GroupSpec
	// Include lists the files and folders to store with the spec, as clean paths within its folder.
	Include []string
	// Folders holds each flavor that is a folder, packed, by its path as the spec has it.
	Folders map[string][]byte
	// Sources holds the other files that were read into it, by their paths as the spec has them.
	Sources map[string]SourceFile
	// Warnings are what is allowed, and likely a mistake.
	Warnings []string
}

// SourceFile is a file whose content is stored with a spec.
type SourceFile struct {
	Data       []byte `json:"data"`
	Executable bool   `json:"executable,omitempty"`
}

// GroupSpec is what a group should be and how it may change.
type GroupSpec struct {
	Size  int      `json:"size"`
	Names []string `json:"names,omitempty"`
	// Revision is the hash of what shapes an instance, as the user wrote it.
	Revision string `json:"revision"`
	// Dir is the spec file's folder: the base of relative paths, and where commands run.
	Dir string `json:"dir,omitempty"`
	// Bundle is what the spec includes. The controller sets it, and it is not part of the revision.
	Bundle Bundle `json:"bundle,omitzero"`
	// Machine is the ID of the controller's machine, if the group's instances run there.
	Machine string `json:"machine,omitempty"`

	Provider Adapter `json:"provider"`
	Flavor   Adapter `json:"flavor,omitzero"`
	// Properties are the provider's free-form settings, with templates unexpanded.
	Properties json.RawMessage `json:"properties,omitempty"`
	// Settings are those of a flavor that is a folder, as templates see them.
	Settings json.RawMessage `json:"settings,omitempty"`
	Traits   Traits          `json:"traits"`

	Cluster string            `json:"cluster,omitempty"`
	Hosts   string            `json:"hosts,omitempty"`
	SSH     *SSH              `json:"ssh,omitempty"`
	Needs   []string          `json:"needs,omitempty"`
	Publish map[string]string `json:"publish,omitempty"`

	// Ports maps a name to a fixed number, or to 0 where ebb picks one.
	Ports     map[string]int        `json:"ports,omitempty"`
	Volumes   map[string]VolumeSpec `json:"volumes,omitempty"`
	Artifacts map[string]Artifact   `json:"artifacts,omitempty"`
	// Generated names the secrets that ebb makes for the group, in order.
	Generated []string           `json:"generated,omitempty"`
	Units     []UnitSpec         `json:"units,omitempty"`
	Health    *HealthSpec        `json:"health,omitempty"`
	Hooks     map[Op]Command     `json:"hooks,omitempty"`
	Cleanups  map[string]Command `json:"cleanups,omitempty"`

	Snapshots *SnapshotPolicy `json:"snapshots,omitempty"`
	Window    *Window         `json:"window,omitempty"`

	MinSize  int           `json:"minSize,omitempty"`
	Update   UpdatePolicy  `json:"update"`
	Removal  RemovalPolicy `json:"removal"`
	Repair   RepairPolicy  `json:"repair"`
	Deadline Duration      `json:"deadline"`
	// StartDeadline, if set, takes the place of Deadline while a started instance comes into service.
	StartDeadline Duration `json:"startDeadline,omitempty"`
	Poll          Duration `json:"poll"`
	ListLag       Duration `json:"listLag"`
	Protect       bool     `json:"protect,omitempty"`
}

// Bundle names the stored copy of the paths that a spec includes.
type Bundle struct {
	Digest string   `json:"digest,omitempty"`
	Paths  []string `json:"paths,omitempty"`
	// Machine is the ID of the machine that has the originals.
	Machine string `json:"machine,omitempty"`
}

// Adapter names a provider or a flavor, with its settings in the adapter's own JSON form.
type Adapter struct {
	Type     string          `json:"type"`
	Settings json.RawMessage `json:"settings,omitempty"`
}

// SSH says how guests reach the instances of a group of hosts.
type SSH struct {
	User string `json:"user,omitempty"`
	Key  string `json:"key,omitempty"`
	Port int    `json:"port,omitempty"`
	Sudo bool   `json:"sudo,omitempty"`
	// Config is an ssh_config file to read in place of the user's own.
	Config string `json:"config,omitempty"`
	// Dir is where ebb keeps instances and volumes on the host.
	Dir string `json:"dir,omitempty"`
}

// VolumeSpec describes one volume of each instance.
type VolumeSpec struct {
	Size   string `json:"size,omitempty"`
	Path   string `json:"path,omitempty"`
	Within string `json:"within,omitempty"`
}

// UnitSpec is one program of an instance, with templates unexpanded.
type UnitSpec struct {
	Name     string            `json:"name" spec:"-"`
	Command  []string          `json:"command,omitempty"`
	Image    string            `json:"image,omitempty"`
	UnitFile string            `json:"unitFile,omitempty"`
	User     string            `json:"user,omitempty"`
	Env      map[string]Value  `json:"env,omitempty"`
	Files    map[string]string `json:"files,omitempty"`
	Reload   []string          `json:"reload,omitempty"`
	Restart  string            `json:"restart,omitempty" enum:"always,never,controller"`
	// SecretFiles are the files whose whole content is a secret.
	SecretFiles map[string]Value `json:"secretFiles,omitempty" spec:"-"`
	// UnitText is the content of UnitFile when the spec was read.
	UnitText string `json:"unitText,omitempty" spec:"-"`
	// Builtin says that Command holds arguments for ebb's own binary.
	Builtin bool `json:"builtin,omitempty" spec:"-"`
}

// Revives reports whether the unit is started again after a crash.
func (u UnitSpec) Revives() bool { return u.Restart != RestartNever }

// HealthSpec is a probe. Exactly one of HTTP, TCP and Command is set.
type HealthSpec struct {
	HTTP    string           `json:"http,omitempty"`
	TCP     string           `json:"tcp,omitempty"`
	Command []string         `json:"command,omitempty"`
	Env     map[string]Value `json:"env,omitempty"`
	Timeout Duration         `json:"timeout,omitempty"`
	Where   Where            `json:"where,omitempty" enum:"controller,host"`
	Strict  bool             `json:"strict,omitempty"`
}

// Equal reports whether both probes, which may be nil, are the same.
func (h *HealthSpec) Equal(other *HealthSpec) bool {
	if h == nil || other == nil {
		return h == other
	}
	return h.HTTP == other.HTTP && h.TCP == other.TCP && slices.Equal(h.Command, other.Command) && maps.Equal(h.Env, other.Env) &&
		h.Timeout == other.Timeout && h.Where == other.Where && h.Strict == other.Strict
}

// Strategy is how an outdated instance is updated.
type Strategy string

// The update strategies.
const (
	Replace Strategy = "replace"
	Restart Strategy = "restart"
)

// UpdatePolicy bounds a rolling change. Strategy and MinAlive stay unset where the user left them
// out, because their defaults depend on the size.
type UpdatePolicy struct {
	Strategy  Strategy `json:"strategy,omitempty" enum:"replace,restart"`
	MaxGrowth Amount   `json:"maxGrowth"`
	MinAlive  *Amount  `json:"minAlive,omitempty"`
	ReadyFor  Duration `json:"readyFor"`
	Canary    int      `json:"canary,omitempty"`
	OnFailure string   `json:"onFailure,omitempty" enum:"halt,rollback"`
}

// RemovalPolicy bounds the removal walk. A Parallel of 0 is no limit.
type RemovalPolicy struct {
	Parallel    int      `json:"parallel,omitempty"`
	SettleFor   Duration `json:"settleFor"`
	StopTimeout Duration `json:"stopTimeout"`
	KeepData    Duration `json:"keepData"`
}

// RepairPolicy says when a lost instance is replaced.
type RepairPolicy struct {
	After Duration `json:"after"`
	Brake Amount   `json:"brake"`
}

// HasHook reports whether the user gave a command for op.
func (s *GroupSpec) HasHook(op Op) bool {
	_, ok := s.Hooks[op]
	return ok
}

// Does reports whether the flavor or a hook has something to do for op.
func (s *GroupSpec) Does(op Op) bool {
	return s.HasHook(op) || slices.Contains(s.Traits.Ops, op)
}

// Flavored reports whether a flavor knows the group's software.
func (s *GroupSpec) Flavored() bool { return s.Flavor.Type != "" }

// HasView reports whether observing the group says anything about it as a cluster.
func (s *GroupSpec) HasView() bool {
	return s.Flavored() || s.HasHook(OpSettled) || s.HasHook(OpLeader)
}

// Joins reports whether a new instance becomes part of a cluster, which the first one founds.
func (s *GroupSpec) Joins() bool {
	return s.Flavored() || s.HasHook(OpJoin) || s.HasHook(OpBeforeStart)
}

// SharesData reports whether the group is a cluster of its own whose members hold its data.
func (s *GroupSpec) SharesData() bool {
	return s.Cluster == "" && (s.Flavored() || s.Joins() && len(s.Volumes) > 0)
}

// VouchesForData reports whether a flavor or a hook can say that a leaver's data is elsewhere.
func (s *GroupSpec) VouchesForData() bool {
	return s.Flavored() || s.HasHook(OpDrain) || s.HasHook(OpHasLeft) || s.HasHook(OpSettled)
}

// DrainsByHook reports whether only a hook says how much a leaver has left. It may count nothing
// on one that is down.
func (s *GroupSpec) DrainsByHook() bool { return s.HasHook(OpDrain) && !s.Flavored() }

// HasRemovalHooks reports whether hooks take part in removing an instance.
func (s *GroupSpec) HasRemovalHooks() bool {
	return s.HasHook(OpCanLeave) || s.HasHook(OpDrain) || s.HasHook(OpLeave) || s.HasHook(OpHasLeft)
}

// NeedsPeers reports whether a new instance is told of its peers before it joins.
func (s *GroupSpec) NeedsPeers() bool {
	return s.Traits.FoundedTogether || s.Flavor.Kind() == FolderType || s.HasHook(OpBeforeStart) || s.HasHook(OpJoin) || s.unitsUse("Peers") || s.unitsUse("Members")
}

// HasLinkHooks reports whether instances are told about peers of linked groups.
func (s *GroupSpec) HasLinkHooks() bool {
	return s.HasHook(OpLinkJoined) || s.HasHook(OpLinkDeparted)
}

// HasFiles reports whether any unit has rendered files.
func (s *GroupSpec) HasFiles() bool {
	return slices.ContainsFunc(s.Units, func(u UnitSpec) bool { return len(u.Files)+len(u.SecretFiles) > 0 })
}

// DependsOn lists the groups that must exist before this one and outlast it.
func (s *GroupSpec) DependsOn() []string {
	names := slices.Clone(s.Needs)
	for _, name := range []string{s.Hosts, s.Cluster} {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// SameSite reports whether instances of both specs live in the same place, so that one can become
// the other by a restart.
func (s *GroupSpec) SameSite(other *GroupSpec) bool {
	return s.Provider.Type == other.Provider.Type && s.Hosts == other.Hosts && s.Traits.Site == other.Traits.Site
}

// Equal reports whether both specs ask for the same.
func (s *GroupSpec) Equal(other *GroupSpec) bool {
	if s == other || s == nil || other == nil {
		return s == other
	}
	if s.Size != other.Size || s.Revision != other.Revision {
		return false
	}
	a, errA := json.Marshal(s)
	b, errB := json.Marshal(other)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Traits is what the planner must know about a group's provider and flavor. The adapters fill it in
// when the spec is read.
type Traits struct {
	// Inert: the provider keeps records only, so none of its calls is made.
	Inert bool `json:"inert,omitempty"`
	// Exact: a call that succeeded has taken effect, no call lands late, and a listing is complete.
	Exact bool `json:"exact,omitempty"`
	// RunsUnits: Create leaves the instance off, and Start runs its units. Otherwise Create starts it.
	RunsUnits bool `json:"runsUnits,omitempty"`
	// CanStop and CanStart: the provider has these calls.
	CanStop  bool `json:"canStop,omitempty"`
	CanStart bool `json:"canStart,omitempty"`
	// Exclusive: two instances cannot share a machine, as with fixed ports.
	Exclusive bool `json:"exclusive,omitempty"`
	// Borrowed: instances are the existing machines in Pool. Destroy gives one back with its disks.
	Borrowed bool      `json:"borrowed,omitempty"`
	Pool     []Machine `json:"pool,omitempty"`
	// Local: without `hosts`, instances run on the controller's machine, and only that can see them.
	Local bool `json:"local,omitempty"`
	// Site names where instances live, such as a namespace. A change of it replaces them.
	Site string `json:"site,omitempty"`

	// Ops lists the steps that the flavor takes part in. It comes from StepsOf, and no flavor sets it.
	Ops []Op `json:"ops,omitempty"`
	// Access comes from a Secured flavor, as Ops do.
	Access Access `json:"access,omitzero"`
	// Controllers: the instances are ebb's own controllers, which listen on ControllerPort.
	Controllers bool `json:"controllers,omitempty"`
	// Quorum: the cluster works only while most of its members do.
	Quorum bool `json:"quorum,omitempty"`
	// OneAtATime: members join and restart one by one.
	OneAtATime bool `json:"oneAtATime,omitempty"`
	// DeadFirst: no member can be added while another is down.
	DeadFirst bool `json:"deadFirst,omitempty"`
	// FoundedTogether: the first members start together, and each joins once the founder serves.
	FoundedTogether bool `json:"foundedTogether,omitempty"`
	// JoinsWhenUp: a member joins only once it answers. JoinAtOnce, if set, is how many may at a time.
	JoinsWhenUp bool `json:"joinsWhenUp,omitempty"`
	JoinAtOnce  int  `json:"joinAtOnce,omitempty"`
	// LeavesByStopping: a drained member is stopped, and then the survivors let it go.
	LeavesByStopping bool `json:"leavesByStopping,omitempty"`
	// A size other than 0 is at least MinSize, a multiple of SizeStep if set, and odd if OddSize.
	MinSize  int  `json:"minSize,omitempty"`
	SizeStep int  `json:"sizeStep,omitempty"`
	OddSize  bool `json:"oddSize,omitempty"`
	// SettleFor is the flavor's default for removal.settleFor.
	SettleFor Duration `json:"settleFor,omitempty"`
}

// MakesMachines reports whether the provider makes and destroys machines, and runs no units.
func (t *Traits) MakesMachines() bool { return !t.Inert && !t.RunsUnits && !t.Borrowed }

// Machine is an existing machine of an inventory.
type Machine struct {
	Address    string `json:"address"`
	Zone       string `json:"zone,omitempty"`
	SSHAddress string `json:"sshAddress,omitempty"`
	HostKey    string `json:"hostKey,omitempty"`
}
