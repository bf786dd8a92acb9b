package valkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Verify demands that the node has loaded the files that it left. Counting keys cannot show that,
// since clients write and delete until the stop and from the start on.
func (f *flavor) Verify(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	held, err := noteOf(in)
	if held == nil {
		return err
	}
	s, err := f.surveyOne(ctx, c, in)
	if err != nil {
		return err
	}
	defer s.close()
	n := s.nodes[0]
	if !n.up && !n.replaced || n.loading() {
		return model.Pendingf("%s", s.fault(n))
	}
	old := folder{held.Storage, c, in, held.Run}
	if n.info["run_id"] == held.Run { // the restart was taken back
		if err := n.stopLogging(ctx, held); err != nil {
			return err
		}
		return n.release(ctx, old, held)
	}
	has := &contents{}
	if held.Kept {
		if has, err = old.inspect(ctx); errors.Is(err, errNoFiles) {
			has = &contents{}
		} else if err != nil {
			return err
		}
	}
	loss, err := n.loss(ctx, old, held, has.kept)
	switch {
	case err != nil:
		return err
	case loss != "":
		return n.refuseLoss(ctx, old, has.kept, loss)
	case n.follows != "" && !slices.ContainsFunc(c.Members, func(m *model.InstanceInfo) bool { return m.Member == n.follows }):
		if err := f.workAlone(ctx, c, func(s *survey) (*step, error) { return s.succeedStray(n.follows), nil }); err != nil {
			return err
		}
	}
	if has.kept == "" {
		return nil
	}
	accounts, err := old.run(ctx, "accounts", "")
	if err == nil {
		err = f.addAccounts(ctx, c, n, strings.Split(accounts, "\n"), false)
	}
	if err != nil {
		return err
	}
	held.Storage.Logs = n.info["aof_enabled"] == "1"
	return n.release(ctx, old, held)
}

// loss says what the node has come back without, or nothing. kept is the state of the kept files.
func (n *node) loss(ctx context.Context, old folder, held *note, kept string) (string, error) {
	keys, _ := n.info.keys()
	counts := fmt.Sprintf("it had %s, and has %d", model.Count(int(held.Keys), "key"), keys)
	run, limit := n.info["run_id"], n.info.number("maxmemory")
	switch {
	case n.replaced:
		return n.trouble, nil
	case n.follows != "" && n.linked() && (!held.Primary || held.mostly(keys)):
		return "", nil
	case n.follows != "" && n.linked():
		return counts + ", as the replica of a node that took over with less", nil
	case kept == keptNeeded+run || kept == keptRestored+run: // what clients have written since makes up for nothing
		return counts, nil
	case n.info.number("unexpected_error_replies") > 0 && n.follows == "":
		return counts + ", and commands of its log failed when it was loaded", nil
	case n.info.number("evicted_keys") > 0 && limit > 0 && limit < held.Memory && (held.MaxMemory == 0 || limit < held.MaxMemory):
		return counts + ", because its maxmemory is lower", nil
	}
	loaded, err := n.loadedAll(ctx, old, held, kept)
	switch {
	case err != nil || loaded:
		return "", err
	case n.follows != "":
		return "", model.Pendingf("it has yet to copy the data of its primary")
	}
	return counts, nil
}

// loadedAll reports whether the server has started from the files of its stop. It goes by the number
// of keys only where those cannot be seen, or have been written anew since.
func (n *node) loadedAll(ctx context.Context, old folder, held *note, kept string) (bool, error) {
	d := old
	d.storage = n.storage(old.storage)
	keys, _ := n.info.keys()
	switch {
	case held.Keys == 0:
		return true, nil
	case strings.HasPrefix(kept, keptNeeded):
		return false, nil // it was started again, but not from the kept files
	case d.Logs && kept != "":
		answer, err := d.run(ctx, "continues", "")
		if err != nil || answer != "" || n.info.number("aof_rewrites") == 0 && kept != keptLinked {
			return answer != "", err
		}
	case kept != "" && n.info.number("rdb_saves") == 0:
		has, err := d.inspect(ctx)
		if err != nil || kept != keptCopied || !has.snapshotRewritten { // or a run in between has saved what it had
			return err == nil && has.snapshotAt >= held.At && has.snapshotAt <= n.info.startedAt()+1, err
		}
	}
	if d.Logs {
		return held.mostly(keys + n.info.number("evicted_keys")), nil
	}
	return held.mostly(n.info.number("rdb_last_load_keys_loaded")), nil
}

// mostly reports whether so many keys are at least half of those that could not expire.
func (held *note) mostly(keys int64) bool { return 2*keys >= held.Keys-held.Expiring }

// refuseLoss marks the kept files as needed, so that the next start gets them back. A container's
// files can be reached only while it runs, so one that has been started again gets them now.
func (n *node) refuseLoss(ctx context.Context, old folder, kept, loss string) error {
	run := n.info["run_id"]
	switch {
	case kept == "":
		return model.Refusef("%s", loss)
	case strings.HasPrefix(kept, keptNeeded) && kept != keptNeeded+run:
		if err := n.conn.batch(ctx, []string{"CONFIG", "SET", "save", "", "appendonly", "no"}); err != nil {
			return err
		}
		if err := old.do(ctx, "restore", keptRestored+run); err != nil {
			return err
		}
		fallthrough
	case kept == keptRestored+run:
		_ = n.conn.batch(ctx, []string{"SHUTDOWN", "NOSAVE", "NOW"}) // it hangs up in place of an answer
		return model.Pendingf("it starts again from the files that it had")
	}
	if err := old.do(ctx, "mark", keptNeeded+run); err != nil {
		return err
	}
	return model.Refusef("%s. Its files are kept in %s, and its next start gets them back", loss, old.keptPath())
}

// release deletes the kept files, and those that the server no longer writes: a later start would
// take them for current.
func (n *node) release(ctx context.Context, d folder, held *note) error {
	if !held.Kept {
		return nil
	}
	stale := ""
	if !held.Storage.Logs {
		stale = "log"
		if points, known := n.settings["save"]; known && points == "" {
			stale += " snapshot"
		}
	}
	return d.do(ctx, "release", stale)
}
