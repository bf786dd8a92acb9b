package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	probeTimeout  = 5 * time.Second
	changeTimeout = 30 * time.Second
	// statePath is answered by the elected manager, whichever node is asked.
	statePath = "/_cluster/state/cluster_manager_node,nodes,routing_table,metadata,blocks?cluster_manager_timeout=2s&filter_path=" +
		"cluster_uuid,cluster_manager_node,nodes,blocks,routing_table.indices.*.shards,metadata.cluster_coordination"
)

// node is an instance and what it says of itself.
type node struct {
	in  *model.InstanceInfo
	api kit.API
	greeting
	up bool
	// trouble says why it is not up, and doubt that it may well be working.
	trouble string
	doubt   bool
}

type greeting struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster_uuid"`
	Version struct {
		Number string `json:"number"`
	} `json:"version"`
}

// state is the manager's word on the cluster.
type state struct {
	Cluster string `json:"cluster_uuid"`
	Manager string `json:"cluster_manager_node"`
	Nodes   map[string]struct {
		Name    string `json:"name"`
		Address string `json:"transport_address"`
	} `json:"nodes"`
	Blocks struct {
		Global  map[string]block            `json:"global"`
		Indices map[string]map[string]block `json:"indices"`
	} `json:"blocks"`
	Routing struct {
		Indices map[string]struct {
			Shards map[string][]shard `json:"shards"`
		} `json:"indices"`
	} `json:"routing_table"`
	Metadata struct {
		Coordination struct {
			Voters   []string    `json:"last_committed_config"`
			Excluded []exclusion `json:"voting_config_exclusions"`
		} `json:"cluster_coordination"`
	} `json:"metadata"`
}

type exclusion struct {
	ID   string `json:"node_id"`
	Name string `json:"node_name"`
}

type block struct {
	Description string `json:"description"`
}

// shard is one copy of one.
type shard struct {
	Index   string `json:"index"`
	Number  int    `json:"shard"`
	Primary bool   `json:"primary"`
	State   string `json:"state"`
	Node    string `json:"node"`
	// Target is the node that it is moving to.
	Target string `json:"relocating_node"`
}

func (s shard) serves() bool   { return s.State == "STARTED" || s.State == "RELOCATING" }
func (s shard) String() string { return fmt.Sprintf("shard %d of %s", s.Number, s.Index) }

// survey is the word of the group's nodes, and of the manager.
type survey struct {
	f     *flavor
	c     *model.Cluster
	nodes []*node
	// witness has reached the manager. It and the rest are set only if outage is empty.
	witness *node
	outage  string
	state
	// settings are the cluster's persistent ones.
	settings map[string]json.RawMessage
	// dataNodes holds the IDs of the nodes that take shards.
	dataNodes []string
}

func (f *flavor) survey(ctx context.Context, c *model.Cluster) (*survey, error) {
	s := &survey{f: f, c: c}
	// Those of other groups are asked too, since all of this one's may be on their way out.
	for _, in := range slices.Concat(c.Members, c.Others) {
		n := &node{in: in, api: kit.API{Cluster: c, Member: in, Port: httpPort, User: c.Access.User, Timeout: probeTimeout}}
		var err error
		if f.Auth != nil {
			n.api.Password, err = f.Auth.Secret(c)
		}
		if f.TLS != nil && err == nil && in.Address != "" {
			n.api.TLS, err = f.TLS.Config(c, in)
		}
		if err != nil {
			return nil, err
		}
		s.nodes = append(s.nodes, n)
	}
	answered := layout.Each(s.nodes, func(n *node) bool { return n.probe(ctx, c) })
	witnesses := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !answered[slices.Index(s.nodes, n)] || n.Cluster == unformed })
	slices.SortStableFunc(witnesses, func(a, b *node) int { return kit.CompareWitnesses(c, a.in, b.in) })
	s.outage = "no node answers"
	if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.doubt }); i >= 0 {
		s.outage = s.nodes[i].in.Name + ": " + s.nodes[i].trouble
	}
	for _, n := range witnesses[:min(len(witnesses), 3)] {
		if err := s.ask(ctx, n); kit.HasStatus(err, http.StatusServiceUnavailable) {
			s.outage = "quorum is lost: the cluster has no manager"
		} else if err != nil {
			s.outage = n.in.Name + " does not tell the cluster's state: " + err.Error()
		} else {
			s.witness, s.outage = n, ""
			break
		}
	}
	return s, ctx.Err()
}

