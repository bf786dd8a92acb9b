package folder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// report is what the step observe prints. The fields mean what they do in model.ClusterView.
type report struct {
	ClusterID string `json:"clusterId"`
	Available *bool  `json:"available"`
	Settled   bool   `json:"settled"`
	Reason    string `json:"reason"`
	// Members has the instances by their names.
	Members  map[string]memberReport `json:"members"`
	Strays   []strayReport           `json:"strays"`
	Problems []string                `json:"problems"`
	Warnings []string                `json:"warnings"`
	Chore    string                  `json:"chore"`
	// ChoreCanWait lets the chore wait for the group's window.
	ChoreCanWait bool `json:"choreCanWait"`
}

type memberReport struct {
	Member    string `json:"member"`
	Up        bool   `json:"up"`
	Healthy   bool   `json:"healthy"`
	Dependent bool   `json:"dependent"`
	Unknown   bool   `json:"unknown"`
	Leader    bool   `json:"leader"`
	Shard     string `json:"shard"`
	Keep      int    `json:"keep"`
	Version   string `json:"version"`
	Detail    string `json:"detail"`
}

type strayReport struct {
	ID      string `json:"id"`
	Detail  string `json:"detail"`
	Voter   bool   `json:"voter"`
	Working bool   `json:"working"`
}

func (f *flavor) report(ctx context.Context, c *model.Cluster) (report, error) {
	r, err := ask[report](ctx, f, c, stepOn(model.OpObserve, nil))
	if err == nil && r.Available == nil {
		err = errors.New(`the flavor's observe step must print an object with "available"`)
	}
	return r, err
}

// Observe takes a member that the program leaves out for unknown, and not for down.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	return f.TLS.Observe(ctx, c, func(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
		view, err := f.observe(ctx, c)
		if err == nil {
			f.noteCertificates(ctx, c, &view)
		}
		return view, err
	})
}

func (f *flavor) observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	view := model.ClusterView{Members: map[string]model.MemberView{}}
	if len(c.Members) == 0 && c.ID == "" {
		return kit.Unfounded(view, "cluster"), nil
	}
	r, err := f.report(ctx, c)
	if err != nil {
		return view, err
	}
	foreign := c.ID != "" && r.ClusterID != "" && r.ClusterID != c.ID
	if foreign {
		r = report{Available: new(false), Reason: fmt.Sprintf("its members answer as cluster %s, and not as %s", r.ClusterID, c.ID)}
	}
	for _, in := range c.Members {
		m, listed := r.Members[in.Name]
		if !listed {
			m = memberReport{Unknown: true, Detail: "the flavor's observe step does not list it"}
		}
		view.Members[in.ID] = model.MemberView{
			Up: m.Up || m.Healthy, Healthy: m.Healthy && !m.Unknown, Dependent: m.Dependent, Unknown: m.Unknown, Leader: m.Leader,
			Shard: m.Shard, Keep: m.Keep, Version: m.Version, Detail: m.Detail,
		}
	}
	if view.Warnings = r.Warnings; c.ID == "" {
		return kit.Unfounded(view, "cluster"), nil
	}
	for _, s := range r.Strays {
		view.Strays = append(view.Strays, model.Stray(s))
	}
	for _, reason := range r.Problems {
		view.Problems = append(view.Problems, model.Problem{Reason: reason, Remedies: model.Remedies{model.Advice("Fix the cause.")}})
	}
	if view.Available, view.Settled = *r.Available, *r.Available && r.Settled; !view.Settled {
		view.Reason = cmp.Or(r.Reason, "the flavor's observe step gives no reason")
	}
	if f.Folder.Takes(model.OpTend) {
		if view.Chore = r.Chore; r.ChoreCanWait {
			view.ChoreKind = model.ChoreUpkeep
		}
	}
	return view, nil
}

// available returns the view of a cluster that is this one, and can change its membership.
func (f *flavor) available(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	view, err := f.observe(ctx, c)
	if err == nil && !view.Available {
		err = model.Pendingf("%s", view.Reason)
	}
	return view, err
}

// Recognize takes the instances that an observation knows for members, and its strays for strangers.
func (f *flavor) Recognize(ctx context.Context, c *model.Cluster) (model.Census, error) {
	r, err := f.report(ctx, c)
	if err != nil {
		return model.Census{}, err
	} else if !*r.Available || len(c.Members) == 0 {
		return model.Census{}, fmt.Errorf("the cluster is not available: %s", r.Reason)
	}
	census := model.Census{ClusterID: cmp.Or(r.ClusterID, c.Members[0].ID), Members: map[string]model.Membership{}}
	for _, in := range c.Members {
		if m, listed := r.Members[in.Name]; listed && !m.Unknown {
			census.Members[in.ID] = model.Membership{Member: m.Member, Notes: f.notes()}
		}
	}
	for _, s := range r.Strays {
		census.Strangers = append(census.Strangers, cmp.Or(s.Detail, s.ID))
	}
	return census, nil
}

// RemoveStray passes on only an ID that the last word of the program has as a stray.
func (f *flavor) RemoveStray(ctx context.Context, c *model.Cluster, id string) error {
	for _, in := range slices.Concat(c.Members, c.Others) {
		if id == in.Member || id == in.Name {
			return kit.RefuseInstance("member "+id, in)
		}
	}
	view, err := f.available(ctx, c)
	switch {
	case err != nil || !slices.ContainsFunc(view.Strays, func(s model.Stray) bool { return s.ID == id }):
		return err
	case !f.Folder.Takes(model.OpRemoveStray):
		return model.Refusef("the flavor has no step removeStray; remove it with the program's own tools")
	}
	return f.do(ctx, c, call{input: input{Step: model.OpRemoveStray, Stray: id}, env: []string{"EBB_STRAY=" + id}})
}

func (f *flavor) Tend(ctx context.Context, c *model.Cluster) error {
	return f.do(ctx, c, stepOn(model.OpTend, nil))
}
