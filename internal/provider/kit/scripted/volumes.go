package scripted

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
	"example.com/ebb/internal/provider/kit/volumeguard"
)

// checkPresent returns commands that fail unless each volume that has been made is still there. Many
// programs would make an empty folder in its place, which would pass for the data.
func checkPresent(s *model.Subject) string {
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
		if at := s.Volumes[name].Path; at != "" {
			script.WriteString("[ -e " + shell.Quote(at) + " ] || fail " + shell.Quote(volumeguard.Missing(s, name, at).Error()) + "\n")
		}
	}
	return script.String()
}

// DeleteVolume removes the volume's folder. A leftover is destroyed by the script in its own.
func (p *Provider) DeleteVolume(ctx context.Context, v *model.Volume) error {
	if v.Name == model.Leftover {
		_, err := p.run(ctx, v.Host, "dir="+shell.Quote(v.Path)+"\n"+`[ ! -d "$dir" ] || sh "$dir/remove"`)
		return err
	}
	if err := p.CanDeleteVolume(ctx, v); err != nil {
		return err
	}
	_, err := p.run(ctx, v.Host, "remove_tree "+folderOf(v))
	return err
}

// CanDeleteVolume looks at all instances and processes of the volume's machine.
func (p *Provider) CanDeleteVolume(ctx context.Context, v *model.Volume) error {
	said, err := p.run(ctx, v.Host, "volume_users "+folderOf(v))
	if err != nil {
		return err
	}
	for line := range strings.Lines(said) {
		labels, isInstance := strings.CutPrefix(line, "instance ")
		if !isInstance {
			return volumeguard.InUse(v, strings.TrimSpace(line))
		}
		_, _, manifest := unitdir.ParseLabels(labels)
		if err := volumeguard.CheckManifest(v, manifest); err != nil {
			return err
		}
	}
	return nil
}

// folderOf returns an expression of the shell. The recorded path is trusted only as far as it names
// this volume.
func folderOf(v *model.Volume) string {
	within := unitdir.Root("").Volume(v.ID)
	if path.IsAbs(v.Path) && strings.HasSuffix(v.Path, "/"+within) {
		return shell.Quote(v.Path)
	}
	return `"$root"/` + shell.Quote(within)
}
