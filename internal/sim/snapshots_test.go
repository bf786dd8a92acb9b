package sim

import (
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// copies gives a flavor its steps for snapshots. Shards are filled, and the others get their data before they start.
func copies(g *model.GroupSpec) {
	if g.Traits.Ops = append(g.Traits.Ops, model.OpSnapshot, model.OpRecover); g.Flavor.Type != "shards" {
		g.Traits.Ops = append(g.Traits.Ops, model.OpRestore)
	}
}

func (a *author) addSnapshots() {
	a.dice = a.diceFor("snapshots")
	if db := a.stack.Groups["db"]; db.Flavored() && db.Traits.RunsUnits && a.stack.Groups["workers"] == nil && a.chance(0.35) {
		if copies(db); a.chance(0.8) {
			db.Snapshots = &model.SnapshotPolicy{Every: pick(a.dice, 0, 0, seconds(300))}
		}
	}
}

// restore may ask for a snapshot, a restore or a recovery, and reports whether it has.
func (a *author) restore() bool {
	a.dice = a.diceFor("restore")
	if !a.stack.Groups["db"].Does(model.OpSnapshot) || !a.chance(0.3) {
		return false
	}
	_, _ = a.ask(engine.Request{ // a refusal is an answer too
		Kind: pick(a.dice, engine.TakeSnapshot, engine.RestoreSnapshot, engine.RestoreSnapshot, engine.Recover), Target: "s/db",
	})
	return true
}
