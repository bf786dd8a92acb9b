package cockroach_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/cockroach"
	"example.com/ebb/internal/flavor/cockroach/cockroachtest"
	"example.com/ebb/internal/flavor/flavortest"
)

var built string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "standin")
	if err == nil {
		defer os.RemoveAll(dir)
		built, err = cockroachtest.Build(dir)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func newRig(t *testing.T, program string, secure bool) *flavortest.Rig {
	spec := &model.GroupSpec{Dir: t.TempDir(), Units: []model.UnitSpec{{Name: "db", Command: []string{program, "start"}}}}
	settings := &cockroach.Settings{ConfirmAfter: model.Duration(50 * time.Millisecond)}
	if secure {
		settings.TLS, _ = flavortest.Secure(t, spec.Dir)
	}
	r := flavortest.New(t, settings, spec)
	r.KillLeaverAfter = 200 * time.Millisecond
	return r
}

// grown returns a settled cluster of stand-ins.
func grown(t *testing.T, version, size int) (*flavortest.Rig, cockroachtest.StandIn) {
	t.Parallel()
	db := cockroachtest.New(t, built, version)
	r := newRig(t, db.Path, false)
	r.Grow(size)
	return r, db
}

func TestConformanceOnTheStandIn(t *testing.T) {
	t.Parallel()
	// 21.2 has 13 columns, and neither --dry-run nor --self. 26.1 has 14, and guards crdb_internal.
	for version, secure := range map[int]bool{212: false, 261: true} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			db := cockroachtest.New(t, built, version)
			verify := func(r *flavortest.Rig) {
				if err := db.World().Whole(len(r.Members)); err != nil {
					t.Fatal(err)
				}
			}
			flavortest.Run(t, flavortest.Program{
				Size: 3, Step: 1, Write: verify, Verify: verify, QuiesceNeedsRestart: true,
				Rig: func(t *testing.T) *flavortest.Rig { return newRig(t, db.Path, secure) },
			})
		})
	}
}

// TestConformanceOnARealBinary is the one test that no machine of the project's can run.
func TestConformanceOnARealBinary(t *testing.T) {
	program, err := exec.LookPath("cockroach")
	if err != nil {
		t.Skip("there is no cockroach on PATH")
	}
	sql := func(r *flavortest.Rig, query string) string {
		out, err := exec.Command(program, "sql", "--insecure", "--format=csv", "--host="+layout.Endpoint(r.Members[0].Info(), "sql"), "-e", query).Output()
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		return strings.TrimSpace(string(out))
	}
	flavortest.Run(t, flavortest.Program{
		Size: 3, Step: 1, QuiesceNeedsRestart: true,
		Rig: func(t *testing.T) *flavortest.Rig {
			r := newRig(t, program, false)
			r.Timeout, r.KillLeaverAfter = 15*time.Minute, time.Minute
			return r
		},
		Write: func(r *flavortest.Rig) { sql(r, "CREATE TABLE kept AS SELECT generate_series(1, 1000) AS n") },
		Verify: func(r *flavortest.Rig) {
			if got := sql(r, "SELECT sum(n) AS total FROM kept"); got != "total\n500500" {
				t.Fatalf("the table holds %q", got)
			}
		},
	})
}

func wantError[E error](t *testing.T, err error, phrase string) {
	t.Helper()
	var kind E
	if !errors.As(err, &kind) || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want a %T with %q", err, kind, phrase)
	}
}

func TestAVersionWithoutMembershipIsRefusedAtTheFounding(t *testing.T) {
	t.Parallel()
	r := newRig(t, cockroachtest.New(t, built, 191).Path, false)
	in := r.Enroll()
	r.Start(in)
	r.Until("await the refusal", func() error {
		if _, err := r.Flavor.Join(t.Context(), r.Cluster(), in.Info()); err == nil || !strings.Contains(err.Error(), "20.2 or later") {
			return fmt.Errorf("the join gave %w", err)
		}
		return nil
	})
}

