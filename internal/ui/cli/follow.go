package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

const (
	// quietFor is how long a wait lasts before a log that is not a terminal hears of it, and
	// remindEvery how often it hears again.
	quietFor    = 3 * time.Second
	remindEvery = 30 * time.Second
)

// follower shows work under way: events as lines, and on a terminal what is waited for beneath them.
type follower struct {
	*screen
	// drawn counts the lines that are redrawn.
	drawn int
	// told is when each wait was last written as a line.
	told map[string]time.Time
}

// follow shows progress until over says that it has ended, and returns the last look.
func (a *app) follow(ctx context.Context, query url.Values, flags *waitFlags, over func(*api.Progress) bool) (last *api.Progress, err error) {
	f := &follower{screen: a.out, told: map[string]time.Time{}}
	defer f.erase()
	bounded, cancel := flags.bound(ctx)
	defer cancel()
	for {
		p, err := get[api.Progress](bounded, a, "/v1/progress", query)
		switch {
		case ctx.Err() != nil:
			return last, exitf(exitInterrupted, "stopped watching; the work goes on. To hold it: ebb pause")
		case err != nil && bounded.Err() != nil:
			return last, exitf(exitTimeout, "%s has passed, and the work goes on%s", flags.timeout, stillWaiting(last))
		case err != nil:
			return last, err
		}
		f.erase()
		f.measure()
		f.events(p)
		if last = p; over(p) {
			return last, nil
		}
		f.waits(p)
		query.Set("after", strconv.FormatUint(p.Last, 10))
		query.Set("version", p.Version)
		query.Set("wait", "1")
	}
}

func stillWaiting(p *api.Progress) string {
	if p == nil || len(p.Groups) == 0 || len(p.Groups[0].Waits) == 0 {
		return ""
	}
	return "\n" + waitText(p.Groups[0].Waits[0]) + "\nSee more: ebb why " + string(p.Groups[0].Group)
}

func waitText(w model.Wait) string {
	text := w.Subject + " waits for " + w.For
	if w.Detail != "" {
		text += ": " + w.Detail
	}
	return text
}

func (f *follower) erase() {
	if f.drawn > 0 {
		fmt.Fprintf(f.w, "\x1b[%dF\x1b[J", f.drawn)
		f.drawn = 0
	}
}

func (f *follower) events(p *api.Progress) {
	for _, event := range p.Events {
		// The end says a halt in full, and on a terminal the counts beneath say how a crowd moves.
		if crowd := event.Kind == model.EventPhase && event.Instance == ""; event.Kind != model.EventHalt && event.Kind != model.EventHook && (!crowd || !f.live) {
			f.event(event, clock(event.At))
		}
	}
}

func (s *screen) event(event model.Event, when string) {
	subject := strings.Trim(string(event.Group)+"/"+event.Instance, "/")
	if event.Kind == model.EventRequest {
		subject = ""
	}
	tone := map[model.EventKind]color{model.EventWarning: yellow, model.EventHalt: red, model.EventRequest: bold}[event.Kind]
	by := ""
	if event.Controller != "" {
		by = " [" + event.Controller + "]"
	}
	s.line("%s %s%s", s.paint(dim, when), s.paint(tone, indent(subject+" "+event.Text)), s.paint(dim, by))
}

func (f *follower) waits(p *api.Progress) {
	if p.Trouble != "" {
		f.tell("trouble", p.Trouble, time.Time{})
	}
	for _, g := range p.Groups {
		if g.State == model.Settled {
			continue
		}
		if f.live {
			f.draw(stateColor(g.State), fmt.Sprintf("%s %s: %d of %d healthy%s", g.Group, g.State, g.Counts.Healthy, outOf(g.Counts, g.Size), phases(g.Counts, g.Size)))
		}
		for _, w := range g.Waits[:min(len(g.Waits), 5)] {
			if w.Kind != model.WaitWindow || f.live {
				f.tell(string(g.Group)+w.Subject+string(w.Kind)+w.Since.String(), waitText(w), w.Since)
			} else if text := waitText(w); f.told[text].IsZero() { // it may last for days, so it is told once
				f.told[text] = time.Now()
				f.line("%s %s", clock(time.Now()), text)
			}
		}
	}
}

func (f *follower) tell(key, text string, since time.Time) {
	lasted := time.Since(since)
	switch {
	case f.live && since.IsZero():
		f.draw(red, text)
	case f.live:
		f.draw(dim, fmt.Sprintf("  %5s %s", span(lasted), text))
	case lasted >= quietFor && time.Since(f.told[key]) >= remindEvery:
		f.told[key] = time.Now()
		f.line("%s %s", clock(time.Now()), oneLine(text))
	}
}

func (f *follower) draw(c color, text string) {
	if f.drawn < f.rows/2 {
		f.line("%s", f.paint(c, clip(text, f.columns-1)))
		f.drawn++
	}
}

// outOf is what a group's healthy instances are counted against. More than its size may serve, as in a shrink.
func outOf(n api.Counts, size int) int { return max(size, n.Phases[model.Serving]) }

