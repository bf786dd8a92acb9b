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
	began, steps := time.Now(), 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s := randomRun(seed, false)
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

// TestRacesThatNoStoryCanTime replays runs whose fault lies in two things falling into one pass.
func TestRacesThatNoStoryCanTime(t *testing.T) {
	for seed, race := range map[uint64]string{
		12459:  "a shrink begins in the pass in which the last outdated instance gets its new revision",
		45476:  "a pass comes between the old news after a freeze and the look that replaces them",
		95779:  "a replacement and a shrink with a lower floor begin in one pass",
		97828:  "one newcomer is withdrawn just as the last old member is forced out, and another stays",
		108862: "the hosts of hosts go to size 0 while the last guests settle",
		128896: "a lone controller runs on a newcomer that is removed by name",
		139244: "a lone controller runs on a newcomer that an update has overtaken",
		141596: "force comes in the instant of a create call, which then lands late",
		142131: "a late start wakes a stopped instance, which is then updated",
		193193: "a second loss sets the brake just as the repair of the first has made the second a surplus",
		209016: "hosts go to size 0 under guests that have never served",
		260677: "a member is stopped for its host in an outage, and a newcomer beside it must leave",
		269600: "a rollback brings a group back onto hosts that have been stopped, and both halt",
	} {
		if v := randomRun(seed, false).check.Violation(); v != nil {
			t.Errorf("%s: %v", race, v)
		}
	}
}
