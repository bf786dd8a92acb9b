package sim

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// realLimit replaces the time-outs that the driver keeps by the real clock. Those of the simulated
// clock are the simulator's to keep.
const realLimit = time.Hour

// adapters is the provider, the flavor and the command runner beneath the real driver. Each of its
// methods is one call to the world.
type adapters struct {
	*sim
	// call is the one that the driver is making, and seen what the world shows if that observes.
	call *model.Call
	seen *model.Observation
}

// useDriver has the real driver make the calls, except for picking ports, which asks this machine, and
// for maintenance, which is a script.
func (s *sim) useDriver() {
	a := &adapters{sim: s}
	d := driver.New(catalog(a), adapter.Env{}, driver.Place{})
	d.Runner = a
	s.carryOut = func(call *model.Call) model.Result {
		if slices.Contains([]model.Op{model.OpReserve, model.OpMaintain, model.OpSnapshot, model.OpRestore, model.OpFill}, call.Op) {
			return s.affect(call)
		}
		if call.Op == model.OpObserve {
			a.seen = s.affect(call).Observation
		}
		unhurried := *call
		a.call, unhurried.Timeout = call, realLimit
		result := d.Do(context.Background(), &unhurried)
		if strings.Contains(result.Message, "a fault in ebb") {
			panic(result.Message)
		}
		return result
	}
}

func commandFor(op model.Op) model.Command { return model.Command{Command: []string{string(op)}} }

func probeAt(port int) *model.HealthSpec {
	return &model.HealthSpec{HTTP: fmt.Sprintf("http://:%d/", port), Timeout: model.Duration(realLimit)}
}

func (a *adapters) do(op model.Op, in *model.Instance) (model.Result, error) {
	call := *a.call
	call.Op, call.Instance = op, in
	result := a.affect(&call)
	switch result.Outcome {
	case model.Done:
		return result, nil
	case model.Pending:
		return result, &model.PendingError{Reason: result.Message}
	case model.Refused:
		return result, &model.RefusedError{Reason: result.Message}
	default:
		return result, errors.New(result.Message)
	}
}

func (a *adapters) try(op model.Op, in *model.Instance) error {
	_, err := a.do(op, in)
	return err
}

func (a *adapters) Create(_ context.Context, s *model.Subject) (model.Placement, error) {
	result, err := a.do(model.OpCreate, s.Instance)
	return result.Placement, err
}

func (a *adapters) Start(_ context.Context, s *model.Subject) error {
	if s.Revive {
		return a.try(model.OpRevive, s.Instance)
	}
	return a.try(model.OpStart, s.Instance)
}

func (a *adapters) Stop(_ context.Context, s *model.Subject) error {
	return a.try(model.OpStop, s.Instance)
}

func (a *adapters) Destroy(_ context.Context, s *model.Subject) error {
	return a.try(model.OpDestroy, s.Instance)
}

func (a *adapters) DeleteVolume(context.Context, *model.Volume) error {
	return a.try(model.OpDeleteVolume, nil)
}

func (a *adapters) Refresh(_ context.Context, s *model.Subject) error {
	return a.try(model.OpSync, s.Instance)
}

func (a *adapters) Supervise(_ context.Context, s *model.Subject, _ string) error {
	return a.try(model.OpSupervise, s.Instance)
}

func (a *adapters) Unsupervise(_ context.Context, s *model.Subject) error {
	return a.try(model.OpUnsupervise, s.Instance)
}

func (*adapters) SupervisionLimit(*model.GroupSpec, bool) string { return "" }

// List shows every site all that the group has, as two providers on one machine might.
func (a *adapters) List(context.Context, *model.Scope) ([]model.Listed, error) {
	return slices.Clone(a.seen.Listed), nil
}

// Dial answers one HTTP probe.
func (a *adapters) Dial(_ context.Context, s *model.Subject, port int) (net.Conn, error) {
	found, status := world.Probe(a.world.Node(s.ID), probeAt(port)), http.StatusOK
	switch found.Verdict {
	case model.Silent:
		return nil, errors.New(found.Detail)
	case model.Unready:
		status = http.StatusServiceUnavailable
	default:
	}
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil {
			_, _ = fmt.Fprintf(server, "HTTP/1.0 %d\r\n\r\n", status) // the probe reports a failure
		}
	}()
	return client, nil
}

