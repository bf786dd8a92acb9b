package valkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

const orReplace = "or set `update: {strategy: replace}`, which moves the keys to new nodes"

// CheckUpdate refuses a revision with which the node would not find its data, or its cluster.
func (f *flavor) CheckUpdate(ctx context.Context, c *model.Cluster, now, next *model.Launch, inPlace bool) error {
	if err := access.SameMode(f.TLS, c); err != nil {
		return model.Refusef("%v", err)
	}
	s, err := f.surveyOne(ctx, c, now.InstanceInfo)
	if err != nil {
		return err
	}
	defer s.close()
	n, before, after := s.nodes[0], readLaunch(ctx, c, now), readLaunch(ctx, c, next)
	if errors.Is(n.doubt, errLogin) {
		return model.Refusef("%s. Have the running nodes accept the login of the new spec first, with ACL SETUSER", strings.TrimSuffix(n.doubt.Error(), "."))
	}
	reason := f.unreachable(after, next.InstanceInfo)
	if reason == "" {
		reason = n.unreadable(ctx, c, after)
	}
	if reason == "" {
		reason = n.revoked(before, after)
	}
	if reason == "" && inPlace {
		reason = n.unfitInPlace(ctx, c, before, after, next.InstanceInfo)
	}
	if reason == "" {
		reason = n.exceeds(after) // a replacement gets the same keys
	}
	if reason != "" {
		return model.Refusef("%s", reason)
	}
	return nil
}

// unreachable says why ebb or the cluster would not find a server with this launch, or nothing.
func (f *flavor) unreachable(l launch, in *model.InstanceInfo) string {
	if strings.EqualFold(l.values["cluster-enabled"], "no") {
		return "with `cluster-enabled no` it would be no part of its cluster: take that setting out"
	}
	if l.values["requirepass"] != "" && f.Auth == nil {
		return "with `requirepass` ebb could not log in: take that setting out, and give the password under `flavor.auth`"
	}
	client := "port"
	if f.TLS != nil {
		client = "tls-port"
	}
	for _, p := range []struct{ setting, port string }{{client, clientPort}, {"cluster-port", busPort}} {
		if given := l.values[p.setting]; l.certain && given != "0" && given != strconv.Itoa(in.Ports[p.port]) {
			return fmt.Sprintf("with `%s %s` it would not listen where ebb looks for it: take that setting out, and write `ports: {%s: %[2]s}`", p.setting, given, p.port)
		}
	}
	return ""
}

// revoked names an account that an update is meant to remove. ebb would hand it on, as it does
// accounts that were made at run time.
func (n *node) revoked(before, after launch) string {
	for _, name := range before.accounts {
		if name != defaultUser && after.certain && !slices.Contains(after.accounts, name) && slices.Contains(n.accounts, name) {
			return fmt.Sprintf("the new revision drops the account %q, which ebb would carry over from the running nodes: remove it from each first, with ACL DELUSER", name)
		}
	}
	return ""
}

// returnsToItsFiles reports whether a node that is down has its data where the next revision looks for it, and
// not where the present one does. That is so when a rollback undoes a revision that never found the data.
func (n *node) returnsToItsFiles(ctx context.Context, c *model.Cluster, now, next storage) bool {
	if n.up || n.doubt != nil || now == next {
		return false
	}
	there, err := folder{next, c, n.in, ""}.inspect(ctx)
	if err != nil || !there.isNode {
		return false
	}
	here, err := folder{now, c, n.in, ""}.inspect(ctx)
	if err != nil {
		return errors.Is(err, errNoFiles) // its folder is missing, since the other could be read
	}
	return !here.isNode || !here.loadable(now) && there.loadable(next)
}

func (n *node) unfitInPlace(ctx context.Context, c *model.Cluster, before, after launch, next *model.InstanceInfo) string {
	was := before.storage(defaultStorage())
	wanted := after.storage(was)
	if n.returnsToItsFiles(ctx, c, was, wanted) {
		was = wanted
	}
	if dir := wanted.Dir; before.certain && dir != "" && path.Clean(dir) != path.Clean(was.Dir) {
		return fmt.Sprintf("its data is in %s, and it would start empty in %s: keep `dir` and the volume as they are, %s", was.Dir, dir, orReplace)
	}
	if n.table != nil {
		return n.unfit(n.storage(was), after)
	}
	note, _ := noteOf(n.in)
	if note != nil {
		was = note.Storage
	}
	switch will := after.storage(was); {
	case n.in.Ports[clientPort] != next.Ports[clientPort] || n.in.Ports[busPort] != next.Ports[busPort]:
		return "it is not running, and nodes that get new ports together would not find each other again: start it first"
	case was.Logs && !will.Logs && (note == nil || !note.Saves):
		return "it is not running, and with appendonly off it would ignore the file that has its data: start it first, or replace it"
	case note != nil:
		return cmp.Or(was.renamed(will), tooSmall(note.Memory, note.MaxMemory, after), tooFewDatabases(note.Databases, after))
	default:
		return was.renamed(will)
	}
}

// unfit says why the running node would lose keys by a restart with this launch, or nothing.
func (n *node) unfit(live storage, next launch) string {
	return cmp.Or(live.renamed(next.storage(live)), n.exceeds(next))
}

// exceeds says which limit of a launch is too low for the node's keys, or nothing.
func (n *node) exceeds(next launch) string {
	return cmp.Or(tooSmall(n.info.memory(), n.info.number("maxmemory"), next), tooFewDatabases(n.info.databases(), next))
}

// tooFewDatabases says that a server would lack a database that has keys, or nothing. It would replay
// that one's log into another.
func tooFewDatabases(used int64, next launch) string {
	given, set := next.values["cluster-databases"]
	if used <= max(1, parseSize(given)) || !set && !next.certain {
		return ""
	}
	return fmt.Sprintf("it has keys in database %d, which would no longer exist: keep `cluster-databases` at %d or more, or empty that database first", used-1, used)
}

// renamed says which file a server would look for under another name, or nothing. None of these
// names can be changed while it runs.
func (st storage) renamed(next storage) string {
	for _, name := range []struct {
		setting, was, will string
		read               bool
	}{
		{"cluster-config-file", st.NodeTable, next.NodeTable, true},
		{"dbfilename", st.Snapshot, next.Snapshot, !next.Logs},
		{"appenddirname", st.LogDir, next.LogDir, next.Logs},
		{"appendfilename", st.LogName, next.LogName, next.Logs},
	} {
		if name.read && path.Clean(name.was) != path.Clean(name.will) {
			return fmt.Sprintf("its %s would change from %s to %s, so it would not find its data: keep the name, %s", name.setting, name.was, name.will, orReplace)
		}
	}
	return ""
}

// tooSmall says that a lowered maxmemory is below what a node uses, or nothing.
func tooSmall(used, limit int64, next launch) string {
	lowered := parseSize(next.values["maxmemory"])
	if lowered == 0 || limit != 0 && lowered >= limit || used <= lowered {
		return ""
	}
	return fmt.Sprintf("it uses %s, and with a maxmemory of %s it would evict keys or refuse writes: add shards first. "+
		"If it may evict, lower the limit on the running nodes first, with CONFIG SET maxmemory", mebibytes(used), mebibytes(lowered))
}
