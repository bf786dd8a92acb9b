package swarm

import (
	"context"
	"slices"
	"strings"

	"example.com/ebb/internal/model"
)

// Drain takes the node out of scheduling, and counts the tasks that have not moved yet.
func (f *flavor) Drain(ctx context.Context, c *model.Cluster, in *model.Instance) (int64, error) {
	if c.ID == "" {
		return 0, nil
	}
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return 0, err
	}
	left, err := s.drain(ctx, d)
	return int64(len(left)), err
}

// Quiesce is a drain that does not wait for tasks that can run on no other node.
func (f *flavor) Quiesce(ctx context.Context, c *model.Cluster, in *model.Instance) error {
	s, err := survey(ctx, c, in)
	if err != nil || s.witness == nil {
		return err
	}
	left, err := s.drain(ctx, s.daemons[0])
	if left = slices.DeleteFunc(left, func(t task) bool { return strings.Contains(t.Error, "no suitable node") }); len(left) > 0 {
		return model.Pendingf("waiting for %s to move, such as %s", model.Count(len(left), "task"), left[0].Name)
	}
	return err
}

// drain returns the tasks that still run on the node, and those of the same services that do not run
// elsewhere yet.
func (s *state) drain(ctx context.Context, d *daemon) ([]task, error) {
	n := s.nodeOf(d)
	if n == nil {
		return nil, nil
	}
	if n.Spec.Availability != "drain" {
		if err := s.update(ctx, d, n, "--availability=drain", "--label-add="+drainedLabel+"="+n.Spec.Availability); err != nil {
			return nil, err
		}
	}
	here, err := s.witness.tasks(ctx, "node", n.ID)
	var left []task
	var services []string
	for _, t := range here {
		// A node that is down never reports the end of its tasks.
		if !t.ended() && (n.ready() || t.DesiredState == "Running") {
			left = append(left, t)
		}
		if t.DesiredState == "Shutdown" && (t.state() == "shutdown" || !t.ended()) {
			services = append(services, t.service())
		}
	}
	if err != nil || len(services) == 0 {
		return left, err
	}
	slices.Sort(services)
	all, err := s.witness.tasks(ctx, "service", slices.Compact(services)...)
	return append(left, slices.DeleteFunc(all, func(t task) bool { return !t.starting() })...), err
}

// Undrain gives the node the availability that it had. One that a person had drained stays so.
func (f *flavor) Undrain(ctx context.Context, c *model.Cluster, in *model.Instance) error {
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return err
	}
	return s.undrain(ctx, d)
}

func (s *state) undrain(ctx context.Context, d *daemon) error {
	n := s.nodeOf(d)
	if n == nil || n.Spec.Labels[drainedLabel] == "" {
		return nil
	}
	return s.update(ctx, d, n, "--availability="+n.Spec.Labels[drainedLabel], "--label-rm="+drainedLabel)
}

// Rejoin is Undrain. After a manager's restart it also waits out an election: a new leader knows
// nothing of any node until that reports, or is given up on.
func (f *flavor) Rejoin(ctx context.Context, c *model.Cluster, in *model.Instance) error {
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return err
	}
	if notesOf(c, in).Manager && slices.ContainsFunc(s.nodes, func(n *node) bool { return n.votes() && n.Status.State == "unknown" }) {
		return model.Pendingf("the managers are reporting to a new leader")
	}
	return s.undrain(ctx, d)
}
