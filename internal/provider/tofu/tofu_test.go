package tofu

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func describe(t *testing.T, dir, text, group string) (adapter.Description, *model.GroupSpec) {
	t.Helper()
	c, g := New(), &model.GroupSpec{Dir: dir}
	if json.Unmarshal([]byte(text), c) != nil || json.Unmarshal([]byte(group), g) != nil {
		t.Fatalf("bad case %s %s", text, group)
	}
	d := c.Describe(g)
	g.Provider.Settings, _ = json.Marshal(c)
	return d, g
}

func TestDescribe(t *testing.T) {
	dir := t.TempDir()
	testbed.Write(t, dir+"/vm/main.tf", "variable \"size\" {}\n# variable \"old\" {}\n")
	testbed.Write(t, dir+"/net/main.tf.json", `{"variable": [{"region": {}}]}`)
	testbed.Write(t, dir+"/remote/main.tf", "terraform {\n  backend \"s3\" {}\n}\n")
	testbed.Write(t, dir+"/large/main.tf", strings.Repeat("#", maxModuleSize+1))
	testbed.Write(t, dir+"/broken/main.tf", "}\nvariable \"size\" {}\n")
	testbed.Write(t, dir+"/empty/notes.txt", "")
	for _, c := range []struct{ settings, group, refused string }{
		{`{"module": "vm", "sharedModule": "net"}`, `{"properties": {"size": "{{.Name}}", "region": "a"}}`, ""},
		{`{"module": "vm", "backend": {"type": "s3", "key": "{id}"}}`, `{}`, ""},
		{`{"module": "broken"}`, `{"properties": {"size": 1}}`, ""},
		{`{}`, `{}`, "provider.module"},
		{`{"module": "missing"}`, `{}`, "provider.module"},
		{`{"module": "empty"}`, `{}`, "provider.module"},
		{`{"module": "large"}`, `{}`, "provider.module"},
		{`{"module": "remote"}`, `{}`, "provider.module"},
		{`{"module": "vm", "init": "vm/main.tf"}`, `{}`, "provider.init"},
		{`{"module": "vm", "backend": {"type": "s3", "key": "one"}}`, `{}`, "provider.backend"},
		{`{"module": "vm", "backend": {"key": "{id}"}}`, `{}`, "provider.backend"},
		{`{"module": "vm"}`, `{"properties": {"old": 1, "ebb_id": 1}}`, "provider.properties.ebb_id provider.properties.old"},
		{`{"module": "vm", "sharedModule": "net"}`, `{"properties": {"region": "{{.Name}}"}}`, "provider.properties.region"},
		{`{"module": "vm"}`, `{"volumes": {"data": {}}, "hosts": "a", "units": [{}]}`, "units hosts volumes"},
	} {
		d, _ := describe(t, dir, c.settings, c.group)
		var keys []string
		for _, problem := range d.Problems {
			keys = append(keys, problem.Key)
		}
		if got := strings.Join(keys, " "); got != c.refused {
			t.Errorf("%s %s: refused %q, want %q", c.settings, c.group, got, c.refused)
		}
	}
}

func TestOnlyTheModulesContentsShapeAnInstance(t *testing.T) {
	dir := t.TempDir()
	testbed.Write(t, dir+"/vm/main.tf", "# a")
	first, _ := describe(t, dir, `{"module": "vm"}`, `{}`)
	if want := "53177339f7abbd7c3c8721f859dc6d39 e3b0c44298fc1c149afbf4c8996fb924 "; first.Shape != want {
		t.Errorf("the shape is %q, and earlier releases made it %q", first.Shape, want)
	}
	for _, litter := range []string{".terraform/plugin", "terraform.tfstate", "README.md", "main.tf~"} {
		testbed.Write(t, filepath.Join(dir, "vm", litter), "x")
	}
	if same, _ := describe(t, dir, `{"module": "./vm/", "parallel": 2}`, `{}`); same.Shape != first.Shape {
		t.Error("litter or a setting changed the shape")
	}
	testbed.Write(t, dir+"/vm/scripts/boot.sh", "x")
	if other, _ := describe(t, dir, `{"module": "vm"}`, `{}`); other.Shape == first.Shape {
		t.Error("a new file left the shape as it was")
	}
}

func TestAMissingProgramLosesNothing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	r := providertest.NewRig(t, providertest.Config{Type: "tofu", New: New, Prepare: func(t *testing.T, g *model.GroupSpec) {
		testbed.Write(t, g.Dir+"/main.tf", "")
		_, described := describe(t, g.Dir, `{"module": "."}`, `{}`)
		g.Provider.Settings = described.Provider.Settings
	}})
	s := r.Record()
	if err := r.Call(r.Create, s); err == nil || !strings.Contains(err.Error(), "neither tofu nor terraform") {
		t.Errorf("got %v", err)
	}
	r.Await(s, model.Off)
	r.Down(s)
}

