package store

import (
	"context"
	"path"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// leftoverPrefix begins the blobs in which format 1 notes the instances that force has left on a
// borrowed machine: "inventory/HOST/INSTANCE", with the instance's folder, ".../STACK.GROUP.INSTANCE".
const leftoverPrefix = "inventory/"

// leftoversFrom1 makes records of those blobs. One whose instance still has a record needs none.
func (t *Term) leftoversFrom1(ctx context.Context, records *model.Records) error {
	keys, err := t.Blobs().Keys(ctx, leftoverPrefix)
	if err != nil {
		return err
	}
	for _, key := range keys {
		folder, _, err := t.Blobs().Get(ctx, key)
		if err != nil {
			return err
		}
		if v := leftoverFrom1(records, key, string(folder)); v != nil {
			if err := t.Commit(ctx, &model.Writes{Volumes: model.Delta[model.Volume]{Put: []*model.Volume{v}}}); err != nil {
				return err
			}
			records.Volumes = append(records.Volumes, v)
		}
		if err := t.Blobs().Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

func leftoverFrom1(records *model.Records, key, folder string) *model.Volume {
	hostID, id, _ := strings.Cut(strings.TrimPrefix(key, leftoverPrefix), "/")
	all := model.Roster{Instances: records.Instances}
	host, in := all.Find(hostID), all.Find(id)
	if host == nil || in != nil && in.MayExist() || slices.ContainsFunc(records.Volumes, func(v *model.Volume) bool { return v.ID == id }) {
		return nil
	}
	hosts := slices.IndexFunc(records.Groups, func(g *model.Group) bool { return g.Key == host.Group })
	if hosts < 0 {
		return nil
	}
	all.Group = records.Groups[hosts]
	group := strings.TrimSuffix(strings.TrimPrefix(path.Base(folder), host.Group.Stack()+"."), "."+id)
	return &model.Volume{
		ID: id, Name: model.Leftover, State: model.Deleting, Path: folder, Group: host.Group.Sibling(group), Instance: id, Owner: id,
		Provider: model.Adapter{Type: "process"}, Host: all.Reach(host), Dir: all.Group.Spec.Dir, Bundle: all.Group.Spec.Bundle,
	}
}
