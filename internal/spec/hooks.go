package spec

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// hookDefaults are the keys under `hooks` that hold for each hook which does not set them.
type hookDefaults struct {
	Env     map[string]model.Value `json:"env"`
	Timeout model.Duration         `json:"timeout"`
	Where   model.Where            `json:"where" enum:"controller,host"`
	Strict  bool                   `json:"strict"`
}

func isHookDefault(key string) bool {
	return slices.Contains([]string{"env", "timeout", "where", "strict"}, key)
}

func (g *group) readHooks(n *node) {
	if cleanups := g.node.get("cleanups"); cleanups != nil {
		for _, e := range cleanups.entries {
			g.checkName(e.at, g.key("cleanups."+e.key), "a cleanup", e.key, plainName)
		}
	}
	if n == nil {
		return
	}
	known, hooks := hookNames(), n.without(isHookDefault)
	for _, e := range hooks.entries {
		if !slices.Contains(known, e.key) {
			g.add(e.at, g.key("hooks."+e.key), "unknown hook "+quote(e.key), suggest(e.key, known))
		}
	}
	if g.decode(hooks, g.key("hooks"), &g.spec.Hooks); n.kind != mapKind {
		return
	}
	var defaults hookDefaults
	g.decode(n.without(func(key string) bool { return !isHookDefault(key) }), g.key("hooks"), &defaults)
	g.checkEnv(n.get("env"), g.key("hooks.env"))
	g.checkTimeout(n.get("timeout"), g.key("hooks.timeout"), defaults.Timeout)
	for op, c := range g.spec.Hooks {
		c.Env, c.Timeout, c.Where = merged(defaults.Env, c.Env), cmp.Or(c.Timeout, defaults.Timeout), cmp.Or(c.Where, defaults.Where)
		if n.get(string(op)).get("strict") == nil {
			c.Strict = defaults.Strict
		}
		g.spec.Hooks[op] = c
	}
}

// merged returns the entries of both maps. Those of the second win.
func merged[V any](base, own map[string]V) map[string]V {
	if len(base) == 0 {
		return own
	}
	all := maps.Clone(base)
	maps.Copy(all, own)
	return all
}

func hookNames() (names []string) {
	for _, op := range model.HookOps() {
		names = append(names, string(op))
	}
	return names
}

// warnOfHooks notes hooks that name no program, and those that another hook calls for.
func (g *group) warnOfHooks() {
	s := g.spec
	for _, op := range slices.Sorted(maps.Keys(s.Hooks)) {
		if c := s.Hooks[op]; len(c.Command) > 0 && c.Where != model.OnHost && !g.sources.Sealed {
			if problem := notRunnable(s.Dir, c.Command[0]); problem != "" {
				g.warn("the " + string(op) + " hook runs " + quote(c.Command[0]) + ", which " + problem)
			}
		}
	}
	if !s.Flavored() {
		g.warnOfGaps("hook", s.HasHook)
	}
}

// warnOfGaps notes each hook or step without which another is not safe.
func (g *group) warnOfGaps(noun string, has func(model.Op) bool) {
	for _, gap := range []struct {
		with, without model.Op
		so            string
	}{
		{model.OpDrain, model.OpUndrain, "an instance whose removal halts or is rolled back stays drained"},
		{model.OpDrain, model.OpSettled, "nothing says that the data of an instance which is down has other copies"},
		{model.OpLeave, model.OpHasLeft, "an instance is destroyed without the cluster confirming that it has left"},
		{model.OpHandoff, model.OpLeader, "it runs for every instance, and nothing confirms that leadership has moved"},
		{model.OpQuiesce, model.OpRejoin, "nothing takes it back after a restart"},
	} {
		if has(gap.with) && !has(gap.without) {
			g.warn("it has the " + noun + " " + string(gap.with) + " and no " + string(gap.without) + ", so " + gap.so)
		}
	}
}

// notRunnable says what is wrong with a program within the spec's folder. Any other may be on the controller alone.
func notRunnable(dir, program string) string {
	if !strings.Contains(program, "/") || filepath.IsAbs(program) {
		return ""
	}
	switch info, err := os.Stat(filepath.Join(dir, program)); {
	case errors.Is(err, fs.ErrNotExist):
		return "does not exist"
	case err == nil && (info.IsDir() || info.Mode()&0o111 == 0):
		return "is not executable"
	}
	return ""
}
