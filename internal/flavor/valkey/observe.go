package valkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// fullWithin is how close to its maxmemory a node must be to refuse a new client's writes.
const fullWithin = 64 << 10

// Observe asks every node how it sees the cluster, each over a new connection.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	return f.TLS.Observe(ctx, c, f.observe)
}

func (f *flavor) observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	s, err := f.surveyAll(ctx, c)
	if err != nil {
		return model.ClusterView{}, err
	}
	defer s.close()
	view := model.ClusterView{Members: map[string]model.MemberView{}}
	resting := true
	for _, n := range s.nodes {
		detail := s.fault(n)
		view.Members[n.in.ID] = model.MemberView{
			Up: n.up, Healthy: detail == "", Dependent: detail != "" && s.dependent(n), Unknown: n.doubt != nil,
			Leader: s.leads(n), Shard: s.shardOf(n), Keep: s.keep(n), Version: cmp.Or(n.info["valkey_version"], n.info["redis_version"]), Detail: detail,
		}
		resting = resting && n.in.Phase == model.Serving
	}
	if c.ID == "" {
		return kit.Unfounded(view, "cluster"), nil
	}
	view.Warnings, view.Strays = s.warnings(), s.describeStrays()
	if view.Reason = s.outage(); view.Reason != "" {
		view.Remedies = s.remedies(c, view.Reason)
		return view, nil
	}
	view.Available, view.Problems = true, s.problems(c)
	view.Reason = s.unsettled(f.Replicas)
	view.Settled, view.Remedies = view.Reason == "", s.remedies(c, view.Reason)
	if resting && view.Settled {
		view.Problems = append(view.Problems, s.unlistedShards(ctx)...)
	}
	if resting && len(s.doubted(errLogin)) == 0 {
		if next := s.next(f.restingGoal(c, s)); next != nil && !next.blocked {
			if view.Chore = next.what; next.do == nil {
				view.Chore = "catch up (" + next.what + ")"
			}
		}
	}
	return view, nil
}

// remedies returns those for the reason of a view.
func (s *survey) remedies(c *model.Cluster, reason string) (remedies model.Remedies) {
	if reason == "" {
		return nil
	}
	for _, n := range s.nodes {
		if n.doubt != nil && n.doubt.Error() == reason {
			return s.doubtRemedies(c, n)
		}
	}
	strays := s.strays()
	for _, id := range slices.Sorted(maps.Keys(strays)) {
		if e := strays[id]; e.slots.count() > 0 {
			remedies = append(remedies, model.Advice(fmt.Sprintf("Node %.8s has slots: %s.", id, s.strayRemedy(e))))
		}
	}
	for _, n := range s.owners() {
		if !n.up && n.doubt == nil && n.in.Phase == model.Serving && len(s.followers(n)) == 0 && len(s.owners()) > 1 {
			remedies = append(remedies, model.Advice("Bring "+n.in.Name+" back."),
				model.Ebb("If its data is lost, give its slots to the others", "remove", n.in.Path(), "--force"))
		}
	}
	lost := s.where(func(n *node) bool { return n.owns() && !n.up && n.doubt == nil && len(s.successors(n)) == 0 })
	if len(lost) > 0 && len(lost) < len(s.owners()) && c.Spec.HasSnapshots {
		remedies = append(remedies, model.Ebb("If the shard of "+lost[0].in.Name+" is lost for good, get its keys from the newest snapshot", "recover", string(c.Group)))
	}
	return remedies
}

func (s *survey) doubtRemedies(c *model.Cluster, n *node) model.Remedies {
	switch {
	case errors.Is(n.doubt, errLogin) && s.access.Auth == nil:
		return model.Remedies{model.Advice("Add flavor.auth with the password that the nodes have to the spec, and apply it.")}
	case errors.Is(n.doubt, errLogin) && s.access.Auth.Auto && !c.PasswordChanged:
		return append(s.access.Auth.Remedies(c, "ACL SETUSER and CONFIG SET masterauth on each node"),
			model.Ebb("Or, if the nodes keep their data on disk, restart them together", "restart", string(c.Group), "--all-at-once"))
	case errors.Is(n.doubt, errLogin):
		return s.access.Auth.Remedies(c, "ACL SETUSER and CONFIG SET masterauth on each node")
	case errors.Is(n.doubt, errTLS) && s.access.TLS != nil:
		return s.access.TLS.Remedies(c, n.doubt.Error(), nil, false)
	case errors.Is(n.doubt, errBusy):
		return model.Remedies{model.Advice("End the script or the connections that keep " + n.in.Name + " busy.")}
	}
	return model.Remedies{model.Advice("Look for load on the machine of " + n.in.Name + ", a slow command, or a process that is frozen.")}
}

