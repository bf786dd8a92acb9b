package valkey

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/core/model"
)

// note is what a node held before a planned stop.
type note struct {
	// Run is the server's run_id, which also names its kept files. At is the Unix time on its machine.
	Run    string `json:"run"`
	At     int64  `json:"at"`
	Server string `json:"server"`
	// Storage is as the node had it before the checkpoint.
	Storage storage `json:"storage"`
	// Logs and Saves say that its log, and its snapshot, will have all of its data when it stops.
	Logs    bool  `json:"logs,omitempty"`
	Saves   bool  `json:"saves,omitempty"`
	LogSize int64 `json:"logSize,omitempty"`
	// Kept says that its files are kept.
	Kept    bool `json:"kept,omitempty"`
	Primary bool `json:"primary,omitempty"`
	// Follows is the ID of its primary.
	Follows string `json:"follows,omitempty"`
	// Databases is the number of databases that its keys need.
	Databases int64 `json:"databases,omitempty"`
	// Keys counts all keys, and Expiring those with a time to live.
	Keys      int64 `json:"keys"`
	Expiring  int64 `json:"expiring,omitempty"`
	Memory    int64 `json:"memory"`
	MaxMemory int64 `json:"maxMemory,omitempty"`
}

// noteOf returns nil if the instance has no note.
func noteOf(in *model.InstanceInfo) (n *note, err error) {
	if len(in.Checkpoint) == 0 {
		return nil, nil
	}
	if err := json.Unmarshal(in.Checkpoint, &n); err != nil {
		return nil, model.Refusef("cannot read the note of its data: %v", err)
	}
	return n, nil
}

// Checkpoint has the server write its data in the form that its next start loads, and in the form
// that a rollback would. It then keeps those files.
func (f *flavor) Checkpoint(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, next *model.Launch) (json.RawMessage, error) {
	s, n, err := f.visit(ctx, c, in)
	if err != nil {
		return nil, cmp.Or(f.lostByStop(ctx, c, next), err)
	}
	defer s.close()
	if n.loading() {
		return nil, errors.New(s.fault(n))
	}
	l := readLaunch(ctx, c, next)
	live := n.storage(l.storage(defaultStorage()))
	for _, reason := range []string{n.unfit(live, l), n.unreadable(ctx, c, l)} {
		if reason != "" {
			return nil, model.Refusef("%s", reason)
		}
	}
	willLog := l.storage(live).Logs
	held := note{
		Run: n.info["run_id"], At: n.info.now(), Server: n.info.version().tag(), Storage: live, Primary: n.owns(), Follows: n.follows,
		// Where ebb cannot tell what the next start loads, both must do. So must they after a stop,
		// which may outlast this revision.
		Logs:  live.Logs || willLog || !l.certain && n.settings != nil,
		Saves: !live.Logs || !willLog || n.settings != nil && (!l.certain || in.Reason == model.ForStop),
	}
	if err = n.persist(ctx, &held); err == nil {
		err = f.keep(ctx, folder{live, c, in, held.Run}, n, l, &held)
	}
	if err != nil {
		return nil, errors.Join(err, n.stopLogging(context.WithoutCancel(ctx), &held))
	}
	return json.Marshal(held)
}

// lostByStop refuses the stop of a node that works, that ebb cannot get in to, and that saves nothing by itself.
func (f *flavor) lostByStop(ctx context.Context, c *model.Cluster, next *model.Launch) error {
	l := readLaunch(ctx, c, next)
	if points, given := l.values["save"]; l.storage(defaultStorage()).Logs || !given || strings.Trim(points, `"' `) != "" {
		return nil
	}
	s, err := f.surveyOne(ctx, c, next.InstanceInfo)
	if err == nil {
		defer s.close()
		if err = s.nodes[0].doubt; !errors.Is(err, errLogin) && !errors.Is(err, errTLS) {
			return nil
		}
	}
	return model.Refusef("it keeps nothing on disk, and ebb cannot have it save (%v). Fix that, or end the server yourself with SHUTDOWN SAVE", err)
}

// storage returns where the running server keeps its data. It is as assumed if the server does not say.
func (n *node) storage(assumed storage) storage {
	st := assumed.with(n.settings)
	st.Logs = n.info["aof_enabled"] == "1"
	return st
}

