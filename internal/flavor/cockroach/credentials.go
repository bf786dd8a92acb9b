package cockroach

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"path"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

const rootUser = "root"

// Access says that a node reads its certificates and authorities again on SIGHUP.
func (s *Settings) Access() model.Access {
	a := model.Access{Port: sqlPort}
	s.TLS.Describe(&a)
	return a
}

// reloadCommand returns the command that has a node read its certificates, or nil. A script around the
// server would end on the signal. In a container the first process passes it on.
func reloadCommand(command, own []string) []string {
	if len(own) > 0 || len(command) == 0 || !strings.HasPrefix(path.Base(command[0]), "cockroach") {
		return own
	}
	return []string{"sh", "-c", `kill -HUP "${EBB_PID:-1}"`}
}

const noReload = "ebb cannot signal a server that a script or a unit file starts"

// prober uses the HTTP port, which serves the node's certificate and asks clients for none.
func prober() access.Prober {
	return access.Prober{AnyClient: true, Ask: func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config) error {
		transport := &http.Transport{TLSClientConfig: config, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return c.Dial(ctx, in, in.Ports[httpPort])
		}}
		defer transport.CloseIdleConnections()
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		_, _, err := get(ctx, transport, "https://"+layout.Endpoint(in, httpPort)+"/health")
		return err
	}}
}

// CheckRotation refuses files that a node would not read, or could not use.
func (f *flavor) CheckRotation(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	if len(s.Units[0].Reload) == 0 {
		return model.Refusef("%s: give the unit a `reload` that sends SIGHUP, or run `ebb restart %s`", noReload, c.Group)
	}
	return f.TLS.CheckFiles(ctx, c, s.InstanceInfo, prober())
}

// Rotate checks the certificate that each node serves.
func (f *flavor) Rotate(ctx context.Context, c *model.Cluster) error {
	return f.TLS.Confirm(ctx, c, prober())
}

// Login returns a certificate of root.
func (f *flavor) Login(c *model.Cluster, name string, issued time.Time) (model.Login, error) {
	login, err := access.Login(c, f.TLS, nil, access.Holder{Name: name, CommonName: rootUser, Issued: issued})
	login.User = rootUser
	return login, err
}

// Connect sets the variables of the cockroach CLI.
func (f *flavor) Connect(c *model.Cluster, login model.Login, dir string) model.Connection {
	conn := model.Connection{Env: map[string]string{"COCKROACH_HOST": layout.Endpoint(c.Members[0], sqlPort)}}
	if f.TLS == nil {
		conn.Env["COCKROACH_INSECURE"] = "true"
		return conn
	}
	conn.Env["COCKROACH_CERTS_DIR"], conn.Files = dir, map[string]string{"ca.crt": login.CA, "client.root.crt": login.Cert, "client.root.key": login.Key}
	return conn
}
