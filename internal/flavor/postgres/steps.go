package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

func (f *flavor) membership(m *member) model.Membership {
	notes, _ := json.Marshal(access.ModeOf(f.TLS)) // plain data
	return model.Membership{Member: m.name, Notes: notes}
}

// Enroll readies the cluster for a newcomer whose settings the primary lacks.
func (f *flavor) Enroll(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	if c.ID == "" {
		return model.Membership{}, nil
	}
	s, err := f.led(ctx, c)
	if err == nil && s.primary.in.Revision != in.Revision {
		err = s.prepareRevision(ctx)
	}
	return model.Membership{}, err
}

// Join waits for a founder to be the primary, and makes the administrator. It waits for any other to stream.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.Membership{}, err
	}
	m := s.of(in)
	if fault := s.fault(m); fault != "" {
		return model.Membership{}, model.Pendingf("%s", fault)
	} else if s.outage != "" || m.System == "" {
		return model.Membership{}, model.Pendingf("%s", s.outage)
	}
	joined := f.membership(m)
	if c.ID == "" {
		joined.ClusterID = clusterID{m.Patroni.Scope, m.System}.String()
		err = s.setPassword(ctx)
	}
	return joined, err
}

// CanLeave demands a healthy member that stays.
func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.led(ctx, c)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(s.members, func(m *member) bool { return m.in.ID != in.ID && !kit.Going(c, m.in) && s.fault(m) == "" }) {
		return model.Refusef("no healthy member would be left with the data")
	}
	return nil
}

// Handoff switches over to the synchronous replica, or without one in the settings to the successor.
func (f *flavor) Handoff(ctx context.Context, c *model.Cluster, in, successor *model.InstanceInfo) error {
	s, err := f.led(ctx, c)
	if err != nil || s.primary.in.ID != in.ID {
		return err
	}
	return s.switchOver(ctx, successor)
}

func (s *survey) switchOver(ctx context.Context, preferred *model.InstanceInfo) error {
	candidates := slices.DeleteFunc(s.standbys(), func(m *member) bool {
		return m.in.Phase != model.Serving || s.database.replicas[m.name].lag > maxLag || s.config.Synchronous && !s.isSynchronous(m)
	})
	if len(candidates) == 0 {
		return model.Pendingf("%s stays the primary until a replica has all of its writes", s.primary.in.Name)
	}
	candidate := candidates[max(0, slices.IndexFunc(candidates, func(m *member) bool { return preferred != nil && m.in.ID == preferred.ID }))]
	api := s.primary.api
	api.Timeout = changeTimeout
	// Its answer can be wrong either way, so only a new survey counts.
	_, said := kit.Send(ctx, api, http.MethodPost, "/switchover", map[string]string{"leader": s.primary.name, "candidate": candidate.name})
	after, err := s.f.led(ctx, s.c)
	if err == nil && after.primary.in.ID == s.primary.in.ID {
		return model.Pendingf("%s has not taken over: %v", candidate.in.Name, said)
	}
	return err
}

// Drain counts what the cluster still has the member for: being the primary, a candidate, or the
// synchronous replica. Its files have the tags that end the last two.
func (f *flavor) Drain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (int64, error) {
	s, err := f.led(ctx, c)
	if err != nil {
		return 0, err
	}
	m := s.of(in)
	entry, isListed := s.listed[m.name]
	switch {
	case m == s.primary:
		if err := s.switchOver(ctx, nil); err != nil {
			return 0, err
		}
		return 3, nil
	case m.up && isListed && !entry.Tags.NoFailover && in.Reached == model.Served:
		return 2, model.Pendingf("its Patroni has yet to take the tag nofailover")
	case entry.Role == "sync_standby" && in.Reached == model.Served:
		return 1, model.Pendingf("it is still the synchronous replica")
	case s.config.Synchronous && len(s.standbys()) > 0 && !slices.ContainsFunc(s.standbys(), s.isSynchronous):
		return 1, model.Pendingf("no other replica is synchronous yet")
	}
	return 0, nil
}

// Undrain has nothing to do, since the tags go from its files once it serves.
func (*flavor) Undrain(context.Context, *model.Cluster, *model.InstanceInfo) error { return nil }

// Leave drops the slot of a member that has stopped. Patroni would make it anew while the store lists the member.
func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.led(ctx, c)
	if err != nil {
		return err
	}
	m := s.of(in)
	if _, isListed := s.listed[m.name]; isListed {
		return model.Pendingf("the store lists it for up to %s after its end", f.FailoverAfter)
	}
	db, err := f.enter(ctx, c, s.primary)
	if err != nil {
		return errors.New(plain(err))
	}
	defer db.close()
	if _, err := db.rows(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", m.slot()); err != nil {
		return model.Pendingf("cannot drop its slot: %s", plain(err))
	}
	return nil
}

// HasLeft is done when the primary knows nothing of the member.
func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.led(ctx, c)
	if err != nil {
		return err
	}
	m := s.of(in)
	_, isListed := s.listed[m.name]
	_, replicates := s.database.replicas[m.name]
	if isListed || replicates || s.database.slots[m.slot()] {
		return model.Pendingf("%s still has it as a member, a replica or a slot", s.primary.in.Name)
	}
	return nil
}

// Quiesce gives the cluster the settings of an update, and switches over if the member is still the primary.
func (f *flavor) Quiesce(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.survey(ctx, c)
	switch {
	case err != nil:
		return err
	case s.outage != "" && in.Mode == model.Failing:
		return nil // the restart may be what repairs it
	case s.outage != "":
		return model.Pendingf("%s", s.outage)
	}
	if in.Reason == model.ForUpdate && len(c.Members) > 1 {
		err = s.prepareRevision(ctx)
	} else if in.Reason == model.ForUpdate {
		err = s.configure(ctx)
	}
	switch {
	case err != nil:
		return err
	case s.primary.in.ID == in.ID && len(s.standbys()) > 0:
		return s.switchOver(ctx, nil)
	case s.primary.in.ID != in.ID && in.Reason == model.ForUpdate && s.database.young && s.of(in).up:
		return s.awaitReplay(ctx, s.of(in))
	}
	return nil
}

// Rejoin has nothing to do, since Patroni finds its role by itself.
func (*flavor) Rejoin(context.Context, *model.Cluster, *model.InstanceInfo) error { return nil }
