package spec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec"
)

func faultsOf(t *testing.T, text string, opts spec.Options) *spec.Faults {
	t.Helper()
	stack, err := spec.Parse([]byte(text), opts)
	faults, ok := errors.AsType[*spec.Faults](err)
	if !ok || stack != nil {
		t.Fatalf("%.300s\nis accepted: %v", text, err)
	}
	return faults
}

// wantFault takes a spec in which ^ marks the place of its only fault.
func wantFault(t *testing.T, marked, message, hint string, opts spec.Options) {
	t.Helper()
	before, after, _ := strings.Cut(marked, "^")
	line, column := 1+strings.Count(before, "\n"), len(before)-strings.LastIndex(before, "\n")
	faults := faultsOf(t, before+after, opts)
	f := faults.List[0]
	if len(faults.List) != 1 || f.Line != line || f.Column != column || !strings.Contains(f.Message, message) || !strings.Contains(f.Hint, hint) || f.Hint == "" || faults.Unsafe() {
		t.Errorf("%s\n got %v\nwant %d:%d: %s; %s", marked, faults, line, column, message, hint)
	}
}

func TestFaultsOfTheFile(t *testing.T) {
	const groups = "groups: {g: {size: 1, provider: none}}\n"
	const good = "version: 1\nstack: s\n" + groups
	opts := options(t)
	for _, c := range [][3]string{
		{"^", "the spec is empty", "ebb init"},
		{"^# nothing\n", "the spec is empty", "ebb init"},
		{"^- a\n", "must be a mapping, and is a list", "ebb init"},
		{"^stack: s\n" + groups, "has no `version`", "version: 1"},
		{"^version: 1\n" + groups, "has no `stack`", "stack: NAME"},
		{"^version: 1\nstack: s\n", "has no `groups`", "groups:"},
		{"version: 1\nstack: s\n^groups:\n", "has no groups", "ebb destroy"},
		{"version: ^2\nnovel: true\n", "this is version 2", "newer ebb"},
		{"version: ^one\nstack: s\n" + groups, "must be a whole number", "digits"},
		{"version: 1\n^stak: s\n" + groups, `unknown key "stak" at the top level`, `did you mean "stack"?`},
		{"version: 1\nstack: ^a/b\n" + groups, `"a/b" cannot be the name of a stack`, "letters"},
		{"version: 1\nstack: ^" + strings.Repeat("a", 64) + "\n" + groups, "longer than 63", "shorten"},
		{"version: 1\nstack: s\ngroups: ^[g]\n", "must be a mapping", "NAME"},
		{head + "  ^..: {size: 1, provider: none}\n", "name of a group", "letters"},
		{head + "  g: ^3\n", "group g must be a mapping", "size"},
		{good + "^stack: t\n", `"stack" is repeated; it is also on line 2`, "keep one"},
		{good + "---\n^a: 1\n", "second YAML document", "file of its own"},
		{good + "x-a: ^*nope\n", `no anchor "nope"`, "further up"},
		{good + "x-a: &a [^*a]\n", `no anchor "a" is complete`, "further up"},
		{good + "x-a: {^<<: text}\n", "merges mappings", "<<: *NAME"},
		{good + "x-a: ^!env HOME\n", `tag "!env"`, "remove it"},
		{good + "x-a: ^\"a\\0b\"\n", "NUL", "remove"},
		{good + "x-a: ^\"open\n", "not valid YAML", "quotes"},
		{good + "x-a:\n^\tb: 1\n", "not valid YAML", "spaces, not tabs"},
		{good + "x-a: caf^\xe9\n", "neither UTF-8 nor UTF-16", "UTF-8"},
		{good + "x-a: ^\x1b[0m\n", "control character U+001B", "remove"},
		{good + "include: [^../up]\n", "not inside the spec's folder", "relative"},
		{good + "include: [^/etc]\n", "not inside the spec's folder", "relative"},
		{good + "include: [^absent]\n", "no such file", "beside the spec"},
		{good + "include: [^up]\n", "escapes", "beside the spec"},
		{good + "include: ^web@.service\n", "must be a list", `["web@.service"]`},
		{good + "vars: ^[a]\n", "vars must be a mapping", "DEFAULT"},
		{good + "vars: {^a: }\n", "variable a has no value", "--var a=VALUE"},
		{good + "vars: {^a: [1]}\n", "must be one value", "anchor"},
		{good + "vars: {^a b: 1}\n", "name of a variable", "letters"},
		{good + "vars: {a: 1, ^b: \"${var.a}\"}\n", "cannot use another variable", "write the value"},
		{"version: 1\nvars: {name: a}\nstack: ^${var.namee}\n" + groups, `no variable "namee"`, `did you mean "name"?`},
		{"version: 1\nstack: ^${var.a\n" + groups, "not closed", "${var.NAME}"},
		{"vars: {n: many}\n" + head + "  g: {provider: none, size: ^\"${var.n}\"}\n", "must be a whole number", "digits"},
	} {
		wantFault(t, c[0], c[1], c[2], opts)
	}
}