func TestNoNodeLeavesWhoseReplicasHaveNowhereToGo(t *testing.T) {
	r, db := grown(t, 231, 4)
	canLeave := func(others ...*model.Instance) error {
		c := r.Cluster()
		c.Leavers = model.Infos(others)
		return r.Flavor.CanLeave(t.Context(), c, r.Members[3].Info())
	}
	if err := canLeave(); err != nil {
		t.Fatalf("the five replicas of system zones count: %v", err)
	}
	wantError[*model.RefusedError](t, canLeave(r.Members[2]), "2 nodes would be left, and CockroachDB needs 3")
	db.Set("Blocked", `"no store matches the constraints"`)
	wantError[*model.RefusedError](t, canLeave(), "no store matches the constraints")
	db.Set("Blocked", `""`)
	r.Kill(r.Members[0])
	wantError[*model.PendingError](t, canLeave(), "2 live nodes would be left")
	db.Set("Factor", "4")
	wantError[*model.RefusedError](t, canLeave(), "RANGE default has num_replicas = 4")
}

func TestADeadLeaverIsNotTakenForEmpty(t *testing.T) {
	for _, version := range []int{222, 253} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			r, db := grown(t, version, 4)
			in := r.Members[0]
			db.Set("Stall", "true")
			r.Kill(in)
			in.Phase = model.Draining
			for range 2 {
				if left, err := r.Flavor.(model.Drainer).Drain(t.Context(), r.Cluster(), in.Info()); left == 0 || err != nil {
					t.Fatalf("the drain gave %d, %v", left, err)
				}
			}
			wantError[*model.PendingError](t, r.Flavor.Leave(t.Context(), r.Cluster(), in.Info()), "still has")
			wantError[*model.PendingError](t, r.Flavor.HasLeft(t.Context(), r.Cluster(), in.Info()), "decommissioning")
			if view := r.View(); view.Settled || !strings.Contains(view.Reason, "too few replicas") {
				t.Fatalf("the view is %+v", view)
			}
			if err := r.Flavor.(model.Drainer).Undrain(t.Context(), r.Cluster(), in.Info()); err != nil {
				t.Fatal(err)
			}
			if err := db.World().Whole(4); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestSeveralDrainAtOnceAndEachIsConfirmedLater(t *testing.T) {
	r, db := grown(t, 253, 5)
	leavers := r.Members[:2]
	db.Set("Stall", "true")
	for _, in := range leavers {
		in.Phase = model.Draining
		if _, err := r.Flavor.(model.Drainer).Drain(t.Context(), r.Cluster(), in.Info()); err != nil || db.World().Node(in.Member).Membership != "decommissioning" {
			t.Fatalf("the drain of %s gave %v, and the world is %+v", in.Name, err, db.World())
		}
	}
	db.Set("Stall", "false")
	r.Open(&cockroach.Settings{ConfirmAfter: model.Duration(time.Hour)})
	for _, in := range leavers {
		in.Phase = model.Leaving
		r.Call(model.OpLeave, in, r.Flavor.Leave)
		in.StepAt = time.Now()
		wantError[*model.PendingError](t, r.Flavor.HasLeft(t.Context(), r.Cluster(), in.Info()), "checked again")
		in.StepAt = in.StepAt.Add(-time.Hour)
		r.Call(model.OpHasLeft, in, r.Flavor.HasLeft)
	}
	if err := db.World().Whole(3); err != nil {
		t.Fatal(err)
	}
}

func TestReplicationThatCannotBeCountedIsNotSettled(t *testing.T) {
	r, db := grown(t, 253, 3)
	db.Set("Hide", `"ranges_underreplicated"`)
	if view := r.View(); view.Settled || !view.Available || !strings.Contains(view.Reason, "ranges_underreplicated") {
		t.Fatalf("without the metric, the view is %+v", view)
	}
	db.Set("Hide", `""`)

	// The founder counts every range, and after its start counts none for a while.
	r.Kill(r.Members[2])
	r.Stop(r.Members[0])
	r.Start(r.Members[0])
	r.Until("await a true count", func() error {
		view, err := r.Flavor.Observe(t.Context(), r.Cluster())
		if view.Settled {
			t.Fatal("a cluster with a dead node is settled")
		}
		if !strings.Contains(view.Reason, "too few replicas of 12 ranges") {
			return errors.Join(err, errors.New(view.Reason))
		}
		return nil
	})
}

func TestARestartDrainsFirstAndOneThatIsCalledOffEndsTheNode(t *testing.T) {
	r, db := grown(t, 253, 3)
	in := r.Members[1]
	r.Once = true
	r.Restart(in)
	if drains := db.World().Node(in.Member).Drains; drains != 1 {
		t.Fatalf("the restart drained %d times", drains)
	}
	r.Call(model.OpQuiesce, in, r.Flavor.(model.Quiescer).Quiesce)
	if m := r.View().Members[in.ID]; !m.Up || m.Healthy {
		t.Fatalf("a drained node is %+v", m)
	}
	in.Mode = model.Undo
	r.Call(model.OpRejoin, in, r.Flavor.(model.Quiescer).Rejoin)
	r.Until("await its end", func() error {
		if r.Runs(in) {
			return errors.New("it runs")
		}
		return nil
	})
}

func TestAMissingCLIIsNotTakenForAnOutage(t *testing.T) {
	r, _ := grown(t, 253, 3)
	r.Open(&cockroach.Settings{CLI: "/no/such/cockroach"})
	if view, err := r.Flavor.Observe(t.Context(), r.Cluster()); err == nil {
		t.Fatalf("the view is %+v", view)
	}
}

func TestANodeKeepsItsStoreThroughARestart(t *testing.T) {
	r, _ := grown(t, 253, 3)
	in := r.Members[1]
	with := func(args ...string) func(*model.Launch) {
		return func(s *model.Launch) { s.Units[0].Command = append(s.Units[0].Command, args...) }
	}
	data := in.Volumes["data"].Path
	wantError[*model.RefusedError](t, r.CheckUpdate(in, true, with("--store=path="+data+"/new,attrs=ssd")), "its store is in the volume data")
	wantError[*model.RefusedError](t, r.CheckUpdate(in, true, with("--store", "type=mem,size=1GiB")), "in memory")
	if err := errors.Join(r.CheckUpdate(in, true, with("--store=attrs=ssd,path="+data, "--store=/more")), r.CheckUpdate(in, false, with("--store=/new"))); err != nil {
		t.Fatal(err)
	}

	r.Checkpoint(in)
	r.Stop(in)
	r.Wipe(in)
	r.Start(in)
	r.Until("await the refusal of a node that came back empty", func() error {
		if err := r.Flavor.(model.DataKeeper).Verify(t.Context(), r.Cluster(), in.Info()); !errors.As(err, new(*model.RefusedError)) {
			return fmt.Errorf("it gave %w", err)
		}
		return nil
	})
}

func TestANodeThatIsNoInstanceIsNamedAndDecommissioned(t *testing.T) {
	r, db := grown(t, 253, 4)
	stray, remover := r.Members[3], r.Flavor.(model.StrayRemover)
	r.Members = r.Members[:3]
	r.Kill(stray)
	if strays := r.View().Strays; len(strays) != 1 || strays[0].ID != stray.Member || strays[0].Working {
		t.Fatalf("the strays are %+v", strays)
	}
	wantError[*model.RefusedError](t, remover.RemoveStray(t.Context(), r.Cluster(), r.Members[0].Member), "is the instance")
	r.Until("remove the stray", func() error { return remover.RemoveStray(t.Context(), r.Cluster(), stray.Member) })
	if err := db.World().Whole(3); err != nil {
		t.Fatal(err)
	}
}

func TestExpiredCertificatesAreNotTakenForDeadNodes(t *testing.T) {
	t.Parallel()
	r := newRig(t, cockroachtest.New(t, built, 253).Path, true)
	r.Grow(3)
	flavortest.Reissue(t, r.Dir, time.Now().Add(-time.Minute))
	for _, in := range r.Members {
		r.Kill(in)
	}
	for _, in := range r.Members {
		r.Start(in)
	}
	r.Until("await the cause", func() error {
		if view := r.View(); !strings.Contains(view.Reason, "certificate expired") || !view.Members[r.Members[0].ID].Unknown {
			return fmt.Errorf("the view is %+v", view)
		}
		return nil
	})
}
