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

// Login is what `ebb connect` gives a client.
type Login struct {
	// Endpoints are ADDRESS:PORT. Only etcd and Valkey have them.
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
	variable := func(name string, others ...string) string {
		for _, one := range append(others, "ETCDCTL_"+name, "VALKEY_"+name, "NATS_"+name, "PG"+name) {
			if answer.Env[one] != "" {
				return answer.Env[one]
			}
		}
		return ""
	}
	login := Login{Endpoints: strings.Split(strings.NewReplacer("https://", "", "http://", "").Replace(variable("ENDPOINTS")), ",")}
	login.User, login.Password, _ = strings.Cut(variable("USER"), ":")
	authority := variable("CACERT", "NATS_CA", "PGSSLROOTCERT")
	if login.Password = cmp.Or(login.Password, variable("PASSWORD", "REDISCLI_AUTH")); authority == "" {
		return login, nil
	}
	authorities, err := os.ReadFile(authority)
	login.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	login.TLS.RootCAs.AppendCertsFromPEM(authorities)
	if err == nil && variable("CERT") != "" {
		var pair tls.Certificate
		pair, err = tls.LoadX509KeyPair(variable("CERT"), variable("KEY"))
		login.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return login, err
}
