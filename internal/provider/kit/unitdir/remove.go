package unitdir

import (
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveTree removes a local folder, even where a unit has made parts of it read-only.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	// What cannot be opened up shows in the second attempt's error.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
