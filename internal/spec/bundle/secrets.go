package bundle

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/ebb/internal/core/model"
)

// SecretFiles returns the files that a stack's secrets are in.
func SecretFiles(stack *model.StackSpec) (files []fs.FileInfo) {
	for _, g := range stack.Groups {
		for _, v := range g.Secrets() {
			if info, err := os.Stat(within(g.Dir, v.SecretFile)); err == nil && !info.IsDir() {
				files = append(files, info)
			}
		}
	}
	return files
}

// KeyFiles returns the private keys for SSH and TLS that a stack names. Unlike secrets, they may be included.
func KeyFiles(stack *model.StackSpec) (files []fs.FileInfo) {
	for _, g := range stack.Groups {
		var paths []string
		if g.SSH != nil {
			paths = append(paths, within(g.Dir, g.SSH.Key))
		}
		for _, key := range g.Traits.Access.Keys {
			each, _ := filepath.Glob(within(g.Dir, strings.ReplaceAll(key, model.SampleName, "*"))) // a path that is no pattern is tried as it is
			paths = append(append(paths, each...), within(g.Dir, key))
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && !info.IsDir() {
				files = append(files, info)
			}
		}
	}
	return files
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
