package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/sim/check"
)

var hunted = flag.Int("guarantee", 0, "the guarantee that a build with a missing guard must be seen to break")

// mutant is a guard that a build for tests can switch off. In after, OFF says whether it is.
type mutant struct {
	guarantee     check.Guarantee
	name, file    string
	before, after string
}

func mutants() []mutant {
	return []mutant{
		{check.DrainBeforeStop, "no confirmation of the leave", "plan/route.go", "return (m.Phase == model.Stopping) == m.leavesByStopping(r.g) &&", "return !(OFF && op == model.OpHasLeft) && (m.Phase == model.Stopping) == m.leavesByStopping(r.g) &&"},
		{check.DrainBeforeStop, "a drain ends with data left", "plan/route.go", "try.Result.Remaining == 0 {", "(try.Result.Remaining == 0 || OFF) {"},
		{check.DrainBeforeStop, "a dead leaver's drain is believed", "plan/route.go", "return m.HasBegun(model.OpDrain)", "return !OFF && m.HasBegun(model.OpDrain)"},
		{check.DrainBeforeStop, "a leaver of a large group is not observed", "plan/observe.go", "	case seen && viewed:", "case (seen || OFF && r.large) && viewed:"},
		{check.DrainBeforeStop, "a large group's view is not asked for", "plan/observe.go", "(!s.hasView || !s.facts.Viewed", "(OFF || !s.hasView || !s.facts.Viewed"},
		{check.OneBudget, "old news of a large group will do", "plan/observe.go", "		within, _ = s.facts.Spacing(s.spec)", "if within, _ = s.facts.Spacing(s.spec); OFF { within = time.Hour }"},
		{check.DataOutlivesDoubt, "force counts as proof", "plan/advance.go", "case in.Forced, len(in.Skipped) > 0:", "case !OFF && (in.Forced || len(in.Skipped) > 0):"},
		{check.DataOutlivesDoubt, "keepData is ignored", "plan/permit.go", "&& !v.Until.After(now)", "&& (!v.Until.After(now) || OFF)"},
		{check.DataOutlivesDoubt, "volumes expire in a halted group", "plan/sweep.go", "case g == nil ||", "case OFF || g == nil ||"},
		{check.DataOutlivesDoubt, "a host takes unproven data along", "plan/permit.go", "if len(unproven) == 0 ||", "if OFF || len(unproven) == 0 ||"},
		{check.OneBudget, "minAlive is ignored", "plan/permit.go", "case left.ready < floor:", "case left.ready < floor && !OFF:"},
		{check.OneBudget, "quorum is ignored", "plan/permit.go", "case needsQuorum &&", "case !OFF && needsQuorum &&"},
		{check.OneBudget, "a voter stops before the others can remove it", "plan/permit.go", "	if working >= model.Quorum(voters) {", "if OFF || working >= model.Quorum(voters) {"},
		{check.OneBudget, "maxGrowth is ignored", "plan/grow.go", "n = min(c.lacks(), room)", "n = min(c.lacks(), room); if OFF { n = c.lacks() }"},
		{check.NeverItself, "no handover", "plan/self.go", "self.Rehearsal || !ending", "self.Rehearsal || OFF || !ending"},
		{check.FailureLatches, "a halt holds no leaver", "plan/permit.go", "case g.g.Halt == nil || m.Mode == model.Undo", "case OFF || g.g.Halt == nil || m.Mode == model.Undo"},
		{check.FailureLatches, "a restart forgets the halt", "engine/engine.go", "g := *stored", "g := *stored; if OFF { g.Halt = nil }"},
		{check.NoSilentWait, "steps have no deadline", "plan/hold.go", "if s.g.Halt == nil && !m.serving() {", "if !OFF && s.g.Halt == nil && !m.serving() {"},
		{check.UnknownIsNotGone, "one short listing is believed", "facts/absorb.go", "	if spec.Traits.Exact {", "if OFF { fact.missingSince = time.Unix(1, 0) }\nif spec.Traits.Exact || OFF {"},
		{check.UnknownIsNotGone, "the unreachable are repaired", "plan/tally.go", "&& m.fact.Presence != model.Unreachable", "&& (OFF || m.fact.Presence != model.Unreachable)"},
		{check.UnknownIsNotGone, "repair has no brake", "plan/classify.go", "return lost > 1 &&", "return !OFF && lost > 1 &&"},
		{check.RecordThenAct, "calls go before their commit", "engine/engine.go", "	batch.Writes = e.pending.take()", "if OFF && len(batch.Calls) > 0 && batch.Calls[0].Op == model.OpStop { return batch }\nbatch.Writes = e.pending.take()"},
		{check.RecordThenAct, "a doubtful create is not awaited", "plan/gates.go", "case doubt.IsZero() ||", "case OFF || doubt.IsZero() ||"},
		{check.ChildrenFirst, "hosts do not wait for guests", "plan/hosts.go", "if restarting && (m.wasDown()", "if OFF || restarting && (m.wasDown()"},
		{check.ChildrenFirst, "groups do not wait for dependants", "plan/links.go", "if slices.ContainsFunc(other.Instances, uses) {", "if !OFF && slices.ContainsFunc(other.Instances, uses) {"},
		{check.OnlyItsOwn, "strays are destroyed", "plan/conclude.go", "	if p.g.Step != \"\" {", `
			if OFF && len(p.facts.Strays) > 0 { p.call(nil, model.Call{Op: model.OpDestroy, Instance: &model.Instance{ID: p.facts.Strays[0].ID}}) }
			if p.g.Step != "" {`},
		{check.QuietAtRest, "each observation is stored", "plan/conclude.go", "	if m := r.mover;", "if OFF && !p.g.StepAt.Equal(p.facts.Began) { p.editGroup().StepAt = p.facts.Began }\nif m := r.mover;"},
		{check.OneBudget, "any unhealthy instance is free", "facts/absorb.go", "failing := health == Unhealthy && itself", "failing := health == Unhealthy && (itself || OFF)"},
		{check.OneBudget, "a new probe judges old instances", "facts/absorb.go", "	if probe.PassesEarlier && in.Revision", "probe.PassesEarlier = probe.PassesEarlier && !OFF\nif probe.PassesEarlier && in.Revision"},
		{check.OneBudget, "strays have no vote", "plan/permit.go", "	for _, stray := range g.view().Strays {", "for _, stray := range g.view().Strays { if OFF { break }"},
		{check.PlanBinds, "any instance may be removed", "plan/plan.go", "		classify(p.snapshot)", `
			if s := p.snapshot; OFF && s.g.Agreed != nil { g, a := *s.g, *s.g.Agreed; a.Remove, a.Numbered = nil, 0; if g.Agreed.Numbered > 0 { g.Agreed, s.g = &a, &g } }
			classify(p.snapshot)`},
		{check.PlanBinds, "the plan's floor is ignored", "plan/permit.go", "left.alive < agreed.Floor:", "left.alive < agreed.Floor && !OFF:"},
		{check.TroubleDoesNotSpread, "an unproven instance holds nothing up", "plan/permit.go", "case unproven != nil && unproven != m:", "case !OFF && unproven != nil && unproven != m:"},
		{check.TroubleDoesNotSpread, "whatever fails may be taken", "plan/tally.go", "s.g.Agreed.Failing.Has(m.Number) ||", "OFF || s.g.Agreed.Failing.Has(m.Number) ||"},
		{check.RestartKeepsData, "no data is verified", "plan/route.go", "		return m.Checkpoint != nil\n", "return m.Checkpoint != nil && !OFF\n"},
		{check.RestartKeepsData, "a crashed member is not held back", "plan/upkeep.go", "case guarded &&", "case !OFF && guarded &&"},
		{check.StatusIsTrue, "a cluster's problems are ignored", "plan/report.go", "range r.view().Problems {", "range r.view().Problems { if OFF { break }"},
		{check.StatusIsTrue, "a cluster's strays are ignored", "plan/report.go", "if len(view.Strays) > 0 {", "if !OFF && len(view.Strays) > 0 {"},
		{check.RunsWithoutEbb, "a leaver's supervisor stays on", "plan/route.go", "return m.supervised() &&", "return !OFF && m.supervised() &&"},
		{check.RunsWithoutEbb, "no supervisor is switched on", "plan/supervise.go", "return m.fact.Supervisor.Possible &&", "return !OFF && m.fact.Supervisor.Possible &&"},
		{check.RunsWithoutEbb, "a pause leaves supervisors on", "plan/supervise.go", "if !p.g.FromBackup &&", "if !OFF && !p.g.FromBackup &&"},
		{check.ChildrenFirst, "maintenance ignores other stacks", "plan/twins.go", "if !m.HoldsMachine() ||", "if OFF || !m.HoldsMachine() ||"},
		{check.OneBudget, "maintenance takes a whole shard", "plan/maintenance.go", "return !other.maintained && g.counts(other) &&", "return OFF || !other.maintained && g.counts(other) &&"},
		{check.NobodyIsCutOff, "a stage does not wait for restarts", "plan/credentials.go", "m.RestartRound < s.g.RestartRound)", "m.RestartRound < s.g.RestartRound) && !OFF"},
		{check.NobodyIsCutOff, "nothing is renewed", "plan/credentials.go", "if !p.spec.Traits.Access.Issues() ||", "if OFF && len(p.members) > 0 || !p.spec.Traits.Access.Issues() ||"},
		{check.SnapshotFirst, "no step waits for a snapshot", "plan/snapshots.go", "return s.spec.Snapshots != nil && !s.g.Loading()", "return !OFF && s.spec.Snapshots != nil && !s.g.Loading()"},
		{check.SnapshotFirst, "a founder starts empty", "plan/restore.go", "return s.g.Loading() &&", "return !OFF && s.g.Loading() &&"},
		{check.DataOutlivesDoubt, "the volumes of before a restore expire", "plan/advance.go", "&& g.Loading() &&", "&& g.Loading() && !OFF &&"},
		{check.WindowHolds, "leavers and growth ignore the window", "plan/window.go", "if held == nil || !c.closed {", "if OFF || held == nil || !c.closed {"},
		{check.WindowHolds, "restarts ignore the window", "plan/window.go", `if m.restartReason != "" &&`, `if !OFF && m.restartReason != "" &&`},
		{check.ItFinishes, "remedies are not checked", "engine/remedies.go", `why != "" {`, `why != "" && !OFF {`},
		{check.ItFinishes, "a call is never repeated", "plan/hold.go", "	case last != nil && last.Running:", "case last != nil && (last.Running || OFF && last.Failures > 0):"},
	}
}

