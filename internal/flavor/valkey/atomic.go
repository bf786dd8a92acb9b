package valkey

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/sleep"
)

const (
	// atomicSlots bounds one migration, so that a long drain shows progress and a failure loses little work.
	atomicSlots = 4096
	// atomicWait is how long a call watches a migration for a failure to report.
	atomicWait = 15 * time.Second
)

// migration is an atomic move of slots, from a node or to it.
type migration struct{ name, state, message string }

func (e migration) running() bool {
	return e.state != "success" && e.state != "failed" && e.state != "cancelled"
}

// listMigrations returns those since the node's start whose operation is "EXPORT" or "IMPORT".
func listMigrations(ctx context.Context, c *conn, timeout time.Duration, operation string) ([]migration, error) {
	jobs, err := c.ask(ctx, timeout, []string{"CLUSTER", "GETSLOTMIGRATIONS"})[0].ToArray()
	if err != nil {
		return nil, err
	}
	var found []migration
	for _, job := range jobs {
		fields, err := job.AsMap()
		if err != nil {
			return nil, err
		}
		if textOf(fields["operation"]) == operation {
			found = append(found, migration{name: textOf(fields["name"]), state: textOf(fields["state"]), message: textOf(fields["message"])})
		}
	}
	return found, nil
}

// moveAtomically has one primary stream slots to others. The servers carry it through by
// themselves, or leave the slots where they were.
func moveAtomically(ctx context.Context, moves []move) error {
	from := moves[0].from
	words := []string{"MIGRATESLOTS"}
	for _, m := range moves {
		m.slots = m.slots[:min(len(m.slots), atomicSlots)]
		if m.from.data() > m.to.room() {
			sizes, err := from.measure(ctx, m.slots, everyKey)
			if err != nil {
				return err
			}
			if need := sizes.total(m.slots); need > m.to.room() {
				return m.overflow(need)
			}
		}
		words = slices.Concat(words, []string{"SLOTSRANGE"}, ranges(m.slots), []string{"NODE", m.to.id})
	}
	if err := from.conn.cluster(ctx, words...); err != nil {
		return err
	}
	for began := time.Now(); time.Since(began) < atomicWait; {
		if err := sleep.For(ctx, pace); err != nil {
			return err
		}
		exports, err := listMigrations(ctx, from.conn, probeTimeout, "EXPORT")
		if err != nil {
			return nil // it may be busy forking, and the next survey will tell
		}
		for _, e := range exports {
			if !e.running() && e.state != "success" && !slices.Contains(from.exports, e) {
				return fmt.Errorf("moving slots off %s has %s: %s", from.in.Name, e.state, e.message)
			}
		}
		if !slices.ContainsFunc(exports, migration.running) {
			break
		}
	}
	return nil
}
