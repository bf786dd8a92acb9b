package check

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"testing"

	"example.com/ebb/internal/core/model"
)

func TestOnlyClaimsReadsThePlannersFlags(t *testing.T) {
	flags := map[string]bool{"Bootstrap": true, "Forced": true, "Proving": true, "DiedDraining": true, "Checkpoint": true, "Listed": true, "Doubt": true}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[model.Exit]()) {
		flags[field.Name] = true
	}
	paths, err := filepath.Glob("*.go")
	if err != nil || len(paths) < 2 {
		t.Fatalf("no sources: %v", err)
	}
	// These hold records of instances. A node of the world has fields of the same names.
	records := map[string]bool{"in": true, "other": true, "before": true, "after": true, "was": true, "host": true, "guest": true, "record": true, "left": true}
	files := token.NewFileSet()
	for _, path := range paths {
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(n ast.Node) bool {
			if field, ok := n.(*ast.SelectorExpr); ok && flags[field.Sel.Name] && path != "claims.go" {
				if owner, named := field.X.(*ast.Ident); !named || records[owner.Name] {
					t.Errorf("%s trusts %s", files.Position(field.Pos()), field.Sel.Name)
				}
			}
			return true
		})
	}
}
