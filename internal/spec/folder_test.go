package spec_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/folder"
	"example.com/ebb/internal/spec"
)

const (
	program  = "name: kv\nhook: hook\nsteps: [observe]\n"
	manifest = program + "ports: [client]\nunits: {kv: {command: [kv], files: {kv.conf: {from: kv.conf}}}}\n"
	settings = `settings:
  cache: {type: number, default: 64}
  batch: {type: number, default: 10, live: true}
  mode: {default: safe, choices: [safe, fast]}
  sync: {type: bool, default: true}
  lease: {type: duration, default: 5s}
  tags: {type: list, default: [a, b]}
`
)

// withFolder returns options whose folder has the flavor kv, with this flavor.yaml.
func withFolder(t *testing.T, text string) spec.Options {
	opts := spec.Options{Name: "ebb.yaml", Dir: t.TempDir(), Catalog: catalog()}
	opts.Catalog.Flavors[model.FolderType] = folder.New
	for name, content := range map[string]string{spec.Manifest: text, "hook": "#!/bin/sh\n", "crlf": "#!/bin/sh\r\n", "kv.conf": "port {{.Ports.client}}\n"} {
		writeInFolder(t, opts, name, content)
	}
	return opts
}

func writeInFolder(t *testing.T, opts spec.Options, name, content string) {
	t.Helper()
	mode := os.FileMode(0o600)
	if strings.HasPrefix(content, "#!") {
		mode = 0o700
	}
	if err := os.MkdirAll(filepath.Join(opts.Dir, "kv"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(opts.Dir, "kv", name), []byte(content), mode); err != nil {
		t.Fatal(err)
	}
}

func onFolder(keys string) string {
	return "size: 3, provider: process, flavor: {from: kv" + keys + "}"
}

func TestFaultsOfAFolderNameItsFileAndLine(t *testing.T) {
	// A ^ marks the line of the only fault.
	for _, c := range [][2]string{
		{"^- a\n", "must be a mapping"},
		{"^name: kv\nsteps: [observe]\n", "has no `hook`"},
		{program + "^prots: [a]\n", `did you mean "ports"?`},
		{"^name: a/b\nhook: hook\nsteps: [observe]\n", "name of a flavor"},
		{"name: kv\n^hook: ''\nsteps: [observe]\n", `has no file ""`},
		{"name: kv\n^hook: ../hook\nsteps: [observe]\n", `has no file "../hook"`},
		{"name: kv\n^hook: kv.conf\nsteps: [observe]\n", "chmod +x"},
		{"name: kv\n^hook: crlf\nsteps: [observe]\n", "Windows line ends"},
		{"name: kv\nhook: hook\n^steps: []\n", "has the step observe"},
		{"name: kv\nhook: hook\n^steps:\n", "has the step observe"},
		{"name: kv\nhook: hook\n^steps: [join]\n", "has the step observe"},
		{"name: kv\nhook: hook\n^steps: observe, join\n", "must be a list"},
		{"name: kv\nhook: hook\n^steps: [observe, drian]\n", `did you mean "drain"?`},
		{"name: kv\nhook: hook\n^steps: [observe, checkpoint]\n", "checkpoint needs verify"},
		{program + "^onHost: [observe]\n", "concern an instance"},
		{program + "^upgrades: {'1': ['2']}\n", "need the step version"},
		{program + "^guard: nope\n", `has no file "nope"`},
		{program + "^client: {port: sql}\n", `has no port "sql"`},
		{program + "^cluster: {leaveBy: stoping}\n", `did you mean "stopping"?`},
		{program + "^cluster: {joinAtOnce: -1}\n", "joinAtOnce"},
		{program + "^cluster: {sizeStep: -2}\n", "sizeStep"},
		{program + "^cluster: {settleFor: forever}\n", "settleFor"},
		{program + "^roles: {data: {startDeadline: forever}}\n", "startDeadline"},
		{program + "^roles: {data: {quorom: true}}\n", `did you mean "quorum"?`},
		{program + "^settings: {a: {type: int}}\n", `"int"`},
		{program + "^settings: {a: 3}\n", "must be a mapping"},
		{program + "^settings: {a: {type: number, default: many}}\n", "whole number"},
		{program + "^settings: {a: {default: x, choices: [y]}}\n", `cannot be "x"`},
		{program + "^settings: {a: {type: number, default: 1, choices: [1, 2]}}\n", "only a setting of the type text"},
		{program + "^settings: {tls: {default: x}}\n", "its own meaning"},
		{program + "^settings: {a-b: {default: x}, a_b: {default: x}}\n", "EBB_SETTING_A_B"},
		{program + "^units: {kv: {command: [kv], files: {a: {from: kv.cnf}}}}\n", `did you mean "kv.conf"?`},
		{program + "^units: {kv: {command: [kv, '{{.Settings.nope}}']}}\n", `"nope"`},
		{program + "^units: {kv: {command: [kv, '{{.Settings.a}}']}}\nsettings: {a: {default: x, live: true}}\n", "is live"},
		{program + "^test: {size: -1, write: [a], verify: [a]}\n", "size"},
	} {
		before, after, _ := strings.Cut(c[0], "^")
		faults := faultsOf(t, head+"  g: {"+onFolder("")+", units: {own: {command: [a]}}}\n", withFolder(t, before+after))
		if f := faults.List[0]; len(faults.List) != 1 || f.File != "kv/flavor.yaml" || f.Line != 1+strings.Count(before, "\n") || !strings.Contains(faults.Error(), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], faults, c[1])
		}
	}
}

