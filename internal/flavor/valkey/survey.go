package valkey

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

// node is an instance and what is known of it.
type node struct {
	in *model.InstanceInfo
	// entry is its own word if it has a table, and else another node's. It is never nil.
	*entry
	// up says that it answers as itself. While it loads its data it may give no table.
	up      bool
	table   table
	info    info
	exports []migration
	conn    *conn
	// handshakes are the nodes that it is meeting, which its table leaves out.
	handshakes []*entry
	// ip is set by ipOf.
	ip netip.Addr
	// settings and accounts are nil if it does not tell them.
	settings map[string]string
	accounts []string
	// trouble says why it is not up. doubt is set too if it may well be working.
	trouble string
	doubt   error
	// replaced says that a server with another node ID answers in its place.
	replaced bool
}

// The reasons to doubt that a silent node is down.
var (
	errLogin = errors.New("cannot log in")
	errTLS   = errors.New("cannot connect with TLS")
	errBusy  = errors.New("gets no service")
	errSlow  = errors.New("is slow to answer")
)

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
	cluster *model.Cluster
	nodes   []*node
	login   login
	access  *Settings
}

// survey fails if a member refuses ebb's login, since no step may take that one for down.
func (f *flavor) survey(ctx context.Context, c *model.Cluster) (*survey, error) {
	s, err := f.surveyAll(ctx, c)
	if err != nil {
		return nil, err
	}
	if locked := s.doubted(errLogin); len(locked) > 0 {
		s.close()
		return nil, locked[0].doubt
	}
	return s, nil
}

func (f *flavor) surveyOne(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (*survey, error) {
	alone := *c
	alone.Members = []*model.InstanceInfo{in}
	return f.surveyAll(ctx, &alone)
}

func (f *flavor) surveyAll(ctx context.Context, c *model.Cluster) (*survey, error) {
	l, err := f.login(c)
	if err != nil {
		return nil, err
	}
	s := &survey{cluster: c, login: l, access: &f.Settings}
	for _, in := range c.Members {
		s.nodes = append(s.nodes, &node{in: in, entry: &entry{id: in.Member}})
	}
	failures := layout.Each(s.nodes, func(n *node) error { return f.probe(ctx, c, n, l, probeTimeout) })
	slow := func(n *node) bool { return n.trouble == noAnswer && n.joined() && !s.suspected(n.id) }
	failures = append(failures, layout.Each(s.where(slow), func(n *node) error { return f.probe(ctx, c, n, l, slowTimeout) })...)
	if err := cmp.Or(append(failures, ctx.Err())...); err != nil {
		s.close()
		return nil, err
	}
	for _, n := range s.nodes {
		if n.table == nil {
			s.hearsay(n)
		}
		if slow(n) {
			n.doubt = fmt.Errorf("%s %w: it took more than %s, and no node reports it as failed", n.in.Name, errSlow, slowTimeout)
		}
	}
	return s, nil
}

// suspected reports whether any member cannot reach the node with this ID.
func (s *survey) suspected(id string) bool {
	return slices.ContainsFunc(s.witnesses(), func(w *node) bool { return w.table[id] != nil && w.table[id].failed })
}

func (s *survey) doubted(cause error) []*node {
	return s.where(func(n *node) bool { return errors.Is(n.doubt, cause) })
}

func (s *survey) close() {
	for _, n := range s.nodes {
		if n.conn != nil {
			n.conn.close()
		}
	}
}

// probe fails only if ebb cannot read its own TLS files.
func (f *flavor) probe(ctx context.Context, c *model.Cluster, n *node, l login, timeout time.Duration) error {
	if !kit.HasEndpoint(n.in, clientPort) {
		n.trouble = kit.NotStarted
		return nil
	}
	if n.conn != nil {
		n.conn.close()
	}
	n.conn, n.trouble = nil, ""
	var config *tls.Config
	var err error
	if f.TLS != nil {
		if config, err = f.TLS.Config(c, n.in); err != nil && n.joined() {
			return err
		}
	}
	if err == nil {
		if n.conn, err = connect(ctx, c, n.in, l, config, timeout); err == nil {
			err = n.ask(ctx, timeout)
		}
	}
	if err == nil {
		return nil
	}
	switch n.trouble = plain(err); {
	case !n.joined():
	case said(err, "WRONGPASS", "NOAUTH", "NOPERM"):
		n.doubt = fmt.Errorf("ebb %w to %s: %w", errLogin, n.in.Name, err)
	case said(err, "BUSY", "max number of clients"):
		n.doubt = fmt.Errorf("a new client %w from %s: %w", errBusy, n.in.Name, err)
	case strings.Contains(err.Error(), "tls: "):
		theirs, ours := access.Rejections(err.Error())
		n.trouble = cmp.Or(theirs, ours, n.trouble)
		n.doubt = fmt.Errorf("ebb %w to %s: %s", errTLS, n.in.Name, n.trouble)
	}
	return nil
}

func (n *node) ask(ctx context.Context, timeout time.Duration) error {
	settings := append([]string{
		"CONFIG", "GET", "dir", "dbfilename", "appenddirname", "appendfilename", "cluster-config-file", "aclfile",
		"stop-writes-on-bgsave-error", "min-replicas-to-write",
	}, sharedSettings()...)
	answers := n.conn.ask(ctx, timeout, []string{"INFO"}, []string{"CLUSTER", "INFO"}, []string{"CLUSTER", "NODES"}, settings, []string{"ACL", "USERS"})
	for _, optional := range answers[3:] { // a server may have these commands turned off
		if err := optional.Error(); err != nil && !said(err, "") {
			return cmp.Or(answers[0].Error(), err)
		}
	}
	n.settings, _ = answers[3].AsStrMap()
	n.accounts, _ = answers[4].AsStrSlice()
	general, errGeneral := answers[0].ToString()
	state, errState := answers[1].ToString()
	nodes, errNodes := answers[2].ToString()
	n.info = parseInfo(general + "\n" + state)
	switch err := errors.Join(errGeneral, errState, errNodes); {
	case said(err, "LOADING"):
		n.up = true
		return nil
	case err != nil:
		return cmp.Or(errGeneral, errState, errNodes)
	}
	t, self, err := parseNodes(nodes)
	if err != nil {
		return err
	}
	if n.in.Member != "" && self.id != n.in.Member {
		n.replaced = true
		return fmt.Errorf("it answers as node %.8s and not as %.8s, so it has lost its data or is another's", self.id, n.in.Member)
	}
	if n.info.movesAtomically() && self.follows == "" {
		if n.exports, err = listMigrations(ctx, n.conn, timeout, "EXPORT"); err != nil {
			return err
		}
	}
	n.up, n.table, n.entry, n.handshakes = true, t, self, parseHandshakes(nodes)
	return nil
}

// hearsay fills in a silent node from the others.
func (s *survey) hearsay(n *node) {
	if n.id == "" {
		n.entry = cmp.Or(s.findUnrecorded(n), n.entry)
		return
	}
	for _, witness := range s.witnesses() {
		if e := witness.table[n.id]; e != nil {
			n.entry = e
			return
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

func (s *survey) of(in *model.InstanceInfo) *node {
	for _, n := range s.nodes {
		if n.in.ID == in.ID {
			return n
		}
	}
	return &node{in: in, entry: &entry{id: in.Member}, trouble: kit.NotStarted}
}
