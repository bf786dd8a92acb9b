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

// SelfRequest is something that the controller needs done to itself.
type SelfRequest struct {
	Kind SelfRequestKind
	// Successor names the controller that should lead next. Empty is any other.
	Successor string
	// Addresses are those of the controllers that MoveIn gives the records to.
	Addresses []string
	// Needs is what each of them must have first.
	Needs api.Needs
}

// SelfRequestKind sorts requests.
type SelfRequestKind int

// The kinds of request.
const (
	// Yield: its own instance is next to go, so another controller must lead.
	Yield SelfRequestKind = iota + 1
	// MoveIn: a group of controllers that it has made is ready to take the records.
	MoveIn
	// MoveOut: what is left to destroy holds the controllers, so the records must go to one outside.
	MoveOut
)

// AwaitSelfRequest returns once the controller has a request.
func (c *Controller) AwaitSelfRequest(ctx context.Context) (selfRequest SelfRequest, err error) {
	for selfRequest.Kind == 0 && err == nil {
		err = c.await(ctx, time.Hour, func() (bool, error) {
			selfRequest = c.selfRequest()
			return selfRequest.Kind != 0, nil
		})
	}
	return selfRequest, err
}

// HoldBack says why the last request cannot be granted. It is the controller's trouble while that request stands.
func (c *Controller) HoldBack(selfRequest SelfRequest, reason string) {
	if c.Complain(reason); selfRequest.Kind == MoveIn {
		c.heldBack.Store(&reason)
	}
}

func (c *Controller) selfRequest() SelfRequest {
	if c.yielding = c.yielding && c.self.successor != ""; c.yielding {
		c.yielding = false // the engine asks again if this comes to nothing
		return SelfRequest{Kind: Yield, Successor: c.self.successor}
	}
	for _, p := range c.locate(c.self.held) {
		if slices.ContainsFunc(p.group.Status.Waits, func(w model.Wait) bool { return w.Kind == model.WaitOutside }) && c.config.Reachable {
			return SelfRequest{Kind: MoveOut}
		}
	}
	if g := c.engine.Group(c.controllers); g != nil && c.config.Lone && g.Status.State == model.Settled && g.Group.Size() > 0 {
		selfRequest := SelfRequest{Kind: MoveIn}
		for _, in := range g.Serving() {
			selfRequest.Addresses = append(selfRequest.Addresses, layout.Endpoint(in.Info(), model.ControllerPort))
		}
		var groups []model.Roster
		for _, g := range c.engine.Groups() {
			groups = append(groups, g.Roster)
		}
		selfRequest.Needs.Files, selfRequest.Needs.Variables = driver.Needs(groups)
		return selfRequest
	}
	c.heldBack.Store(nil)
	return SelfRequest{}
}

// noteControllers remembers which group, if any, is one of controllers.
func (c *Controller) noteControllers(groups []*model.Group) {
	for _, g := range groups {
		if g.Spec.Traits.Controllers {
			c.controllers = g.Key
		}
	}
}
