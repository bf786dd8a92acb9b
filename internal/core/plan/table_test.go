package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// row is one state of a group, and what the next pass must begin.
type row struct {
	name string
	// members has a word for each serving instance, db-1 first. Traits are joined by +: ok, dead,
	// unready, unseen, dependent (unhealthy for want of quorum), old, leader, remove, replace, restart, stop.
	members string
	size    int
	adjust  []func(*state)
	// begins lists what the pass begins, and waits a part of why it begins no more.
	begins, waits string
}

// state is what a row comes to.
type state struct {
	group *model.Group
	spec  *model.GroupSpec
	view  model.ClusterView
}

func quorum(s *state) { s.spec.Flavor.Type, s.spec.Traits.Quorum = "raft", true }

func byRestart(s *state) { s.spec.Update.Strategy = model.Restart }

func cannotStart(s *state) { s.spec.Traits.RunsUnits, s.spec.Traits.CanStart = false, false }

func noQuorum(s *state) { s.view.Available, s.view.Settled = false, false }

func repairing(s *state) { s.spec.Repair.After = model.Duration(time.Second) }

func minAlive(n int) func(*state) {
	return func(s *state) { s.spec.Update.MinAlive = &model.Amount{N: n} }
}

func maxGrowth(n int) func(*state) {
	return func(s *state) { s.spec.Update.MaxGrowth = model.Amount{N: n} }
}

func stray(working bool) func(*state) {
	return func(s *state) {
		s.view.Strays = append(s.view.Strays, model.Stray{ID: "x", Voter: true, Working: working})
	}
}

func agreed(floor int, removes ...int) func(*state) {
	return func(s *state) {
		s.group.Agreed = &model.Agreement{Floor: floor, Remove: model.NumbersOf(removes...), Numbered: s.group.Numbered}
	}
}

func with(adjust ...func(*state)) []func(*state) { return adjust }

func TestClassification(t *testing.T) {
	tryRows(t, []row{
		{"a whole group is left alone", "ok ok ok", 3, nil, "", ""},
		{"a group that lacks two grows", "ok", 3, nil, "db-2 creating, db-3 creating", ""},
		{"the newest goes first", "ok ok ok", 2, nil, "db-3 shrink", ""},
		{"the dead go before the unready", "dead unready ok ok ok", 4, with(cannotStart, minAlive(3)), "db-1 shrink", ""},
		{"the unready go before the outdated", "unready old ok ok", 3, with(byRestart), "db-1 shrink", ""},
		{"the outdated go before the sound", "old ok ok", 2, nil, "db-1 shrink", ""},
		{"the leader goes last", "ok ok ok leader", 3, with(quorum), "db-3 shrink", ""},
		{"a named one goes whatever its rank", "remove ok ok", 2, nil, "db-1 shrink", ""},
		{"a leaver is not updated first", "old old old", 2, with(byRestart), "db-3 shrink", ""},
		{"a replacement comes before the old one goes", "replace ok ok", 3, nil, "db-4 creating", "minAlive is 3"},
		{"the outdated are restarted in place", "old ok ok", 3, with(byRestart), "db-1 restarting for update", ""},
		{"the leader is restarted last", "old old old+leader", 3, with(byRestart, quorum), "db-2 restarting for update", ""},
		{"one is restarted on request", "ok restart ok", 3, nil, "db-2 restarting for restart", ""},
		{"a lost one stays without repair.after", "unready ok ok", 3, nil, "", ""},
		{"a lost one is repaired", "unready ok ok ok", 4, with(repairing), "db-1 repair, db-5 creating", ""},
		{"one that cannot be seen is not lost", "unseen ok ok ok", 4, with(repairing), "", ""},
		{"a wide loss stops repair", "unready unready ok ok", 4, with(repairing), "", ""},
		{"want of quorum is not a loss of a member", "dependent ok ok", 3, with(repairing, quorum), "", ""},
		{"size 0 takes all", "ok ok", 0, nil, "db-1 destroy, db-2 destroy", ""},
	})
}

