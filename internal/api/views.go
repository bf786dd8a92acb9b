// Package api is the controller's HTTP interface: what is sent and received, and a client.
package api

import (
	"time"

	"example.com/ebb/internal/core/model"
)

// Status is how the stacks stand.
type Status struct {
	Stacks []Stack `json:"stacks"`
	Paging
	// Trouble is what keeps the controller itself from working.
	Trouble string `json:"trouble,omitempty"`
}

// Paging says where a page of instances or volumes stands in its list.
type Paging struct {
	// Next and Previous, if set, are the cursors of the pages on either side.
	Next     string `json:"next,omitempty"`
	Previous string `json:"previous,omitempty"`
	// Total counts all that the filters admit, and Skipped those of them on earlier pages.
	Total   int `json:"total,omitempty"`
	Skipped int `json:"skipped,omitempty"`
}

// Stack is the groups of one spec.
type Stack struct {
	Name   string     `json:"name"`
	Life   model.Life `json:"life"`
	Groups []Group    `json:"groups"`
}

// Group is how one group stands.
type Group struct {
	Name     string      `json:"name"`
	Life     model.Life  `json:"life"`
	Size     int         `json:"size"`
	Revision string      `json:"revision"`
	State    model.State `json:"state"`
	Reason   string      `json:"reason"`
	// Remedies are what a person can do about a group that is neither settled nor working, and Remedy
	// is the same as text.
	Remedy   string         `json:"remedy,omitempty"`
	Remedies model.Remedies `json:"remedies,omitempty"`
	// Warnings are risks that do not keep it from settling.
	Warnings []string `json:"warnings,omitempty"`
	Provider string   `json:"provider"`
	Flavor   string   `json:"flavor,omitempty"`
	Hosts    string   `json:"hosts,omitempty"`
	Cluster  string   `json:"cluster,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	Counts   Counts   `json:"counts"`
	// Versions counts the instances by the version of their program, where its flavor can tell.
	Versions map[string]int `json:"versions,omitempty"`
	// CanRollBack says that a rollback would take something back.
	CanRollBack bool `json:"canRollBack,omitempty"`
	// Certificates is set where the members were seen to serve any, and Rotation while one is under way.
	Certificates *Certificates `json:"certificates,omitempty"`
	Rotation     *Rotation     `json:"rotation,omitempty"`
	// Snapshots is set where the spec has them. Restoring names the data that it is yet to get, if any.
	Snapshots *SnapshotState `json:"snapshots,omitempty"`
	Restoring string         `json:"restoring,omitempty"`
	Window    *Window        `json:"window,omitempty"`
	// Strays are instances that carry an ID of ebb's and have no record. ebb leaves them alone.
	Strays    []string   `json:"strays,omitempty"`
	Instances []Instance `json:"instances"`
}

// Certificates describes the one that expires first: among those that members serve, and those in the user's files.
type Certificates struct {
	Expires     time.Time `json:"expires"`
	LifeSeconds int64     `json:"lifeSeconds"`
	// Issued says that ebb issues and renews them.
	Issued bool `json:"issued"`
}

// Window is when a group may be disturbed.
type Window struct {
	Schedule string `json:"schedule"`
	// Opens and Closes are those of the window that is open, or else of the next. One that is always open has no Closes.
	Open   bool      `json:"open"`
	Opens  time.Time `json:"opens"`
	Closes time.Time `json:"closes,omitzero" required:"false"`
	// Waits are what waits for it.
	Waits []model.Wait `json:"waits,omitempty"`
}

// Rotation is how far a replacement of credentials has come.
type Rotation struct {
	What  model.Rotated `json:"what"`
	Stage model.Stage   `json:"stage"`
	Since time.Time     `json:"since"`
}

// Connection is what a group's own client needs. It holds secrets.
type Connection struct {
	model.Connection
	Group model.GroupKey `json:"group"`
}

// Counts sums up all of a group's instances, listed or not.
type Counts struct {
	Instances int `json:"instances"`
	// Healthy counts those that serve and are healthy, and Outdated those of another revision.
	Healthy  int                 `json:"healthy"`
	Outdated int                 `json:"outdated"`
	Phases   map[model.Phase]int `json:"phases"`
	// Crashing counts those that keep crashing.
	Crashing int `json:"crashing,omitempty"`
}

// Instance is how one instance stands.
type Instance struct {
	Name     string            `json:"name"`
	ID       string            `json:"id"`
	Life     model.Life        `json:"life"`
	Phase    model.Phase       `json:"phase"`
	Since    time.Time         `json:"since"`
	Healthy  bool              `json:"healthy"`
	Leader   bool              `json:"leader"`
	Revision string            `json:"revision"`
	Address  string            `json:"address"`
	Zone     string            `json:"zone,omitempty"`
	Host     string            `json:"host,omitempty"`
	Ports    map[string]int    `json:"ports"`
	Volumes  map[string]string `json:"volumes,omitempty"`
	Units    []model.UnitState `json:"units"`
	// Health is healthy, unhealthy or unknown, and Detail says why if it is not the first.
	Health string `json:"health"`
	Detail string `json:"detail,omitempty"`
	// Crashes counts its starts after a crash since it was last stable.
	Crashes int `json:"crashes,omitempty"`
	// Version is that of its program, where its flavor can tell.
	Version string `json:"version,omitempty"`
	// CertificateExpires is the end of the certificate that it serves.
	CertificateExpires time.Time `json:"certificateExpires,omitzero" required:"false"`
	// Reason is why it is being removed or restarted, and Remaining what its drain has left.
	Reason    model.Reason `json:"reason,omitempty"`
	Remaining *int64       `json:"remaining,omitempty"`
}

// Why explains what a target waits for, and what those wait for in turn.
type Why struct {
	Groups []Explained `json:"groups"`
}

// Explained is a group with its waits.
type Explained struct {
	Group  model.GroupKey `json:"group"`
	State  model.State    `json:"state"`
	Reason string         `json:"reason"`
	// Safe says what has become of the instances and data of a halted group.
	Safe string `json:"safe,omitempty"`
	// Remedies are those of its first wait, if it is neither settled nor working.
	Remedies model.Remedies `json:"remedies,omitempty"`
	Waits    []model.Wait   `json:"waits"`
	// More counts the waits that are left out.
	More int `json:"more,omitempty"`
	// Leavers names the first instances that are yet to begin their removal, in order, and MoreLeavers counts
	// the rest. Only `why` has them.
	Leavers     []string `json:"leavers,omitempty"`
	MoreLeavers int      `json:"moreLeavers,omitempty"`
}

// Progress is a look at work under way.
type Progress struct {
	// Version changes whenever anything else in the answer may have.
	Version string        `json:"version"`
	Change  *model.Change `json:"change,omitempty"`
	// Groups are those that the change or the target concerns and that still exist.
	Groups []Working     `json:"groups"`
	Events []model.Event `json:"events"`
	// Last is the number of the newest event, shown or not.
	Last    uint64 `json:"last"`
	Trouble string `json:"trouble,omitempty"`
	// Gone says that the target has been destroyed or released.
	Gone bool `json:"gone,omitempty"`
}

// Working is a group in a Progress.
type Working struct {
	Explained
	Size   int    `json:"size"`
	Counts Counts `json:"counts"`
	// Stuck is halted or paused if only a person can move it on, here or in a group that it waits for.
	Stuck model.ChangeState `json:"stuck,omitempty"`
	// Undoing says that it has just halted, and is still taking its steps back.
	Undoing bool `json:"undoing,omitempty"`
}

// Drains is the recent drains that the leading controller has seen, oldest first.
type Drains struct {
	Drains []Drain `json:"drains"`
}

// Drain is the course of one instance's drain.
type Drain struct {
	Group    model.GroupKey `json:"group"`
	Instance string         `json:"instance"`
	// Ended is when it finished or was given up.
	Ended time.Time `json:"ended,omitzero" required:"false"`
	// Held says that its group is paused or halted. Since is when it began, or a request last held it or let it go on.
	Held    bool      `json:"held,omitempty"`
	Since   time.Time `json:"since,omitzero" required:"false"`
	Samples []Sample  `json:"samples"`
}

// Sample is a new low that a drain has reported.
type Sample struct {
	At        time.Time `json:"at"`
	Remaining int64     `json:"remaining"`
}

// Volumes is a page of volumes.
type Volumes struct {
	Volumes []Volume `json:"volumes"`
	Paging
}

// Volume is one piece of storage.
type Volume struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	Instance string            `json:"instance"`
	State    model.VolumeState `json:"state"`
	Path     string            `json:"path"`
	// Until is when a retained volume is deleted, in RFC 3339. It is empty for any that is not due to be.
	Until string `json:"until"`
	Host  string `json:"host,omitempty"`
	// Detail says why it is still there.
	Detail string `json:"detail,omitempty"`
}

// Cleanups is what is left to do for instances and volumes that are going.
type Cleanups struct {
	Cleanups []Cleanup `json:"cleanups"`
}

// Cleanup is one such thing.
type Cleanup struct {
	Instance string `json:"instance"`
	Name     string `json:"name"`
	// Kind is command for a cleanup of the spec, and volume for the deletion of one.
	Kind     string    `json:"kind"`
	Since    time.Time `json:"since"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
}

