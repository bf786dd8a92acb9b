package sim

import (
	"fmt"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// Risk is something in a spec that ebb would obey, and that its author may not want.
type Risk struct {
	Group string   `json:"group,omitempty"`
	Kind  RiskKind `json:"kind"`
	Text  string   `json:"text"`
}

// RiskKind says what is at stake.
type RiskKind string

// The kinds of risk.
const (
	DataLoss RiskKind = "data"
	Outage   RiskKind = "outage"
	Stall    RiskKind = "stall"
)

// policyRisks lists the policies that let ebb lose data or service while keeping every guarantee.
func policyRisks(stack *model.StackSpec) []Risk {
	risks := []Risk{}
	for _, name := range sortedKeys(stack.Groups) {
		g := stack.Groups[name]
		add := func(applies bool, kind RiskKind, format string, args ...any) {
			if applies && g.Size > 0 {
				risks = append(risks, Risk{Group: name, Kind: kind, Text: fmt.Sprintf(format, args...)})
			}
		}
		keep, stateful := g.Removal.KeepData, len(g.Volumes) > 0
		unmoved := stateful && !g.VouchesForData()
		add(unmoved && keep != model.Forever, DataLoss,
			"Nothing moves a leaver's data or says that it is replicated, and its volumes are deleted after %s. Add a drain or settled hook, or set removal.keepData: forever.", keep)
		add(unmoved && g.Strategy() == model.Replace, DataLoss,
			"An update replaces each instance with one whose volumes are empty. Set update.strategy: restart to keep them.")
		add(unmoved && g.Repair.After != model.Forever, DataLoss,
			"An instance that is unhealthy for %s is replaced, unasked, with one whose volumes are empty. Set repair.after: never.", g.Repair.After)
		add(stateful && !unmoved && keep == 0, DataLoss,
			"With removal.keepData 0s, a leaver's volumes are deleted as soon as the group has settled, so a wrong answer from the cluster cannot be made good.")
		add(g.HasHook(model.OpLeave) && !g.Does(model.OpHasLeft), DataLoss,
			"Nothing confirms a leave, so a leaver is stopped as soon as the leave hook returns. Add a hasLeft hook.")
		add(g.HasHook(model.OpDrain) && !g.Does(model.OpUndrain), Outage,
			"Nothing undoes a drain, so after a halt or a rollback the instance counts as serving and stays drained. Add an undrain hook.")
		add(stateful && g.HasHook(model.OpDrain) && g.Health == nil && !g.Flavored(), DataLoss,
			"Without a health probe, ebb cannot tell a leaver that hangs from one that is drained. Add `health`.")
		add(g.Traits.Quorum && !g.GuardsQuorum(), Outage,
			"update.minAlive is %d, which is below the quorum of %d, so a change may stop the cluster.", g.Floor(false), model.Quorum(g.Size))
		add(!g.Traits.Quorum && g.Floor(false) == 0, Outage, "update.minAlive is 0, so a change may leave nothing in service.")
		add(g.Traits.Quorum && g.Size < 3, Outage, "With %s, the loss of any one loses the quorum. Three survive that.", model.Count(g.Size, "member"))
	}
	return risks
}

// placementRisks lists the clusters that the loss of one host would stop.
func placementRisks(s *sim) []Risk {
	var risks []Risk
	for _, key := range s.store.Keys() {
		spec := s.store.Groups[key].Spec
		if !spec.Traits.Quorum || spec.Size < 3 {
			continue
		}
		var worst *world.Node
		held := map[*world.Node]int{}
		for _, in := range s.store.Of(key) {
			for n := s.world.Node(in.ID); n != nil && n.Host != nil; n = n.Host {
				if held[n.Host]++; held[n.Host] > held[worst] {
					worst = n.Host
				}
			}
		}
		if spec.Size-held[worst] < model.Quorum(spec.Size) {
			text := fmt.Sprintf("%d of its %d members run on %s, so the loss of that host loses the quorum. Add hosts.", held[worst], spec.Size, worst.Name)
			risks = append(risks, Risk{Group: key.Name(), Kind: Outage, Text: text})
		}
	}
	return risks
}
