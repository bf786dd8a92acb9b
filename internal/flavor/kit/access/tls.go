// Package access holds the `tls` and `auth` settings that all flavors share.
package access

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// namePlaceholder in Cert and Key stands for the instance's name.
const namePlaceholder = "{{.Name}}"

// TLS names PEM files on the controller. They are read whenever they are used, so a renewed
// certificate needs no new spec.
type TLS struct {
	CA string `json:"ca"`
	// Cert and Key are what a member presents, to clients and to its peers.
	Cert string `json:"cert"`
	Key  string `json:"key"`
	// ClientCert and ClientKey are what ebb presents. The default is the member's own pair.
	ClientCert string `json:"clientCert,omitempty"`
	ClientKey  string `json:"clientKey,omitempty"`
	// ServerName is the name that ebb expects in a member's certificate, in place of its address.
	ServerName string `json:"serverName,omitempty"`
}

// PEM is an authority, and a certificate with its key.
type PEM struct{ CA, Cert, Key string }

// Check adds the faults of the settings to d. Nil settings have none.
func (t *TLS) Check(d *adapter.Description) {
	if t == nil {
		return
	}
	for _, file := range []struct{ key, path string }{{"ca", t.CA}, {"cert", t.Cert}, {"key", t.Key}} {
		switch {
		case file.path == "":
			d.Refuse("flavor.tls", "tls needs "+file.key, "write tls: {ca: ca.pem, cert: member.pem, key: member-key.pem}")
		case strings.Contains(strings.ReplaceAll(file.path, namePlaceholder, ""), "{{"):
			d.Refuse("flavor.tls."+file.key, "a path under tls is not a template", "only "+namePlaceholder+" is replaced")
		}
	}
	if (t.ClientCert == "") != (t.ClientKey == "") {
		d.Refuse("flavor.tls", "clientCert and clientKey go together", "give both, or neither")
	}
}

// Shape is the part of the settings that reaches units.
func (t *TLS) Shape() string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("tls %q %q %q;", t.CA, t.Cert, t.Key)
}

// Member reads what the instance presents.
func (t *TLS) Member(c *model.Cluster, in *model.InstanceInfo) (PEM, error) {
	return t.read(c, in, t.Cert, t.Key)
}

// Client reads what ebb presents to the instance.
func (t *TLS) Client(c *model.Cluster, in *model.InstanceInfo) (PEM, error) {
	if t.ClientCert == "" {
		return t.Member(c, in)
	}
	return t.read(c, in, t.ClientCert, t.ClientKey)
}

// Config returns the configuration with which ebb connects to the instance.
func (t *TLS) Config(c *model.Cluster, in *model.InstanceInfo) (*tls.Config, error) {
	pem, err := t.Client(c, in)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(pem.Cert), []byte(pem.Key))
	if err != nil {
		return nil, fmt.Errorf("cannot use the certificate for %s: %w", in.Name, err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(pem.CA)) {
		return nil, fmt.Errorf("%s holds no certificate", t.CA)
	}
	config := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if config.ServerName == "" {
		config.ServerName = in.Address
	}
	return config, nil
}

// ClientFiles returns the paths of what Client reads, for a spec in dir.
func (t *TLS) ClientFiles(dir string, in *model.InstanceInfo) (ca, cert, key string) {
	path := func(name string) string { return within(dir, strings.ReplaceAll(name, namePlaceholder, in.Name)) }
	return path(t.CA), path(cmp.Or(t.ClientCert, t.Cert)), path(cmp.Or(t.ClientKey, t.Key))
}

// ClientExpired says that what ebb presents to the instance has expired, or nothing.
func (t *TLS) ClientExpired(c *model.Cluster, in *model.InstanceInfo) string {
	config, err := t.Config(c, in)
	if err != nil || time.Now().Before(config.Certificates[0].Leaf.NotAfter) {
		return ""
	}
	return "ebb's certificate expired at " + config.Certificates[0].Leaf.NotAfter.UTC().Format(time.RFC3339)
}

var (
	serverRejected = regexp.MustCompile(`x509: [^"]*`)
	clientRejected = regexp.MustCompile(`remote error: tls: ([a-z ]*certificate[a-z ]*)`)
	currentTime    = regexp.MustCompile(`has expired or is not yet valid: current time \S+ is (after|before)`)
)

// Rejections reads the text of a failed connection. It returns why ebb rejected the member's
// certificate, and why the member rejected ebb's. Both are empty for any other failure.
func Rejections(text string) (theirs, ours string) {
	if found := serverRejected.FindString(text); found != "" {
		// The time of day would make each observation a new reason.
		return currentTime.ReplaceAllStringFunc(strings.TrimPrefix(found, "x509: "), func(phrase string) string {
			if strings.HasSuffix(phrase, "after") {
				return "expired at"
			}
			return "is not valid before"
		}), ""
	}
	if match := clientRejected.FindStringSubmatch(text); match != nil {
		return "", "ebb's certificate is rejected (" + match[1] + ")"
	}
	return "", ""
}

func (t *TLS) read(c *model.Cluster, in *model.InstanceInfo, certPath, keyPath string) (PEM, error) {
	if in.Name == model.SampleName { // it has no certificate, and needs none
		return PEM{}, nil
	}
	named := func(path string) string { return strings.ReplaceAll(path, namePlaceholder, in.Name) }
	ca, errCA := os.ReadFile(within(c.Dir, named(t.CA)))
	cert, errCert := os.ReadFile(within(c.Dir, named(certPath)))
	key, errKey := c.Resolve(model.Value{SecretFile: named(keyPath)})
	if err := errors.Join(errCA, errCert, errKey); err != nil {
		return PEM{}, fmt.Errorf("cannot read the TLS files for %s: %w", in.Name, err)
	}
	return PEM{CA: string(ca), Cert: string(cert), Key: strings.TrimSpace(key) + "\n"}, nil
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