func TestBudget(t *testing.T) {
	tryRows(t, []row{
		{"restarts go one at a time", "old old old", 3, with(byRestart), "db-3 restarting for update", "minAlive is 2"},
		{"minAlive lets more go", "old old old", 3, with(byRestart, minAlive(1)), "db-2 restarting for update, db-3 restarting for update", "minAlive is 1"},
		{"an unready one has spent the budget", "old old unready", 3, with(byRestart), "", "minAlive is 2"},
		{"an unseen one has spent the budget", "old old unseen", 3, with(byRestart), "", "minAlive is 2"},
		{"one that fails by itself is free", "old old old+unready", 3, with(byRestart), "db-3 restarting for update", "minAlive is 2"},
		{"those that lack quorum are not free", "old+dependent old+dependent old+dependent", 3, with(byRestart, quorum, noQuorum), "", "available"},
		{"nothing leaves without quorum", "dependent dependent unready", 2, with(quorum, noQuorum), "", "available"},
		{"maxGrowth bounds the newcomers", "old old old", 3, with(maxGrowth(2)), "db-4 creating, db-5 creating", "minAlive is 3"},
		{"without growth the old one goes first", "old old old", 3, with(maxGrowth(0)), "db-3 update", "minAlive is 2"},
		{"a shrink keeps the new size healthy", "ok ok ok unseen", 3, with(agreed(3, 3)), "", "minAlive is 3"},
		{"a stop does not take the budget of a leaver", "stop ok remove", 2, nil, "db-3 shrink", ""},
		{"a stray that is down counts against quorum", "old old old", 3, with(byRestart, quorum, stray(false)), "", "2 of 4 members"},
		{"a stray that works counts toward quorum", "old old old", 3, with(byRestart, quorum, stray(true)), "db-3 restarting for update", ""},
		{"minAlive can accept an outage", "old old", 2, with(byRestart, quorum, minAlive(1)), "db-2 restarting for update", ""},
		{"two members cannot spare one", "old old", 2, with(byRestart, quorum), "", "not a quorum"},
		{"a replica that lags holds a restart", "old old old", 3, with(byRestart, quorum, func(s *state) { s.view.Settled = false }), "", "fully replicated"},
		{"the plan's floor holds above minAlive", "old old old", 3, with(byRestart, minAlive(1), agreed(3)), "", "the plan promised 3"},
		{"the plan's leaver goes", "ok ok ok", 2, with(agreed(2, 1)), "db-1 shrink", ""},
		{"one that the plan does not name stays", "ok ok ok", 2, with(agreed(2)), "", "not in the plan"},
		{"the last copy stays", "unready+replace", 1, with(quorum), "db-2 creating", "take over its data"},
	})
}

func TestAStrayThatWorksIsRemovedOnlyIfTheQuorumCanSpareIt(t *testing.T) {
	for name, c := range map[string]struct {
		members            string
		working, restarts  bool
		removes, haltsThen bool
	}{
		"all are healthy":              {members: "ok ok", working: true, removes: true},
		"an instance is down":          {members: "ok unready", working: true, haltsThen: true},
		"an instance is about to stop": {members: "ok ok", working: true, restarts: true},
		"the stray is down":            {members: "ok ok unready", removes: true},
	} {
		in := row{members: c.members, size: len(strings.Fields(c.members)), adjust: with(quorum, stray(c.working))}.input()
		if in.Group.Group.RemoveMember = "x"; c.restarts {
			first := in.Group.Instances[0]
			first.Phase, first.Step, first.StepAt, first.Asked = model.Restarting, model.OpStop, in.Now, model.ForRestart
			first.Exit = model.Exit{Reason: model.ForRestart, Mode: model.Graceful}
		}
		out := Plan(in)
		removes := slices.ContainsFunc(out.Calls, func(c model.Call) bool { return c.Op == model.OpRemoveStray })
		if halted := out.Roster.Group.Halt != nil; removes != c.removes || halted != c.haltsThen {
			t.Errorf("%s: removes %v, halted %v: %+v", name, removes, halted, out.Status.Waits)
		}
	}
}

func TestNothingIsChosenOnAViewFromBeforeAForcedLeave(t *testing.T) {
	in := row{members: "dead restart ok ok", size: 3, adjust: with(quorum)}.input()
	forced := in.Group.Instances[0]
	forced.Phase, forced.Forced, forced.Since, forced.StepAt = model.Destroying, true, in.Now.Add(time.Millisecond), in.Now
	in.Now = forced.Since
	if got := begun(Plan(in)); strings.Contains(got, "db-2") {
		t.Errorf("it begins %q", got)
	}
}

func TestAStoppedInstanceThatRunsIsStoppedBeforeItsUpdate(t *testing.T) {
	for members, want := range map[string]model.Op{"old+dead ok ok": model.OpStart, "old ok ok": model.OpStop} {
		in := row{members: members, size: 3, adjust: with(byRestart)}.input()
		in.Group.Instances[0].Phase = model.Stopped
		if calls := Plan(in).Calls; !slices.ContainsFunc(calls, func(c model.Call) bool { return c.Op == want }) {
			t.Errorf("%s: got %+v", members, calls)
		}
	}
}

func TestAnIllegalMoveIsNeverMade(t *testing.T) {
	for _, from := range []model.Instance{{Phase: model.Serving}, {Phase: model.Draining, Exit: model.Exit{Mode: model.Undo}}} {
		p := newPass(row{members: "ok", size: 1}.input())
		m := p.members[0]
		m.Phase, m.Mode = from.Phase, from.Mode
		func() {
			defer func() {
				if recover() == nil || m.Phase != from.Phase {
					t.Errorf("it went from %s to %s", from.Phase, m.Phase)
				}
			}()
			p.move(m, model.Leaving)
		}()
	}
}

