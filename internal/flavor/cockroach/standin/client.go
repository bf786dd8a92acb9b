package main

import (
	"crypto/rand"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// client runs a command against the node at --host.
func (c call) client(w *world) error {
	host, overSQL := w.at(c.flags["host"]), c.is("sql") || c.is("node", "status")
	if overSQL {
		host = w.atSQL(c.flags["host"])
	}
	if host == nil {
		return errors.New("cannot dial server: connection refused")
	}
	if host.Secure == c.has("insecure") {
		return errors.New("the node and the client disagree on --insecure")
	}
	if root := filepath.Join(c.flags["certs-dir"], "client.root"); host.Secure {
		// The SQL driver of older versions has a check of its own, which cannot be turned off.
		if err := loadKey(root, !overSQL || w.Version >= 222); err != nil {
			return err
		}
	}
	switch {
	case c.is("init"):
		return w.initialize(host)
	case !host.live():
		return errors.New("node waiting for init, or removed")
	case c.is("node", "drain"):
		return c.drain(w, host)
	case c.flags["format"] != "csv":
		return errors.New("the stand-in prints only CSV")
	case !w.available(w.Ranges[0]) || host.Draining:
		return errors.New("server is not accepting clients")
	case overSQL && w.Throttled:
		return errors.New("no license installed. The maximum number of concurrently open transactions has been reached")
	case c.is("sql"):
		return c.sql(w, host)
	case c.is("node", "status"):
		return c.status(w)
	case c.is("node", "decommission"), c.is("node", "recommission"):
		return c.commission(w)
	}
	return errors.New("unknown command")
}

func (w *world) initialize(host *node) error {
	if host.ID != 0 {
		return errors.New("cluster has already been initialized")
	}
	w.Inits++
	w.Cluster = rand.Text()
	w.admit(host)
	w.Ranges = slices.Repeat([][]int{{host.ID}}, rangeCount)
	fmt.Println("Cluster successfully initialized")
	return nil
}

func printTable(rows ...[]string) error { return csv.NewWriter(os.Stdout).WriteAll(rows) }

func (c call) sql(w *world, host *node) error {
	query, allowed := strings.CutPrefix(c.flags["execute"], "SET allow_unsafe_internals = true;")
	switch {
	case allowed && w.Version < 254:
		return errors.New("unrecognized configuration parameter")
	case allowed:
		fmt.Println("SET")
	case w.Version >= 261 && strings.Contains(query, "crdb_internal"):
		return errors.New("access to crdb_internal and system is restricted\nHINT: set allow_unsafe_internals = true")
	}
	var id int
	switch _, err := fmt.Sscanf(query, "SELECT %d AS id, count(*) AS replicas FROM crdb_internal.ranges_no_leases", &id); {
	case err == nil:
		return printTable([]string{"id", "replicas"}, []string{strconv.Itoa(id), strconv.Itoa(w.replicas(&node{ID: id}))})
	case strings.Contains(query, "crdb_internal.cluster_id()"):
		return printTable([]string{"cluster_id", "node_id"}, []string{w.Cluster, strconv.Itoa(host.ID)})
	case query == "SHOW ALL ZONE CONFIGURATIONS;":
		zone := func(target string, factor int) []string {
			return []string{target, fmt.Sprintf("ALTER %s CONFIGURE ZONE USING\n\tgc.ttlseconds = 14400,\n\tnum_replicas = %d,\n\tconstraints = '[]'", target, factor)}
		}
		return printTable([]string{"target", "raw_config_sql"}, zone("RANGE default", w.Factor), zone("DATABASE system", 5), zone("RANGE liveness", 5))
	}
	return errors.New("the stand-in does not know this query")
}

func (c call) status(w *world) error {
	if !c.has("timeout") || !c.has("decommission") {
		return errors.New("the stand-in insists on --timeout and --decommission")
	}
	header := "id address sql_address build started_at updated_at locality is_available is_live gossiped_replicas is_decommissioning membership is_draining"
	switch {
	case w.Version < 202:
		header = "id address build started_at updated_at is_available is_live gossiped_replicas is_decommissioning is_draining"
	case w.Version >= 253:
		header = strings.Replace(header, "locality", "locality attrs", 1)
	}
	rows := [][]string{strings.Fields(header)}
	for id := 1; w.byID(id) != nil; id++ {
		n := w.byID(id)
		cells := w.cells(n)
		if cells["gossiped_replicas"] = "0"; n.live() {
			cells["gossiped_replicas"] = cells["replicas"]
		}
		if n.Membership != "decommissioned" {
			cells["address"], cells["sql_address"], cells["locality"], cells["attrs"] = n.Address, n.SQLAddress, "region=a,zone=b", "[]"
			cells["build"], cells["started_at"] = fmt.Sprintf("v%d.%d.0", w.Version/10, w.Version%10), n.Started.Format(time.DateTime)
		}
		rows = append(rows, pick(cells, rows[0]))
	}
	return printTable(rows...)
}

func (w *world) cells(n *node) map[string]string {
	return map[string]string{
		"id": strconv.Itoa(n.ID), "is_available": strconv.FormatBool(n.live()), "is_live": strconv.FormatBool(n.live()),
		"replicas": strconv.Itoa(w.replicas(n)), "is_decommissioning": strconv.FormatBool(n.Membership != "active"),
		"membership": n.Membership, "is_draining": strconv.FormatBool(n.Draining), "readiness": "ready", "blocking_ranges": "0",
	}
}

func pick(cells map[string]string, header []string) (row []string) {
	for _, name := range header {
		cell, ok := cells[name]
		if !ok {
			cell = "NULL"
		}
		row = append(row, cell)
	}
	return row
}

func (c call) commission(w *world) error {
	flags, header := []string{"format", "wait"}, "id is_live replicas is_decommissioning membership is_draining"
	checks := w.Version >= 231 && c.is("node", "decommission") && c.flags["checks"] != "skip"
	if w.Version >= 231 {
		flags = append(flags, "dry-run", "checks")
	}
	if checks {
		header += " readiness blocking_ranges"
	}
	if err := c.allow(flags...); err != nil {
		return err
	}
	blocked := checks && w.Blocked != ""
	marks := c.is("node", "decommission") && !c.has("dry-run") && !blocked
	if marks && c.flags["wait"] != "none" {
		return errors.New("with --wait=all this would never give up")
	}
	rows, left := [][]string{strings.Fields(header)}, 0
	var nodes []*node
	for _, word := range c.words[2:] {
		id, _ := strconv.Atoi(word)
		n := w.byID(id)
		switch {
		case id == 0 || n == nil:
			return errors.New("node does not exist")
		case c.is("node", "recommission") && n.Membership == "decommissioned":
			return errors.New("can only recommission a decommissioning node")
		case c.is("node", "recommission"):
			n.Membership = "active"
		case marks && n.Membership == "active":
			n.Membership = "decommissioning"
		}
		nodes, rows, left = append(nodes, n), append(rows, pick(w.cells(n), rows[0])), left+w.replicas(n)
	}
	err := printTable(rows...)
	if blocked {
		fmt.Fprintf(os.Stderr, "\nranges blocking decommission detected\nn%s has %d replicas blocked with error: %q\n\n", c.words[2], left, w.Blocked)
		return errors.New("cannot decommission nodes")
	}
	if marks && left == 0 {
		for _, n := range nodes {
			n.Membership, n.Draining = "decommissioned", true
		}
		fmt.Println("\nNo more data reported on target nodes. Please verify cluster health before removing the nodes.")
	}
	return err
}

func (c call) drain(w *world, host *node) error {
	var flags []string
	if w.Version >= 221 {
		flags = append(flags, "self")
	}
	if w.Version >= 242 {
		flags = append(flags, "shutdown")
	}
	if err := c.allow(flags...); err != nil {
		return err
	}
	host.Draining, host.Shutdown = true, c.has("shutdown")
	host.Drains++
	fmt.Println("drain ok")
	return nil
}
