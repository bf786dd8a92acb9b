package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// guard is the third stage. It decides nothing by itself, and can only hold a step back.
type guard struct{ *snapshot }

// moment is when the guard is asked.
type moment int

const (
	// choosing: before an instance is taken out of service. choosingExempt is for one that needs no
	// budget: it has never served, it is forced, or all of its cluster goes or stops with it.
	choosing moment = 1 << iota
	choosingExempt
	// committing: before the leave or the stop, which cannot be undone. Others may have died since.
	committing
	// stepping: before each step of an instance under way.
	stepping
	// emptied: before the guests of a host begin to go, and again before it is drained.
	emptied
	// givingUp: before a dead host is marked as one that never returns, and its guests with it.
	givingUp
	// stoppingVoter: before the stop of a member that leaves by stopping, whether or not it has served.
	stoppingVoter
	// removingStray: before a member without a record is taken out of its cluster. There is no instance.
	removingStray
)

// takedown is a step toward stopping or removing an instance.
type takedown struct {
	*member
	at moment
	// how is Replace for a removal, and Restart for a restart or a stop.
	how model.Strategy
	// free says that it fails by itself, so that taking it out costs nothing.
	free bool
}

// permit returns why a step may not be taken. No instance is drained, stopped or destroyed without
// it. The numbers are those of the guarantees.
func (g guard) permit(t takedown) *hold {
	rules := [...]struct {
		at    moment
		check func(guard, takedown) *hold
	}{
		{choosing | choosingExempt | stepping, guard.notHalted},                                 // 5
		{choosing | choosingExempt | removingStray, guard.allClaimed},                           // 10
		{choosing | choosingExempt, guard.hasSuccessor},                                         // 4
		{stepping, guard.notItself},                                                             // 4
		{choosing, guard.agreedTo},                                                              // 13
		{choosing | committing, guard.stateKnown},                                               // 7
		{choosing | committing, guard.dataSurvives},                                             // 1, 2
		{emptied, guard.hostedDataProven},                                                       // 2
		{choosing | committing, guard.withinBudget},                                             // 3, 13
		{stoppingVoter, guard.othersCanRemoveIt},                                                // 3
		{choosing, guard.noNewTrouble},                                                          // 14
		{choosing | choosingExempt, guard.snapshotTaken},                                        // 19
		{choosing | committing | stoppingVoter | removingStray | givingUp, guard.evidenceFresh}, // 1, 3, 7
		{removingStray, guard.voteCanBeSpared},                                                  // 3
	}
	for i := range rules {
		if rules[i].at&t.at != 0 {
			if h := rules[i].check(g, t); h != nil {
				return h
			}
		}
	}
	return nil
}

// permitDeletion reports whether a volume may take its next step toward deletion (2). No volume is
// deleted without it. g is the living group of its key, or nil.
func permitDeletion(v *model.Volume, g *Group, now time.Time) bool {
	if v.State == model.Deleting { // it has expired, or a person has ordered it
		return InUse(v, g) == ""
	}
	return v.Proof != "" && !v.Until.IsZero() && !v.Until.After(now) && Held(v, g) == ""
}

// notHalted lets only newcomers and forced instances go in a halted group. What is being undone goes on.
func (g guard) notHalted(t takedown) *hold {
	m := t.member
	if !g.frozen(m) {
		if t.at != stepping && !g.mayBegin(m) {
			return &hold{}
		}
		return nil
	}
	h := &hold{}
	if m.Phase == model.Draining || !m.alive() {
		h = g.atRest(m, model.WaitPerson, "an answer to the halt, held at "+string(m.Phase), resume("Try again"))
		h.Since = g.g.Halt.At
	}
	if try := m.busy(); try != nil && !slices.Contains([]model.Op{model.OpCreate, model.OpRevive, model.OpSync, model.OpUnsupervise}, try.Op) {
		h.cancel = try
	}
	return h
}

// mayBegin reports whether a halt or a pause lets the instance be chosen.
func (s *snapshot) mayBegin(m *member) bool {
	return !s.g.Suspended() || s.skipsBudget(m)
}

// frozen reports whether a halt holds the instance where it is.
func (g guard) frozen(m *member) bool {
	switch {
	case g.g.Halt == nil || m.Mode == model.Undo || m.Phase == model.Cleaning:
		return false
	case g.g.Life != model.Alive:
		return true
	}
	return (m.Phase == model.Draining || !m.alive()) && !g.skipsBudget(m)
}

