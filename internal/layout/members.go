package layout

import (
	"slices"

	"example.com/ebb/internal/model"
	"example.com/ebb/internal/panics"
)

// Going reports whether the instance is on its way out of the cluster, or about to be.
func Going(c *model.Cluster, in *model.Instance) bool {
	return in.Phase == model.Draining || in.Phase.Life() != model.Alive ||
		slices.ContainsFunc(c.Leavers, func(l *model.Instance) bool { return l.ID == in.ID })
}

// Each calls ask for all items at once, so that members that hang cost one time-out between them.
func Each[T, R any](items []T, ask func(T) R) []R {
	answers := make([]R, len(items))
	var wg panics.Group
	for i, item := range items {
		wg.Go(func() { answers[i] = ask(item) })
	}
	wg.Wait()
	return answers
}
