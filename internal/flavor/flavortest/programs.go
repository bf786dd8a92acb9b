package flavortest

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Find returns the path of a real program: the one that scripts/install-real put in .tools/TOOL/bin,
// or else the one on PATH. Without either it skips the test, or fails it if EBB_REQUIRE_REAL is 1.
func Find(t testing.TB, tool, program string) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	for _, name := range []string{filepath.Join(dir, ".tools", tool, "bin", program), program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Lacking(t, program+" is not installed: run scripts/install-real")
	return ""
}

// Overlap lets more tests run at once than there are cores, since they mostly wait for a cluster's
// timers. Call it from TestMain. A -parallel on the command line has the last word.
func Overlap() { _ = flag.Set("test.parallel", "6") } // every test binary has the flag

// Lacking skips a test that this machine cannot run, or fails it if EBB_REQUIRE_REAL is 1.
func Lacking(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("EBB_REQUIRE_REAL") == "1" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
