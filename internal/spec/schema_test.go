package spec_test

import (
	"bytes"
	"os"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/provider/none"
	"example.com/ebb/internal/spec"
)

func TestTheSchemaAgreesWithTheReader(t *testing.T) {
	decoded := func(data []byte, err error) any {
		t.Helper()
		value, errJSON := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		if err != nil || errJSON != nil {
			t.Fatal(err, errJSON)
		}
		return value
	}
	compiler, opts := jsonschema.NewCompiler(), options(t)
	if err := compiler.AddResource("ebb.json", decoded(spec.Schema(catalog()), nil)); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("ebb.json")
	for _, c := range []struct {
		from, to string
		valid    bool
	}{
		{"", "", true},
		{"size: 3", `size: "${var.n}"`, true},
		{"{http: 8080, admin: }", "[http]", true},
		{"deadline: 1h", "deadline: 1d12h", true},
		{"size: 3", "size: three", false},
		{"size: 3", "size: 3, names: [a]", false},
		{"size: 3, ", "", false},
		{"shards: 3", "shrads: 3", false},
		{"shards: 3", "mode: slow", false},
		{"shards: 3", "found: x", false},
		{"provider: none", "provider: nothing", false},
		{"drain:", "drian:", false},
		{"restart: never", "builtin: true", false},
		{"secretFile", "secretPath", false},
		{"poll: 1s", "poll: soon", false},
		{"maxGrowth: 25%", "maxGrowth: many", false},
		{"version: 1", "version: 2", false},
	} {
		text := []byte(edited(t, everyKey, c.from, c.to) + "vars: {n: 3}\nx-any: [thing]\n")
		_, errRead := spec.Parse(text, opts)
		if err := schema.Validate(decoded(spec.ToJSON(text, "spec"))); (err == nil) != c.valid || (errRead == nil) != c.valid {
			t.Errorf("%q: the schema says %v, and the reader %v", c.to, err, errRead)
		}
	}
}

func TestTheManualHasEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../docs/spec.md")
	if err != nil {
		t.Fatal(err)
	}
	root, err := jsonschema.UnmarshalJSON(bytes.NewReader(spec.Schema(adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{"none": none.New}})))
	if err != nil {
		t.Fatal(err)
	}
	keys := 0
	var walk func(value any)
	walk = func(value any) {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		for _, item := range list {
			walk(item)
		}
		properties, _ := object["properties"].(map[string]any)
		for key, inner := range properties {
			if keys++; !regexp.MustCompile("[`.{]" + key + "[`.:]").Match(manual) {
				t.Errorf("docs/spec.md does not have the key %s", key)
			}
			// Hooks have a page of their own.
			if key != "hooks" {
				walk(inner)
			}
		}
		for keyword, inner := range object {
			if keyword != "properties" {
				walk(inner)
			}
		}
	}
	if walk(root); keys < 60 {
		t.Errorf("the schema has only %d keys", keys)
	}
}
