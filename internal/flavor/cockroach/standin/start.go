package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// start runs a node until it is told to stop. One that is decommissioned meanwhile keeps running, and
// then hangs on SIGTERM, as a real one may.
func (c call) start() error {
	store, certs := c.flags["store"], c.flags["certs-dir"]
	if c.flags["join"] == "" || c.has("insecure") == (certs != "") {
		return errors.New("a node needs --join, and one of --insecure and --certs-dir")
	}
	if certs != "" {
		if err := loadKey(filepath.Join(certs, "node"), true); err != nil {
			return err
		}
	}
	_, empty := os.Stat(filepath.Join(store, "LOCK"))
	lock, err := os.OpenFile(filepath.Join(store, "LOCK"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	self := func(w *world) *node { return w.find(func(n *node) bool { return n.Store == store }) }
	if err := update(func(w *world) error {
		if old := self(w); old != nil && empty != nil { // a node's identity is in its store
			old.Store = filepath.Join(store, "lost")
		}
		if self(w) == nil {
			w.Nodes = append(w.Nodes, &node{Store: store})
		}
		n := self(w)
		if n.Membership == "decommissioned" {
			return fmt.Errorf("n%d was permanently removed from the cluster; it is not allowed to rejoin the cluster", n.ID)
		}
		n.SQLAddress = c.sqlAddress()
		n.Address, n.Secure, n.Started, n.Draining, n.Shutdown = c.flags["advertise-addr"], certs != "", time.Now(), false, false
		return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.flags["http-addr"])
	if err != nil {
		return err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		if err := update(func(w *world) error { return w.serve(self(w), out, req.URL.RequestURI()) }); err != nil {
			http.Error(out, err.Error(), http.StatusServiceUnavailable)
		}
	})}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	go func() {
		if certs == "" {
			fail(server.Serve(listener))
		} else {
			fail(serveTLS(server, listener, certs))
		}
	}()
	for tick := time.Tick(4 * movePace); ctx.Err() == nil; <-tick {
		if err := update(func(w *world) error {
			if len(signals) > 0 && self(w).Membership != "decommissioned" {
				fail(errors.New("terminated"))
			}
			return w.live(self(w), strings.Split(c.flags["join"], ","))
		}); err != nil {
			return err
		}
	}
	fmt.Println("server stopped:", context.Cause(ctx))
	return nil
}

// sqlAddress is the advertised host, with the port of --sql-addr if that is given.
func (c call) sqlAddress() string {
	host, _, _ := net.SplitHostPort(c.flags["advertise-addr"]) // a bad address matches no client
	if _, port, err := net.SplitHostPort(c.flags["sql-addr"]); err == nil {
		return net.JoinHostPort(host, port)
	}
	return c.flags["advertise-addr"]
}

// live is one moment of a node's life.
func (w *world) live(n *node, seeds []string) error {
	switch {
	case n.Shutdown:
		return errors.New("shutdown requested by drain RPC")
	case n.ID == 0 && slices.ContainsFunc(seeds, func(seed string) bool { return w.at(seed) != nil && w.at(seed).live() }):
		w.admit(n)
	}
	return nil
}

func (w *world) serve(n *node, out io.Writer, uri string) error {
	switch {
	case uri == "/_status/vars":
		w.writeMetrics(n, out)
	case uri != "/health?ready=1":
		return errors.New("no such endpoint")
	case !n.live() || n.Draining || !w.available(w.Ranges[0]) || n.Membership == "decommissioning" && w.Version >= 232:
		return errors.New("node is not healthy")
	}
	return nil
}

// writeMetrics counts each range at one node, on one of its two stores. A node that has just started
// counts none.
func (w *world) writeMetrics(n *node, out io.Writer) {
	uptime := (time.Since(n.Started) * speed).Seconds()
	var short, lost [2]int
	for i, holders := range w.Ranges {
		live := w.liveHolders(holders)
		if len(live) == 0 || live[0] != n.ID || uptime < 15 {
			continue
		}
		if len(live) < w.Factor {
			short[i%2]++
		}
		if !w.available(holders) {
			lost[i%2]++
		}
	}
	write := func(name, labels string, value float64) {
		if name != w.Hide {
			fmt.Fprintf(out, "# TYPE %s gauge\n%[1]s%s %g\n", name, labels, value)
		}
	}
	write("sys_uptime", "", uptime)
	write("seconds_until_enterprise_license_expiry", "", float64(w.License))
	for store := range 2 {
		labels := fmt.Sprintf(`{node_id="%d",store="%d"}`, n.ID, 2*n.ID+store)
		write("ranges", labels, float64(w.replicas(n)/2))
		write("ranges_underreplicated", labels, float64(short[store]))
		write("ranges_unavailable", labels, float64(lost[store]))
	}
}
