package driver

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/render"
)

// document is what a command gets on standard input.
type document struct {
	Instance *described `json:"instance"`
	Host     *described `json:"host"`
	// Peers is filled in afterwards, from descriptions.
	Peers      json.RawMessage `json:"peers"`
	Leader     *described      `json:"leader"`
	Successor  *described      `json:"successor"`
	Reason     model.Reason    `json:"reason"`
	Properties json.RawMessage `json:"properties"`
	*hookDocument
}

// hookDocument is what only hooks get.
type hookDocument struct {
	Size int `json:"size"`
	// Cluster holds the instances of the cluster's other groups.
	Cluster []*described          `json:"cluster"`
	Leavers []string              `json:"leavers"`
	Links   map[string]linkedInfo `json:"links"`
	State   hookState             `json:"state"`
	// Members and Flavor are for the program of a flavor.
	Members []*described    `json:"members,omitzero"`
	Flavor  json.RawMessage `json:"flavor,omitempty"`
}

type linkedInfo struct {
	Instances []*described      `json:"instances"`
	Publish   map[string]string `json:"publish"`
}

type described struct {
	Name     string            `json:"name"`
	ID       string            `json:"id"`
	Group    string            `json:"group"`
	Phase    model.Phase       `json:"phase"`
	Health   string            `json:"health"`
	Member   string            `json:"member,omitempty"`
	Revision string            `json:"revision"`
	Address  string            `json:"address"`
	Zone     string            `json:"zone"`
	Ports    map[string]int    `json:"ports"`
	Volumes  map[string]string `json:"volumes"`
}

func (j *job) describe(in *model.Instance) *described {
	if in == nil {
		return nil
	}
	d := &described{
		Name: in.Name, ID: in.ID, Group: in.Group.Name(), Phase: in.Phase, Health: "unknown", Member: in.Member, Revision: in.Revision,
		Address: in.Address, Zone: in.Zone, Ports: map[string]int{}, Volumes: map[string]string{},
	}
	if healthy, known := j.Scene.Healthy[in.ID]; healthy {
		d.Health = "healthy"
	} else if known {
		d.Health = "unhealthy"
	}
	maps.Copy(d.Ports, in.Ports)
	for name, v := range in.Volumes {
		d.Volumes[name] = v.Path
	}
	return d
}

// describeAll leaves out those that have no address yet, or have been stopped for good.
func (j *job) describeAll(instances []*model.Instance) []*described {
	all := []*described{}
	for _, in := range instances {
		if hasPlace(in) {
			all = append(all, j.describe(in))
		}
	}
	return all
}

func hasPlace(in *model.Instance) bool { return !in.MadeAt.IsZero() && !in.Phase.Departed() }

// descriptions holds each instance as it was last encoded, by its ID. Each command is told all of its
// peers, and in a large group encoding them anew would take longer than the command.
type descriptions struct {
	mu   sync.Mutex
	byID map[string]description
}

type description struct {
	record         *model.Instance
	healthy, known bool
	text           []byte
}

// appendPeers appends the JSON of describeAll.
func (j *job) appendPeers(data []byte, peers []*model.Instance) []byte {
	d := &j.descriptions
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byID == nil {
		d.byID = map[string]description{}
	}
	data = append(data, '[')
	for i, in := range slices.DeleteFunc(peers, func(in *model.Instance) bool { return !hasPlace(in) }) {
		last := d.byID[in.ID]
		if healthy, known := j.Scene.Healthy[in.ID]; last.record != in || last.healthy != healthy || last.known != known {
			text, _ := json.Marshal(j.describe(in)) // it has only text and numbers
			last = description{in, healthy, known, text}
			d.byID[in.ID] = last
		}
		if i == 0 {
			data = slices.Grow(data, len(peers)*(len(last.text)+16)+1024)
		} else {
			data = append(data, ',')
		}
		data = append(data, last.text...)
	}
	return append(data, ']')
}

func (d *descriptions) forget(gone []*model.Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, in := range gone {
		delete(d.byID, in.ID)
	}
}

// input returns the document of a command.
func (j *job) input(c invocation) []byte {
	s, peers := c.on, j.Scene.Peers()
	doc := document{Leader: j.describe(j.Scene.Find(j.Scene.Leader)), Successor: j.describe(j.Successor), Properties: j.group.Spec.Properties}
	if s != nil {
		doc.Instance, doc.Reason, doc.Properties = j.describe(s.Instance), s.Reason, s.Properties
		for _, r := range j.Scene.Related {
			if s.Host != "" && doc.Host == nil {
				doc.Host = j.describe(r.Find(s.Host))
			}
		}
		peers = slices.DeleteFunc(peers, func(in *model.Instance) bool { return in.ID == s.ID })
	} else { // a hook of the group has to find a leader that is on its way out, too
		peers = slices.DeleteFunc(slices.Clone(j.Scene.Instances), func(in *model.Instance) bool { return in.Phase.Life() != model.Alive })
	}
	if c.hook {
		doc.hookDocument = j.hookInput(c)
	}
	data, _ := json.Marshal(doc) // each part has been JSON before
	before, after, _ := bytes.Cut(data, []byte(`"peers":null`))
	return append(append(j.appendPeers(append(slices.Clip(before), `"peers":`...), peers), after...), '\n')
}

func (j *job) hookInput(c invocation) *hookDocument {
	doc := &hookDocument{Size: j.group.Spec.Size, Cluster: []*described{}, Leavers: []string{}, Links: map[string]linkedInfo{}, State: c.state, Flavor: c.flavor}
	for _, r := range j.Scene.ClusterGroups() {
		doc.Cluster = append(doc.Cluster, j.describeAll(r.Instances)...)
	}
	for _, in := range j.Leavers {
		doc.Leavers = append(doc.Leavers, in.Name)
	}
	for _, name := range j.group.Spec.Needs {
		if r, ok := j.Scene.Sibling(name); ok {
			doc.Links[name] = linkedInfo{Instances: j.describeAll(r.Serving()), Publish: render.Published(r)}
		}
	}
	if c.flavor != nil {
		doc.Members = j.describeAll(j.Scene.Instances)
	}
	return doc
}
