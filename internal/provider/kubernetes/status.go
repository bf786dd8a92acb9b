package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// pod is what ebb reads of a Pod.
type pod struct {
	object
	Spec struct {
		NodeName       string
		RestartPolicy  string
		Volumes        []podVolume
		InitContainers []struct{ Name string }
	}
	Status struct {
		Phase, Reason, Message string
		Conditions             []struct{ Type, Status, Reason, Message string }
		ContainerStatuses      []containerStatus
		InitContainerStatuses  []containerStatus
	}
}

type podVolume struct {
	PersistentVolumeClaim struct{ ClaimName string }
}

type containerStatus struct {
	Name             string
	Ready            bool
	RestartCount     int
	State, LastState struct {
		Running    *struct{}
		Waiting    *struct{ Reason, Message string }
		Terminated *termination
	}
}

// hasEnded reports whether the container has run, and does not now.
func (c containerStatus) hasEnded() bool {
	return c.State.Running == nil && cmp.Or(c.State.Terminated, c.LastState.Terminated) != nil
}

type termination struct {
	ExitCode        int
	Reason, Message string
}

func (t *termination) String() string {
	switch {
	case t == nil:
		return ""
	case t.Reason == "OOMKilled":
		return "killed for lack of memory"
	}
	return fmt.Sprintf("exited with %d", t.ExitCode)
}

func (p *pod) unitNames() []string { return strings.Split(p.Metadata.Annotations[noteUnits], ",") }

func (p *pod) statusOf(unit string) containerStatus {
	for _, status := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
		if status.Name == unit {
			return status
		}
	}
	return containerStatus{}
}

func (p *pod) over() bool { return p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded" }

// ended reports whether the main unit is down. A new Pod is quicker than the kubelet's next try, if any.
func (p *pod) ended() bool { return p.unit(p.unitNames()[0]).State == model.Off }

func (p *pod) unit(name string) model.UnitState {
	status := p.statusOf(name)
	u := model.UnitState{Name: name, State: model.Starting, Exit: cmp.Or(status.State.Terminated, status.LastState.Terminated).String()}
	sidecar := slices.ContainsFunc(p.Spec.InitContainers, func(c struct{ Name string }) bool { return c.Name == name })
	switch {
	case p.over(), status.hasEnded() && !sidecar:
		u.State = model.Off
	case status.State.Running != nil:
		u.State = model.Running
	case name == p.unitNames()[0] && p.switchedOff():
		u.State = model.Off
	}
	return u
}

// describe fills in how the instance stands by its Pod.
func (p *pod) describe(l *model.Listed) {
	l.Revision, l.Supervision = p.Metadata.Labels[labelRevision], p.supervision()
	for _, name := range p.unitNames() {
		l.Units = append(l.Units, p.unit(name))
	}
	l.Presence = l.Units[0].State
	if i := slices.IndexFunc(l.Units, func(u model.UnitState) bool { return u.State != model.Running }); i >= 0 {
		l.Detail = p.whyNotRunning(l.Units[i])
	}
	switch {
	case l.Presence == model.Off:
	case p.going():
		// It is on its way down and will come back, so it must not count as healthy.
		l.Presence, l.Detail = model.Starting, "its Pod is being deleted"
	case p.Status.Phase == "Unknown" || p.silent():
		l.Presence, l.Detail = model.Unreachable, "node "+p.Spec.NodeName+" does not report on its Pod"
	case slices.ContainsFunc(l.Units, func(u model.UnitState) bool { return u.State == model.Starting }):
		l.Presence = model.Starting
	}
}

// silent reports whether the control plane has overruled a kubelet's last word, that all is ready.
func (p *pod) silent() bool {
	status := map[string]string{}
	overruled := false
	for _, c := range p.Status.Conditions {
		status[c.Type] = c.Status
		overruled = overruled || c.Type == "Ready" && c.Status == "False" && c.Reason != "ReadinessGatesNotReady"
	}
	return overruled && status["ContainersReady"] == "True"
}

// whyNotRunning gives the words of the kubelet, or else of the scheduler.
func (p *pod) whyNotRunning(u model.UnitState) string {
	status := p.statusOf(u.Name)
	words := func(parts ...string) string {
		return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
	}
	if p.Status.Reason != "" {
		return words("its Pod ended", p.Status.Reason, p.Status.Message)
	}
	if ended := cmp.Or(status.State.Terminated, status.LastState.Terminated); ended != nil {
		return words("unit "+u.Name+" "+ended.String(), command.LastLines(ended.Message, 5))
	}
	// What holds the unit up may be a container that starts before it.
	for _, other := range slices.Concat(p.Status.InitContainerStatuses, []containerStatus{status}) {
		if waiting := other.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
			return words("container "+other.Name+" waits", waiting.Reason, waiting.Message)
		}
		if ended := other.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return words("container "+other.Name+" "+ended.String(), command.LastLines(ended.Message, 5))
		}
	}
	for _, c := range p.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			return words("its Pod is not scheduled", c.Message)
		}
	}
	return "its Pod is " + strings.ToLower(cmp.Or(p.Status.Phase, "Pending"))
}
