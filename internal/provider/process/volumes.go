package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
	"example.com/ebb/internal/provider/kit/volumeguard"
)

// checkPresent fails unless each of the instance's volumes is where its units are told that it is.
// Many programs would make an empty folder there, which would pass for the data.
func (p *local) checkPresent(s *model.Subject) error {
	for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
		v := s.Volumes[name]
		if v.Path == "" {
			continue
		}
		if _, err := os.Stat(v.Path); errors.Is(err, fs.ErrNotExist) {
			return p.missing(s, name)
		} else if err != nil {
			return fmt.Errorf("cannot attach volume %s: %w", name, err)
		}
	}
	return nil
}

func (p *local) missing(s *model.Subject, name string) error {
	v := s.Volumes[name]
	oldHome, own := strings.CutSuffix(v.Path, unitdir.Root("/process").Volume(v.ID))
	if _, err := os.Stat(p.root.Volume(v.ID)); err != nil || !own {
		return volumeguard.Missing(s, name, v.Path)
	}
	return fmt.Errorf("volume %s of %s is missing: %s does not exist, because ebb's home has moved. Its data is safe. "+
		"Move the home back, or make %s a symbolic link to %s", name, s.Name, v.Path, oldHome, p.env.Home)
}

func (p *local) DeleteVolume(ctx context.Context, v *model.Volume) error {
	if err := p.CanDeleteVolume(ctx, v); err != nil {
		return err
	}
	return unitdir.RemoveTree(p.root.Volume(v.ID))
}

// CanDeleteVolume looks at the instances of all groups, and at all processes.
func (p *local) CanDeleteVolume(_ context.Context, v *model.Volume) error {
	folder, err := filepath.EvalSymlinks(p.root.Volume(v.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	entries, err := os.ReadDir(p.root.Instances())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		labels, err := os.ReadFile(filepath.Join(p.root.Instances(), entry.Name(), "labels"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot tell whether volume %s is in use: %w", v.ID, err)
		}
		_, _, manifest := unitdir.ParseLabels(string(labels))
		if err := volumeguard.CheckManifest(v, manifest); err != nil {
			return err
		}
	}
	if pid := processUsing(folder); pid != "" {
		return volumeguard.InUse(v, "process "+pid)
	}
	return nil
}

// processUsing returns a process that works in the folder or has a file open there. Only Linux tells.
func processUsing(folder string) (pid string) {
	for _, pattern := range []string{"/proc/[0-9]*/cwd", "/proc/[0-9]*/fd/*"} {
		links, _ := filepath.Glob(pattern) // a valid pattern
		for _, link := range links {
			if target, _ := os.Readlink(link); strings.HasPrefix(target+"/", folder+"/") {
				return strings.Split(link, "/")[2]
			}
		}
	}
	return ""
}
