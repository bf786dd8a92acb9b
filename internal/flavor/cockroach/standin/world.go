package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	rangeCount = 12
	// movePace is the time that one replica takes to move.
	movePace = 25 * time.Millisecond
	// speed is how much faster than the wall clock a node ages.
	speed = 100
)

type world struct {
	// Version is the year and release, as in 231 for 23.1.
	Version int
	// Factor is num_replicas of the default zone.
	Factor int
	// Stall stops replicas from moving. Blocked has the checks before a decommission fail with it.
	Stall   bool
	Blocked string
	// Hide is a metric that nodes leave out.
	Hide string
	// License is the seconds until the license expires, or 0 without one. Throttled refuses all SQL, as
	// a cluster does that is past its grace period and has 5 transactions open.
	License   int
	Throttled bool

	Cluster string
	Inits   int
	Nodes   []*node
	// Ranges holds the IDs of the nodes with a replica of each range.
	Ranges [][]int
	Moved  time.Time
}

// node is a process that has started. It has no ID until it has joined.
type node struct {
	ID int
	// Address takes RPC. SQLAddress is the same without --sql-addr.
	Address, SQLAddress string
	Store               string
	Secure              bool
	Membership          string
	Draining, Shutdown  bool
	// Drains counts the drains that a client has asked for.
	Drains  int
	Started time.Time
}

// update runs change on the world under a lock, and keeps the result even if it fails.
func update(change func(*world) error) error {
	program, err := exec.LookPath(os.Args[0])
	if err != nil {
		return err
	}
	path := filepath.Join(filepath.Dir(program), "world.json")
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	w := &world{Version: 253, Factor: 3}
	if data, err := os.ReadFile(path); err == nil {
		if err := json.Unmarshal(data, w); err != nil {
			return err
		}
	}
	for ; time.Since(w.Moved) > movePace; w.Moved = w.Moved.Add(movePace) {
		if w.Stall || !w.moveOne() {
			w.Moved = time.Now()
			break
		}
	}
	failure := change(w)
	data, err := json.Marshal(w)
	return errors.Join(failure, err, os.WriteFile(path+".new", data, 0o600), os.Rename(path+".new", path))
}

// runs reports whether a process holds the lock of the node's store.
func (n *node) runs() bool {
	lock, err := os.Open(filepath.Join(n.Store, "LOCK"))
	if err != nil {
		return false
	}
	defer lock.Close()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

func (n *node) live() bool { return n.ID != 0 && n.Membership != "decommissioned" && n.runs() }

func (w *world) find(match func(*node) bool) *node {
	for _, n := range slices.Backward(w.Nodes) {
		if match(n) {
			return n
		}
	}
	return nil
}

func (w *world) byID(id int) *node { return w.find(func(n *node) bool { return n.ID == id }) }

func (w *world) at(address string) *node {
	return w.find(func(n *node) bool { return n.Address == address && n.runs() })
}

func (w *world) atSQL(address string) *node {
	return w.find(func(n *node) bool { return n.SQLAddress == address && n.runs() })
}

func (w *world) admit(n *node) {
	for _, other := range w.Nodes {
		n.ID = max(n.ID, other.ID)
	}
	n.ID, n.Membership = n.ID+1, "active"
}

func (w *world) replicas(n *node) (count int) {
	for _, holders := range w.Ranges {
		if slices.Contains(holders, n.ID) {
			count++
		}
	}
	return count
}

func (w *world) liveHolders(holders []int) []int {
	return slices.DeleteFunc(slices.Clone(holders), func(id int) bool { return !w.byID(id).live() })
}

func (w *world) available(holders []int) bool { return 2*len(w.liveHolders(holders)) > len(holders) }

// moveOne adds, moves or balances one replica. A dead node keeps its own until it is decommissioning.
func (w *world) moveOne() bool {
	for i, holders := range w.Ranges {
		var taker *node
		for _, n := range w.Nodes {
			if n.Membership == "active" && n.live() && !slices.Contains(holders, n.ID) && (taker == nil || w.replicas(n) < w.replicas(taker)) {
				taker = n
			}
		}
		if taker == nil || !w.available(holders) {
			continue
		}
		if len(holders) < w.Factor {
			w.Ranges[i] = append(holders, taker.ID)
			return true
		}
		for j, id := range holders {
			if giver := w.byID(id); giver.Membership != "active" || giver.live() && w.replicas(giver) > w.replicas(taker)+1 {
				holders[j] = taker.ID
				return true
			}
		}
	}
	return false
}
