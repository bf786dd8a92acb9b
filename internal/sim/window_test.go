package sim

import (
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// addWindows gives some stacks a window that opens every minute or two.
func (a *author) addWindows() {
	if a.dice = a.diceFor("windows"); !a.chance(0.12) {
		return
	}
	for _, name := range sortedKeys(a.stack.Groups) {
		w := &model.Window{Cron: pick(a.dice, "* * * * *", "1/2 * * * *"), For: seconds(pick(a.dice, 6, 10, 30))}
		if err := w.Compile(); err != nil {
			panic(err)
		}
		g := a.stack.Groups[name]
		if g.Window = w; g.Traits.Access.Issues() {
			// A renewal restarts the deadline of a host that waits for its guests. It must not fall late in every window.
			g.Traits.Access.ValidFor += seconds(3)
		}
	}
}

// order makes a request, which may wait for a window or end such a wait.
func (a *author) order(req engine.Request) error {
	if d := a.diceFor("in window"); a.stack.Groups["db"].Window != nil {
		req.InWindow = req.Kind.CanWait() && !req.Force && !req.DestroyData && !req.AllAtOnce && !req.Done && d.chance(0.7)
		req.Now = req.Kind == engine.Resume && d.chance(0.3)
	}
	_, err := a.ask(req)
	return err
}
