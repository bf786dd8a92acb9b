package world

import (
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
)

// Store is a fake of ebb's store: what has been committed, and nothing else.
type Store struct {
	Groups    map[model.GroupKey]*model.Group
	Instances map[string]*model.Instance
	Volumes   map[string]*model.Volume
	Actions   map[string]*model.Action
	Changes   map[uint64]*model.Change
	Events    []model.Event

	byGroup map[model.GroupKey][]*model.Instance
}

// Prior holds what a commit replaced, by key. A record that is new has a nil entry.
type Prior struct {
	Groups    map[model.GroupKey]*model.Group
	Instances map[string]*model.Instance
	Volumes   map[string]*model.Volume
}

// NewStore returns an empty store.
func NewStore() *Store {
	return &Store{
		Groups: map[model.GroupKey]*model.Group{}, Instances: map[string]*model.Instance{}, Volumes: map[string]*model.Volume{},
		Actions: map[string]*model.Action{}, Changes: map[uint64]*model.Change{}, byGroup: map[model.GroupKey][]*model.Instance{},
	}
}

// Commit stores the writes, all at once.
func (s *Store) Commit(w *model.Writes) Prior {
	prior := Prior{
		Groups:    commit(s.Groups, w.Groups, func(g *model.Group) model.GroupKey { return g.Key }),
		Instances: commit(s.Instances, w.Instances, func(in *model.Instance) string { return in.ID }),
		Volumes:   commit(s.Volumes, w.Volumes, func(v *model.Volume) string { return v.ID }),
	}
	commit(s.Actions, w.Actions, func(a *model.Action) string { return a.ID })
	commit(s.Changes, w.Changes, func(c *model.Change) uint64 { return c.ID })
	s.Events = append(s.Events, w.Events...)
	byNumber := func(a, b *model.Instance) int { return a.Number - b.Number }
	for _, in := range w.Instances.Put {
		if i, found := slices.BinarySearchFunc(s.byGroup[in.Group], in, byNumber); found {
			s.byGroup[in.Group][i] = in
		} else {
			s.byGroup[in.Group] = slices.Insert(s.byGroup[in.Group], i, in)
		}
	}
	for _, in := range w.Instances.Drop {
		s.byGroup[in.Group] = slices.DeleteFunc(s.byGroup[in.Group], func(other *model.Instance) bool { return other.ID == in.ID })
	}
	return prior
}

func commit[K comparable, T any](records map[K]*T, delta model.Delta[T], keyOf func(*T) K) map[K]*T {
	if delta.Len() == 0 {
		return nil
	}
	prior := make(map[K]*T, delta.Len())
	for _, record := range delta.Put {
		key := keyOf(record)
		prior[key], records[key] = records[key], record
	}
	for _, record := range delta.Drop {
		key := keyOf(record)
		prior[key] = records[key]
		delete(records, key)
	}
	return prior
}

// Of returns a group's instances, oldest first. The slice is good until the next commit.
func (s *Store) Of(key model.GroupKey) []*model.Instance { return s.byGroup[key] }

// Keys returns the keys of all groups, in order.
func (s *Store) Keys() []model.GroupKey { return slices.Sorted(maps.Keys(s.Groups)) }

// Records returns all that is stored, in an order that depends on nothing else.
func (s *Store) Records() model.Records {
	return model.Records{
		Groups: inOrder(s.Groups), Instances: inOrder(s.Instances), Volumes: inOrder(s.Volumes),
		Actions: inOrder(s.Actions), Changes: inOrder(s.Changes), Events: s.Events,
	}
}

func inOrder[K ~string | ~uint64, T any](records map[K]*T) []*T {
	ordered := make([]*T, 0, len(records))
	for _, key := range slices.Sorted(maps.Keys(records)) {
		ordered = append(ordered, records[key])
	}
	return ordered
}
