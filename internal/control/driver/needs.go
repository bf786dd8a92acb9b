package driver

import (
	"os"
	"path/filepath"
	"slices"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Needs returns what any controller must have of its own to manage the groups: the files and the
// variables that hold their secrets and SSH keys.
func Needs(groups []*model.Group) (files, variables []string) {
	for _, g := range groups {
		spec := g.Spec
		add := func(path string) {
			if besideSpec(path) {
				path = filepath.Join(spec.Dir, path)
			}
			files = append(files, path)
		}
		for _, v := range spec.Secrets() {
			if v.SecretEnv != "" {
				variables = append(variables, v.SecretEnv)
			} else {
				add(v.SecretFile)
			}
		}
		if spec.SSH == nil {
			continue
		}
		for _, path := range []string{spec.SSH.Key, spec.SSH.Config} {
			if path != "" && !included(spec.Bundle, path) {
				add(path)
			}
		}
	}
	slices.Sort(files)
	slices.Sort(variables)
	return slices.Compact(files), slices.Compact(variables)
}

func included(b model.Bundle, path string) bool {
	return besideSpec(path) && slices.ContainsFunc(b.Paths, func(root string) bool {
		within, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(within)
	})
}

// Lacks returns those of the files and variables that this process does not have.
func Lacks(files, variables []string) (unread, unset []string) {
	unread = slices.DeleteFunc(slices.Clone(files), func(path string) bool {
		_, err := readSecret("", command.Absolute("", path))
		return err == nil
	})
	unset = slices.DeleteFunc(slices.Clone(variables), func(name string) bool {
		_, set := os.LookupEnv(name)
		return set
	})
	return unread, unset
}
