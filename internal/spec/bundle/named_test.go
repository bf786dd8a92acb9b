package bundle

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNamed(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"app", "apple", "key"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ included, args, want string }{
		{"app apple key", "./app/bin/server ./app/conf", "app"},
		{"app apple key", "sh ./apple key", "apple"},
		{"app key", "./apple ./ ./. ./../key", ""},
		{"app key", "app/server key/id", "app"},
		{"gone", "./gone", ""},
		{".", "./app ./", "app"},
	} {
		if got := strings.Join(Named(dir, strings.Fields(c.included), strings.Fields(c.args)), " "); got != c.want {
			t.Errorf("of %s, %s needs %q, want %q", c.included, c.args, got, c.want)
		}
	}
}
