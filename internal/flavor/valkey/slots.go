package valkey

import (
	"math/bits"
	"strconv"
)

const slotCount = 16384

// slotSet is a set of hash slots. Equal sets compare equal.
type slotSet [slotCount / 64]uint64

func (s *slotSet) add(slot int)      { s[slot/64] |= 1 << (slot % 64) }
func (s *slotSet) has(slot int) bool { return s[slot/64]&(1<<(slot%64)) != 0 }

func (s *slotSet) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// list returns the slots in ascending order.
func (s *slotSet) list() []int {
	slots := make([]int, 0, s.count())
	for slot := range slotCount {
		if s.has(slot) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// ranges writes ascending slots as the first and last of each run.
func ranges(slots []int) []string {
	var words []string
	for i, slot := range slots {
		if i == 0 || slots[i-1] != slot-1 {
			words = append(words, strconv.Itoa(slot))
		}
		if i == len(slots)-1 || slots[i+1] != slot+1 {
			words = append(words, strconv.Itoa(slot))
		}
	}
	return words
}

func (s *slotSet) addAll(other slotSet) {
	for i, word := range other {
		s[i] |= word
	}
}

// missing returns the slots that are not in the set, in ascending order.
func (s *slotSet) missing() []int {
	var others slotSet
	for i, word := range s {
		others[i] = ^word
	}
	return others.list()
}