// phases lists the instances that are not serving, by phase, after the size if more than that serve.
func phases(n api.Counts, size int) (text string) {
	if outOf(n, size) > size {
		text = fmt.Sprintf(", size %d", size)
	}
	for _, phase := range []model.Phase{
		model.Creating, model.Joining, model.Restarting, model.Stopped, model.Draining, model.Leaving, model.Stopping,
		model.Settling, model.Destroying, model.Cleaning,
	} {
		if n.Phases[phase] > 0 {
			text += fmt.Sprintf(", %d %s", n.Phases[phase], phase)
		}
	}
	return text
}

// followChange shows a change to its end, and returns what its end means for the exit code.
func (a *app) followChange(ctx context.Context, accepted *api.Accepted, flags *waitFlags) error {
	query := url.Values{"change": {strconv.FormatUint(accepted.Change.ID, 10)}, "after": {strconv.FormatUint(accepted.After, 10)}}
	p, err := a.follow(ctx, query, flags, func(p *api.Progress) bool { return p.Change.State != model.ChangeRunning })
	if err != nil {
		return err
	}
	change := p.Change
	switch accepted.Change = change; change.State {
	case model.ChangeHalted:
		return trouble(exitHalted, p, model.Halted, change.Reason)
	case model.ChangeRolledBack:
		return exitf(exitHalted, "the change was rolled back: %s", change.Reason)
	case model.ChangePaused:
		return trouble(exitPaused, p, model.Paused, change.Reason)
	case model.ChangeSuperseded:
		return exitf(exitSuperseded, "change %d did not finish: %s", change.ID, change.Reason)
	default:
	}
	if change.Kind == "purge" {
		return a.awaitPurge(ctx, change.Target, flags)
	}
	if change.Kind == "snapshot" {
		return a.awaitSnapshot(ctx, change.Target, flags)
	}
	for _, g := range p.Groups {
		if g.State == model.Degraded {
			a.out.explain(g.Explained)
		}
	}
	if accepted.Plan.Changes {
		a.out.line("%s %s %s, in %s", a.out.paint(green, "Done:"), change.Kind, change.Target, took(change))
	}
	return nil
}

// trouble says why the groups in a state are in it, what is safe, and what to do next.
func trouble(code int, p *api.Progress, state model.State, otherwise string) error {
	var told []string
	for _, g := range p.Groups {
		if waitsForStart := state == model.Paused && g.State == model.StateStopped && strings.HasPrefix(otherwise, string(g.Group)+":"); g.State != state && !waitsForStart || len(told) >= 5 {
			continue
		}
		lines := []string{fmt.Sprintf("%s %s: %s", g.Group, g.State, g.Reason)}
		if state != model.Halted {
			lines[0] = fmt.Sprintf("%s is %s", g.Group, g.Reason)
		}
		if g.Safe != "" {
			lines = append(lines, g.Safe)
		}
		if len(g.Waits) > 0 {
			lines = append(lines, g.Waits[0].Remedies.Join("\n"))
		}
		told = append(told, strings.Join(lines, "\n"))
	}
	if len(told) == 0 {
		told = []string{otherwise}
	}
	return exitf(code, "%s", strings.Join(told, "\n"))
}

func (a *app) waitCommand() *cobra.Command {
	var flags waitFlags
	cmd := &cobra.Command{
		Use: "wait [TARGET]", Short: "Block until a target has settled, or is gone if it is dying", Example: "  ebb wait demo --timeout 10m",
		Args: takes(0, 1), ValidArgsFunction: a.completeTargets(1, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.output == "json" {
				a.out = a.errs
			}
			query := targetQuery(args)
			stuck := func(p *api.Progress, how model.ChangeState) bool {
				return slices.ContainsFunc(p.Groups, func(g api.Working) bool { return g.Stuck == how })
			}
			p, err := a.follow(cmd.Context(), query, &flags, func(p *api.Progress) bool {
				return stuck(p, model.ChangeHalted) && !undoing(p) || !slices.ContainsFunc(p.Groups, func(g api.Working) bool {
					return g.State != model.Settled && g.State != model.StateStopped && g.State != model.InMaintenance && g.Stuck != model.ChangePaused
				})
			})
			if p != nil && a.output == "json" {
				err = errors.Join(err, printJSON(a.raw, p))
			}
			switch {
			case err != nil:
				return err
			case stuck(p, model.ChangeHalted):
				return trouble(exitHalted, p, model.Halted, "it waits for a group that is halted; see: ebb why "+first(args))
			case stuck(p, model.ChangePaused):
				return trouble(exitPaused, p, model.Paused, "it waits for a group that is paused or stopped; see: ebb why "+first(args))
			case p.Gone:
				a.out.line("%s is gone.", first(args))
			case len(p.Groups) == 1:
				a.out.line("%s is %s.", p.Groups[0].Group, stateWords(p.Groups[0].State))
			default:
				a.out.line("Nothing is under way.")
			}
			return nil
		},
	}
	flags.registerTimeout(cmd)
	return cmd
}

// undoing reports whether a group that has just halted is still taking its steps back.
func undoing(p *api.Progress) bool {
	return slices.ContainsFunc(p.Groups, func(g api.Working) bool { return g.State == model.Halted && g.Undoing })
}
