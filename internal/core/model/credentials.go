package model

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Access says how clients reach a flavor's cluster, and what secures it.
type Access struct {
	// Port names the port for clients. It is empty for a flavor that has none.
	Port string `json:"port,omitempty"`
	// Scheme goes in front of each endpoint, as in "https://".
	Scheme string `json:"scheme,omitempty"`

	// ValidFor is the life of a certificate, if ebb issues them. Names are added to each member's.
	ValidFor Duration `json:"validFor,omitempty"`
	Names    []string `json:"names,omitempty"`
	// Certificates and Keys are the paths of the user's own TLS files, in which SampleName stands for an instance's name.
	Certificates []string `json:"certificates,omitempty"`
	Keys         []string `json:"keys,omitempty"`
	// RestartsForAuthority: a member reads the authorities that it trusts only when it starts.
	RestartsForAuthority bool `json:"restartsForAuthority,omitempty"`

	// User is the administrator, if the cluster has a password. Password names the user's own, and is
	// zero if ebb generates it.
	User     string `json:"user,omitempty"`
	Password Value  `json:"password,omitzero"`
	// OnePassword: an account cannot have two passwords at once.
	OnePassword bool `json:"onePassword,omitempty"`
}

// Issues reports whether ebb issues the certificates.
func (a *Access) Issues() bool { return a.ValidFor > 0 }

// HasTLS reports whether the cluster has certificates, whoever issues them.
func (a *Access) HasTLS() bool { return a.Issues() || len(a.Keys) > 0 }

// GeneratesPassword reports whether ebb makes the administrator's password.
func (a *Access) GeneratesPassword() bool { return a.User != "" && !a.Password.IsSecret() }

// Generates reports whether the group needs Seeds.
func (s *GroupSpec) Generates() bool {
	return s.Traits.Access.Issues() || s.Traits.Access.GeneratesPassword() || len(s.Generated) > 0
}

// Seed is 32 random bytes in hexadecimal, from which keys or passwords are derived. It is a secret.
type Seed string

// Seeds are all that ebb has generated for a group.
type Seeds struct {
	Authority Seed `json:"authority,omitempty"`
	Password  Seed `json:"password,omitempty"`
	Secrets   Seed `json:"secrets,omitempty"`
}

// Credentials are the certificates and passwords that a group's members and clients are to have.
type Credentials struct {
	Seeds `json:"seeds,omitzero"`
	// Issued is when the life of the present certificates began, and Rekeyed counts the members' new keys.
	Issued  time.Time `json:"issued,omitzero"`
	Rekeyed int       `json:"rekeyed,omitempty"`
	// Round counts the changes that members must take: renewals, and the stages of rotations.
	Round    int      `json:"round,omitempty"`
	Rotation Rotation `json:"rotation,omitzero"`
}

// Rotated is what a rotation replaces.
type Rotated string

// What can be rotated.
const (
	Certificates Rotated = "certificates"
	Authority    Rotated = "ca"
	Password     Rotated = "password"
)

// Stage is how far a rotation has come. Each ends only once every member that runs has taken it.
type Stage string

// The stages, in order.
const (
	// AcceptBoth: members accept the new beside the old.
	AcceptBoth Stage = "accept"
	// HandOut: clients get the new.
	HandOut Stage = "handOut"
	// UseNew: members present the new, to clients and to each other.
	UseNew Stage = "use"
	// DropOld: members refuse the old.
	DropOld Stage = "drop"
)

