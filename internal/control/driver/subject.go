package driver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/render"
)

// job is one call being made.
type job struct {
	*Driver
	*model.Call
	group *model.Group
	// dir is where the group's commands run.
	dir string
	// ctx is the call's, for what a template asks for.
	ctx context.Context
	// shown, if set, takes the last command that is run.
	shown *model.HookRun
}

func (d *Driver) job(ctx context.Context, call *model.Call) *job {
	g := call.Scene.Group
	for _, owner := range []*model.Group{g, call.Scene.Lead()} {
		d.secrets.setSeed(owner.Key, owner.Credentials.Secrets, false)
	}
	if in := call.Instance; call.Reason != "" && in != nil && (in.Reason == "" || call.Op == model.OpCanLeave) {
		call = new(*call)
		call.Instance = new(*in)
		call.Instance.Reason = call.Reason
	}
	return &job{Driver: d, Call: call, group: g, ctx: ctx, dir: d.folders.find(ctx, g.Spec.Dir, g.Spec.Bundle)}
}

// locate returns the provider that has an instance, and the instance as that provider is told it.
func (j *job) locate(in *model.Instance) (model.Provider, *model.Subject, error) {
	provider, err := j.providerAt(j.groupOf(in).SiteOf(in))
	if err != nil {
		return nil, nil, err
	}
	s, err := j.subject(in)
	return provider, s, err
}

func (j *job) providerAt(site *model.GroupSpec) (model.Provider, error) {
	if err := j.place.sees(site.Machine); err != nil {
		return nil, err
	}
	return j.provider(site.Provider)
}

// groupOf returns the record of an instance's group, which may be another of the same cluster.
func (j *job) groupOf(in *model.Instance) *model.Group { return j.rosterOf(in).Group }

func (j *job) rosterOf(in *model.Instance) model.Roster {
	if other, ok := j.Scene.Sibling(in.Group.Name()); ok {
		return other
	}
	return j.Scene.Roster
}

func (j *job) subject(in *model.Instance) (*model.Subject, error) {
	g := j.groupOf(in)
	s := &model.Subject{
		Instance: in, Spec: g.SpecOf(in), Dir: j.dir, On: j.Scene.HostOf(in), Env: j.variables(in),
		StopTimeout: g.Spec.StopTimeout(in),
	}
	if s.Included = g.Spec.Bundle.Paths; s.Spec != g.Spec {
		s.Included = slices.Concat(s.Included, s.Spec.Bundle.Paths)
	}
	if s.On != nil {
		j.folders.settle(s.On, j.dir)
	}
	if !s.Spec.Traits.RunsUnits || g.Spec.SSH != nil {
		s.Self = j.rosterOf(in).Reach(in)
		j.folders.settle(s.Self, j.dir)
	}
	var err error
	if s.Artifacts, err = j.artifactPaths(s); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.Artifacts)) {
		s.Env = append(s.Env, "EBB_ARTIFACT_"+model.VariableName(name)+"="+s.Artifacts[name])
	}
	if len(s.Spec.Properties) > 0 {
		if s.Properties, err = render.For(j.Scene, in).JSON(s.Spec.Properties); err != nil {
			return nil, fmt.Errorf("cannot expand the properties of %s: %w", in.Name, err)
		}
	}
	s.Input = func() []byte { return j.input(invocation{on: s}) }
	return s, nil
}

