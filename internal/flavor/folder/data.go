package folder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// source returns the member that a snapshot is taken and verified on: the leader, or else the oldest that is healthy.
func source(c *model.Cluster, view model.ClusterView) (found *model.InstanceInfo) {
	for _, in := range slices.Backward(c.Members) {
		if m := view.Members[in.ID]; in.Phase == model.Serving && m.Healthy {
			if found = in; m.Leader {
				break
			}
		}
	}
	return found
}

func (f *flavor) Snapshot(ctx context.Context, c *model.Cluster, store func(string, func(io.Writer) error) error) (model.Contents, error) {
	view, err := f.available(ctx, c)
	if err != nil {
		return model.Contents{}, err
	}
	k := stepOn(model.OpSnapshot, source(c, view))
	if k.on == nil {
		return model.Contents{}, errors.New("no member is healthy")
	}
	return model.Contents{Version: view.Members[k.on.ID].Version}, store("data", func(w io.Writer) error {
		k.stream = w
		return f.do(ctx, c, k)
	})
}

// VerifySnapshot takes the last line of the step for the number of keys.
func (f *flavor) VerifySnapshot(ctx context.Context, c *model.Cluster, from *model.Origin) (keys int64, err error) {
	i := slices.IndexFunc(c.Members, func(in *model.InstanceInfo) bool { return in.Phase == model.Serving })
	if i < 0 {
		return 0, errors.New("no member serves, so the step verifySnapshot has none to run for")
	}
	err = from.Read(ctx, from.Snapshot.Parts[0], func(r io.Reader) error {
		out, err := f.run(ctx, c, call{input: input{Step: model.OpVerifySnapshot}, on: c.Members[i], feed: r})
		var counted bool
		if keys, counted = command.Remaining(out); err == nil && !counted {
			return errors.New("the flavor's verifySnapshot step must print how many keys it has found as its last line")
		}
		return err
	})
	return keys, err
}

func (*flavor) CheckRestore(context.Context, *model.Cluster, *model.Snapshot) (json.RawMessage, error) {
	return nil, nil
}

// Seed feeds the step restore with a snapshot, or with what a survivor exports. That is taken whole first.
func (f *flavor) Seed(ctx context.Context, c *model.Cluster, s *model.Launch, from *model.Origin) error {
	restore := func(r io.Reader) error {
		return f.do(ctx, c, call{input: input{Step: model.OpRestore}, on: s.InstanceInfo, feed: r})
	}
	if from.Snapshot != nil {
		return from.Read(ctx, from.Snapshot.Parts[0], restore)
	}
	// Its members ran on until they were stopped, so another may have come further by now.
	found, err := f.compare(ctx, c, from.Remains)
	if err != nil {
		return err
	}
	exported, err := os.Create(filepath.Join(from.Scratch, "export"))
	if err != nil {
		return err
	}
	defer exported.Close()
	k := onRemains(model.OpExport, &found.Remains[0])
	k.stream = exported
	if err := f.do(ctx, c, k); err != nil {
		return err
	}
	return restore(io.NewSectionReader(exported, 0, 1<<62))
}

func onRemains(op model.Op, at *model.Remains) call {
	k := call{input: input{Step: op}, at: at, env: []string{"EBB_INSTANCE=" + at.Name}}
	for i, volume := range at.Volumes {
		k.Volumes, k.env = append(k.Volumes, volume.Path), append(k.env, fmt.Sprint("EBB_REMAINS_", i+1, "=", volume.Path))
	}
	return k
}

// inspection is what the step inspect prints of a former member's volumes.
type inspection struct {
	// Position is higher for one that has come further.
	Position *int64 `json:"position"`
	Finding  string `json:"finding"`
}

// Assess refuses a cluster that is available.
func (f *flavor) Assess(ctx context.Context, c *model.Cluster, from *model.Origin) (model.Assessment, error) {
	ownMembers := slices.ContainsFunc(from.Remains, func(r model.Remains) bool {
		return slices.ContainsFunc(c.Members, func(in *model.InstanceInfo) bool { return in.Name == r.Name })
	})
	if view, err := f.observe(ctx, c); err == nil && view.Available && c.ID != "" && !c.Loading && ownMembers {
		return model.Assessment{}, model.Refusef("its cluster is available, so there is nothing to recover from")
	}
	return f.compare(ctx, c, from.Remains)
}

// compare returns the remains that have data, those that have come furthest first.
func (f *flavor) compare(ctx context.Context, c *model.Cluster, candidates []model.Remains) (found model.Assessment, err error) {
	var furthest int64
	for _, remains := range candidates {
		seen, err := ask[inspection](ctx, f, c, onRemains(model.OpInspect, &remains))
		if err == nil && seen.Position == nil {
			err = errors.New(`the flavor's inspect step must print an object with "position"`)
		}
		if err != nil {
			found.Findings = append(found.Findings, fmt.Sprintf("%s is left out, with whatever only it has: %v", remains.Name, err))
			continue
		}
		found.Findings = append(found.Findings, fmt.Sprintf("%s is at position %d. %s", remains.Name, *seen.Position, seen.Finding))
		if len(found.Remains) == 0 || *seen.Position > furthest {
			furthest, found.Remains = *seen.Position, slices.Insert(found.Remains, 0, remains)
		} else {
			found.Remains = append(found.Remains, remains)
		}
	}
	if len(found.Remains) == 0 {
		return found, model.Refusef("no member has data to start from: %s", fmt.Sprint(found.Findings))
	}
	return found, nil
}