func TestFaultsOfAGroup(t *testing.T) {
	const none, unit = "size: 1, provider: none, ", "size: 1, provider: process, units: {u: {command: [x], "
	const exec = "size: 1, provider: {type: exec, list: [l], destroy: [d], "
	opts := options(t)
	for _, c := range [][3]string{
		{"^szie: 1, provider: none", `unknown key "szie" in group g`, `did you mean "size"?`},
		{none + "secrets: {a: ^hunter2}", "only value under secrets is generate", "secretFile"},
		{none + "^window: {for: 1h}", "has no `cron`", "0 2 * * SAT"},
		{none + "^window: {cron: '0 2 * * SAT'}", "window.for must be 1s or longer", "for: 4h"},
		{none + "window: {cron: '0 2 * * SAT', ^for: forever}", "have an end", "for: 4h"},
		{none + "window: {^cron: '0 2 * *', for: 1h}", "expected exactly 5 fields", "minute, hour, day"},
		{none + "window: {^cron: '0 2 * * 7', for: 1h}", "above maximum", "Sunday is SUN or 0"},
		{none + "window: {^cron: 'TZ=UTC', for: 1h}", "expected exactly 5 fields", "minute, hour, day"},
		{none + "window: {^cron: '@every 1h', for: 1h}", "descriptors", "minute, hour, day"},
		{none + "window: {^cron: '0 2 30 2 *', for: 1h}", "never comes", "0 2 * * SAT"},
		{none + "window: {cron: '0 2 * * *', for: 1h, ^zone: Berlin}", `no time zone "Berlin"`, "Europe/Berlin"},
		{none + "window: {cron: '0 2 * * *', for: 1h, ^zone: Local}", `no time zone "Local"`, "UTC"},
		{none + "^snapshots: {to: here}", "does not know how to take a snapshot", "verifySnapshot"},
		{none + "hooks: {snapshot: [a], verifySnapshot: [b], restore: [c]}, snapshots: {^to: 'gs://b/p'}", "s3://BUCKET/PREFIX", "to: snapshots"},
		{none + "hooks: {snapshot: [a], verifySnapshot: [b], restore: [c]}, snapshots: {to: 's3://b1b', accessKey: a, ^secretKey: hunter2}", "would be stored", "to: snapshots"},
		{none + "hooks: {snapshot: [a], verifySnapshot: [b], restore: [c]}, snapshots: {to: here, ^keep: 0}", "1 or more", "keep all"},
		{none + "hooks: {snapshot: [a], verifySnapshot: [b], restore: [c]}, snapshots: {to: here, ^every: 0s}", "1s or longer", "no schedule"},
		{none + "hooks: {snapshot: [a], verifySnapshot: [b], restore: [c]}, snapshots: {to: here, ^encryptTo: [hunter2]}", "public key of age", "private"},
		{none + "^hooks: {snapshot: [dump]}", "go together", "verifySnapshot"},
		{none + "secrets: ^[a]", "must be a mapping", "NAME: generate"},
		{unit + "env: {A: ^{secret: a}}}}", `generates no secret "a"`, "secrets: {a: generate}"},
		{unit + "files: {a: ^{secret: a, secretFile: b}}}}", "must name one secret", "secret: NAME"},
		{"secrets: {a: generate}, " + unit + `env: {A: ^"{{.Secrets.a}}"}}}`, "only a unit's files", ".Secrets"},
		{"secrets: {a: generate}, " + unit + `files: {f: ^"{{.Secrets.b}}"}}}`, `no entry for key "b"`, ".Secrets"},
		{none + "^replicas: 1", "unknown key", `did you mean "size"?`},
		{none + "^min_size: 1", "unknown key", `did you mean "minSize"?`},
		{none + "^maxGrowth: 1", "unknown key", "under `update`"},
		{none + "^drain: [x]", "unknown key", "under `hooks`"},
		{none + "^image: x", "unknown key", "in a unit"},
		{none + "^revision: x", "unknown key", "use one of: size, names"},
		{none + "^size: 2", "repeated", "keep one"},
		{none + "^names: [a]", "both `size` and `names`", "keep one"},
		{"size: ^-1, provider: none", "cannot be negative", "0 or more"},
		{"size: ^1.5, provider: none", "whole number", "digits"},
		{"size: ^\"3\", provider: none", "size must be a whole number, and is text", "without quotes"},
		{"^size: , provider: none", "and is empty", "digits"},
		{"^size: 100001, provider: none", "over the limit of 100000", "split"},
		{"size: ^99999999999999999999, provider: none", "too large", "smaller"},
		{"^names: , provider: none", "names is empty", "size: 0"},
		{"names: [a, ^a], provider: none", "listed twice", "keep one"},
		{"names: [^a/b], provider: none", "name of an instance", "dots"},
		{"size: 1, provider: ^procss", `unknown provider "procss"`, `did you mean "process"?`},
		{"size: 1, provider: ^[none]", "name of a provider", "exec, none"},
		{"size: 1, ^provider: {listLag: 1s}", "no `type`", "exec, none"},
		{"size: 1, provider: {type: none, ^listlag: 1s}", "unknown key", `"listLag"`},
		{"size: 1, provider: {type: none, ^listLag: never}", "must have an end", "30s"},
		{"size: 1, provider: {type: none, properties: ^[1]}", "must be a mapping", "NAME: VALUE"},
		{"size: 1, provider: {type: none, properties: {a: [^\"{{.Nam}}\"]}}", "provider.properties.a: ", ".Name"},
		{exec + "^craete: [c]}", "unknown key", `"create"`},
		{exec + "create: ^./make it}", "list of arguments", "[sh, -c"},
		{exec + "create: {command: [c], ^where: host}}", "cannot run on a host", "add `hosts`"},
		{none + "flavor: ^stroe", `unknown flavor "stroe"`, `"store"`},
		{none + "^flavor: store", "flavor store runs a unit, and provider none runs none", "`hosts: g`"},
		{none + "^units: {u: {command: [x]}}", "runs no units", "process"},
		{"size: 1, provider: process, flavor: {type: store, mode: ^fsat}", `cannot be "fsat"`, `"fast"`},
		{"size: 1, provider: process, flavor: {type: store, ^found: x}", "unknown key", "shards"},
		{"size: 1, provider: process, flavor: {type: store, ^properties: {}}", "unknown key", "shards"},
		{none + "needs: [^othre]", `no group "othre"`, `"other"`},
		{none + "needs: ^other", "must be a list", `["other"]`},
		{none + "^needs: [other, other]", "listed twice", "keep one"},
		{none + "needs: [^g]", "cycle: g -> g", "remove one"},
		{none + "^hosts: vms", `no group "vms"`, "use one of: other"},
		{none + "^cluster: vms", `no group "vms"`, "other"},
		{"size: 1, provider: process, flavor: store, ^cluster: other", "different flavors", "same flavor"},
		{none + "ssh: {^port: 65536}", "not a port", "65535"},
		{none + "ports: ^80", "list of names or a mapping", "[http]"},
		{none + "ports: [^80]", "name of a port", "begin with a letter"},
		{none + "ports: [^{a: 1}]", "list of names", "{http: 8080}"},
		{none + "ports: [a, ^a]", "listed twice", "keep one"},
		{none + "ports: [a-b, ^A_b]", "both be EBB_PORT_A_B", "rename"},
		{none + "ports: {a: ^65536}", "not a port", "65535"},
		{none + "ports: {a: 65535, b: ^65535}", "both port 65535", "its own"},
		{none + "volumes: [^id]", "EBB_VOLUME_ID", "rename"},
		{none + "volumes: [^../a]", "name of a volume", "letters"},
		{none + "volumes: {a: {^size: 10 GB}}", "not the size", "10Gi"},
		{none + "volumes: {a: {^size: 0Gi}}", "not the size", "10Gi"},
		{none + "volumes: {data: , b: {^within: dat}}", `no volume "dat"`, `"data"`},
		{none + "volumes: {a: {^within: b}, b: {within: a}}", "a -> b -> a", "remove one"},
		{"size: 1, provider: process, units: ^[a]", "must be a mapping", "command"},
		{"size: 1, provider: process, units: {^a b: {command: [x]}}", "name of a unit", "letters"},
		{"size: 1, provider: process, units: {u: {command: ^./x -v}}", "must be a list", "[PROGRAM, ARGUMENT]"},
		{"size: 1, provider: process, units: {u: {^comand: [x]}}", "unknown key", `"command"`},
		{"size: 1, provider: process, units: {u: {^command: ['']}}", "names no program", "PROGRAM"},
		{"size: 1, provider: process, units: {^u: {}}", "has no command", "add one"},
		{unit + "^builtin: true}}", "unknown key", "command"},
		{unit + "restart: ^sometimes}}", "cannot be", "always, never"},
		{unit + "reload: [^\"{{.Ports.http}}\"]}}", `no entry for key "http"`, ".Ports"},
		{unit + "env: {^A-B: x}}}", "name of a variable", "letters"},
		{unit + "env: {^EBB_ID: x}}}", "ebb sets EBB_ID", "remove"},
		{unit + "env: {^A: }}}", "text or a reference", "secretFile"},
		{unit + "env: {A: {^vault: x}}}}", "unknown key", "secretFile, secretEnv"},
		{unit + "env: {A: ^{secretFile: a, secretEnv: B}}}}", "one secret", "secretFile"},
		{unit + "env: {A: ^{secretEnv: $B}}}}", "not the name of a variable", "without a $"},
		{unit + "files: {^../a.conf: x}}}", "name of a file", "relative"},
		{unit + "files: {^/a: x}}}", "name of a file", "relative"},
		{unit + "files: {a: x, ^a/b: x}}}", "both a file and a folder", "rename"},
		{unit + "files: {a.b: x}}, v: {command: [x], files: {^a.b: y}}}", "different file a.b", "share a folder"},
		{unit + "files: {a: ^\"{{.Links.other}}\"}}}", `no entry for key "other"`, ".Links"},
		{"size: 1, provider: systemd, units: {u: {^unitFile: no.service}}", "no such file", "relative"},
		{"size: 1, provider: systemd, units: {u: {^unitFile: empty.service}}", "it is empty", "unit file"},
		{"size: 1, provider: systemd, units: {u: {^unitFile: binary.service}}", "not UTF-8", "unit file"},
		{"size: 1, provider: systemd, units: {u: {^unitFile: .}}", "not a file", "unit file"},
		{none + "^health: {}", "exactly one", "tcp"},
		{none + "^health: {tcp: 'a:1', command: [x]}", "exactly one", "tcp"},
		{none + "health: {^http: /ready}", "not a URL", "http://"},
		{none + "health: {^tcp: 80}", "address with a port", ".Address"},
		{none + "health: {tcp: 'a:1', ^env: {A: b}}", "only a command", "remove"},
		{none + "health: {tcp: ^'{{.Address'}", "unclosed action", "template"},
		{none + "publish: {a: ^'{{.Volumes.a}}'}", "no entry", ".Volumes"},
		{none + "hooks: {^drian: [x]}", `unknown hook "drian"`, `"drain"`},
		{none + "hooks: {drain: ^[]}", "names no program", "PROGRAM"},
		{none + "hooks: {drain: {command: [x], timeout: ^0s}}", "longer than 0s", "30s"},
		{none + "hooks: {drain: {command: [x], where: ^there}}", "cannot be", "controller, host"},
		{none + "cleanups: {^a/b: [x]}", "name of a cleanup", "letters"},
		{none + "update: {strategy: ^rolling}", "cannot be", "replace, restart"},
		{none + "update: {minAlive: ^101%}", "over 100%", "25%"},
		{none + "update: {readyFor: ^30}", "not a duration", "add a unit: 30s"},
		{none + "removal: {keepData: ^1 week}", "not a duration", "h or d"},
		{none + "removal: {^keepData: }", "and is empty", "default"},
		{none + "^deadline: forever", "must have an end", "5m"},
		{none + "^poll: 0s", "longer than 0s", "10s"},
		{none + "protect: ^yes", "true or false", "true or false"},
	} {
		wantFault(t, head+"  other: {size: 1, provider: none}\n  g: {"+c[0]+"}\n", c[1], c[2], opts)
	}
	wantFault(t, head+"  ^g: {provider: none}\n", "neither `size` nor `names`", "size: 3", opts)
	wantFault(t, head+"  ^g: {size: 1}\n", "no `provider`", "exec, none", opts)
	wantFault(t, head+"  a: {"+none+"^hosts: b}\n  b: {"+none+"cluster: c}\n  c: {"+none+"needs: [a]}\n", "a -> b -> c -> a", "remove one", opts)
	wantFault(t, head+"  a: {"+none+"^cluster: b}\n  b: {"+none+"cluster: c}\n  c: {"+none+"}\n", "itself joins", "`cluster: c`", opts)
	wantFault(t, "x-a: &a {^pol: 1s}\n"+head+"  a: {"+none+"update: *a}\n  b: {"+none+"update: *a}\n", "unknown key", "use one of", opts)
}

