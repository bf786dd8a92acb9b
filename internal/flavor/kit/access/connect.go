package access

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
)

// Config returns the configuration with which ebb connects to the instance.
func (t *TLS) Config(c *model.Cluster, in *model.InstanceInfo) (*tls.Config, error) {
	return t.ConfigAs(c, in, ClientName)
}

// ConfigAs is Config with another common name, where ebb issues the certificates.
func (t *TLS) ConfigAs(c *model.Cluster, in *model.InstanceInfo, commonName string) (*tls.Config, error) {
	holder := ownHolder()
	holder.CommonName = commonName
	pem, err := t.Client(c, in, holder)
	if err != nil {
		return nil, err
	}
	return t.config(c, in, pem, false)
}

// PeerConfig is Config with the member's own certificate.
func (t *TLS) PeerConfig(c *model.Cluster, in *model.InstanceInfo) (*tls.Config, error) {
	pem, err := t.Member(c, in)
	if err != nil {
		return nil, err
	}
	return t.config(c, in, pem, false)
}

// RenewalConfig is Config for giving a member a new certificate. Its present one may have expired.
func (t *TLS) RenewalConfig(c *model.Cluster, in *model.InstanceInfo) (*tls.Config, error) {
	pem, err := t.Client(c, in, ownHolder())
	if err != nil {
		return nil, err
	}
	return t.config(c, in, pem, true)
}

func (t *TLS) config(c *model.Cluster, in *model.InstanceInfo, pem PEM, mayHaveExpired bool) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(pem.Cert), []byte(pem.Key))
	if err != nil {
		return nil, fmt.Errorf("cannot use the certificate for %s: %w", in.Name, err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(pem.CA)) {
		return nil, fmt.Errorf("%s holds no certificate", t.CA)
	}
	name := cmp.Or(t.ServerName, in.Address)
	// VerifyConnection makes the usual check, and unlike that it sees a certificate that fails.
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, ServerName: name, MinVersion: tls.VersionTLS12, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if c.Presented != nil {
				c.Presented(in, state.PeerCertificates[0].Raw)
			}
			if err := verify(state.PeerCertificates, roots, name, mayHaveExpired); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		},
	}, nil
}

// verify checks a server's chain, which begins with its own certificate.
func verify(chain []*x509.Certificate, roots *x509.CertPool, name string, mayHaveExpired bool) error {
	if name == "" {
		return errors.New("x509: there is no address to check the certificate against")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: name}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if mayHaveExpired && time.Now().After(chain[0].NotAfter) {
		options.CurrentTime = chain[0].NotAfter
	}
	_, err := chain[0].Verify(options)
	return err
}

// ClientExpired says that what ebb presents to the instance has expired, or nothing.
func (t *TLS) ClientExpired(c *model.Cluster, in *model.InstanceInfo) string {
	config, err := t.Config(c, in)
	if err != nil || time.Now().Before(config.Certificates[0].Leaf.NotAfter) {
		return ""
	}
	return "ebb's certificate expired at " + stamp(config.Certificates[0].Leaf.NotAfter)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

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

// Remedies returns what to do about members whose certificates are rejected, for a reason of
// Rejections. some says that others still work.
func (t *TLS) Remedies(c *model.Cluster, reason string, members []*model.InstanceInfo, some bool) (remedies model.Remedies) {
	const fix = "Put valid certificates in the files under flavor.tls, then "
	group, restart := string(c.Group), fix+"restart "
	switch expired := strings.Contains(reason, "expired"); {
	case t.Auto && expired:
		return model.Remedies{model.Advice("ebb renews them while it runs and " + group + " is not paused. If this lasts, compare the machines' clocks with `ebb check`.")}
	case t.Auto:
		restart = "To give them the authority that ebb has, which refuses the clients of any other, restart "
	case expired:
		remedies, restart = model.Remedies{model.Ebb(fix+"roll them out", "rotate", group, "certificates")}, "If they are from another authority, restart "
	}
	if !some { // a member with a new authority and its peers with the old one cannot connect
		return append(remedies, model.Ebb(restart+"all members together", "restart", group, "--all-at-once"))
	}
	for _, in := range members {
		remedies = append(remedies, model.Ebb(restart+in.Name, "restart", in.Path()))
	}
	return remedies
}
