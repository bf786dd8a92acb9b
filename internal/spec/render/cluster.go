package render

import (
	"encoding/json"
	"slices"

	"example.com/ebb/internal/core/model"
)

// Peers returns the group's other instances, without those on their way out.
func (d *Data) Peers() []Peer {
	return slices.DeleteFunc(peersOf(d.scene.Peers()), func(p Peer) bool { return p.ID == d.ID })
}

// Members returns Peers and the instance itself, oldest first.
func (d *Data) Members() []Peer {
	peers := append(slices.DeleteFunc(d.scene.Peers(), func(in *model.Instance) bool { return in.ID == d.ID }), d.in)
	slices.SortStableFunc(peers, func(a, b *model.Instance) int { return a.Number - b.Number })
	return peersOf(peers)
}

// Cluster returns the instances of the cluster's other groups, without those on their way out.
func (d *Data) Cluster() (peers []Peer) {
	for _, r := range d.scene.ClusterGroups() {
		peers = append(peers, peersOf(r.Peers())...)
	}
	return peers
}

func peersOf(instances []*model.Instance) (peers []Peer) {
	for _, in := range instances {
		peers = append(peers, peerOf(in))
	}
	return peers
}

// Bootstrap reports whether the instance founds a new cluster. It is false once the instance has served.
func (d *Data) Bootstrap() bool { return d.scene.Founds(d.in) }

// Size returns the size that the group is to have.
func (d *Data) Size() int { return d.scene.Group.Spec.Size }

// Draining reports whether the instance is to take no new work.
func (d *Data) Draining() bool { return d.in.Info().Draining() }

// TLS reports whether the group's flavor has certificates.
func (d *Data) TLS() bool { return d.scene.Group.SpecOf(d.in).Traits.Access.HasTLS() }

// User returns the name of the group's administrator. It is empty without `auth`.
func (d *Data) User() string { return d.scene.Group.SpecOf(d.in).Traits.Access.User }

// Password returns that administrator's password.
func (d *Data) Password() (string, error) {
	return Link{roster: d.scene.Roster, source: d.source}.Password()
}

// Settings returns those of a flavor that is a folder, each with the type that its author has given it.
func (d *Data) Settings() (map[string]any, error) {
	written := map[string]json.RawMessage{}
	if stored := d.scene.Group.SpecOf(d.in).Settings; len(stored) > 0 {
		if err := json.Unmarshal(stored, &written); err != nil {
			return nil, err
		}
	}
	settings := map[string]any{}
	for name, value := range written {
		// A reference to a secret is none of these.
		_ = take[string](settings, name, value) || take[int](settings, name, value) || take[bool](settings, name, value) || take[[]string](settings, name, value)
	}
	return settings, nil
}

func take[T any](settings map[string]any, name string, value json.RawMessage) bool {
	var typed T
	if json.Unmarshal(value, &typed) != nil {
		return false
	}
	settings[name] = typed
	return true
}

// Published returns what the oldest serving instance of a group publishes, without what cannot be expanded.
func Published(r model.Roster) map[string]string {
	in := sample(r.Group, 0)
	if serving := r.Serving(); len(serving) > 0 {
		in = serving[0]
	}
	published, _ := publish(&model.Scene{Roster: r}, in)
	return published
}
