package spec_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec"
)

// A change in any of these values would update every running group when ebb is upgraded.
func TestRevisionsNeverChange(t *testing.T) {
	opts := options(t)
	for body, want := range map[string]string{
		"provider: none": "00b32715",
		"provider: process, flavor: {type: store, mode: safe}":                         "ee0a54b9",
		`provider: {type: none, properties: {b: [1, 2.5, true, ~, "<é>"], a: {c: d}}}`: "ac93c3d1",
	} {
		if got := groupOf(t, "size: 1, "+body, opts).Revision; got != want {
			t.Errorf("%s has revision %s, want %s", body, got, want)
		}
	}
	if got := parse(t, everyKey, opts).Groups["web"].Revision; got != "3ed1d52d" {
		t.Errorf("the group with every key has revision %s", got)
	}
}

const shaped = `size: 1, provider: {type: systemd}, flavor: {type: store}, ports: {a: 1, b: 0}, volumes: {x: {}, y: {}}, ` +
	`units: {u: {command: [p, q], env: {A: a, B: {secretFile: f}}, files: {f: "1", g: "2"}}, v: {unitFile: web@.service}}`

func edited(t *testing.T, text, from, to string) string {
	t.Helper()
	if !strings.Contains(text, from) {
		t.Fatalf("%s has no %s", text, from)
	}
	return strings.Replace(text, from, to, 1)
}

