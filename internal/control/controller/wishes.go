package controller

import (
	"context"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/model"
)

// Wish is something that the controller needs done to itself.
type Wish struct {
	Kind WishKind
	// Heir names the controller that should lead next. Empty is any other.
	Heir string
	// Addresses are those of the controllers that MoveIn gives the records to.
	Addresses []string
	// Needs is what each of them must have first.
	Needs api.Needs
}

// WishKind sorts wishes.
type WishKind int

// The kinds of wish.
const (
	// Yield: its own instance is next to go, so another controller must lead.
	Yield WishKind = iota + 1
	// MoveIn: a group of controllers that it has made is ready to take the records.
	MoveIn
	// MoveOut: what is left to destroy holds the controllers, so the records must go to one outside.
	MoveOut
)

// AwaitWish returns once the controller has a wish.
func (c *Controller) AwaitWish(ctx context.Context) (wish Wish, err error) {
	for wish.Kind == 0 && err == nil {
		err = c.await(ctx, time.Hour, func() (bool, error) {
			wish = c.wish()
			return wish.Kind != 0, nil
		})
	}
	return wish, err
}

// HoldBack says why the last wish cannot be granted. It is the controller's trouble while that wish stands.
func (c *Controller) HoldBack(wish Wish, reason string) {
	if c.Complain(reason); wish.Kind == MoveIn {
		c.heldBack.Store(&reason)
	}
}

func (c *Controller) wish() Wish {
	if c.yielding = c.yielding && c.self.heir != ""; c.yielding {
		c.yielding = false // the engine asks again if this comes to nothing
		return Wish{Kind: Yield, Heir: c.self.heir}
	}
	for _, p := range c.locate(c.self.held) {
		if slices.ContainsFunc(p.group.Status.Waits, func(w model.Wait) bool { return w.Kind == model.WaitOutside }) && c.config.Reachable {
			return Wish{Kind: MoveOut}
		}
	}
	if g := c.engine.Group(c.controllers); g != nil && c.config.Lone && g.Status.State == model.Settled && g.Group.Size() > 0 {
		wish := Wish{Kind: MoveIn}
		for _, in := range g.Serving() {
			wish.Addresses = append(wish.Addresses, layout.Endpoint(in, model.ControllerPort))
		}
		var groups []*model.Group
		for _, g := range c.engine.Groups() {
			groups = append(groups, g.Group)
		}
		wish.Needs.Files, wish.Needs.Variables = driver.Needs(groups)
		return wish
	}
	c.heldBack.Store(nil)
	return Wish{}
}

// noteControllers remembers which group, if any, is one of controllers.
func (c *Controller) noteControllers(groups []*model.Group) {
	for _, g := range groups {
		if g.Spec.Traits.Controllers {
			c.controllers = g.Key
		}
	}
}