func TestATemplateWithoutQuotesIsExplained(t *testing.T) {
	for _, value := range []string{"{{.Name}}", "[x, --name={{.Name}}]", "{{.Address}}:80", "[${var.a}]"} {
		text := "vars: {a: 1}\n" + head + "  g:\n    size: 1\n    provider: none\n    publish:\n      a: " + value + "\n"
		if faults := faultsOf(t, text, options(t)); faults.List[0].Line != 9 || !strings.Contains(faults.List[0].Hint, "in quotes") {
			t.Errorf("%s: %v", value, faults)
		}
	}
}

func TestPastedTextIsExplained(t *testing.T) {
	for text, hint := range map[string]string{
		"```yaml\n" + smallest + "```\n":                        "remove the lines of ```",
		strings.Replace(smallest, "stack: ", "stack:\u00a0", 1): "no-break space",
		"// my stack\n{\n  \"version\": 1\n}\n":                 "not //",
		"name: !000000000\n00: 00\n":                            "remove it",
	} {
		if faults := faultsOf(t, text, options(t)); !strings.Contains(faults.Error(), hint) {
			t.Errorf("%q: %v", text, faults)
		}
	}
}

func TestAllFaultsAreListedAtOnce(t *testing.T) {
	got := faultsOf(t, head+`  a:
    size: three
    provider: process
    units: {web: {command: [x, "{{.Ports.htp}}"], user: www}}
    needs: [c]
  b:
    size: 1
    provider: none
    minSize: 2
`, options(t)).Error()
	want := `ebb.yaml:5:11: size must be a whole number, and is text
  write digits, without quotes
ebb.yaml:7:51: the process provider runs units as ebb's own user
  use ` + "`provider: systemd`" + `
ebb.yaml:8:13: the spec has no group "c"
  did you mean "b"?
ebb.yaml:10:5: group b: size 1 is below minSize 2
  choose another size; ` + "`ebb destroy`" + ` removes a whole group`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestOnlyASizeIsUnsafe(t *testing.T) {
	for body, want := range map[string]bool{
		"size: 1, minSize: 2, provider: none":                          true,
		"names: [a], minSize: 2, provider: none":                       true,
		"size: 2, provider: process, flavor: {type: store, shards: 3}": true,
		"size: 1, minSize: 2, provider: none, needs: [nobody]":         false,
		"size: 1, minSize: 2, provider: none, pol: 1s":                 false,
	} {
		if faults := faultsOf(t, head+"  g: {"+body+"}\n", options(t)); faults.Unsafe() != want {
			t.Errorf("%s: unsafe is %t for %v", body, !want, faults)
		}
	}
}

func TestASecretInTheWrongPlaceIsNotEchoed(t *testing.T) {
	text := head + "  g: {size: 1, provider: process, units: {u: {command: [x], env: {A: {secretEnv: hunter2!}, B: [hunter2]}}}}\n"
	if faults := faultsOf(t, text, options(t)); len(faults.List) != 2 || strings.Contains(faults.Error(), "hunter2") {
		t.Error(faults)
	}
}

func repeat(n int, line func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(line(i))
	}
	return text.String()
}

