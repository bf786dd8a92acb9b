package valkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"example.com/ebb/internal/core/model"
)

// start is a node that is about to be started again.
type start struct {
	// folder is as the server will see it.
	folder
	launch launch
	// held is nil unless it was stopped by plan.
	held    *note
	crashed bool
	// has is nil if its files cannot be seen, as in a container that does not run.
	has *contents
}

// PrepareStart sees to it that the server finds its newest data, and keeps a primary that would return
// with less from being copied by its replicas.
func (f *flavor) PrepareStart(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	held, err := noteOf(s.InstanceInfo)
	if err != nil {
		return err
	}
	st := &start{folder: folder{defaultStorage(), c, s.InstanceInfo, ""}, launch: readLaunch(ctx, c, s), held: held, crashed: s.Revive}
	if held != nil {
		st.storage, st.token = held.Storage, held.Run
	}
	st.storage = st.launch.storage(st.storage)
	// Elsewhere it is the start that brings up the container or the machine.
	if s.Spec.RunsUnits && st.launch.image == "" {
		if err := f.arrangeFiles(ctx, st); err != nil && !errors.Is(err, errNoFiles) {
			return err
		}
	}
	// Once a crashed node has a log again, nothing shows that it has lost the one that it had.
	if err := f.judgeStart(ctx, st); err != nil || !st.crashed || !st.needsNewLog() {
		return err
	}
	return st.do(ctx, "convert", st.newLogName())
}

// judgeStart returns nil once the start can do no harm.
func (f *flavor) judgeStart(ctx context.Context, st *start) error {
	c, obstacle := st.c, st.obstacle()
	switch {
	case c.ID == "" || st.in.Member == "": // it is being adopted, and only its files can be judged
		if obstacle != "" && st.has != nil && st.has.isNode {
			return model.Refusef("%s", obstacle)
		}
		return nil
	case obstacle == "" && st.complete() && (!st.crashed || f.Replicas == 0):
		return nil
	}
	return f.workAmongDoubts(ctx, c, func(s *survey) (*step, error) {
		n := s.of(st.in)
		if n.up {
			return nil, nil
		}
		if next := s.confirmTakeover(); next != nil {
			return next, nil
		}
		if obstacle == "" && st.complete() && !st.missesWrites(ctx, s, n) {
			return nil, nil
		}
		if next := f.handOverFirst(ctx, s, n, st); next != nil {
			return next, nil
		}
		// A node that copies its data from another needs only to know who it is.
		if obstacle != "" && (!s.servedWithout(n) || st.has != nil && !st.has.isNode) {
			return nil, model.Refusef("%s", obstacle)
		}
		return nil, nil
	})
}

// arrangeFiles puts the kept files back if they are needed, gives a server that is to load a log one
// that has the data, after a planned stop copies the files as they are then, and fits the node table to the server.
func (f *flavor) arrangeFiles(ctx context.Context, st *start) (err error) {
	step := func(d folder, verb, argument string) {
		if err = d.do(ctx, verb, argument); err == nil {
			st.has, err = st.inspect(ctx)
		}
	}
	old := st.folder
	if st.held != nil {
		old.storage = st.held.Storage
	}
	if st.has, err = old.inspect(ctx); err != nil {
		return err
	}
	vanished := st.has.kept == keptLinked && (!st.has.isNode || !st.has.loadable(old.storage))
	if vanished || strings.HasPrefix(st.has.kept, keptNeeded) {
		if step(old, "restore", keptCopied); err == nil {
			f.warn(st.c, "%s starts from the files that were kept before its stop. Any that it wrote since are in %s/ebb-set-aside", st.in.Name, old.Dir)
		}
	} else if old.storage != st.storage {
		st.has, err = st.inspect(ctx)
	}
	if err == nil && !st.crashed && st.needsNewLog() {
		step(st.folder, "convert", st.newLogName())
	}
	if err == nil && st.has.kept == keptLinked && st.obstacle() == "" {
		step(old, "copy", "")
	}
	if err == nil && st.has.isNode {
		err = st.fitNodeTable(ctx)
	}
	return err
}

func (st *start) needsNewLog() bool {
	return st.has != nil && st.has.isNode && st.Logs && st.logIsStale()
}

func (st *start) newLogName() string { return quote(st.LogName + ".1.base.rdb") }

// logIsStale reports whether the snapshot has all that the log has, and maybe more.
func (st *start) logIsStale() bool {
	switch has := st.has; {
	case has.snapshotAt == 0 || has.logAt == 0:
		return has.snapshotAt > 0 && has.other == ""
	case st.held != nil:
		return !st.held.Logs && has.kept == keptLinked && !has.logIsNewer
	default:
		return !st.crashed && st.launch.certain && has.snapshotAt > has.logAt
	}
}

// obstacle says why the server would not load the newest data that the node has, or nothing.
func (st *start) obstacle() string {
	const undo = "start it with the settings that it had, or replace it"
	held, has := st.held, st.has
	if held != nil {
		if reason := cmp.Or(held.Storage.renamed(st.storage), tooFewDatabases(held.Databases, st.launch)); reason != "" {
			return reason
		}
	}
	switch fresh := held != nil && has != nil && has.kept == keptLinked && held.Keys > 0; {
	case has == nil && held != nil && (st.Logs && !held.Logs || !st.Logs && !held.Saves):
		return "appendonly has changed since it stopped, so it would ignore the file that has its data: " + undo
	case fresh && (st.Logs && held.Logs && has.logSize < held.LogSize && !has.logRewritten || !st.Logs && held.Saves && has.snapshotAt < held.At):
		return fmt.Sprintf("its files in %s have less than when it stopped with %s: put the right ones back", st.Dir, model.Count(int(held.Keys), "key"))
	case has == nil || !st.launch.certain:
		return ""
	case !has.isNode:
		return fmt.Sprintf("%s in %s is missing or is another node's, so it would start as a new, empty node: put its files back, or if they are lost: %s",
			st.NodeTable, st.Dir, st.giveUp())
	case !st.Logs && has.logAt > 0 && has.snapshotAt == 0:
		return fmt.Sprintf("its data is in %s, which it would ignore with appendonly off, and it has no snapshot: turn appendonly on", st.LogDir)
	case !st.Logs && has.logIsNewer:
		return fmt.Sprintf("its newest data is in %s, which it would ignore with appendonly off: turn that on. "+
			"To start from its older snapshot, and lose what was written since, move the folder away", st.LogDir)
	case !has.loadable(st.storage) && has.other != "":
		return fmt.Sprintf("it would start empty and ignore %s in %s: %s", has.other, st.Dir, undo)
	}
	return ""
}

func (st *start) giveUp() string {
	if st.c.Spec.SizeStep > 1 {
		return "ebb replace " + st.in.Path()
	}
	if st.c.Spec.HasSnapshots {
		return "ebb recover " + string(st.c.Group)
	}
	return "ebb remove " + st.in.Path() + " --force"
}

// complete reports whether the node will have every write that it acknowledged. A log survives the end
// of the process, and may lack its last second after the end of the machine.
func (st *start) complete() bool {
	switch {
	case st.has != nil && !st.has.loadable(st.storage):
		return false
	case st.held != nil && !st.crashed:
		return true
	}
	return st.Logs && (st.has == nil || st.has.bootedAt < st.has.logAt)
}
