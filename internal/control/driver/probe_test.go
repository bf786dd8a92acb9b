package driver

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

type runnerFunc func(context.Context, command.Request) (model.Output, error)

func (f runnerFunc) Run(ctx context.Context, req command.Request) (model.Output, error) {
	return f(ctx, req)
}
func (runnerFunc) Forget(context.Context, *model.Host) {}

// probedGroup has n instances with a health command. Its listing fails, which keeps no probe from running.
func probedGroup(n int) (*Driver, *model.Scene) {
	d, scene := sceneOn("there")
	scene.Group.Spec.Health, scene.Instances = &model.HealthSpec{Command: []string{"probe"}}, nil
	for i := range n {
		in := &model.Instance{ID: strconv.Itoa(i), Group: "s/g", Reached: model.Served, Phase: model.Serving, MadeAt: time.Unix(1, 0)}
		scene.Instances = append(scene.Instances, in)
	}
	return d, scene
}

func TestTheLastProbeHasItsOwnTimeThoughTheFirstHaveHung(t *testing.T) {
	d, scene := probedGroup(3 * maxProbes)
	var begun, late atomic.Int32
	d.Runner = runnerFunc(func(ctx context.Context, _ command.Request) (model.Output, error) {
		if begun.Add(1) <= 2*maxProbes {
			<-ctx.Done()
			return model.Output{}, context.Cause(ctx)
		}
		late.Add(1)
		return model.Output{}, ctx.Err()
	})
	passed := 0
	for _, probe := range d.Do(t.Context(), &model.Call{Op: model.OpObserve, Timeout: time.Second, Scene: scene}).Observation.Probes {
		if probe.Verdict == model.Pass {
			passed++
		}
	}
	if passed != maxProbes || late.Load() != maxProbes {
		t.Fatalf("%d probes ran after those that hung, and %d passed", late.Load(), passed)
	}
}

func TestACommandIsToldItsPeersAsTheyAreNow(t *testing.T) {
	d, scene := probedGroup(3)
	peers := func() (told []string) {
		var doc struct{ Peers []described }
		if err := json.Unmarshal(d.job(t.Context(), &model.Call{Scene: scene}).input(invocation{}), &doc); err != nil {
			t.Fatal(err)
		}
		for _, peer := range doc.Peers {
			told = append(told, peer.ID+" "+string(peer.Phase)+" "+peer.Health)
		}
		return told
	}
	peers()
	scene.Healthy, scene.Instances[1], scene.Instances[2] = map[string]bool{"0": false}, new(*scene.Instances[1]), new(*scene.Instances[2])
	scene.Instances[1].Phase, scene.Instances[2].Phase = model.Restarting, model.Settling
	if got := peers(); !slices.Equal(got, []string{"0 serving unhealthy", "1 restarting unknown"}) {
		t.Fatalf("got %q", got)
	}
}