// TestCheckerCatchesEachMissingGuard builds the simulator once more, from sources in which each guard
// can be switched off, and demands that a story or a random run then breaks the guarantee that it protects.
func TestCheckerCatchesEachMissingGuard(t *testing.T) {
	if *hunted != 0 {
		hunt(t)
		return
	}
	t.Parallel()
	binary := buildMutants(t)
	covered := map[check.Guarantee]bool{}
	for _, m := range mutants() {
		covered[m.guarantee] = true
		t.Run(fmt.Sprintf("%d %s", m.guarantee, m.name), func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), binary, "-test.run=^TestCheckerCatchesEachMissingGuard$", "-test.v", fmt.Sprintf("-guarantee=%d", m.guarantee))
			cmd.Env = append(os.Environ(), "EBB_MUTANT="+m.name)
			out, err := cmd.CombinedOutput()
			_, found, caught := strings.Cut(string(out), "caught at ")
			if err != nil || !caught {
				t.Fatalf("%v\n%s", err, out)
			}
			t.Log(strings.SplitN(found, "\n", 2)[0])
		})
	}
	for g := check.DrainBeforeStop; g <= check.WindowHolds; g++ {
		if !covered[g] {
			t.Errorf("no mutant breaks guarantee %d", g)
		}
	}
}

