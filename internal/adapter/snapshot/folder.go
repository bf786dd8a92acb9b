package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// folder is storage on this machine, which only its owner can read.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

func (f folder) put(_ context.Context, name string, write func(io.Writer) error) error {
	dir := filepath.Dir(f.path(name))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".unfinished-")
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), f.path(name))
	}
	if err != nil {
		_ = os.Remove(file.Name()) // the first error is the one to tell
		_ = os.Remove(dir)         // only if it is empty
		return err
	}
	// Older snapshots are deleted on the strength of this one, so it must outlast a power cut.
	for name != "." && err == nil {
		name = path.Dir(name)
		err = syncFolder(f.path(name))
	}
	return err
}

func syncFolder(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

func (f folder) open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(f.path(name))
}

func (f folder) list(_ context.Context, below string) (names []string, err error) {
	const depth = 3
	err = fs.WalkDir(os.DirFS(string(f)), path.Clean(below), func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist), err != nil && name == "lost+found":
		case err != nil:
			return err
		case !entry.IsDir():
			names = append(names, name)
		case strings.Count(name, "/") >= depth:
			return fs.SkipDir
		}
		return nil
	})
	return names, err
}

func (f folder) remove(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Dir(f.path(name))) // only if it is empty
	return nil
}