const smallest = head + "  g: {size: 1, provider: none}\n"

func runawayFiles() map[string][2]string {
	return map[string][2]string{
		"size":        {strings.Repeat("#", spec.MaxBytes+1), "over the limit of 8 MiB"},
		"brackets":    {strings.Repeat("[", spec.MaxBytes), "brackets and separators"},
		"flow depth":  {strings.Repeat("[", 100_000), "deeper than 64"},
		"dash depth":  {strings.Repeat("- ", 100_000) + "a", "deeper than 64"},
		"block depth": {repeat(2000, func(i int) string { return strings.Repeat(" ", i) + "a:\n" }), "deeper than 64"},
		"just deep":   {smallest + "x-a: " + strings.Repeat("[", 64) + "a" + strings.Repeat("]", 64), "deeper than 64"},
		"alias depth": {"x-0: &a0 a\n" + repeat(70, func(i int) string { return fmt.Sprintf("x-%d: &a%[1]d [*a%d]\n", i+1, i) }), "deeper than 64"},
		"aliases":     {"x-0: &a0 a\n" + repeat(40, func(i int) string { return fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i) }), "aliases make"},
		"merges":      {"x-0: &a0 {a: 1}\n" + repeat(40, func(i int) string { return fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i) }), "aliases make"},
		"variables":   {smallest + "vars: {a: " + strings.Repeat("a", 1<<20) + "}\ninclude: " + strings.Repeat("${var.a}", 10_000), "variables make"},
		"keys":        {repeat(50_000, func(i int) string { return fmt.Sprintf("k%d: 1\n", i) }), "over 20000 keys"},
		"long key":    {strings.Repeat("k", 1<<20) + ": [" + strings.Repeat("a,", 50_000) + "]", "longer than 512"},
		"faults":      {smallest + repeat(5000, func(i int) string { return fmt.Sprintf("k%d: 1\n", i) }), "only 200 faults"},
		"half a word": {"\xff\xfea\x00b", "middle of a character"},
	}
}