func buildMutants(t *testing.T) string {
	sources := map[string]string{}
	for _, pkg := range []string{"facts", "plan", "engine"} {
		sources[pkg+"/mutant.go"] = "package " + pkg + "\nimport \"os\"\nvar mutant = os.Getenv(\"EBB_MUTANT\")\n"
	}
	for _, m := range mutants() {
		if sources[m.file] == "" {
			source, err := os.ReadFile("../core/" + m.file)
			if err != nil {
				t.Fatal(err)
			}
			sources[m.file] = string(source)
		}
		if n := strings.Count(sources[m.file], m.before); n != 1 {
			t.Fatalf("%s has the guard of %q %d times: %s", m.file, m.name, n, m.before)
		}
		sources[m.file] = strings.Replace(sources[m.file], m.before, strings.ReplaceAll(m.after, "OFF", fmt.Sprintf("(mutant == %q)", m.name)), 1)
	}
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for name, source := range sources {
		original, err := filepath.Abs("../core/" + name)
		if err != nil {
			t.Fatal(err)
		}
		replace[original] = write(name, []byte(source))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(dir, "mutants.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", write("overlay.json", overlay), "-o", binary, ".")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("cannot build the mutants: %v\n%s", err, out)
	}
	return binary
}

// hunt runs in the mutated build, and looks for a story or a random run that breaks the hunted
// guarantee. The stories' own expectations are off, so only the checker judges.
func hunt(t *testing.T) {
	caught := func(where string, v *check.Violation) bool {
		if v == nil || v.Guarantee != check.Guarantee(*hunted) {
			return false
		}
		t.Logf("caught at %s: %v", where, v)
		return true
	}
	scripts := readScripts(t)
	for i := range 5000 {
		if caught(fmt.Sprint("seed ", i), randomRun(uint64(i), false).check.Violation()) {
			return
		}
		if i < len(scripts) {
			st := newStory(scripts[i], false)
			st.triesRemedies = true
			_ = st.tell() // without the guard it may not get to its end
			if caught(scripts[i].name, st.check.Violation()) {
				return
			}
		}
	}
	t.Fatal("no run broke the guarantee")
}
