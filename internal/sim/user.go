package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/check"
	"example.com/ebb/internal/sim/forecast"
)

// ask makes a user's request and waits until it is stored. If the controller dies first, it asks the next.
func (s *sim) ask(req engine.Request) (*model.Change, error) {
	for s.run(time.Hour, s.awake) {
		if s.run(lookTimeout, s.hasLooked); !s.awake() || !s.keepSeat() {
			continue
		}
		req := s.withSource(req)
		order := s.orderOf(req)
		outlook, _, err := s.forecast(req)
		var change *model.Change
		var ed *engine.Edit
		if err == nil {
			req.Agreed = outlook.Agreed
			change, ed, err = s.engine.Submit(req, s.world.Now)
		}
		if err != nil {
			s.note("USER %s: refused: %v", describe(req), err)
			return nil, err
		}
		s.note("USER %s", describe(req))
		if order.Plans = plansOf(outlook); req.Source != nil {
			order.Load, order.Answers, order.Force, order.GivenUp = true, true, false, s.forcedBy(ed)
		}
		for _, ge := range ed.Groups {
			if order.Touched = append(order.Touched, ge.After.Key); ge.After.Rollout.InWindow != nil {
				order.Postponed = append(order.Postponed, ge.After.Key)
			}
			if g := ge.Before; g != nil && req.Stack != nil && (ge.After.Life != model.Alive || ge.After.Spec.Equal(g.Good)) {
				order.Answers = true
			}
			// A command on a member that is not healthy may be the repair that a halt waits for.
			order.Answers = order.Answers || ed.AnswersHalt() && slices.Contains([]engine.Kind{engine.Replace, engine.Restart, engine.Remove, engine.Start, engine.Scale, engine.Maintain, engine.Rotate}, req.Kind)
		}
		s.order = &order
		commits := s.commits
		if s.step(); s.commits > commits {
			return change, nil
		}
	}
	return nil, s.check.Violation()
}

// lookTimeout is how long a request waits until enough is known for a plan.
const lookTimeout = 4 * time.Second

func (s *sim) hasLooked() bool {
	return s.awake() && !slices.ContainsFunc(s.engine.Groups(), func(g *plan.Group) bool { return forecast.TooEarly(g, s.world.Now) })
}

func (s *sim) orderOf(req engine.Request) check.Order {
	order := check.Order{
		Force: req.Force, DestroyData: req.DestroyData, Release: req.Kind == engine.Release, AllAtOnce: req.AllAtOnce, AcceptsLoss: req.AcceptDataLoss,
		Answers: req.Resume || req.Force || req.DestroyData || req.Kind == engine.Resume || req.Kind == engine.Rollback || req.Kind == engine.Destroy,
		Purge:   req.Kind == engine.PurgeVolume, Restore: req.Kind == engine.RestoreVolume,
		Hurries: !req.InWindow && req.Kind.TakesSteps() && (req.Kind != engine.Resume || req.Now),
	}
	if order.Purge || order.Restore {
		order.Volume = req.Target
	} else if t, err := s.engine.Resolve(req.Target, engine.AtAny); err == nil {
		for _, g := range t.Groups {
			if t.Instance == nil && req.Kind != engine.Replace || req.AcceptDataLoss {
				order.Subjects = append(order.Subjects, g.Group.ID)
			}
			for _, in := range g.Instances {
				if in == t.Instance || t.Instance == nil && req.Kind == engine.Replace {
					order.Subjects = append(order.Subjects, in.ID)
				}
			}
		}
	}
	return order
}

// foresee returns the forecast of a request, and the refusal that the server would give it.
func (s *sim) foresee(req engine.Request) (forecast.Outlook, error) {
	s.run(lookTimeout, s.hasLooked)
	s.run(time.Hour, func() bool { return s.awake() && s.keepSeat() })
	req = s.withSource(req)
	outlook, ed, err := s.forecast(req)
	if err != nil {
		return outlook, err
	}
	return outlook, outlook.Refusal(ed, req)
}

func (s *sim) forecast(req engine.Request) (outlook forecast.Outlook, ed *engine.Edit, err error) {
	if ed, err = s.engine.Prepare(req); err == nil && req.Kind.TakesSteps() {
		outlook = forecast.New(s.engine, ed).Run()
	}
	return outlook, ed, err
}

// plansOf returns what an outlook shows of the groups that it binds.
func plansOf(outlook forecast.Outlook) map[model.GroupKey]check.Plan {
	plans := map[model.GroupKey]check.Plan{}
	for key := range outlook.Agreed {
		plans[key] = check.Plan{}
	}
	for _, g := range outlook.Groups {
		if outlook.Agreed[g.Key] != nil {
			plans[g.Key] = check.Plan{Removed: g.Removed, FewestAlive: g.FewestAlive}
		}
	}
	return plans
}

func describe(req engine.Request) string {
	words := append([]string{string(req.Kind), req.Target}, req.More...)
	if req.Stack != nil {
		words = words[:1]
		for _, name := range sortedKeys(req.Stack.Groups) {
			spec := req.Stack.Groups[name]
			words = append(words, fmt.Sprintf("%s=%d@%s", name, spec.Size, spec.Revision))
		}
	}
	if req.Kind == engine.Scale {
		words = append(words, fmt.Sprint(req.Size))
	}
	if req.Kind == engine.Rotate {
		words = append(words, string(req.What))
	}
	if req.Member != "" {
		words = append(words, "--member", req.Member)
	}
	if req.To != "" {
		words = append(words, "--to", req.To)
	}
	if req.Kind == engine.Maintain && len(req.Command) > 0 {
		words = append(words, "--", req.Command[0])
	}
	flags := req.Flags()
	for _, name := range sortedKeys(flags) {
		if *flags[name] {
			words = append(words, name)
		}
	}
	return strings.Join(words, " ")
}
