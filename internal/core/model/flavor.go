package model

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"slices"
	"time"
)

// Flavor knows one kind of software: its health, its roles, and how members join and leave. It owns
// no loop, and keeps nothing between calls that it could not find out again. Every call may be
// repeated. Errors mean what they do for a Provider.
//
// A flavor takes part in a further step by implementing its interface, such as Drainer.
//
// An instance is made by Enroll, a start and Join. It is removed by CanLeave, Handoff, Drain, Leave,
// HasLeft and a stop, or with Traits.LeavesByStopping by the stop before Leave. It is restarted by Handoff, Quiesce, a stop, a start and Rejoin. A leaver may
// be down, or may never have finished joining. When a whole cluster goes, no step is called.
type Flavor interface {
	// Configure adds the flavor's arguments, variables and files to s.Units before each start.
	Configure(c *Cluster, s *Launch) error
	// Observe asks the cluster how it stands, within a few seconds even if members hang. It changes
	// nothing. Members that do not answer are part of the view and no error.
	Observe(ctx context.Context, c *Cluster) (ClusterView, error)

	// Join makes a started instance a full member, or founds the cluster if in.Bootstrap.
	Join(ctx context.Context, c *Cluster, in *InstanceInfo) (Membership, error)
	// CanLeave is Refused if the cluster cannot do without the instance and c.Leavers together.
	CanLeave(ctx context.Context, c *Cluster, in *InstanceInfo) error
	// Leave removes it from the membership for good.
	Leave(ctx context.Context, c *Cluster, in *InstanceInfo) error
	// HasLeft is Pending until the survivors confirm the leave. in.StepAt is when Leave succeeded.
	HasLeft(ctx context.Context, c *Cluster, in *InstanceInfo) error
}

// Enroller is a flavor that has work to do before a new member starts.
type Enroller interface {
	// Enroll announces an instance that has an address and ports, before its first start.
	Enroll(ctx context.Context, c *Cluster, in *InstanceInfo) (Membership, error)
}

// LeaderMover is a flavor that can move leadership from one member to another.
type LeaderMover interface {
	// Handoff moves leadership off the instance. The flavor may know a better successor.
	Handoff(ctx context.Context, c *Cluster, in, successor *InstanceInfo) error
}

// Drainer is a flavor whose members have data or work to give away before they leave.
type Drainer interface {
	// Drain starts or continues moving data and work away, and returns how much is left by the
	// word of the cluster, not of the leaver. Undrain must still be possible afterwards. With
	// something left, a Pending error says why.
	Drain(ctx context.Context, c *Cluster, in *InstanceInfo) (remaining int64, err error)
	// Undrain takes a drained instance back into service.
	Undrain(ctx context.Context, c *Cluster, in *InstanceInfo) error
}

// Quiescer is a flavor that prepares a member for a restart.
type Quiescer interface {
	// Quiesce prepares a member for a stop after which it will come back.
	Quiesce(ctx context.Context, c *Cluster, in *InstanceInfo) error
	// Rejoin undoes Quiesce, after the start or in place of the stop.
	Rejoin(ctx context.Context, c *Cluster, in *InstanceInfo) error
}

// Tender is a flavor whose views may name a Chore.
type Tender interface {
	// Tend does the Chore of a view. It is called only while no instance is changing phase, or in a
	// halted group for a chore that undoes something.
	Tend(ctx context.Context, c *Cluster) error
}

// TakeFrom sets the traits that follow from the interfaces of a flavor.
func (t *Traits) TakeFrom(f Flavor) {
	t.Ops = StepsOf(f)
	if secured, ok := f.(Secured); ok {
		t.Access = secured.Access()
	}
}

