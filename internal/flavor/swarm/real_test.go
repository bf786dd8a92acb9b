//go:build real && linux

package swarm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/swarm"
	"example.com/ebb/internal/flavor/swarm/swarmtest"
	"example.com/ebb/internal/model"
	"example.com/ebb/internal/testbed"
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
			if left, err := r.Flavor.Drain(t.Context(), r.Cluster(), leaver); left == 0 || err != nil {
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
