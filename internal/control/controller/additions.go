package controller

import (
	"context"
	"fmt"
	"slices"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

// describeAdditions puts in the plan what flavors add to the units of new groups and new revisions.
func (c *Controller) describeAdditions(ctx context.Context, d *draft) {
	configured := func(spec *model.GroupSpec) bool { return spec.Flavored() && len(spec.Units) > 0 }
	for i, ge := range d.edit.Groups {
		scene, spec := d.scenes[ge.After.Key], ge.After.Spec
		if scene == nil || !configured(spec) || ge.Before != nil && ge.Before.Spec.Revision == spec.Revision {
			continue
		}
		now, err := c.driver.Additions(ctx, scene, spec)
		before := now
		if err == nil && ge.Before != nil {
			if before = nil; configured(ge.Before.Spec) {
				before, err = c.driver.Additions(ctx, scene, ge.Before.Spec)
			}
		}
		if err != nil {
			d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("it is not known yet what ebb adds to the unit of %s: %v", ge.After.Key, err))
			continue
		}
		part := &d.plan.Groups[i]
		for _, text := range now {
			part.Additions = append(part.Additions, api.Addition{Text: text, New: !slices.Contains(before, text)})
		}
		for _, text := range before {
			if !slices.Contains(now, text) {
				part.Additions = append(part.Additions, api.Addition{Text: text, Dropped: true})
			}
		}
	}
}
