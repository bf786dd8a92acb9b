package controller

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/facts"
)

// Each letter of a course is one observation, ten seconds after the last: h is healthy, u unhealthy, and c
// unhealthy after one more crash.
func TestHealthEventsAreFewAndCountEverything(t *testing.T) {
	for course, want := range map[string][]string{
		"hhh":                           nil,
		"uuuuuuuuuuh":                   {"is not healthy: why", "is healthy again"},
		"uhuhuhuh":                      {"is not healthy: why", "is healthy again", "has turned unhealthy 3 more times: why", "is healthy again"},
		"uhuhhhhh":                      {"is not healthy: why", "is healthy again", "has been unhealthy 1 more time, and is healthy now"},
		strings.Repeat("c", 11) + "uhh": {"is not healthy: why", "has crashed 4 times: why", "has crashed 8 times: why", "is healthy again, after 11 crashes"},
	} {
		var a ailment
		var got []string
		fact, now := facts.Instance{Detail: "why"}, time.Unix(1e9, 0)
		for _, letter := range course {
			now, fact.Health = now.Add(10*time.Second), facts.Unhealthy
			if letter == 'h' {
				fact.Health, fact.Crashes = facts.Healthy, 0
			} else if fact.Since = now; letter == 'c' {
				fact.Crashes++
			}
			if _, text := a.update(&fact, fact.Health == facts.Unhealthy, now); text != "" {
				got = append(got, text)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", course, got, want)
		}
	}
}
