//go:build real && linux

package torture

import (
	"slices"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

// order makes a change, or has it wait for the window, and reports whether it is stored. The window never
// opens, so the change goes on only by a later move or by a printed remedy.
func (r *rig) order(args ...string) bool {
	if !slices.Contains([]string{"apply", "update", "scale", "remove", "replace", "restart"}, args[0]) || !chance(r.habits, 0.25) {
		_, stored := r.change(args...)
		return stored
	}
	before := r.db.Instances
	_, stored := r.change(append(args, "--in-window")...)
	if !stored || r.busy {
		return stored
	}
	r.killController()
	r.awaitEnd()
	time.Sleep(time.Second) // in which a step that did not wait would begin
	same := func(a, b api.Instance) bool {
		return a.ID == b.ID && b.Phase == model.Serving && a.Since.Equal(b.Since) && a.Revision == b.Revision
	}
	if r.look() && !slices.EqualFunc(before, r.db.Instances, same) {
		r.fail(unagreed, "members have moved while the window is closed")
	}
	return stored
}
