package artifact

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func TestOnlyWholeFilesAreKeptAndOnlyUnusedOnesPruned(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/cut" {
			w.Header().Set("Content-Length", "100")
		}
		fmt.Fprint(w, r.URL.Path)
	}))
	defer server.Close()
	c, old := NewCache(t.TempDir()), time.Now().Add(-2*keepUnused)
	file := func(name string) model.ArtifactFile {
		return model.ArtifactFile{URL: server.URL + "/" + name + "?signature=secret", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("/"+name)))}
	}
	if _, err := c.Fetch(t.Context(), "cut", file("cut"), "", ""); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a download that was cut short: %v", err)
	}
	for _, name := range []string{"used", "unused", "recent"} {
		path, err := c.Fetch(t.Context(), name, file(name), "", "")
		if err == nil && name != "recent" {
			err = os.Chtimes(path, old, old)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := c.Prune([]*model.GroupSpec{{Artifacts: map[string]model.Artifact{"used": {ARM64: new(file("used"))}}}}); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(c.dir)
	var kept []string
	for _, entry := range entries {
		kept = append(kept, entry.Name())
	}
	if want := slices.Sorted(slices.Values([]string{file("used").SHA256, file("recent").SHA256})); !slices.Equal(kept, want) {
		t.Errorf("kept %v, want %v", kept, want)
	}
	if left := c.Progress(""); len(left) > 0 {
		t.Errorf("still under way: %v", left)
	}
}