// allClaimed holds a group while one of its instances runs as a service that is not yet ebb's.
func (g guard) allClaimed(takedown) *hold {
	if g.tally.unclaimed > 0 {
		return &hold{}
	}
	return nil
}

// agreedTo holds an instance whose removal nobody has agreed to.
func (g guard) agreedTo(t takedown) *hold {
	if t.how == model.Restart || g.g.Agreed.AllowsRemoving(t.Instance) || t.removeReason == model.ForDestroy || t.repairing() {
		return nil
	}
	return g.atRest(t.member, model.WaitConsent, "a person to agree to its removal, which was not in the plan",
		resume("See the new plan, and agree to it"), (*adviser).giveUp)
}

// stateKnown needs a listing that can be believed, and a cluster that can act.
func (g guard) stateKnown(t takedown) (h *hold) {
	switch m := t.member; {
	case g.facts.Err != "":
		h = g.blocked(m, model.WaitProvider, "the provider's listing", checkProvider).because(g.facts.Err)
	case m.fact.Presence == model.Missing && !m.fact.Dead && m.serving():
		h = g.blocked(m, model.WaitProvider, "the provider to list it again, or to keep leaving it out", checkProvider).extend(g.spec.ListLag.Std())
	case !g.view().Available && (t.how == model.Replace || !t.free):
		h = g.awaitCluster(m)
	}
	return g.watching(h)
}

// watching keeps the group under observation while a rule holds.
func (s *snapshot) watching(h *hold) *hold {
	if h == nil {
		return nil
	}
	return h.observe(s.pace(s.moved))
}

// dataSurvives holds a leaver that may have the last copy of some data.
func (g guard) dataSurvives(t takedown) (h *hold) {
	m, giveUpData := t.member, force("Give its data up")
	switch shared := g.spec.SharesData(); {
	case t.how == model.Restart:
	case shared && (g.spec.Flavored() || g.spec.Size > 1 || g.growsFirst()) && !g.hasSurvivor(m):
		if g.growthPostponed > 0 {
			return g.awaitGrowth(m)
		}
		h = g.blocked(m, model.WaitBudget, "another member to take over its data", say("Let the group grow first, or bring "+m.Name+" back.")).because(m.fact.Detail)
	case shared && t.free && g.tally.alive == 0:
		h = g.blocked(m, model.WaitBudget, "a healthy member, since its data may be all that is left", say("Bring a member back."), giveUpData).because(m.fact.Detail)
	case g.mayHoldOnlyCopy(m):
		what := "its return, since it died in mid-drain and may hold the only copy of some data"
		if g.spec.HasHook(model.OpSettled) {
			what = "its return, or for the settled hook to pass, since it may hold the only copy of some data"
		}
		h = g.blocked(m, model.WaitCluster, what, say("Bring "+m.Name+" back."), giveUpData).because(cmp.Or(g.view().Reason, m.fact.Detail))
	}
	return g.watching(h)
}

// hasSurvivor reports whether a member that has served stays behind, for now, when m goes.
func (g guard) hasSurvivor(m *member) bool {
	return g.anyMember(func(other *member) bool { return other != m && other.inCluster() && !other.draining() })
}

// mayHoldOnlyCopy reports whether a leaver that is down must stay, because a drain hook may take it
// for empty. The settled hook must vouch for its data after the drain. For one that died in
// mid-drain, and so is known to have had data left, it must do so before the drain too.
func (g guard) mayHoldOnlyCopy(m *member) bool {
	suspect := m.DiedDraining
	if m.draining() { // in any other mode it has been seen alive after this drain
		suspect = m.Mode == model.Down
	}
	switch {
	case !g.spec.DrainsByHook() || m.fact.Up || !suspect:
		return false
	case g.spec.HasHook(model.OpSettled):
		return !g.view().Settled
	}
	return m.DiedDraining
}

// hostedDataProven holds a host that would take with it data whose owner's departure is unproven.
func (g guard) hostedDataProven(t takedown) *hold {
	m := t.member
	var unproven []string
	for _, v := range g.in.Volumes.OnHost(m.ID) {
		if v.State == model.Retained && v.Proof != model.Confirmed && (v.Until.IsZero() || v.Until.After(g.now)) {
			unproven = append(unproven, fmt.Sprintf("%s of %s/%s", v.Name, v.Group, v.Owner))
		}
	}
	if len(unproven) == 0 || g.traitsOf(m).Borrowed || g.in.Group.losesData(m.Instance) || g.in.Group.lostForGood(m.Instance) {
		return nil
	}
	return g.atStep(m, model.WaitData, "").halt("holds data that was not moved elsewhere, and that would go with it").
		because(strings.Join(unproven[:min(len(unproven), 5)], ", ")).advise((*adviser).loseHostedData)
}