// persist brings the node's files up to date, makes them stay so until it stops, and counts its keys.
func (n *node) persist(ctx context.Context, held *note) error {
	if held.Saves {
		if err := n.saveSnapshot(ctx); err != nil {
			return err
		}
	}
	if held.Logs && !held.Storage.Logs {
		if err := n.configure(ctx, "appendonly", "yes"); said(err, "") {
			return model.Refusef("with appendonly on it would ignore its snapshot, and ebb cannot turn that on while it runs (%v): leave it off, %s", err, orReplace)
		} else if err != nil {
			return err
		}
	}
	if held.Storage.Logs {
		if err := n.cleanLog(ctx); err != nil {
			return err
		}
	}
	now, err := n.awaitWriters(ctx)
	switch {
	case err != nil:
		return err
	case held.Logs && (now["aof_last_write_status"] != "ok" || !held.Storage.Logs && now["aof_last_bgrewrite_status"] != "ok"):
		return n.cannotWrite("append-only file")
	}
	held.Keys, held.Expiring = now.keys()
	held.Databases = now.databases()
	held.Memory, held.MaxMemory, held.LogSize = now.memory(), now.number("maxmemory"), now.number("aof_current_size")
	return nil
}

// saveSnapshot saves now, since a server that fails to do so at its stop is killed with all that it has.
func (n *node) saveSnapshot(ctx context.Context) error {
	now, err := n.writeAnew(ctx, "BGSAVE")
	switch {
	case err != nil:
		return err
	case now["rdb_last_bgsave_status"] != "ok":
		return n.cannotWrite("snapshot")
	case n.settings == nil:
		return nil // it takes no CONFIG, and saves at its stop if it has save points
	}
	return n.configure(ctx, "shutdown-on-sigterm", "save")
}

// cleanLog rewrites a log whose replay would fail for no fault of the next start, since Verify takes
// any such failure for lost data. An atomic import of slots is logged, and is refused on replay once
// those slots have several owners. A node that has met such a command no longer lists its import.
func (n *node) cleanLog(ctx context.Context) error {
	if !n.info.movesAtomically() {
		return nil
	}
	imports, err := listMigrations(ctx, n.conn, commandTimeout, "IMPORT")
	if err != nil || len(imports) == 0 && n.info.number("unexpected_error_replies") == 0 {
		return err
	}
	switch now, err := n.writeAnew(ctx, "BGREWRITEAOF"); {
	case said(err, "NOPERM") || errors.Is(err, errUnknownCommand):
		return nil // the log is whole, and most replay without a fault
	case err != nil:
		return err
	case now["aof_last_bgrewrite_status"] != "ok":
		return n.cannotWrite("append-only file")
	}
	return nil
}

// writeAnew has the server begin a file after any that it is writing now, and returns its INFO at the end.
func (n *node) writeAnew(ctx context.Context, command string) (info, error) {
	for {
		if _, err := n.awaitWriters(ctx); err != nil {
			return nil, err
		}
		if err := n.conn.batch(ctx, []string{command}); err == nil {
			return n.awaitWriters(ctx)
		} else if !said(err, "in progress", "child process is active") {
			return nil, err
		}
	}
}

func (n *node) cannotWrite(file string) error {
	return model.Refusef("it cannot write its %s, so a stop would lose data: see why with `ebb logs %s`, and make room or fix the permissions", file, n.in.Path())
}

// awaitWriters returns the node's INFO once it is writing no snapshot and rewriting no log.
func (n *node) awaitWriters(ctx context.Context) (info, error) {
	for {
		text, err := n.conn.ask(ctx, commandTimeout, []string{"INFO"})[0].ToString()
		if err != nil {
			return nil, n.conn.failed([]string{"INFO"}, err)
		}
		i := parseInfo(text)
		retrying := i["aof_last_bgrewrite_status"] != "ok"
		if i["rdb_bgsave_in_progress"] == "0" && i["aof_rewrite_in_progress"] == "0" && (i["aof_rewrite_scheduled"] == "0" || retrying) {
			return i, nil
		}
		if err := sleep.For(ctx, pace); err != nil {
			return nil, fmt.Errorf("%s is still writing its data to disk: %w", n.in.Name, err)
		}
	}
}

// stopLogging turns off a log that a checkpoint has turned on.
func (n *node) stopLogging(ctx context.Context, held *note) error {
	if !held.Logs || held.Storage.Logs || n.settings == nil {
		return nil
	}
	return n.configure(ctx, "appendonly", "no")
}

// keep links the node's files into a folder of their own, with the accounts that only its memory has.
func (f *flavor) keep(ctx context.Context, d folder, n *node, next launch, held *note) error {
	accounts, err := f.undeclaredAccounts(ctx, d.c, n, next)
	if err != nil {
		return err
	}
	_, err = d.run(ctx, "link", "", []byte(strings.Join(accounts, "\n"))...)
	if held.Kept = err == nil; held.Kept || ctx.Err() != nil {
		return err
	}
	// The server has written its files, and only the means to undo a bad start are missing.
	f.warn(d.c, "%s restarts with no second copy of its files, and without any account that was made at run time: %v", n.in.Name, err)
	return nil
}
