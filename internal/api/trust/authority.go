// Package trust is how controllers and their clients know each other: one certificate authority
// that all controllers of a store share, and tokens that name it.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

// ServerName is in the certificate of every controller, whatever its address.
const ServerName = "ebb-controller"

// lifetime is long, because a certificate is issued afresh at each start and trust rests on the key.
const lifetime = 30 * 365 * 24 * time.Hour

// Authority issues the controllers' certificates.
type Authority struct {
	// PEM holds its certificate and its key.
	PEM  []byte
	pair tls.Certificate
}

// NewAuthority returns the PEM of a fresh authority.
func NewAuthority() ([]byte, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ebb authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	cert, key, err := sign(template, nil)
	return append(cert, key...), err
}

// ParseAuthority reads what NewAuthority returned.
func ParseAuthority(data []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, fmt.Errorf("cannot read the controllers' authority: %w", err)
	}
	return &Authority{PEM: data, pair: pair}, nil
}

// sign gives the template a new key, and returns both in PEM. Without a parent it signs itself.
func sign(template *x509.Certificate, parent *tls.Certificate) (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().Add(lifetime)
	signed, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, private.Public(), parent.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	return certPEM(signed), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), err
}

func certPEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// Certificate returns the authority's certificate in PEM, without its key.
func (a *Authority) Certificate() []byte { return certPEM(a.pair.Leaf.Raw) }

// Fingerprint names the authority.
func (a *Authority) Fingerprint() string { return fingerprint(a.pair.Leaf) }

func fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:16])
}

// Identity is a controller's certificate, with the authority's behind it, and its key, in PEM.
type Identity struct {
	Cert, Key []byte
	pair      tls.Certificate
	roots     *x509.CertPool
}

// Issue returns an identity that is good for serving at the addresses, and for calling controllers.
func (a *Authority) Issue(name string, addresses ...string) (*Identity, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{ServerName}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	cert, key, err := sign(template, &a.pair)
	if err != nil {
		return nil, fmt.Errorf("cannot issue a certificate: %w", err)
	}
	id := &Identity{Cert: append(cert, a.Certificate()...), Key: key, roots: x509.NewCertPool()}
	id.roots.AddCert(a.pair.Leaf)
	id.pair, err = tls.X509KeyPair(id.Cert, id.Key)
	return id, err
}

// Server returns the settings of the remote API. Controllers show a certificate, and others a token.
func (id *Identity) Server() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{id.pair}, ClientCAs: id.roots, ClientAuth: tls.VerifyClientCertIfGiven,
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2", "http/1.1"},
	}
}

// Client returns the settings for calling another controller.
func (id *Identity) Client() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{id.pair}, RootCAs: id.roots, ServerName: ServerName, MinVersion: tls.VersionTLS13}
}

// pinned returns settings that accept only a controller of the authority with this fingerprint.
func pinned(want string) *tls.Config {
	verify := func(state tls.ConnectionState) error {
		roots := x509.NewCertPool()
		for _, cert := range state.PeerCertificates[1:] {
			if fingerprint(cert) == want {
				roots.AddCert(cert)
			}
		}
		if _, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: ServerName}); err != nil {
			return &tls.CertificateVerificationError{Err: errors.New("the server is not a controller of the store that this token is from")}
		}
		return nil
	}
	// The usual check is against the system's authorities; verify takes its place.
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify, MinVersion: tls.VersionTLS13}
}
