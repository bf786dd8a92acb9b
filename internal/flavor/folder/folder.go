// Package folder is the flavor that runs a folder: each of its steps is a run of the folder's hook program.
package folder

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// Settings are the keys beside `from` that every folder has, and the folder itself.
type Settings struct {
	From   string        `json:"from"`
	TLS    *access.TLS   `json:"tls,omitempty"`
	Auth   *access.Auth  `json:"auth,omitempty"`
	Folder *model.Folder `json:"folder,omitempty" spec:"-"`
}

// New returns settings that have no folder yet.
func New() adapter.FlavorSettings { return &Settings{} }

// SetFolder gives them one.
func (s *Settings) SetFolder(folder *model.Folder) { s.Folder = folder }

// Describe gives the group the folder's rules.
func (s *Settings) Describe(g *model.GroupSpec) adapter.Description {
	d := adapter.Description{Shape: s.Folder.Shape + s.TLS.Shape()}
	if user := g.Traits.Access.User; user != "" {
		d.Shape += fmt.Sprintf("user %q;", user)
	}
	client := cmp.Or(s.Folder.Client, &model.Client{})
	if s.TLS.Check(&d); s.TLS != nil && client.TLS == nil {
		d.Refuse("flavor.tls", "this flavor takes no tls", "remove it, or give the flavor `client.tls`")
	}
	if s.Auth.Check(&d); s.Auth != nil && client.User == "" {
		d.Refuse("flavor.auth", "this flavor takes no auth", "remove it, or give the flavor `client.user`")
	}
	if g.Cluster != "" && (s.TLS.Issued() || s.Auth != nil && s.Auth.Auto) {
		d.Refuse("cluster", "with auto, each group would get credentials of its own", "name the same files under tls and auth in all groups of the cluster")
	}
	for _, name := range slices.Sorted(maps.Keys(client.Env)) {
		if _, err := (clientData{}).expand(client.Env[name]); err != nil {
			d.Refuse("flavor.from", "client.env."+name+" of the flavor: "+err.Error(), "it can use .Endpoints .User .Password .CA .Cert .Key")
		}
	}
	r, t := &s.Folder.Rules, &g.Traits
	t.FoundedTogether, t.JoinsWhenUp, t.JoinAtOnce, t.LeavesByStopping = r.Founding == "together", r.JoinWhen == "up", r.JoinAtOnce, r.LeaveBy == "stopping"
	t.Quorum, t.OneAtATime, t.DeadFirst = r.Quorum, r.OneAtATime, r.DeadFirst
	t.MinSize, t.SizeStep, t.OddSize, t.SettleFor = r.MinSize, r.SizeStep, r.OddSize, r.SettleFor
	return d
}

// Open returns the flavor.
func (s *Settings) Open(env adapter.Env) (model.Flavor, error) {
	if s.Folder == nil {
		return nil, errors.New("the settings have no folder")
	}
	f := &flavor{Settings: *s, home: env.Home}
	if s.Folder.Guard != "" {
		return &guardedFlavor{f}, nil
	}
	return f, nil
}

type flavor struct {
	Settings
	home string
	// unpacking guards the copy of the folder that steps run in.
	unpacking sync.Mutex
}

// Takes is always true of the steps with which ebb's records of a membership begin and end.
func (f *flavor) Takes(op model.Op) bool {
	switch op {
	case model.OpJoin, model.OpCanLeave, model.OpLeave, model.OpHasLeft:
		return true
	case model.OpRecover:
		return f.Folder.Takes(model.OpInspect)
	default:
		return f.Folder.Takes(op)
	}
}

func (f *flavor) Declared() []model.Op { return f.Folder.Steps }
