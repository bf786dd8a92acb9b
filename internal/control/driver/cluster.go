package driver

import (
	"context"
	"net"
	"slices"

	"example.com/ebb/internal/core/model"
)

// Cluster returns what the flavor of a group is told.
func (d *Driver) Cluster(ctx context.Context, scene *model.Scene) *model.Cluster {
	return d.job(ctx, &model.Call{Scene: scene}).cluster()
}

// cluster returns what the flavor is told.
func (j *job) cluster() *model.Cluster {
	g := j.group
	c := &model.Cluster{
		Group: g.Key, Spec: g.Spec.Info(), ID: j.Scene.Lead().ClusterID, Members: present(j.Scene.Instances), Leavers: model.Infos(j.Leavers), Dir: j.dir,
		Access: g.Spec.Traits.Access, Credentials: g.Credentials, Loading: g.Loading(), Halted: g.Halt != nil, Run: j.script,
		Launch: func(in *model.InstanceInfo) (*model.Launch, error) {
			s, err := j.equipped(j.record(in))
			if err != nil {
				return nil, err
			}
			return launch(s), nil
		},
		Resolve: func(v model.Value) (string, error) { return j.resolve(j.dir, v) },
		Dial: func(ctx context.Context, in *model.InstanceInfo, port int) (net.Conn, error) {
			return j.dial(ctx, j.record(in), port)
		},
		Exec: func(ctx context.Context, in *model.InstanceInfo, e model.Exec) (model.Output, error) {
			return j.exec(ctx, j.record(in), e)
		},
	}
	c.PasswordInForce, _ = j.passwordInForce(g) // without it, the spec's is tried
	for _, r := range j.Scene.ClusterGroups() {
		c.Others = append(c.Others, present(r.Instances)...)
	}
	return c
}

func present(instances []*model.Instance) []*model.InstanceInfo {
	return model.Infos(slices.DeleteFunc(slices.Clone(instances), func(in *model.Instance) bool { return in.Phase.Departed() }))
}

// launch returns what the flavor is told of a subject that has its units.
func launch(s *model.Subject) *model.Launch {
	return &model.Launch{InstanceInfo: s.Info(), Spec: s.Spec.Info(), Units: s.Units, Revive: s.Revive}
}

// record returns the instance that a flavor means, for its provider. The flavor may mean it as it will
// be after an update, or a member that is being adopted and has no record.
func (j *job) record(info *model.InstanceInfo) *model.Instance {
	in := model.Instance{
		ID: info.ID, Group: info.Group, Name: info.Name, Phase: info.Phase, Reached: info.Reached,
		Machine: model.Machine{Address: info.Address, Zone: info.Zone}, Host: info.Host,
	}
	if j.Instance != nil && j.Instance.ID == info.ID {
		in = *j.Instance
	} else if stored := j.rosterOf(&in).Find(info.ID); stored != nil {
		in = *stored
	}
	in.Revision, in.Ports, in.Volumes = info.Revision, info.Ports, info.Volumes
	return &in
}
