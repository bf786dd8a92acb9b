package scripted

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

// unpack takes the instance's folder and a digest, which it notes once all is there.
const unpack = `cd "$1" && rm -f included && (cd work && tar -xzmf -) && echo "$2" >included`

// workDir is where the units of an instance on a host run.
func workDir(s *model.Subject) string { return path.Join(s.Handle, "work") }

// included is the files that an instance's units name, which go into their working folder on a host.
type included struct {
	paths  []string
	packed []byte
	digest string
}

func includedFor(s *model.Subject) (files included, err error) {
	var needed []string
	for _, u := range s.Units {
		needed = slices.Concat(needed, bundle.Named(s.Dir, s.Included, u.Command), bundle.Named(s.Dir, s.Included, u.Reload))
	}
	if slices.Sort(needed); len(needed) == 0 || s.On == nil {
		return files, nil
	}
	files.paths = slices.Compact(needed)
	files.packed, err = bundle.Pack(s.Dir, files.paths)
	files.digest = bundle.Digest(files.packed)
	return files, err
}

// copyIncluded copies the files unless the host has them.
func (p *Provider) copyIncluded(ctx context.Context, s *model.Subject, files included) error {
	if files.paths == nil {
		return nil
	}
	said, err := p.call(ctx, s, "has_included "+shell.Quote(files.digest)+" || echo no")
	if err != nil || said == "" {
		return err
	}
	if err := p.feed(ctx, s.On, bytes.NewReader(files.packed), unpack, s.Handle, files.digest); err != nil {
		return fmt.Errorf("cannot copy %s to host %s: %w", strings.Join(files.paths, ", "), s.On.Name, err)
	}
	return nil
}
