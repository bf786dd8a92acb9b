package testbed

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const isolatedAs = "TESTBED_ISOLATED"

// Isolate runs body in a copy of the test's process that has its own network, mounts and process IDs,
// and an empty /run. Whatever body starts ends with that process. The test must be a top-level one.
func Isolate(t *testing.T, body func(t *testing.T)) {
	t.Helper()
	if enter(t) {
		body(t)
		return
	}
	flags := []string{"-test.run", "^" + regexp.QuoteMeta(t.Name()) + "$"}
	if deadline, ok := t.Deadline(); ok {
		flags = append(flags, "-test.timeout", (time.Until(deadline) * 9 / 10).String())
	}
	t.Logf("%s", runCopy(t, flags...))
}

// IsolateBenchmark is Isolate for a benchmark. body runs once, and its metrics are the benchmark's.
func IsolateBenchmark(b *testing.B, body func()) {
	b.Helper()
	if enter(b) {
		body()
		return
	}
	out := runCopy(b, "-test.run", "^$", "-test.bench", "^"+regexp.QuoteMeta(b.Name())+"$", "-test.benchtime", "1x")
	b.ReportMetric(0, "ns/op")
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		for i := 2; strings.HasPrefix(line, b.Name()) && i+1 < len(fields); i += 2 {
			value, _ := strconv.ParseFloat(fields[i], 64) // package testing has printed it
			b.ReportMetric(value, fields[i+1])
		}
		if strings.HasPrefix(line, "    ") {
			b.Log(strings.TrimSpace(line))
		}
	}
}

// enter reports whether this process is the copy, which it then sets up.
func enter(t testing.TB) bool {
	t.Helper()
	if os.Getenv(isolatedAs) != t.Name() {
		return false
	}
	Run(t, "mount", "-t", "tmpfs", "tmpfs", "/run")
	Run(t, Tool(t, "ip"), "link", "set", "lo", "up")
	return true
}

// runCopy returns what the copy has printed, and fails or skips as that does.
func runCopy(t testing.TB, flags ...string) string {
	t.Helper()
	Tool(t, "ip")
	unshare := []string{"--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if err := exec.Command(Tool(t, "unshare"), append(unshare, "true")...).Run(); err != nil {
		Lack(t, "root, to make namespaces")
	}
	// The shell is process 1, and reaps what daemons leave behind.
	cmd := exec.Command(Tool(t, "unshare"), slices.Concat(unshare, []string{"sh", "-c", `"$@"; exit $?`, "sh", os.Args[0], "-test.v"}, flags)...)
	cmd.Env = append(os.Environ(), isolatedAs+"="+t.Name())
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	case regexp.MustCompile(`--- SKIP: ` + regexp.QuoteMeta(t.Name()) + `\s`).Match(out):
		t.Skipf("%s", out)
	}
	return string(out)
}

func requireIsolation(t testing.TB) {
	t.Helper()
	if os.Getenv(isolatedAs) == "" {
		t.Fatal("this daemon may only start inside testbed.Isolate")
	}
}
