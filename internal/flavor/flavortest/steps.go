package flavortest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

// Grow adds members, and settles.
func (r *Rig) Grow(n int) {
	r.T.Helper()
	r.Spec.Size = len(r.Members) + n
	r.Add(n)
	r.Settle()
}

// Add brings members into service, and leaves the chores undone.
func (r *Rig) Add(n int) {
	r.T.Helper()
	for n > 0 {
		if view := r.View(); !view.Available && len(r.Members) > 0 {
			r.Until("await a cluster that takes members", func() error {
				if view := r.View(); !view.Available {
					return errors.New(view.Reason)
				}
				return nil
			})
		}
		batch := make([]*model.Instance, n)
		if len(r.Members) == 0 || r.Spec.Traits.OneAtATime {
			batch = batch[:1]
		}
		for i := range batch {
			batch[i] = r.Enroll()
			r.Start(batch[i])
		}
		for _, in := range batch {
			in.Phase, in.Reached = model.Joining, model.Joined
			r.admit(model.OpJoin, in, r.Flavor.Join)
		}
		for _, in := range batch {
			r.AwaitHealth(in)
			in.Phase, in.Reached = model.Serving, model.Served
		}
		n -= len(batch)
	}
}

// Enroll makes an instance and announces it, without starting it.
func (r *Rig) Enroll() *model.Instance {
	r.T.Helper()
	in := r.create()
	in.Reached = model.Enrolled
	if enroller, ok := r.Flavor.(model.Enroller); ok {
		r.admit(model.OpEnroll, in, enroller.Enroll)
	}
	return in
}

// admit records only the last result, and demands that each call names the same cluster and member.
func (r *Rig) admit(op model.Op, in *model.Instance, step func(context.Context, *model.Cluster, *model.InstanceInfo) (model.Membership, error)) {
	r.T.Helper()
	var last *model.Membership
	r.Call(op, in, func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
		m, err := step(ctx, c, in)
		if err != nil {
			return err
		}
		if last != nil && (m.ClusterID != last.ClusterID || m.Member != last.Member) {
			r.T.Fatalf("%s of %s gave %+v, and then %+v", op, in.Name, *last, m)
		}
		last = &m
		return nil
	})
	if last == nil {
		return
	}
	if r.ID != "" && last.ClusterID != "" && last.ClusterID != r.ID {
		r.T.Fatalf("%s joined cluster %s, not %s", in.Name, last.ClusterID, r.ID)
	}
	r.ID, in.Member = cmp.Or(last.ClusterID, r.ID), cmp.Or(last.Member, in.Member)
	if last.Notes != nil {
		in.Notes = last.Notes
	}
}

// Replace adds a fresh member and removes the given one.
func (r *Rig) Replace(in *model.Instance) {
	r.T.Helper()
	r.Add(1)
	r.Remove(in, model.ForReplace)
	r.Settle()
}

// Remove walks the member out of the cluster.
func (r *Rig) Remove(in *model.Instance, reason model.Reason) {
	r.T.Helper()
	r.Drain(in, reason)
	in.Phase = model.Leaving
	r.Call(model.OpLeave, in, r.Flavor.Leave)
	in.StepAt = time.Now()
	r.Call(model.OpHasLeft, in, r.Flavor.HasLeft)
	in.Phase = model.Stopping
	r.stopLeaver(in)
	r.Members = slices.DeleteFunc(r.Members, func(other *model.Instance) bool { return other == in })
	r.Until("settle without "+in.Name, func() error { return r.rests(r.View(), r.down()...) })
}

