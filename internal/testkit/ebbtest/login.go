package ebbtest

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"os"
	"strings"
)

// Login is what `ebb connect` gives a client of etcd or Valkey.
type Login struct {
	// Endpoints are ADDRESS:PORT.
	Endpoints      []string
	User, Password string
	// TLS is nil for a cluster without.
	TLS *tls.Config
}

// Connect asks ebb for a login, and reads its files.
func (u *User) Connect(target string) (Login, error) {
	result := u.Try("connect", target, "-o", "json")
	var answer struct{ Env map[string]string }
	if json.Unmarshal([]byte(result.Stdout), &answer) != nil {
		return Login{}, errors.New(result.Text())
	}
	variable := func(name string) string { return cmp.Or(answer.Env["ETCDCTL_"+name], answer.Env["VALKEY_"+name]) }
	login := Login{Endpoints: strings.Split(strings.NewReplacer("https://", "", "http://", "").Replace(variable("ENDPOINTS")), ",")}
	login.User, login.Password, _ = strings.Cut(variable("USER"), ":")
	if login.Password = cmp.Or(login.Password, answer.Env["REDISCLI_AUTH"]); variable("CERT") == "" {
		return login, nil
	}
	pair, errPair := tls.LoadX509KeyPair(variable("CERT"), variable("KEY"))
	authorities, errCA := os.ReadFile(variable("CACERT"))
	login.TLS = &tls.Config{RootCAs: x509.NewCertPool(), GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }}
	login.TLS.RootCAs.AppendCertsFromPEM(authorities)
	return login, errors.Join(errPair, errCA)
}
