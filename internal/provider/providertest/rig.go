package providertest

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Rig calls a provider as the controller would. It destroys what it made when the test ends.
type Rig struct {
	Provider model.Provider
	Env      adapter.Env
	Spec     *model.GroupSpec
	// Group has a random stack name, so that tests can share a backend.
	Group model.GroupKey
	// Notified receives the provider's calls of Env.Notify.
	Notified chan model.GroupKey

	t       *testing.T
	config  Config
	made    []*model.Subject
	members []*model.Subject
}

// NewRig describes a group with the provider, and opens it on a fresh home.
func NewRig(t *testing.T, c Config) *Rig {
	t.Helper()
	if c.Timeout == 0 {
		c.Timeout = 30 * time.Second
	}
	r := &Rig{t: t, config: c, Group: model.KeyOf("t"+NewID()[:8], "web"), Notified: make(chan model.GroupKey, 1024)}
	r.Spec = &model.GroupSpec{Size: 2, Revision: "0a1b2c3d", Dir: t.TempDir(), Provider: model.Adapter{Type: c.Type}}
	if c.Settings != "" {
		r.Spec.Provider.Settings = json.RawMessage(c.Settings)
	}
	if c.Volumes != nil {
		r.Spec.Volumes = map[string]model.VolumeSpec{"data": {}}
	}
	if len(c.Hosts) > 0 {
		r.Spec.Hosts = "machines"
	}
	for _, u := range c.Units {
		r.Spec.Units = append(r.Spec.Units, model.UnitSpec{
			Name: u.Name, Command: u.Command, Builtin: u.Builtin, Image: u.Image,
			UnitFile: u.UnitFile, UnitText: u.UnitText, User: u.User, Files: u.Files, Reload: u.Reload,
		})
	}
	if c.Prepare != nil {
		c.Prepare(t, r.Spec)
	}
	if d := r.settings().Describe(r.Spec); len(d.Problems) > 0 {
		t.Fatalf("the provider refuses the test's group: %+v", d.Problems)
	}
	r.Env = adapter.Env{Home: t.TempDir(), Binary: c.Binary, Blobs: &blobs{data: map[string][]byte{}}, Resolve: resolve}
	r.Env.Warn = func(_ model.GroupKey, message string) { t.Log(message) }
	r.Env.Notify = func(group model.GroupKey, _ ...string) {
		select {
		case r.Notified <- group:
		default:
		}
	}
	r.open()
	t.Cleanup(r.clear)
	return r
}

func (r *Rig) settings() adapter.ProviderSettings {
	r.t.Helper()
	catalog := adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{r.config.Type: r.config.New}}
	settings, err := catalog.Provider(r.Spec.Provider)
	if err != nil {
		r.t.Fatal(err)
	}
	return settings
}

func (r *Rig) open() {
	r.t.Helper()
	r.Env.Runner = command.NewRunner(r.Env.Home)
	if r.config.AdjustEnv != nil {
		r.config.AdjustEnv(&r.Env)
	}
	var err error
	if r.Provider, err = r.settings().Open(r.Env); err != nil {
		r.t.Fatalf("cannot open the provider: %v", err)
	}
}

func (r *Rig) close() {
	if closer, ok := r.Provider.(io.Closer); ok {
		if err := closer.Close(); err != nil {
			r.t.Errorf("cannot close the provider: %v", err)
		}
	}
	if err := r.Env.Runner.Close(); err != nil {
		r.t.Errorf("cannot close the runner: %v", err)
	}
}

// Reopen puts a fresh provider on the same home, as a new controller does.
func (r *Rig) Reopen() {
	r.t.Helper()
	r.close()
	r.open()
}

func (r *Rig) clear() {
	defer r.close()
	for _, s := range r.made {
		s.StopTimeout = time.Second
		if err := r.Call(r.Provider.Destroy, s); err != nil {
			r.t.Errorf("cannot clear %s away: %v", s.Name, err)
		}
	}
	for _, s := range r.made {
		for name := range s.Volumes {
			if err := r.DeleteVolume(r.Volume(s, name)); err != nil {
				r.t.Errorf("cannot clear volume %s of %s away: %v", name, s.Name, err)
			}
		}
	}
}

// NewID draws an ID.
func NewID() string {
	raw := make([]byte, model.IDLength/2)
	rand.Read(raw)
	return hex.EncodeToString(raw)
}