// Rotation is a replacement of credentials that is under way. Seeds has the new seed from its start.
type Rotation struct {
	What  Rotated   `json:"what,omitempty"`
	Stage Stage     `json:"stage,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Overlap is how long clients have to take the new before the old is dropped.
	Overlap Duration `json:"overlap,omitempty"`
	// Old is the seed that is replaced, if ebb generates what is rotated.
	Old Seed `json:"old,omitempty"`
	// From is the password that was in force, and To the user's new one.
	From []byte `json:"from,omitempty"`
	To   []byte `json:"to,omitempty"`
}

// Stages returns the stages of a rotation.
func (a *Access) Stages(what Rotated) []Stage {
	switch {
	case what == Password && a.OnePassword:
		return []Stage{AcceptBoth, HandOut}
	case what == Password, what == Authority && a.Issues():
		return []Stage{AcceptBoth, HandOut, UseNew, DropOld}
	}
	return []Stage{UseNew}
}

// Restarts reports whether members take the present stage of a rotation only by a restart.
func (a *Access) Restarts(r *Rotation) bool {
	return r.What == Authority && a.RestartsForAuthority && (r.Stage == AcceptBoth || r.Stage == DropOld || !a.Issues())
}

// Begin puts a group's rotation into a stage.
func (g *Group) Begin(stage Stage, instances []*Instance, now time.Time) {
	c := &g.Credentials
	c.Round, c.Rotation.Stage, c.Rotation.Since = c.Round+1, stage, now
	if stage == UseNew && c.Rotation.What != Password {
		c.Issued, c.Rekeyed = now, c.Rekeyed+1
	}
	if g.Spec.Traits.Access.Restarts(&c.Rotation) {
		g.AskRestart(instances)
	}
}

// AskRestart has each of the instances restart.
func (g *Group) AskRestart(instances []*Instance) {
	for _, in := range instances {
		g.RestartRound = max(g.RestartRound, in.RestartRound+1)
	}
}

// RenewAt returns when two thirds of the certificates' life have passed.
func (g *Group) RenewAt() time.Time {
	return g.Credentials.Issued.Add(g.Spec.Traits.Access.ValidFor.Std() / 3 * 2)
}

// RenewBy returns when a renewal no longer waits for a window: shortly before Expiry.Near.
func (g *Group) RenewBy() time.Time {
	life := g.Spec.Traits.Access.ValidFor.Std()
	return g.Credentials.Issued.Add(life - min(15*24*time.Hour, life/10*3))
}

// credentialsDigest changes whenever the files with the group's credentials do. It is empty until one has.
func (g *Group) credentialsDigest() string {
	if g.Credentials.Round == 0 {
		return ""
	}
	return fmt.Sprint(g.Credentials.Round, g.Spec.Traits.Access.ValidFor, g.Spec.Traits.Access.Names)
}

// Held is which versions of one credential are in use.
type Held[T comparable] struct {
	// Members is what they present, and Clients what is handed out. ebb is a client too.
	Members, Clients T
	// Accepted has the new one first.
	Accepted []T
	// Refused is the old one, once it is dropped.
	Refused T
}

// HeldIn returns what is held in a stage of the rotation from old to current. An empty stage is none.
func HeldIn[T comparable](stage Stage, old, current T) Held[T] {
	both := slices.Compact([]T{current, old})
	switch stage {
	case AcceptBoth:
		return Held[T]{Members: old, Clients: old, Accepted: both}
	case HandOut:
		return Held[T]{Members: old, Clients: current, Accepted: both}
	case UseNew:
		return Held[T]{Members: current, Clients: current, Accepted: both}
	case DropOld:
		return Held[T]{Members: current, Clients: current, Accepted: both[:1], Refused: old}
	}
	return Held[T]{Members: current, Clients: current, Accepted: both[:1]}
}

// StageOf returns the stage of the rotation under way if that is of what, and else nothing.
func (c *Credentials) StageOf(what Rotated) Stage {
	if c.Rotation.What != what {
		return ""
	}
	return c.Rotation.Stage
}

// Authorities returns the seeds of the authorities that are in use.
func (c *Credentials) Authorities() Held[Seed] {
	return HeldIn(c.StageOf(Authority), c.Rotation.Old, c.Authority)
}

// Secured is a flavor with the settings `tls` and `auth`. Configure gives a member the credentials
// that c.Credentials calls for.
type Secured interface {
	Access() Access
	// CheckRotation changes nothing. It is Refused if c.Credentials.Rotation, which is yet to begin,
	// would cut the member off from its peers or from ebb.
	CheckRotation(ctx context.Context, c *Cluster, s *Launch) error
	// Rotate is called once every member that runs has the files of the present stage. It does what
	// files cannot, and succeeds only if each member is seen to serve, accept and refuse what it should.
	Rotate(ctx context.Context, c *Cluster) error
	// Login returns the credentials of a client of this name. Its certificate's life begins at issued.
	Login(c *Cluster, name string, issued time.Time) (Login, error)
	// Connect says how the program's own client reaches c.Members with a login, whose files are in dir.
	Connect(c *Cluster, login Login, dir string) Connection
}

// Reloader is a flavor whose members must be told to read their certificates again.
type Reloader interface {
	// Reload is called on a running member after its files have been written. Its certificate may have expired.
	Reload(ctx context.Context, c *Cluster, in *InstanceInfo) error
}

// MembersClient is the name of the client that runs beside a member. No group can have it.
const MembersClient = "each member"

// Login is what a client needs to get in. What the cluster does not ask for is empty.
type Login struct{ User, Password, CA, Cert, Key string }

// Connection is how a program's own client is set up.
type Connection struct {
	Env map[string]string `json:"env"`
	// Files maps a name to its content.
	Files map[string]string `json:"files,omitempty"`
	// Programs names the clients that take Args in front of their own arguments.
	Programs []string `json:"programs,omitempty"`
	Args     []string `json:"args,omitempty"`
}

// Expiry is the end of a certificate's life, and how long that life is.
type Expiry struct {
	At   time.Time
	Life time.Duration
}

// Near reports whether a certificate should have been renewed by now.
func (e Expiry) Near(now time.Time) bool {
	return !e.At.IsZero() && e.At.Sub(now) < min(14*24*time.Hour, e.Life/4)
}

// Sooner returns the expiry that comes first. A zero one never comes.
func (e Expiry) Sooner(other Expiry) Expiry {
	if e.At.IsZero() || !other.At.IsZero() && other.At.Before(e.At) {
		return other
	}
	return e
}