// withinBudget holds an instance in service while the group cannot do without it.
func (g guard) withinBudget(t takedown) (h *hold) {
	if t.free {
		return nil
	}
	m, view, left := t.member, g.view(), g.without(t.member)
	left.voters -= oneIf(t.how == model.Replace && !m.leavesByStopping(g.g))
	voters, working := g.votes(left)
	// A low minAlive accepts an outage that ends. One that a removal causes would not, and a host may not come
	// back before a newcomer on it has joined.
	mayLast := t.how == model.Replace && voters > 0 || left.coming > 0
	needsQuorum := g.spec.GuardsQuorum() || g.spec.Traits.Quorum && mayLast
	byShard := g.shardDecides(t)
	if byShard {
		h = g.shardSurvives(m)
	}
	switch floor, agreed := g.floor(t), g.g.Agreed; {
	case h != nil:
	case left.ready < floor:
		what := fmt.Sprintf("the budget: without it %d would be ready, and minAlive is %d", left.ready, floor)
		h = g.blocked(m, model.WaitBudget, what, (*adviser).budget).because(g.sickness())
	case needsQuorum && working < model.Quorum(voters):
		h = g.blocked(m, model.WaitBudget, "the budget: "+describeVotes(voters, working), (*adviser).budget).because(cmp.Or(g.sickness(), describeStrays(view.Strays, 1)))
	case agreed != nil && left.alive < agreed.Floor && left.alive+g.growthPostponed >= agreed.Floor:
		return g.awaitGrowth(m) // the plan's promise counts on that growth
	case agreed != nil && left.alive < agreed.Floor:
		what := fmt.Sprintf("the budget: without it %d would be healthy, and the plan promised %d", left.alive, agreed.Floor)
		h = g.blocked(m, model.WaitBudget, what, (*adviser).repairs, resume("Agree to fewer")).because(g.sickness())
	case m.serving() && !view.Settled && !byShard:
		h = g.blocked(m, model.WaitCluster, fullyReplicated, (*adviser).replication).because(view.Reason)
	}
	return g.watching(h)
}

// votes counts the cluster's voters, and those of them that work. A stray that works and is ordered
// out counts as gone.
func (g guard) votes(t tally) (voters, working int) {
	voters, working = t.voters, t.alive
	for _, stray := range g.view().Strays {
		if stray.Voter && !g.givesUpVote(stray) {
			voters, working = voters+1, working+oneIf(stray.Working)
		}
	}
	return voters, working
}

func (g guard) givesUpVote(s model.Stray) bool {
	return s.ID == g.g.RemoveMember && s.Voter && s.Working
}

// voteCanBeSpared holds a stray that works while the quorum needs it.
func (g guard) voteCanBeSpared(takedown) *hold {
	voters, working := g.votes(g.tally)
	if !g.spec.Traits.Quorum || !slices.ContainsFunc(g.view().Strays, g.givesUpVote) || working >= model.Quorum(voters) {
		return nil
	}
	h := g.atRest(nil, model.WaitBudget, "its steps under way to end, before it removes member "+g.g.RemoveMember, noneNeeded)
	if h.because(describeVotes(voters, working)); g.anyMember((*member).moving) {
		return h
	}
	return h.advise(resume("Go on without that")).halt("cannot remove member " + g.g.RemoveMember)
}

// othersCanRemoveIt holds a stop while the members that run on would be too few to remove the one that has stopped.
func (g guard) othersCanRemoveIt(t takedown) *hold {
	if t.fact.Dead && g.view().Available || t.fact.Tries.Since(model.OpHasLeft, t.StepAt).Done() {
		return nil // the cluster does without its vote already
	}
	var left tally
	for _, m := range g.members {
		stays := m != t.member && !g.forced(m) && (m.alive() || m.Step == model.GateVotes)
		runs := stays && m.fact.Up && (m.Phase != model.Restarting || m.restarted() && !m.fact.At.Before(m.StepAt))
		// A newcomer may have no vote yet, so it counts only where that is worse.
		if unsure := m.newcomer() && !m.fact.Member.Healthy; m.mayVote(g.g) && (!unsure || !runs) {
			left.voters, left.alive = left.voters+1, left.alive+oneIf(runs)
		}
	}
	voters, working := g.votes(left)
	if working >= model.Quorum(voters) {
		return nil
	}
	return g.blocked(t.member, model.WaitBudget, "the budget: "+describeVotes(voters, working), (*adviser).budget).because(g.sickness())
}

