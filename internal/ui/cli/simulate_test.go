package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/provider/exec"
	"example.com/ebb/internal/sim"
)

func TestSimulate(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("EBB_HOME", filepath.Join(dir, "home"))
	for name, size := range map[string]string{"ebb.yaml": "4", "next.yaml": "2", "huge.yaml": "1000"} {
		text := "version: 1\nstack: shop\ngroups:\n  db:\n    size: " + size + "\n    volumes: [data]\n    update: {strategy: replace}\n" +
			"    provider: {type: exec, create: &x [touch, called], list: *x, destroy: *x, deleteVolume: *x}\n"
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args string) (string, int) {
		var out bytes.Buffer
		a := &app{catalog: adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{"exec": exec.New}}, out: &screen{w: &out, columns: 80}, raw: &out}
		root, _ := a.root()
		root.SetArgs(strings.Fields("simulate " + args))
		if err := root.ExecuteContext(t.Context()); err != nil {
			return err.Error(), codeOf(err)
		}
		return out.String(), exitDone
	}
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"--runs 3", "db could lose data: An update replaces each instance", exitDone},
		{"--runs 1", "No hook, command or provider was run", exitDone},
		{"--runs 0", "--runs takes a number", exitUsage},
		{"--to absent.yaml", "absent.yaml", exitUsage},
		{"-f huge.yaml", "at most 500", exitUsage},
	} {
		if got, code := run(c.args); code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%s: exit %d: %s", c.args, code, got)
		}
	}
	var report sim.Report
	got, _ := run("--to next.yaml --runs 5 --seed 9 -o json")
	if err := json.Unmarshal([]byte(got), &report); err != nil || report.Runs != 5 || report.Seed != 9 || report.Groups[0].FewestAlive != 2 || report.Groups[0].MostExisting != 4 {
		t.Errorf("%s: %v", got, err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 3 {
		t.Errorf("something real was called, or a home was made: %v", left)
	}
}
