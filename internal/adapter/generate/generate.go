// Package generate derives passwords, keys and certificates from a group's seeds, with HKDF. The same
// input gives the same bytes on every controller, so only the seeds are stored, and a file that is
// rendered again does not change.
package generate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"time"

	"example.com/ebb/internal/core/model"
)

// backdate is how long before its issue a certificate is valid, for machines whose clocks are behind.
const backdate = 24 * time.Hour

// ErrNoSeed is the error for a group that ebb has generated nothing for.
var ErrNoSeed = errors.New("ebb does not have what it generated for this group; restore a backup of its state")

// derive must give the same result in every release.
func derive(seed model.Seed, label string) ([]byte, error) {
	if seed == "" {
		return nil, ErrNoSeed
	}
	return hkdf.Key(sha256.New, []byte(seed), nil, label, 32)
}

// Secret returns the secret of this name: 40 hexadecimal digits, which need no quoting anywhere.
func Secret(seed model.Seed, name string) (string, error) {
	raw, err := derive(seed, "secret "+name)
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(raw[:20]), nil
}

// Password returns the administrator's password.
func Password(seed model.Seed) (string, error) { return Secret(seed, "") }

// Key is a private key.
type Key struct {
	private *ecdsa.PrivateKey
	PEM     string
}

func newKey(seed model.Seed, label string) (Key, error) {
	for attempt := 0; ; attempt++ { // one in 2^32 is not on the curve
		raw, err := derive(seed, fmt.Sprintf("key %d %s", attempt, label))
		if err != nil {
			return Key{}, err
		}
		if private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), raw); err == nil {
			der, err := x509.MarshalPKCS8PrivateKey(private)
			return Key{private, encode("PRIVATE KEY", der)}, err
		}
	}
}

// MemberKey returns the key of the instance with this ID. A renewal keeps it, and a rotation does not.
func MemberKey(c *model.Credentials, id string) (Key, error) {
	return newKey(c.Authorities().Members, fmt.Sprintf("member %d %s", c.Rekeyed, id))
}

// ClientKey returns the key of the client of this name.
func ClientKey(c *model.Credentials, name string) (Key, error) {
	return newKey(c.Authorities().Clients, "client "+name)
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// Authority signs the certificates of one cluster. It does not expire: a rotation ends it.
type Authority struct {
	// PEM is its certificate.
	PEM         string
	certificate *x509.Certificate
	key         Key
}

// NewAuthority returns the authority of a seed.
func NewAuthority(seed model.Seed) (*Authority, error) {
	key, err := newKey(seed, "authority")
	if err != nil {
		return nil, err
	}
	// Members tell the old authority from the new one by name.
	name, err := Secret(seed, "name of the authority")
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "ebb authority " + name[:12]},
		NotBefore: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	// Without a source of randomness, a signature is that of RFC 6979.
	der, err := x509.CreateCertificate(nil, template, template, key.private.Public(), key.private)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &Authority{PEM: encode("CERTIFICATE", der), certificate: certificate, key: key}, err
}

// Subject is whom a certificate is for.
type Subject struct {
	Key        Key
	CommonName string
	// Hosts are the names and addresses at which it serves. Without any it is only a client.
	Hosts  []string
	Issued time.Time
	Life   time.Duration
}

// Issue returns a certificate in PEM.
func (a *Authority) Issue(s Subject) (string, error) {
	public, err := s.Key.private.PublicKey.Bytes()
	if err != nil {
		return "", err
	}
	subject := pkix.Name{CommonName: s.CommonName}
	if s.CommonName == "" && len(s.Hosts) == 0 { // a certificate must name something
		subject.Organization = []string{"ebb client"}
	}
	serial := sha256.Sum256(fmt.Append(public, s.CommonName, s.Hosts, s.Issued.Unix(), s.Life))
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(serial[:16]), Subject: subject,
		NotBefore: s.Issued.Add(-backdate), NotAfter: s.Issued.Add(s.Life), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(s.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range s.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(nil, template, a.certificate, s.Key.private.Public(), a.key.private)
	if err != nil {
		return "", fmt.Errorf("cannot issue a certificate: %w", err)
	}
	return encode("CERTIFICATE", der), nil
}
