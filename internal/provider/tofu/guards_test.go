package tofu

import (
	"testing"

	"example.com/ebb/internal/core/model"
)

func TestGuardsAreReadFromTheSource(t *testing.T) {
	const guard = "resource \"a\" \"b\" {\n  lifecycle { prevent_destroy = true }\n}\n"
	for name, c := range map[string]struct {
		files               map[string]string
		resource            string
		refused, incomplete bool
	}{
		"a guard":           {map[string]string{"main.tf": guard}, `a.b["x]"]`, true, false},
		"another resource":  {map[string]string{"main.tf": guard}, "a.c", false, false},
		"a renamed one":     {map[string]string{"main.tf": guard + "moved {\n from = a.c\n to = a.b\n}\n"}, "a.c", true, false},
		"in a comment":      {map[string]string{"main.tf": "/*\n" + guard + "*/\n"}, "a.b", false, false},
		"switched off":      {map[string]string{"main.tf": "resource \"a\" \"b\" {\n  lifecycle { prevent_destroy = false }\n}\n"}, "a.b", false, false},
		"an expression":     {map[string]string{"main.tf": "resource \"a\" \"b\" {\n  lifecycle { prevent_destroy = var.x }\n}\n"}, "a.b", false, true},
		"in JSON":           {map[string]string{"main.tf.json": `{"resource": {"a": {"b": {"lifecycle": {"prevent_destroy": true}}}}}`}, "a.b[0]", true, false},
		"in a local module": {map[string]string{"main.tf": `module "m" { source = "./sub" }`, "sub/x.tofu": guard}, "module.m[1].a.b", true, false},
		"in a remote one":   {map[string]string{"main.tf": `module "m" { source = "org/name/aws" }`}, "module.m.a.b", false, true},
		"a call to itself":  {map[string]string{"main.tf": `module "m" { source = "./" }`}, "a.b", false, true},
		"a faulty source":   {map[string]string{"main.tf": "resource {{"}, "a.b", false, true},
	} {
		m := module{}
		for path, text := range c.files {
			m[path] = model.SourceFile{Data: []byte(text)}
		}
		g := guardsOf(m)
		if err := g.check(record{Resources: []string{c.resource}}); (err != nil) != c.refused || g.incomplete != c.incomplete {
			t.Errorf("%s: %+v, %v", name, g, err)
		}
	}
}
