package bundle

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Named returns those of the included paths that a command needs on a host: the ones that an
// argument beginning with ./ leads into. The rest, which may be keys, stay on the controller.
func Named(dir string, included, args []string) (needed []string) {
	for _, arg := range args {
		name := path.Clean(arg)
		if !strings.HasPrefix(arg, "./") || name == "." || !filepath.IsLocal(name) {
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
