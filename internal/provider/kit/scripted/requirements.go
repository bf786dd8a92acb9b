package scripted

import (
	_ "embed"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

//go:embed requirements.sh
var requirementsLibrary string

const (
	// minFreeMiB holds ebb's binary and etcd's first log files.
	minFreeMiB, ampleFreeMiB = 256, 2048
	// ampleOpenFiles is above what Valkey and CockroachDB ask for by default.
	ampleOpenFiles = 16384
)

// Requirements returns what every provider of this kind needs of a machine, with tools of its own.
func Requirements(g *model.GroupSpec, on *model.Host, home string, tools ...string) (all []adapter.Requirement) {
	base, elsewhere := "base="+shell.Quote(home), "set EBB_HOME to another folder."
	if on != nil {
		base, elsewhere = chooseBase(on), "set ssh.dir to another folder."
		tools = append(tools, "flock", "cat", "chmod", "find", "grep", "ln", "ls", "mkdir", "mv", "rm", "tail")
	}
	add := func(check, script string, warning bool, fix string) {
		script = instanceLibrary + requirementsLibrary + base + "\n" + script
		all = append(all, adapter.Requirement{Check: check, Script: script, Warning: warning, Fix: model.Advice(fix)})
	}
	for _, u := range g.Units {
		included := bundle.Named(g.Dir, g.Bundle.Paths, slices.Concat(u.Command, u.Reload))
		if on != nil && len(included) > 0 {
			tools = append(tools, "tar", "gzip")
		}
		_, ownPath := u.Env["PATH"]
		switch {
		case u.Builtin && on != nil:
			add("architecture", "has_platform "+shell.Quote(runtime.GOOS, runtime.GOARCH, unameOf(runtime.GOARCH)), false, "Install the server there and give the unit its command, or use an ebb that is built for that machine.")
			add("disk", "allows_programs", false, "Mount it without noexec, or "+elsewhere)
		case u.Builtin || len(u.Command) == 0 || strings.Contains(u.Command[0], "{{") || ownPath:
		case on == nil:
			add("program", "cd "+shell.Quote(g.Dir)+" && has_program "+shell.Quote(u.Command[0]), false, "Install it, or correct the unit's command.")
		case len(bundle.Named(g.Dir, g.Bundle.Paths, u.Command[:1])) == 0:
			add("program", "cd / && has_program "+shell.Quote(u.Command[0]), false, "Install it there, or put it beside the spec and list it under include.")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.Artifacts)) {
		a, processors := g.Artifacts[name], []string{name}
		if tools = append(tools, "sync"); a.Unpack {
			tools = append(tools, "tar")
		}
		for arch := range a.Files() {
			processors = append(processors, arch, unameOf(arch))
		}
		if _, forAll := a.Files()[""]; !forAll {
			add("architecture", "has_processor "+shell.Quote(processors...), false, "Give the artifact a file for that architecture.")
		}
		add("disk", "allows_programs", false, "Mount it without noexec, or "+elsewhere)
	}
	slices.Sort(tools)
	add("tools", "has_tools "+shell.Quote(slices.Compact(tools)...), false, "Install what is missing.")
	add("folder", "can_write", false, "Give the login the right to write there, or "+elsewhere)
	add("disk", fmt.Sprintf("has_room 0 %d", minFreeMiB), false, "Make room, or "+elsewhere)
	if len(g.Volumes) > 0 {
		add("disk", fmt.Sprintf("has_room %d %d", minFreeMiB, ampleFreeMiB), true, "Make room, or "+elsewhere)
		add("disk", "is_lasting", true, "To keep data, "+elsewhere)
	}
	return all
}

// OpenFiles returns the requirement on the limit that a command prints.
func OpenFiles(limit, fix string) adapter.Requirement {
	script := fmt.Sprintf(`limit=$(%s) && [ "$limit" -lt %d ] 2>/dev/null || exit 0
echo "a unit may have only $limit files open, and a busy server needs %[2]d"; exit 1`, limit, ampleOpenFiles)
	return adapter.Requirement{Check: "files", Script: script, Warning: true, Fix: model.Advice(fix)}
}
