package world

import (
	"strconv"

	"example.com/ebb/internal/core/model"
)

// NameOf tells a source from every other.
func NameOf(source *model.Source) string {
	return source.Describe() + " at " + strconv.FormatInt(source.At.UnixNano(), 10)
}

// copyData takes a snapshot, or loads the data of a group's source.
func (w *World) copyData(call *model.Call) model.Result {
	g, result := call.Scene.Group, done()
	switch c := w.ClusterOf(g); {
	case call.Op == model.OpRestore:
		n := w.nodeOf(g, call.Instance)
		if n == nil || !n.Reachable() {
			return failed("its machine does not answer")
		}
		n.Seeded = NameOf(g.Source)
	case !c.Available():
		return pending("quorum is lost")
	case call.Op == model.OpFill:
		c.Loaded = NameOf(g.Source)
	default:
		w.Snapshots[g.Key], result.Output = w.Now, strconv.FormatInt(w.Now.UnixMilli(), 36)
	}
	return result
}
