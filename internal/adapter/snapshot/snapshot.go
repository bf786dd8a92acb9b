// Package snapshot stores snapshots in a folder or in S3. Each is a folder STACK/GROUP/ID with the
// program's own files and a manifest, which is written last. Nothing else is needed to list or read them.
package snapshot

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	// format is that of the manifest.
	format       = 1
	manifestName = "manifest.json"
	maxManifest  = 16 << 20
	idTime       = "20060102-150405"
)

// layout matches the name of a snapshot's file. Whatever else shares the location is left alone.
var layout = regexp.MustCompile(`^([^/]+/[^/]+)/(\d{8}-\d{6}-[a-z2-7]{6})/[^/]+$`)

// storage holds files by names with slashes.
type storage interface {
	// put stores a file whole or not at all.
	put(ctx context.Context, name string, write func(io.Writer) error) error
	// open fails with fs.ErrNotExist for a file that is not there.
	open(ctx context.Context, name string) (io.ReadCloser, error)
	// list returns the files below a folder, at any depth.
	list(ctx context.Context, folder string) ([]string, error)
	remove(ctx context.Context, name string) error
}

// Store is one location.
type Store struct {
	storage
	to string
}

// Open returns the store at a location, without calling anything. A relative folder is within dir.
func Open(at model.Location, dir string, resolve func(model.Value) (string, error)) (*Store, error) {
	if !strings.HasPrefix(at.To, s3Scheme) {
		if !filepath.IsAbs(at.To) {
			at.To = filepath.Join(dir, at.To)
		}
		return &Store{folder(at.To), at.To}, nil
	}
	b, err := openBucket(at, resolve)
	return &Store{b, at.To}, err
}

func (s *Store) String() string { return s.to }

// New returns the manifest of a snapshot that begins now.
func New(g *model.Group, flavor string) *model.Snapshot {
	now := time.Now().UTC()
	return &model.Snapshot{
		Format: format, ID: now.Format(idTime) + "-" + strings.ToLower(rand.Text()[:6]),
		Group: g.Key, GroupID: g.ID, Flavor: flavor, Occasion: g.Snapshots.Due, Began: now,
	}
}

func folderOf(m *model.Snapshot) string { return path.Join(string(m.Group), m.ID) }

// Save writes the manifest, with which a snapshot begins to exist.
func (s *Store) Save(ctx context.Context, m *model.Snapshot) error {
	return s.put(ctx, path.Join(folderOf(m), manifestName), func(w io.Writer) error {
		out := json.NewEncoder(w)
		out.SetIndent("", "  ")
		return out.Encode(m)
	})
}

// List returns the snapshots of a stack or a group, or all, oldest first. It names those whose manifest
// cannot be understood, since they must not hide the others.
func (s *Store) List(ctx context.Context, target string) (found []*model.Snapshot, unreadable []string, err error) {
	names, err := s.list(ctx, target)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list %s: %w", s, err)
	}
	for _, name := range names {
		if path.Base(name) != manifestName || !layout.MatchString(name) {
			continue
		}
		data, err := s.readManifest(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // it has just been deleted
		} else if err != nil {
			return nil, nil, fmt.Errorf("cannot read %s in %s: %w", name, s, err)
		}
		if m, err := parseManifest(name, data); err != nil {
			unreadable = append(unreadable, fmt.Sprintf("%s: %v", name, err))
		} else {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, func(a, b *model.Snapshot) int { return cmp.Or(a.Began.Compare(b.Began), strings.Compare(a.ID, b.ID)) })
	return found, unreadable, nil
}

func (s *Store) readManifest(ctx context.Context, name string) ([]byte, error) {
	file, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxManifest))
}

func parseManifest(name string, data []byte) (m *model.Snapshot, err error) {
	m = &model.Snapshot{}
	switch err := json.Unmarshal(data, m); {
	case err != nil:
		return nil, err
	case m.Format != format:
		return nil, fmt.Errorf("it has format %d, and this ebb reads %d", m.Format, format)
	case len(m.Parts) == 0 || slices.ContainsFunc(m.Parts, func(p model.Part) bool {
		return !layout.MatchString(path.Dir(name)+"/"+p.Name) || !filepath.IsLocal(p.Name)
	}):
		return nil, errors.New("it does not name files of its own folder")
	}
	where := layout.FindStringSubmatch(name) // a folder that was copied is known by where it is now
	m.Group, m.ID = model.GroupKey(where[1]), where[2]
	return m, nil
}

// Default returns the snapshot that a restore takes if none is named: the newest verified one that has
// data, and was not taken for an earlier restore. It is nil if there is none.
func Default(oldestFirst []*model.Snapshot) *model.Snapshot {
	for _, m := range slices.Backward(oldestFirst) {
		if !m.Verified.IsZero() && !m.Empty() && m.Occasion != model.BeforeRestore {
			return m
		}
	}
	return nil
}
