package kubernetes

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/ebb/internal/core/model"
)

// A Pod's restart policy cannot be changed, so the switch is an annotation. The main container mounts
// the folder that it names, and the kubelet starts no container whose folder has an empty name.
const (
	noteMayStart     = ownPrefix + "may-start"
	mayStart         = "yes"
	mayStartVariable = "EBB_MAY_START"
	mayStartVolume   = "ebb-may-start"
)

// SupervisionLimit names what a restart policy cannot do.
func (p *provider) SupervisionLimit(spec *model.GroupSpec, guarded bool) string {
	switch {
	case guarded:
		return "the kubelet cannot run the check that must precede the start of a " + spec.Flavor.Type + " member"
	case slices.ContainsFunc(spec.Units, func(u model.UnitSpec) bool { return u.Restart == model.RestartNever }):
		return "the kubelet would restart a unit with `restart: never` too"
	}
	return ""
}

// addSwitch has the kubelet restart the main container. It is on, since the first start needs that too.
func addSwitch(meta *metav1.ObjectMeta, spec, main *part) {
	meta.Annotations[noteMayStart] = mayStart
	spec.set("restartPolicy", "Always")
	spec.add("volumes", fields{"name": mayStartVolume, "emptyDir": fields{}})
	main.add("env", fields{"name": mayStartVariable, "valueFrom": fields{"fieldRef": fields{"fieldPath": "metadata.annotations['" + noteMayStart + "']"}}})
	main.add("volumeMounts", fields{"name": mayStartVolume, "mountPath": "/ebb/may-start", "subPathExpr": "$(" + mayStartVariable + ")", "readOnly": true})
}

// Supervise cannot run a guard.
func (p *provider) Supervise(ctx context.Context, s *model.Subject, _ string) error {
	return p.setSwitch(ctx, s, mayStart)
}

func (p *provider) Unsupervise(ctx context.Context, s *model.Subject) error {
	return p.setSwitch(ctx, s, "")
}

func (p *provider) setSwitch(ctx context.Context, s *model.Subject, value string) error {
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return err
	}
	found, err := c.podOf(ctx, s.Instance)
	if found == nil || err != nil || !found.restarts() {
		return err
	}
	return c.patch(ctx, pods, &found.object, fields{"annotations": fields{noteMayStart: value}}, fields{})
}

func (p *pod) restarts() bool { return p.Spec.RestartPolicy == "Always" }

func (p *pod) switchedOff() bool {
	return p.restarts() && p.Metadata.Annotations[noteMayStart] != mayStart
}

// supervision counts the switch as on only after the first start, which switching it off would prevent.
func (p *pod) supervision() (found model.Supervision) {
	if !p.restarts() {
		found.Warning = fmt.Sprintf("the kubelet does not restart %s, and a Pod's restart policy cannot be changed: `ebb restart %s` makes new Pods",
			p.Metadata.Labels[labelName], p.Metadata.Labels[labelGroup])
		return found
	}
	main := p.statusOf(p.unitNames()[0])
	if main.State.Running != nil {
		found.Run = fmt.Sprintf("%s/%d", p.Metadata.UID, main.RestartCount)
	}
	found.Possible, found.On = true, !p.switchedOff() && (found.Run != "" || main.hasEnded())
	return found
}
