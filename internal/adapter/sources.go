package adapter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/ebb/internal/core/model"
)

// ErrNotCarried is the error for a file that only this machine's disk could give, where that is closed.
var ErrNotCarried = errors.New("the request does not carry it, and may read no file of the controller's")

// Sources reads the files whose content is stored with a spec, and keeps them, so that the spec can be
// read again on another machine.
type Sources struct {
	// Dir is the folder that relative paths start from.
	Dir string
	// Carried holds the files that were read elsewhere. They are preferred, and with Sealed they are all there is.
	Carried map[string]model.SourceFile
	Sealed  bool
	// Read holds each file that has been asked for.
	Read map[string]model.SourceFile
}

// SourceReader is the settings of an adapter that name such files. It is told before Describe.
type SourceReader interface{ UseSources(*Sources) }

// Path returns where a file is on this machine.
func (s *Sources) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.Dir, name)
}

// File returns a file of at most limit bytes.
func (s *Sources) File(name string, limit int) (model.SourceFile, error) {
	name = filepath.Clean(name)
	f, carried := s.Carried[name]
	if !carried && s.Sealed {
		return f, ErrNotCarried
	}
	size := int64(len(f.Data))
	if !carried {
		info, err := os.Stat(s.Path(name))
		if err != nil {
			return f, err
		} else if !info.Mode().IsRegular() {
			return f, errors.New("it is not a file")
		}
		if size, f.Executable = info.Size(), info.Mode()&0o100 != 0; size <= int64(limit) {
			if f.Data, err = os.ReadFile(s.Path(name)); err != nil {
				return f, err
			}
		}
	}
	if size > int64(limit) {
		return f, &TooLargeError{limit}
	}
	if s.Read == nil {
		s.Read = map[string]model.SourceFile{}
	}
	s.Read[name] = f
	return f, nil
}

// TooLargeError says that files are over their limit, in bytes.
type TooLargeError struct{ Limit int }

func (e *TooLargeError) Error() string { return fmt.Sprintf("it is over %d KiB", e.Limit>>10) }

// Folder returns the files in a folder and below it, by their paths within it, and at most limit bytes of
// them. It passes over each file and folder whose name is left out.
func (s *Sources) Folder(name string, limit int, leftOut func(name string) bool) (map[string]model.SourceFile, error) {
	files, room := map[string]model.SourceFile{}, limit
	add := func(path string) (err error) {
		files[path], err = s.File(filepath.Join(name, path), room)
		if room -= len(files[path].Data); errors.As(err, new(*TooLargeError)) {
			return &TooLargeError{limit}
		}
		return err
	}
	for carried := range s.Carried {
		path, err := filepath.Rel(name, carried)
		if err != nil || !filepath.IsLocal(path) || hasPart(path, leftOut) {
			continue
		}
		if err := add(path); err != nil {
			return nil, err
		}
	}
	switch {
	case len(files) > 0:
		return files, nil
	case s.Sealed:
		return nil, ErrNotCarried
	}
	if info, err := os.Stat(s.Path(name)); err != nil || !info.IsDir() {
		return nil, errors.New("there is no such folder")
	}
	return files, walk(os.DirFS(s.Path(name)), ".", leftOut, add)
}

func hasPart(path string, such func(string) bool) bool {
	for part := range strings.SplitSeq(path, "/") {
		if such(part) {
			return true
		}
	}
	return false
}

// walk follows links. The system's limit on them ends a loop.
func walk(root fs.FS, folder string, leftOut func(string) bool, visit func(path string) error) error {
	entries, err := fs.ReadDir(root, folder)
	for _, entry := range entries {
		if err != nil || leftOut(entry.Name()) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		var info fs.FileInfo
		switch info, err = fs.Stat(root, path); {
		case err != nil:
		case info.IsDir():
			err = walk(root, path, leftOut, visit)
		case info.Mode().IsRegular():
			err = visit(path)
		}
	}
	return err
}