// Changes is the history of requests, oldest first.
type Changes struct {
	Changes []*model.Change `json:"changes"`
}

// Events is a part of the audit log, oldest first.
type Events struct {
	Events []model.Event `json:"events"`
	// Last is the number to ask after next time.
	Last uint64 `json:"last"`
}

// Actions is the commands that were queued on instances, oldest first.
type Actions struct {
	Actions []*model.Action `json:"actions"`
}

// Controller is one controller's own word on how it stands.
type Controller struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	PID     int    `json:"pid,omitempty"`
	Address string `json:"address,omitempty"`
	// Peer is the address of its member of the embedded store, if that spans controllers.
	Peer string `json:"peer,omitempty"`
	// Store is the ID of that store.
	Store   string `json:"store,omitempty"`
	Leading bool   `json:"leading"`
	// Present says that it is in touch with the store's quorum, and Learner that it has no vote yet.
	Present bool `json:"present"`
	Learner bool `json:"learner,omitempty"`
	// Instances are the IDs of the instances that it runs in.
	Instances []string `json:"instances,omitempty"`
	Trouble   string   `json:"trouble,omitempty"`
}

// Needs are the files and variables that hold secrets and SSH keys, by name.
type Needs struct {
	Files     []string `json:"files,omitempty"`
	Variables []string `json:"variables,omitempty"`
}

