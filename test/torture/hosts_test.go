//go:build real && linux

package torture

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/testbed"
)

// hostMove does something to the hosts of a setup with supervisors.
func (r *rig) hostMove() {
	member := r.member()
	host := stack + "/machines/" + member.Host
	switch roll := r.choices.IntN(12); {
	case roll < 2:
		if _, stored := r.change("maintain", host); stored && chance(r.choices, 0.5) {
			r.heal = append(r.heal, func() { r.change("maintain", host, "--done") }) // or else by the printed remedy
		}
	case roll < 4:
		r.change("maintain", pick(r.targets, host, host, stack+"/machines"), "--", "systemctl", "reboot")
	case roll < 5:
		r.change("cordon", host)
		r.heal = append(r.heal, func() { r.change("uncordon", host) })
	case roll < 6:
		r.change("replace", group+"/"+member.Name, "--to", pick(r.targets, r.hosts...).Address)
	case roll < 8 && (r.isEtcd() || r.durable):
		r.cutPower(r.hostOf(member))
	case r.busy:
		r.killController()
	case r.isEtcd() || r.durable:
		r.alone(func() { r.cutPower(r.hosts...) })
	case r.replicas > 0:
		r.alone(func() { r.kill(member) })
	}
}

// cutPower switches hosts off, and on again after a moment.
func (r *rig) cutPower(hosts ...*testbed.SSHHost) {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h *testbed.SSHHost) bool { return h == nil })
	var all sync.WaitGroup
	for _, h := range hosts {
		r.note("cut the power of %s", h.Address)
		r.harmed += 1 + len(r.db.Instances)/hostCount
		all.Go(h.PowerOff)
	}
	all.Wait()
	time.Sleep(time.Duration(r.targets.IntN(3000)) * time.Millisecond)
	for _, h := range hosts {
		h.PowerOn(r.T)
	}
}

// alone has a settled cluster meet a fault with no controller, and demands that all of it comes back.
func (r *rig) alone(fault func()) {
	r.plain("shutdown")
	r.unattended = true
	fault()
	for limit := time.Now().Add(workLimit); len(r.running()) < len(r.db.Instances) || r.usable() != nil; time.Sleep(lookPace) {
		if time.Now().After(limit) {
			r.fail(noWayOut, "with no controller, %d of %d servers run: %v", len(r.running()), len(r.db.Instances), r.usable())
		}
	}
	var missing []string
	if err := r.patiently(func(ctx context.Context) (err error) {
		missing, _, err = r.writer.missing(ctx, r.endpoints())
		return err
	}); err != nil || len(missing) > 0 {
		r.fail(dataLost, "with no controller, %d acknowledged writes do not read back: %v", len(missing), err)
	}
	r.unattended = false
	r.recover()
}

// whyHosts returns what the hosts wait for, if they are at rest and have not settled.
func (r *rig) whyHosts() string {
	if state := r.hostsState(); state == model.Settled || state == model.Working {
		return ""
	}
	return r.user.Try("why", stack+"/machines").Stdout
}

func (r *rig) hostsAtWork() bool { return r.hostsState() == model.Working }

func (r *rig) hostsState() model.State {
	var status api.Status
	if !r.supervised || json.Unmarshal([]byte(r.user.Try("status", stack+"/machines", "-o", "json").Stdout), &status) != nil || len(status.Stacks) == 0 {
		return model.Settled
	}
	return status.Stacks[0].Groups[0].State
}