// unformed is the cluster of a node that has never been in one.
const unformed = "_na_"

func (n *node) probe(ctx context.Context, c *model.Cluster) bool {
	if !kit.HasEndpoint(n.in, httpPort) {
		n.trouble = kit.NotStarted
		return false
	}
	var err error
	n.greeting, err = kit.Get[greeting](ctx, n.api, "/")
	switch {
	case kit.HasStatus(err, http.StatusUnauthorized) || kit.HasStatus(err, http.StatusForbidden):
		n.trouble, n.doubt = "ebb cannot log in: "+err.Error(), true
	case err != nil:
		theirs, ours := access.Rejections(err.Error())
		if n.trouble, n.doubt = err.Error(), theirs+ours != ""; n.doubt {
			n.trouble = "ebb cannot connect with TLS: " + theirs + ours
		}
	case n.Name != kit.UniqueName(n.in):
		n.trouble = n.Name + " answers in its place"
	case c.ID != "" && n.Cluster != c.ID && n.Cluster != unformed:
		n.trouble = "it is a node of another cluster, " + n.Cluster
	default:
		n.up = true
	}
	return n.up
}

func (s *survey) ask(ctx context.Context, n *node) (err error) {
	if s.state, err = kit.Get[state](ctx, n.api, statePath); err != nil {
		return err
	}
	settings, err := kit.Get[struct {
		Persistent map[string]json.RawMessage `json:"persistent"`
	}](ctx, n.api, "/_cluster/settings?flat_settings=true&cluster_manager_timeout=2s")
	if s.settings = settings.Persistent; err != nil || !s.lacksReplicas() {
		return err
	}
	data, err := kit.Get[struct {
		Nodes map[string]struct{} `json:"nodes"`
	}](ctx, n.api, "/_nodes/data:true/process?timeout=2s&filter_path=nodes.*.name")
	s.dataNodes = slices.Collect(maps.Keys(data.Nodes))
	return err
}

// managed returns a survey of a cluster that has a manager.
func (f *flavor) managed(ctx context.Context, c *model.Cluster) (*survey, error) {
	s, err := f.survey(ctx, c)
	if err == nil && s.outage != "" {
		return nil, model.Pendingf("%s", s.outage)
	}
	return s, err
}

func (s *survey) setting(name string) (value string) {
	_ = json.Unmarshal(s.settings[name], &value) // one that is not set is empty
	return value
}

// idOf returns the ID of an instance's node, or nothing if that is not in the cluster now.
func (s *survey) idOf(in *model.InstanceInfo) string {
	for id, n := range s.Nodes {
		if n.Name == kit.UniqueName(in) {
			return id
		}
	}
	return ""
}

// shards returns the copies of each shard, in a fixed order.
func (s *survey) shards() (all [][]shard) {
	for _, index := range slices.Sorted(maps.Keys(s.Routing.Indices)) {
		shards := s.Routing.Indices[index].Shards
		for _, number := range slices.Sorted(maps.Keys(shards)) {
			all = append(all, shards[number])
		}
	}
	return all
}

func (s *survey) lacksReplicas() bool {
	return slices.ContainsFunc(slices.Concat(s.shards()...), func(one shard) bool { return !one.serves() })
}

// shardsOn returns the copies that a node has, or is getting.
func (s *survey) shardsOn(id string) []shard {
	return slices.DeleteFunc(slices.Concat(s.shards()...), func(one shard) bool { return id == "" || one.Node != id && one.Target != id })
}

// red names a shard of which no copy serves, or nothing.
func (s *survey) red() string {
	for _, copies := range s.shards() {
		if !slices.ContainsFunc(copies, shard.serves) {
			return "no node serves " + copies[0].String()
		}
	}
	return ""
}

// short counts the copies that are missing, and names the first. One that no node is left for does not
// count, unless an instance that stays is out of the cluster.
func (s *survey) short() (missing int64, first string) {
	absent := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.in.Reached == model.Served && !n.in.Draining() && s.idOf(n.in) == "" })
	for _, copies := range s.shards() {
		serving := len(slices.DeleteFunc(slices.Clone(copies), func(one shard) bool { return !one.serves() }))
		if serving < len(copies) && (absent || serving < max(1, len(s.dataNodes))) {
			if missing += int64(len(copies) - serving); first == "" {
				first = fmt.Sprintf("%s has %d of %d copies", copies[0], serving, len(copies))
			}
		}
	}
	return missing, first
}