// Controllers is all controllers of a store, as the leader sees them.
type Controllers struct {
	Controllers []Controller `json:"controllers"`
}

// KeepsQuorum reports whether most voters are present without the member at a peer address.
func KeepsQuorum(controllers []Controller, without string) bool {
	voters, present := 0, 0
	for _, c := range controllers {
		if c.Peer != without && !c.Learner {
			if voters++; c.Present {
				present++
			}
		}
	}
	return present >= model.Quorum(voters)
}

// Token is a credential for the remote API.
type Token struct {
	Name string `json:"name"`
	Role Role   `json:"role" enum:"admin,plan,read-only,join"`
	// Stack, if set, is the only one that it may see or change.
	Stack   string    `json:"stack,omitempty"`
	Expires time.Time `json:"expires,omitzero" required:"false"`
	Created time.Time `json:"created,omitzero" required:"false"`
	// Secret is the token itself. It is shown once, when it is made.
	Secret string `json:"token,omitempty"`
}

// Expired reports whether the token has an end, which has come.
func (t *Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !t.Expires.After(now) }

// Caller is who a request comes from, as the controller sees it.
type Caller struct {
	Name  string `json:"name"`
	Role  Role   `json:"role"`
	Stack string `json:"stack,omitempty"`
}

// Tokens lists the tokens that work.
type Tokens struct {
	Tokens []Token `json:"tokens"`
	// Authority is the certificate, in PEM, that vouches for the controllers.
	Authority string `json:"authority,omitempty"`
}

// Role is what a token allows.
type Role string

// The roles. A join token admits a controller, which can then do all that an admin can.
const (
	Admin    Role = "admin"
	Planner  Role = "plan"
	ReadOnly Role = "read-only"
	Joiner   Role = "join"
)
