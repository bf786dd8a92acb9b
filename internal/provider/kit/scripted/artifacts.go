package scripted

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

//go:embed artifacts.sh
var artifactsLibrary string

// receiveSource is receive for a file that others will link to, and so must be on the disk.
const receiveSource = `cat >"$1.$$" && [ "$(wc -c <"$1.$$")" -eq "$2" ] && chmod 755 "$1.$$" && sync -f "$1.$$" && mv -f "$1.$$" "$1" ||
{ rm -f "$1.$$"; exit 1; }`

// ArtifactPath is known once Create's handle is recorded.
func (p *Provider) ArtifactPath(s *model.Subject, name string, a model.Artifact) string {
	dir := s.Handle
	if dir == "" && s.On == nil {
		dir = unitdir.Root(path.Join(p.env.Home, p.kind)).Instance(s.Instance)
	}
	return path.Join(dir, "artifacts", a.Key(), name)
}

// Stage gives the instance the artifacts that it lacks, and removes those that are not to be kept.
func (p *Provider) Stage(ctx context.Context, s *model.Subject, wanted map[string]model.Artifact, keep []string) error {
	if _, err := p.call(ctx, s, artifactsLibrary+"drop_artifacts "+shell.Quote(keep...)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		a := wanted[name]
		ready, err := p.bringSource(ctx, s, name, a)
		if err == nil && !ready {
			_, err = p.call(ctx, s, artifactsLibrary+"install_artifact "+shell.Quote(a.Key(), name, strconv.FormatBool(a.Unpack), strconv.Itoa(a.Strip)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bringSource copies the artifact's file unless the machine has it, and reports whether it is installed already.
func (p *Provider) bringSource(ctx context.Context, s *model.Subject, name string, a model.Artifact) (ready bool, err error) {
	machine := *cmp.Or(s.On, &model.Host{Name: "the controller's machine"})
	unlock, err := p.env.Artifacts.Copying.Lock(ctx, machine.Address+" "+a.Key())
	if err != nil {
		return false, err
	}
	defer unlock()
	said, err := p.call(ctx, s, artifactsLibrary+"artifact_state "+shell.Quote(a.Key(), name))
	state, processor, _ := strings.Cut(strings.TrimSpace(said), " ")
	if err != nil || state != "lacks" {
		return state == "ready", err
	}
	f, found := fileFor(a, processor)
	if !found {
		return false, model.Refusef("artifact %s has no file for %s, which is %s", name, machine.Name, processor)
	}
	cached, err := p.env.Artifacts.Fetch(ctx, name, f, s.Dir, s.ID)
	if err != nil {
		return false, err
	}
	if err := p.copySource(ctx, s, name, cached, path.Join(path.Dir(p.ArtifactPath(s, name, a)), ".source")); err != nil {
		return false, fmt.Errorf("cannot copy artifact %s to %s: %w", name, machine.Name, err)
	}
	return false, nil
}

// fileFor returns the file for what `uname -m` prints.
func fileFor(a model.Artifact, processor string) (model.ArtifactFile, bool) {
	for arch, f := range a.Files() {
		if arch == "" || arch == processor || unameOf(arch) == processor {
			return f, true
		}
	}
	return model.ArtifactFile{}, false
}

func (p *Provider) copySource(ctx context.Context, s *model.Subject, name, cached, target string) error {
	file, err := os.Open(cached)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	transfer := p.env.Artifacts.Begin("copying "+name, s.ID, info.Size())
	defer transfer.End()
	return p.feed(ctx, s.On, io.TeeReader(file, transfer), receiveSource, target, strconv.FormatInt(info.Size(), 10))
}
