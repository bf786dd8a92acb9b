package opensearch

import (
	"context"
	"path"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// Access describes the user's own certificates and password.
func (s *Settings) Access() model.Access {
	a := model.Access{Port: httpPort, Scheme: "http://", OnePassword: true}
	if s.TLS != nil {
		a.Scheme = "https://"
	}
	s.TLS.Describe(&a)
	s.Auth.Describe(&a, defaultUser)
	return a
}

// addCertificates puts the user's files where the settings of the security plugin can name them.
func (f *flavor) addCertificates(c *model.Cluster, in *model.InstanceInfo, u *model.Unit) error {
	if f.TLS == nil {
		return nil
	}
	pem, err := f.TLS.Member(c, in)
	u.Files["ca.pem"], u.Files["cert.pem"], u.Files["key.pem"] = pem.CA, pem.Cert, pem.Key
	return err
}

func (*flavor) CheckRotation(_ context.Context, c *model.Cluster, _ *model.Launch) error {
	return model.Refusef("ebb does not manage the security plugin. Change the password with its own tools; for new certificates: ebb restart %s", c.Group)
}

// Rotate is never reached, since CheckRotation refuses.
func (f *flavor) Rotate(ctx context.Context, c *model.Cluster) error {
	return f.CheckRotation(ctx, c, nil)
}

func (f *flavor) Login(c *model.Cluster, name string, issued time.Time) (model.Login, error) {
	return access.Login(c, f.TLS, f.Auth, access.Holder{Name: name, Issued: issued})
}

// Connect gives one node as OPENSEARCH_URL, which takes any request, and all as OPENSEARCH_HOSTS.
func (f *flavor) Connect(c *model.Cluster, login model.Login, dir string) model.Connection {
	var urls []string
	for _, in := range c.Members {
		urls = append(urls, c.Access.Scheme+layout.Endpoint(in, httpPort))
	}
	conn := model.Connection{Env: map[string]string{"OPENSEARCH_URL": urls[0], "OPENSEARCH_HOSTS": strings.Join(urls, ",")}}
	if login.User != "" {
		conn.Env["OPENSEARCH_USERNAME"], conn.Env["OPENSEARCH_PASSWORD"] = login.User, login.Password
	}
	if login.CA != "" {
		conn.Files, conn.Env["CURL_CA_BUNDLE"] = map[string]string{"ca.pem": login.CA}, path.Join(dir, "ca.pem")
	}
	return conn
}
