package kit

import (
	"slices"
	"testing"

	"example.com/ebb/internal/core/model"
)

func TestWitnessesThatServeAndStayComeFirst(t *testing.T) {
	c := &model.Cluster{
		Members: []*model.InstanceInfo{
			{ID: "draining", Phase: model.Draining}, {ID: "chosen", Phase: model.Serving}, {ID: "old", Phase: model.Serving},
			{ID: "joining", Phase: model.Joining}, {ID: "new", Phase: model.Serving},
		},
		Leavers: []*model.InstanceInfo{{ID: "chosen"}},
	}
	slices.SortStableFunc(c.Members, func(a, b *model.InstanceInfo) int { return CompareWitnesses(c, a, b) })
	var got []string
	for _, in := range c.Members {
		got = append(got, in.ID)
	}
	if want := []string{"old", "new", "draining", "chosen", "joining"}; !slices.Equal(got, want) {
		t.Errorf("the order is %q, want %q", got, want)
	}
}
