package etcd

import (
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// notes is what a member's record remembers.
type notes struct {
	access.Mode
	// Strangers are the members that were not ebb's when this one enrolled, as NAME=URL.
	Strangers []string `json:"strangers,omitempty"`
}

// identityVariables decide which cluster a member founds or joins, so the user may not set them.
func identityVariables() []string {
	return []string{"ETCD_NAME", "ETCD_INITIAL_CLUSTER", "ETCD_INITIAL_CLUSTER_STATE", "ETCD_INITIAL_ADVERTISE_PEER_URLS"}
}

// Configure sets ETCD_ variables, which every etcd reads whatever wraps it.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	u, err := layout.Main(s)
	if err != nil {
		return err
	}
	listen := func(port string) string {
		return f.url(net.JoinHostPort(layout.ListenAddress(s.InstanceInfo, u), strconv.Itoa(s.Ports[port])))
	}
	set(u, "name", s.Name)
	set(u, "data-dir", s.Volumes[dataVolume].Path)
	set(u, "listen-client-urls", listen(clientPort))
	set(u, "listen-peer-urls", listen(peerPort))
	set(u, "advertise-client-urls", f.url(layout.Endpoint(s.InstanceInfo, clientPort)))
	set(u, "initial-advertise-peer-urls", f.peerURL(s.InstanceInfo))
	set(u, "initial-cluster", strings.Join(f.initialCluster(c, s.InstanceInfo), ","))
	// In 3.4 a member that comes back would otherwise depose the leader.
	set(u, "pre-vote", "true")
	if f.History > 0 {
		set(u, "auto-compaction-mode", "periodic")
		set(u, "auto-compaction-retention", f.History.Std().String())
	}
	if s.Bootstrap && c.ID == "" {
		set(u, "initial-cluster-state", "new")
		set(u, "initial-cluster-token", s.ID)
	} else {
		set(u, "initial-cluster-state", "existing")
	}
	if f.TLS == nil {
		return nil
	}
	return f.configureTLS(c, s.InstanceInfo, u)
}

// initialCluster is read only by a member without data. One that has joined and then lost its
// data has forgotten its votes, so it is told of no peer, and exits.
func (f *flavor) initialCluster(c *model.Cluster, in *model.InstanceInfo) []string {
	peers := []string{in.Name + "=" + f.peerURL(in)}
	if in.Bootstrap || in.Reached >= model.Served {
		return peers
	}
	for _, other := range c.Members {
		if other.ID != in.ID && other.Member != "" && other.Phase != model.Stopping {
			peers = append(peers, other.Name+"="+f.peerURL(other))
		}
	}
	var n notes
	if json.Unmarshal(in.Notes, &n) == nil {
		peers = slices.Concat(peers, n.Strangers)
	}
	return peers
}

func (f *flavor) configureTLS(c *model.Cluster, in *model.InstanceInfo, u *model.Unit) error {
	pem, err := f.TLS.Member(c, in)
	if err != nil {
		return err
	}
	for _, file := range []struct{ flag, name, content string }{
		{"trusted-ca-file", "etcd-ca.pem", pem.CA},
		{"cert-file", "etcd-cert.pem", pem.Cert},
		{"key-file", "etcd-key.pem", pem.Key},
	} {
		if given(u, file.flag) && given(u, "peer-"+file.flag) {
			continue
		}
		path, err := layout.AddFile(u, file.name, file.content)
		if err != nil {
			return err
		}
		set(u, file.flag, path)
		set(u, "peer-"+file.flag, path)
	}
	set(u, "client-cert-auth", "true")
	set(u, "peer-client-cert-auth", "true")
	if f.TLS.Auto { // or a client's certificate would open the peer port, which asks for no password
		set(u, "peer-cert-allowed-cn", access.MemberName)
	}
	return nil
}

// set gives a flag by its variable, unless the user has given either: etcd refuses to start with both.
func set(u *model.Unit, flag, value string) {
	if !given(u, flag) {
		u.Env = append(u.Env, variable(flag)+"="+value)
	}
}

func given(u *model.Unit, flag string) bool {
	_, ok := layout.Variable(u, variable(flag))
	return ok || layout.HasFlag(u, flag)
}

func variable(flag string) string {
	return "ETCD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}
