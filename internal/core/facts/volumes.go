package facts

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

// Volumes indexes the records of all volumes, and holds the attempts at deleting them.
type Volumes struct {
	byID map[string]*model.Volume
	// loose holds those that no instance has, byGroup and byHost the same by their last place.
	loose   map[string]*model.Volume
	byGroup map[model.GroupKey]map[string]*model.Volume
	byHost  map[string]map[string]*model.Volume
	tries   map[string]*Tries
	// Running counts the deletions under way.
	Running int
}

// NewVolumes returns an empty index.
func NewVolumes() *Volumes {
	return &Volumes{
		byID: map[string]*model.Volume{}, loose: map[string]*model.Volume{}, tries: map[string]*Tries{},
		byGroup: map[model.GroupKey]map[string]*model.Volume{}, byHost: map[string]map[string]*model.Volume{},
	}
}

// Put adds or replaces a record.
func (vs *Volumes) Put(v *model.Volume) {
	vs.unindex(v.ID)
	vs.byID[v.ID] = v
	if v.State != model.Attached {
		vs.loose[v.ID] = v
		index(vs.byGroup, v.Group, v)
		if v.Host != nil {
			index(vs.byHost, v.Host.ID, v)
		}
	}
}

// Drop removes a record.
func (vs *Volumes) Drop(id string) {
	vs.unindex(id)
	delete(vs.byID, id)
	delete(vs.tries, id)
}

func (vs *Volumes) unindex(id string) {
	if v := vs.loose[id]; v != nil {
		delete(vs.loose, id)
		unindex(vs.byGroup, v.Group, id)
		if v.Host != nil {
			unindex(vs.byHost, v.Host.ID, id)
		}
	}
}

func index[K comparable](by map[K]map[string]*model.Volume, key K, v *model.Volume) {
	if by[key] == nil {
		by[key] = map[string]*model.Volume{}
	}
	by[key][v.ID] = v
}

func unindex[K comparable](by map[K]map[string]*model.Volume, key K, id string) {
	if delete(by[key], id); len(by[key]) == 0 {
		delete(by, key)
	}
}

// Get returns a record, or nil.
func (vs *Volumes) Get(id string) *model.Volume { return vs.byID[id] }

// All returns every record, and Loose those that no instance has.
func (vs *Volumes) All() []*model.Volume { return sorted(vs.byID) }

// Loose returns the records that no instance has.
func (vs *Volumes) Loose() []*model.Volume { return sorted(vs.loose) }

// LooseWhere is Loose for those that match. It asks about each, in any order.
func (vs *Volumes) LooseWhere(match func(*model.Volume) bool) []*model.Volume {
	matched := map[string]*model.Volume{}
	for id, v := range vs.loose {
		if match(v) {
			matched[id] = v
		}
	}
	return sorted(matched)
}

// OfGroup returns the loose volumes that a group of this key once had.
func (vs *Volumes) OfGroup(key model.GroupKey) []*model.Volume { return sorted(vs.byGroup[key]) }

// OnHost returns the loose volumes on a host.
func (vs *Volumes) OnHost(id string) []*model.Volume { return sorted(vs.byHost[id]) }

func sorted(set map[string]*model.Volume) []*model.Volume {
	if len(set) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Values(set), func(a, b *model.Volume) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), len(a.Owner)-len(b.Owner), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
}

// Try returns the attempts at deleting a volume.
func (vs *Volumes) Try(id string) Try {
	if ts := vs.tries[id]; ts != nil {
		return *(*ts)[0]
	}
	return Try{}
}

// Begin notes that a volume's deletion is about to be called.
func (vs *Volumes) Begin(call *model.Call) {
	if vs.tries[call.Volume.ID] == nil {
		vs.tries[call.Volume.ID] = &Tries{}
	}
	vs.Running++
	vs.tries[call.Volume.ID].begin(call, "", time.Time{})
}

// End takes in the result of that call.
func (vs *Volumes) End(call *model.Call, result model.Result, now time.Time) {
	vs.Running--
	if ts := vs.tries[call.Volume.ID]; ts != nil {
		(*ts)[0].end(result, now)
	}
}
