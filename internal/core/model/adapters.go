package model

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// Provider makes instances and volumes exist. It knows nothing of the software on them, and owns no
// loop. Every call may be repeated, after a failure or a crash, and acts by ID alone.
//
// A nil error means done. Pending means begun and unfinished. Any other error leaves the outcome
// unknown, and reaches the user as it is worded.
type Provider interface {
	// Create makes the instance and its volumes unless they exist, labelled with the instance's ID,
	// name, group and revision. It is called again when a restart adds a volume. An attachment that
	// has a path already names an existing volume, whose data must be kept.
	Create(ctx context.Context, s *Subject) (Placement, error)
	// Start runs those units that do not run, in order, as s.Units describes them now. If the main
	// unit is down, the others are stopped first. With s.Revive, a unit whose Revives is false stays
	// down, and if that is the main one, all do.
	Start(ctx context.Context, s *Subject) error
	// Stop ends the units in reverse order: gracefully, and by force after s.StopTimeout.
	Stop(ctx context.Context, s *Subject) error
	// Destroy removes the instance and keeps its volumes. It succeeds if the instance is gone.
	Destroy(ctx context.Context, s *Subject) error
	// DeleteVolume deletes a volume. It succeeds if the volume is gone, and is Refused if the provider
	// knows of anything that has it, recorded or not.
	DeleteVolume(ctx context.Context, v *Volume) error
	// List returns every instance labelled with the group, recorded or not, unless the scope is Partial. An instance that it
	// cannot see, as on a host that does not answer, is listed as Unreachable and never left out.
	// Such a host without members is one Unreachable entry without an ID.
	List(ctx context.Context, scope *Scope) ([]Listed, error)
}

// Refresher is a provider whose units have files.
type Refresher interface {
	// Refresh writes the files of s.Units, and runs Reload for each running unit that has not yet
	// been reloaded with these contents.
	Refresh(ctx context.Context, s *Subject) error
}

// LogReader is a provider that keeps the output of units.
type LogReader interface {
	// Logs writes a unit's output to w. With Follow it goes on until ctx ends.
	Logs(ctx context.Context, s *Subject, opts LogOptions, w io.Writer) error
}

// LogOptions selects output. A Tail of 0 is all that is kept.
type LogOptions struct {
	Unit   string
	Tail   int
	Follow bool
}

// Executor is a provider that runs commands inside an instance, such as in a container. For any
// other provider they run on the instance's machine.
type Executor interface {
	Exec(ctx context.Context, s *Subject, e Exec) (Output, error)
}

// Dialer is a provider whose instances the controller cannot reach by their address.
type Dialer interface {
	Dial(ctx context.Context, s *Subject, port int) (net.Conn, error)
}

// DestroyChecker is a provider of machines that can tell beforehand that it would not destroy one.
type DestroyChecker interface {
	// CanDestroy changes nothing. present is the group's newest spec, which may differ from s.Spec.
	// Refused keeps the instance in service, and says why.
	CanDestroy(ctx context.Context, s *Subject, present *GroupSpec) error
}

// VolumeChecker is a provider that can tell beforehand that it would not delete a volume.
type VolumeChecker interface {
	// CanDeleteVolume changes nothing. Refused says what uses or protects the volume.
	CanDeleteVolume(ctx context.Context, v *Volume) error
}

// Forgetter is a provider or flavor that holds something for a group, such as a watch or a client.
type Forgetter interface {
	// Forget lets go of it. It is called once the group is destroyed or released.
	Forget(group GroupKey)
}

// Subject is the instance that a call concerns.
type Subject struct {
	*Instance
	// Spec is the spec of the instance's revision.
	Spec *GroupSpec
	// Dir is the folder that commands run in on the controller.
	Dir string
	// Included lists the paths within Dir that the spec includes.
	Included []string
	// On is the host that the instance runs on, or nil.
	On *Host
	// Self says how to reach the instance itself as a machine. It is nil unless it is one.
	Self *Host
	// Env holds the EBB_ variables, as NAME=VALUE.
	Env []string
	// Artifacts maps the name of each artifact to its path on the instance's machine.
	Artifacts map[string]string
	// Input returns the JSON document that commands get on standard input.
	Input func() []byte
	// Units are the units with templates and secrets expanded. Only Start and Refresh get them.
	Units []Unit
	// Supervisable comes with Units, and says that Supervise may follow.
	Supervisable bool
	// Properties are the provider's free-form settings with templates expanded.
	Properties  json.RawMessage
	StopTimeout time.Duration
	Revive      bool
}

// Unit is a program ready to run.
type Unit struct {
	Name string
	// Command is the argument list. With Builtin, ebb's own binary goes in front of it.
	Command  []string
	Builtin  bool
	Image    string
	UnitFile string
	UnitText string
	User     string
	// Env holds NAME=VALUE, the EBB_ variables too. Secrets holds those that must appear in no
	// argument list, label or world-readable file.
	Env     []string
	Secrets []string
	// Files maps a name to content. They go in a folder of the instance's own, which the unit
	// finds as EBB_FILES and templates as .Files.
	Files   map[string]string
	Reload  []string
	Revives bool
}

