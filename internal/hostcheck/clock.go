package hostcheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
)

// maxSkew is where CockroachDB gives up. etcd warns from twice that.
const maxSkew = 500 * time.Millisecond

// offset is how far a clock is ahead of the controller's, give or take its doubt.
type offset struct {
	known        bool
	ahead, doubt time.Duration
}

// readClock uses a connection that is open already, so that the doubt is one short round trip.
func (c Check) readClock(ctx context.Context, h *model.Host) offset {
	before := time.Now()
	out, _ := c.sh(ctx, h, "date +%s.%N") // what fails shows as no time
	return parseClock(string(out.Stdout), before, time.Now())
}

func parseClock(text string, before, after time.Time) offset {
	whole, fraction, _ := strings.Cut(strings.TrimSpace(text), ".")
	seconds, err := strconv.ParseInt(whole, 10, 64)
	if err != nil {
		return offset{}
	}
	doubt := after.Sub(before) / 2
	middle := before.Add(doubt)
	nanos, err := strconv.ParseInt(fraction, 10, 64)
	if err != nil { // BusyBox may have no %N
		nanos, doubt = int64(time.Second/2), doubt+time.Second/2
	}
	return offset{known: true, ahead: time.Unix(seconds, nanos).Sub(middle), doubt: doubt}
}

// compareClocks warns of each host whose clock is surely off from the median of all, the controller's
// among them. So a controller that alone is wrong puts no blame on the hosts.
func compareClocks(machines []*machine) {
	all := []offset{{known: true}}
	for _, m := range machines {
		if m.clock.known {
			all = append(all, m.clock)
		}
	}
	slices.SortFunc(all, func(a, b offset) int { return cmp.Compare(a.ahead, b.ahead) })
	median := all[len(all)/2]
	// Of two in the middle, the one nearer to the controller's counts.
	if other := all[(len(all)-1)/2]; other.ahead.Abs() < median.ahead.Abs() {
		median = other
	}
	for _, m := range machines {
		skew, way := m.clock.ahead-median.ahead, "ahead of"
		if skew < 0 {
			way = "behind"
		}
		if m.clock.known && skew.Abs()-m.clock.doubt-median.doubt > maxSkew {
			m.report(warning("clock", fmt.Sprintf("its clock is %s %s the others", skew.Abs().Round(100*time.Millisecond), way),
				"Keep it in step by NTP, as with `timedatectl set-ntp true`."))
		}
	}
}
