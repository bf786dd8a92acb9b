package spec_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/exec"
	"example.com/ebb/internal/provider/none"
	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/provider/systemd"
	"example.com/ebb/internal/spec"
)

// store is a stand-in flavor with one setting of each kind.
type store struct {
	Shards   int          `json:"shards,omitempty"`
	Mode     string       `json:"mode,omitempty" enum:"fast,safe"`
	Password *model.Value `json:"password,omitempty"`
	Found    string       `json:"found,omitempty" spec:"-"`
}

func (s *store) Describe(g *model.GroupSpec) adapter.Description {
	layout.Ports(g, "client")
	layout.Volume(g, "data")
	layout.MainUnit(g, model.UnitSpec{Name: "store", Command: []string{"store"}})
	g.Traits.MinSize, s.Found = s.Shards, "described"
	if s.Mode == "safe" {
		g.Traits.SettleFor = model.Duration(90e9)
	}
	return adapter.Description{Shape: s.Mode}
}

func (*store) Open(adapter.Env) (model.Flavor, error) {
	return struct{ model.Flavor }{}, nil // the stand-in only describes
}

func catalog() adapter.Catalog {
	return adapter.Catalog{
		Providers: map[string]func() adapter.ProviderSettings{"process": process.New, "exec": exec.New, "none": none.New, "systemd": systemd.New},
		Flavors:   map[string]func() adapter.FlavorSettings{"store": func() adapter.FlavorSettings { return &store{} }},
	}
}

const head = "version: 1\nstack: s\ngroups:\n"

func options(t testing.TB) spec.Options {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"web@.service": "[Service]\r\nExecStart=/bin/web\r\n", "empty.service": "\n", "binary.service": "\xff"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("..", filepath.Join(dir, "up")); err != nil {
		t.Fatal(err)
	}
	return spec.Options{Name: "ebb.yaml", Dir: dir, Catalog: catalog()}
}

func parse(t *testing.T, text string, opts spec.Options) *model.StackSpec {
	t.Helper()
	stack, err := spec.Parse([]byte(text), opts)
	if err != nil {
		t.Fatalf("%s\nis refused:\n%v", text, err)
	}
	return stack
}

// groupOf reads one group, written in flow style, beside a group named other.
func groupOf(t *testing.T, body string, opts spec.Options) *model.GroupSpec {
	t.Helper()
	return parse(t, head+"  g: {"+body+"}\n  other: {size: 1, provider: none}\n", opts).Groups["g"]
}

