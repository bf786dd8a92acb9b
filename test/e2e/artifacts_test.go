package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

// marker is a program that notes in the spec's folder that it ran, and from where.
const marker = "#!/bin/sh\n[ \"$0\" = \"$EBB_ARTIFACT_TOOL\" ] && basename \"$0\" >>ran\nexec sleep 600\n"

func withArtifact(u *ebbtest.User, source string) {
	u.Write("ebb.yaml", fmt.Sprintf(`version: 1
stack: site
groups:
  app:
    size: 2
    provider: process
    artifacts: {tool: {%s, sha256: "%X"}}
    units: {main: {command: ["{{.Artifacts.tool}}"]}}
`, source, sha256.Sum256([]byte(marker))))
}

func TestAnArtifactRunsHereAndItsSourceIsNotInTheRevision(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	withArtifact(u, `file: "it's a tool"`)
	u.Expect(1, "no such file or directory; nothing was changed", "apply")
	u.Write("it's a tool", marker)
	u.Run("apply")
	u.Await("both to run", func() bool { return u.Read("ran") == "tool\ntool\n" })

	// The controller's copy serves once the source has gone.
	withArtifact(u, `url: "http://127.0.0.1:1/gone"`)
	u.Run("apply")
	u.Run("scale", "app", "3")
	u.Await("only the new one to start", func() bool { return u.Read("ran") == "tool\ntool\ntool\n" })

	cached := filepath.Join(u.Home, "artifacts", fmt.Sprintf("%x", sha256.Sum256([]byte(marker))))
	if err := os.WriteFile(cached, []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	u.Expect(1, "connection refused; nothing was changed", "replace", "app", "--yes")
}

func TestASlowDownloadShowsItsProgress(t *testing.T) {
	t.Parallel()
	u, shown := ebbtest.New(t), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip") // as some servers say of archives
		_, _ = io.WriteString(w, marker[:5])
		_ = http.NewResponseController(w).Flush()
		select {
		case <-shown:
			_, _ = io.WriteString(w, marker[5:])
		case <-r.Context().Done():
		}
	}))
	defer server.Close()
	withArtifact(u, `url: "`+server.URL+`"`)
	log, err := os.Create(filepath.Join(u.Dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	apply := u.Command(t.Context(), "apply")
	apply.Stderr = log
	if err := apply.Start(); err != nil {
		t.Fatal(err)
	}
	u.Await("a line of progress", func() bool { return strings.Contains(u.Read("log"), "fetching tool, 0.0 MiB so far") })
	shown <- struct{}{}
	if err := apply.Wait(); err != nil {
		t.Fatalf("%v: %s", err, u.Read("log"))
	}

	// As on another controller, whose cache is empty: now it is an instance that waits.
	u.Run("scale", "app", "0", "--yes")
	u.Run("pause", "app")
	u.Expect(6, "paused", "scale", "app", "1")
	if err := os.RemoveAll(filepath.Join(u.Home, "artifacts")); err != nil {
		t.Fatal(err)
	}
	u.Run("resume", "app", "--detach")
	u.Await("progress in the wait", func() bool {
		why := u.Run("why")
		return strings.Contains(why, "its artifacts") && strings.Contains(why, "fetching tool, 0.0 MiB so far")
	})
	close(shown)
	u.Run("wait")
}
