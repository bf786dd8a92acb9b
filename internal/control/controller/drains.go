package controller

import (
	"slices"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

const (
	keptDrains  = 200
	keptSamples = 240
)

// drains remembers the counts that recent drains have reported, oldest drain first. Nothing is
// decided by them, so they are not stored, and each term begins without any.
type drains struct {
	all  []*api.Drain
	open map[string]*api.Drain
}

// note takes in the instances of a commit.
func (d *drains) note(w model.Delta[model.Instance], now time.Time) {
	for _, in := range w.Put {
		if drain := d.open[in.ID]; drain != nil && in.Remaining != nil {
			addSample(drain, api.Sample{At: now, Remaining: *in.Remaining})
		} else if drain == nil && in.Phase == model.Draining && in.Remaining != nil && *in.Remaining > 0 {
			d.begin(in, now)
		}
		if in.Phase != model.Draining {
			d.end(in.ID, now)
		}
	}
	for _, in := range w.Drop {
		d.end(in.ID, now)
	}
}

func (d *drains) begin(in *model.Instance, now time.Time) {
	if len(d.all) == keptDrains {
		oldest := slices.IndexFunc(d.all, func(drain *api.Drain) bool { return !drain.Ended.IsZero() })
		if oldest < 0 {
			return
		}
		d.all = slices.Delete(d.all, oldest, oldest+1)
	}
	if d.open == nil {
		d.open = map[string]*api.Drain{}
	}
	drain := &api.Drain{Group: in.Group, Instance: in.Name, Samples: []api.Sample{{At: now, Remaining: *in.Remaining}}}
	d.all, d.open[in.ID] = append(d.all, drain), drain
}

func (d *drains) end(id string, now time.Time) {
	if drain := d.open[id]; drain != nil {
		drain.Ended = now
		delete(d.open, id)
	}
}

// addSample keeps the first and the newest. When there is no room, it drops the sample whose
// neighbours are closest in time, so that those left are spread over the whole drain.
func addSample(drain *api.Drain, sample api.Sample) {
	samples := drain.Samples
	if samples[len(samples)-1].Remaining == sample.Remaining {
		return
	}
	if samples = append(samples, sample); len(samples) > keptSamples {
		gap := func(i int) time.Duration { return samples[i+1].At.Sub(samples[i-1].At) }
		densest := 1
		for i := 2; i < len(samples)-1; i++ {
			if gap(i) < gap(densest) {
				densest = i
			}
		}
		samples = slices.Delete(samples, densest, densest+1)
	}
	drain.Samples = samples
}

// Drains lists a target's recent drains that had anything to move.
func (c *Controller) Drains(text string) (*api.Drains, error) {
	list := &api.Drains{Drains: []api.Drain{}}
	return list, c.read(func() error {
		matches, err := c.filter(text)
		if err != nil {
			return err
		}
		for _, drain := range c.drains.all {
			if matches(drain.Group, drain.Instance) {
				view := *drain
				view.Samples = slices.Clone(drain.Samples)
				if g := c.engine.Group(drain.Group); g != nil && view.Ended.IsZero() {
					view.Held, view.Since = g.Group.Paused == model.ByUser || g.Group.Halt != nil, model.Latest(g.Group.Edited, view.Samples[0].At)
				}
				list.Drains = append(list.Drains, view)
			}
		}
		return nil
	})
}
