// Package infrakit drives an InfraKit instance plugin, and optionally a flavor plugin, over their
// socket protocol.
package infrakit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// The tags of an instance.
const (
	tagID       = "ebb.id"
	tagGroup    = "ebb.group"
	tagName     = "ebb.name"
	tagRevision = "ebb.revision"
	tagManifest = "ebb.manifest"
	tagDrained  = "ebb.drained"

	tagInfraKitGroup = "infrakit.group"
	tagLogicalID     = "infrakit.logical_id"

	// maxManifest fits the common clouds. DigitalOcean takes 255 characters for key and value together,
	// which its plugin writes as "ebb::manifest:VALUE".
	maxManifest = 255 - len("ebb::manifest:")
)

// groupTag is the value of tagGroup. DigitalOcean takes no slash in a tag, and no name has a dot.
func groupTag(group model.GroupKey) string { return group.Stack() + "." + group.Name() }

type provider struct {
	settings
	env adapter.Env
}

// attempt is stored before a Provision. The plugin picks the ID and takes no idempotency key, and its
// listing may lag, so only this record tells a first call from a repeated one.
type attempt struct {
	At time.Time `json:"at"`
	// ID is the plugin's, once it has answered.
	ID string `json:"id,omitempty"`
}

func attemptKey(id string) string { return "infrakit/attempt/" + id }

func (p *provider) Create(ctx context.Context, s *model.Subject) (placed model.Placement, err error) {
	found, err := p.find(ctx, s)
	if err != nil {
		return placed, err
	}
	if len(found) == 0 {
		made := description{LogicalID: logicalID(s)}
		if made.ID, err = p.provisionOnce(ctx, s); err != nil {
			return placed, err
		}
		if p.Address != "" && p.addressOf(made) == "" {
			if found, err = p.find(ctx, s); err != nil {
				return placed, err
			}
		}
		found = append(found, made)
	}
	placed.Handle, placed.Address = found[0].ID, p.addressOf(found[0])
	if p.Address != "" && placed.Address == "" {
		return placed, model.Pendingf("plugin %s does not yet describe %s with %s", p.Plugin, placed.Handle, p.Address)
	}
	return placed, nil
}

func logicalID(s *model.Subject) *string {
	if len(s.Spec.Names) == 0 {
		return nil
	}
	return &s.Name
}

func (p *provider) provisionOnce(ctx context.Context, s *model.Subject) (string, error) {
	var earlier attempt
	data, tried, err := p.env.Blobs.Get(ctx, attemptKey(s.ID))
	if err == nil && tried {
		err = json.Unmarshal(data, &earlier)
	}
	if s.Doubt.After(earlier.At) {
		earlier.At = s.Doubt
	}
	switch lag := s.Spec.ListLag; {
	case err != nil || earlier.ID != "":
		return earlier.ID, err
	case tried && time.Since(earlier.At) < lag.Std():
		return "", model.Pendingf("an earlier Provision was cut short; ebb repeats it only if plugin %s does not list the instance within %s", p.Plugin, lag)
	}
	spec, err := p.prepare(ctx, s)
	if err != nil {
		return "", err
	}
	note := func(id string) error {
		data, _ := json.Marshal(attempt{At: time.Now(), ID: id}) // plain data
		return p.env.Blobs.Put(context.WithoutCancel(ctx), attemptKey(s.ID), data)
	}
	if err := note(""); err != nil {
		return "", err
	}
	answer, err := p.plugin(p.Plugin, s.Dir).call(ctx, "Instance.Provision", params{Spec: spec})
	_, said := errors.AsType[*saidError](err)
	if _, unsent := errors.AsType[unsentError](err); said || unsent {
		return "", errors.Join(err, p.env.Blobs.Delete(ctx, attemptKey(s.ID)))
	}
	if err == nil && answer.ID == "" {
		err = fmt.Errorf("plugin %s gave the new instance no ID", p.Plugin)
	}
	return answer.ID, errors.Join(err, note(answer.ID))
}

