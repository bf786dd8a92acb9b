package swarm

import (
	"context"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Drain takes the node out of scheduling, and counts the tasks that have not moved yet.
func (f *flavor) Drain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (int64, error) {
	if c.ID == "" {
		return 0, nil
	}
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return 0, err
	}
	n := s.nodeOf(d)
	if n == nil {
		return 0, nil
	}
	services, err := s.drain(ctx, d, n)
	if err == nil {
		services, err = s.existing(ctx, services)
	}
	if err != nil {
		return 0, err
	}
	left, err := s.unmoved(ctx, n, services)
	return int64(len(left)), err
}

// Quiesce is a drain that does not wait for tasks that can run on no other node.
func (f *flavor) Quiesce(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := survey(ctx, c, in)
	if err != nil || s.witness == nil {
		return err
	}
	n := s.nodeOf(s.daemons[0])
	if n == nil {
		return nil
	}
	if _, err := s.drain(ctx, s.daemons[0], n); err != nil {
		return err
	}
	left, err := s.unmoved(ctx, n, nil)
	if left = slices.DeleteFunc(left, func(t task) bool { return strings.Contains(t.Error, "no suitable node") }); len(left) > 0 {
		return model.Pendingf("waiting for %s to move, such as %s", model.Count(len(left), "task"), left[0].Name)
	}
	return err
}

// drain takes the node out of scheduling, and returns the services that ran on it until then. They
// are kept in a label, because a task that keeps failing elsewhere pushes its past out of swarm's history.
func (s *state) drain(ctx context.Context, d *daemon, n *node) ([]string, error) {
	if n.Spec.Availability == "drain" {
		return strings.Fields(n.Spec.Labels[servicesLabel]), nil
	}
	here, err := s.witness.tasks(ctx, "node", n.ID)
	if err != nil {
		return nil, err
	}
	var services []string
	for _, t := range here {
		if t.state() == "running" && !slices.Contains(services, t.service()) {
			services = append(services, t.service())
		}
	}
	return services, s.update(ctx, d, n, "--availability=drain",
		"--label-add="+drainedLabel+"="+n.Spec.Availability, "--label-add="+servicesLabel+"="+strings.Join(services, " "))
}

// existing leaves out the services that have been removed.
func (s *state) existing(ctx context.Context, services []string) ([]string, error) {
	if len(services) == 0 {
		return nil, nil
	}
	out, err := s.witness.ask(ctx, "service", "ls", "--format={{.Name}}")
	all := strings.Fields(string(out))
	return slices.DeleteFunc(services, func(name string) bool { return !slices.Contains(all, name) }), err
}

// unmoved returns the tasks that still run on the node, and those that do not run elsewhere yet, of
// the same services and of the given ones.
func (s *state) unmoved(ctx context.Context, n *node, services []string) ([]task, error) {
	here, err := s.witness.tasks(ctx, "node", n.ID)
	var left []task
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
func (f *flavor) Undrain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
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
	flags := []string{"--availability=" + n.Spec.Labels[drainedLabel], "--label-rm=" + drainedLabel}
	if _, found := n.Spec.Labels[servicesLabel]; found {
		flags = append(flags, "--label-rm="+servicesLabel)
	}
	return s.update(ctx, d, n, flags...)
}

// Rejoin is Undrain. After a manager's restart it also waits out an election: a new leader knows
// nothing of any node until that reports, or is given up on.
func (f *flavor) Rejoin(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return err
	}
	if notesOf(c, in).Manager && slices.ContainsFunc(s.nodes, func(n *node) bool { return n.votes() && n.Status.State == "unknown" }) {
		return model.Pendingf("the managers are reporting to a new leader")
	}
	return s.undrain(ctx, d)
}