// Run runs a command of commandFor, for the instance that its variables name.
func (a *adapters) Run(_ context.Context, req command.Request) (out model.Output, err error) {
	op, scene := model.Op(req.Args[0]), a.call.Scene
	switch op {
	case model.OpSettled:
		if !a.seen.View.Settled {
			out.Code, out.Stderr = 1, []byte(a.seen.View.Reason)
		}
		return out, nil
	case model.OpLeader:
		for id, member := range a.seen.View.Members {
			if member.Leader {
				out.Stdout = []byte(id)
			}
		}
		return out, nil
	default:
	}
	i := slices.IndexFunc(scene.Instances, func(in *model.Instance) bool { return slices.Contains(req.Env, "EBB_ID="+in.ID) })
	var in *model.Instance
	if i >= 0 {
		in = scene.Instances[i]
	}
	result, _ := a.do(op, in)
	out.Stdout, out.Stderr = fmt.Append(nil, result.Remaining), []byte(result.Message)
	switch result.Outcome {
	case model.Done:
	case model.Failed:
		out.Code = 2
	default:
		out.Code = 1
	}
	return out, nil
}

func (*adapters) Forget(context.Context, *model.Host) {}

// record returns the instance that the driver has named to the flavor.
func (a *adapters) record(in *model.InstanceInfo) *model.Instance {
	if in.ID != a.call.Instance.ID {
		panic("the flavor is told of " + in.Name + " in a call for " + a.call.Instance.Name)
	}
	return a.call.Instance
}

func (*adapters) Configure(*model.Cluster, *model.Launch) error { return nil }

func (a *adapters) Observe(context.Context, *model.Cluster) (model.ClusterView, error) {
	return a.seen.View, nil
}

func (a *adapters) Enroll(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	result, err := a.do(model.OpEnroll, a.record(in))
	return result.Membership, err
}

func (a *adapters) Join(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	result, err := a.do(model.OpJoin, a.record(in))
	return result.Membership, err
}

func (a *adapters) Drain(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) (int64, error) {
	result, err := a.do(model.OpDrain, a.record(in))
	return result.Remaining, err
}

func (a *adapters) Handoff(_ context.Context, _ *model.Cluster, in, _ *model.InstanceInfo) error {
	return a.try(model.OpHandoff, a.record(in))
}

func (a *adapters) CanLeave(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) error {
	return a.try(model.OpCanLeave, a.record(in))
}

func (a *adapters) Undrain(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) error {
	return a.try(model.OpUndrain, a.record(in))
}

func (a *adapters) Leave(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) error {
	return a.try(model.OpLeave, a.record(in))
}

func (a *adapters) HasLeft(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) error {
	return a.try(model.OpHasLeft, a.record(in))
}

func (a *adapters) Quiesce(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) error {
	return a.try(model.OpQuiesce, a.record(in))
}

func (a *adapters) Rejoin(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) error {
	return a.try(model.OpRejoin, a.record(in))
}

func (a *adapters) Verify(_ context.Context, _ *model.Cluster, in *model.InstanceInfo) error {
	return a.try(model.OpVerify, a.record(in))
}

func (a *adapters) Tend(context.Context, *model.Cluster) error { return a.try(model.OpTend, nil) }

func (a *adapters) RemoveStray(context.Context, *model.Cluster, string) error {
	return a.try(model.OpRemoveStray, nil)
}

func (a *adapters) Checkpoint(_ context.Context, _ *model.Cluster, in *model.InstanceInfo, _ *model.Launch) (json.RawMessage, error) {
	result, err := a.do(model.OpCheckpoint, a.record(in))
	return result.Checkpoint, err
}

func (a *adapters) PrepareStart(_ context.Context, _ *model.Cluster, s *model.Launch) error {
	return a.try(model.OpPrepareStart, a.record(s.InstanceInfo))
}
