package cockroach

import (
	"net"
	"path"
	"strconv"
	"strings"

	"example.com/ebb/internal/layout"
	"example.com/ebb/internal/model"
)

// maxSeeds bounds --join. A node needs only one that answers.
const maxSeeds = 5

// Configure appends flags to the server's command. A unit file gets them as $COCKROACH_FLAGS.
func (f *flavor) Configure(c *model.Cluster, s *model.Subject) error {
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
		return net.JoinHostPort(layout.ListenAddress(s.Instance, u), strconv.Itoa(s.Ports[port]))
	}
	set("store", s.Volumes[dataVolume].Path)
	set("listen-addr", listen(sqlPort))
	set("advertise-addr", layout.Endpoint(s.Instance, sqlPort))
	set("http-addr", listen(httpPort))
	set("join", strings.Join(seeds(c, s.Instance), ","))
	if s.Zone != "" {
		set("locality", "zone="+s.Zone)
	}
	if f.TLS == nil {
		set("insecure", "true")
	} else {
		dir, err := f.addCerts(c, s.Instance, u)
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
func seeds(c *model.Cluster, in *model.Instance) []string {
	var endpoints []string
	for _, other := range c.Members {
		if other.ID != in.ID && other.Member != "" && other.Phase.Life() == model.Alive && len(endpoints) < maxSeeds {
			endpoints = append(endpoints, layout.Endpoint(other, sqlPort))
		}
	}
	if len(endpoints) == 0 {
		return []string{layout.Endpoint(in, sqlPort)}
	}
	return endpoints
}

// addCerts gives the node its certificate, and the CLI beside it root's. It returns their folder.
func (f *flavor) addCerts(c *model.Cluster, in *model.Instance, u *model.Unit) (dir string, err error) {
	node, err := f.TLS.Member(c, in)
	if err != nil {
		return "", err
	}
	root, err := f.TLS.Client(c, in)
	if err != nil {
		return "", err
	}
	for name, content := range map[string]string{
		"ca.crt": node.CA, "node.crt": node.Cert, "node.key": node.Key, "client.root.crt": root.Cert, "client.root.key": root.Key,
	} {
		file, err := layout.AddFile(u, name, content)
		if err != nil {
			return "", err
		}
		dir = path.Dir(file)
	}
	return dir, nil
}
