package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sourcegraph/conc"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// observe lists the group's instances and probes them, and meanwhile asks the cluster how it stands. The
// call's time-out is that of each of these, so that the last of many probes has as long as the first.
func (j *job) observe(ctx context.Context) *model.Observation {
	obs := &model.Observation{}
	asking, cancel := limit(ctx, j.Call)
	defer cancel()
	var viewing conc.WaitGroup
	if j.group.Spec.HasView() && j.Only == nil {
		viewing.Go(func() {
			if err := panics.Catch(func() (err error) { obs.View, err = j.view(asking); return err }); err != nil {
				obs.ViewErr = err.Error()
			}
		})
	}
	if j.Name != model.ViewOnly {
		var err error
		if obs.Listed, err = j.list(asking); err != nil {
			obs.ListErr = err.Error()
		}
		obs.Probes = j.probeAll(ctx, obs.Listed)
	}
	viewing.Wait()
	j.maskAll(obs)
	return obs
}

// List returns what the provider of a group has for it, with a record or without.
func (d *Driver) List(ctx context.Context, scene *model.Scene) (listed []model.Listed, err error) {
	err = panics.Catch(func() (err error) {
		listed, err = d.job(ctx, &model.Call{Scene: scene}).list(ctx)
		return err
	})
	return listed, d.secrets.maskError(err)
}

// list asks the provider of each site that the group has instances at.
func (j *job) list(ctx context.Context) ([]model.Listed, error) {
	scopes := []*model.Scope{j.scope(j.group.Spec)}
	site := map[string]*model.Scope{}
	for _, in := range j.Observes() {
		if !in.MayExist() && !j.group.SpecOf(in).Traits.Inert {
			continue
		}
		spec := j.group.SiteOf(in)
		i := slices.IndexFunc(scopes, func(scope *model.Scope) bool { return scope.Spec.SameSite(spec) })
		if i < 0 {
			i, scopes = len(scopes), append(scopes, j.scope(spec))
		}
		s, err := j.subject(in)
		if err != nil {
			return nil, err
		}
		scopes[i].Members, site[in.ID] = append(scopes[i].Members, s), scopes[i]
	}
	var all []model.Listed
	for _, scope := range scopes {
		if scope.Partial && len(scope.Members) == 0 {
			continue
		}
		provider, err := j.providerAt(scope.Spec)
		if err != nil {
			return nil, err
		}
		listed, err := provider.List(ctx, scope)
		if err != nil {
			return nil, err
		}
		if j.supervisionLimit(provider, scope.Spec) != "" {
			for i := range listed {
				listed[i].Supervision.Possible, listed[i].Supervision.Warning = false, ""
			}
		}
		// Two sites may see each other's instances, and only its own vouches for one.
		all = append(all, slices.DeleteFunc(listed, func(l model.Listed) bool { return site[l.ID] != nil && site[l.ID] != scope })...)
	}
	return all, nil
}

// covers reports whether a listing must ask the host with this ID.
func (j *job) covers(host string) bool {
	return j.Only == nil || slices.ContainsFunc(j.Only, func(in *model.Instance) bool { return in.Host == host })
}

func (j *job) scope(spec *model.GroupSpec) *model.Scope {
	scope := &model.Scope{Group: j.group.Key, Spec: spec, Dir: j.dir, Env: j.variables(nil), Input: func() []byte { return j.input(invocation{}) }}
	if scope.Partial = j.Only != nil; j.Hurried {
		scope.Patience = model.Hurried
	} else if j.Op == model.OpObserve {
		scope.Patience = model.Brief
	}
	if hosts, ok := j.Scene.Sibling(spec.Hosts); ok {
		for _, in := range hosts.Serving() {
			if !j.covers(in.ID) {
				continue
			}
			host := hosts.Reach(in)
			j.folders.settle(host, j.dir)
			scope.Hosts = append(scope.Hosts, host)
		}
	}
	return scope
}

// view returns the flavor's word on the cluster, with what the hooks add to it.
func (j *job) view(ctx context.Context) (model.ClusterView, error) {
	spec := j.group.Spec
	view := model.ClusterView{Available: true, Settled: true, Members: map[string]model.MemberView{}}
	if spec.Flavored() {
		flavor, err := j.flavor(spec.Flavor)
		if err != nil {
			return view, err
		}
		if view, err = j.observeCluster(ctx, flavor); err != nil {
			return view, err
		}
	}
	unlock, err := j.viewing.Lock(ctx, string(j.group.Key)) // two observations may overlap, and their hooks must not
	if err != nil {
		return view, err
	}
	defer unlock()
	if spec.HasHook(model.OpSettled) && view.Settled {
		view.Reason = ""
		if err := j.hook(ctx, model.OpSettled, nil); err != nil {
			view.Settled, view.Reason = false, err.Error()
		}
	}
	if spec.HasHook(model.OpLeader) {
		leader, err := j.leader(ctx)
		switch {
		case err != nil && spec.Flavored():
			return view, err
		case err != nil:
			view.Members, view.Reason = nil, cmp.Or(view.Reason, err.Error())
		case leader != nil && view.Members != nil:
			member := view.Members[leader.ID]
			member.Leader = true
			view.Members[leader.ID] = member
		}
	}
	return view, nil
}

func (j *job) leader(ctx context.Context) (*model.Instance, error) {
	c := j.hookInvocation(model.OpLeader, nil)
	out, err := j.ask(ctx, c)
	name := command.LastLines(string(out.Stdout), 1)
	if err != nil || name == "" {
		return nil, err
	}
	for _, in := range slices.Backward(j.Scene.Instances) {
		if in.Name == name || in.ID == name {
			return in, nil
		}
	}
	return nil, fmt.Errorf("%s printed %s, which is not an instance of %s", c.name, j.quote(out.Stdout), j.group.Key)
}

// maskAll hides secrets in all that an observation says, which includes the last words of units.
func (j *job) maskAll(obs *model.Observation) {
	learned := false
	mask := func(text string) string {
		if text != "" && !learned {
			j.learn()
			learned = true
		}
		return shorten(j.secrets.mask(text))
	}
	obs.ListErr, obs.ViewErr, obs.View.Reason = mask(obs.ListErr), mask(obs.ViewErr), mask(obs.View.Reason)
	for i := range obs.Listed {
		obs.Listed[i].Detail = mask(obs.Listed[i].Detail)
	}
	for id, probe := range obs.Probes {
		probe.Detail = mask(probe.Detail)
		obs.Probes[id] = probe
	}
	for id, member := range obs.View.Members {
		member.Detail = mask(member.Detail)
		obs.View.Members[id] = member
	}
	for i := range obs.View.Problems {
		obs.View.Problems[i].Reason = mask(obs.View.Problems[i].Reason)
	}
	for i := range obs.View.Warnings {
		obs.View.Warnings[i] = mask(obs.View.Warnings[i])
	}
	for i := range obs.View.Strays {
		obs.View.Strays[i].Detail = mask(obs.View.Strays[i].Detail)
	}
}
