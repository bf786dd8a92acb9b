package driver

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"example.com/ebb/internal/bundle"
	"example.com/ebb/internal/model"
)

// folders finds the folder that a spec's commands run in.
type folders struct {
	home, machine string
	blobs         model.Blobs
	mu            sync.Mutex
}

// find returns the spec's own folder if it is on this machine with all that the spec includes. Otherwise it is
// the unpacked copy of what was included, and failing that ebb's home, so that a removal still works.
func (f *folders) find(ctx context.Context, dir string, b model.Bundle) string {
	if holds(dir, b.Paths) && (b.Digest == "" || b.Machine == f.machine) {
		return dir
	}
	if b.Digest == "" {
		return f.home
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	copied := filepath.Join(f.home, "included", b.Digest)
	if holds(copied, b.Paths) {
		return copied
	}
	data, _, err := f.blobs.Get(ctx, bundle.Key(b.Digest))
	if err == nil {
		err = bundle.Unpack(data, copied)
	}
	if err != nil {
		slog.Error("cannot unpack what a spec includes", "folder", dir, "error", err)
		return f.home
	}
	return copied
}

func holds(dir string, paths []string) bool {
	for _, path := range append([]string{"."}, paths...) {
		if _, err := os.Stat(filepath.Join(dir, path)); err != nil {
			return false
		}
	}
	return dir != ""
}
