package sim

import (
	"context"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// secure gives a flavor certificates and a password of ebb's making. A raft is like etcd in that too.
func secure(g *model.GroupSpec, validFor model.Duration) {
	raft := g.Flavor.Type == "raft"
	g.Traits.Access = model.Access{Port: "client", User: "root", ValidFor: validFor, RestartsForAuthority: raft, OnePassword: raft}
}

func (a *author) secure() {
	a.dice = a.diceFor("credentials")
	if db := a.stack.Groups["db"]; db.Flavored() && db.Traits.RunsUnits && a.chance(0.4) {
		secure(db, pick(a.dice, seconds(90), seconds(90), seconds(600), seconds(90*86400)))
	}
}

// rotate may ask for a rotation, and reports whether it has.
func (a *author) rotate() bool {
	a.dice = a.diceFor("rotation")
	if !a.stack.Groups["db"].Generates() || !a.chance(0.3) {
		return false
	}
	_, _ = a.ask(engine.Request{ // a refusal is an answer too
		Kind: engine.Rotate, Target: "s/db", What: pick(a.dice, model.Authority, model.Authority, model.Password, model.Certificates),
		Overlap: pick(a.dice, nil, nil, new(seconds(30))),
	})
	return true
}

func (*adapters) Access() model.Access { return model.Access{} }

func (*adapters) CheckRotation(context.Context, *model.Cluster, *model.Launch) error { return nil }

func (a *adapters) Rotate(context.Context, *model.Cluster) error { return a.try(model.OpRotate, nil) }

func (*adapters) Login(*model.Cluster, string, time.Time) (model.Login, error) {
	return model.Login{}, nil
}

func (*adapters) Connect(*model.Cluster, model.Login, string) model.Connection {
	return model.Connection{}
}
