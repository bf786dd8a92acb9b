// Package core_test holds the folders of internal to their rules: what may import what, and what stays pure.
package core_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const internal = "example.com/ebb/internal/"

// sources calls visit for each file of a package under internal that is not a test.
func sources(t *testing.T, visit func(pkg string, file *ast.File, at func(ast.Node) token.Position)) {
	fset := token.NewFileSet()
	err := filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "testdata") {
			return err
		}
		file, err := parser.ParseFile(fset, path, nil, parser.SkipObjectResolution)
		if err == nil {
			visit(strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), "../"), file, func(n ast.Node) token.Position { return fset.Position(n.Pos()) })
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// core maps each package that must be deterministic to the others that it may import.
func core() map[string][]string {
	return map[string][]string{
		"core/model":   nil,
		"core/facts":   {"core/model"},
		"core/plan":    {"core/model", "core/facts"},
		"core/engine":  {"core/model", "core/facts", "core/plan"},
		"sim/world":    {"core/model"},
		"sim/check":    {"core/model", "sim/world"},
		"sim/forecast": {"core/model", "core/facts", "core/plan", "core/engine", "sim/world"},
		"sim":          {"core/model", "core/plan", "core/engine", "sim/world", "sim/check", "sim/forecast"},
	}
}

// adapterOf returns "provider/NAME" or "flavor/NAME" for a package of an adapter.
func adapterOf(pkg string) string {
	parts := strings.Split(pkg, "/")
	if len(parts) < 2 || parts[0] != "provider" && parts[0] != "flavor" || parts[1] == "kit" || strings.HasSuffix(pkg, "test") {
		return ""
	}
	return parts[0] + "/" + parts[1]
}

func TestImportsPointTowardModel(t *testing.T) {
	seen := map[string]bool{}
	sources(t, func(pkg string, file *ast.File, at func(ast.Node) token.Position) {
		seen[pkg] = true
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			other, ours := strings.CutPrefix(path, internal)
			allowed, inCore := core()[pkg]
			_, toCore := core()[other]
			switch own := adapterOf(pkg); {
			case !ours:
			case inCore && !slices.Contains(allowed, other):
				t.Errorf("%s: %s may not import %s", at(spec), pkg, other)
			case own != "" && (toCore && other != "core/model" || adapterOf(other) != "" && adapterOf(other) != own):
				t.Errorf("%s: an adapter may not import the core or another adapter, such as %s", at(spec), other)
			}
		}
	})
	for pkg := range core() {
		if !seen[pkg] {
			t.Errorf("there is no package %s", pkg)
		}
	}
}

// TestAdaptersStartNoBareGoroutine holds them to packages panics and conc, since a panic on any other goroutine
// ends the controller. Packages below an adapter are programs or test tools.
func TestAdaptersStartNoBareGoroutine(t *testing.T) {
	sources(t, func(pkg string, file *ast.File, at func(ast.Node) token.Position) {
		if adapterOf(pkg) != pkg && !strings.Contains(pkg, "/kit/") && pkg != "adapter/layout" && pkg != "adapter/origin" {
			return
		}
		ast.Inspect(file, func(n ast.Node) bool {
			_, bare := n.(*ast.GoStmt)
			if call, ok := n.(*ast.SelectorExpr); ok {
				bare = call.Sel.Name == "Go" && types.ExprString(call.X) != "panics"
			}
			if bare {
				t.Errorf("%s: start goroutines with panics.Go or conc/iter", at(n))
			}
			return true
		})
	})
}

// TestStagesOnlyRead keeps effects out of the types that answer questions. They have no way to the
// output, and may assign neither to the snapshot nor to a member.
func TestStagesOnlyRead(t *testing.T) {
	methods := 0
	sources(t, func(pkg string, file *ast.File, at func(ast.Node) token.Position) {
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if pkg != "core/plan" || !ok || fn.Recv == nil ||
				!slices.Contains([]string{"*snapshot", "*member", "router", "chooser", "guard"}, types.ExprString(fn.Recv.List[0].Type)) {
				continue
			}
			methods++
			shared := []string{fn.Recv.List[0].Names[0].Name, "m", "other"}
			ast.Inspect(fn.Body, func(n ast.Node) bool {
				var targets []ast.Expr
				switch n := n.(type) {
				case *ast.AssignStmt:
					targets = n.Lhs
				case *ast.IncDecStmt:
					targets = []ast.Expr{n.X}
				}
				for _, target := range targets {
					if root, _, field := strings.Cut(types.ExprString(target), "."); field && slices.Contains(shared, root) {
						t.Errorf("%s: %s may not change %s", at(n), fn.Name, types.ExprString(target))
					}
				}
				return true
			})
		}
	})
	if methods == 0 {
		t.Error("no stage was found")
	}
}

// TestCoreIsPure keeps the clock, chance, goroutines, globals and I/O out of what the simulator must replay.
func TestCoreIsPure(t *testing.T) {
	harmless := []string{
		"bytes", "cmp", "container/heap", "crypto/sha256", "encoding/base64", "encoding/binary", "encoding/hex", "encoding/json",
		"errors", "fmt", "iter", "maps", "math", "slices", "strconv", "strings", "time",
	}
	// The model declares the adapters' interfaces, and the simulator draws from a seed.
	extra := map[string][]string{"core/model": {"context", "io", "net", "text/template/parse", "time/tzdata", "github.com/robfig/cron/v3"}, "sim": {"hash/fnv", "math/rand/v2"}}
	banned := []string{
		"time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.NewTimer", "time.NewTicker", "time.Tick",
		"fmt.Print", "fmt.Printf", "fmt.Println", "net.Dial", "net.Listen", "rand.N", "rand.IntN", "rand.Float64", "rand.Uint64", "rand.Shuffle",
	}
	sources(t, func(pkg string, file *ast.File, at func(ast.Node) token.Position) {
		if _, inCore := core()[pkg]; !inCore {
			return
		}
		for _, spec := range file.Imports {
			if path, _ := strconv.Unquote(spec.Path.Value); !strings.HasPrefix(path, internal) && !slices.Contains(harmless, path) && !slices.Contains(extra[pkg], path) {
				t.Errorf("%s: %s may not import %s", at(spec), pkg, path)
			}
		}
		for _, decl := range file.Decls {
			if gen, ok := decl.(*ast.GenDecl); ok && gen.Tok == token.VAR && pkg != "core/model" {
				t.Errorf("%s: %s may have no global variable", at(decl), pkg)
			}
		}
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.GoStmt, *ast.SelectStmt:
				t.Errorf("%s: %s may use no goroutine", at(n), pkg)
			case *ast.SelectorExpr:
				if x, ok := n.X.(*ast.Ident); ok && slices.Contains(banned, x.Name+"."+n.Sel.Name) {
					t.Errorf("%s: %s may not use %s.%s", at(n), pkg, x.Name, n.Sel.Name)
				}
			}
			return true
		})
	})
}