// Record returns a new instance of the rig's group, which the provider has not heard of.
func (r *Rig) Record() *model.Subject { return r.RecordIn(r.Group) }

// RecordIn is Record for any group. Instances take the hosts, or the pool's machines, in turn.
func (r *Rig) RecordIn(group model.GroupKey) *model.Subject {
	n := len(r.made)
	in := &model.Instance{
		ID: NewID(), Group: group, Name: fmt.Sprintf("%s-%d", group.Name(), n+1), Number: n + 1,
		Revision: r.Spec.Revision, Phase: model.Creating, Volumes: map[string]model.Attachment{},
	}
	s := &model.Subject{Instance: in, Spec: r.Spec, Dir: r.Spec.Dir, Properties: r.Spec.Properties, StopTimeout: 5 * time.Second}
	s.Env = append(groupEnv(group), "EBB_INSTANCE="+in.Name, "EBB_ID="+in.ID, "EBB_REVISION="+in.Revision)
	s.Input = func() []byte { return r.input(in) }
	for name := range r.Spec.Volumes {
		in.Volumes[name] = model.Attachment{ID: NewID()}
	}
	if hosts := r.config.Hosts; len(hosts) > 0 {
		s.On = hosts[n%len(hosts)]
		in.Host = s.On.ID
	}
	if pool := r.Spec.Traits.Pool; len(pool) > 0 {
		in.Machine = pool[n%len(pool)]
		s.Self = &model.Host{ID: in.ID, Name: in.Name, Machine: in.Machine, Dir: s.Dir, Borrowed: true}
		if r.Spec.SSH != nil {
			s.Self.SSH = *r.Spec.SSH
		}
	}
	for _, u := range r.config.Units {
		u.Env = slices.Concat(s.Env, u.Env)
		s.Units = append(s.Units, u)
	}
	r.made, r.members = append(r.made, s), append(r.members, s)
	return s
}

func groupEnv(group model.GroupKey) []string {
	return []string{"EBB_STACK=" + group.Stack(), "EBB_GROUP=" + group.Name()}
}

func (r *Rig) input(in *model.Instance) []byte {
	text, _ := json.Marshal(map[string]any{"instance": in, "properties": r.Spec.Properties})
	return text
}

// Forget drops the record of an instance, as when ebb's state is lost.
func (r *Rig) Forget(s *model.Subject) {
	r.members = slices.DeleteFunc(r.members, func(m *model.Subject) bool { return m == s })
}

// settle repeats a call for as long as it is pending.
func (r *Rig) settle(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), r.config.Timeout)
	defer cancel()
	for {
		var pending *model.PendingError
		if err := call(ctx); !errors.As(err, &pending) || ctx.Err() != nil {
			return err
		}
		time.Sleep(askEvery)
	}
}

// Call makes a call such as Provider.Stop, repeating it for as long as it is pending.
func (r *Rig) Call(call func(context.Context, *model.Subject) error, s *model.Subject) error {
	return r.settle(func(ctx context.Context) error { return call(ctx, s) })
}

// Must is Call for one that has to succeed.
func (r *Rig) Must(call func(context.Context, *model.Subject) error, s *model.Subject) {
	r.t.Helper()
	if err := r.Call(call, s); err != nil {
		r.t.Fatalf("%s: %v", s.Name, err)
	}
}

// Create calls the provider's Create, and records the placement.
func (r *Rig) Create(ctx context.Context, s *model.Subject) error {
	placed, err := r.Provider.Create(ctx, s)
	if err != nil {
		return err
	}
	s.MadeAt = time.Now()
	for field, value := range map[*string]string{
		&s.Address: placed.Address, &s.Zone: placed.Zone, &s.SSHAddress: placed.SSHAddress,
		&s.HostKey: placed.HostKey, &s.Handle: placed.Handle,
	} {
		if value != "" {
			*field = value
		}
	}
	for name, path := range placed.Volumes {
		s.Volumes[name] = model.Attachment{ID: s.Volumes[name].ID, Path: path}
	}
	return nil
}

// Up creates and starts the instance, and waits until it is listed as running.
func (r *Rig) Up(s *model.Subject) model.Listed {
	r.t.Helper()
	r.Must(r.Create, s)
	if r.Spec.Traits.RunsUnits {
		r.Must(r.Provider.Start, s)
	}
	s.Phase, s.Reached = model.Serving, model.Served
	return r.Await(s, model.Running)
}