// Stager is a provider that can put artifacts on the machines of its instances.
type Stager interface {
	ArtifactPath(s *Subject, name string, a Artifact) string
	// Stage brings those of the wanted artifacts that the instance lacks, and removes any whose key is not in keep.
	Stage(ctx context.Context, s *Subject, wanted map[string]Artifact, keep []string) error
}

// FileKeeper is a provider that can say where an instance's files go before it writes them.
type FileKeeper interface {
	FilesDir(s *Subject) string
}

// Placement is what Create found out. Empty fields leave the record as it is.
type Placement struct {
	Machine
	Handle string
	// Volumes maps a volume's name to its Attachment's Path.
	Volumes map[string]string
}

// Scope is the group that a listing concerns.
type Scope struct {
	Group GroupKey
	Spec  *GroupSpec
	Dir   string
	// Env and Input are as in Subject, for the group.
	Env   []string
	Input func() []byte
	// Members are the recorded instances that may exist.
	Members []*Subject
	// Hosts are the hosts that the group may have instances on. It is empty without `hosts`.
	Hosts []*Host
	// Partial says that only Members matter, so that a listing may leave out all else. Hosts then has only theirs.
	Partial  bool
	Patience Patience
}

// Patience says how long a listing waits for a host that kept the last one waiting.
type Patience int

const (
	// Patient waits as for any other.
	Patient Patience = iota
	// Brief waits only a moment for one that did not answer.
	Brief
	// Hurried does not wait for that, nor for a slow one that has no members.
	Hurried
)

// Listed is one instance as its provider sees it.
type Listed struct {
	ID       string
	Presence Presence
	// Name and Revision come from labels, where the provider has them.
	Name     string
	Revision string
	// Manifest is Instance.Manifest as of its last Create or Start, where the provider keeps it.
	Manifest string
	Address  string
	// Host is the ID of the host that it was found on.
	Host  string
	Units []UnitState
	// Supervision is set by a Supervisor.
	Supervision Supervision
	// Detail says why it is not running, or cannot be seen.
	Detail string
}

// VariableName is how the name of a port or a volume ends an EBB_ variable.
func VariableName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }

// Unseen is the listing of a host that could not be asked.
func Unseen(host string, members []*Subject, why error) []Listed {
	listed := make([]Listed, max(1, len(members)))
	for i := range listed {
		if listed[i] = (Listed{Host: host, Presence: Unreachable, Detail: why.Error()}); i < len(members) {
			listed[i].ID = members[i].ID
		}
	}
	return listed
}

// Presence is what a provider knows about an instance.
type Presence string

// The kinds of presence. The zero value is no knowledge at all.
const (
	// Running: its main unit runs, or the machine is on.
	Running Presence = "running"
	// Starting: it is on its way up, and needs no further call.
	Starting Presence = "starting"
	// Off: it exists and does not run.
	Off Presence = "stopped"
	// Vanished: it is certainly gone and its volumes remain, so Start can make it again.
	Vanished Presence = "vanished"
	// Unreachable: the provider cannot tell.
	Unreachable Presence = "unknown"
	// Missing: a listing left it out. Providers do not use this value.
	Missing Presence = "missing"
)

// UnitState is one unit as its provider sees it.
type UnitState struct {
	Name string `json:"name"`
	// State is Running, Starting or Off.
	State Presence `json:"state"`
	PID   int      `json:"pid,omitempty"`
	// Exit says how it last ended, if that is known.
	Exit string `json:"exit,omitempty"`
}

// Exec is a command to run.
type Exec struct {
	Args []string
	// Env holds NAME=VALUE. Values reach the command without passing through an argument list.
	Env   []string
	Stdin []byte
	// Tail says that only the end of standard output is needed, so the command may print any amount.
	Tail bool
	// Feed, if set, follows Stdin, and may be of any length. Stream, if set, gets standard output as it
	// comes, in place of Output.Stdout.
	Feed   io.Reader
	Stream io.Writer
}

// Input returns all of standard input, or nil if there is none.
func (e Exec) Input() io.Reader {
	switch {
	case e.Feed != nil:
		return io.MultiReader(bytes.NewReader(e.Stdin), e.Feed)
	case len(e.Stdin) > 0:
		return bytes.NewReader(e.Stdin)
	}
	return nil
}

// Output is how a command ended. An exit code other than 0 is not an error of the call.
type Output struct {
	Code   int
	Stdout []byte
	Stderr []byte
}

// PendingError says that a call has begun its work or is waiting, and should be repeated soon.
type PendingError struct{ Reason string }

func (e *PendingError) Error() string { return e.Reason }

// Pendingf returns a PendingError.
func Pendingf(format string, args ...any) error {
	return &PendingError{Reason: fmt.Sprintf(format, args...)}
}

// RefusedError is a definite no. The call has changed nothing.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

// Refusef returns a RefusedError.
func Refusef(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...)}
}

// Blobs is a part of ebb's store for an adapter's own state. A write is durable when it returns.
// Keys begin with the adapter's type.
type Blobs interface {
	Get(ctx context.Context, key string) (data []byte, found bool, err error)
	Put(ctx context.Context, key string, data []byte) error
	Delete(ctx context.Context, key string) error
	Keys(ctx context.Context, prefix string) ([]string, error)
}
