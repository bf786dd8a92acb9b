package model

import (
	"slices"
	"time"
)

// Agreement is what a person has agreed to for the change that is under way in a group. The planner
// does no more, but for repairs, to which repair.after is standing consent. A group without one has
// no change under way. Instances are named by their numbers.
type Agreement struct {
	// At is when the change began.
	At time.Time `json:"at"`
	// Remove holds the instances that may be removed. So may those numbered above Numbered, which the
	// change itself has made.
	Remove   Numbers `json:"remove,omitempty"`
	Numbered int     `json:"numbered,omitempty"`
	// Floor is the fewest healthy serving instances that a step may leave.
	Floor int `json:"floor,omitempty"`
	// Failing holds the instances that were failing by themselves before the change began.
	Failing Numbers `json:"failing,omitempty"`
	// AllAtOnce lets all instances restart together.
	AllAtOnce bool `json:"allAtOnce,omitempty"`
	// Upgrade is set if the change cannot be taken back once members run another version.
	Upgrade *AgreedUpgrade `json:"upgrade,omitempty"`
}

// AgreedUpgrade is an Upgrade that is under way. Revision is the group's good one before it, and Version
// what members reported then.
type AgreedUpgrade struct {
	From     string `json:"from"`
	AtLast   bool   `json:"atLast,omitempty"`
	Revision string `json:"revision"`
	Version  string `json:"version"`
}

// AllowsRemoving reports whether the instance may be removed.
func (a *Agreement) AllowsRemoving(in *Instance) bool {
	return a == nil || in.Number > a.Numbered || a.Remove.Has(in.Number)
}

// Numbers is a set of instance numbers as ascending ranges, which keeps that of a large group short.
type Numbers [][2]int

// NumbersOf returns the set of the given numbers.
func NumbersOf(numbers ...int) (set Numbers) {
	for _, n := range slices.Sorted(slices.Values(numbers)) {
		if last := len(set) - 1; last >= 0 && n <= set[last][1]+1 {
			set[last][1] = n
		} else {
			set = append(set, [2]int{n, n})
		}
	}
	return set
}

// Has reports whether n is in the set.
func (set Numbers) Has(n int) bool {
	i, _ := slices.BinarySearchFunc(set, n, func(r [2]int, n int) int { return r[1] - n })
	return i < len(set) && set[i][0] <= n
}

// With returns the union of two sets.
func (set Numbers) With(other Numbers) Numbers {
	var all []int
	for _, span := range slices.Concat(set, other) {
		for n := span[0]; n <= span[1]; n++ {
			all = append(all, n)
		}
	}
	return NumbersOf(all...)
}
