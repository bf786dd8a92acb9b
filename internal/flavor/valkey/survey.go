package valkey

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"example.com/ebb/internal/layout"
	"example.com/ebb/internal/model"
)

// node is an instance and what is known of it.
type node struct {
	in *model.Instance
	// entry is its own word if it has a table, and else another node's. It is never nil.
	*entry
	// up says that it answers as itself. While it loads its data it may give no table.
	up      bool
	table   table
	info    info
	exports []export
	conn    *conn
	trouble string
}

func (n *node) owns() bool { return n.follows == "" && n.slots != slotSet{} }

// joined says that its word about the cluster counts: it is neither still to be met nor reset.
func (n *node) joined() bool {
	return (n.in.Member != "" || n.in.Reached >= model.Served) && n.in.Phase.Life() == model.Alive
}

func (n *node) loading() bool { return n.up && (n.table == nil || n.info["loading"] == "1") }

// linked says that a replica has its primary's data and follows its changes.
func (n *node) linked() bool {
	return n.up && !n.loading() && n.info["master_link_status"] == "up"
}

// survey is the word of all nodes at one time, with the connections that it came by.
type survey struct {
	nodes []*node
	login login
}

func (f *flavor) survey(ctx context.Context, c *model.Cluster) (*survey, error) {
	l, err := f.login(c)
	if err != nil {
		return nil, err
	}
	s := &survey{login: l}
	for _, in := range c.Members {
		s.nodes = append(s.nodes, &node{in: in, entry: &entry{id: in.Member}})
	}
	failures := layout.Each(s.nodes, func(n *node) error { return f.probe(ctx, c, n, l) })
	for _, err := range append(failures, ctx.Err()) {
		if err != nil {
			s.close()
			return nil, err
		}
	}
	for _, n := range s.nodes {
		if n.table == nil {
			s.hearsay(n)
		}
	}
	return s, nil
}

func (s *survey) close() {
	for _, n := range s.nodes {
		if n.conn != nil {
			n.conn.close()
		}
	}
}

// probe fails only where the fault is the controller's, such as a password that is not accepted.
// Calling those nodes unhealthy would invite a restart of them all.
func (f *flavor) probe(ctx context.Context, c *model.Cluster, n *node, l login) error {
	if n.in.Address == "" || n.in.Ports[clientPort] == 0 {
		n.trouble = "not started"
		return nil
	}
	var config *tls.Config
	var err error
	if f.TLS != nil {
		if config, err = f.TLS.Config(c, n.in); err != nil && n.joined() {
			return err
		}
	}
	if err == nil {
		if n.conn, err = connect(ctx, c, n.in, l, config); err == nil {
			err = n.ask(ctx)
		}
	}
	if said(err, "WRONGPASS", "NOAUTH", "NOPERM") && n.joined() {
		return fmt.Errorf("cannot log in to %s: %w", n.in.Name, err)
	}
	if err != nil {
		n.trouble = plain(err)
	}
	return nil
}

func (n *node) ask(ctx context.Context) error {
	answers := n.conn.ask(ctx, probeTimeout, []string{"INFO"}, []string{"CLUSTER", "INFO"}, []string{"CLUSTER", "NODES"})
	general, errGeneral := answers[0].ToString()
	state, errState := answers[1].ToString()
	nodes, errNodes := answers[2].ToString()
	n.info = parseInfo(general + "\n" + state)
	switch err := errors.Join(errGeneral, errState, errNodes); {
	case said(err, "LOADING"):
		n.up = true
		return nil
	case err != nil:
		return firstOf(errGeneral, errState, errNodes)
	}
	t, self, err := parseNodes(nodes)
	if err != nil {
		return err
	}
	if n.in.Member != "" && self.id != n.in.Member {
		return fmt.Errorf("it answers as node %.8s and not as %.8s, so it has lost its data or is another's", self.id, n.in.Member)
	}
	if n.info.movesAtomically() && self.follows == "" {
		if n.exports, err = listExports(ctx, n.conn); err != nil {
			return err
		}
	}
	n.up, n.table, n.entry = true, t, self
	return nil
}

func firstOf(errs ...error) error {
	return errs[slices.IndexFunc(errs, func(err error) bool { return err != nil })]
}

// hearsay fills in a silent node from the others. One whose join was never recorded is known by
// its address.
func (s *survey) hearsay(n *node) {
	for _, witness := range s.witnesses() {
		for _, e := range witness.table {
			unrecorded := n.id == "" && e.slots == slotSet{} && e.host == n.in.Address && e.port == n.in.Ports[clientPort] && s.byID(e.id) == nil
			if unrecorded || e.id == n.id {
				n.entry = e
				return
			}
		}
	}
}

// where returns the nodes that match, oldest first.
func (s *survey) where(match func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !match(n) })
}

// witnesses returns the members that gave a table.
func (s *survey) witnesses() []*node {
	return s.where(func(n *node) bool { return n.table != nil && n.joined() })
}

func (s *survey) owners() []*node { return s.where((*node).owns) }

func (s *survey) followers(primary *node) []*node {
	return s.where(func(n *node) bool { return n.follows != "" && n.follows == primary.id })
}

func (s *survey) byID(id string) *node {
	for _, n := range s.nodes {
		if id != "" && n.id == id {
			return n
		}
	}
	return nil
}

// primaryOf returns the primary of the node's shard, which may be the node, or nil.
func (s *survey) primaryOf(n *node) *node {
	if n == nil || n.follows == "" {
		return n
	}
	return s.byID(n.follows)
}

func (s *survey) of(in *model.Instance) *node {
	for _, n := range s.nodes {
		if n.in.ID == in.ID {
			return n
		}
	}
	return &node{in: in, entry: &entry{id: in.Member}, trouble: "not started"}
}
