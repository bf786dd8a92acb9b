package importer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/infrakit"
	"example.com/ebb/internal/provider/systemd"
	"example.com/ebb/internal/spec"
	"example.com/ebb/internal/testkit/testbed"
)

// read imports a path of the working folder, and reads the result as `ebb validate` would.
func read(t *testing.T, path string, opts Options, vars map[string]string) (*model.StackSpec, string) {
	t.Helper()
	result, err := Import(path, opts)
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := os.Getwd()
	catalog := adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{"infrakit": infrakit.New, "systemd": systemd.New}}
	stack, err := spec.Parse(result.Spec, spec.Options{Dir: dir, Vars: vars, Catalog: catalog})
	if err != nil {
		t.Fatalf("%s\n%v", result.Spec, err)
	}
	return stack, strings.Join(result.Notes, "\n")
}

func inFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		testbed.Write(t, name, content)
	}
}

func wantNotes(t *testing.T, notes string, want ...string) {
	t.Helper()
	for _, words := range want {
		if !strings.Contains(notes, words) {
			t.Errorf("no note has %q:\n%s", words, notes)
		}
	}
	if n := len(strings.FieldsFunc(notes, func(c rune) bool { return c == '\n' })); n != len(want) {
		t.Errorf("there are %d notes, want %d:\n%s", n, len(want), notes)
	}
}

const herdJSON = `{"ID": "herd", "Properties": {
	"Allocation": {"Size": 4},
	"Instance": {"Plugin": "cloud/vm", "Properties": {"Disks": [{"Gb": 10, "Keep": false}, []], "Note": "${var.x} é: #1", "On": "yes", "Id": "007"}},
	"Flavor": {"Plugin": "vanilla", "Properties": {"Init": ["echo 'a'\n\techo \"b\""], "Tags": {}}},
	"Updating": {"Duration": "90s"}}}`

const herdYAML = `kind: group
metadata: {name: group/herd}
properties:
  allocation: {size: 4}
  Instance:
    Plugin: cloud/vm
    Properties: {Disks: [{Gb: 10, Keep: false}, []], Note: "${var.x} é: #1", "On": "yes", Id: "007"}
  Flavor:
    Plugin: vanilla
    Properties: {Init: ["echo 'a'\n\techo \"b\""], Tags: {}}
  Updating: {Duration: 1m30s}
`

func TestInfraKitGroupsInEveryForm(t *testing.T) {
	forms := map[string]string{
		"plain.json": herdJSON, "windows.json": "\uFEFF" + strings.ReplaceAll(herdJSON, "\n", "\r\n"), "group.yml": "---\n" + herdYAML,
		"manager.json": `{{/* for the manager }} */}}[{"Plugin": "group", "Properties": ` + herdJSON + `}]`,
	}
	inFolder(t, forms)
	for name := range forms {
		stack, notes := read(t, name, Options{}, nil)
		g := stack.Groups["herd"]
		got, _ := json.Marshal([]any{stack.Name, g.Size, g.Update.ReadyFor, g.Properties, g.Provider.Settings})
		want := `["herd",4,"1m30s",{"Disks":[{"Gb":10,"Keep":false},[]],"Id":"007","Note":"${var.x} é: #1","On":"yes"},` +
			`{"plugin":"cloud/vm","flavor":{"plugin":"vanilla","properties":{"Init":["echo 'a'\n\techo \"b\""],"Tags":{}}},"group":"herd"}]`
		if string(got) != want || notes != "" {
			t.Errorf("%s:\n got %s\nwant %s\n%s", name, got, want, notes)
		}
	}
}

func TestInfraKitLeftoversAreNamed(t *testing.T) {
	inFolder(t, map[string]string{"all.yml": `{{ $n := 3 }}
kind: ingress
metadata: {name: lb}
---
kind: group
metadata: {name: my.pets, tags: {a: b}}
options: {PollInterval: 5s}
properties:
  Allocation: {LogicalIDs: [10.0.0.1, 10.0.0.2]}
  Instance: {Plugin: cloud, Properties: {Key: "{{ env "HOME" }}/key"}}
  Flavor: {Plugin: swarm/manager}
  Updating: {Count: 3, SkipBeforeInstanceDestroy: drain}
---
ID: herd
Properties: {Allocation: {Size: {{ $n }}}, Instance: {Plugin: cloud}}
`})
	stack, notes := read(t, "all.yml", Options{Stack: "farm"}, map[string]string{"HOME": "/home/a", "n": "7"})
	pets := stack.Groups["my-pets"]
	if stack.Name != "farm" || stack.Groups["herd"].Size != 7 || !reflect.DeepEqual(pets.Names, []string{"10.0.0.1", "10.0.0.2"}) ||
		string(pets.Properties) != `{"Key":"/home/a/key"}` || !strings.Contains(string(pets.Provider.Settings), `"group":"my.pets"`) {
		t.Errorf("%+v, %+v", stack, pets)
	}
	wantNotes(t, notes, "{{$n := 3}} is left out", "ingress lb", "metadata.tags", "options", `"my.pets" is named my-pets`, "variable HOME", "variable n",
		"swarm/manager drains", "Updating.Count", "Updating.SkipBeforeInstanceDestroy")
}

