package cockroach

import (
	"net"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// maxSeeds bounds --join. A node needs only one that answers.
const maxSeeds = 5

// Configure appends flags to the server's command. A unit file gets them as $COCKROACH_FLAGS.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	u, err := layout.Main(s)
	if err != nil {
		return err
	}
	var flags []string
	set := func(name, value string) {
		if !layout.HasFlag(u, name) {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	listen := func(port string) string {
		return net.JoinHostPort(layout.ListenAddress(s.InstanceInfo, u), strconv.Itoa(s.Ports[port]))
	}
	set("store", s.Volumes[dataVolume].Path)
	rpc := f.rpcPortOf(c, s.InstanceInfo)
	set("listen-addr", listen(rpc))
	set("advertise-addr", layout.Endpoint(s.InstanceInfo, rpc))
	if rpc != sqlPort {
		set("sql-addr", listen(sqlPort))
		set("advertise-sql-addr", layout.Endpoint(s.InstanceInfo, sqlPort))
	}
	set("http-addr", listen(httpPort))
	set("join", strings.Join(f.seeds(c, s.InstanceInfo), ","))
	if s.Zone != "" {
		set("locality", "zone="+s.Zone)
	}
	if f.TLS == nil {
		set("insecure", "true")
	} else {
		dir, err := f.addCerts(c, s.InstanceInfo, u)
		if err != nil {
			return err
		}
		set("certs-dir", dir)
	}
	if len(u.Command) == 0 {
		u.Env = append(u.Env, "COCKROACH_FLAGS="+strings.Join(flags, " "))
	} else {
		u.Command = append(u.Command, flags...)
	}
	return nil
}

// seeds returns the nodes to join through. The founder names itself, and waits for `init`: without
// --join older versions found a cluster of their own whenever their store is empty.
func (f *flavor) seeds(c *model.Cluster, in *model.InstanceInfo) []string {
	var endpoints []string
	for _, other := range c.Members {
		if other.ID != in.ID && other.Member != "" && other.Phase.Life() == model.Alive && len(endpoints) < maxSeeds {
			endpoints = append(endpoints, f.rpcEndpoint(c, other))
		}
	}
	if len(endpoints) == 0 {
		return []string{f.rpcEndpoint(c, in)}
	}
	return endpoints
}
