package api

import (
	"fmt"
	"net/http"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Request asks for a change.
type Request struct {
	Kind string `json:"kind" enum:"apply,update,adopt,scale,remove,replace,restart,stop,start,rotate,maintain,cordon,uncordon,pause,resume,rollback,destroy,release,purge,restore,run,cancel,snapshot,restore-snapshot,recover"`
	// Target is a stack, a group or an instance, or the ID of a volume or an action.
	Target string `json:"target,omitempty"`
	// More names further instances of the same group to replace.
	More []string `json:"more,omitempty"`
	// Member is the cluster's ID of a member without a record, to remove from the group that Target names.
	Member string `json:"member,omitempty"`
	// To is the host that a replacement is made on, or the spare that takes a machine's place.
	To   string `json:"to,omitempty"`
	Spec *Spec  `json:"spec,omitempty"`
	// Size is required for scale.
	Size    *int     `json:"size,omitempty"`
	Command []string `json:"command,omitempty"`
	// What is required for rotate. Overlap is how long its clients have to take the new, as in 1h.
	What    string `json:"what,omitempty" enum:"certificates,ca,password"`
	Overlap string `json:"overlap,omitempty"`
	// Snapshot is the ID of the one to load, From where it is, and Identity the path of its key on the
	// controller's machine. Volume is the ID of a retained volume to recover from.
	Snapshot string `json:"snapshot,omitempty"`
	From     string `json:"from,omitempty"`
	Identity string `json:"identity,omitempty"`
	Volume   string `json:"volume,omitempty"`
	// MaxGrowth, MinAlive and ReadySecs take the place of the spec's in an update.
	MaxGrowth string `json:"maxGrowth,omitempty"`
	MinAlive  string `json:"minAlive,omitempty"`
	ReadySecs *int   `json:"readySecs,omitempty" minimum:"0" maximum:"31536000"`

	All            bool `json:"all,omitempty"`
	Prune          bool `json:"prune,omitempty"`
	KeepSize       bool `json:"keepSize,omitempty"`
	Resume         bool `json:"resume,omitempty"`
	Force          bool `json:"force,omitempty"`
	DestroyData    bool `json:"destroyData,omitempty"`
	AllAtOnce      bool `json:"allAtOnce,omitempty"`
	AcceptDataLoss bool `json:"acceptDataLoss,omitempty"`
	// Done ends the maintenance of Target.
	Done bool `json:"done,omitempty"`
	// InWindow has the change wait for the windows of its groups. Now has resume end that wait.
	InWindow bool `json:"inWindow,omitempty"`
	Now      bool `json:"now,omitempty"`

	// Yes agrees to whatever cannot be undone. Confirm agrees to what one plan showed: it is that
	// plan's Consent or, if it has none, its Basis.
	Yes     bool   `json:"yes,omitempty"`
	Confirm string `json:"confirm,omitempty"`
	// Seal is that of a saved plan. It agrees to that plan and to nothing else, whatever Yes says.
	Seal *Seal `json:"seal,omitempty"`
	// Key makes the request safe to send again: one with a key that is known changes nothing more.
	Key string `json:"key,omitempty" maxLength:"64"`
}

// Check refuses a request that lacks a field which its kind needs. No default is guessed, since an
// absent size would be 0.
func (r *Request) Check() error {
	lacks := func(field string) error { return Errorf(Invalid, "%s needs %s; nothing was changed", r.Kind, field) }
	switch {
	case r.All && (r.Kind != "destroy" || r.Target != ""):
		return Errorf(Invalid, "all goes only with destroy, in place of a target; nothing was changed")
	case r.Spec == nil && (r.Kind == "apply" || r.Kind == "update"):
		return lacks("a spec")
	case r.Kind == "adopt" && r.Spec == nil && r.Target == "":
		return lacks("a spec or a target")
	case r.Target == "" && !r.All && r.Kind != "apply" && r.Kind != "adopt":
		return lacks("a target")
	case r.Kind == "rotate" && r.What == "":
		return lacks("what: certificates, ca or password")
	case r.Kind == "scale" && r.Size == nil:
		return lacks("a size, even if it is 0")
	case r.Kind == "run" && len(r.Command) == 0, (r.Kind == "run" || r.Kind == "maintain") && len(r.Command) > 0 && r.Command[0] == "":
		return lacks("a command")
	}
	return nil
}

// Spec is a spec file, for the controller to read.
type Spec struct {
	// Text is the file's content. Bytes is the same, for a file that is not UTF-8.
	Text  string `json:"text,omitempty"`
	Bytes []byte `json:"bytes,omitempty"`
	// Name is the file's name in messages, Dir its folder, and Machine the ID of its machine.
	Name    string            `json:"name,omitempty"`
	Dir     string            `json:"dir,omitempty"`
	Machine string            `json:"machine,omitempty"`
	Vars    map[string]string `json:"vars,omitempty"`
	// Included is a gzipped tar archive of the paths under `include`.
	Included []byte `json:"included,omitempty"`
	// Folders holds such an archive of each flavor that is a folder, by its `from`.
	Folders map[string][]byte `json:"folders,omitempty"`
	// Sources holds the other files whose content is stored with the spec, such as unit files and modules, by
	// their paths as the spec has them. The controller reads any that is missing from its own disk, but not for the role plan.
	Sources map[string]model.SourceFile `json:"sources,omitempty"`
}

// Downloads describes each download of an artifact that a request is waiting for.
type Downloads struct {
	Progress []string `json:"progress"`
}

// Plan is what a request would do if every call succeeded.
type Plan struct {
	Kind    string `json:"kind"`
	Target  string `json:"target"`
	Summary string `json:"summary"`
	// Changes says that the request asks for something new, or that steps are left to take.
	Changes bool        `json:"changes"`
	Groups  []GroupPlan `json:"groups"`
	Steps   []Step      `json:"steps"`
	// Grave says what the request itself does that cannot be undone.
	Grave []string `json:"grave,omitempty"`
	// Warnings are consequences that a person may not expect.
	Warnings []string `json:"warnings,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Truncated says that the change is too large for every step to be worked out.
	Truncated bool `json:"truncated,omitempty"`
	// Consent is set if the request needs agreeing to.
	Consent string `json:"consent,omitempty"`
	// Basis sums up the earlier requests that the plan builds on.
	Basis string `json:"basis,omitempty"`
	// Supersedes lists the changes under way whose place it would take.
	Supersedes []*model.Change `json:"supersedes,omitempty"`
	// Seal is set in the plan of a spec.
	Seal *Seal `json:"seal,omitempty"`
}

// Seal ties a plan to its request, and to its stack as that stood.
type Seal struct {
	// Request sums up the request, and Groups each group of the stack.
	Request string                       `json:"request"`
	Groups  map[model.GroupKey]GroupSeal `json:"groups"`
	// Consent is the plan's.
	Consent string `json:"consent,omitempty"`
}

// GroupSeal is one group's part of a Seal.
type GroupSeal struct {
	// State sums up its records, and is empty if it had none.
	State       string `json:"state,omitempty"`
	FewestAlive int    `json:"fewestAlive,omitempty"`
}

// GroupPlan is one group's part of a plan.
type GroupPlan struct {
	Group model.GroupKey `json:"group"`
	New   bool           `json:"new,omitempty"`
	// Diff lists what differs from the stored spec.
	Diff         []string `json:"diff,omitempty"`
	FewestAlive  int      `json:"fewestAlive"`
	MostExisting int      `json:"mostExisting"`
	// Additions are what the flavor adds to the main unit of a new group or a new revision.
	Additions []Addition `json:"additions,omitempty"`
}

// Addition is an argument or a variable. New and Dropped compare it with the revision before.
type Addition struct {
	Text    string `json:"text"`
	New     bool   `json:"new,omitempty"`
	Dropped bool   `json:"dropped,omitempty"`
}

// Step is one line of a plan. Many alike are folded into one with a Count and no Instance.
type Step struct {
	Group    model.GroupKey `json:"group"`
	Instance string         `json:"instance,omitempty"`
	Count    int            `json:"count"`
	Do       string         `json:"do"`
	Text     string         `json:"text"`
	// Grave says that it cannot be undone.
	Grave bool `json:"grave,omitempty"`
	// Blocked says that it cannot be taken as things stand, and will be once it can.
	Blocked bool `json:"blocked,omitempty"`
}

// Accepted is a request that has been stored.
type Accepted struct {
	Plan   Plan          `json:"plan"`
	Change *model.Change `json:"change"`
	// After is the number of the last event before the change.
	After uint64 `json:"after"`
	// Actions are the IDs of the actions that it queued.
	Actions []string `json:"actions,omitempty"`
}

// Join asks for a controller to be admitted to the embedded store.
type Join struct {
	Name string `json:"name" pattern:"^[A-Za-z0-9_.-]{1,100}$"`
	Peer string `json:"peer" pattern:"^[A-Za-z0-9_.:\\[\\]-]{3,300}$"`
}

// Admission is what a joining controller needs to start.
type Admission struct {
	Cluster string `json:"cluster"`
	// Authority is the controllers' certificate authority with its key, in PEM.
	Authority string `json:"authority"`
}

// Error is a request's failure.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Remedies say what would work instead. Message ends with the same, one a line.
	Remedies model.Remedies `json:"remedies,omitempty"`
	// Plan is set if Code is Unconfirmed.
	Plan *Plan `json:"plan,omitempty"`
}

// Code sorts errors. With any but Failed and Unavailable, nothing has changed.
type Code string

// The codes.
const (
	Invalid      Code = "invalid"
	NotFound     Code = "notFound"
	Unsafe       Code = "unsafe"
	Unconfirmed  Code = "unconfirmed"
	Halted       Code = "halted"
	Unauthorized Code = "unauthorized"
	Forbidden    Code = "forbidden"
	// Outside: what is left to do would take the controllers down, so they have stopped working. The
	// asker fetches their records and finishes with a controller of its own.
	Outside Code = "outside"
	// Busy and Unavailable: try again shortly.
	Busy        Code = "busy"
	Unavailable Code = "unavailable"
	Failed      Code = "failed"
)

func (e *Error) Error() string { return e.Message }

// GetStatus returns the HTTP status that the error travels with.
func (e *Error) GetStatus() int {
	switch e.Code {
	case Invalid:
		return http.StatusBadRequest
	case NotFound:
		return http.StatusNotFound
	case Unsafe, Unconfirmed, Halted, Outside:
		return http.StatusConflict
	case Unauthorized:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case Busy:
		return http.StatusTooManyRequests
	case Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: strings.TrimSpace(fmt.Sprintf(format, args...))}
}
