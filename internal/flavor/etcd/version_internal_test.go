package etcd

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"example.com/ebb/internal/flavor/etcd/offline"
)

func TestWhichVersionsMayFollowWhich(t *testing.T) {
	for _, c := range []struct{ cluster, oldest, will, want string }{
		{"3.4.0", "3.4.23", "3.4.9", "same"},
		{"3.4.0", "3.4.23", "v3.5.1", "closes 3.5"},
		{"3.4.0", "3.4.23", "3.7.4", "Upgrade to 3.5.32 or a later 3.5, then to 3.6.11 or a later 3.6, then to 3.7.4"},
		{"3.5.0", "3.5.9", "3.6.1", "Upgrade to 3.5.32 or a later 3.5, then to 3.6.1"},
		{"3.5.0", "3.5.32", "3.6", "closes 3.6"},
		{"", "3.6.11", "3.7.0", "closes 3.7"},
		{"3.5.0", "3.6.1", "3.5.32", "same"}, // the last member is down, or a downgrade is enabled
		{"3.5.0", "3.6.1", "3.6.1", "same"},
		{"3.6.0", "3.6.1", "3.5.32", "downgrade enable 3.5"},
		{"3.7.0", "3.7.4", "3.4.23", "downgrade enable 3.6"},
	} {
		upgrade, err := checkStep(parseRelease(c.cluster), parseRelease(c.oldest), parseRelease(c.will))
		got := fmt.Sprint(err)
		if err == nil {
			got = cmp.Or(map[bool]string{true: "closes " + upgrade.To}[upgrade.To != ""], "same")
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestTheBestSurvivorIsTheOneThatRaftWouldElect(t *testing.T) {
	for why, logs := range map[string][]offline.Position{
		"it has more":                       {{Term: 3, Index: 91, Committed: 80}, {Term: 3, Index: 90, Committed: 90}},
		"the other was a cut-off leader":    {{Term: 4, Index: 91, Committed: 91}, {Term: 3, Index: 200, Committed: 80}},
		"the other founded a cluster alone": {{Term: 3, Index: 91, Committed: 90}, {Term: 9, Index: 20, Committed: 20}},
	} {
		best, other := &survivor{Position: logs[0]}, &survivor{Position: logs[1]}
		if bestOf([]*survivor{best, other}) != best || bestOf([]*survivor{other, best}) != best {
			t.Errorf("the wrong one is taken, though %s", why)
		}
	}
}
