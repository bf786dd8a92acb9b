package cockroach

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

const (
	// The CLI waits for ever for a cluster without quorum, so each command has a limit.
	askTimeout    = 5 * time.Second
	changeTimeout = time.Minute
	// drainTimeout is a little above what `node drain` allows itself.
	drainTimeout = 11 * time.Minute
)

// cli runs commands beside one node, and against that node.
type cli struct {
	*flavor
	c  *model.Cluster
	in *model.InstanceInfo
}

// run returns standard output, also of a command that failed. what is the subcommand.
func (k cli) run(ctx context.Context, timeout time.Duration, what string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("it gave no answer in "+timeout.String()))
	defer cancel()
	args = slices.Concat([]string{k.program(k.c)}, strings.Fields(what), args, []string{"--host=" + layout.Endpoint(k.in, k.portFor(what))})
	if k.TLS == nil {
		args = append(args, "--insecure")
	} else {
		args = append([]string{"sh", "-c", certsScript(k.c), "sh"}, args...)
	}
	out, err := k.c.Exec(ctx, k.in, model.Exec{Args: args})
	if err != nil {
		return "", fmt.Errorf("cannot run cockroach %s on %s: %w", what, k.in.Name, err)
	}
	if err := command.Failure("cockroach "+what+" on "+k.in.Name, out); err != nil {
		if strings.Contains(string(out.Stderr), throttled) {
			err = fmt.Errorf("the cluster is throttled until it has a valid license key and sends any telemetry that the key requires. %s: %w", installLicense, err)
		}
		return string(out.Stdout), &failure{err, string(out.Stderr)}
	}
	return string(out.Stdout), nil
}

// failure is a command that ran, and exited with an error.
type failure struct {
	error
	stderr string
}

func said(err error, phrase string) bool {
	var f *failure
	return errors.As(err, &f) && strings.Contains(f.stderr, phrase)
}

// tooOld reports whether the command failed because this version lacks one of its flags.
func tooOld(err error) bool { return said(err, "unknown flag") }

func unreadable(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot use the answer of cockroach %s: %w", what, err)
}

func (k cli) sql(ctx context.Context, timeout time.Duration, query string) (string, error) {
	out, err := k.run(ctx, timeout, "sql", "--format=csv", "--execute="+query)
	if said(err, "allow_unsafe_internals") {
		// Recent versions keep crdb_internal behind this switch.
		out, err = k.run(ctx, timeout, "sql", "--format=csv", "--execute=SET allow_unsafe_internals = true", "--execute="+query)
		out = strings.TrimPrefix(out, "SET\n")
	}
	return out, err
}

// identity asks the node who it is.
func (k cli) identity(ctx context.Context) (cluster, node string, err error) {
	out, err := k.sql(ctx, askTimeout, "SELECT crdb_internal.cluster_id() AS cluster_id, crdb_internal.node_id() AS node_id")
	if err != nil {
		return "", "", err
	}
	rows, err := parseTable(out, "cluster_id", "node_id")
	if err == nil && len(rows) != 1 {
		err = errors.New("it is not one row")
	}
	if err != nil {
		return "", "", unreadable("sql", err)
	}
	return rows[0][0], rows[0][1], nil
}

func (k cli) status(ctx context.Context) ([]*entry, error) {
	out, err := k.run(ctx, askTimeout, "node status", "--decommission", "--format=csv", "--timeout="+askTimeout.String())
	if err != nil {
		return nil, err
	}
	entries, err := parseStatus(out)
	return entries, unreadable("node status", err)
}

func (k cli) replicationFactor(ctx context.Context) (zone string, factor int, err error) {
	out, err := k.sql(ctx, changeTimeout, "SHOW ALL ZONE CONFIGURATIONS")
	if err != nil {
		return "", 0, err
	}
	zone, factor, err = parseFactor(out)
	return zone, factor, unreadable("sql", err)
}

// decommission marks the node, and returns how many replicas it has. At 0 the same call removes it
// for good, so it must never serve as a poll.
func (k cli) decommission(ctx context.Context, id string, flags ...string) (int64, error) {
	timeout := changeTimeout
	if !slices.Contains(flags, "--dry-run") {
		timeout = drainTimeout // at 0 it also drains the node
	}
	out, err := k.run(ctx, timeout, "node decommission", append([]string{id, "--wait=none", "--format=csv"}, flags...)...)
	if err != nil {
		return 0, err
	}
	left, err := parseReplicas(out, id)
	return left, unreadable("node decommission", err)
}

// replicas counts the node's replicas in range metadata, and changes nothing.
func (k cli) replicas(ctx context.Context, id string) (int64, error) {
	left, err := k.decommission(ctx, id, "--dry-run", "--checks=skip")
	if !tooOld(err) {
		return left, err
	}
	// id is a number: parseStatus admits no other.
	out, err := k.sql(ctx, changeTimeout, "SELECT "+id+" AS id, count(*) AS replicas"+
		" FROM crdb_internal.ranges_no_leases AS r, crdb_internal.kv_store_status AS s"+
		" WHERE s.node_id = "+id+" AND s.store_id = ANY (r.replicas)")
	if err != nil {
		return 0, err
	}
	left, err = parseReplicas(out, id)
	return left, unreadable("sql", err)
}

// blockage returns why the cluster could not place the nodes' replicas, where it can tell.
func (k cli) blockage(ctx context.Context, ids []string) (string, error) {
	_, err := k.run(ctx, changeTimeout, "node decommission", append(ids, "--wait=none", "--dry-run", "--format=csv")...)
	var f *failure
	if errors.As(err, &f) {
		for line := range strings.Lines(f.stderr) {
			if strings.Contains(line, "replicas blocked with error") {
				return strings.TrimSpace(line), nil
			}
		}
	}
	if tooOld(err) {
		return "", nil
	}
	return "", err
}

// drain moves clients and leases off the node that the CLI talks to.
func (k cli) drain(ctx context.Context, flags ...string) error {
	_, err := k.run(ctx, drainTimeout, "node drain", append([]string{"--self"}, flags...)...)
	if said(err, "unknown flag: --self") {
		_, err = k.run(ctx, drainTimeout, "node drain", flags...)
	}
	return err
}
