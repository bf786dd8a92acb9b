package sim

import (
	"fmt"
	"strings"
	"time"

	"example.com/ebb/internal/check"
	"example.com/ebb/internal/engine"
	"example.com/ebb/internal/forecast"
	"example.com/ebb/internal/model"
)

// ask makes a user's request and waits until it is stored. If the controller dies first, it asks the next.
func (s *sim) ask(req engine.Request) (*model.Change, error) {
	for s.run(time.Hour, s.awake) {
		if !s.keepSeat() {
			continue
		}
		order := s.orderOf(req)
		change, ed, err := s.engine.Submit(req, s.world.Now)
		if err != nil {
			s.note("USER %s: refused: %v", describe(req), err)
			return nil, err
		}
		s.note("USER %s", describe(req))
		for _, ge := range ed.Groups {
			order.Touched = append(order.Touched, ge.After.Key)
			if g := ge.Before; g != nil && req.Stack != nil && (ge.After.Life != model.Alive || ge.After.Spec.Equal(g.Good)) {
				order.Answers = true
			}
		}
		s.order = &order
		commits := s.commits
		if s.step(); s.commits > commits {
			return change, nil
		}
	}
	return nil, s.check.Violation()
}

func (s *sim) orderOf(req engine.Request) check.Order {
	order := check.Order{
		Force: req.Force, DestroyData: req.DestroyData, Release: req.Kind == engine.Release,
		Answers: req.Resume || req.Force || req.DestroyData || req.Kind == engine.Resume || req.Kind == engine.Rollback || req.Kind == engine.Destroy,
		Purge:   req.Kind == engine.PurgeVolume, Restore: req.Kind == engine.RestoreVolume,
	}
	if order.Purge || order.Restore {
		order.Volume = req.Target
	} else if t, err := s.engine.Resolve(req.Target, engine.AtAny); err == nil {
		for _, g := range t.Groups {
			if t.Instance == nil && req.Kind != engine.Replace {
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
	s.run(time.Hour, func() bool { return s.awake() && s.keepSeat() })
	ed, err := s.engine.Prepare(req)
	if err != nil {
		return forecast.Outlook{}, err
	}
	outlook := forecast.Of(ed.Fork(), ed)
	for _, g := range outlook.Groups {
		if g.Blocked == model.WaitBudget || g.Blocked == model.WaitPlace || g.Blocked == model.WaitData {
			return outlook, &engine.Error{Code: engine.Unsafe, Message: fmt.Sprintf("%s would halt: %s", g.Key, g.Reason)}
		}
	}
	return outlook, nil
}

func describe(req engine.Request) string {
	words := []string{string(req.Kind), req.Target}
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
	for i, set := range []bool{req.Resume, req.Prune, req.Force, req.DestroyData} {
		if set {
			words = append(words, []string{"--resume", "--prune", "--force", "--destroy-data"}[i])
		}
	}
	return strings.Join(words, " ")
}
