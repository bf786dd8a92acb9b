package controller

import (
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

const (
	// healthPause is the least time between two events that call one instance unhealthy.
	healthPause = time.Minute
	// healthGrace is how long an instance may be unhealthy during a change before that is an event.
	healthGrace = time.Second
	// maxHealthEvents bounds the events that one observation gives.
	maxHealthEvents = 20
)

// healthLog turns what observations show into events, by the ID of each instance that has had trouble.
// Nothing is decided by it, so it is not stored, and a new term tells of present trouble again.
type healthLog map[string]*ailment

// ailment is the recent trouble of one instance.
type ailment struct {
	// since is when it last turned unhealthy, and is zero while it is healthy. told is when an event last said so.
	since, told time.Time
	// untold counts the times that it has turned unhealthy since then.
	untold int
	// crashes counts all of them, crashesTold those that events have, and crashesSeen is the last count in its facts.
	crashes, crashesTold, crashesSeen int
}

func sick(g *plan.Group, in *model.Instance, fact *facts.Instance) bool {
	return in.Phase == model.Serving && fact.Health == facts.Unhealthy && fact.At.After(in.Since) &&
		(len(g.Group.Changes) == 0 || fact.At.Sub(fact.Since) >= healthGrace)
}

// observed returns the events that follow from the new facts of some of a group's instances.
func (l healthLog) observed(g *plan.Group, seen []*model.Instance, now time.Time) (events []model.Event) {
	troubled := slices.ContainsFunc(seen, func(in *model.Instance) bool {
		fact := g.Facts.Lookup(in.ID)
		return fact != nil && (l[in.ID] != nil || fact.Crashes > 0 || sick(g, in, fact))
	})
	if !troubled || g.Group.Size() == 0 || g.Group.Stopped { // the members of such a group lose their peers on purpose
		return nil
	}
	more := map[model.EventKind]int{}
	for _, in := range g.Instances {
		fact := g.Facts.Lookup(in.ID)
		if fact == nil {
			continue
		}
		sick := sick(g, in, fact)
		if l[in.ID] == nil && (sick || fact.Crashes > 0) {
			l[in.ID] = &ailment{}
		}
		a := l[in.ID]
		if a == nil {
			continue
		}
		switch kind, text := a.update(fact, sick, now); {
		case text == "":
		case len(events) < maxHealthEvents:
			events = append(events, model.Event{Group: in.Group, Instance: in.Name, Kind: kind, Text: text})
		default:
			more[kind]++
		}
		if a.since.IsZero() && a.untold+a.crashesSeen == 0 && now.Sub(a.told) >= healthPause {
			delete(l, in.ID)
		}
	}
	if n := more[model.EventWarning]; n > 0 {
		events = append(events, model.Event{Group: g.Group.Key, Kind: model.EventWarning, Text: "likewise not healthy: " + model.Count(n, "more instance")})
	}
	if n := more[model.EventHealth]; n > 0 {
		events = append(events, model.Event{Group: g.Group.Key, Kind: model.EventHealth, Text: "likewise healthy again: " + model.Count(n, "more instance")})
	}
	return events
}

// update takes in an instance's facts, and returns the event that is due, if any. The planner tells of the
// first crashes. After those, an event comes each time that their count has doubled, and at their end.
func (a *ailment) update(fact *facts.Instance, sick bool, now time.Time) (kind model.EventKind, text string) {
	a.crashes, a.crashesSeen = a.crashes+max(fact.Crashes-a.crashesSeen, 0), fact.Crashes
	if sick && a.since.IsZero() {
		a.since, a.untold = fact.Since, a.untold+1
	}
	mayTell := a.untold > 0 && now.Sub(a.told) >= healthPause
	switch {
	case sick && mayTell:
		text = "is not healthy: " + fact.Detail
		if a.untold > 1 {
			text = fmt.Sprintf("has turned unhealthy %d more times: %s", a.untold, fact.Detail)
		}
		a.told, a.untold = now, 0
		return model.EventWarning, text
	case a.crashes > facts.FlapLimit && a.crashes >= 2*a.crashesTold && fact.Health != facts.Healthy:
		a.crashesTold = a.crashes
		return model.EventWarning, fmt.Sprintf("has crashed %d times: %s", a.crashes, fact.Detail)
	case fact.Health != facts.Healthy:
	case !a.since.IsZero() && a.untold == 0 || a.crashes > facts.FlapLimit && a.crashesSeen == 0:
		if text = "is healthy again"; a.crashes > facts.FlapLimit {
			text += fmt.Sprintf(", after %d crashes", a.crashes)
			a.crashes, a.crashesTold = 0, 0
		}
		a.since = time.Time{}
		return model.EventHealth, text
	case mayTell:
		text = "has been unhealthy " + model.Count(a.untold, "more time") + ", and is healthy now"
		a.since, a.told, a.untold = time.Time{}, now, 0
		return model.EventWarning, text
	default:
		if a.since = (time.Time{}); a.crashesSeen == 0 {
			a.crashes = 0
		}
	}
	return "", ""
}

// dropped forgets instances that have gone, and returns an event for each whose last crashes none has counted.
func (l healthLog) dropped(instances []*model.Instance) (events []model.Event) {
	for _, in := range instances {
		if a := l[in.ID]; a != nil && a.crashes > max(a.crashesTold, facts.FlapLimit) && len(events) < maxHealthEvents {
			events = append(events, model.Event{Group: in.Group, Instance: in.Name, Kind: model.EventWarning, Text: fmt.Sprintf("crashed %d times in all", a.crashes)})
		}
		delete(l, in.ID)
	}
	return events
}

// noteAll needs mu.
func (c *Controller) noteAll(events []model.Event) {
	for _, event := range events {
		c.engine.Note(event, c.clock.now())
	}
}

// crashing reports whether an instance that should run keeps crashing.
func crashing(g *plan.Group, in *model.Instance) bool {
	fact := g.Facts.Lookup(in.ID)
	return fact != nil && fact.Crashes >= facts.FlapLimit && fact.Health != facts.Healthy && in.Phase.Life() == model.Alive && in.Phase != model.Stopped
}

// crashWarnings names the first instance that keeps crashing, of so many.
func crashWarnings(g *plan.Group, n int) []string {
	for i := 0; i < len(g.Instances) && n > 0; i++ {
		if in := g.Instances[i]; crashing(g, in) {
			text := fmt.Sprintf("%s has crashed %d times", in.Name, g.Facts.Of(in.ID).Crashes)
			if n > 1 {
				text = fmt.Sprintf("%d instances keep crashing; %s", n, text)
			}
			return []string{text + ". Read its output: `ebb logs " + in.Path() + "`"}
		}
	}
	return nil
}
