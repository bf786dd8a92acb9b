package model

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"strconv"
)

// Roster is a group with its instances, oldest first.
type Roster struct {
	Group     *Group
	Instances []*Instance
}

// Scene is a snapshot of a group and of the groups around it.
type Scene struct {
	Roster
	// Related holds the groups that it depends on, that depend on it, or that share its cluster.
	Related []Roster
	// Leader is the ID of the instance that led at the last observation.
	Leader string
	// Healthy maps the ID of each instance whose health is known to that, for a group that runs hooks.
	Healthy map[string]bool
}

// Find returns the instance with this ID, or nil.
func (r Roster) Find(id string) *Instance {
	for _, in := range r.Instances {
		if in.ID == id {
			return in
		}
	}
	return nil
}

// Serving returns the instances that a link to the group lists.
func (r Roster) Serving() []*Instance {
	var serving []*Instance
	for _, in := range r.Instances {
		if in.Phase == Serving {
			serving = append(serving, in)
		}
	}
	return serving
}

// Peers returns the instances that have been made and are not on their way out.
func (r Roster) Peers() []*Instance {
	var peers []*Instance
	for _, in := range r.Instances {
		if !in.MadeAt.IsZero() && in.Phase.Life() == Alive && in.Phase != Draining {
			peers = append(peers, in)
		}
	}
	return peers
}

// Reach says how to reach one of the roster's instances as a machine.
func (r Roster) Reach(in *Instance) *Host {
	spec := r.Group.Spec
	host := &Host{ID: in.ID, Name: in.Name, Machine: in.Machine, Dir: spec.Dir, Borrowed: r.Group.SpecOf(in).Traits.Borrowed}
	if spec.SSH != nil {
		host.SSH = *spec.SSH
	}
	for _, m := range spec.Traits.Pool { // a corrected inventory applies to the machines in use, too
		if host.Borrowed && m.Address == in.Address {
			host.SSHAddress, host.HostKey = m.SSHAddress, m.HostKey
		}
	}
	if port := in.Ports["ssh"]; port != 0 && host.SSHAddress == "" {
		host.SSHAddress = net.JoinHostPort(in.Address, strconv.Itoa(port))
	}
	return host
}

// Sibling returns the related group of this name.
func (s *Scene) Sibling(name string) (Roster, bool) {
	for _, r := range s.Related {
		if r.Group.Key.Name() == name {
			return r, true
		}
	}
	return Roster{}, false
}

// Founding reports whether no instance has served yet.
func (r Roster) Founding() bool {
	return !slices.ContainsFunc(r.Instances, func(in *Instance) bool { return in.Reached == Served && in.Phase.Life() == Alive })
}

// Founds reports whether an instance is among the first of a new cluster, and has yet to serve.
func (r Roster) Founds(in *Instance) bool {
	return in.Reached < Served && (in.Bootstrap || r.Group.Spec.Traits.FoundedTogether && r.Group.Spec.Cluster == "" && r.Founding())
}

// ClusterGroups returns the other groups of the group's cluster.
func (s *Scene) ClusterGroups() (others []Roster) {
	own := s.Group
	for _, r := range s.Related {
		if follows := r.Group.Spec.Cluster; r.Group.Key.Name() == own.Spec.Cluster || follows != "" && (follows == own.Key.Name() || follows == own.Spec.Cluster) {
			others = append(others, r)
		}
	}
	return others
}

// Lead returns the group that has founded the cluster, which may be this one.
func (s *Scene) Lead() *Group {
	if lead, ok := s.Sibling(s.Group.Spec.Cluster); ok {
		return lead.Group
	}
	return s.Group
}

// HostOf returns the host that an instance of the scene runs on, or nil.
func (s *Scene) HostOf(in *Instance) *Host {
	if in.Host == "" {
		return nil
	}
	for _, r := range s.Related {
		if host := r.Find(in.Host); host != nil {
			return r.Reach(host)
		}
	}
	return nil
}

// Linked reports whether either group needs the other.
func Linked(a, b *Group) bool {
	return slices.Contains(a.Spec.Needs, b.Key.Name()) || slices.Contains(b.Spec.Needs, a.Key.Name())
}

// Watches reports whether the files or hooks of g follow the serving instances of other.
func (g *Group) Watches(other *Group) bool {
	return g.Spec.HasLinkHooks() && Linked(g, other) ||
		g.Spec.HasFiles() && slices.Contains(g.Spec.Needs, other.Key.Name())
}

// LinkPeers returns the serving instances of all linked groups, if hooks want to know them.
func (s *Scene) LinkPeers() []LinkPeer {
	var peers []LinkPeer
	for _, r := range s.Related {
		if s.Group.Spec.HasLinkHooks() && Linked(s.Group, r.Group) {
			for _, in := range r.Serving() {
				peers = append(peers, LinkPeer{ID: in.ID, Group: r.Group.Key.Name(), Name: in.Name, Address: in.Address})
			}
		}
	}
	return peers
}

// Digest sums up what the group's files and link hooks follow, its credentials too. It is empty if they follow nothing.
func (s *Scene) Digest() string {
	spec := s.Group.Spec
	own := s.Group.credentialsDigest()
	follows := spec.HasLinkHooks() || own != ""
	if !follows && !spec.HasFiles() {
		return ""
	}
	sum := sha256.New()
	fmt.Fprint(sum, own)
	add := func(instances []*Instance) {
		follows = true
		for _, in := range instances {
			fmt.Fprintln(sum, in.ID, in.Address, in.Ports)
		}
	}
	if spec.FilesUse("Peers") || spec.FilesUse("Members") {
		add(s.Peers())
	}
	if spec.FilesUse("Cluster") {
		for _, r := range s.ClusterGroups() {
			add(r.Peers())
		}
	}
	if spec.FilesUse("Size") {
		follows = true
		fmt.Fprintln(sum, spec.Size)
	}
	if spec.FilesUse("Bootstrap") || spec.FilesUse("Draining") {
		follows = true
		fmt.Fprintln(sum, s.Founding())
	}
	for _, r := range s.Related {
		if s.Group.Watches(r.Group) {
			fmt.Fprintln(sum, r.Group.Key, r.Group.Spec.Publish)
			fmt.Fprint(sum, r.Group.credentialsDigest())
			add(r.Serving())
		}
	}
	if !follows {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}
