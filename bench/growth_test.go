package bench

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/testkit/ebbtest"
)

// calls returns how many calls the controller has made. An observation counts once for each instance that it covers.
func calls(b *testing.B, u *ebbtest.User) (n float64) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", home.Dir(u.Home).Socket())
	}}
	answer, err := (&http.Client{Transport: transport}).Get("http://ebb/metrics")
	if err != nil {
		b.Fatal(err)
	}
	defer answer.Body.Close()
	parser := expfmt.NewTextParser(prometheus.UTF8Validation)
	families, err := parser.TextToMetricFamilies(answer.Body)
	if err != nil {
		b.Fatal(err)
	}
	for _, m := range slices.Concat(families["ebb_calls_total"].GetMetric(), families["ebb_instances_observed_total"].GetMetric()) {
		n += m.GetCounter().GetValue()
	}
	return n
}

// life makes the n instances of b/app, updates them one by one, halves them and destroys them. After each
// command, check gets how many should run, and their version.
func life(s *samples, u *ebbtest.User, n int, check func(left int, version string)) {
	command := func(name string, args ...string) {
		name, before, probed := fmt.Sprint(name, "-", n), calls(s.b, u), len(u.Read("probes"))
		s.run(name, u, append(args, "--yes")...)
		if s.add(name+"-calls", calls(s.b, u)-before); u.Read("probes") != "" {
			s.add(name+"-probes", float64(len(u.Read("probes"))-probed))
		}
	}
	command("create", "apply")
	check(n, "0")
	command("update", "apply", "--var", "v=1")
	check(n, "1")
	command("shrink", "scale", "b/app", strconv.Itoa(n/2))
	check(n/2, "1")
	u.Run("scale", "b/app", strconv.Itoa(n), "--yes")
	command("destroy", "destroy", "b")
	check(0, "1")
	s.add(fmt.Sprint("peak-", n, "-MB"), megabytes(u.ControllerPID(), "VmHWM"))
	u.Run("shutdown")
}

func reportGrowth(s *samples, small, large int) {
	for _, unit := range []string{"s", "calls", "probes", "MB"} {
		for _, name := range []string{"create", "update", "shrink", "destroy", "peak"} {
			s.ratio(name+"-"+unit+"-growth", fmt.Sprint(name, "-", large, "-", unit), fmt.Sprint(name, "-", small, "-", unit))
		}
	}
}

// withHooks has a hook for each step of a removal, and a health command that leaves a byte for each run.
const withHooks = `version: 1
stack: b
vars: {v: '0'}
groups:
  app:
    size: %d
    provider: process
    update: {readyFor: 0s}
    removal: {settleFor: 0s}
    units: {main: {command: [sleep, '100000${var.v}']}}
    health: {command: [sh, -c, 'echo >>probes']}
    hooks: {join: ["true"], drain: [echo, "0"], leave: ["true"], hasLeft: ["true"], settled: ["true"]}
`

// BenchmarkHooksGrowth takes groups with hooks through their life.
func BenchmarkHooksGrowth(b *testing.B) {
	for _, sizes := range [][2]int{{20, 80}, {100, 1000}} {
		b.Run(fmt.Sprint(sizes[0], "-to-", sizes[1]), func(b *testing.B) {
			s := measure(b)
			for b.Loop() {
				for _, n := range sizes {
					u := running(b)
					u.Write("ebb.yaml", fmt.Sprintf(withHooks, n))
					life(s, u, n, func(left int, version string) { wantSleeping(b, u, left, version) })
				}
			}
			reportGrowth(s, sizes[0], sizes[1])
		})
	}
}

func wantSleeping(b *testing.B, u *ebbtest.User, n int, version string) {
	b.Helper()
	found := 0
	for _, pid := range u.Processes() {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.HasSuffix(string(args), "sleep\x00100000"+version+"\x00") {
			found++
		}
	}
	if found != n {
		b.Fatalf("%d processes of version %s run, and %d should", found, version, n)
	}
}

// BenchmarkSlowProbes starts 1,000 instances whose probe takes 2.5 s, with a deadline shorter than one round of probes.
func BenchmarkSlowProbes(b *testing.B) {
	s := measure(b)
	for b.Loop() {
		u := running(b)
		u.Write("ebb.yaml", "version: 1\nstack: b\ngroups:\n  app:\n    size: 1000\n    provider: process\n    deadline: 30s\n"+
			"    units: {main: {command: [sleep, '1000000']}}\n    health: {command: [sh, -c, 'echo $EBB_INSTANCE >>probes; exec sleep 2.5']}\n")
		s.run("all-serve", u, "apply", "--yes")
		wantSleeping(b, u, 1000, "0")
		time.Sleep(time.Minute)
		s.add("healthy", float64(u.Group("b/app").Counts.Healthy))
		probes := map[string]int{}
		for name := range strings.Lines(u.Read("probes")) {
			probes[name]++
		}
		fewest, most := len(u.Read("probes")), 0
		for number := 1; number <= 1000; number++ {
			n := probes[fmt.Sprintf("app-%d\n", number)]
			fewest, most = min(fewest, n), max(most, n)
		}
		s.add("fewest-probes", float64(fewest))
		s.add("most-probes", float64(most))
		u.KillAll()
	}
}
