package driver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/ebb/internal/core/model"
)

// failuresToWarn is how many runs of a hook must fail in a row for a status to say so.
const failuresToWarn = 3

// hookLog remembers how each hook has last ended, for events and warnings.
type hookLog struct {
	mu     sync.Mutex
	groups map[model.GroupKey]*groupLog
}

type groupLog struct {
	// edited is when a person last changed the group. Runs from before then do not count.
	edited time.Time
	// runs holds them by the ID of the instance, which is empty for the group, and by the hook.
	runs map[string]map[string]lastRun
}

type lastRun struct {
	// phaseSince tells the runs of one removal or restart from those of the next.
	phaseSince time.Time
	answer     string
	failures   int
	warning    string
}

// The answers of a hook.
const (
	answerYes    = "succeeded"
	answerNo     = "said no"
	answerNotYet = "said not yet"
	answerFailed = "failed"
)

func answerOf(err error) string {
	if _, pending := errors.AsType[*model.PendingError](err); pending {
		return answerNotYet
	} else if _, refused := errors.AsType[*model.RefusedError](err); refused {
		return answerNo
	} else if err != nil {
		return answerFailed
	}
	return answerYes
}

// note takes in a run. It gives an event if the answer is another than the last in this phase. Of the
// hooks of an observation, which run all the time, it does so only when one begins or ends failing.
func (j *job) note(c invocation, err error, took time.Duration) {
	if j.Seq == 0 || j.ctx.Err() != nil && !errors.Is(j.ctx.Err(), context.DeadlineExceeded) {
		return // it was asked for a plan, or is no longer wanted
	}
	run, id, event := lastRun{answer: answerOf(err)}, "", model.Event{Group: j.group.Key, Kind: model.EventHook}
	if c.on != nil {
		id, event.Instance, run.phaseSince = c.on.ID, c.on.Name, c.on.Since
	}
	if run.answer == answerFailed {
		j.learn()
	}
	last := j.log.update(j.group, id, c.name, func(last lastRun) lastRun {
		if run.answer == answerFailed {
			run.failures, run.warning = last.failures+1, shorten(j.secrets.mask(err.Error()))
			if event.Instance != "" {
				run.warning = "for " + event.Instance + ", " + run.warning
			}
		}
		return run
	})
	news := last.answer != run.answer || !last.phaseSince.Equal(run.phaseSince)
	if j.Op == model.OpObserve {
		news = (last.failures > 0) != (run.failures > 0)
	}
	if !news || j.OnHook == nil {
		return
	}
	if event.Text = fmt.Sprintf("%s %s in %s", c.name, run.answer, model.Duration(took.Round(time.Millisecond))); err != nil {
		j.learn()
		event.Text = fmt.Sprintf("%s (after %s)", shorten(j.secrets.mask(err.Error())), model.Duration(took.Round(time.Millisecond)))
	}
	j.OnHook(event)
}

func (l *hookLog) update(g *model.Group, id, hook string, next func(lastRun) lastRun) (last lastRun) {
	l.mu.Lock()
	defer l.mu.Unlock()
	log := l.groups[g.Key]
	if log == nil || g.Edited.After(log.edited) {
		log = &groupLog{edited: g.Edited, runs: map[string]map[string]lastRun{}}
		l.groups[g.Key] = log
	}
	if log.runs[id] == nil {
		log.runs[id] = map[string]lastRun{}
	}
	last = log.runs[id][hook]
	log.runs[id][hook] = next(last)
	return last
}

func (l *hookLog) track(w *model.Writes) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, in := range w.Instances.Drop {
		if log := l.groups[in.Group]; log != nil {
			delete(log.runs, in.ID)
		}
	}
	for _, g := range w.Groups.Drop {
		delete(l.groups, g.Key)
	}
}

// FailingHooks returns a warning for each hook of a group that keeps failing.
func (d *Driver) FailingHooks(g *model.Group) (warnings []string) {
	d.log.mu.Lock()
	defer d.log.mu.Unlock()
	log, worst := d.log.groups[g.Key], map[string]lastRun{}
	if log == nil || g.Edited.After(log.edited) {
		return nil
	}
	for _, runs := range log.runs {
		for hook, run := range runs {
			if run.failures >= failuresToWarn && (worst[hook].warning == "" || run.warning < worst[hook].warning) {
				worst[hook] = run
			}
		}
	}
	for _, hook := range slices.Sorted(maps.Keys(worst)) {
		warnings = append(warnings, hook+" keeps failing: "+worst[hook].warning)
	}
	return warnings
}
