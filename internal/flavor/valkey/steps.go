package valkey

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/core/model"
)

const (
	// workFor is how long a call goes on taking steps before it reports back.
	workFor = 2 * time.Second
	// pace is the pause before a node is asked again whether something has ended.
	pace = 20 * time.Millisecond
	// handshakeTime is a server's tick, which a handshake waits for.
	handshakeTime = 100 * time.Millisecond
)

// step is the next thing to do.
type step struct {
	what string
	// do is nil where the step is to wait for the cluster.
	do func(context.Context) error
	// blocked says that the wait does not end by itself.
	blocked bool
}

func waitFor(reason string) *step { return &step{what: reason} }

// workAlone is work, by one call of a group at a time. Two that each acted on their own survey could
// send the keys of one slot to different takers.
func (f *flavor) workAlone(ctx context.Context, c *model.Cluster, choose func(*survey) (*step, error)) error {
	unlock, err := f.turns.Lock(ctx, string(c.Group))
	if err != nil {
		return fmt.Errorf("another call is rearranging the cluster: %w", err)
	}
	defer unlock()
	return f.work(ctx, c, choose)
}

// work surveys and takes the chosen step, over and over, until there is none. It is Pending if
// time runs out first.
func (f *flavor) work(ctx context.Context, c *model.Cluster, choose func(*survey) (*step, error)) error {
	return repeat(ctx, func() (*survey, error) { return f.survey(ctx, c) }, choose)
}

// workAmongDoubts is work for a caller that allows for members which refuse ebb's login.
func (f *flavor) workAmongDoubts(ctx context.Context, c *model.Cluster, choose func(*survey) (*step, error)) error {
	return repeat(ctx, func() (*survey, error) { return f.surveyAll(ctx, c) }, choose)
}

func repeat(ctx context.Context, look func() (*survey, error), choose func(*survey) (*step, error)) error {
	began := time.Now()
	for pause := pace; ; {
		next, err := workOnce(ctx, look, choose)
		switch {
		case next == nil || err != nil:
			return err
		case next.blocked || time.Since(began) > workFor:
			return model.Pendingf("%s", next.what)
		case next.do != nil:
			pause = pace
			continue
		}
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
		pause = min(pause*3/2, 5*pace)
	}
}

func workOnce(ctx context.Context, look func() (*survey, error), choose func(*survey) (*step, error)) (*step, error) {
	s, err := look()
	if err != nil {
		return nil, err
	}
	defer s.close()
	next, err := choose(s)
	if next == nil || next.do == nil || err != nil {
		return next, err
	}
	return next, next.do(ctx)
}

// next returns the step toward the goal, or nil if it is reached. Replicas come before slots, so
// that keys never sit on a new shard in one copy.
func (s *survey) next(g goal) *step {
	if next := s.steady(); next != nil {
		return next
	}
	a := s.arrange(g)
	for _, n := range a.primaries {
		if n.follows != "" {
			return &step{what: "make " + n.in.Name + " a primary", do: n.detach}
		}
	}
	if astray := slices.DeleteFunc(slices.Clone(a.replicas), func(n *node) bool { return n.follows == a.primaryOf[n].id }); len(astray) > 0 {
		return &step{what: "attach " + model.Count(len(astray), "replica"), do: func(ctx context.Context) error {
			for _, n := range astray {
				if err := n.conn.cluster(ctx, "REPLICATE", a.primaryOf[n].id); err != nil {
					return err
				}
			}
			return nil
		}}
	}
	for _, n := range a.replicas {
		if !n.linked() {
			return waitFor(fmt.Sprintf("%s is copying the data of %s", n.in.Name, a.primaryOf[n].in.Name))
		}
	}
	if moves := a.moves(); len(moves) > 0 {
		return s.moveStep(moves)
	}
	for _, primary := range a.primaries {
		if successors := a.members(g, primary); g.going(primary) && len(successors) > 0 {
			return failoverStep(primary, successors)
		}
	}
	return nil
}

// steady returns what must happen before the cluster may be rearranged, or nil.
func (s *survey) steady() *step {
	if reason := s.outage(); reason != "" {
		return &step{what: reason, blocked: true}
	}
	if reason := s.busy(); reason != "" {
		return waitFor(reason)
	}
	if next := cmp.Or(s.introduce(s.witnesses()), s.confirmTakeover()); next != nil {
		return next
	}
	if next := s.finishOpenSlots(); next != nil {
		return next
	}
	if reason := s.uncovered(); reason != "" {
		return &step{what: reason, blocked: true}
	}
	if next := s.updateAddresses(func(w, other *node) bool { return w.table[other.id].failed }); next != nil {
		return next
	}
	if reason := s.discord(); reason != "" {
		return waitFor(reason)
	}
	return nil
}

// moveStep moves slots off the first giver, if all of the moves can be made.
func (s *survey) moveStep(moves []move) *step {
	if reason := s.epochDoubt(firstGivers(moves)); reason != "" {
		return waitFor(reason)
	}
	return &step{what: "move " + model.Count(countSlots(moves), "slot"), do: func(ctx context.Context) error {
		fitted, err := s.fit(ctx, moves, false)
		if err != nil {
			return err
		}
		fitted = firstGivers(fitted)
		if reason := s.epochDoubt(fitted); reason != "" {
			return model.Pendingf("%s", reason)
		}
		if err := copyFunctions(ctx, fitted); err != nil {
			return err
		}
		if s.movesAtomically() {
			return moveAtomically(ctx, fitted)
		}
		return s.moveByKeys(ctx, fitted...)
	}}
}

func firstGivers(moves []move) []move {
	return slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return m.from != moves[0].from })
}

func (s *survey) movesAtomically() bool {
	return len(s.where(func(n *node) bool { return n.up && !n.info.movesAtomically() })) == 0
}

// epochDoubt guards against a loss of keys. A taker claims slots with an epoch above all that it
// knows. Should the giver's be as high, or rise because another primary shares it, then a node that
// missed the move may tell the taker that the slots are the giver's, and the taker deletes their keys.
func (s *survey) epochDoubt(moves []move) string {
	for _, m := range moves {
		if known := m.to.table[m.from.id]; known == nil || known.epoch != m.from.epoch {
			return fmt.Sprintf("%s has not heard the epoch of %s", m.to.in.Name, m.from.in.Name)
		}
		for _, n := range s.witnesses() {
			if n != m.from && n.follows == "" && n.epoch == m.from.epoch {
				return fmt.Sprintf("%s and %s have the same epoch", n.in.Name, m.from.in.Name)
			}
		}
	}
	return ""
}
