package flavortest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// Password is the secret that Secure writes. It has what a careless quoting would break on.
const Password = `open "ses\ame #1`

// Secure writes an authority, certificates for 127.0.0.1 and a password into dir, and returns the
// settings that name them. The members' certificate is named node, and ebb's root.
func Secure(t testing.TB, dir string) (*access.TLS, *access.Auth) {
	t.Helper()
	write := func(name string, data []byte) {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var ca *x509.Certificate
	var caKey *ecdsa.PrivateKey
	for _, name := range []string{"ca", "node", "root"} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		cert := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
		}
		if ca == nil {
			cert.IsCA, cert.KeyUsage = true, x509.KeyUsageCertSign
			ca, caKey = cert, key
		} else {
			cert.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
			cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
		}
		certDER, err := x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), caKey)
		if err != nil {
			t.Fatal(err)
		}
		if name == "ca" { // its key's ID then tells it from another authority of this name
			if ca, err = x509.ParseCertificate(certDER); err != nil {
				t.Fatal(err)
			}
		}
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			t.Fatal(err)
		}
		write(name+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
		write(name+"-key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	}
	write("password.txt", []byte(Password+"\n"))
	return &access.TLS{CA: "ca.pem", Cert: "node.pem", Key: "node-key.pem", ClientCert: "root.pem", ClientKey: "root-key.pem"},
		&access.Auth{Password: model.Value{SecretFile: "password.txt"}}
}

// Reissue replaces the members' certificate that Secure wrote by one that expires at another time.
func Reissue(t testing.TB, dir string, expiry time.Time) {
	t.Helper()
	load := func(name string) tls.Certificate {
		pair, err := tls.LoadX509KeyPair(filepath.Join(dir, name+".pem"), filepath.Join(dir, name+"-key.pem"))
		if err != nil {
			t.Fatal(err)
		}
		return pair
	}
	ca, node := load("ca"), load("node").Leaf
	node.NotAfter = expiry
	der, err := x509.CreateCertificate(rand.Reader, node, ca.Leaf, node.PublicKey, ca.PrivateKey)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "node.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
