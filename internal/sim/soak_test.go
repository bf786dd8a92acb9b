package sim

import (
	"flag"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	seeds     = flag.Uint64("seeds", 1500, "how many seeds TestSoak runs")
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestSoak")
	raceSeeds = flag.Uint64("races", 0, "in how many seeds TestSoak looks for the races that TestPinnedRaces needs")
	lines     = flag.Int("lines", 40, "how many lines of a failure's trace are shown")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(600) // runs keep little and make much garbage
	m.Run()
}

// TestSoak reports the shortest run that shows each kind of violation.
func TestSoak(t *testing.T) {
	type finding struct {
		seed         uint64
		steps, count int
	}
	particulars := regexp.MustCompile(`[a-z/]+-\d+|\d+|\b[a-e]\b|s/[a-z]+/?`)
	findings := map[string]*finding{}
	began, steps, raced := time.Now(), 0, map[string][]uint64{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s, occurred := runWatching(seed, slices.DeleteFunc(races(), func(r race) bool { return len(raced[r.name]) == 3 || seed-*firstSeed >= *raceSeeds })...)
		for name := range occurred {
			raced[name] = append(raced[name], seed)
		}
		steps += s.steps
		v := s.check.Violation()
		if v == nil {
			continue
		}
		kind := v.Guarantee.String() + ": " + particulars.ReplaceAllString(v.Text, "_")
		kind = kind[:min(len(kind), 120)]
		if findings[kind] == nil {
			t.Logf("seed %d: %v", seed, v)
			findings[kind] = &finding{seed: seed, steps: s.steps}
		}
		f := findings[kind]
		if f.count++; s.steps < f.steps {
			f.seed, f.steps = seed, s.steps
		}
	}
	t.Logf("%d seeds, %d steps, %.0f seeds a second", *seeds, steps, float64(*seeds)/time.Since(began).Seconds())
	for _, name := range sortedKeys(raced) {
		t.Logf("in seeds %v, %s", raced[name], name)
	}
	for _, kind := range sortedKeys(findings) {
		f := findings[kind]
		s := randomRun(f.seed, true)
		s.noteRecords()
		t.Errorf("seed %d (%d alike): %v\n%s", f.seed, f.count, s.check.Violation(), strings.Join(s.trace.tail(*lines), "\n"))
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(100) {
		first, second := randomRun(seed, true), randomRun(seed, true)
		if !slices.Equal(first.trace.lines, second.trace.lines) || first.steps != randomRun(seed, false).steps {
			t.Fatalf("two runs of seed %d differ", seed)
		}
	}
}
