package world

import (
	"time"

	"example.com/ebb/internal/core/model"
)

// Holding is the credentials that a node has, by their seeds.
type Holding struct {
	Authority, Password model.Held[model.Seed]
	// Expires is when its certificate does, if ebb has issued one.
	Expires time.Time
}

// HoldingOf returns what a group's record gives to its members.
func HoldingOf(g *model.Group) Holding {
	c := &g.Credentials
	h := Holding{Authority: c.Authorities(), Password: model.HeldIn(c.StageOf(model.Password), c.Rotation.Old, c.Password)}
	if access := &g.Spec.Traits.Access; access.Issues() {
		h.Expires = c.Issued.Add(access.ValidFor.Std())
	}
	return h
}

// writeFiles gives a node its credentials. One that runs takes a certificate from its files, but a
// password only from Rotate, and some programs their authorities only from a start.
func (n *Node) writeFiles(g *model.Group) {
	if !g.Spec.Generates() {
		return
	}
	n.files = HoldingOf(g)
	trusted := n.Holding.Authority.Accepted
	if n.Holding.Authority, n.Holding.Expires = n.files.Authority, n.files.Expires; g.Spec.Traits.Access.RestartsForAuthority {
		n.Holding.Authority.Accepted = trusted
	}
}

// rotate sets the passwords of the members in service. It checks nothing, so that the planner's order
// alone must keep the members together.
func (w *World) rotate(scene *model.Scene) model.Result {
	for _, in := range scene.Serving() {
		n := w.nodes[in.ID]
		if n == nil || !n.Answers() {
			return failed(in.Name + " does not answer")
		}
		n.Holding.Password = HoldingOf(scene.Group).Password
	}
	return done()
}