// Drain takes the member as far as can be undone.
func (r *Rig) Drain(in *model.Instance, reason model.Reason) {
	r.T.Helper()
	wasDown := !r.View().Members[in.ID].Up
	if in.Reached == model.Served {
		r.Call(model.OpCanLeave, in, r.Flavor.CanLeave)
	}
	if in.Phase, in.Exit = model.Draining, (model.Exit{Reason: reason}); wasDown {
		in.Mode = model.Down
	}
	r.handoff(in)
	r.Call(model.OpDrain, in, func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
		left, err := r.Flavor.(model.Drainer).Drain(ctx, c, in)
		if err == nil && left > 0 {
			return fmt.Errorf("%d left", left)
		}
		return err
	})
	if m := r.View().Members[in.ID]; !wasDown && !m.Up {
		r.T.Fatalf("%s is not up after its drain: %s", in.Name, m.Detail)
	}
}

// Undrain takes the member back into service.
func (r *Rig) Undrain(in *model.Instance) {
	r.T.Helper()
	in.Mode = model.Undo
	if drainer, ok := r.Flavor.(model.Drainer); ok {
		r.Call(model.OpUndrain, in, drainer.Undrain)
	}
	in.Phase, in.Exit = model.Serving, model.Exit{}
	r.Settle()
}

// Restart stops and starts the member as a rolling restart does.
func (r *Rig) Restart(in *model.Instance) {
	r.T.Helper()
	in.Phase, in.Reason = model.Restarting, model.ForRestart
	r.handoff(in)
	if quiescer, ok := r.Flavor.(model.Quiescer); ok {
		r.Call(model.OpQuiesce, in, quiescer.Quiesce)
	}
	r.Checkpoint(in)
	r.Stop(in)
	r.prepareStart(in)
	r.Start(in)
	r.rejoin(in)
	r.verify(in)
	r.AwaitHealth(in)
	in.Phase, in.Exit = model.Serving, model.Exit{}
	r.Settle()
}

// Checkpoint has the flavor note what the member holds, if it is one that does.
func (r *Rig) Checkpoint(in *model.Instance) {
	r.T.Helper()
	if keeper, ok := r.Flavor.(model.DataKeeper); ok {
		var note json.RawMessage
		r.repeat(model.OpCheckpoint, in, func() (err error) {
			note, err = keeper.Checkpoint(r.T.Context(), r.Cluster(), in.Info(), r.Subject(in))
			return err
		})
		in.Checkpoint = note
	}
}

func (r *Rig) prepareStart(in *model.Instance) {
	r.T.Helper()
	if guard, ok := r.Flavor.(model.StartGuard); ok {
		r.repeat(model.OpPrepareStart, in, func() error { return guard.PrepareStart(r.T.Context(), r.Cluster(), r.Subject(in)) })
	}
}

func (r *Rig) rejoin(in *model.Instance) {
	r.T.Helper()
	if quiescer, ok := r.Flavor.(model.Quiescer); ok {
		r.Call(model.OpRejoin, in, quiescer.Rejoin)
	}
}

func (r *Rig) verify(in *model.Instance) {
	r.T.Helper()
	if keeper, ok := r.Flavor.(model.DataKeeper); ok && in.Checkpoint != nil {
		r.repeat(model.OpVerify, in, func() error { return keeper.Verify(r.T.Context(), r.Cluster(), in.Info()) })
		in.Checkpoint = nil
	}
}

// CheckUpdate asks the flavor about the update of a member that change makes to its units, its ports
// or its volumes.
func (r *Rig) CheckUpdate(in *model.Instance, inPlace bool, change func(next *model.Launch)) error {
	r.T.Helper()
	checker, ok := r.Flavor.(model.UpdateChecker)
	if !ok {
		return nil
	}
	updated := *in
	updated.Ports, updated.Volumes = maps.Clone(in.Ports), maps.Clone(in.Volumes)
	return checker.CheckUpdate(r.T.Context(), r.Cluster(), r.Subject(in), r.subject(&updated, change), inPlace)
}

func (r *Rig) handoff(in *model.Instance) {
	r.T.Helper()
	r.Call(model.OpHandoff, in, func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
		err := r.Flavor.(model.LeaderMover).Handoff(ctx, c, in, nil)
		if err == nil && len(r.Members) > 1 && r.View().Members[in.ID].Leader {
			return errors.New("it still leads, and the core would hand off for ever")
		}
		return err
	})
}