func TestFaultsInTheSettingsOfAFolder(t *testing.T) {
	opts := withFolder(t, manifest+settings+"  token: {type: secret, default: {secretEnv: TOKEN}}\nroles: {manager: {}, data: {}}\n")
	for _, c := range [][3]string{
		{", ^cahce: 1", `unknown key "cahce"`, `did you mean "cache"?`},
		{", cache: ^1.5", "whole number", ""},
		{", mode: ^fats", `cannot be "fats"`, `"fast"`},
		{", sync: ^maybe", "true or false", ""},
		{", lease: ^5", "lease", "5s"},
		{", tags: ^a", "must be a list", ""},
		{", token: ^hunter2", "must name a secret", "secretFile"},
		{", token: ^''", "must name a secret", "secretFile"},
		{", role: ^dta", `cannot be "dta"`, `"data"`},
		{", ^type: store", "not both", "keep one"},
		{", ^tls: auto", "takes no tls", "client.tls"},
		{", ^auth: auto", "takes no auth", "client.user"},
		{", ^folder: {}", `unknown key "folder"`, ""},
	} {
		wantFault(t, head+"  g: {"+onFolder(c[0])+"}\n", c[1], c[2], opts)
	}
	wantFault(t, head+"  g: {size: 1, provider: process, flavor: {^from: vk}}\n", "cannot read its flavor.yaml", "ebb flavor new", opts)
	wantFault(t, head+"  g: {size: 1, provider: process, ^flavor: {from: kv}}\n", `needs the setting "zone"`, "where it runs",
		withFolder(t, manifest+"settings: {zone: {help: where it runs}}\n"))
}

// The folder is stored whole, and a secret must not be.
func TestAFolderMayNotHoldASecretOfTheSpec(t *testing.T) {
	opts := withFolder(t, manifest+"settings: {token: {type: secret}}\n")
	writeInFolder(t, opts, "token", "hunter2")
	writeInFolder(t, opts, "../token", "hunter2")
	groupOf(t, onFolder(", token: {secretFile: token}"), opts)
	wantFault(t, head+"  g: {size: 1, provider: process, flavor: {^from: kv, token: {secretFile: kv/token}}}\n", `the secret file "token"`, "move", opts)
}

func TestOnlyWhatReachesUnitsMovesTheRevisionOfAFolder(t *testing.T) {
	opts := withFolder(t, manifest+settings)
	first := groupOf(t, onFolder(""), opts)
	same := func(keys string) bool { return groupOf(t, onFolder(keys), opts).Revision == first.Revision }
	if !same(", cache: 64") || !same(", batch: 1") || same(", cache: 65") {
		t.Error("a default that is written out and a live setting must keep the revision, and another setting must move it")
	}
	if writeInFolder(t, opts, "hook", "#!/bin/sh\nexit 1\n"); !same("") {
		t.Error("an edit of the program moves the revision")
	}
	if writeInFolder(t, opts, "kv.conf", "other"); same("") {
		t.Error("an edit of a unit's file keeps the revision")
	}
}

func TestARoleAddsToTheRulesOfItsFolder(t *testing.T) {
	opts := withFolder(t, manifest+"cluster: {leaveBy: stopping, quorum: true}\nroles: {manager: {oddSize: true}, data: {quorum: false}, plain: }\n")
	for keys, want := range map[string][]bool{"": {true, true, true}, ", role: data": {true, false, false}, ", role: plain": {true, true, false}} {
		traits := groupOf(t, onFolder(keys), opts).Traits
		if got := []bool{traits.LeavesByStopping, traits.Quorum, traits.OddSize}; !slices.Equal(got, want) {
			t.Errorf("%q: leaves by stopping, quorum and odd size are %v, want %v", keys, got, want)
		}
	}
}

func TestHooksShareTheirDefaults(t *testing.T) {
	hooks := groupOf(t, "size: 1, provider: none, hooks: {strict: true, timeout: 9s, env: {A: all, B: all}, "+
		"join: [a], canLeave: {command: [a], strict: false, timeout: 1s, env: {B: own}}}", options(t)).Hooks
	if c := hooks[model.OpJoin]; !c.Strict || c.Timeout.String() != "9s" || c.Env["B"].Text != "all" {
		t.Errorf("join is %+v", c)
	}
	if c := hooks[model.OpCanLeave]; c.Strict || c.Timeout.String() != "1s" || c.Env["A"].Text != "all" || c.Env["B"].Text != "own" {
		t.Errorf("canLeave is %+v", c)
	}
}
