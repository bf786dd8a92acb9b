package spec

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const maxNameLength = 63

// nameRule says which names are safe where ebb puts them: in paths, labels, variables and targets.
type nameRule struct {
	pattern *regexp.Regexp
	hint    string
}

var (
	plainName = nameRule{regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_-]*[A-Za-z0-9])?$`),
		"use letters, digits, - and _, with a letter or digit at each end"}
	instanceName = nameRule{regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$`),
		"use letters, digits, dots, - and _, with a letter or digit at each end"}
	wordName = nameRule{regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?$`),
		"use letters, digits, - and _; begin with a letter, and end with a letter or digit"}
	variableName = nameRule{regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`),
		"use letters, digits and _, and do not begin with a digit"}
)

func (r *report) checkName(at position, key, noun, name string, rule nameRule) {
	switch {
	case !rule.pattern.MatchString(name):
		r.add(at, key, quote(name)+" cannot be the name of "+noun, rule.hint)
	case len(name) > maxNameLength:
		r.add(at, key, fmt.Sprintf("the name of %s cannot be longer than %d characters", noun, maxNameLength), "shorten it")
	}
}

// checkVariableNames checks names that become part of a variable's, as in EBB_PORT_<NAME>.
func (r *report) checkVariableNames(entries []entry, key, noun, prefix string) {
	seen := map[string]string{}
	for _, e := range entries {
		r.checkName(e.at, join(key, e.key), noun, e.key, wordName)
		variable := prefix + strings.ToUpper(strings.ReplaceAll(e.key, "-", "_"))
		switch other, taken := seen[variable]; {
		case taken && other == e.key:
			r.add(e.at, key, quote(e.key)+" is listed twice in "+label(key), "keep one of them")
		case taken:
			r.add(e.at, key, quote(other)+" and "+quote(e.key)+" would both be "+variable, "rename one")
		case variable == "EBB_VOLUME_ID":
			r.add(e.at, key, "a volume cannot be named "+e.key+", since ebb uses "+variable, "rename it")
		}
		seen[variable] = e.key
	}
}

func (r *report) checkEnv(env *node, key string) {
	if env == nil {
		return
	}
	own := []string{"STACK", "GROUP", "INSTANCE", "ID", "REVISION", "ADDRESS", "REASON", "BOOTSTRAP", "FILES", "SUCCESSOR", "PEER"}
	for _, e := range env.entries {
		rest, prefixed := strings.CutPrefix(e.key, "EBB_")
		switch {
		case !variableName.pattern.MatchString(e.key):
			r.add(e.at, join(key, e.key), quote(e.key)+" cannot be the name of a variable", variableName.hint)
		case prefixed && (slices.Contains(own, rest) || strings.HasPrefix(rest, "PORT_") || strings.HasPrefix(rest, "VOLUME_")):
			r.add(e.at, join(key, e.key), "ebb sets "+e.key+" itself", "remove it, or use another name")
		}
	}
}

// isFileName reports whether name stays inside an instance's folder, and has no other spelling.
func isFileName(name string) bool {
	return filepath.IsLocal(name) && path.Clean(name) == name && name != "." && len(name) <= 200 &&
		!strings.ContainsFunc(name, func(c rune) bool { return unicode.IsControl(c) || c == '\\' })
}

// IsStackName reports whether a stack can have this name.
func IsStackName(name string) bool { return plainName.pattern.MatchString(name) }
