// Package artifact fetches the files of artifacts to the controller, and keeps them by digest.
package artifact

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"example.com/ebb/internal/adapter/keylock"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

const (
	// maxSize keeps a server that never ends from filling the disk of ebb's store.
	maxSize = 4 << 30
	// stallTimeout is how long a download may bring nothing.
	stallTimeout = time.Minute
	// keepUnused spares a file that was fetched for a request which is not stored yet.
	keepUnused = time.Hour
)

// Cache is the controller's folder of artifacts. It is safe for concurrent use.
type Cache struct {
	Transfers
	// Copying is for providers to lock, so that a machine is sent each file once.
	Copying  keylock.Set
	dir      string
	fetching keylock.Set // by digest
}

// NewCache returns the cache under ebb's home.
func NewCache(home string) *Cache { return &Cache{dir: filepath.Join(home, "artifacts")} }

// Fetch returns the path of a file that has its digest, and fetches it unless the cache has it. dir is
// the base of a relative File, and instance the ID of the one that waits, if any. Another digest is a refusal.
func (c *Cache) Fetch(ctx context.Context, name string, f model.ArtifactFile, dir, instance string) (string, error) {
	unlock, err := c.fetching.Lock(ctx, f.SHA256)
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(c.dir, f.SHA256)
	// The disk may have damaged it since, and a request that finds that out stops no member.
	if kept, err := os.Open(path); err == nil {
		sum, err := digestOf(kept)
		if kept.Close(); err == nil && sum == f.SHA256 {
			return path, os.Chtimes(path, time.Time{}, time.Now())
		}
	}
	if err := c.download(ctx, name, f, dir, instance, path); err != nil {
		return "", fmt.Errorf("cannot fetch artifact %s from %s: %w", name, cmp.Or(f.File, withoutQuery(f.URL)), err)
	}
	return path, nil
}

// withoutQuery drops what may be a signature.
func withoutQuery(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	u.RawQuery = ""
	return u.String()
}

func digestOf(r io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// download gives the file its name only once it is whole and has its digest.
func (c *Cache) download(ctx context.Context, name string, f model.ArtifactFile, dir, instance, path string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("nothing came for %s", model.Duration(stallTimeout))) })
	defer stall.Stop()
	source, size, err := open(ctx, f, dir)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	part, err := os.Create(path + ".part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	transfer := c.Begin("fetching "+name, instance, size)
	defer transfer.End()
	sum, err := digestOf(io.TeeReader(io.LimitReader(source, maxSize+1), io.MultiWriter(part, transfer, postponing{stall})))
	switch err = errors.Join(err, part.Close()); {
	case err != nil:
		return err
	case transfer.done.Load() > maxSize:
		return model.Refusef("it has more than %d GiB", maxSize>>30)
	case sum != f.SHA256:
		return model.Refusef("its sha256 is %s, and the spec has %s", sum, f.SHA256)
	}
	return os.Rename(part.Name(), path)
}

// postponing restarts a timer at each write.
type postponing struct{ *time.Timer }

func (p postponing) Write(data []byte) (int, error) {
	p.Reset(stallTimeout)
	return len(data), nil
}

// open returns the file's content, and its size or -1.
func open(ctx context.Context, f model.ArtifactFile, dir string) (io.ReadCloser, int64, error) {
	if f.File != "" {
		path := command.Absolute(dir, f.File)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return nil, 0, cmp.Or(err, errors.New("it is not a file"))
		}
		file, err := os.Open(path)
		return file, info.Size(), err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, f.URL, nil)
	if err != nil {
		return nil, 0, err
	}
	// Or net/http would unzip an archive that is served with Content-Encoding, and change its digest.
	req.Header.Set("Accept-Encoding", "identity")
	answer, err := http.DefaultClient.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, 0, failure.Err // without the address, which has its query
	} else if err != nil {
		return nil, 0, err
	}
	if answer.StatusCode != http.StatusOK {
		answer.Body.Close()
		return nil, 0, errors.New("the server answers " + answer.Status)
	}
	return answer.Body, answer.ContentLength, nil
}

// Prune removes the files that none of the specs has, and that have not been asked for lately.
func (c *Cache) Prune(specs []*model.GroupSpec) error {
	used := map[string]bool{}
	for _, spec := range specs {
		for _, a := range spec.Artifacts {
			for _, f := range a.Files() {
				used[f.SHA256] = true
			}
		}
	}
	entries, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if info, _ := entry.Info(); info != nil && !used[entry.Name()] && time.Since(info.ModTime()) > keepUnused {
			err = errors.Join(err, os.Remove(filepath.Join(c.dir, entry.Name())))
		}
	}
	return err
}
