package tofu

import (
	"context"
	"fmt"

	"example.com/ebb/internal/core/model"
)

// applyShared brings the group's shared resources up to date, and returns their outputs.
func (p *provider) applyShared(ctx context.Context, s *model.Subject, m module) (values, error) {
	if m == nil {
		return values{}, nil
	}
	d, err := p.open(ctx, sharedKey(s.Group), s.Dir)
	if err != nil {
		return nil, err
	}
	defer d.close()
	in, err := p.inputFor(m, s, map[string]any{})
	if err != nil {
		return nil, err
	}
	// Starting an instance of an older revision must not take the shared resources back with it.
	outdated := s.Phase != model.Creating && s.Phase != model.Restarting || m.digest() != p.Contents.Shared.digest()
	if d.Applied && (d.Digest == in.digest() || outdated) {
		return d.Outputs, nil
	}
	d.Group, d.Name = s.Group, "the shared module"
	var guard change
	if d.Applied {
		guard = change{forbid: []string{"replace"}, remedy: "instances still use it, so add a new resource beside it, or make a new group"}
	}
	if err := d.apply(ctx, in, guard); err != nil {
		return nil, fmt.Errorf("cannot apply the shared module: %w", err)
	}
	return d.Outputs, nil
}

// destroySharedIfUnused destroys the shared resources once no instance or volume of the group is left.
func (p *provider) destroySharedIfUnused(ctx context.Context, group model.GroupKey, dir string) error {
	if _, found, err := p.env.Blobs.Get(ctx, sharedKey(group)); err != nil || !found {
		return err
	}
	d, err := p.open(ctx, sharedKey(group), dir)
	if err != nil {
		return err
	}
	defer d.close()
	if instances, err := p.env.Blobs.Keys(ctx, instanceKey(group, "")); err != nil || len(instances) > 0 {
		return err
	}
	volumes, err := p.records(ctx, volumeKey(""))
	if err != nil {
		return err
	}
	for _, v := range volumes {
		if v.Group == group {
			return nil
		}
	}
	if err := d.destroy(ctx, p.Contents.Shared); err != nil {
		return fmt.Errorf("cannot destroy the shared module: %w", err)
	}
	return nil
}
