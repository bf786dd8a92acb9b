package layout

import (
	"slices"

	"github.com/sourcegraph/conc/iter"

	"example.com/ebb/internal/core/model"
)

// Going reports whether the instance is on its way out of the cluster, or about to be.
func Going(c *model.Cluster, in *model.Instance) bool {
	return in.Phase == model.Draining || in.Phase.Life() != model.Alive ||
		slices.ContainsFunc(c.Leavers, func(l *model.Instance) bool { return l.ID == in.ID })
}

// Each calls ask for all items at once, so that members that hang cost one time-out between them.
// iter.Map would run only one for each processor. A panic in ask is raised again in the caller.
func Each[T, R any](items []T, ask func(T) R) []R {
	return iter.Mapper[T, R]{MaxGoroutines: len(items)}.Map(items, func(item *T) R { return ask(*item) })
}
