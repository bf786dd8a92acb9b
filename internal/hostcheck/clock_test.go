package hostcheck

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyClocksThatAreSurelyOffAreNamed(t *testing.T) {
	before := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		// said is what each host's date prints, within a round trip that begins at 1000.
		said      []string
		roundTrip time.Duration
		named     []int
	}{
		"all agree":                   {[]string{"1000.010000000", "1000.020000000"}, time.Second / 10, nil},
		"one is ahead":                {[]string{"1000.010000000", "1002.000000000"}, time.Second / 10, []int{1}},
		"the only host is behind":     {[]string{"990.000000000"}, time.Second / 10, []int{0}},
		"only the controller is off":  {[]string{"1060.000000000", "1060.010000000"}, time.Second / 10, nil},
		"a slow link proves nothing":  {[]string{"1000.000000000", "1003.900000000"}, 4 * time.Second, nil},
		"whole seconds prove less":    {[]string{"1000.000000000", "1000.%N", "1002.N"}, time.Second / 10, []int{2}},
		"no time is not a wrong time": {[]string{"1000.000000000", ""}, time.Second / 10, nil},
	} {
		var machines []*machine
		for _, said := range c.said {
			machines = append(machines, &machine{clock: parseClock(said+"\n", before, before.Add(c.roundTrip))})
		}
		compareClocks(machines)
		var named []int
		for i, m := range machines {
			if len(m.Findings) > 0 {
				named = append(named, i)
			}
		}
		if !slices.Equal(named, c.named) {
			t.Errorf("%s: named %v, want %v", name, named, c.named)
		}
	}
}