// variables returns the EBB_ variables of an instance, or of the group if it is nil.
func (j *job) variables(in *model.Instance) []string {
	if in == nil {
		return []string{"EBB_STACK=" + j.group.Key.Stack(), "EBB_GROUP=" + j.group.Key.Name()}
	}
	env := []string{
		"EBB_STACK=" + in.Group.Stack(), "EBB_GROUP=" + in.Group.Name(), "EBB_INSTANCE=" + in.Name, "EBB_ID=" + in.ID,
		"EBB_REVISION=" + in.Revision, "EBB_ADDRESS=" + in.Address,
	}
	for _, name := range slices.Sorted(maps.Keys(in.Ports)) {
		env = append(env, "EBB_PORT_"+model.VariableName(name)+"="+strconv.Itoa(in.Ports[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
		env = append(env, "EBB_VOLUME_"+model.VariableName(name)+"="+in.Volumes[name].Path)
	}
	if in.Reason != "" {
		env = append(env, "EBB_REASON="+string(in.Reason))
	}
	if j.rosterOf(in).Founds(in) {
		env = append(env, "EBB_BOOTSTRAP=1")
	}
	return env
}

// equip gives the subject its units, ready to run.
func (j *job) equip(provider model.Provider, s *model.Subject) error {
	data := render.For(j.Scene, s.Instance)
	data.Artifacts = s.Artifacts
	s.Supervisable = s.Spec.WantsSupervision() && j.supervisionLimit(provider, s.Spec) == ""
	// A unit outlasts the step that starts it.
	env := slices.DeleteFunc(slices.Clone(s.Env), func(v string) bool { return strings.HasPrefix(v, "EBB_REASON=") })
	if keeper, ok := provider.(model.FileKeeper); ok {
		data.Files = keeper.FilesDir(s)
		env = append(env, "EBB_FILES="+data.Files)
	}
	for _, spec := range s.Spec.Units {
		unit, err := j.unit(data, spec, env)
		if err != nil {
			return fmt.Errorf("unit %s: %w", spec.Name, err)
		}
		s.Units = append(s.Units, unit)
	}
	if !s.Spec.Flavored() || len(s.Units) == 0 {
		return nil
	}
	flavor, err := j.flavor(s.Spec.Flavor)
	if err != nil {
		return err
	}
	cluster, member := j.cluster(), launch(s)
	cluster.Spec = member.Spec
	err = flavor.Configure(cluster, member)
	s.Units = member.Units
	return err
}

func (j *job) unit(data *render.Data, spec model.UnitSpec, env []string) (u model.Unit, err error) {
	u = model.Unit{
		Name: spec.Name, Builtin: spec.Builtin, UnitFile: spec.UnitFile, UnitText: spec.UnitText, Revives: spec.Revives(),
		Files: make(map[string]string, len(spec.Files)),
	}
	if u.Command, err = data.List(spec.Command); err != nil {
		return u, err
	}
	if u.Reload, err = data.List(spec.Reload); err != nil {
		return u, err
	}
	if u.Image, err = data.Text(spec.Image); err != nil {
		return u, err
	}
	if u.User, err = data.Text(spec.User); err != nil {
		return u, err
	}
	for name, text := range spec.Files {
		if u.Files[name], err = data.File(text, j); err != nil {
			return u, fmt.Errorf("file %s: %w", name, err)
		}
	}
	for name, secret := range spec.SecretFiles {
		if u.Files[name], err = j.resolve(j.dir, secret); err != nil {
			return u, fmt.Errorf("file %s: %w", name, err)
		}
	}
	u.Env, u.Secrets, err = j.environment(spec.Env, data)
	u.Env = slices.Concat(env, u.Env)
	return u, err
}

// environment expands a map of values into NAME=VALUE. Without data, text is taken as it stands.
func (j *job) environment(values map[string]model.Value, data *render.Data) (plain, secret []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, list := values[name].Text, &plain
		if values[name].IsSecret() {
			value, err = j.resolve(j.dir, values[name])
			list = &secret
		} else if data != nil {
			value, err = data.Text(value)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		*list = append(*list, name+"="+value)
	}
	return plain, secret, nil
}

// provide makes one of the provider's calls on the instance.
func (j *job) provide(ctx context.Context) (placed model.Placement, err error) {
	provider, s, err := j.locate(j.Instance)
	if err != nil {
		return placed, err
	}
	switch j.Op {
	case model.OpCreate:
		return provider.Create(ctx, s)
	case model.OpStop:
		return placed, provider.Stop(ctx, s)
	case model.OpDestroy:
		if err = provider.Destroy(ctx, s); err == nil && s.Self != nil {
			j.Runner.Forget(ctx, s.Self)
		}
		return placed, err
	default:
		s.Revive = j.Op == model.OpRevive
		if err := j.equip(provider, s); err != nil {
			return placed, err
		}
		// The revision may have changed since its stage step, or its folder been made anew.
		if err := j.stage(ctx, provider, s, s.Spec); err != nil {
			return placed, err
		}
		return placed, provider.Start(ctx, s)
	}
}
