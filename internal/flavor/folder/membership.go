package folder

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// joined is what the steps enroll and join may print.
type joined struct {
	ClusterID string `json:"clusterId"`
	Member    string `json:"member"`
}

func (f *flavor) notes() json.RawMessage {
	notes, _ := json.Marshal(access.ModeOf(f.TLS)) // plain data
	return notes
}

func (f *flavor) Enroll(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	said, err := ask[joined](ctx, f, c, stepOn(model.OpEnroll, in))
	return model.Membership{Member: said.Member}, err
}

// Join names a cluster that has no ID of its own after its founder.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	said, err := ask[joined](ctx, f, c, stepOn(model.OpJoin, in))
	if err != nil {
		return model.Membership{}, err
	}
	if c.ID != "" && said.ClusterID != "" && said.ClusterID != c.ID {
		return model.Membership{}, errors.New(in.Name + " has joined cluster " + said.ClusterID + ", and not " + c.ID)
	}
	if c.ID == "" && said.ClusterID == "" && in.Bootstrap {
		r, err := f.report(ctx, c)
		if err != nil {
			return model.Membership{}, err
		} else if !r.Members[in.Name].Healthy { // only then does the program know the ID, if there is one
			return model.Membership{}, model.Pendingf("%s", cmp.Or(r.Members[in.Name].Detail, r.Reason, "it is not healthy yet"))
		}
		said.ClusterID = cmp.Or(r.ClusterID, in.ID)
	}
	return model.Membership{ClusterID: said.ClusterID, Member: said.Member, Notes: f.notes()}, nil
}

func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if len(c.Others) == 0 && len(c.Leavers) >= len(c.Members) {
		return model.Refusef("no member would be left")
	}
	return f.do(ctx, c, stepOn(model.OpCanLeave, in))
}

func (f *flavor) Handoff(ctx context.Context, c *model.Cluster, in, _ *model.InstanceInfo) error {
	return f.do(ctx, c, stepOn(model.OpHandoff, in))
}

// Drain believes a count of 0 for a member that is down only if the cluster is settled without it,
// since few programs count what such a member has.
func (f *flavor) Drain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (int64, error) {
	out, err := f.run(ctx, c, stepOn(model.OpDrain, in))
	if err != nil {
		return 0, err
	}
	left, err := remaining(out)
	if err != nil {
		return 0, err
	}
	if why := command.LastLines(string(out.Stderr), 5); left > 0 && why != "" {
		return left, model.Pendingf("%s", why)
	} else if left > 0 || in.Reached < model.Served {
		return left, nil
	}
	view, err := f.available(ctx, c)
	if err == nil && !view.Members[in.ID].Up && !view.Settled {
		return 0, model.Pendingf("it is down, and may hold the only copy of some data: %s", view.Reason)
	}
	return 0, err
}

func remaining(out model.Output) (int64, error) {
	left, ok := command.Remaining(out)
	if !ok {
		return 0, errors.New("the flavor's drain step must print how much is left as its last line")
	}
	return left, nil
}

func (f *flavor) Undrain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	return f.do(ctx, c, stepOn(model.OpUndrain, in))
}

func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if _, err := f.available(ctx, c); err != nil && !in.Forced {
		return err
	}
	return f.do(ctx, c, stepOn(model.OpLeave, in))
}

func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if _, err := f.available(ctx, c); err != nil {
		return err
	}
	err := f.do(ctx, c, stepOn(model.OpHasLeft, in))
	if no, refused := errors.AsType[*model.RefusedError](err); refused {
		return model.Pendingf("%s", no.Reason)
	}
	return err
}