func TestInagoGroup(t *testing.T) {
	inFolder(t, map[string]string{
		"shop/shop-app@.service":   "[Unit]\nAfter=network.target shop-db@%i.service\n[Service]\nExecStart=/bin/app $(fleetctl list-units)\n",
		"shop/shop-db@.service":    "\uFEFF[Unit]\r\nRequires=shop-setup@%i.service\r\n[Service]\r\nExecStart=/bin/db\r\n[X-Fleet]\r\nConflicts=shop-db@*\r\n",
		"shop/shop-setup@.service": "[Service]\nType=oneshot\nExecStart=/bin/setup\n",
		"shop/shop-backup@.timer":  "", "shop/other@.service": "", "shop/README.md": "",
		"solo/solo.service": "[Service]\nExecStart=/bin/solo\nRestart=no\n",
	})
	stack, notes := read(t, "shop/", Options{Slices: 3}, nil)
	var units []string
	for _, u := range stack.Groups["shop"].Units {
		units = append(units, u.Name+" "+u.UnitFile+" "+u.Restart)
	}
	// The service that lasts and needs no other one that does is the main one.
	want := "db shop/shop-db@.service , app shop/shop-app@.service , setup shop/shop-setup@.service never"
	if got := strings.Join(units, ", "); got != want || stack.Groups["shop"].Size != 3 {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	wantNotes(t, notes, "other@.service is left out", "timer is left out", "shop-db@.service comes first", "Conflicts=shop-db@* has no effect",
		"calls fleetctl", "RemainAfterExit", "inventory")

	t.Chdir("solo")
	stack, _ = read(t, ".", Options{}, nil)
	if g := stack.Groups["solo"]; g.Units[0].Name != "main" || g.Units[0].Revives() || g.CheckStep(g.Strategy()) != nil {
		t.Errorf("%+v cannot be updated, or has the wrong unit", g)
	}
}

func TestWhatCannotBeImported(t *testing.T) {
	group := func(allocation string) string {
		return `{"ID": "a", "Properties": {"Instance": {"Plugin": "p"}, "Allocation": ` + allocation + `}}`
	}
	inFolder(t, map[string]string{
		"empty": "", "other.yml": "services: {web: {}}", "broken.yml": "a: 1\n---\nb: 1\nb: 2\n", "loop.json": "[\n{{ range .x }}1{{ end }}]",
		"nosize": group("{}"), "both": group(`{"Size": 1, "LogicalIDs": ["a"]}`), "twice": group(`{"LogicalIDs": ["a", "a"]}`), "good": group(`{"Size": 1}`),
		"noplugin": `{"ID": "a"}`, "none/README": "", "mixed/mixed-a.service": "", "mixed/mixed-b@.service": "", "solo/solo.service": "", "bad/bad.service": "[Unit",
	})
	for path, want := range map[string]string{
		"absent": "no such file", "empty": "holds no InfraKit group", "other.yml": "holds no InfraKit group", "broken.yml": "broken.yml:4:1: the key \"b\" is repeated",
		"loop.json": "loop.json:2: it is a template", "nosize": "needs LogicalIDs, or a Size", "both": "both Size and LogicalIDs", "twice": `"a" is repeated`,
		"noplugin": "Instance.Plugin", "none": "no .service file", "mixed": "either all its units", "bad": "cannot read bad/bad.service",
	} {
		if _, err := Import(path, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	for _, path := range []string{"solo", "good"} {
		if _, err := Import(path, Options{Slices: 2}); err == nil || !strings.Contains(err.Error(), "slices") {
			t.Errorf("%s with two slices: %v", path, err)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"", "a: b", "- \"\\\n\t#", "\u2028\u00a0\x7f😀", "~", "1e3", "<<"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsRune(text, 0) || len(text) > 100 {
			return
		}
		value := map[string]any{text: []any{text, map[string]any{"a": text, "b": []any{[]any{text}}}}}
		var out strings.Builder
		mapping{{"top", value}}.write(&out, "")
		want, _ := json.Marshal(map[string]any{"top": value})
		if got, err := spec.ToJSON([]byte(out.String()), "out"); err != nil || string(got) != string(want) {
			t.Errorf("%s\nreads as %s, want %s: %v", out.String(), got, want, err)
		}
	})
}

func FuzzImport(f *testing.F) {
	for _, seed := range []string{herdJSON, herdYAML, `{"ID": {{ var "a" }}}`, "[Unit]\nAfter=g@%i.service\n[X-Fleet]\nGlobal=\\\n true"} {
		f.Add(seed)
	}
	dir := filepath.Join(f.TempDir(), "g")
	f.Fuzz(func(t *testing.T, text string) {
		for _, path := range []string{testbed.Write(t, dir+"/g@.service", text), dir} {
			if result, err := Import(path, Options{}); err == nil {
				if _, err := spec.ToJSON(result.Spec, "out"); err != nil {
					t.Errorf("%s\nis not YAML: %v", result.Spec, err)
				}
			}
		}
	})
}