// floor returns minAlive for a step.
func (g guard) floor(t takedown) int {
	spec, shrink := g.spec, t.removeReason == model.ForShrink
	if g.growthPostponed > 0 { // minAlive goes by the size that the group has until then
		spec = new(*spec)
		spec.Size -= g.growthPostponed
	}
	switch {
	case g.g.Size() == 0, g.shardDecides(t):
		return 0
	case t.restartReason == model.ForMaintain && spec.Update.MinAlive == nil && !g.hasView && g.in.Group.hostsAny():
		return 0 // a host serves nothing by itself, and its guests have budgets of their own
	case t.how == model.Restart:
		return spec.Floor(false)
	case shrink && g.rolling():
		return spec.Floor(spec.Strategy() == model.Replace && g.growsFirst())
	}
	// An instance of another name can come before one whose name is dropped goes.
	renamed := len(spec.Names) > 0 && !slices.Contains(spec.Names, t.Name) && spec.MaxGrowth() > 0 && !spec.Traits.Exclusive && !spec.Traits.Borrowed
	return spec.Floor(shrink && (g.lacks() <= 0 || renamed) || g.growsFirst())
}

// growsFirst is the spec's GrowsFirst, given the hosts that there are.
func (g guard) growsFirst() bool {
	return g.spec.GrowsFirst() && (!g.spec.Traits.Exclusive || g.countPlaces((*member).alive) > g.spec.Size)
}

// noNewTrouble lets a change take no further instance while one that took it has not proved healthy,
// or while the cluster is down.
func (g guard) noNewTrouble(t takedown) (h *hold) {
	m, unproven, reason := t.member, g.tally.unproven, t.removeReason
	if t.how == model.Restart {
		reason = t.restartReason
	}
	if reason == model.ForUpdate {
		unproven = cmp.Or(unproven, g.tally.unprovenRevision)
	}
	switch {
	case !m.serving() || g.mayGoInTrouble(m):
	case unproven != nil && unproven != m:
		h = g.blocked(m, model.WaitHealth, unproven.Name+" to prove healthy after the change", awaited(unproven)).because(unproven.fact.Detail)
	case !g.facts.Began.IsZero() && !g.view().Available:
		h = g.awaitCluster(m)
	}
	return g.watching(h)
}

// evidenceFresh needs a recent observation and, for a removal, a recent yes from the cluster.
func (g guard) evidenceFresh(t takedown) (h *hold) {
	if t.at == choosing && t.how == model.Replace {
		h = g.clusterAgrees(t.member)
	}
	stale := g.stale()
	if stale == nil {
		return h
	}
	if h == nil {
		h = g.awaitObservation(t.member)
		h.onlyStale = true
	}
	return h.observeAs(stale)
}

func (s *snapshot) awaitObservation(m *member) *hold {
	return s.blocked(m, model.WaitProvider, newObservation, say("Check the provider and the health probes."))
}

// clusterAgrees asks the flavor and the hook. A yes holds only if no other leaver was chosen after it.
func (g guard) clusterAgrees(m *member) *hold {
	if !g.spec.Takes(model.OpCanLeave, m.Instance) {
		return nil
	}
	// The cluster must be able to spare those on their way out, and those that nothing will replace.
	var going []*model.Instance
	since, unreplaced := model.Latest(g.g.Edited, g.tally.lastMove), m.removeReason == model.ForShrink && g.lacks() <= 0 || m.removeReason == model.ForDestroy
	for _, other := range g.members {
		if other.Phase == model.Draining {
			since = model.Latest(since, other.Since)
		}
		if other == m || other.draining() || other.Phase == model.Leaving || other.Phase == model.Stopping || unreplaced && other.removeReason == m.removeReason {
			going = append(going, other.Instance)
		}
	}
	try := m.fact.Tries.Since(model.OpCanLeave, since)
	if try.Done() && g.now.Sub(try.Ended) <= facts.RecentFor+g.facts.Ended.Sub(g.facts.Began) {
		return nil
	}
	h := g.blocked(m, model.WaitCluster, "the cluster to agree that it can leave", (*adviser).cannotLeave, (*adviser).giveUp).attempts(try)
	if m.busy() != nil {
		return h
	}
	return g.attempt(h, try, model.Call{Op: model.OpCanLeave, Leavers: going, Reason: m.removeReason})
}
