package bundle

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Named returns those of the included paths that a command needs on a host: the ones that its
// program's path, or an argument beginning with ./, leads into. The rest may be keys.
func Named(dir string, included, args []string) (needed []string) {
	for i, arg := range args {
		name, isPath := path.Clean(arg), strings.HasPrefix(arg, "./") || i == 0 && strings.Contains(arg, "/")
		if !isPath || name == "." || !filepath.IsLocal(name) {
			continue
		}
		for _, entry := range included {
			if entry == "." {
				entry = name
			}
			if _, err := os.Stat(filepath.Join(dir, entry)); err == nil && strings.HasPrefix(name+"/", entry+"/") {
				needed = append(needed, entry)
			}
		}
	}
	slices.Sort(needed)
	return slices.Compact(needed)
}
