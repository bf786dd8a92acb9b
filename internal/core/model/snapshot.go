package model

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"
)

// SnapshotPolicy says where a group's snapshots go, and when they are taken.
type SnapshotPolicy struct {
	Location
	// Every is 0 for no schedule, and Keep is 0 to keep all.
	Every Duration `json:"every,omitempty"`
	Keep  int      `json:"keep,omitempty"`
	// EncryptTo lists recipients of age.
	EncryptTo []string `json:"encryptTo,omitempty"`
}

// Location is a folder, or s3://BUCKET/PREFIX with what it takes to reach that.
type Location struct {
	To        string `json:"to"`
	Endpoint  string `json:"endpoint,omitempty"`
	Region    string `json:"region,omitempty"`
	AccessKey Value  `json:"accessKey,omitzero"`
	SecretKey Value  `json:"secretKey,omitzero"`
}

// Occasion is why a snapshot is taken.
type Occasion string

// The occasions.
const (
	OnRequest     Occasion = "request"
	OnSchedule    Occasion = "schedule"
	BeforeChange  Occasion = "change"
	BeforeRestore Occasion = "restore"
)

// Snapshots is what a group's record says of its snapshots. The full list is where they are stored.
type Snapshots struct {
	// Due is set while one is to be taken, and Since is when the last was ordered.
	Due   Occasion  `json:"due,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Last is the ID of the newest verified one. It has all that was written before LastAt.
	Last   string    `json:"last,omitempty"`
	LastAt time.Time `json:"lastAt,omitzero"`
	// Failure says why the one that was ordered last has failed, if it has.
	Failure string `json:"failure,omitempty"`
}

// Snapshot is the manifest that is stored beside a snapshot's files.
type Snapshot struct {
	Format int      `json:"format"`
	ID     string   `json:"id"`
	Group  GroupKey `json:"group"`
	// GroupID tells a group from an earlier one of the same name.
	GroupID string `json:"groupId"`
	// Flavor is "hooks" for a snapshot that a hook wrote.
	Flavor   string    `json:"flavor"`
	Occasion Occasion  `json:"occasion"`
	Began    time.Time `json:"began"`
	// Stored is when its last byte was, and Verified when a throwaway server last loaded it.
	Stored    time.Time `json:"stored"`
	Verified  time.Time `json:"verified,omitzero" required:"false"`
	Encrypted bool      `json:"encrypted,omitempty"`
	Parts     []Part    `json:"parts"`
	Contents
}

// Part is one file of a snapshot. Its size and digest are those of the stored bytes.
type Part struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Contents is what a flavor says of a snapshot.
type Contents struct {
	// Version is that of the program that wrote it.
	Version string `json:"version,omitempty"`
	// Keys is counted by the verification. It is nil until then, and for hooks.
	Keys *int64 `json:"keys,omitempty"`
	// Authenticated says that the data has its own accounts, and that they are in force.
	Authenticated bool `json:"authenticated,omitempty"`
	// Slots maps the name of a part to the hash slots that it has, where data is sharded.
	Slots map[string]Numbers `json:"slots,omitempty"`
}

// Empty reports whether the snapshot is known to have no data.
func (s *Snapshot) Empty() bool { return s.Keys != nil && *s.Keys == 0 }

// Source is an order to give a group's cluster its data from a snapshot, or from what former members have
// left. It is dropped once the cluster has that data.
type Source struct {
	At time.Time `json:"at"`
	// Begun says that the old cluster is going. Until then the order waits for a snapshot of that.
	Begun bool `json:"begun,omitempty"`

	Snapshot *Snapshot `json:"snapshot,omitempty"`
	From     Location  `json:"from,omitzero"`
	// Identity is the path of the private key for an encrypted snapshot.
	Identity string `json:"identity,omitempty"`
	// Slots, if set, limits the order to these hash slots. The cluster then stays.
	Slots   Numbers   `json:"slots,omitempty"`
	Remains []Remains `json:"remains,omitempty"`
	// Notes are the flavor's.
	Notes json.RawMessage `json:"notes,omitempty"`
}

// Remains are the volumes of a member, or of a former one.
type Remains struct {
	Name    string       `json:"name"`
	Host    *Host        `json:"host,omitempty"`
	Volumes []Attachment `json:"volumes"`
}

// Loading reports whether the group's cluster is yet to get the data of its Source, and has none of its own.
func (g *Group) Loading() bool { return g.Source != nil && g.Source.Begun }

// Needs reports whether the source is yet to be read from this volume. s may be nil.
func (s *Source) Needs(volume string) bool {
	return s != nil && slices.ContainsFunc(s.Remains, func(r Remains) bool {
		return slices.ContainsFunc(r.Volumes, func(a Attachment) bool { return a.ID == volume })
	})
}

// Describe names the source for people.
func (s *Source) Describe() string {
	if s.Snapshot != nil {
		return "snapshot " + s.Snapshot.ID
	}
	return "what is left of the old cluster"
}

// Seeds reports whether a founder gets the data of a Source before its first start. If not, a whole
// cluster is filled with it.
func (s *GroupSpec) Seeds() bool { return s.Does(OpRestore) }

// Snapshotter is a flavor that can save its cluster's data. It is a Seeder or a Filler too.
type Snapshotter interface {
	// Snapshot writes one or more parts, which have all that was acknowledged before the call. It may
	// call store from several goroutines. It is Pending while the cluster is in no state for that.
	Snapshot(ctx context.Context, c *Cluster, store func(name string, write func(io.Writer) error) error) (Contents, error)
	// VerifySnapshot loads each part into a throwaway server, and counts the keys.
	VerifySnapshot(ctx context.Context, c *Cluster, from *Origin) (keys int64, err error)
	// CheckRestore changes nothing. It is Refused if the group could not load the snapshot, and returns Source.Notes.
	CheckRestore(ctx context.Context, c *Cluster, s *Snapshot) (json.RawMessage, error)
}

// Seeder is a flavor whose founder can start with data.
type Seeder interface {
	// Seed writes the data into the volumes of a founder that has never run.
	Seed(ctx context.Context, c *Cluster, s *Launch, from *Origin) error
}

// Filler is a flavor that loads data into a cluster which runs.
type Filler interface {
	// Fill leaves keys that exist as they are.
	Fill(ctx context.Context, c *Cluster, from *Origin) error
}

// Recoverer is a flavor that knows a way back from the loss of members that it cannot do without.
type Recoverer interface {
	// Assess changes nothing. from.Remains are the candidates. It is Refused if there is no such way, or no need of one.
	Assess(ctx context.Context, c *Cluster, from *Origin) (Assessment, error)
}

// Assessment is how a cluster would be recovered: anew from Remains, or by giving Slots their keys from a snapshot.
type Assessment struct {
	Remains []Remains
	Slots   Numbers
	// Lost holds the IDs of the members that had those slots.
	Lost []string
	// Findings say what each member has, and what may be lost.
	Findings []string
	Notes    json.RawMessage
}

// ScratchFolder, in the home, holds the files of calls under way. A new controller empties it.
const ScratchFolder = "scratch"

// Origin lets a flavor read a Source.
type Origin struct {
	Source
	// Read passes a part's plain content to use. It fails if the part is damaged, whatever use has read.
	Read func(ctx context.Context, part Part, use func(io.Reader) error) error
	// Exec runs a command on the machine of some remains.
	Exec func(ctx context.Context, at Remains, e Exec) (Output, error)
	// Scratch is an empty folder on the controller, which is deleted after the call.
	Scratch string
}

// VersionChecker is a flavor that knows which versions of its program can follow which.
type VersionChecker interface {
	// CheckVersion changes nothing. It is Refused if the cluster cannot take a member with these units.
	CheckVersion(ctx context.Context, c *Cluster, next *Launch) (Upgrade, error)
}

// Upgrade is a change of version that cannot be taken back. It is zero for any other.
type Upgrade struct {
	From, To string
	// AtLast says that the way back closes with the last member, and not with the first.
	AtLast bool
	// Unknown says that the new version cannot be told yet.
	Unknown bool
}