func jsonOf(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

const everyKey = head + `  vms: {size: 2, provider: none, ssh: {user: admin, key: id, port: 22, sudo: true}}
  kv: {size: 3, provider: process, flavor: {type: store, shards: 3, password: {secretEnv: PW}}, publish: {url: "kv://{{.Address}}:{{.Ports.client}}"}}
  web:
    names: [a, b.example]
    provider: {type: systemd, listLag: 5s}
    hosts: vms
    needs: [kv]
    ports: {http: 8080, admin: }
    volumes: {data: {size: 10Gi, path: /var/lib/x}, fs: {within: data}}
    units:
      web:
        command: [./server, "--port={{.Ports.http}}", 010, no, 1.10]
        env: {MODE: fast, N: 3, EMPTY: "", TOKEN: {secretFile: token.txt}}
        files:
          conf/web.conf: |
            {{range .Links.kv.Instances}}{{.Address}}{{end}}
        reload: [./reload]
        restart: never
      agent: {unitFile: web@.service, user: nobody}
    health: {http: "http://{{.Address}}:{{.Ports.http}}/ready", timeout: 2s}
    hooks: {drain: [./drain], join: {command: [./join], env: {A: b}, timeout: 1m, where: host}}
    cleanups: {dns: [./drop]}
    minSize: 1
    update: {strategy: restart, maxGrowth: 25%, minAlive: 1, readyFor: 1s, canary: 1, onFailure: rollback}
    removal: {parallel: 2, settleFor: 1s, stopTimeout: 2s, keepData: forever}
    repair: {after: 3m, brake: 2}
    deadline: 1h
    poll: 1s
    protect: true
include: [./web@.service, web@.service]
`

func TestEveryKeyReachesTheModel(t *testing.T) {
	opts := options(t)
	stack := parse(t, everyKey, opts)
	web := *stack.Groups["web"]
	if web.Dir != opts.Dir || stack.Name != "s" || !reflect.DeepEqual(stack.Include, []string{"web@.service"}) {
		t.Errorf("dir %q, stack %q, include %q", web.Dir, stack.Name, stack.Include)
	}
	web.Dir, web.Revision, web.Traits = "", "", model.Traits{}
	want := `{"size":2,"names":["a","b.example"],"revision":"","provider":{"type":"systemd"},"traits":{},"hosts":"vms","needs":["kv"],` +
		`"ports":{"admin":0,"http":8080},"volumes":{"data":{"size":"10Gi","path":"/var/lib/x"},"fs":{"within":"data"}},` +
		`"units":[{"name":"web","command":["./server","--port={{.Ports.http}}","010","no","1.10"],` +
		`"env":{"EMPTY":{},"MODE":{"text":"fast"},"N":{"text":"3"},"TOKEN":{"secretFile":"token.txt"}},` +
		`"files":{"conf/web.conf":"{{range .Links.kv.Instances}}{{.Address}}{{end}}\n"},"reload":["./reload"],"restart":"never"},` +
		`{"name":"agent","unitFile":"web@.service","user":"nobody","unitText":"[Service]\nExecStart=/bin/web\n"}],` +
		`"health":{"http":"http://{{.Address}}:{{.Ports.http}}/ready","timeout":"2s"},` +
		`"hooks":{"drain":{"command":["./drain"]},"join":{"command":["./join"],"env":{"A":{"text":"b"}},"timeout":"1m","where":"host"}},` +
		`"cleanups":{"dns":{"command":["./drop"]}},"minSize":1,` +
		`"update":{"strategy":"restart","maxGrowth":"25%","minAlive":"1","readyFor":"1s","canary":1,"onFailure":"rollback"},` +
		`"removal":{"parallel":2,"settleFor":"1s","stopTimeout":"2s","keepData":"forever"},"repair":{"after":"3m","brake":"2"},` +
		`"deadline":"1h","poll":"1s","listLag":"5s","protect":true}`
	if got := jsonOf(t, web); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got, want := string(stack.Groups["kv"].Flavor.Settings), `{"shards":3,"password":{"secretEnv":"PW"},"found":"described"}`; got != want {
		t.Errorf("flavor settings are %s, want %s", got, want)
	}
	if got, want := *stack.Groups["vms"].SSH, (model.SSH{User: "admin", Key: "id", Port: 22, Sudo: true}); got != want {
		t.Errorf("ssh is %+v", got)
	}
}

func TestSpecIsTheSameAfterTheStore(t *testing.T) {
	text := everyKey + "x-unused: 1\n"
	text = strings.Replace(text, "provider: none,", `provider: {type: none, properties: {b: "<&>", a: [1.50, ~, {}]}},`, 1)
	for name, g := range parse(t, text, options(t)).Groups {
		var back model.GroupSpec
		if err := json.Unmarshal([]byte(jsonOf(t, g)), &back); err != nil || !reflect.DeepEqual(g, &back) {
			t.Errorf("%s: %v\n%+v\n%+v", name, err, *g, back)
		}
	}
}

func TestDefaults(t *testing.T) {
	opts := options(t)
	const rest = `"keepData":"7d"}`
	for body, want := range map[string]string{
		"provider: none":                                       `{"settleFor":"0s","stopTimeout":"30s",` + rest + " 1m",
		"provider: none, hooks: {join: [x]}":                   `{"settleFor":"0s","stopTimeout":"30s",` + rest + " 1m",
		"provider: none, hooks: {drain: [x]}":                  `{"parallel":1,"settleFor":"0s","stopTimeout":"30s",` + rest + " 1m",
		"provider: none, hooks: {settled: [x]}":                `{"settleFor":"5s","stopTimeout":"30s",` + rest + " 1m",
		"provider: none, volumes: [a]":                         `{"settleFor":"0s","stopTimeout":"5m",` + rest + " forever",
		"provider: none, volumes: [a], repair: {after: 1m}":    `{"settleFor":"0s","stopTimeout":"5m",` + rest + " 1m",
		"provider: process, flavor: store":                     `{"parallel":1,"settleFor":"5s","stopTimeout":"5m",` + rest + " forever",
		"provider: process, flavor: {type: store, mode: safe}": `{"parallel":1,"settleFor":"1m30s","stopTimeout":"5m",` + rest + " forever",
		"provider: process, flavor: store, removal: {parallel: 0, settleFor: 0s, stopTimeout: 30s}": `{"settleFor":"0s","stopTimeout":"30s",` + rest + " forever",
	} {
		g := groupOf(t, "size: 1, "+body, opts)
		if got := jsonOf(t, g.Removal) + " " + g.Repair.After.String(); got != want {
			t.Errorf("%s:\n got %s\nwant %s", body, got, want)
		}
		got := jsonOf(t, []any{g.Update, g.Repair.Brake, g.Deadline, g.Poll, g.ListLag})
		if want := `[{"maxGrowth":"1","readyFor":"30s","onFailure":"halt"},"25%","10m","10s","1m"]`; got != want {
			t.Errorf("%s:\n got %s\nwant %s", body, got, want)
		}
	}
}

func TestHostsUnderVolumesAreNotRepaired(t *testing.T) {
	groups := parse(t, head+`  metal: {size: 1, provider: none}
  vms: {size: 1, provider: none, hosts: metal}
  db: {size: 1, provider: process, flavor: store, hosts: vms, needs: [dns]}
  dns: {size: 1, provider: none, hosts: vms}
`, options(t)).Groups
	for name, want := range map[string]string{"metal": "forever", "vms": "forever", "db": "forever", "dns": "1m"} {
		if got := groups[name].Repair.After.String(); got != want {
			t.Errorf("%s is repaired after %s, want %s", name, got, want)
		}
	}
}

func wide(text string, bigEndian bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if bigEndian {
			unit = unit<<8 | unit>>8
		}
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	opts := options(t)
	plain := head + "  g:\n    size: 2\n    provider: process\n    units:\n      u:\n        command: [é, 😀]\n        files:\n          f: |\n            a\n            b\n"
	want := parse(t, plain, opts)
	for name, text := range map[string]string{
		"BOM":           "\uFEFF" + plain,
		"CRLF":          strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16LE":      wide("\uFEFF"+strings.ReplaceAll(plain, "\n", "\r\n"), false),
		"UTF-16BE":      wide("\uFEFF"+plain, true),
		"markers":       "# a comment\n---\n" + plain + "...\n",
		"fractions":     strings.NewReplacer("version: 1", "version: 1.0", "size: 2", "size: 2.00").Replace(plain),
		"last marker":   plain + "---\n",
		"directive":     "%YAML 1.2\n---\n" + plain,
		"JSON":          `{"version":1,"stack":"s","groups":{"g":{"size":2,"provider":"process","units":{"u":{"command":["\u00e9","\ud83d\ude00"],"files":{"f":"a\nb\n"}}}}}}`,
		"JSON and tabs": "{\n\t\"version\": 1,\n\t\"stack\": \"s\",\n\t\"groups\": {\n\t\t\"g\": {\"size\": 2, \"provider\": \"process\",\n\t\t\t\"units\": {\"u\": {\"command\": [\"é\", \"😀\"], \"files\": {\"f\": \"a\\nb\\n\"}}}}\n\t}\n}",
		"anchors": "x-a: &a {size: 1, provider: none}\nx-b: &b {provider: process, size: 7}\nx-c: &c [é, 😀]\n" + head +
			"  g:\n    size: 2\n    <<: [*b, *a]\n    units: {u: {command: *c, files: {f: \"a\\nb\\n\"}}}\n",
		"override after merge": "x-a: &a {size: 1, provider: process}\n" + head +
			"  g:\n    <<: *a\n    size: !!int \"2\"\n    units: !!map {u: {command: [!!str é, '😀'], files: {f: \"a\\nb\\n\"}}}\n",
	} {
		if got, err := spec.Parse([]byte(text), opts); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n%s", name, err, jsonOf(t, got))
		}
	}
}

