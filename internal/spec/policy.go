package spec

import (
	"cmp"
	"fmt"
	"time"

	"example.com/ebb/internal/core/model"
)

const defaultListLag = model.Duration(time.Minute)

// defaultGroup holds the defaults of a group without flavor, hooks or volumes.
func defaultGroup() groupDoc {
	return groupDoc{
		Update:   model.UpdatePolicy{MaxGrowth: model.Amount{N: 1}, ReadyFor: model.Duration(30 * time.Second), OnFailure: "halt"},
		Removal:  model.RemovalPolicy{StopTimeout: model.Duration(30 * time.Second), KeepData: model.Duration(7 * 24 * time.Hour)},
		Repair:   model.RepairPolicy{After: model.Duration(time.Minute), Brake: model.Amount{N: 25, Percent: true}},
		Deadline: model.Duration(10 * time.Minute),
		Poll:     model.Duration(10 * time.Second),
	}
}

// setPolicyDefaults makes removal more careful where the group has state to lose.
func (g *group) setPolicyDefaults() {
	s, written := g.spec, g.node.get("removal")
	if written.get("parallel") == nil && (s.Flavored() || s.HasRemovalHooks()) {
		s.Removal.Parallel = 1
	}
	if written.get("settleFor") == nil && (s.Flavored() || s.HasHook(model.OpSettled)) {
		s.Removal.SettleFor = cmp.Or(s.Traits.SettleFor, model.Duration(5*time.Second))
	}
	if written.get("stopTimeout") == nil && len(s.Volumes) > 0 {
		s.Removal.StopTimeout = model.Duration(5 * time.Minute)
	}
}

// setRepairDefaults turns repair off for a group with volumes, and for all the hosts under it.
func (all *groupSet) setRepairDefaults() {
	done := map[*group]bool{}
	for _, g := range all.list {
		if len(g.spec.Volumes) == 0 {
			continue
		}
		for ; g != nil && !done[g]; g = all.byName[g.spec.Hosts] {
			done[g] = true
			if g.node.get("repair").get("after") == nil {
				g.spec.Repair.After = model.Forever
			}
		}
	}
}

func (g *group) checkPolicies() {
	s := g.spec
	for _, span := range []struct {
		key      string
		value    model.Duration
		positive bool
	}{
		{"update.readyFor", s.Update.ReadyFor, false},
		{"removal.settleFor", s.Removal.SettleFor, false},
		{"removal.stopTimeout", s.Removal.StopTimeout, false},
		{"provider.listLag", s.ListLag, false},
		{"deadline", s.Deadline, true},
		{"startDeadline", s.StartDeadline, g.node.get("startDeadline") != nil},
		{"poll", s.Poll, true},
	} {
		switch {
		case span.value == model.Forever:
			g.refuse(span.key, span.key+" must have an end", "write a duration such as 30s, 5m or 7d")
		case span.value == 0 && span.positive:
			g.refuse(span.key, span.key+" must be longer than 0s", "write a duration such as 10s")
		}
	}
	if s.SSH != nil && s.SSH.Port > maxPort {
		g.refuse("ssh.port", fmt.Sprintf("%d is not a port", s.SSH.Port), "write a number up to 65535")
	}
}

// checkTimeout checks the time limit of a command or probe, where n says that one is written.
func (r *report) checkTimeout(n *node, key string, timeout model.Duration) {
	if n != nil && (timeout == 0 || timeout == model.Forever) {
		r.add(n.at, key, label(key)+" must be longer than 0s, and have an end", "write a duration such as 30s, or remove it")
	}
}
