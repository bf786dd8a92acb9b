// Package cockroachtest builds the stand-in for CockroachDB, and looks into the world that it keeps.
package cockroachtest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Build compiles the stand-in into dir, and returns its path.
func Build(dir string) (string, error) {
	path := filepath.Join(dir, "standin")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, "example.com/ebb/internal/flavor/cockroach/standin").CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build the stand-in: %w\n%s", err, out)
	}
	return path, nil
}

// StandIn is a cockroach program with a world of its own.
type StandIn struct {
	t    testing.TB
	Path string
}

// New returns a stand-in for a version, which is 231 for 23.1. built is what Build returned.
func New(t testing.TB, built string, version int) StandIn {
	t.Helper()
	s := StandIn{t, filepath.Join(t.TempDir(), "cockroach")}
	if err := os.Symlink(built, s.Path); err != nil {
		t.Fatal(err)
	}
	s.Set("Version", fmt.Sprint(version))
	return s
}

// Set changes a field of the world to a value in JSON: Stall, Factor, Blocked, Hide, License or Throttled.
func (s StandIn) Set(field, value string) {
	s.t.Helper()
	s.run("set", field, value)
}

func (s StandIn) run(args ...string) []byte {
	s.t.Helper()
	out, err := exec.Command(s.Path, args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
	return out
}

// World is the truth about the cluster.
type World struct {
	Inits int
	Nodes []Node
	// Ranges holds the IDs of the nodes with a replica of each range.
	Ranges [][]int
}

// Node is one node of a World.
type Node struct {
	ID, Drains int
	Membership string
}

// World returns the world as it is now.
func (s StandIn) World() (w World) {
	s.t.Helper()
	if err := json.Unmarshal(s.run("world"), &w); err != nil {
		s.t.Fatal(err)
	}
	return w
}

// Node returns the node that a member's record names.
func (w World) Node(member string) Node {
	for _, n := range w.Nodes {
		if fmt.Sprint(n.ID) == member {
			return n
		}
	}
	return Node{}
}

// Whole returns an error unless the cluster was founded once, has this many nodes, none of them half
// removed, and keeps three replicas of each range on them.
func (w World) Whole(size int) error {
	count := map[string]int{}
	for _, n := range w.Nodes {
		count[n.Membership]++
	}
	if w.Inits != 1 || count["active"] != size || count["decommissioning"] > 0 {
		return fmt.Errorf("after %d inits the nodes are %+v, want %d active", w.Inits, w.Nodes, size)
	}
	for i, holders := range w.Ranges {
		for _, id := range holders {
			if len(holders) != 3 || w.Node(fmt.Sprint(id)).Membership != "active" {
				return fmt.Errorf("range %d is on %v, and the nodes are %+v", i, holders, w.Nodes)
			}
		}
	}
	return nil
}
