package driver

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

// folders finds the folder that a spec's commands run in.
type folders struct {
	home, machine string
	blobs         model.Blobs
	mu            sync.Mutex
	// originals maps a copy to the spec's folder.
	originals map[string]string
}

// find returns the spec's own folder if it is on this machine with all that the spec includes, and
// otherwise the unpacked copy of that. A spec that includes nothing falls back on ebb's home, so that
// a removal still works.
func (f *folders) find(ctx context.Context, dir string, b model.Bundle) string {
	if holds(dir, b.Paths) && (b.Digest == "" || b.Machine == f.machine) {
		return dir
	}
	if b.Digest == "" {
		return f.home
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	copied := f.copyOf(dir, b.Digest)
	if holds(copied, nil) {
		return copied
	}
	data, _, err := f.blobs.Get(ctx, bundle.Key(b.Digest))
	if err == nil {
		err = bundle.Unpack(data, copied)
	}
	if err != nil { // commands fail for want of their folder, and are tried again
		slog.Error("cannot unpack what a spec includes", "folder", dir, "error", err)
	}
	return copied
}

func (f *folders) copyOf(dir, digest string) string {
	copied := filepath.Join(f.home, "included", digest+"-"+bundle.Digest([]byte(dir))[:8])
	if f.originals == nil {
		f.originals = map[string]string{}
	}
	f.originals[copied] = dir
	return copied
}

// original returns the spec's folder for a copy, which holds no secrets, and any other as it is.
func (f *folders) original(dir string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if own, copied := f.originals[dir]; copied {
		return own
	}
	return dir
}

// settle tells a host the folder that commands run in. An SSH key or configuration that the spec does
// not include is beside the spec, as secrets are.
func (f *folders) settle(host *model.Host, dir string) {
	host.Dir = dir
	for _, path := range []*string{&host.SSH.Key, &host.SSH.Config} {
		if own := f.original(dir); own != dir && besideSpec(*path) && !holds(dir, []string{*path}) {
			*path = filepath.Join(own, *path)
		}
	}
}

// Settle is settle for a host that is reached outside a call. dir is a spec's folder, or what Unpack returned.
func (d *Driver) Settle(host *model.Host, dir string) { d.folders.settle(host, dir) }

func besideSpec(path string) bool {
	return path != "" && !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/")
}

// Unpack makes the copy of what a spec in dir includes, before that is stored, and returns its path.
func (d *Driver) Unpack(dir string, included []byte) (string, error) {
	f := &d.folders
	f.mu.Lock()
	defer f.mu.Unlock()
	copied := f.copyOf(dir, bundle.Digest(included))
	if holds(copied, nil) {
		return copied, nil
	}
	return copied, bundle.Unpack(included, copied)
}

func holds(dir string, paths []string) bool {
	for _, path := range append([]string{"."}, paths...) {
		if _, err := os.Stat(filepath.Join(dir, path)); err != nil {
			return false
		}
	}
	return dir != ""
}
