package cockroach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	probeTimeout = 3 * time.Second
	maxMetrics   = 64 << 20
	// warmUp is two rounds of a node's sampling. Before that its counts of ranges may read 0 wrongly.
	warmUp = 20 * time.Second
	// maxWitnesses bounds the nodes that are tried for the cluster's word.
	maxWitnesses = 2
)

// node is what an instance says of itself over HTTP.
type node struct {
	in *model.InstanceInfo
	// rpc is the address that the cluster knows it by.
	rpc string
	// ready is false while it is draining, and in recent versions while it is decommissioning.
	up, ready bool
	trouble   string
	// late says that it gave no answer in time, and rejected that a certificate was not accepted.
	late, rejected bool
	gauges         gauges
	// license is what parseLicense returns.
	license *float64
	// unobservable says why gauges means nothing.
	unobservable error
}

// survey is the word of each node, and through one of them that of the cluster.
type survey struct {
	nodes []*node
	// witness, cluster and entries are set only if a node is ready.
	witness *cli
	cluster string
	entries []*entry
}

// survey fails if nodes are ready and the CLI gets no answer from them. That says nothing against
// the nodes, and calling them unhealthy would invite a restart of them all.
func (f *flavor) survey(ctx context.Context, c *model.Cluster) (*survey, error) {
	s := &survey{}
	for _, in := range c.Members {
		s.nodes = append(s.nodes, &node{in: in, rpc: f.rpcEndpoint(c, in)})
	}
	failures := layout.Each(s.nodes, func(n *node) error { return f.probe(ctx, c, n) })
	if err := errors.Join(append(failures, ctx.Err())...); err != nil {
		return nil, err
	}
	candidates := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !n.ready || n.in.Phase.Life() != model.Alive })
	slices.SortStableFunc(candidates, func(a, b *node) int { return kit.CompareWitnesses(c, a.in, b.in) })
	var err error
	for _, n := range candidates[:min(len(candidates), maxWitnesses)] {
		if err = s.hear(ctx, cli{f, c, n.in}); err == nil {
			break
		}
	}
	return s, err
}

func (s *survey) hear(ctx context.Context, witness cli) error {
	cluster, _, err := witness.identity(ctx)
	if err != nil {
		return err
	}
	if want := witness.c.ID; want != "" && cluster != want {
		return fmt.Errorf("%s belongs to cluster %s, not to %s", witness.in.Name, cluster, want)
	}
	if s.entries, err = witness.status(ctx); err == nil {
		s.witness, s.cluster = &witness, cluster
	}
	return err
}

// probe fails only where the fault is the controller's, such as a certificate that cannot be read.
func (f *flavor) probe(ctx context.Context, c *model.Cluster, n *node) error {
	n.trouble, n.unobservable = kit.NotStarted, errors.New("it does not answer")
	if !kit.HasEndpoint(n.in, httpPort) {
		return nil
	}
	base := "http://"
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return c.Dial(ctx, n.in, n.in.Ports[httpPort])
	}}
	defer transport.CloseIdleConnections()
	if f.TLS != nil {
		config, err := f.TLS.Config(c, n.in)
		if err != nil && n.in.Reached < model.Served { // its certificate may be still to come
			n.trouble = err.Error()
			return nil
		}
		if err != nil {
			return err
		}
		base, transport.TLSClientConfig = "https://", config
	}
	base += layout.Endpoint(n.in, httpPort)
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	code, _, err := get(ctx, transport, base+"/health?ready=1")
	if err != nil {
		n.trouble, n.late = "it does not answer: "+err.Error(), ctx.Err() != nil
		if reason := cmp.Or(access.Rejections(err.Error())); reason != "" {
			n.up, n.rejected, n.trouble = true, true, reason
		}
		return nil
	}
	n.up, n.ready, n.trouble = true, code == http.StatusOK, ""
	if !n.ready {
		n.trouble = fmt.Sprintf("it is not ready (HTTP %d)", code)
	}
	switch code, text, err := get(ctx, transport, base+"/_status/vars"); {
	case err != nil:
		n.unobservable = err
	case code != http.StatusOK:
		n.unobservable = fmt.Errorf("its metrics gave HTTP %d", code)
	default:
		n.gauges, n.unobservable = parseGauges(text)
		n.license = parseLicense(text)
	}
	return nil
}

func get(ctx context.Context, transport http.RoundTripper, url string) (code int, body string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxMetrics))
	return resp.StatusCode, string(data), err
}

// entry returns the cluster's word on the instance, or nil. One whose join was never recorded is
// known by its address, which an earlier node may have had too.
func (s *survey) entry(in *model.InstanceInfo) *entry {
	for _, e := range slices.Backward(s.entries) {
		if e.id == in.Member {
			return e
		}
		recorded := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.in.Member == e.id })
		there := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.in.ID == in.ID && n.rpc == e.address })
		if in.Member == "" && !recorded && e.membership != decommissioned && there {
			return e
		}
	}
	return nil
}

