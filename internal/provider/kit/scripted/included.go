package scripted

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

// unpack takes the instance's folder and a digest, which it notes once all is there.
const unpack = `cd "$1" && rm -f included && (cd work && tar -xzmf -) && echo "$2" >included`

// workDir is where the units of an instance on a host run.
func workDir(s *model.Subject) string { return path.Join(s.Handle, "work") }

// furnish copies the included files that the units name into their working folder.
func (p *Provider) furnish(ctx context.Context, s *model.Subject) error {
	var needed []string
	for _, u := range s.Units {
		needed = slices.Concat(needed, bundle.Named(s.Dir, s.Included, u.Command), bundle.Named(s.Dir, s.Included, u.Reload))
	}
	slices.Sort(needed)
	if needed = slices.Compact(needed); len(needed) == 0 {
		return nil
	}
	packed, err := bundle.Pack(s.Dir, needed)
	if err != nil {
		return err
	}
	digest := bundle.Digest(packed)
	has, err := p.call(ctx, s, "establish\ncat \"$dir/included\" 2>/dev/null || true")
	if err != nil || strings.TrimSpace(has) == digest {
		return err
	}
	if err := p.feed(ctx, s.On, bytes.NewReader(packed), unpack, s.Handle, digest); err != nil {
		return fmt.Errorf("cannot copy %s to host %s: %w", strings.Join(needed, ", "), s.On.Name, err)
	}
	return nil
}
