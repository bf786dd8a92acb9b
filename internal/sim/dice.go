package sim

import (
	"hash/fnv"
	"math/rand/v2"
	"time"

	"example.com/ebb/internal/core/model"
)

// dice is one stream of random numbers.
type dice struct{ rng *rand.Rand }

// diceFor returns the stream for the next occasion of a purpose. It depends on the seed, the purpose
// and the number of its occasions so far, so a draw more or less elsewhere leaves it as it is.
func (s *sim) diceFor(purpose string) dice {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(purpose)) // a hash never fails
	key := hash.Sum64()
	s.occasions[key]++
	spread := rand.NewPCG(key, s.occasions[key])
	return dice{rand.New(rand.NewPCG(s.seed^spread.Uint64(), spread.Uint64()))}
}

// subjectOf names a call in a way that does not depend on the calls before it.
func subjectOf(call *model.Call) string {
	switch {
	case call.Instance != nil:
		return string(call.Op) + " " + call.Instance.Path()
	case call.Scene != nil:
		return string(call.Op) + " " + string(call.Scene.Group.Key)
	}
	return string(call.Op)
}

// upTo returns a random span of at most most.
func (d dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.rng.Int64N(int64(most) + 1))
}

func (d dice) chance(p float64) bool { return d.rng.Float64() < p }

func pick[T any](d dice, choices ...T) T { return choices[d.rng.IntN(len(choices))] }
