package driver

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Needs returns what any controller must have of its own to manage the groups: the files and the
// variables that hold their secrets, certificates and SSH keys.
func Needs(groups []model.Roster) (files, variables []string) {
	for _, g := range groups {
		spec := g.Group.Spec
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
		access := &spec.Traits.Access
		for _, path := range slices.Concat(access.Certificates, access.Keys) {
			for _, in := range g.Instances {
				// A key is read beside the spec, as any secret is.
				if own := strings.ReplaceAll(path, model.SampleName, in.Name); !in.Phase.Departed() && (slices.Contains(access.Keys, path) || !included(spec.Bundle, own)) {
					add(own)
				}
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
