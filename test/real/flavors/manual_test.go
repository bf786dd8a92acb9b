//go:build real && linux

package flavors_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestTheDisasterPagesCommandsWork(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/disasters.md")
	if err != nil {
		t.Fatal(err)
	}
	u, tools := ebbtest.New(t), t.TempDir()
	if err := os.Symlink(ebbtest.Binary(), filepath.Join(tools, "ebb")); err != nil {
		t.Fatal(err)
	}
	u.Env = []string{"PATH=" + tools + ":" + filepath.Dir(flavortest.Find(t, "etcd", "etcdctl")) + ":" + os.Getenv("PATH")}
	shell := exec.CommandContext(t.Context(), "sh", "-ec", string(regexp.MustCompile("(?s)<!-- tested -->\n```sh\n(.*?)```").FindSubmatch(page)[1]))
	shell.Dir, shell.Env = u.Dir, u.Command(t.Context()).Env
	out, err := shell.CombinedOutput()
	for _, text := range []string{"ebb recover demo/kv", "kv-6 is the best survivor", "\nfirst\n1\nsecond\n2\n", "before a restore"} {
		if err != nil || !strings.Contains(string(out), text) {
			t.Fatalf("want %q: %v\n%s", text, err, out)
		}
	}
}
