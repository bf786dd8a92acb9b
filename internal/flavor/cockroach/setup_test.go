package cockroach_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/cockroach"
	"example.com/ebb/internal/flavor/cockroach/cockroachtest"
	"example.com/ebb/internal/flavor/flavortest"
)

func TestKeysThatOthersCanReadWorkInAContainer(t *testing.T) {
	for _, version := range []int{212, 253} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			db := cockroachtest.New(t, built, version)
			r := newRig(t, db.Path, true)
			r.Spec.Units[0].Image = "cockroachdb/cockroach"
			r.Grow(3)
			if info, err := os.Stat(filepath.Join(r.Dir, "db-1", "files", "node.key")); err != nil || info.Mode().Perm() != 0o644 {
				t.Fatalf("the key is not as in a container: %v, %v", info, err)
			}
			if err := db.World().Whole(3); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestKeysAreStillCheckedOutsideContainers(t *testing.T) {
	t.Parallel()
	r := newRig(t, cockroachtest.New(t, built, 253).Path, true)
	if env := fmt.Sprint(r.Unit(r.Enroll()).Env); strings.Contains(env, "SKIP_KEY") {
		t.Errorf("the variables are %s", env)
	}
}

func TestSplitPortsAreTurnedOnAndEachCommandFindsItsPort(t *testing.T) {
	r, db := grown(t, 253, 3)
	settings := &cockroach.Settings{SplitPorts: true}
	if problems := settings.Describe(r.Spec).Problems; len(problems) > 0 {
		t.Fatal(problems)
	}
	r.Open(settings)
	for _, old := range slices.Clone(r.Members) {
		r.Replace(old)
	}
	in := r.Members[0]
	command := r.Unit(in).Command
	if !slices.Contains(command, "--listen-addr="+layout.Endpoint(in.Info(), "rpc")) || !slices.Contains(command, "--sql-addr="+layout.Endpoint(in.Info(), "sql")) {
		t.Fatalf("the command is %q", command)
	}
	r.Restart(in)
	if err := db.World().Whole(3); err != nil {
		t.Fatal(err)
	}

	r.Spec.Flavor.Settings, _ = json.Marshal(settings)
	r.Open(&cockroach.Settings{})
	wantError[*model.RefusedError](t, r.CheckUpdate(in, true, func(*model.Launch) {}), "remove rpc from ports")
	delete(r.Spec.Ports, "rpc")
	r.Replace(in)
	if err := db.World().Whole(3); err != nil {
		t.Fatal(err)
	}
}

func TestAClusterIsFoundedWithSplitPorts(t *testing.T) {
	t.Parallel()
	db := cockroachtest.New(t, built, 253)
	spec := &model.GroupSpec{Units: []model.UnitSpec{{Name: "db", Command: []string{db.Path, "start"}}}}
	flavortest.New(t, &cockroach.Settings{SplitPorts: true}, spec).Grow(3)
	if err := db.World().Whole(3); err != nil {
		t.Fatal(err)
	}
}

func TestAPortNamedRPCMeansNothingWithoutTheSetting(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cockroach", false)
	r.Spec.Ports["rpc"] = 0
	in := r.Enroll()
	if command := r.Unit(in).Command; !slices.Contains(command, "--listen-addr="+layout.Endpoint(in.Info(), "sql")) {
		t.Errorf("the command is %q", command)
	}
	r.Open(&cockroach.Settings{SplitPorts: true})
	wantError[*model.RefusedError](t, r.CheckUpdate(in, true, func(*model.Launch) {}), "Rename that port")
}

func TestACommandThatMovesSQLToAnotherPortIsRefused(t *testing.T) {
	for _, c := range []struct {
		flags          string
		split, refused bool
	}{
		{"--sql-addr=:5432", false, true},
		{"--sql-addr :26257 --listen-addr=:26357", false, true},
		{"--sql-addr=:{{.Ports.client}}", true, true},
		{"--listen-addr=:26257", true, true},
		{"--sql-addr=:26257", false, false},
		{"--sql-addr=10.0.0.1:{{.Ports.sql}} --listen-addr=:{{.Ports.rpc}}", true, false},
	} {
		unit := model.UnitSpec{Name: "db", Command: strings.Fields("cockroach start " + c.flags)}
		spec := &model.GroupSpec{Ports: map[string]int{"sql": 26257}, Units: []model.UnitSpec{unit}}
		if problems := (&cockroach.Settings{SplitPorts: c.split}).Describe(spec).Problems; (len(problems) > 0) != c.refused {
			t.Errorf("%+v gave %v", c, problems)
		}
	}
}

func TestADecommissioningNodeIsHealthyThoughItIsNotReady(t *testing.T) {
	r, db := grown(t, 253, 4)
	in := r.Members[0]
	db.Set("Stall", "true")
	in.Phase = model.Draining
	if left, err := r.Flavor.(model.Drainer).Drain(t.Context(), r.Cluster(), in.Info()); left == 0 || err != nil {
		t.Fatalf("the drain gave %d, %v", left, err)
	}
	if m := r.View().Members[in.ID]; !m.Healthy {
		t.Fatalf("a decommissioning node is %+v", m)
	}
	r.Restart(in)
	r.Kill(in)
	if m := r.View().Members[in.ID]; m.Up || m.Healthy {
		t.Fatalf("a dead decommissioning node is %+v", m)
	}
}

func TestADecommissionedNodeThatStillRunsHoldsNothingUp(t *testing.T) {
	r, _ := grown(t, 253, 4)
	in := r.Members[0]
	r.Drain(in, model.ForShrink)
	in.Phase = model.Leaving
	r.Call(model.OpLeave, in, r.Flavor.Leave)
	r.Signal(in, syscall.SIGTERM)
	in.StepAt = time.Now()
	r.Call(model.OpHasLeft, in, r.Flavor.HasLeft)
	r.Settle()
	if m := r.View().Members[in.ID]; !m.Up || m.Healthy || !strings.Contains(m.Detail, "decommissioned") {
		t.Fatalf("the node is %+v", m)
	}
}

func TestAMissingLicenseIsAWarningAndThrottlingIsNamed(t *testing.T) {
	r, db := grown(t, 243, 3)
	for _, c := range []struct{ version, license, want string }{
		{"243", "0", "no license key"}, {"253", "-60", "has expired"}, {"253", "86400", "[]"}, {"222", "0", "[]"},
	} {
		db.Set("Version", c.version)
		db.Set("License", c.license)
		if view := r.View(); !view.Settled || !strings.Contains(fmt.Sprint(view.Warnings), c.want) {
			t.Errorf("with %+v the view is %+v", c, view)
		}
	}
	db.Set("Throttled", "true")
	if view, err := r.Flavor.Observe(t.Context(), r.Cluster()); err == nil || !strings.Contains(err.Error(), "enterprise.license") {
		t.Errorf("a throttled cluster gave %+v, %v", view, err)
	}
}
