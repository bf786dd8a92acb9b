package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec"
	"example.com/ebb/internal/spec/bundle"
)

// translateRequest turns a request of the API into one for the engine, reading its spec.
func (c *Controller) translateRequest(in *api.Request, who Caller) (req engine.Request, err error) {
	if err := in.Check(); err != nil {
		return req, err
	}
	req = engine.Request{
		Kind: engine.Kind(in.Kind), Target: in.Target, Command: in.Command, By: who.Name, Key: in.Key,
		All: in.All, Prune: in.Prune, KeepSize: in.KeepSize, Resume: in.Resume, Force: in.Force, DestroyData: in.DestroyData,
		More: in.More, To: in.To, Done: in.Done, Member: in.Member, AllAtOnce: in.AllAtOnce, AcceptDataLoss: in.AcceptDataLoss, Volume: in.Volume,
		InWindow: in.InWindow, Now: in.Now,
	}
	if req.What = model.Rotated(in.What); in.Overlap != "" {
		req.Overlap = new(model.Duration)
		if err := req.Overlap.UnmarshalText([]byte(in.Overlap)); err != nil || *req.Overlap == model.Forever {
			return req, api.Errorf(api.Invalid, "--overlap takes a duration, such as 1h")
		}
	}
	if in.Size != nil {
		req.Size = *in.Size
	}
	if in.Spec == nil || req.Kind != engine.Apply && req.Kind != engine.Update && req.Kind != engine.Adopt {
		return req, nil
	}
	file := *in.Spec
	if in.Seal != nil && who.trusted() && !bundle.Matches(file.Included, file.Dir) {
		file.Machine = "" // commands run in the copy, since the folder no longer has what was reviewed
	}
	if req.Stack, err = c.readSpec(&file, who); err != nil {
		return req, err
	}
	if g := req.Stack.Groups[strings.TrimPrefix(in.Target, req.Stack.Name+"/")]; g != nil && req.Kind == engine.Update {
		err = override(&g.Update, in)
	}
	return req, err
}

func override(policy *model.UpdatePolicy, in *api.Request) (err error) {
	if in.MaxGrowth != "" {
		if policy.MaxGrowth, err = model.ParseAmount(in.MaxGrowth); err != nil {
			return api.Errorf(api.Invalid, "--max-growth: %v", err)
		}
	}
	if in.MinAlive != "" {
		policy.MinAlive = new(model.Amount)
		if *policy.MinAlive, err = model.ParseAmount(in.MinAlive); err != nil {
			return api.Errorf(api.Invalid, "--min-alive: %v", err)
		}
	}
	if in.ReadySecs != nil {
		policy.ReadyFor = model.Duration(time.Duration(*in.ReadySecs) * time.Second)
	}
	return nil
}

// readSpec reads a spec among what the request carries. For a trusted caller, the spec's folder has the rest.
func (c *Controller) readSpec(file *api.Spec, who Caller) (*model.StackSpec, error) {
	opts := spec.Options{Name: file.Name, Dir: file.Dir, Vars: file.Vars, Catalog: c.config.Catalog, Folders: file.Folders, Sources: file.Sources, Sealed: !who.trusted()}
	if opts.Dir == "" {
		opts.Dir = c.config.Env.Home
	}
	if !filepath.IsAbs(opts.Dir) {
		return nil, api.Errorf(api.Invalid, "the spec's folder must be an absolute path")
	}
	dir := opts.Dir
	if len(file.Included) > 0 && who.trusted() && file.Machine != c.config.Place.Machine {
		copied, err := c.driver.Unpack(dir, file.Included)
		if err != nil {
			return nil, api.Errorf(api.Invalid, "%v", err)
		}
		opts.Dir = copied
	}
	stack, err := spec.Parse(append(file.Bytes, file.Text...), opts)
	if faults := (*spec.Faults)(nil); errors.As(err, &faults) && faults.Unsafe() {
		return nil, api.Errorf(api.Unsafe, "%v", err)
	} else if err != nil {
		return nil, api.Errorf(api.Invalid, "%v", err)
	}
	if len(stack.Include) > 0 && len(file.Included) == 0 {
		return nil, api.Errorf(api.Invalid, "the spec has `include`, and the request does not carry those files")
	}
	for name, g := range stack.Groups {
		if g.Dir = dir; len(stack.Include) > 0 {
			g.Bundle = model.Bundle{Digest: bundle.Digest(file.Included), Paths: stack.Include, Machine: file.Machine}
		}
		if data, _ := json.Marshal(g); len(data) > c.config.MaxSpec {
			return nil, api.Errorf(api.Invalid, "group %s has %d KiB, and this store takes %d; move large files to `include`", name, len(data)>>10, c.config.MaxSpec>>10)
		}
	}
	return stack, nil
}