// StepsOf returns the steps that a flavor takes part in, for Traits.Ops. A controller gives
// stored specs the same when it loads them.
func StepsOf(f Flavor) []Op {
	var ops []Op
	if _, ok := f.(Enroller); ok {
		ops = append(ops, OpEnroll)
	}
	ops = append(ops, OpJoin, OpCanLeave)
	if _, ok := f.(LeaderMover); ok {
		ops = append(ops, OpHandoff)
	}
	if _, ok := f.(Drainer); ok {
		ops = append(ops, OpDrain, OpUndrain)
	}
	ops = append(ops, OpLeave, OpHasLeft)
	if _, ok := f.(Quiescer); ok {
		ops = append(ops, OpQuiesce, OpRejoin)
	}
	if _, ok := f.(Tender); ok {
		ops = append(ops, OpTend)
	}
	if _, ok := f.(Snapshotter); ok {
		ops = append(ops, OpSnapshot)
	}
	if _, ok := f.(Seeder); ok {
		ops = append(ops, OpRestore)
	}
	if _, ok := f.(Recoverer); ok {
		ops = append(ops, OpRecover)
	}
	if scripted, ok := f.(Scripted); ok {
		ops = slices.DeleteFunc(ops, func(op Op) bool { return !scripted.Takes(op) })
	}
	return ops
}

// DataKeeper is a flavor that can tell whether a member has come back from a planned stop with the
// data that it had.
type DataKeeper interface {
	// Checkpoint is called on a running member after Quiesce, before each planned stop from which it
	// is to return. next is the member with the units that it is expected to start with, after
	// Configure; a port or volume that it has yet to get is a placeholder. Checkpoint makes the data
	// loadable by those units, keeps the old files, and returns a note of what the member holds.
	// Refused means that the restart would lose data: the member is not stopped, and the group halts.
	Checkpoint(ctx context.Context, c *Cluster, in *InstanceInfo, next *Launch) (json.RawMessage, error)
	// Verify compares the member with in.Checkpoint after its start, or after a restart that was
	// taken back before the stop. It is Pending while the member cannot say yet. Refused means that
	// data is missing, and halts the group. Once it succeeds, the old files are no longer needed.
	Verify(ctx context.Context, c *Cluster, in *InstanceInfo) error
}

// StartGuard is a flavor that has a say before a member that has served is started again, after a
// crash or a planned stop.
type StartGuard interface {
	// PrepareStart gets the member with the units that it is about to start with, after Configure.
	// s.Revive says that it has crashed, and s.Checkpoint is set if a planned stop noted its data and
	// no start has been verified since. It is Pending while the member's return would harm the others,
	// and may act to end that. It is Refused if the start would lose data.
	PrepareStart(ctx context.Context, c *Cluster, s *Launch) error
}

// UpdateChecker is a flavor that can tell beforehand that an update would go wrong.
type UpdateChecker interface {
	// CheckUpdate changes nothing. It gets a member with its present units and with those of the new
	// revision, as in Checkpoint, and c.Spec is the new spec. inPlace says that the member is to be
	// restarted, and not replaced. Refused refuses the request, and says what would work. The driver
	// asks again before each Checkpoint of an update.
	CheckUpdate(ctx context.Context, c *Cluster, now, next *Launch, inPlace bool) error
}

// FileReloader is a flavor whose members must be told whenever their files have been written again.
type FileReloader interface {
	ReloadFiles(ctx context.Context, c *Cluster, in *InstanceInfo) error
}

// StrayRemover is a flavor that can remove a member that is not an instance, on a person's order.
type StrayRemover interface {
	// RemoveStray takes the Stray with this ID out of the membership. It succeeds if there is none,
	// and is Refused if the ID is an instance's, or if the member has data that no other has.
	RemoveStray(ctx context.Context, c *Cluster, id string) error
}

// SampleName is the name of an instance that Configure gets only so that a plan can show the result.
const SampleName = "{{.Name}}"

