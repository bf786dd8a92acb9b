package tofu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
)

// claimKey names the blob that says which instance took a resource over. It outlasts the instance:
// a replacement of the same name would otherwise import what its predecessor is about to destroy.
func claimKey(address, id string) string {
	return fmt.Sprintf("tofu/claim/%x", sha256.Sum256([]byte(address+"\n"+id)))
}

// claimImports returns those of the instance's imports that no other instance has had.
func (p *provider) claimImports(ctx context.Context, d *deployment, s *model.Subject) (map[string]string, error) {
	imports := map[string]string{}
	for address, id := range p.Import[s.Name] {
		owner, taken, err := p.env.Blobs.Get(ctx, claimKey(address, id))
		if err != nil {
			return nil, err
		}
		if !taken || string(owner) == s.ID {
			imports[address] = id
		}
	}
	if len(imports) == 0 || maps.Equal(imports, d.Imported) {
		return imports, nil
	}
	for address, id := range imports {
		if err := p.env.Blobs.Put(ctx, claimKey(address, id), []byte(s.ID)); err != nil {
			return nil, err
		}
	}
	if d.Imported == nil {
		d.Imported = map[string]string{}
	}
	for address, id := range imports {
		// What an apply of this instance leaked is ebb's own to destroy.
		if !d.Doubts.cover(address) && !slices.Contains(d.Resources, address) {
			d.Imported[address] = id
		}
	}
	return imports, d.save(ctx)
}

// returnImports lets go of what an instance that never served had taken over, so that a failed
// takeover destroys nothing that was there before.
func (p *provider) returnImports(ctx context.Context, d *deployment) error {
	held := slices.DeleteFunc(slices.Sorted(maps.Keys(d.Imported)), func(address string) bool { return !slices.Contains(d.Resources, address) })
	if len(held) > 0 {
		in, err := d.storedInput(ctx)
		if err != nil {
			return err
		}
		if err := d.setUp(ctx, in, nil); err != nil {
			return err
		}
		if err := d.mutate(ctx, false, append([]string{"state", "rm"}, held...)...); err != nil {
			return err
		}
	}
	for address, id := range d.Imported {
		if err := p.env.Blobs.Delete(ctx, claimKey(address, id)); err != nil {
			return err
		}
	}
	return nil
}
