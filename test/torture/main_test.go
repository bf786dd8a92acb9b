//go:build real && linux

// Package torture has a seeded random operator drive the real binary on real programs under faults,
// and judges by those programs. A seed fixes the setup and the operator's choices, and not the timing.
package torture

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

var (
	sequences = flag.Int("sequences", 6, "how many sequences TestTorture runs")
	firstSeed = flag.Int("seed", 1, "the seed of the first")
	atOnce    = flag.Int("at-once", 4, "how many run at the same time")
)

// seedVariable tells a copy of this program which sequence to run.
const seedVariable = "EBB_TORTURE_SEED"

// sequenceLimit bounds one sequence. It is far above what any needs, and asserts no speed.
const sequenceLimit = 20 * time.Minute

func TestMain(m *testing.M) { ebbtest.Main(m) }

// slotsOf gives OpenSearch more than half of the slots. Beside a second such cluster, its nodes do not start or answer in time.
func slotsOf(seed int) int64 {
	if storeOf(uint64(seed)) == "opensearch" {
		return int64(*atOnce/2 + 1)
	}
	return 1
}

// TestTorture runs each sequence in a process and in namespaces of its own.
func TestTorture(t *testing.T) {
	if seed, err := strconv.ParseUint(os.Getenv(seedVariable), 10, 64); err == nil {
		testbed.Isolate(t, func(t *testing.T) { newRig(t, seed).run() })
		return
	}
	verdict := regexp.MustCompile(`FAULT \(([a-z ]+)\)`)
	slots, faults := semaphore.NewWeighted(int64(*atOnce)), map[string]int{}
	var mu sync.Mutex
	var running sync.WaitGroup
	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		if err := slots.Acquire(t.Context(), slotsOf(seed)); err != nil {
			t.Fatal(err)
		}
		running.Go(func() {
			defer slots.Release(slotsOf(seed))
			began := time.Now()
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^TestTorture$", "-test.timeout", sequenceLimit.String())
			cmd.Env = append(os.Environ(), fmt.Sprint(seedVariable, "=", seed))
			out, err := cmd.CombinedOutput()
			mu.Lock()
			switch found := verdict.FindSubmatch(out); {
			case err != nil && found == nil:
				faults["the rig failed"]++
			case err != nil:
				faults[string(found[1])]++
			case strings.Contains(string(out), "--- SKIP"):
				faults["skipped"]++
			}
			mu.Unlock()
			switch {
			case err != nil:
				t.Errorf("seed %d fails. To run it again: make torture SEED=%[1]d SEQUENCES=1\n%s", seed, out)
			case *sequences == 1:
				t.Logf("%s", out)
			default:
				t.Logf("seed %d passes, in %s", seed, time.Since(began).Round(time.Second))
			}
		})
	}
	running.Wait()
	for _, kind := range slices.Sorted(maps.Keys(faults)) {
		t.Logf("%d of %d sequences: %s", faults[kind], *sequences, kind)
	}
	if faults["skipped"] > 0 {
		testbed.Lack(t, "root, and the programs of scripts/install-real")
	}
}