// Cluster is what a flavor is told about the cluster that a call concerns. It holds copies, so nothing
// that a flavor does to it reaches the records.
type Cluster struct {
	Group GroupKey
	Spec  *SpecInfo
	// ID is the recorded ClusterID, or empty before the first member has joined.
	ID string
	// Members are the group's instances that have not departed, oldest first, in every phase.
	Members []*InstanceInfo
	// Others are those of the other groups of the same cluster.
	Others []*InstanceInfo
	// Leavers are the instances that are going or about to go.
	Leavers []*InstanceInfo
	// Access is that of the group's present spec, and Credentials are the group's own.
	Access      Access
	Credentials Credentials
	// PasswordInForce, if set, is the last that the cluster accepted, and is used in place of the spec's
	// until a rotation. An observation tries the spec's, and is told only whether that is another.
	PasswordInForce string
	PasswordChanged bool
	// Presented, if set, is told the certificate that a member shows to ebb, in DER.
	Presented func(in *InstanceInfo, certificate []byte)
	// Loading says that the cluster is yet to get the data of a snapshot or a survivor.
	Loading bool
	// Halted says that the group has halted.
	Halted bool
	// Dir is the base of relative paths.
	Dir string
	// Launch returns a member with the units of its revision, after Configure.
	Launch func(in *InstanceInfo) (*Launch, error)
	// Resolve expands a value, reading the secret that it names.
	Resolve func(Value) (string, error)
	// Dial connects to a port of an instance.
	Dial func(ctx context.Context, in *InstanceInfo, port int) (net.Conn, error)
	// Exec runs a command in or beside an instance.
	Exec func(ctx context.Context, in *InstanceInfo, e Exec) (Output, error)
	// Run runs a script. Its error is Pending for ExitNotYet, and Refused for ExitNo.
	Run func(ctx context.Context, s Script) (Output, error)
}

// InstanceInfo is what a flavor may know of an instance. The fields mean what they do in Instance.
type InstanceInfo struct {
	ID       string
	Group    GroupKey
	Name     string
	Number   int
	Revision string

	Phase   Phase
	Reached Reach
	StepAt  time.Time
	Reason  Reason
	Mode    Mode
	Forced  bool

	Address, Zone, Host string
	Ports               map[string]int
	Volumes             map[string]Attachment

	Member            string
	Notes, Checkpoint json.RawMessage
	Bootstrap         bool
}

// Info returns what a flavor may know of the instance, in memory of its own. That of nil is nil.
func (in *Instance) Info() *InstanceInfo {
	if in == nil {
		return nil
	}
	return &InstanceInfo{
		ID: in.ID, Group: in.Group, Name: in.Name, Number: in.Number, Revision: in.Revision,
		Phase: in.Phase, Reached: in.Reached, StepAt: in.StepAt, Reason: in.Reason, Mode: in.Mode, Forced: in.Forced,
		Address: in.Address, Zone: in.Zone, Host: in.Host, Ports: maps.Clone(in.Ports), Volumes: maps.Clone(in.Volumes),
		Member: in.Member, Notes: slices.Clone(in.Notes), Checkpoint: slices.Clone(in.Checkpoint), Bootstrap: in.Bootstrap,
	}
}

// Infos returns the Info of each instance.
func Infos(instances []*Instance) (infos []*InstanceInfo) {
	for _, in := range instances {
		infos = append(infos, in.Info())
	}
	return infos
}

// Draining reports whether the instance is to take no work: it is in a drain that is not being taken back, or past it.
func (in *InstanceInfo) Draining() bool {
	return in.Phase == Draining && in.Mode != Undo || in.Phase.Life() != Alive
}

// Path returns STACK/GROUP/NAME.
func (in *InstanceInfo) Path() string { return string(in.Group) + "/" + in.Name }

// SpecInfo is what a flavor may know of a group's spec. The fields mean what they do in GroupSpec and
// Traits.
type SpecInfo struct {
	Size, SizeStep int
	// NextSize is one step above Size, or 0 if the group cannot be scaled to that.
	NextSize  int
	Dir       string
	Cluster   string
	Ports     map[string]int
	Units     []UnitSpec
	RunsUnits bool
	// HasSnapshots says that the spec has a place for them, and Downloads lists the URLs and files of its artifacts.
	HasSnapshots bool
	Downloads    []string
	// Settings are the flavor's own, as of this revision.
	Settings json.RawMessage
}

