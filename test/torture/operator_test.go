//go:build real && linux

package torture

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

// move makes one command, two at once, or a fault.
func (r *rig) move() {
	if r.saved && chance(r.choices, 0.4) {
		r.snapshotMove()
		return
	}
	if r.auth && chance(r.choices, 0.3) {
		r.credentialMove()
		return
	}
	if r.supervised && chance(r.choices, 0.4) {
		r.hostMove()
		return
	}
	switch roll := r.choices.IntN(20); {
	case roll < 7:
		r.fault()
	case roll < 11:
		r.applyEdit()
	case roll < 12:
		var both sync.WaitGroup
		for _, args := range [][]string{r.command(), r.command()} {
			both.Go(func() { r.change(args...) })
		}
		both.Wait()
	case roll < 14:
		r.bookkeeping()
	default:
		r.order(r.command()...)
	}
}

// member returns an instance in service, or any if none is.
func (r *rig) member() api.Instance {
	if serving := r.serving(); len(serving) > 0 {
		return pick(r.targets, serving...)
	}
	return pick(r.targets, r.before...)
}

// command returns a changing command that needs no file.
func (r *rig) command() []string {
	member := group + "/" + r.member().Name
	switch roll := r.choices.IntN(20); {
	case roll < 6:
		return []string{"scale", group, fmt.Sprint(pick(r.targets, r.sizes()...))}
	case roll < 9 && !r.busy && r.db.Size > r.sizes()[0]:
		return []string{"remove", member}
	case roll < 12:
		return []string{"replace", pick(r.targets, member, member, member, group)}
	case roll < 16:
		return []string{"restart", pick(r.targets, member, group)}
	case roll < 18:
		return []string{pick(r.targets, "stop", "stop", "start"), pick(r.targets, member, group)}
	}
	return []string{pick(r.targets, "pause", "resume", "rollback"), group}
}

func (r *rig) applyEdit() {
	r.good.size = r.db.Size
	next, what := r.edit(r.choices, r.good)
	if chance(r.choices, 0.25) {
		next.size = pick(r.targets, r.sizes()...)
	}
	r.note("the user writes %s", what)
	r.writeSpec(next)
	args := pick(r.targets, []string{"apply"}, []string{"apply", "--resume"}, []string{"update", "db"})
	if args[0] == "apply" && chance(r.habits, 0.3) && r.plain(slices.Concat([]string{"plan", "--out", "reviewed"}, args[1:])...) == 0 {
		args = []string{"apply", "--plan", "reviewed"}
	}
	if r.order(args...) {
		r.durable = r.durable && next.persistence.survivesKill()
		if !next.broken && !next.movedData {
			r.good = next
		}
	}
	r.writeSpec(r.good) // so that fixing the spec, where a remedy says so, is done
}

// bookkeeping works on ebb's own records, or on what has left the cluster.
func (r *rig) bookkeeping() {
	switch roll := r.choices.IntN(10); {
	case roll < 5 && !r.controllers:
		r.backups++
		file := fmt.Sprint("backup-", r.backups)
		if r.plain("backup", file) != 0 {
			return
		}
		if r.change(r.command()...); chance(r.choices, 0.7) {
			r.awaitEnd()
		}
		r.plain("restore", file, "--replace")
	case roll < 7 && !r.busy:
		r.good.size = r.db.Size
		r.writeSpec(r.good)
		r.change("release", stack)
		r.user.Await("the release", func() bool { return !r.look() })
		if result, stored := r.change("adopt"); !stored {
			r.fail(noWayOut, "what was released cannot be adopted: %s", result.Stderr)
		}
	case roll < 9 && !r.busy && r.db.Size > r.sizes()[0] && r.replicas == 0:
		candidate := r.member()
		r.writer.giveUp(candidate)
		r.change("remove", group+"/"+candidate.Name, "--force")
		r.thinned = true
	default:
		r.plain("run", group+"/"+r.member().Name, "--timeout", "2s", "--", "true")
		var volumes api.Volumes
		if json.Unmarshal([]byte(r.user.Try("volumes", "-o", "json").Stdout), &volumes) == nil {
			if i := slices.IndexFunc(volumes.Volumes, func(v api.Volume) bool { return v.State == model.Retained }); i >= 0 {
				r.plain("volumes", "purge", volumes.Volumes[i].ID, "--yes", "--timeout", "5s")
			}
		}
	}
}

// plain runs a command that has no plan, and returns its exit code.
func (r *rig) plain(args ...string) int {
	result := r.user.Try(args...)
	r.note("$ ebb %s (exit %d)\n%s", strings.Join(args, " "), result.Code, result.Stderr)
	return result.Code
}
