package etcd

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/ebb/internal/core/model"
)

const (
	// nearQuota is the percentage of its quota from which a database is a risk.
	nearQuota = 80
	// leastGain is the free space below which defragmenting does not pay, unless the quota is near.
	leastGain = 100 << 20
)

// chore is the next piece of upkeep.
type chore struct {
	what string
	kind model.ChoreKind
	do   func(context.Context) error
}

// quota returns the most bytes that a member's database may have. etcd tells it from 3.6 on.
func (s *survey) quota(p *probe) int64 {
	if told := p.status.GetDbSizeQuota(); told > 0 {
		return told
	}
	return optionsIn(s.c.Spec).quota()
}

func (s *survey) nearsQuota(p *probe, size int64) bool { return size >= s.quota(p)/100*nearQuota }

// pays reports whether defragmenting would halve a large database, or free a tenth of a quota that is near. etcd counts
// pages as free only at a later write, so one that takes no writes is tried once after each full compaction.
func (s *survey) pays(p *probe) bool {
	size, used := p.status.DbSize, p.status.DbSizeInUse
	if p.compacted && s.nearsQuota(p, size) && !p.client.session.defragmentedAt(p.in.ID, p.revision) {
		return true
	}
	return size-used >= max(used, leastGain) && len(s.probes) >= 3 || s.nearsQuota(p, size) && size-used >= s.quota(p)/10
}

func (s *survey) spaceAlarms() []alarm {
	return slices.DeleteFunc(s.alarms(), func(a alarm) bool { return a.kind != pb.AlarmType_NOSPACE.String() })
}

// nextChore returns nil unless all members serve. One that is being defragmented answers nobody, so it is
// one at a time, and never the leader of others.
func (s *survey) nextChore() *chore {
	if s.f.Auth != nil && s.witness.open {
		return &chore{"turn authentication on", model.ChoreSettings, s.witness.client.enableAuth}
	}
	if len(s.strays) > 0 || s.unsettled() != "" || slices.ContainsFunc(s.probes, func(p *probe) bool { return s.fault(p) != "" || p.in.Phase != model.Serving }) {
		return nil
	}
	due := slices.DeleteFunc(slices.Clone(s.probes), func(p *probe) bool { return !s.pays(p) })
	if i := slices.IndexFunc(due, func(p *probe) bool { return !p.leads() }); i >= 0 {
		return s.defragment(due[i])
	}
	if len(due) > 0 {
		return s.defragment(due[0])
	}
	if len(s.spaceAlarms()) > 0 && !slices.ContainsFunc(s.probes, func(p *probe) bool { return s.nearsQuota(p, p.status.DbSize) }) {
		return &chore{"clear the alarm NOSPACE", model.ChoreNeeded, s.disarm}
	}
	return nil
}

// defragment waits for a window, unless a member is about to refuse writes.
func (s *survey) defragment(p *probe) *chore {
	kind := model.ChoreUpkeep
	if slices.ContainsFunc(s.probes, func(p *probe) bool { return s.nearsQuota(p, p.status.DbSize) }) {
		kind = model.ChoreNeeded
	}
	return &chore{"defragment " + p.in.Name, kind, func(ctx context.Context) error {
		if p.leads() && len(s.probes) > 1 {
			if err := s.depose(ctx, s.c, p, nil); err != nil {
				return err
			}
			return model.Pendingf("leadership is moving off %s", p.in.Name)
		}
		own := newSession() // an observation drops the shared connection of a member that does not answer
		defer own.closeAll()
		cl, err := s.f.clientOver(own, s.c, p.in)
		if err != nil {
			return err
		}
		if _, err := pb.NewMaintenanceClient(cl).Defragment(ctx, &pb.DefragmentRequest{}); err != nil {
			return fmt.Errorf("cannot defragment %s: %s", p.in.Name, plain(err))
		}
		if p.compacted {
			cl.session.setDefragmented(p.in.ID, p.revision)
		}
		return nil
	}}
}

func (s *survey) disarm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	maintenance := pb.NewMaintenanceClient(s.witness.client)
	raised, err := maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	for _, a := range raised.GetAlarms() {
		if err == nil && a.Alarm == pb.AlarmType_NOSPACE {
			_, err = maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: a.MemberID, Alarm: a.Alarm})
		}
	}
	if err != nil {
		return changeError("clear the alarm", err)
	}
	return nil
}

// quotaWarnings names the fullest member, if that is near its quota and has yet to reach it.
func (s *survey) quotaWarnings() []string {
	var fullest *probe
	for _, p := range s.probes {
		if p.status != nil && s.nearsQuota(p, p.status.DbSize) && (fullest == nil || p.status.DbSize > fullest.status.DbSize) {
			fullest = p
		}
	}
	if fullest == nil || len(s.spaceAlarms()) > 0 {
		return nil
	}
	advice := "Delete keys, or raise ETCD_QUOTA_BACKEND_BYTES"
	if s.f.History == 0 {
		advice = "Set `history: 1h` in its flavor to drop old values, delete keys, or raise ETCD_QUOTA_BACKEND_BYTES"
	}
	return []string{fmt.Sprintf("the database of %s has %d%% of its quota of %d MiB, at which etcd takes no more writes. %s",
		fullest.in.Name, 100*fullest.status.DbSize/s.quota(fullest), s.quota(fullest)>>20, advice)}
}
