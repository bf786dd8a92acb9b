package layout

import "github.com/sourcegraph/conc/iter"

// Each calls ask for all items at once, so that members that hang cost one time-out between them.
// iter.Map would run only one for each processor. A panic in ask is raised again in the caller.
func Each[T, R any](items []T, ask func(T) R) []R {
	return iter.Mapper[T, R]{MaxGoroutines: len(items)}.Map(items, func(item *T) R { return ask(*item) })
}
