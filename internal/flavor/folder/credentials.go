package folder

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"text/template"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

// The names of the TLS files, among a member's files and a client's.
const (
	caFile   = "ca.pem"
	certFile = "cert.pem"
	keyFile  = "key.pem"
)

const (
	handshakeTimeout = 2 * time.Second
	// refusalWithin is how long a server has, after the handshake, to refuse a client's certificate.
	refusalWithin = 300 * time.Millisecond
)

// Access says that an account has one password, which its members read from their files.
func (s *Settings) Access() (a model.Access) {
	client := s.Folder.Client
	if client == nil {
		return a
	}
	a.Port, a.Scheme, a.OnePassword = client.Port, client.Scheme, true
	if s.TLS != nil && client.TLS != nil {
		a.Scheme, a.RestartsForAuthority = cmp.Or(client.TLS.Scheme, a.Scheme), client.TLS.RestartsForAuthority
	}
	s.TLS.Describe(&a)
	s.Auth.Describe(&a, client.User)
	return a
}

// Configure gives the member its certificate. All else is in the folder's templates.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	if f.TLS == nil {
		return nil
	}
	u, err := layout.Main(s)
	if err != nil {
		return err
	}
	pem, err := f.TLS.Member(c, s.InstanceInfo)
	for name, content := range map[string]string{caFile: pem.CA, certFile: pem.Cert, keyFile: pem.Key} {
		if err == nil {
			_, err = layout.AddFile(u, name, content)
		}
	}
	return err
}

func (f *flavor) ReloadFiles(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	return f.do(ctx, c, stepOn(model.OpReload, in))
}

// clientData is what the templates under client.env can name. CA, Cert and Key are paths.
type clientData struct{ Endpoints, User, Password, CA, Cert, Key string }

func (d clientData) expand(text string) (string, error) {
	var out strings.Builder
	t, err := template.New("").Parse(text)
	if err == nil {
		err = t.Execute(&out, d)
	}
	return out.String(), err
}

func (f *flavor) Login(c *model.Cluster, name string, issued time.Time) (model.Login, error) {
	return access.Login(c, f.TLS, f.Auth, access.Holder{Name: name, CommonName: access.ClientName, Issued: issued})
}

// Connect gives ebb's own variables, and those of the folder that are not empty.
func (f *flavor) Connect(c *model.Cluster, login model.Login, dir string) model.Connection {
	var endpoints []string
	for _, in := range c.Members {
		if kit.HasEndpoint(in, f.Folder.Client.Port) {
			endpoints = append(endpoints, c.Access.Scheme+layout.Endpoint(in, f.Folder.Client.Port))
		}
	}
	var conn model.Connection
	d := clientData{Endpoints: strings.Join(endpoints, ","), User: login.User, Password: login.Password}
	if login.Cert != "" {
		conn.Files = map[string]string{caFile: login.CA, certFile: login.Cert, keyFile: login.Key}
		d.CA, d.Cert, d.Key = path.Join(dir, caFile), path.Join(dir, certFile), path.Join(dir, keyFile)
	}
	conn.Env = map[string]string{
		"EBB_ENDPOINTS": d.Endpoints, "EBB_USER": d.User, "EBB_PASSWORD": d.Password, "EBB_TLS_CA": d.CA, "EBB_TLS_CERT": d.Cert, "EBB_TLS_KEY": d.Key,
	}
	for name, text := range f.Folder.Client.Env {
		conn.Env[name], _ = d.expand(text) // Describe has tried it
	}
	maps.DeleteFunc(conn.Env, func(_, value string) bool { return value == "" })
	return conn
}

// clientVariables returns those of Connect for a step. On a host it uses the member's own TLS files, and
// otherwise files that last until cleanUp.
func (f *flavor) clientVariables(c *model.Cluster, in *model.InstanceInfo, onHost bool) (env []string, cleanUp func(), err error) {
	if cleanUp = func() {}; f.Folder.Client == nil {
		return nil, cleanUp, nil
	}
	login, err := f.Login(c, "the flavor's program", time.Now())
	var dir string
	switch {
	case err != nil:
		return nil, nil, err
	case login.Cert == "":
	case onHost && in != nil:
		if s, err := c.Launch(in); err == nil && len(s.Units) > 0 { // or it has no files
			dir, _ = layout.Variable(&s.Units[0], "EBB_FILES")
		}
	case !onHost:
		if dir, err = f.writeClientFiles(login); err != nil {
			return nil, nil, err
		}
		cleanUp = func() { _ = os.RemoveAll(dir) } // the next controller clears what is left
	}
	conn := f.Connect(c, login, dir)
	for _, name := range slices.Sorted(maps.Keys(conn.Env)) {
		env = append(env, name+"="+conn.Env[name])
	}
	return env, cleanUp, nil
}