func (s *survey) nodeOf(e *entry) *node {
	for _, n := range s.nodes {
		if s.entry(n.in) == e {
			return n
		}
	}
	return nil
}

// fault says why the node does not do its share, or nothing.
func (s *survey) fault(n *node) string {
	switch e := s.entry(n.in); {
	case e != nil && e.membership == decommissioned:
		return "it is decommissioned, and its store can never rejoin"
	case n.up && e != nil && e.draining:
		return "it is drained, and serves again only after a restart"
	case !n.ready && !s.onlyDecommissioning(n):
		return n.trouble
	case e == nil:
		return "it is not a member of the cluster"
	case !e.live:
		return "the cluster takes node " + e.id + " for dead"
	}
	return ""
}

// onlyDecommissioning reports whether a node that is not ready works all the same. Recent versions
// answer 503 throughout a decommission, while they still serve their ranges.
func (s *survey) onlyDecommissioning(n *node) bool {
	e := s.entry(n.in)
	return n.up && !n.rejected && e != nil && e.live && !e.draining && e.membership == decommissioning
}

// standing says how a node stands, and whose fault that is.
func (s *survey) standing(n *node) model.MemberView {
	detail := s.fault(n)
	v := model.MemberView{Up: n.up, Healthy: detail == "", Detail: detail, Keep: s.keep(n)}
	switch e := s.entry(n.in); {
	case v.Healthy:
	case n.rejected || n.late && s.silent():
		v.Unknown = true
	case n.up && (e == nil || !e.draining && e.membership != decommissioned):
		// A node is neither ready nor live while it cannot renew its liveness, which takes a quorum.
		v.Dependent = s.outage() != ""
	}
	return v
}

// silent reports whether no node has answered, so that the delay may be the controller's.
func (s *survey) silent() bool {
	return !slices.ContainsFunc(s.nodes, func(n *node) bool { return n.up })
}

// rejections returns the nodes that no new client can connect to.
func (s *survey) rejections(c *model.Cluster, t *access.TLS) (problems []model.Problem) {
	for _, n := range s.nodes {
		if !n.rejected || n.in.Reached < model.Served {
			continue
		}
		remedies := t.Remedies(c, n.trouble, []*model.InstanceInfo{n.in}, s.witness != nil)
		problems = append(problems, model.Problem{Reason: "new clients cannot connect to " + n.in.Name + ": " + n.trouble, Remedies: remedies})
	}
	return problems
}

// keep has a node go first that someone has begun to decommission.
func (s *survey) keep(n *node) int {
	if e := s.entry(n.in); e != nil && e.membership != active {
		return 0
	}
	return 1
}

// outage says why no node may come or go, or nothing.
func (s *survey) outage() string {
	if s.witness == nil {
		reason := "no node is ready"
		if s.silent() && slices.ContainsFunc(s.nodes, func(n *node) bool { return n.late }) {
			reason = "answers are slow, so it is not known whether the cluster works"
		}
		if len(s.nodes) > 0 {
			reason += " (" + s.nodes[0].in.Name + ": " + s.nodes[0].trouble + ")"
		}
		return reason
	}
	if lost := s.sum(func(g gauges) float64 { return g.unavailable }); lost > 0 {
		return "quorum is lost for " + model.Count(lost, "range")
	}
	return ""
}

// unsettled says why some range may be short of replicas, or nothing. A range is counted by one
// node alone, so every live node must be heard.
func (s *survey) unsettled() string {
	if short := s.sum(func(g gauges) float64 { return g.underReplicated }); short > 0 {
		return "too few replicas of " + model.Count(short, "range")
	}
	for _, e := range s.entries {
		switch n := s.nodeOf(e); {
		case !e.live || e.membership == decommissioned:
		case n == nil:
			return fmt.Sprintf("node %s at %s is not an instance of the group, so its ranges cannot be counted", e.id, e.address)
		case n.unobservable != nil:
			return fmt.Sprintf("the ranges of %s cannot be counted: %v", n.in.Name, n.unobservable)
		case n.gauges.uptime < warmUp.Seconds():
			return n.in.Name + " has only just started, so its count of ranges means nothing yet"
		}
	}
	return ""
}

// sum leaves out nodes that are cut off, since to them every range looks lost.
func (s *survey) sum(gauge func(gauges) float64) int {
	var total float64
	for _, n := range s.nodes {
		if e := s.entry(n.in); e != nil && e.live && e.membership != decommissioned {
			total += gauge(n.gauges)
		}
	}
	return int(min(total, 1<<30))
}

// working returns a survey of a cluster whose membership may change.
func (f *flavor) working(ctx context.Context, c *model.Cluster) (*survey, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return nil, err
	}
	if reason := s.outage(); reason != "" {
		return nil, model.Pendingf("%s", reason)
	}
	return s, nil
}
