package access

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/generate"
	"example.com/ebb/internal/core/model"
)

// The common names in the certificates that ebb issues. Neither is an account of any cluster, so a
// certificate alone lets nobody in where there is a password.
const (
	MemberName = "node"
	ClientName = "ebb-client"
)

// PEM is the authorities to trust, and a certificate with its key.
type PEM struct{ CA, Cert, Key string }

// Member returns what the instance presents.
func (t *TLS) Member(c *model.Cluster, in *model.InstanceInfo) (PEM, error) {
	if !t.Auto {
		return t.readPair(c, in)
	}
	key, err := generate.MemberKey(&c.Credentials, in.ID)
	if err != nil {
		return PEM{}, err
	}
	// Members on one machine connect to each other from its loopback address.
	hosts := append([]string{in.Address, "localhost", "127.0.0.1", "::1"}, c.Access.Names...)
	return issue(c, c.Credentials.Authorities().Members, generate.Subject{Key: key, CommonName: MemberName, Hosts: hosts, Issued: c.Credentials.Issued})
}

// Holder is a client that gets a certificate.
type Holder struct {
	// Name tells its key from those of others.
	Name, CommonName string
	Issued           time.Time
}

// ownHolder is ebb itself. Its certificate is always new, so it never expires.
func ownHolder() Holder {
	return Holder{Name: "ebb itself", CommonName: ClientName, Issued: time.Now()}
}

// Client returns what a client presents to the instance. Of the user's files, each gets ebb's own pair.
func (t *TLS) Client(c *model.Cluster, in *model.InstanceInfo, h Holder) (PEM, error) {
	if !t.Auto {
		return t.read(c, in, cmp.Or(t.ClientCert, t.Cert), cmp.Or(t.ClientKey, t.Key))
	}
	return issueClient(c, c.Credentials.Authorities().Clients, h)
}

func issueClient(c *model.Cluster, signer model.Seed, h Holder) (PEM, error) {
	key, err := generate.ClientKey(&c.Credentials, h.Name)
	if err != nil {
		return PEM{}, err
	}
	return issue(c, signer, generate.Subject{Key: key, CommonName: h.CommonName, Issued: h.Issued})
}

func issue(c *model.Cluster, signer model.Seed, s generate.Subject) (PEM, error) {
	authority, err := generate.NewAuthority(signer)
	if err != nil {
		return PEM{}, err
	}
	s.Life = c.Access.ValidFor.Std()
	pem := PEM{Key: s.Key.PEM}
	if pem.Cert, err = authority.Issue(s); err != nil {
		return PEM{}, err
	}
	for _, seed := range c.Credentials.Authorities().Accepted {
		trusted := authority
		if seed != signer {
			if trusted, err = generate.NewAuthority(seed); err != nil {
				return PEM{}, err
			}
		}
		pem.CA += trusted.PEM
	}
	return pem, nil
}

// Login returns what a client needs for a cluster with these settings, either of which may be nil.
func Login(c *model.Cluster, t *TLS, a *Auth, h Holder) (login model.Login, err error) {
	if a != nil {
		login.User = c.Access.User
		if login.Password, err = a.Secret(c); err != nil {
			return login, err
		}
	}
	if t == nil {
		return login, nil
	}
	in := &model.InstanceInfo{Name: model.SampleName}
	if len(c.Members) > 0 {
		in = c.Members[0]
	}
	pem, err := t.Client(c, in, h)
	login.CA, login.Cert, login.Key = pem.CA, pem.Cert, pem.Key
	return login, err
}

// ClientFiles returns the paths of the user's files that Client reads, for a spec in dir.
func (t *TLS) ClientFiles(dir string, in *model.InstanceInfo) (ca, cert, key string) {
	return within(dir, named(t.CA, in)), within(dir, named(cmp.Or(t.ClientCert, t.Cert), in)), within(dir, named(cmp.Or(t.ClientKey, t.Key), in))
}

// readPair reads the member's own files. It fails on a pair with which no server starts, so that this
// never takes the place of one that works.
func (t *TLS) readPair(c *model.Cluster, in *model.InstanceInfo) (PEM, error) {
	pem, err := t.read(c, in, t.Cert, t.Key)
	if err != nil || in.Name == model.SampleName {
		return pem, err
	}
	if _, err := tls.X509KeyPair([]byte(pem.Cert), []byte(pem.Key)); err != nil {
		return PEM{}, fmt.Errorf("%s and %s are not a certificate and its key: %w", named(t.Cert, in), named(t.Key, in), err)
	}
	return pem, nil
}

func (t *TLS) read(c *model.Cluster, in *model.InstanceInfo, certPath, keyPath string) (PEM, error) {
	if in.Name == model.SampleName { // it has no certificate, and needs none
		return PEM{}, nil
	}
	ca, errCA := os.ReadFile(within(c.Dir, named(t.CA, in)))
	cert, errCert := os.ReadFile(within(c.Dir, named(certPath, in)))
	key, errKey := c.Resolve(model.Value{SecretFile: named(keyPath, in)})
	if err := errors.Join(errCA, errCert, errKey); err != nil {
		return PEM{}, fmt.Errorf("cannot read the TLS files for %s: %w", in.Name, err)
	}
	return PEM{CA: string(ca), Cert: string(cert), Key: strings.TrimSpace(key) + "\n"}, nil
}

func named(path string, in *model.InstanceInfo) string {
	return strings.ReplaceAll(path, model.SampleName, in.Name)
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
