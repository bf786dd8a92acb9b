// Package flavortest is the conformance suite for flavors, and a rig that runs real members on
// loopback. The suite drives the rig with ebb's engine and driver. A flavor's own tests take the rig
// through single steps, to reach states that the engine would not stay in.
package flavortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

const (
	timeout = 90 * time.Second
	pace    = 25 * time.Millisecond
)

// Rig is one group of real members. Its methods fail the test if a step does not end well.
type Rig struct {
	T      testing.TB
	Flavor model.Flavor
	Spec   *model.GroupSpec
	// Dir is the spec's folder.
	Dir string
	// ID is the recorded cluster ID.
	ID      string
	Members []*model.Instance
	// Place, if set, adjusts a new instance. Launch, if set, adjusts its units before the flavor does.
	// Run uses neither Launch nor DialHost, and takes only the machine from Place.
	Place  func(*model.Instance)
	Launch func(*model.Launch)
	// DialHost, if set, is dialed in place of each member's address, as by a port-forward.
	DialHost string
	// Once makes each call once, as the core does when nothing crashes. The default is twice.
	Once bool
	// Timeout is how long a step may take.
	Timeout time.Duration
	// KillLeaverAfter, if set, is how long a member that has left gets to stop before it is killed.
	// Otherwise one that does not stop fails the test.
	KillLeaverAfter time.Duration
	// Builtin, if set, is the program of a built-in unit, in place of the test's own binary.
	Builtin string

	// core is set by Run. It has the generated secrets, and runs the steps of a folder.
	core      *core
	numbered  int
	ports     []net.Listener
	processes map[string]*process
}

// New describes the spec with the settings, and returns a rig without members. A built-in unit
// runs the test's own binary.
func New(t testing.TB, settings adapter.FlavorSettings, spec *model.GroupSpec) *Rig {
	t.Helper()
	r := &Rig{T: t, Spec: spec, Dir: spec.Dir, Timeout: timeout, processes: map[string]*process{}}
	if r.Dir == "" {
		r.Dir = t.TempDir()
		spec.Dir = r.Dir
	}
	if problems := adapter.DescribeFlavor(settings, spec).Problems; len(problems) > 0 {
		t.Fatalf("the spec is refused: %+v", problems)
	}
	r.Open(settings)
	t.Cleanup(r.stopAll)
	return r
}

// Open replaces the flavor, as a restart of ebb or a change of settings does.
func (r *Rig) Open(settings adapter.FlavorSettings) {
	r.T.Helper()
	flavor, err := settings.Open(adapter.Env{Home: r.T.TempDir(), Runner: command.NewRunner(r.Dir), Notify: func(model.GroupKey, ...string) {}})
	if err != nil {
		r.T.Fatal(err)
	}
	if closer, ok := flavor.(io.Closer); ok {
		r.T.Cleanup(func() { _ = closer.Close() })
	}
	r.Flavor = flavor
}

// Cluster returns what the core would tell the flavor now.
func (r *Rig) Cluster() *model.Cluster {
	c := &model.Cluster{Group: group, Spec: r.Spec.Info(), ID: r.ID, Dir: r.Dir, Resolve: r.resolve, Exec: r.exec}
	if r.core != nil && r.core.engine.Group(group) != nil {
		told := r.core.told(nil)
		c.Access, c.Credentials, c.Resolve = told.Access, told.Credentials, told.Resolve
		c.Run = func(ctx context.Context, s model.Script) (model.Output, error) {
			return r.core.told(c.Members).Run(ctx, s)
		}
	}
	for _, in := range r.Members {
		c.Members = append(c.Members, in.Info())
		if in.Phase == model.Draining || in.Phase.Life() != model.Alive {
			c.Leavers = append(c.Leavers, in.Info())
		}
	}
	c.Launch = func(in *model.InstanceInfo) (*model.Launch, error) {
		if i := slices.IndexFunc(r.Members, func(m *model.Instance) bool { return m.ID == in.ID }); i >= 0 {
			return r.Subject(r.Members[i]), nil
		}
		return nil, errors.New(in.Name + " is not a member")
	}
	c.Dial = func(ctx context.Context, in *model.InstanceInfo, port int) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(cmp.Or(r.DialHost, in.Address), strconv.Itoa(port)))
	}
	return c
}