func (f *flavor) writeClientFiles(login model.Login) (dir string, err error) {
	parent := path.Join(f.home, model.ScratchFolder)
	if err = os.MkdirAll(parent, 0o700); err == nil {
		dir, err = os.MkdirTemp(parent, "client")
	}
	for name, content := range map[string]string{caFile: login.CA, certFile: login.Cert, keyFile: login.Key} {
		if err == nil {
			err = os.WriteFile(path.Join(dir, name), []byte(content), 0o600)
		}
	}
	return dir, err
}

func (f *flavor) handshakes() bool { return f.TLS != nil && f.Folder.Client.TLS.Handshake }

func (f *flavor) handshake(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	plain, err := c.Dial(ctx, in, in.Ports[f.Folder.Client.Port])
	if err != nil {
		return nil, err
	}
	conn := tls.Client(plain, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	return conn, nil
}

// noteCertificates has each member show its certificate. Where it cannot, the record says when they expire.
func (f *flavor) noteCertificates(ctx context.Context, c *model.Cluster, view *model.ClusterView) {
	if !f.handshakes() {
		if life := c.Access.ValidFor.Std(); f.TLS.Issued() {
			view.Expiry = model.Expiry{At: c.Credentials.Issued.Add(life), Life: life}
		}
		return
	}
	rejected := layout.Each(c.Members, func(in *model.InstanceInfo) string {
		config, err := f.TLS.Config(c, in)
		if err != nil || !kit.HasEndpoint(in, f.Folder.Client.Port) {
			return ""
		}
		conn, err := f.handshake(ctx, c, in, config)
		if err != nil {
			theirs, _ := access.Rejections(err.Error())
			return theirs
		}
		_ = conn.Close()
		return ""
	})
	for i, in := range c.Members {
		if member := view.Members[in.ID]; rejected[i] != "" && !member.Up {
			member.Unknown, member.Detail = true, "its certificate: "+rejected[i]
			view.Members[in.ID], view.Remedies = member, f.TLS.Remedies(c, rejected[i], nil, false)
		}
	}
}

func (f *flavor) prober() access.Prober {
	return access.Prober{AnyClient: !f.Folder.Client.TLS.ClientCertificates, Ask: func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config) error {
		conn, err := f.handshake(ctx, c, in, config)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetReadDeadline(time.Now().Add(refusalWithin))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		return nil
	}}
}

// rotation is the stage that the step rotate is to complete.
type rotation struct {
	What  model.Rotated `json:"what"`
	Stage model.Stage   `json:"stage"`
}

// CheckRotation refuses one of which nothing could show that it has taken effect.
func (f *flavor) CheckRotation(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	what := c.Credentials.Rotation.What
	if what != model.Password && f.handshakes() {
		return f.TLS.CheckFiles(ctx, c, s.InstanceInfo, f.prober())
	}
	if !f.Folder.Takes(model.OpRotate) {
		return model.Refusef("the flavor has no step rotate, so nothing would show that members have taken the new %s", what)
	}
	return nil
}

func (f *flavor) Rotate(ctx context.Context, c *model.Cluster) error {
	r := &c.Credentials.Rotation
	k := call{input: input{Step: model.OpRotate, Rotation: &rotation{r.What, r.Stage}}, env: []string{"EBB_ROTATE=" + string(r.What), "EBB_STAGE=" + string(r.Stage)}}
	if r.What == model.Password && f.Auth != nil {
		held, err := f.Auth.Passwords(c)
		if err != nil {
			return err
		}
		k.env = append(k.env, fmt.Sprint("EBB_OLD_PASSWORD=", string(r.From)), "EBB_NEW_PASSWORD="+held.Accepted[0])
	}
	if err := f.do(ctx, c, k); err != nil || !f.handshakes() {
		return err
	}
	return f.TLS.Confirm(ctx, c, f.prober())
}