// pinMachines notes, in each group that runs on the controller's machine, which machine that is. The same
// included files from yet another machine, such as the next runner of a CI, change nothing.
// The caller holds mu.
func (c *Controller) pinMachines(stack *model.StackSpec) {
	for name, g := range stack.Groups {
		old := c.engine.Group(model.KeyOf(stack.Name, name))
		if old != nil && old.Group.Spec.Bundle.Digest == g.Bundle.Digest && g.Bundle.Machine != c.config.Place.Machine && old.Group.Spec.Bundle.Machine != c.config.Place.Machine {
			g.Bundle.Machine = old.Group.Spec.Bundle.Machine
		}
		if !g.Traits.Local || g.Hosts != "" {
			continue
		}
		g.Machine = c.config.Place.Machine
		if old != nil && old.Group.Spec.Machine != "" && len(old.Instances) > 0 {
			g.Machine = old.Group.Spec.Machine
		}
	}
}

// keepBundle stores what a spec includes, before any record names it.
func (c *Controller) keepBundle(ctx context.Context, in *api.Request) error {
	if err := c.config.Writable(); err != nil || in.Spec == nil || len(in.Spec.Included) == 0 {
		return err
	}
	blobs, key := c.config.Term.Blobs(), bundle.Key(bundle.Digest(in.Spec.Included))
	if known, err := blobs.Keys(ctx, key); err != nil || len(known) > 0 {
		return err
	}
	return blobs.Put(ctx, key, in.Spec.Included)
}

// nameIncluded adds to each group's diff the included files that differ. The groups of a stack mostly share them.
func (c *Controller) nameIncluded(ctx context.Context, in *api.Request, d *draft) error {
	known := map[[2]string][]string{}
	for i, ge := range d.edit.Groups {
		if ge.Before == nil || ge.Before.Spec.Bundle.Digest == ge.After.Spec.Bundle.Digest {
			continue
		}
		digests := [2]string{ge.Before.Spec.Bundle.Digest, ge.After.Spec.Bundle.Digest}
		if _, done := known[digests]; !done {
			before, errBefore := c.includedFiles(ctx, in, digests[0])
			after, errAfter := c.includedFiles(ctx, in, digests[1])
			if err := cmp.Or(errBefore, errAfter); err != nil {
				return fmt.Errorf("cannot compare the included files: %w", err)
			}
			known[digests] = spec.DiffIncluded(before, after)
		}
		d.plan.Groups[i].Diff = append(d.plan.Groups[i].Diff, known[digests]...)
	}
	return nil
}

// includedFiles returns a bundle from the request or the store, and no files if neither has it.
func (c *Controller) includedFiles(ctx context.Context, in *api.Request, digest string) (map[string]bundle.File, error) {
	if in.Spec != nil && bundle.Digest(in.Spec.Included) == digest {
		files, err := bundle.Files(in.Spec.Included)
		if err != nil {
			return nil, api.Errorf(api.Invalid, "cannot unpack the included files: %v", err)
		}
		return files, nil
	}
	data, found, err := c.config.Term.Blobs().Get(ctx, bundle.Key(digest))
	if !found {
		return nil, err
	}
	return bundle.Files(data)
}

// storedSpecs returns each spec that an instance has, or that a group has or can roll back to.
func (c *Controller) storedSpecs() (specs []*model.GroupSpec) {
	for _, g := range c.engine.Groups() {
		specs = append(slices.AppendSeq(specs, maps.Values(g.Group.Older)), g.Group.Spec, g.Group.Good)
	}
	return slices.DeleteFunc(specs, func(s *model.GroupSpec) bool { return s == nil })
}

// dropUnusedBundles runs before the term takes requests, when no bundle can be about to be named.
func (c *Controller) dropUnusedBundles(ctx context.Context) {
	blobs := c.config.Term.Blobs()
	keys, err := blobs.Keys(ctx, bundle.KeyPrefix)
	if len(keys) == 0 && err == nil {
		return
	}
	used := map[string]bool{}
	for _, s := range c.storedSpecs() {
		used[bundle.Key(s.Bundle.Digest)] = true
	}
	for _, v := range c.engine.Volumes().All() {
		used[bundle.Key(v.Bundle.Digest)] = true
	}
	for _, key := range keys {
		if !used[key] {
			err = errors.Join(err, blobs.Delete(ctx, key))
		}
	}
	if err != nil {
		slog.Warn("cannot drop included files that no spec uses", "error", err)
	}
}