// problems lists the nodes that turn a new client away, or refuse its writes.
func (s *survey) problems(c *model.Cluster) (problems []model.Problem) {
	for _, n := range s.nodes {
		report := func(reason string, remedies ...model.Remedy) {
			problems = append(problems, model.Problem{Reason: n.in.Name + " refuses writes: " + reason, Remedies: remedies})
		}
		limit, policy := n.info.number("maxmemory"), n.info["maxmemory_policy"]
		_, expiring := n.info.keys()
		savesFail := n.info["rdb_last_bgsave_status"] == "err" && n.settings["save"] != "" && n.settings["stop-writes-on-bgsave-error"] == "yes"
		switch wanted := info(n.settings).number("min-replicas-to-write"); {
		case n.doubt != nil && !errors.Is(n.doubt, errSlow):
			problems = append(problems, model.Problem{Reason: n.doubt.Error(), Remedies: s.doubtRemedies(c, n)})
		case !n.up || !n.owns():
		case limit > 0 && n.info.memory()+fullWithin > limit && (policy == "noeviction" || strings.HasPrefix(policy, "volatile") && expiring == 0):
			report(fmt.Sprintf("it has reached its maxmemory of %s, and the policy %s frees nothing (OOM)", mebibytes(limit), policy),
				model.Advice("Delete keys, or raise maxmemory."), addShard(c))
		case savesFail || n.info["aof_enabled"] == "1" && n.info["aof_last_write_status"] == "err":
			report("it cannot write its data to disk (MISCONF)",
				model.Advice("Make room on its volume, or fix the permissions."), model.Ebb("See the error", "logs", n.in.Path()))
		case n.info["min_slaves_good_slaves"] != "" && n.info.number("min_slaves_good_slaves") < wanted:
			report(fmt.Sprintf("it has fewer than the %s of min-replicas-to-write (NOREPLICAS)", model.Count(int(wanted), "replica")),
				model.Advice("Bring its replicas back, or lower min-replicas-to-write."))
		}
	}
	return problems
}

func addShard(c *model.Cluster) model.Remedy {
	if c.Spec.NextSize == 0 {
		return model.Advice("Or add a shard.")
	}
	return model.Ebb("Add a shard", "scale", string(c.Group), strconv.Itoa(c.Spec.NextSize))
}

// warnings lists what a crash would lose, and what a failover would.
func (s *survey) warnings() (warnings []string) {
	warn := func(match func(*node) bool, text string) {
		var names []string
		for _, n := range s.where(func(n *node) bool { return n.table != nil && n.in.Phase == model.Serving && match(n) }) {
			names = append(names, n.in.Name)
		}
		if len(names) > 3 {
			names = append(names[:3], fmt.Sprintf("and %d more", len(names)-3))
		}
		if len(names) > 0 {
			warnings = append(warnings, fmt.Sprintf(text, strings.Join(names, ", ")))
		}
	}
	keepsNothing := func(n *node) bool {
		return n.info["aof_enabled"] == "0" && n.settings != nil && n.settings["save"] == ""
	}
	warn(keepsNothing, "nothing is kept on disk by %s, so a crash loses every key that no running replica has. Set `appendonly yes`")
	warn(func(n *node) bool { return n.info["aof_enabled"] == "0" && !keepsNothing(n) },
		"appendonly is off on %s, so nothing written since the last snapshot is kept on disk, and a crash loses what no running replica has. Set `appendonly yes`")
	accounts := map[string]bool{}
	for _, n := range s.witnesses() {
		for _, name := range n.accounts {
			accounts[name] = true
		}
	}
	warn(func(n *node) bool { return n.accounts != nil && len(n.accounts) < len(accounts) },
		"an account that other nodes have is missing on %s. Compare their ACL USERS, and declare accounts with `user` or in an aclfile")
	return warnings
}