func TestAStepThatConcernsOneInstanceObservesOnlyThat(t *testing.T) {
	for name, c := range map[string]struct {
		members string
		adjust  []func(*state)
		only    int
	}{
		"one of five":                  {"unready ok ok ok ok", nil, 1},
		"half of them":                 {"unready unready ok ok", nil, 0},
		"a flavor judges all together": {"unready ok ok ok ok", with(quorum), 0},
	} {
		in := row{members: c.members, size: len(strings.Fields(c.members)), adjust: c.adjust}.input()
		in.Now = in.Now.Add(30 * time.Second)
		if calls := Plan(in).Calls; len(calls) != 1 || calls[0].Op != model.OpObserve || len(calls[0].Only) != c.only {
			t.Errorf("%s: got %+v", name, calls)
		}
	}
}

func tryRows(t *testing.T, rows []row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			out := Plan(r.input())
			if got := begun(out); got != r.begins {
				t.Errorf("it begins %q, and not %q; it waits for %+v", got, r.begins, out.Status.Waits)
			}
			if r.waits != "" && !slices.ContainsFunc(out.Status.Waits, func(w model.Wait) bool { return strings.Contains(w.For, r.waits) }) {
				t.Errorf("no wait says %q: %+v", r.waits, out.Status.Waits)
			}
		})
	}
}

func (r row) input() Input {
	began, words := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), strings.Fields(r.members)
	now, minute := began.Add(time.Minute), model.Duration(time.Minute)
	spec := &model.GroupSpec{
		Size: r.size, Revision: "new", Health: &model.HealthSpec{TCP: "1"}, Deadline: 10 * minute, Poll: minute,
		Traits: model.Traits{Exact: true, RunsUnits: true, CanStop: true, CanStart: true},
		Update: model.UpdatePolicy{Strategy: model.Replace, MaxGrowth: model.Amount{N: 1}},
		Repair: model.RepairPolicy{After: model.Forever, Brake: model.Amount{N: 25, Percent: true}},
	}
	s := &state{spec: spec, view: model.ClusterView{Available: true, Settled: true, Members: map[string]model.MemberView{}}}
	s.group = &model.Group{ID: "group", Key: "shop/db", Life: model.Alive, Spec: spec, Numbered: len(words), Edited: began, Rollout: model.Rollout{Prepared: true}}
	for _, adjust := range r.adjust {
		adjust(s)
	}
	good := *spec
	good.Size, s.group.Good = len(words), &good
	g := &Group{Roster: model.Roster{Group: s.group}, Facts: facts.New()}
	obs := &model.Observation{View: s.view, Probes: map[string]model.Probe{}}
	for i, word := range words {
		in := &model.Instance{
			ID: fmt.Sprint("id-", i+1), Group: s.group.Key, Name: fmt.Sprint("db-", i+1), Number: i + 1, Revision: "new",
			Phase: model.Serving, Since: began, Reached: model.Served, Listed: true, MadeAt: began,
		}
		observe(obs, in, strings.Split(word, "+"))
		if g.Instances = append(g.Instances, in); in.Revision == "old" {
			good.Revision, s.group.Older = "old", map[string]*model.GroupSpec{"old": &good}
		}
	}
	for _, at := range []time.Time{began.Add(time.Second), now} {
		call := &model.Call{Op: model.OpObserve, Scene: g.Scene(), Began: at}
		g.Facts.Begin(call)
		g.Facts.End(call, model.Result{Outcome: model.Done, Observation: obs}, at)
	}
	return Input{Group: g, Volumes: facts.NewVolumes(), Now: now, Started: began}
}

// observe gives an instance its traits, and adds it to an observation.
func observe(obs *model.Observation, in *model.Instance, traits []string) {
	presence, verdict, member := model.Running, model.Pass, model.MemberView{Up: true, Healthy: true}
	for _, trait := range traits {
		switch trait {
		case "ok":
		case "dead":
			presence, verdict, member = model.Off, model.Silent, model.MemberView{}
		case "unready":
			verdict, member.Healthy = model.Unready, false
		case "unseen":
			presence, verdict, member = model.Unreachable, model.Inconclusive, model.MemberView{Unknown: true}
		case "dependent":
			member.Healthy, member.Dependent = false, true
		case "old":
			in.Revision = "old"
		case "leader":
			member.Leader = true
		case "remove":
			in.Asked = model.ForShrink
		case "replace":
			in.Asked = model.ForReplace
		case "stop":
			in.Asked = model.ForStop
		case "restart":
			in.Asked = model.ForRestart
		default:
			panic("no trait " + trait)
		}
	}
	obs.Listed = append(obs.Listed, model.Listed{ID: in.ID, Presence: presence})
	obs.Probes[in.ID], obs.View.Members[in.ID] = model.Probe{Verdict: verdict}, member
}

// begun describes the instances that a pass has made or taken out of service.
func begun(out Output) string {
	var all []string
	for _, m := range out.Moves {
		switch {
		case m.To == model.Creating:
			all = append(all, m.Instance.Name+" creating")
		case m.From == model.Serving && m.To == model.Restarting:
			all = append(all, m.Instance.Name+" restarting for "+string(m.Reason))
		case m.From == model.Serving:
			all = append(all, m.Instance.Name+" "+string(m.Reason))
		}
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}
