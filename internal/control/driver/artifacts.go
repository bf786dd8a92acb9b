package driver

import (
	"context"
	"maps"
	"slices"

	"example.com/ebb/internal/adapter/artifact"
	"example.com/ebb/internal/core/model"
)

// Artifacts returns the controller's cache.
func (d *Driver) Artifacts() *artifact.Cache { return d.env.Artifacts }

// FetchArtifacts puts each file of a spec's artifacts into the cache, for every architecture.
func (d *Driver) FetchArtifacts(ctx context.Context, spec *model.GroupSpec) error {
	for _, name := range slices.Sorted(maps.Keys(spec.Artifacts)) {
		for _, f := range spec.Artifacts[name].Files() {
			if _, err := d.env.Artifacts.Fetch(ctx, name, f, d.folders.find(ctx, spec.Dir, spec.Bundle), ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// stageNext brings the artifacts that the instance is about to start with.
func (j *job) stageNext(ctx context.Context) error {
	provider, s, err := j.locate(j.Instance)
	if err != nil {
		return err
	}
	if s.Phase == model.Restarting && s.Reason == model.ForUpdate {
		return j.stage(ctx, provider, s, j.group.Spec)
	}
	return j.stage(ctx, provider, s, s.Spec)
}

// stage brings a revision's artifacts. It keeps those of the instance's own revision, and of the two
// that it may go to next: the group's, and the one that a rollback returns to.
func (j *job) stage(ctx context.Context, provider model.Provider, s *model.Subject, revision *model.GroupSpec) error {
	stager, ok := provider.(model.Stager)
	if !ok || len(revision.Artifacts) == 0 {
		return nil
	}
	var keep []string
	for _, spec := range []*model.GroupSpec{s.Spec, j.group.Spec, j.group.Good} {
		if spec != nil {
			for _, a := range spec.Artifacts {
				keep = append(keep, a.Key())
			}
		}
	}
	return stager.Stage(ctx, s, revision.Artifacts, keep)
}

// artifactPaths returns where the instance has the artifacts of its revision, by name.
func (j *job) artifactPaths(s *model.Subject) (map[string]string, error) {
	if len(s.Spec.Artifacts) == 0 {
		return nil, nil
	}
	provider, err := j.providerAt(j.groupOf(s.Instance).SiteOf(s.Instance))
	paths := map[string]string{}
	if stager, ok := provider.(model.Stager); ok {
		for name, a := range s.Spec.Artifacts {
			paths[name] = stager.ArtifactPath(s, name, a)
		}
	}
	return paths, err
}
