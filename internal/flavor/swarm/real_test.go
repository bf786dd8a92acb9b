//go:build real && linux

package swarm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/swarm"
	"example.com/ebb/internal/flavor/swarm/swarmtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestATaskThatFailsElsewhereCountsAfterSwarmHasForgottenWhereItRan(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		bed := swarmtest.New(t)
		r := flavortest.New(t, swarm.New(), &model.GroupSpec{Dir: bed.Dir, Units: []model.UnitSpec{{Name: "dockerd", Command: bed.Command}}})
		r.Place = func(in *model.Instance) { in.Address = fmt.Sprint("127.0.0.", 1+in.Number) }
		r.Grow(1)
		leaver := r.Members[0]
		awaitTasks := func(want string) {
			r.Until("await the leaver's tasks", func() error {
				got := bed.Docker(leaver.ID, "node", "ps", "--format={{.CurrentState}}")
				if state, _, _ := strings.Cut(got, " "); state != want {
					return errors.New(got)
				}
				return nil
			})
		}
		// An image that is named by its ID is never pulled, so no other node can run this.
		image := bed.Docker(leaver.ID, "import", testbed.BusyboxRoot(t))
		bed.Docker(leaver.ID, "service", "create", "--detach", "--name=db", "--network=host", "--no-resolve-image",
			"--restart-delay=100ms", "--stop-grace-period=100ms", image, "sleep", "9999")
		awaitTasks("Running")
		r.Grow(1)

		leaver.Phase = model.Draining
		wantLeft := func() {
			t.Helper()
			if left, err := r.Flavor.(model.Drainer).Drain(t.Context(), r.Cluster(), leaver.Info()); left == 0 || err != nil {
				t.Fatalf("the drain gave %d, %v, and the tasks are:\n%s", left, err, bed.Docker(leaver.ID, "service", "ps", "db"))
			}
		}
		wantLeft()
		awaitTasks("")
		wantLeft()

		t.Log("a service that is removed holds nothing up")
		bed.Docker(leaver.ID, "service", "rm", "db")
		r.Drain(leaver, model.ForShrink)
		r.Undrain(leaver)
		if labels := bed.Docker(leaver.ID, "node", "inspect", "self", "--format={{json .Spec.Labels}}"); strings.Count(labels, "ebb.") != 1 {
			t.Errorf("after the undrain its labels are %s", labels)
		}
	})
}

func TestNodesThatAreNoInstancesAreNamedAndADataRootStaysInPlace(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		bed := swarmtest.New(t)
		r := flavortest.New(t, swarm.New(), &model.GroupSpec{Dir: bed.Dir, Units: []model.UnitSpec{{Name: "dockerd", Command: bed.Command}}})
		r.Place = func(in *model.Instance) { in.Address = fmt.Sprint("127.0.0.", 1+in.Number) }
		r.Grow(2)
		in, stray := r.Members[0], r.Members[1]
		r.Members = r.Members[:1]
		if strays := r.View().Strays; len(strays) != 1 || strays[0].ID != stray.Member || !strays[0].Voter || !strays[0].Working {
			t.Fatalf("the strays are %+v", strays)
		}
		r.Until("remove the stray", func() error { return r.Flavor.(model.StrayRemover).RemoveStray(t.Context(), r.Cluster(), stray.Member) })
		if nodes := bed.Docker(in.ID, "node", "ls", "--quiet"); nodes != in.Member {
			t.Fatalf("the nodes are %q", nodes)
		}

		refused := func(err error) bool { return errors.As(err, new(*model.RefusedError)) }
		move := func(s *model.Launch) {
			s.Units[0].Command = append(s.Units[0].Command, "--data-root", in.Volumes["data"].Path+"/new")
		}
		for _, change := range []func(*model.Launch){move, func(s *model.Launch) { s.Ports["swarm"]++ }} {
			if restart, replacement := r.CheckUpdate(in, true, change), r.CheckUpdate(in, false, change); !refused(restart) || replacement != nil {
				t.Errorf("a restart gave %v, and a replacement %v", restart, replacement)
			}
		}
		r.Checkpoint(in)
		r.Stop(in)
		r.Launch = move
		r.Start(in)
		r.Until("await the refusal of a daemon that came back empty", func() error {
			if err := r.Flavor.(model.DataKeeper).Verify(t.Context(), r.Cluster(), in.Info()); !refused(err) {
				return fmt.Errorf("it gave %w", err)
			}
			return nil
		})
	})
}