// Down destroys the instance, drops its record, and waits until it is no longer listed.
func (r *Rig) Down(s *model.Subject) {
	r.t.Helper()
	s.Phase = model.Destroying
	r.Must(r.Provider.Destroy, s)
	r.Forget(s)
	r.Await(s, model.Missing)
}

// Volume returns the record of one of the instance's volumes.
func (r *Rig) Volume(s *model.Subject, name string) *model.Volume {
	return &model.Volume{
		ID: s.Volumes[name].ID, Name: name, State: model.Deleting, Group: s.Group, Instance: s.ID, Owner: s.Name,
		Path: s.Volumes[name].Path, Provider: r.Spec.Provider, Properties: s.Properties, Dir: s.Dir, Host: s.On,
	}
}

// DeleteVolume deletes a volume, repeating the call for as long as it is pending.
func (r *Rig) DeleteVolume(v *model.Volume) error {
	return r.settle(func(ctx context.Context) error { return r.Provider.DeleteVolume(ctx, v) })
}

// List returns the provider's listing of a group.
func (r *Rig) List(group model.GroupKey) []model.Listed {
	r.t.Helper()
	return r.ListScope(r.Scope(group))
}

// Scope returns that of a listing of a whole group.
func (r *Rig) Scope(group model.GroupKey) *model.Scope {
	scope := &model.Scope{Group: group, Spec: r.Spec, Dir: r.Spec.Dir, Env: groupEnv(group), Hosts: r.config.Hosts}
	scope.Input = func() []byte { return r.input(nil) }
	for _, s := range r.members {
		if s.Group == group {
			scope.Members = append(scope.Members, s)
		}
	}
	return scope
}

// ListScope returns the provider's listing.
func (r *Rig) ListScope(scope *model.Scope) []model.Listed {
	r.t.Helper()
	var listed []model.Listed
	err := r.settle(func(ctx context.Context) (err error) {
		listed, err = r.Provider.List(ctx, scope)
		return err
	})
	if err != nil {
		r.t.Fatalf("cannot list %s: %v", scope.Group, err)
	}
	return listed
}

// Find returns the instance as it is listed now, or as Missing.
func (r *Rig) Find(s *model.Subject) model.Listed {
	r.t.Helper()
	found := slices.DeleteFunc(r.List(s.Group), func(l model.Listed) bool { return l.ID != s.ID })
	switch len(found) {
	case 0:
		return model.Listed{ID: s.ID, Presence: model.Missing}
	case 1:
		return found[0]
	}
	r.t.Fatalf("%s is listed more than once: %+v", s.Name, found)
	return model.Listed{}
}

// Await waits for the instance to be listed so. A provider that calls itself exact gets no time.
func (r *Rig) Await(s *model.Subject, want model.Presence) (l model.Listed) {
	r.t.Helper()
	r.Until(func() error {
		r.t.Helper()
		if l = r.Find(s); l.Presence == want {
			return nil
		}
		err := fmt.Errorf("%s is %s, and should be %s: %s", s.Name, l.Presence, want, l.Detail)
		if r.Spec.Traits.Exact && l.Presence != model.Starting {
			r.t.Fatal(err)
		}
		return err
	})
	return l
}

// Until waits for the check to pass, and otherwise fails the test with its last error.
func (r *Rig) Until(check func() error) {
	r.t.Helper()
	deadline := time.Now().Add(r.config.Timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			r.t.Fatal(err)
		}
		time.Sleep(askEvery)
	}
}

const askEvery = 20 * time.Millisecond

func resolve(dir string, v model.Value) (string, error) {
	switch {
	case v.SecretEnv != "":
		return os.Getenv(v.SecretEnv), nil
	case v.SecretFile != "":
		text, err := os.ReadFile(filepath.Join(dir, v.SecretFile))
		return strings.TrimSpace(string(text)), err
	}
	return v.Text, nil
}

// blobs is a store in memory. It lasts through Reopen.
type blobs struct {
	mu   sync.Mutex
	data map[string][]byte
}

func (b *blobs) Get(_ context.Context, key string) ([]byte, bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, found := b.data[key]
	return slices.Clone(data), found, nil
}

func (b *blobs) Put(_ context.Context, key string, data []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data[key] = slices.Clone(data)
	return nil
}

func (b *blobs) Delete(_ context.Context, key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.data, key)
	return nil
}

func (b *blobs) Keys(_ context.Context, prefix string) ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.data)), func(key string) bool { return !strings.HasPrefix(key, prefix) }), nil
}
