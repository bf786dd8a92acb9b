package valkey

import (
	"fmt"
	"testing"

	"example.com/ebb/internal/core/model"
)

// fleet returns empty nodes that take turns on the hosts. The first owns all slots.
func fleet(size, hosts int) *survey {
	s := &survey{}
	for i := range size {
		id := fmt.Sprint("n", i)
		in := &model.InstanceInfo{ID: id, Name: id, Member: id, Number: i + 1, Phase: model.Serving, Host: fmt.Sprint("h", i%hosts)}
		s.nodes = append(s.nodes, &node{in: in, entry: &entry{id: id}, up: true, table: table{}, info: info{"master_link_status": "up"}})
	}
	s.nodes[0].addSlots("0-16383")
	return s
}

// enact gives each node the part that the arrangement has for it, and returns the slots moved.
func enact(a *arrangement) int {
	for _, n := range a.primaries {
		n.follows = ""
	}
	for _, n := range a.replicas {
		n.follows = a.primaryOf[n].id
	}
	moves := a.moves()
	for _, m := range moves {
		for _, slot := range m.slots {
			m.from.slots[slot/64] &^= 1 << (slot % 64)
			m.to.slots.add(slot)
		}
	}
	return countSlots(moves)
}

func goalOf(shards, replicas int, going func(*node) bool) goal {
	return goal{shards: shards, replicas: replicas, going: going, doomed: going}
}

func nobody(*node) bool { return false }

func TestShardsAreEvenAndNeverShareAHostWhereHostsSuffice(t *testing.T) {
	for shards := 1; shards <= 6; shards++ {
		for replicas := range 3 {
			for hosts := replicas + 1; hosts <= 6; hosts++ {
				s, g := fleet(shards*(replicas+1), hosts), goalOf(shards, replicas, nobody)
				enact(s.arrange(g))
				for _, primary := range s.owners() {
					used := map[string]bool{primary.in.Host: true}
					for _, n := range s.followers(primary) {
						used[n.in.Host] = true
					}
					if odd := primary.slots.count() - slotCount/shards; len(used) != replicas+1 || odd < 0 || odd > 1 {
						t.Errorf("%d shards with %d replicas on %d hosts: %s is on %v with %d slots", shards, replicas, hosts, primary.id, used, primary.slots.count())
					}
				}
				if moved := enact(s.arrange(g)); moved > 0 || len(s.owners()) != shards {
					t.Errorf("%d shards with %d replicas on %d hosts: %d shards, and %d slots move again", shards, replicas, hosts, len(s.owners()), moved)
				}
			}
		}
	}
}

func TestAShrinkMovesOnlyTheLeaversSlotsAndSpreadsThemEvenly(t *testing.T) {
	for size := 2; size <= 12; size++ {
		for i := range size {
			s := fleet(size, size)
			enact(s.arrange(goalOf(size, 0, nobody)))
			leaver := s.nodes[i]
			had := leaver.slots.count()
			if moved := enact(s.arrange(goalOf(size-1, 0, func(n *node) bool { return n == leaver }))); moved != had || leaver.owns() {
				t.Fatalf("it had %d slots, %d moved, and it has %d", had, moved, leaver.slots.count())
			}
			for _, n := range s.owners() {
				if odd := n.slots.count() - slotCount/(size-1); odd < 0 || odd > 1 {
					t.Fatalf("%s has %d slots", n.id, n.slots.count())
				}
			}
		}
	}
}