// Info returns what a flavor may know of the spec, in memory of its own.
func (s *GroupSpec) Info() *SpecInfo {
	info := &SpecInfo{
		Size: s.Size, SizeStep: s.Traits.SizeStep, Dir: s.Dir, Cluster: s.Cluster, Ports: maps.Clone(s.Ports),
		RunsUnits: s.Traits.RunsUnits, Settings: slices.Clone(s.Flavor.Settings), HasSnapshots: s.Snapshots != nil,
	}
	for _, a := range s.Artifacts {
		for _, f := range a.Files() {
			info.Downloads = append(info.Downloads, f.URL+f.File)
		}
	}
	slices.Sort(info.Downloads)
	for _, u := range s.Units {
		u.Command, u.Reload, u.Env, u.Files = slices.Clone(u.Command), slices.Clone(u.Reload), maps.Clone(u.Env), maps.Clone(u.Files)
		info.Units = append(info.Units, u)
	}
	larger := *s
	if larger.Size += max(1, s.Traits.SizeStep); len(s.Names) == 0 && larger.CheckSize() == nil {
		info.NextSize = larger.Size
	}
	return info
}

// Launch is a member with the units that it runs, or is about to.
type Launch struct {
	*InstanceInfo
	// Spec is that of the member's revision.
	Spec *SpecInfo
	// Units have their templates and secrets expanded.
	Units []Unit
	// Revive says that the member has crashed.
	Revive bool
}

// Membership is what joining found out. Empty fields leave the records as they are.
type Membership struct {
	ClusterID string
	Member    string
	Notes     json.RawMessage
}

// ClusterView is how a cluster stands, by its own word.
type ClusterView struct {
	// Available says that the cluster can change its membership: it has its quorum.
	Available bool
	// Settled says that its data is fully replicated. Members that are down count only where they
	// leave data short of copies.
	Settled bool
	// Reason says why it is not available or not settled. It is shown as it is, so it names the real
	// cause: a lost quorum, a refused login, slow answers. Remedies go with it, if the flavor knows any.
	Reason   string
	Remedies Remedies
	// Problems are what keeps a new client from using a cluster that is available, such as an alarm
	// or an expired certificate. The group is not settled while there is one.
	Problems []Problem
	// Warnings are risks in how it is set up, such as a server that keeps nothing on disk.
	Warnings []string
	// Strays are the members that are none of Cluster.Members and Cluster.Others.
	Strays []Stray
	// Expiry is that of the certificate that expires first, among the members' and ebb's own.
	Expiry Expiry
	// Chore names work that Tend should do, such as moving data onto a new member.
	Chore     string
	ChoreKind ChoreKind
	// Members maps an instance's ID to its standing, for each of Cluster.Members that is known.
	Members map[string]MemberView
}

// ChoreKind says when a chore may be done.
type ChoreKind int

// The kinds of chore.
const (
	// ChoreNeeded is done at once.
	ChoreNeeded ChoreKind = iota
	// ChoreUndoes takes back what a failed step has left in the cluster, so a halted group does it too.
	ChoreUndoes
	// ChoreSettings gives the cluster the flavor's new settings, so it waits if their change does.
	ChoreSettings
	// ChoreUpkeep waits for the group's window.
	ChoreUpkeep
)

// Stray is a member of a cluster that ebb has no record of.
type Stray struct {
	// ID is the cluster's name for it, and Detail says what it is and where, as in "a voter at URL".
	ID, Detail string
	// Voter says that it counts toward the quorum, and Working that it is known to do its share.
	Voter, Working bool
}

// MemberView is how one member stands.
type MemberView struct {
	// Up says that it answers. Healthy says that it also does its full share of the work.
	Up      bool
	Healthy bool
	// Dependent says that it is unhealthy only because of others: the cluster has no quorum, or its
	// primary is down. Unknown says that ebb cannot judge it, as when a login is refused. Neither
	// kind is free to be taken out.
	Dependent, Unknown bool
	// Leader members go last, after a Handoff.
	Leader bool
	// Shard is the same for members that have the same data, where each has only a part of it.
	Shard string
	// Keep orders otherwise equal candidates for removal: the lowest goes first.
	Keep int
	// Version is that of its program.
	Version string
	// Expires is the end of the certificate that it serves.
	Expires time.Time
	// Detail says why it is not healthy.
	Detail string
}