func (r *Rig) resolve(v model.Value) (string, error) {
	if v.SecretFile == "" {
		return v.Text, nil
	}
	data, err := os.ReadFile(filepath.Join(r.Dir, v.SecretFile))
	return strings.TrimSuffix(string(data), "\n"), err
}

func (r *Rig) exec(ctx context.Context, in *model.InstanceInfo, e model.Exec) (model.Output, error) {
	e.Env = slices.Concat(r.env(in.Name), e.Env)
	return command.NewRunner(r.Dir).Run(ctx, command.Request{Exec: e, Dir: r.Dir})
}

// View observes the cluster.
func (r *Rig) View() model.ClusterView {
	r.T.Helper()
	view, err := r.Flavor.Observe(r.T.Context(), r.Cluster())
	if err != nil {
		r.T.Fatalf("cannot observe: %v", err)
	}
	return view
}

// Leader returns a member that leads, or the oldest if none does.
func (r *Rig) Leader() *model.Instance {
	view := r.View()
	for _, in := range r.Members {
		if view.Members[in.ID].Leader {
			return in
		}
	}
	return r.Members[0]
}

// Until repeats try until it succeeds. A refusal fails the test at once.
func (r *Rig) Until(what string, try func() error) {
	r.T.Helper()
	deadline := time.Now().Add(r.Timeout)
	for {
		err := try()
		var refused *model.RefusedError
		switch {
		case err == nil:
			return
		case errors.As(err, &refused) || time.Now().After(deadline):
			r.T.Fatalf("%s: %v", what, err)
		}
		time.Sleep(pace)
	}
}

// Call repeats a step of the flavor until it is done, and then again, as after a crash of ebb
// that lost the result. It skips a step that the flavor takes no part in.
func (r *Rig) Call(op model.Op, in *model.Instance, step func(context.Context, *model.Cluster, *model.InstanceInfo) error) {
	r.T.Helper()
	if r.Spec.Does(op) {
		r.repeat(op, in, func() error { return step(r.T.Context(), r.Cluster(), in.Info()) })
	}
}

func (r *Rig) repeat(op model.Op, in *model.Instance, try func() error) {
	r.T.Helper()
	r.Until(fmt.Sprint(op, " ", in.Name), try)
	if !r.Once {
		r.Until(fmt.Sprint(op, " ", in.Name, " again"), try)
	}
}

// Settle does the flavor's chores until the cluster is settled and each member but those given is healthy.
func (r *Rig) Settle(except ...*model.Instance) {
	r.T.Helper()
	r.Until("settle", func() error {
		view := r.View()
		if view.Available && view.Chore != "" {
			return errors.Join(errors.New(view.Chore), r.Flavor.(model.Tender).Tend(r.T.Context(), r.Cluster()))
		}
		return r.rests(view, except...)
	})
}

func (r *Rig) rests(view model.ClusterView, except ...*model.Instance) error {
	if !view.Available || !view.Settled {
		return fmt.Errorf("available %t, settled %t: %s", view.Available, view.Settled, view.Reason)
	}
	if len(view.Problems) > 0 {
		return errors.New(view.Problems[0].Reason)
	}
	for _, in := range r.Members {
		if m := view.Members[in.ID]; !m.Healthy && in.Phase == model.Serving && !slices.Contains(except, in) {
			return fmt.Errorf("%s is not healthy: %s", in.Name, m.Detail)
		}
	}
	return nil
}

// AwaitHealth waits until a view calls the member healthy.
func (r *Rig) AwaitHealth(in *model.Instance) {
	r.T.Helper()
	r.Until("await the health of "+in.Name, func() error {
		if m := r.View().Members[in.ID]; !m.Healthy {
			return errors.New(m.Detail)
		}
		return nil
	})
}
