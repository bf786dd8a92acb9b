package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

// Access says that etcd reads its own certificate at each connection, and its authorities only at a start.
func (s *Settings) Access() model.Access {
	a := model.Access{Port: clientPort, Scheme: "http://", RestartsForAuthority: true, OnePassword: true}
	if s.TLS != nil {
		a.Scheme = "https://"
	}
	s.TLS.Describe(&a)
	s.Auth.Describe(&a, rootUser)
	return a
}

// checkOwnFiles refuses a unit that would ignore the certificates that ebb issues.
func checkOwnFiles(u model.UnitSpec, d *adapter.Description) {
	for _, flag := range []string{"trusted-ca-file", "cert-file", "key-file", "auto-tls"} {
		for _, name := range []string{flag, "peer-" + flag} {
			if _, set := u.Env[variable(name)]; set || layout.HasFlag(&model.Unit{Command: u.Command, UnitText: u.UnitText}, name) {
				d.Refuse("units."+u.Name, "with tls: auto, ebb sets "+name, "remove it from the unit")
			}
		}
	}
}

func prober() access.Prober {
	return access.Prober{Ask: func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config) error {
		conn, err := dialMember(c, in, config)
		if err != nil {
			return err
		}
		defer conn.Close()
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if _, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}); silent(err) {
			theirs, ours := access.Rejections(err.Error())
			return errors.New(cmp.Or(theirs, ours, plain(err)))
		}
		return nil
	}}
}

// CheckRotation sees that ebb can get in to the member, before and after.
func (f *flavor) CheckRotation(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	if c.Credentials.Rotation.What != model.Password {
		return f.TLS.CheckFiles(ctx, c, s.InstanceInfo, prober())
	}
	if f.TLS.Issued() {
		return nil // Rotate needs no password
	}
	alone := &flavor{Settings: f.Settings, pool: newPool()} // observations go on with the password that they have
	defer alone.Close()
	p, err := alone.probe(ctx, c, s.InstanceInfo)
	if err == nil && p.has(loginRefused) {
		return model.Refusef("%s", access.UnknownPassword)
	}
	return err
}

// Rotate changes the password, which the cluster keeps with its data.
func (f *flavor) Rotate(ctx context.Context, c *model.Cluster) error {
	if c.Credentials.Rotation.What != model.Password || f.Auth == nil {
		return f.TLS.Confirm(ctx, c, prober())
	}
	held, err := f.Auth.Passwords(c)
	if err != nil {
		return err
	}
	for _, in := range slices.SortedStableFunc(slices.Values(c.Members), func(a, b *model.InstanceInfo) int { return kit.CompareWitnesses(c, a, b) }) {
		if err = f.setPassword(ctx, c, in, held.Accepted[0]); err == nil {
			return nil
		}
	}
	return fmt.Errorf("cannot change the password of %s: %s", c.Access.User, plain(err))
}

// setPassword changes the password through one member, unless that accepts it already. Where ebb is the
// authority it comes with a certificate of root, so that a lost password can be replaced too.
func (f *flavor) setPassword(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, password string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*changeTimeout) // each call hashes a password
	defer cancel()
	own := newSession()
	defer own.closeAll()
	cl, err := f.clientOver(own, c, in)
	if err != nil {
		return err
	}
	logIn := func() error {
		answer, err := pb.NewAuthClient(cl.ClientConn).Authenticate(ctx, &pb.AuthenticateRequest{Name: cl.user, Password: password})
		return cmp.Or(err, cl.checkCluster(answer))
	}
	if err := logIn(); !is(err, rpctypes.ErrAuthFailed) {
		return err
	}
	administrator := cl
	if f.TLS.Issued() {
		config, err := f.TLS.ConfigAs(c, in, rootUser)
		if err != nil {
			return err
		}
		administrator = &client{session: own, cluster: c.ID}
		if administrator.ClientConn, err = dialMember(c, in, config); err != nil {
			return err
		}
		defer administrator.Close()
	}
	if _, err := pb.NewAuthClient(administrator).UserChangePassword(ctx, &pb.AuthUserChangePasswordRequest{Name: cl.user, Password: password}); err != nil {
		return err
	}
	return logIn()
}

// Login returns the administrator's account, and a certificate that is no account by itself. That has no
// common name, since etcd's HTTP interface turns away any that has one.
func (f *flavor) Login(c *model.Cluster, name string, issued time.Time) (model.Login, error) {
	return access.Login(c, f.TLS, f.Auth, access.Holder{Name: name, Issued: issued})
}

// Connect sets etcdctl's variables.
func (f *flavor) Connect(c *model.Cluster, login model.Login, dir string) model.Connection {
	var endpoints []string
	for _, in := range c.Members {
		endpoints = append(endpoints, f.url(layout.Endpoint(in, clientPort)))
	}
	conn := model.Connection{Env: map[string]string{"ETCDCTL_ENDPOINTS": strings.Join(endpoints, ",")}}
	if login.User != "" {
		conn.Env["ETCDCTL_USER"] = login.User + ":" + login.Password
	}
	if login.Cert != "" {
		conn.Files = map[string]string{"ca.pem": login.CA, "client.pem": login.Cert, "client-key.pem": login.Key}
		conn.Env["ETCDCTL_CACERT"], conn.Env["ETCDCTL_CERT"], conn.Env["ETCDCTL_KEY"] = path.Join(dir, "ca.pem"), path.Join(dir, "client.pem"), path.Join(dir, "client-key.pem")
	}
	return conn
}
