package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// Access says that an account has one password.
func (s *Settings) Access() model.Access {
	a := model.Access{Port: sqlPort, OnePassword: true}
	s.TLS.Describe(&a)
	s.account().Describe(&a, administrator)
	return a
}

func prober() access.Prober {
	return access.Prober{AnyClient: true, Ask: func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config) error {
		password, err := secret(c, superuser)
		if err != nil {
			return err
		}
		db, err := connect(ctx, c, in, config, superuser, password)
		if err != nil {
			return errors.New(plain(err))
		}
		db.close()
		return nil
	}}
}

// CheckRotation has nothing against a password, which ebb sets with Patroni's account.
func (f *flavor) CheckRotation(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	return f.TLS.CheckFiles(ctx, c, s.InstanceInfo, prober())
}

// Rotate changes the password on the primary, and the replicas copy that.
func (f *flavor) Rotate(ctx context.Context, c *model.Cluster) error {
	if c.Credentials.Rotation.What != model.Password {
		return f.TLS.Confirm(ctx, c, prober())
	}
	s, err := f.led(ctx, c)
	if err != nil {
		return err
	}
	return s.setPassword(ctx)
}

func (s *survey) setPassword(ctx context.Context) error {
	held, err := s.f.account().Passwords(s.c)
	if err != nil {
		return err
	}
	db, err := s.f.enter(ctx, s.c, s.primary)
	if err == nil {
		defer db.close()
		err = db.setAccount(ctx, s.c.Access.User, held.Accepted[0])
	}
	if err != nil {
		return fmt.Errorf("cannot set the password of %s: %s", s.c.Access.User, plain(err))
	}
	return nil
}

// Login returns the administrator's account, and the authority to trust.
func (f *flavor) Login(c *model.Cluster, name string, issued time.Time) (model.Login, error) {
	return access.Login(c, f.TLS, f.account(), access.Holder{Name: name, CommonName: access.ClientName, Issued: issued})
}

// Connect sets the variables of libpq, which finds the primary among several members.
func (f *flavor) Connect(c *model.Cluster, login model.Login, dir string) model.Connection {
	var hosts, ports []string
	for _, in := range c.Members {
		hosts, ports = append(hosts, in.Address), append(ports, strconv.Itoa(in.Ports[sqlPort]))
	}
	conn := model.Connection{Env: map[string]string{
		"PGHOST": strings.Join(hosts, ","), "PGPORT": strings.Join(ports, ","), "PGUSER": login.User, "PGPASSWORD": login.Password, "PGDATABASE": "postgres",
	}}
	if len(c.Members) > 1 {
		conn.Env["PGTARGETSESSIONATTRS"] = "read-write"
	}
	if login.CA != "" {
		conn.Files = map[string]string{"ca.pem": login.CA}
		if conn.Env["PGSSLROOTCERT"], conn.Env["PGSSLMODE"] = path.Join(dir, "ca.pem"), "verify-full"; f.TLS.ServerName != "" {
			conn.Env["PGSSLMODE"] = "verify-ca" // its certificates do not have its addresses
		}
	}
	return conn
}

// ReloadFiles reaches a member whose certificate has expired, too. It is not done before Patroni serves the new
// one, since that overlooks it in a reload which also changes its settings.
func (f *flavor) ReloadFiles(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	m, err := f.memberOf(c, in)
	if err == nil && f.TLS != nil {
		m.api.TLS, err = f.TLS.RenewalConfig(c, in)
	}
	if err == nil {
		_, err = m.api.Do(ctx, http.MethodPost, "/reload", nil)
	}
	switch {
	case err != nil && in.Phase != model.Serving && !in.Draining():
		return model.Pendingf("its Patroni does not answer yet: %v", err)
	case err != nil:
		return fmt.Errorf("cannot have its Patroni read its files: %w", err)
	case f.TLS == nil:
		return nil
	}
	return f.servesItsCertificate(ctx, c, m)
}

func (f *flavor) servesItsCertificate(ctx context.Context, c *model.Cluster, m *member) error {
	files, err := f.TLS.Member(c, m.in)
	if err != nil {
		return err
	}
	own, err := tls.X509KeyPair([]byte(files.Cert), []byte(files.Key))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := c.Dial(ctx, m.in, m.in.Ports[apiPort])
	if err == nil {
		defer conn.Close()
		secure := tls.Client(conn, m.api.TLS)
		if err = secure.HandshakeContext(ctx); err == nil && secure.ConnectionState().PeerCertificates[0].Equal(own.Leaf) {
			return nil
		}
	}
	return model.Pendingf("its Patroni has yet to serve its new certificate")
}