func TestRunawayFilesAreRefused(t *testing.T) {
	opts := options(t)
	for name, c := range runawayFiles() {
		if faults := faultsOf(t, c[0], opts); !strings.Contains(faults.Error(), c[1]) || len(faults.List) > 201 {
			t.Errorf("%s: %.300v", name, faults)
		}
	}
}

func TestFilesAtTheLimitsAreRead(t *testing.T) {
	opts := options(t)
	parse(t, smallest+"x-a: "+strings.Repeat("[", 63)+"a"+strings.Repeat("]", 63), opts)
	parse(t, smallest+strings.Repeat("#", spec.MaxBytes-len(smallest)), opts)
	names := repeat(100_000, func(i int) string { return fmt.Sprintf("      - n%d\n", i) })
	if g := parse(t, head+"  g:\n    provider: none\n    names:\n"+names, opts).Groups["g"]; g.Size != 100_000 {
		t.Errorf("the size is %d", g.Size)
	}
}

func BenchmarkRunawayFiles(b *testing.B) {
	opts := options(b)
	for name, c := range runawayFiles() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = spec.Parse([]byte(c[0]), opts)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	opts := options(f)
	for _, seed := range []string{everyKey, smallest + "x-a: &a {<<: {b: !!str 1}}\nvars: {a: 1}\ninclude: [\"${var.a}\"]", "? [a\n: |\n x", wide(smallest, true)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stack, err := spec.Parse([]byte(text), opts)
		if err != nil {
			if faults, ok := errors.AsType[*spec.Faults](err); !ok || len(faults.List) == 0 || faults.List[0].Message == "" {
				t.Fatalf("the error is %#v", err)
			}
			return
		}
		for name, g := range stack.Groups {
			var back model.GroupSpec
			if err := json.Unmarshal([]byte(jsonOf(t, g)), &back); err != nil || len(g.Revision) != 8 || g.CheckSize() != nil || len(spec.Diff(g, &back)) > 0 {
				t.Fatalf("%s was accepted as %s: %v", name, jsonOf(t, g), err)
			}
		}
	})
}
