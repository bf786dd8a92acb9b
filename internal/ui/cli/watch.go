package cli

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

// watchStatus shows the status again whenever it changes: in place on a terminal, and otherwise one
// after the other.
func (a *app) watchStatus(ctx context.Context, args []string) error {
	terminal, raw, shown := a.out.w, a.raw, ""
	// Without a version, the controller would first take a fresh look at every group.
	query := url.Values{"target": {first(args)}, "version": {"none"}, "after": {strconv.Itoa(math.MaxInt64)}}
	for {
		var frame bytes.Buffer
		a.out.measure()
		a.out.w, a.raw = &frame, &frame
		err := a.showStatus(ctx, args)
		a.out.w, a.raw = terminal, raw
		if err != nil && (shown == "" || !notFound(err)) {
			return ignoreInterrupt(ctx, err)
		}
		if text := frame.String(); err == nil && a.out.live && a.output != "json" {
			shown = a.out.repaint(shown, text)
		} else if err == nil && text != shown {
			fmt.Fprintln(raw, text)
			shown = text
		}
		p, err := get[api.Progress](ctx, a, "/v1/progress", query)
		if err != nil {
			return ignoreInterrupt(ctx, err)
		}
		if p.Gone {
			return show(a, api.Status{Stacks: []api.Stack{}}, func() { a.out.line("%s is gone.", first(args)) })
		}
		query = url.Values{"target": {first(args)}, "version": {p.Version}, "after": {strconv.FormatUint(p.Last, 10)}, "wait": {"2"}}
	}
}

// repaint writes a frame over the one before, line by line so that nothing flickers, and returns
// what is shown now.
func (s *screen) repaint(before, text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if room := max(s.rows-2, 1); len(lines) > room+1 {
		lines = append(lines[:room], string(s.paint(dim, "and "+model.Count(len(lines)-room, "more line")+"; name a target to see less")))
	}
	// A line that is longer than the terminal is wide would push the first ones out, so it is cut off.
	frame := "\x1b[H\x1b[?7l\x1b[K" + strings.Join(lines, "\n\x1b[K") + "\n\x1b[?7h\x1b[J"
	if before == "" {
		fmt.Fprint(s.w, strings.Repeat("\n", s.rows)) // what was on the screen moves into its history
	}
	if frame != before {
		fmt.Fprint(s.w, frame)
	}
	return frame
}
