package valkey

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// sharedSettings are those that clients notice, and that have no reason to differ between nodes.
func sharedSettings() []string {
	return []string{
		"maxmemory", "maxmemory-policy", "maxclients", "timeout", "notify-keyspace-events", "proto-max-bulk-len", "client-query-buffer-limit",
		"busy-reply-threshold", "save", "appendfsync", "min-replicas-max-lag", "cluster-node-timeout", "cluster-require-full-coverage",
		"cluster-allow-reads-when-down",
	}
}

// equip gives a newcomer what the members got at run time and replication does not carry: accounts
// and settings. It fails if the newcomer lacks a module.
func (f *flavor) equip(ctx context.Context, c *model.Cluster, s *survey, n *node) error {
	members := s.where(func(m *node) bool { return m != n && m.table != nil && m.in.Phase == model.Serving })
	if len(members) == 0 {
		return nil
	}
	// Where the configuration has changed since a member started, a difference is what the user wants.
	edited := int64(0)
	for _, file := range []string{n.info["config_file"], n.settings["aclfile"]} {
		if file != "" {
			_, at, _ := readFiles(ctx, c, n.in, file) // one that cannot be read is part of an image, and so of the revision
			edited = max(edited, at)
		}
	}
	alike := !slices.ContainsFunc(members, func(m *node) bool { return m.in.Revision != n.in.Revision || m.info.startedAt() < edited-1 })
	var rules []string
	for _, m := range members {
		more, err := m.listAccounts(ctx)
		if err != nil {
			return err
		}
		rules = append(rules, more...)
	}
	if err := f.addAccounts(ctx, c, n, rules, alike); err != nil || !alike {
		return err
	}
	if missing := slices.DeleteFunc(members[0].modules(ctx), func(name string) bool { return slices.Contains(n.modules(ctx), name) }); len(missing) > 0 {
		return fmt.Errorf("%s has the module %s, and %s does not: load it with `loadmodule` in the spec", members[0].in.Name, missing[0], n.in.Name)
	}
	return f.copySettings(ctx, c, n, members)
}

// copySettings gives n each shared setting that the members agree on.
func (f *flavor) copySettings(ctx context.Context, c *model.Cluster, n *node, members []*node) error {
	for _, name := range sharedSettings() {
		value, known := members[0].settings[name]
		disputed := slices.ContainsFunc(members, func(m *node) bool { return m.settings[name] != value })
		if own, has := n.settings[name]; !known || !has || disputed || own == value {
			continue
		}
		if err := n.configure(ctx, name, value); err != nil {
			return err
		}
		f.warn(c, "%s got `%s %s` from the running nodes. Put it in the spec, or a restart will undo it", n.in.Name, name, quoteWords(name, value))
	}
	return nil
}

// modules returns nothing for a server that does not say.
func (n *node) modules(ctx context.Context) (names []string) {
	list, _ := n.conn.ask(ctx, commandTimeout, []string{"MODULE", "LIST"})[0].ToArray()
	for _, module := range list {
		fields, _ := module.AsMap()
		names = append(names, textOf(fields["name"]))
	}
	return names
}

// listAccounts returns a line of rules for each account, with the hashes of its passwords.
func (n *node) listAccounts(ctx context.Context) ([]string, error) {
	if n.accounts == nil {
		return nil, nil // it takes no ACL command
	}
	command := []string{"ACL", "LIST"}
	lines, err := n.conn.ask(ctx, commandTimeout, command)[0].AsStrSlice()
	if err != nil {
		return nil, n.conn.failed(command, err)
	}
	return lines, nil
}

func accountName(rules string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(rules, "user "), " ")
	return name
}

// addAccounts makes each account that the node lacks, by the first line that describes it. With
// overwrite it also changes those that it has, but never the one that ebb uses.
func (f *flavor) addAccounts(ctx context.Context, c *model.Cluster, n *node, lines []string, overwrite bool) error {
	own, err := n.listAccounts(ctx)
	if err != nil || own == nil {
		return err
	}
	seen := map[string]bool{"": true, f.user(): true}
	for _, line := range lines {
		name := accountName(line)
		done := seen[name] || slices.Contains(own, line) || !overwrite && slices.Contains(n.accounts, name)
		if seen[name] = true; done {
			continue
		}
		if err := n.conn.batch(ctx, append([]string{"ACL", "SETUSER", name, "reset"}, strings.Fields(line)[2:]...)); err != nil {
			return fmt.Errorf("cannot give %s the account %q: %w", n.in.Name, name, err)
		}
		f.warn(c, "the account %q is not in the configuration as the nodes have it. ebb carries it over, but a crash loses it: declare it with `user`, or in an aclfile", name)
	}
	return nil
}

// undeclaredAccounts returns the rules of the accounts that a restart would lose. It returns none if a
// file has been edited since the server started, which may have been to remove one.
func (f *flavor) undeclaredAccounts(ctx context.Context, c *model.Cluster, n *node, next launch) ([]string, error) {
	lines, err := n.listAccounts(ctx)
	lines = slices.DeleteFunc(lines, func(line string) bool {
		name := accountName(line)
		return name == defaultUser || name == f.user() || slices.Contains(next.accounts, name)
	})
	if next.certain && next.edited <= n.info.startedAt()+1 {
		return lines, err
	}
	for _, line := range lines {
		f.warn(c, "the account %q is not in the configuration that ebb can read, so it may be gone after the restart", accountName(line))
	}
	return nil, err
}

// libraries maps the name of each function library to its code.
func (n *node) libraries(ctx context.Context) (map[string]string, error) {
	if n.info.number("number_of_libraries") == 0 {
		return nil, nil
	}
	command := []string{"FUNCTION", "LIST", "WITHCODE"}
	list, err := n.conn.ask(ctx, commandTimeout, command)[0].ToArray()
	if err != nil {
		return nil, n.conn.failed(command, err)
	}
	code := map[string]string{}
	for _, library := range list {
		fields, err := library.AsMap()
		if err != nil {
			return nil, n.conn.failed(command, err)
		}
		code[textOf(fields["library_name"])] = textOf(fields["library_code"])
	}
	return code, nil
}

// copyFunctions gives each taker the giver's libraries before its keys. A taker that serves already
// keeps its own version of one. Replicas get them from their primary.
func copyFunctions(ctx context.Context, moves []move) error {
	wanted, err := moves[0].from.libraries(ctx)
	if err != nil || len(wanted) == 0 {
		return err
	}
	for _, m := range moves {
		own, err := m.to.libraries(ctx)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			if code, has := own[name]; code == wanted[name] || has && m.to.owns() {
				continue
			}
			if err := m.to.conn.batch(ctx, []string{"FUNCTION", "LOAD", "REPLACE", wanted[name]}); err != nil {
				return fmt.Errorf("cannot copy the library %q: %w", name, err)
			}
		}
	}
	return nil
}
