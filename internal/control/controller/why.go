package controller

import (
	"context"
	"fmt"
	"slices"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// maxLeavers bounds the leavers that an explanation names.
const maxLeavers = 5

// Why explains what a target waits for, and follows its waits into other groups.
func (c *Controller) Why(ctx context.Context, text string) (*api.Why, error) {
	if err := c.awaitFirstLook(ctx, text); err != nil {
		return nil, err
	}
	why := &api.Why{Groups: []api.Explained{}}
	return why, c.read(func() error {
		t, err := c.target(text)
		chain := slices.Clone(t.Groups)
		for i := 0; i < len(chain); i++ {
			explained := c.explain(c.current(chain[i]))
			if t.Instance == nil {
				explained.Leavers, explained.MoreLeavers = c.nextLeavers(chain[i])
			}
			if i == 0 && t.Instance != nil {
				explained.Waits = slices.DeleteFunc(explained.Waits, func(w model.Wait) bool {
					return w.Subject != t.Instance.Name && w.Subject != string(t.Instance.Group)
				})
			}
			for _, w := range explained.Waits {
				if other := c.engine.Group(w.On); other != nil && !slices.Contains(chain, other) && visible(text, w.On) {
					chain = append(chain, other)
				}
			}
			why.Groups = append(why.Groups, explained)
		}
		return err
	})
}

func (c *Controller) explain(g *plan.Group) api.Explained {
	s := g.Status
	explained := api.Explained{Group: g.Group.Key, State: s.State, Reason: s.Reason, Waits: append([]model.Wait{}, c.engine.Waits(g)...), More: s.MoreWaits}
	explained.Remedies = c.remediesOf(g)
	c.addTransfers(g, explained.Waits)
	for i, w := range explained.Waits {
		explained.Waits[i].Remedy = w.Remedies.String()
	}
	if halt := g.Group.Halt; halt != nil {
		explained.Safe = "Nothing more is removed or replaced, and no data is deleted, until a person answers."
		for _, in := range g.Instances {
			if in.Name == halt.Subject && in.Phase == model.Serving && g.Facts.Of(in.ID).Health == facts.Healthy {
				explained.Safe = fmt.Sprintf("%s is in service. %s", in.Name, explained.Safe)
			} else if in.Name == halt.Subject {
				explained.Safe = fmt.Sprintf("%s is %s. %s", in.Name, in.Phase, explained.Safe)
			}
		}
	}
	return explained
}

func (c *Controller) nextLeavers(g *plan.Group) (names []string, more int) {
	if g.Status.State == model.Settled || g.Group.Released {
		return nil, 0
	}
	for in := range c.engine.Remaining(g).Remove {
		switch {
		case in.Phase == model.Draining:
		case len(names) < maxLeavers:
			names = append(names, in.Name)
		default:
			more++
		}
	}
	return names, more
}