func TestTheFirstBootScript(t *testing.T) {
	dir := t.TempDir()
	public, private, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKey(private, "")
	testbed.Write(t, dir+"/key", string(pem.EncodeToMemory(block)))
	s := &model.Subject{
		Instance: &model.Instance{ID: "abc", Group: "shop/vms", Name: "vms-1"},
		Spec:     &model.GroupSpec{SSH: &model.SSH{User: "admin", Key: "key"}}, Dir: dir,
	}
	// The machine is a folder, with stand-ins for the two programs that know its users.
	script := "getent() { echo \"$2:x:1:1::$PWD:\"; }; chown() { :; }\n" + firstBoot(s, "#!/bin/sh\r\necho \"it's $EBB_INSTANCE\"\r\n")
	cmd := exec.Command("sh", "-c", strings.ReplaceAll(script, "/etc/ebb", dir+"/etc"))
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); string(out) != "it's vms-1\n" {
		t.Errorf("it printed %q: %v", out, err)
	}
	key, _ := ssh.NewPublicKey(public)
	if got, _ := os.ReadFile(dir + "/.ssh/authorized_keys"); string(got) != string(ssh.MarshalAuthorizedKey(key)) {
		t.Errorf("it let in %q", got)
	}
}

const (
	begun    = `{"type": "apply_start", "hook": {"resource": {"addr": "a.vm"}, "action": "create"}}` + "\n"
	made     = `{"type": "apply_complete", "hook": {"resource": {"addr": "a.vm"}, "action": "create", "id_value": "i-1"}}` + "\n"
	errored  = `{"type": "diagnostic", "diagnostic": {"severity": "error", "summary": "no"}}` + "\n"
	halfLine = `{"type": "apply_comp`
)

func TestWhatARunMayHaveLeaked(t *testing.T) {
	vm := []string{"a.vm"}
	for name, c := range map[string]struct {
		log         string
		before, now []string
		want        doubts
	}{
		"killed before any create":    {halfLine, nil, nil, doubts{}},
		"killed within a create":      {begun + halfLine, nil, nil, doubts{"a.vm": ""}},
		"killed after a create":       {begun + made, nil, nil, doubts{"a.vm": "i-1"}},
		"killed once it was saved":    {begun + made, nil, vm, doubts{}},
		"killed within a replacement": {begun, vm, vm, doubts{"a.vm": ""}},
		"the create was refused":      {begun + errored, nil, nil, doubts{}},
		"the backend took no state":   {begun + made + errored, nil, nil, doubts{"a.vm": "i-1"}},
	} {
		if got := parseLog([]byte(c.log)).unaccounted(c.before, c.now); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

const someState = `{"outputs": {"address": {"value": "a"}}, "resources": [
	{"mode": "data", "type": "t", "name": "image", "instances": [{}]},
	{"mode": "managed", "type": "t", "name": "none", "instances": []},
	{"module": "module.m[0]", "mode": "managed", "type": "t", "name": "n", "instances": [{"index_key": 1}, {"index_key": "\u003ck"}]}]}`

func TestAddressesInAState(t *testing.T) {
	s, err := parseState([]byte(someState))
	if want := []string{"module.m[0].t.n[1]", `module.m[0].t.n["<k"]`}; err != nil || !slices.Equal(s.resources, want) {
		t.Errorf("got %q, %v", s.resources, err)
	}
}

func FuzzLog(f *testing.F) {
	f.Add(made + errored + halfLine)
	f.Fuzz(func(t *testing.T, rest string) {
		log := parseLog([]byte(begun + rest))
		if !log.concluded && !log.unaccounted(nil, nil).cover("a.vm") {
			t.Error("a create that was cut short is not in doubt")
		}
	})
}

func FuzzState(f *testing.F) {
	f.Add([]byte(someState))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parseState(data)
		if err != nil {
			return
		}
		if _, err := json.Marshal(record{Resources: s.resources, Outputs: s.outputs}); err != nil {
			t.Errorf("the state cannot be recorded: %v", err)
		}
	})
}

func TestAModuleIsReadAsHCL(t *testing.T) {
	for _, c := range []struct {
		name, text, variables string
		backend               bool
	}{
		{"a.tf", "\uFEFFvariable a {}\r\nvariable /* why */ \"b\" {}\r\n", "a b", false},
		{"a.tf", "/*\nvariable \"a\" {}\nbackend \"s3\" {}\n*/\n", "", false},
		{"a.tf", "locals {\n  text = <<END\nvariable \"a\" {}\nbackend \"s3\" {}\nEND\n}\n", "", false},
		{"a.tf", "resource \"a\" \"b\" {\n  backend \"pool\" {}\n}\n", "", false},
		{"a.tofu", "terraform {\n  required_version = \">= 1\"\n  cloud {}\n}\n", "", true},
		{"a.tf.json", `{"variable": {"a": {}}, "terraform": [{"backend": {"s3": {}}}]}`, "a", true},
		{"a.tf.json", `{"terraform": {"required_version": ">= 1"}}`, "", false},
		{"inner/a.tf", "variable \"a\" {}\n", "", false},
	} {
		m := module{c.name: {Data: []byte(c.text)}}
		if names, complete := m.variables(); strings.Join(names, " ") != c.variables || !complete || m.hasBackend() != c.backend {
			t.Errorf("%q: variables %q, complete %t, backend %t", c.text, names, complete, m.hasBackend())
		}
	}
}

func FuzzVariables(f *testing.F) {
	f.Add([]byte(`{"variable": {"a": {}}, "terraform": [{"backend": {}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m := module{"a.tf": {Data: append(slices.Clone(data), "\nvariable \"last\" {}"...)}, "b.tf.json": {Data: data}}
		if m.hasBackend(); !m.declares("last") {
			t.Error("a variable went unseen")
		}
	})
}
