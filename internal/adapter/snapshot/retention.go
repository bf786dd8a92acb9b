package snapshot

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

// abandonedAfter is when files without a manifest are taken for those of a controller that died.
const abandonedAfter = 24 * time.Hour

// Prune deletes what a group need not keep. It touches only the snapshots that this very group has
// taken, and never the one with the ID inUse.
func (s *Store) Prune(ctx context.Context, g *model.Group, keep int, inUse string) error {
	all, _, err := s.List(ctx, string(g.Key))
	if err != nil {
		return err
	}
	own := slices.DeleteFunc(all, func(m *model.Snapshot) bool { return m.GroupID != g.ID })
	for _, m := range expired(own, keep) {
		if m.ID != inUse {
			err = errors.Join(err, s.Delete(ctx, m))
		}
	}
	return errors.Join(err, s.dropAbandoned(ctx, g.Key))
}

// expired returns the snapshots that go. Of those that are not verified only the newest stays, which may
// show why. Of the others the newest keep stay, or all with a keep of 0, and each that may have the only
// copy of some data: the one that a restore would take, one from before a restore, and one that has a
// quarter more keys than any later one that stays.
func expired(oldestFirst []*model.Snapshot, keep int) (old []*model.Snapshot) {
	counted, mostKeys, best := 0, int64(0), Default(oldestFirst)
	for i, m := range slices.Backward(oldestFirst) {
		switch keys := *cmp.Or(m.Keys, new(int64)); {
		case m.Verified.IsZero():
			if i < len(oldestFirst)-1 {
				old = append(old, m)
			}
		case m.Occasion == model.BeforeRestore:
		case keep == 0 || counted < keep || m == best || keys > mostKeys+mostKeys/4:
			counted, mostKeys = counted+1, max(mostKeys, keys)
		default:
			old = append(old, m)
		}
	}
	return old
}

// Delete removes the manifest first, so that no snapshot is listed without its files.
func (s *Store) Delete(ctx context.Context, m *model.Snapshot) error {
	if err := s.remove(ctx, path.Join(folderOf(m), manifestName)); err != nil {
		return err
	}
	names, err := s.list(ctx, folderOf(m))
	for _, name := range names {
		err = errors.Join(err, s.remove(ctx, name))
	}
	return err
}

func (s *Store) dropAbandoned(ctx context.Context, key model.GroupKey) error {
	names, err := s.list(ctx, string(key))
	for _, name := range names {
		where := layout.FindStringSubmatch(name)
		if where == nil || slices.Contains(names, path.Join(path.Dir(name), manifestName)) {
			continue
		}
		if began, unread := time.Parse(idTime, where[2][:len(idTime)]); unread == nil && time.Since(began) > abandonedAfter {
			err = errors.Join(err, s.remove(ctx, name))
		}
	}
	return err
}