// prepare returns what to provision, as the flavor plugin has amended it.
func (p *provider) prepare(ctx context.Context, s *model.Subject) (*instanceSpec, error) {
	tags := map[string]string{tagID: s.ID, tagGroup: groupTag(s.Group), tagName: s.Name, tagRevision: s.Revision}
	if manifest := s.Manifest(); len(s.Ports) > 0 && len(manifest) <= maxManifest {
		tags[tagManifest] = manifest
	}
	if p.Group != "" {
		tags[tagInfraKitGroup] = p.Group
	}
	spec := &instanceSpec{Properties: s.Properties, Tags: maps.Clone(tags), LogicalID: logicalID(s)}
	if len(spec.Properties) == 0 {
		spec.Properties = json.RawMessage("{}")
	}
	if spec.LogicalID != nil {
		spec.Tags[tagLogicalID] = s.Name
	}
	if err := p.plugin(p.Plugin, s.Dir).do(ctx, "Instance.Validate", params{Properties: spec.Properties}); err != nil || p.Flavor == nil {
		return spec, err
	}
	flavor := p.plugin(p.Flavor.Plugin, s.Dir)
	args := params{Properties: p.flavorProperties(), Allocation: &allocation{LogicalIDs: s.Spec.Names}}
	if spec.LogicalID == nil {
		args.Allocation.Size = s.Spec.Size
	}
	if err := flavor.do(ctx, "Flavor.Validate", args); err != nil {
		return nil, err
	}
	args.Spec, args.Index = spec, &index{Group: cmp.Or(p.Group, s.Group.Name()), Sequence: s.Number}
	answer, err := flavor.call(ctx, "Flavor.Prepare", args)
	if err != nil || answer.Spec == nil {
		return nil, cmp.Or(err, fmt.Errorf("plugin %s prepared nothing", flavor.name))
	}
	// Without its tags the instance could not be found again.
	if answer.Spec.Tags == nil {
		answer.Spec.Tags = map[string]string{}
	}
	maps.Copy(answer.Spec.Tags, tags)
	return answer.Spec, nil
}

func (p *provider) flavorProperties() json.RawMessage {
	if len(p.Flavor.Properties) == 0 {
		return json.RawMessage("{}")
	}
	return p.Flavor.Properties
}

// Destroy lets the flavor plugin drain the instance first. Unlike InfraKit, it does not go on when that fails.
func (p *provider) Destroy(ctx context.Context, s *model.Subject) error {
	found, err := p.find(ctx, s)
	if err != nil {
		return err
	}
	why := &reason{"terminate"}
	if s.Reason == model.ForUpdate || s.Reason == model.ForReplace {
		why.Reason = "rolling_update"
	}
	for _, d := range found {
		if err := p.drain(ctx, s, d); err != nil {
			if s.Reached == model.Served && !s.Forced {
				return err
			}
			p.warn(s.Group, s.Name+" is destroyed without a drain: "+err.Error())
		}
		if err := p.plugin(p.Plugin, s.Dir).do(ctx, "Instance.Destroy", params{Instance: d.ID, Context: why}); err != nil {
			return err
		}
	}
	return p.env.Blobs.Delete(ctx, attemptKey(s.ID))
}

func (p *provider) drain(ctx context.Context, s *model.Subject, d description) error {
	if p.Flavor == nil || d.Tags[tagDrained] != "" {
		return nil
	}
	if err := p.plugin(p.Flavor.Plugin, s.Dir).do(ctx, "Flavor.Drain", params{Properties: p.flavorProperties(), Instance: d}); err != nil {
		return err
	}
	// The mark spares a machine that is slow to go a second drain. Not every plugin can label.
	_ = p.plugin(p.Plugin, s.Dir).do(ctx, "Instance.Label", params{Instance: d.ID, Labels: map[string]string{tagDrained: "true"}})
	return nil
}

func (p *provider) warn(group model.GroupKey, message string) {
	if p.env.Warn != nil {
		p.env.Warn(group, message)
	}
}

func (*provider) Start(context.Context, *model.Subject) error {
	return model.Refusef("InfraKit plugins cannot start an instance")
}

func (*provider) Stop(context.Context, *model.Subject) error {
	return model.Refusef("InfraKit plugins cannot stop an instance")
}

func (*provider) DeleteVolume(context.Context, *model.Volume) error {
	return model.Refusef("InfraKit plugins have no volumes")
}