func TestWhatShapesAnInstanceChangesTheRevision(t *testing.T) {
	opts := options(t)
	seen := map[string]string{groupOf(t, shaped, opts).Revision: "the original"}
	distinct := func(what, body string) {
		revision := groupOf(t, body, opts).Revision
		if seen[revision] != "" {
			t.Errorf("%s has the revision of %s", what, seen[revision])
		}
		seen[revision] = what
	}
	for _, c := range [][2]string{
		{"[p, q]", "[p q]"}, {"[p, q]", "[q, p]"}, {"[p, q]", "[p], reload: [q]"}, {"[p, q]", "[p, q, '']"},
		{"[p, q]", "[p, q], image: i"}, {"[p, q]", "[p, q], user: i"}, {"[p, q]", "[p, q], restart: never"},
		{"A: a", "A: b"}, {"A: a", "C: a"}, {"{secretFile: f}", "f"}, {"secretFile", "secretEnv"}, {`"1"`, `"3"`}, {"u: {", "w: {"},
		{"a: 1", "a: 2"}, {"b: 0", "c: 0"}, {"y: {}", "z: {}"}, {"size: 1", "size: 1, hosts: other"},
		{"type: systemd", "type: systemd, manager: user"}, {"type: store", "type: store, mode: fast"}, {"flavor: {type: store}, ", ""},
	} {
		distinct(c[1], edited(t, shaped, c[0], c[1]))
	}
	for _, body := range []string{
		"none", "{type: none, properties: {a: 1}}", "{type: none, properties: {a: '1'}}", "{type: none, properties: {a: [1]}}",
		"{type: none, properties: {a: [[1], 2]}}", "{type: none, properties: {a: [[1, 2]]}}", "{type: exec, create: [c], list: [l], destroy: [d]}",
		"process, units: {a: {command: [x]}, b: {command: [x]}}", "process, units: {b: {command: [x]}, a: {command: [x]}}",
	} {
		distinct(body, "size: 1, provider: "+body)
	}
	if err := os.WriteFile(filepath.Join(opts.Dir, "web@.service"), []byte("[Service]\nExecStart=/bin/new\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	distinct("a new unit file", shaped)
}

func TestAllElseKeepsTheRevision(t *testing.T) {
	want := groupOf(t, shaped, options(t)).Revision
	for _, c := range [][2]string{
		{"size: 1", "size: 0"}, {"size: 1", "names: [n]"},
		{"size: 1", "size: 1, minSize: 1, protect: true, poll: 1s, deadline: 1s, update: {canary: 1}, removal: {keepData: 0s}, repair: {after: 1s}"},
		{"size: 1", "size: 1, hooks: {drain: [x]}, cleanups: {a: [x]}, health: {tcp: 'a:1'}, needs: [other], publish: {a: b}, ssh: {user: a}"},
		{"{type: systemd}", "systemd"}, {"type: systemd", "type: systemd, listLag: 1s, properties: {}"},
		{"type: store", "type: store, password: {secretEnv: A}"},
		{"{a: 1, b: 0}", "{b: , a: 1}"}, {"{x: {}, y: {}}", "[y, x]"}, {"x: {}", "x: {size: 1Gi}"},
		{"A: a, B: {secretFile: f}", `B: {secretFile: "f"}, "A": 'a'`}, {`f: "1", g: "2"`, "g: 2, f: 1"},
		{"[p, q]", "[p, q], restart: always, reload: []"},
	} {
		// Each case has a folder of its own, too.
		if got := groupOf(t, edited(t, shaped, c[0], c[1]), options(t)).Revision; got != want {
			t.Errorf("%s changes the revision", c[1])
		}
	}
	const cloud = "size: 1, provider: {type: exec, create: [c], list: [l], destroy: [d], properties: {a: 16, b: 2}}"
	same := strings.NewReplacer("[c]", "[fixed]", "a: 16, b: 2", "b: 2, a: 0x10").Replace(cloud)
	if groupOf(t, cloud, options(t)).Revision != groupOf(t, same, options(t)).Revision {
		t.Errorf("%s changes the revision", same)
	}
}

func TestDiffSpeaksInTheUsersKeys(t *testing.T) {
	opts := options(t)
	before := parse(t, everyKey, opts).Groups
	for _, c := range []struct{ group, from, to, want string }{
		{"web", "poll: 1s", "poll: 1000ms", ""},
		{"kv", "size: 3", "size: 5", "size: 3 -> 5"},
		{"web", "[a, b.example]", "[a]", "size: 2 -> 1; names: [a, b.example] -> [a]"},
		{"web", "MODE: fast", "MODE: slow", "units.web.env.MODE: fast -> slow"},
		{"web", `EMPTY: ""`, `NEW: "a b\n"`, `units.web.env.NEW: (none) -> "a b\n"; units.web.env.EMPTY: "" -> (none)`},
		{"web", "secretFile: token.txt", "secretEnv: TOKEN", "units.web.env.TOKEN: {secretFile: token.txt} -> {secretEnv: TOKEN}"},
		{"web", "{{end}}\n", "{{end}}" + strings.Repeat("x", 200) + "\n", "units.web.files.conf/web.conf: changed"},
		{"web", "admin: }", "admin: 81}", "ports.admin: any free port -> 81"},
		{"web", "10Gi", "20Gi", "volumes.data.size: 10Gi -> 20Gi"},
		{"web", "fs: {within: data}", "logs: ", "volumes: [data, fs] -> [data, logs]; volumes.fs.within: data -> (none)"},
		{"web", "[./drain]", "[./drain, -v]", "hooks.drain: [./drain] -> [./drain, -v]"},
		{"web", "{A: b}", "{A: c}", "hooks.join.env.A: b -> c"},
		{"web", "strategy: restart, maxGrowth: 25%, minAlive: 1", "maxGrowth: 2", "update.strategy: restart -> (default); update.maxGrowth: 25% -> 2; update.minAlive: 1 -> (default)"},
		{"web", "parallel: 2", "parallel: 0", "removal.parallel: 2 -> no limit"},
		{"web", "after: 3m", "after: never", "repair.after: 3m -> never"},
		{"web", "protect: true", "protect: false", "protect: true -> false"},
		{"kv", "secretEnv: PW", "secretEnv: PW2", "flavor.password: {secretEnv: PW} -> {secretEnv: PW2}"},
		{"vms", "provider: none", "provider: {type: none, properties: {disk: {text: a}}}", "provider.properties.disk.text: (none) -> a"},
	} {
		after := parse(t, edited(t, everyKey, c.from, c.to), opts).Groups
		if got := strings.Join(spec.Diff(before[c.group], after[c.group]), "; "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.to, got, c.want)
		}
	}
}

func TestDiffNamesStoredFilesWithoutTheirContent(t *testing.T) {
	before := map[string]model.SourceFile{"same": {}, "a.tf": {Data: []byte("1")}, "gone": {}, "run": {}}
	after := map[string]model.SourceFile{"same": {}, "a.tf": {Data: []byte("2"), Executable: true}, "new\nline": {}, "run": {Executable: true}}
	want := `the included file a.tf: changed; the included file gone: removed; the included file "new\nline": added; the included file run: changed`
	if got := strings.Join(spec.DiffIncluded(before, after), "; "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	including := func(paths ...string) *model.GroupSpec { return &model.GroupSpec{Bundle: model.Bundle{Paths: paths}} }
	if got := strings.Join(spec.Diff(including("a"), including("a", "b")), "; "); got != "include: [a] -> [a, b]" {
		t.Errorf("a longer list reads %q", got)
	}

	captured := func(module, script string) *model.GroupSpec {
		return &model.GroupSpec{Provider: model.Adapter{Settings: []byte(`{"contents": {"instance": ` + module + `, "init": "` + script + `"}}`)}}
	}
	lines := spec.Diff(
		captured(`{"same.tf": {"data": "MQ=="}, "a.tf": {"data": "MQ=="}, "gone.tf": {"data": "MQ=="}, "run": {"data": "MQ=="}}`, "one"),
		captured(`{"same.tf": {"data": "MQ=="}, "a.tf": {"data": "Mg==", "executable": true}, "run": {"data": "MQ==", "executable": true}}`, "two"))
	want = "init: changed; instance/a.tf: changed; instance/run: changed; instance/gone.tf: removed"
	if got := strings.ReplaceAll(strings.Join(lines, "; "), "the provider's file ", ""); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