func TestBadBytesAreRefusedWhereTheyStand(t *testing.T) {
	for name, c := range map[string]struct{ source, want string }{
		"UTF-16LE without a mark": {wide("a: b\n", false), "f:1:2: the file holds the control character U+0000, so it is not text, or is UTF-16 without a byte order mark"},
		"UTF-16BE without a mark": {wide("a: b\n", true), "f:1:1: the file holds the control character U+0000"},
		"half a surrogate pair":   {wide("\uFEFFa:\r\n b", false) + "\x3d\xd8c\x00", "f:2:3: the file is neither UTF-8 nor UTF-16"},
		"Latin-1 after a mark":    {"\uFEFFa: caf\xe9\n", "f:1:7: the file is neither UTF-8 nor UTF-16"},
	} {
		if _, err := spec.Text([]byte(c.source), "f"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
	if text, err := spec.Text([]byte("a: \uFFFD"), "f"); text != "a: \uFFFD" || err != nil {
		t.Errorf("a replacement character in valid UTF-8 gave %q, %v", text, err)
	}
}

func TestVariables(t *testing.T) {
	text := `version: 1
stack: shop-${var.env}
vars: {env: dev, n: 2, on: false, zip: "01", given: }
groups:
  g:
    size: ${var.n}
    protect: "${var.on}"
    provider:
      type: none
      properties: {n: "${var.n}", zip: "${var.zip}", both: "${var.n}${var.n}", given: "${var.given}", kept: "$${var.n} ${HOME} $$"}
`
	opts := options(t)
	for _, c := range []struct {
		vars map[string]string
		want string
	}{
		{map[string]string{"given": "7"}, `["shop-dev",2,false,{"both":"22","given":7,"kept":"${var.n} ${HOME} $$","n":2,"zip":"01"}]`},
		{
			map[string]string{"env": "prod", "n": "5", "on": "true", "zip": "02", "given": "a: [${var.n}]"},
			`["shop-prod",5,true,{"both":"55","given":"a: [${var.n}]","kept":"${var.n} ${HOME} $$","n":5,"zip":"02"}]`,
		},
	} {
		opts.Vars = c.vars
		stack := parse(t, text, opts)
		g := stack.Groups["g"]
		if got := jsonOf(t, []any{stack.Name, g.Size, g.Protect, g.Properties}); got != c.want {
			t.Errorf("%v:\n got %s\nwant %s", c.vars, got, c.want)
		}
	}
	opts.Vars = map[string]string{"given": "x", "enw": "prod"}
	if _, err := spec.Parse([]byte(text), opts); err == nil || !strings.Contains(err.Error(), "does not declare\n  did you mean \"env\"?") {
		t.Errorf("an override of no variable: %v", err)
	}
}

func TestPropertiesKeepTheirTypes(t *testing.T) {
	g := groupOf(t, `size: 1, provider: {type: none, properties: {a: [010, 0x1f, 0o17, -.5, +1e3, 2., 12345678901234567890123, "1", 1_000, yes, True, null, .inf, !!str 4]}}`, options(t))
	if want := `{"a":[10,31,15,-0.5,1e3,2,12345678901234567890123,"1","1_000","yes",true,null,".inf","4"]}`; string(g.Properties) != want {
		t.Errorf("got  %s\nwant %s", g.Properties, want)
	}
}

func TestReadFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "big.yaml")
	if err := os.WriteFile(path, make([]byte, spec.MaxBytes), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := spec.ReadFile(path); err != nil || len(data) != spec.MaxBytes {
		t.Errorf("a file at the limit: %d bytes, %v", len(data), err)
	}
	if err := os.Truncate(path, 1<<36); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{path: "it is over the limit of 8 MiB", dir: "is a directory", dir + "/none": "no such file or directory"} {
		if _, err := spec.ReadFile(path); err == nil || err.Error() != "cannot read "+path+": "+want {
			t.Errorf("%s: %v", path, err)
		}
	}
	if _, err := spec.ReadFile(dir + "/none"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%v does not say that the file is missing", err)
	}
}
