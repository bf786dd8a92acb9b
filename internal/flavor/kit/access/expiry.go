package access

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"regexp"
	"sync"
	"time"

	"example.com/ebb/internal/core/model"
)

var dropped = regexp.MustCompile(`connection reset|broken pipe|EOF`)

// Observe makes a flavor's observation, and adds what it has shown of the certificates. The settings may be nil.
func (t *TLS) Observe(ctx context.Context, c *model.Cluster, observe func(context.Context, *model.Cluster) (model.ClusterView, error)) (model.ClusterView, error) {
	if err := SameMode(t, c); err != nil {
		return model.ClusterView{}, err
	}
	if t == nil {
		return observe(ctx, c)
	}
	watched, served := watch(c)
	view, err := observe(ctx, watched)
	if err != nil {
		return view, err
	}
	var first, changed string
	note := func(what string, certificate *x509.Certificate) {
		e := model.Expiry{At: certificate.NotAfter, Life: cmp.Or(c.Access.ValidFor.Std(), certificate.NotAfter.Sub(certificate.NotBefore))}
		if view.Expiry.Sooner(e) != view.Expiry {
			view.Expiry, first = e, what
		}
	}
	for _, in := range c.Members {
		leaf := served(in)
		member, known := view.Members[in.ID]
		if leaf == nil || !known {
			continue
		}
		// In TLS 1.3 a server rejects a client after the handshake, and its reason may be lost with the connection.
		if !member.Up && !member.Unknown && dropped.MatchString(member.Detail) {
			member.Unknown, member.Detail = true, "it drops the connection after the handshake, and may be refusing ebb's certificate"
		}
		member.Expires = leaf.NotAfter
		view.Members[in.ID] = member
		if note("the certificate of "+in.Name, leaf); t.Auto {
			continue
		}
		if own, err := t.Member(c, in); err == nil && changed == "" && t.succeeds(own, leaf, in) {
			changed = fmt.Sprintf("%s has changed, and %s still serves the earlier certificate", named(t.Cert, in), in.Name)
		}
		if client, err := t.Client(c, in, Holder{}); err == nil {
			for _, certificate := range parseAll(client.Cert) {
				note("a certificate in "+named(cmp.Or(t.ClientCert, t.Cert), in), certificate)
			}
			if authority := longestLived(parseAll(client.CA)); authority != nil {
				note("the authority in "+named(t.CA, in), authority)
			}
		}
	}
	rollOut := model.Ebb("Roll it out", "rotate", string(c.Group), "certificates").String()
	switch now := time.Now(); {
	case c.Credentials.Rotation.What != "":
	case changed != "":
		view.Warnings = append(view.Warnings, changed+". "+rollOut)
	case !view.Expiry.Near(now) || view.Expiry.At.Before(now):
	case t.Auto:
		view.Warnings = append(view.Warnings, first+" expires at "+stamp(view.Expiry.At)+". ebb renews it only while it runs, and the group is not paused")
	default:
		view.Warnings = append(view.Warnings, first+" expires at "+stamp(view.Expiry.At)+". Put a new one in the files under flavor.tls. "+rollOut)
	}
	return view, nil
}

// watch returns a cluster whose connections note the members' certificates, and a function that tells them.
func watch(c *model.Cluster) (*model.Cluster, func(*model.InstanceInfo) *x509.Certificate) {
	var mu sync.Mutex
	seen, watched := map[[2]string][]byte{}, *c
	watched.Presented = func(in *model.InstanceInfo, certificate []byte) {
		mu.Lock()
		defer mu.Unlock()
		if key := [2]string{in.ID, in.Address}; seen[key] == nil { // a later one may be that of a port for peers
			seen[key] = certificate
		}
	}
	return &watched, func(in *model.InstanceInfo) *x509.Certificate {
		mu.Lock()
		defer mu.Unlock()
		leaf, _ := x509.ParseCertificate(seen[[2]string{in.ID, in.Address}]) // nil if it has shown none
		return leaf
	}
}

// succeeds reports whether a file holds a successor of the certificate that a member serves. One that is
// older, or for another name, may be only what ebb presents to a member with files of its own.
func (t *TLS) succeeds(file PEM, served *x509.Certificate, in *model.InstanceInfo) bool {
	chain := parseAll(file.Cert)
	return len(chain) > 0 && !chain[0].Equal(served) && chain[0].VerifyHostname(cmp.Or(t.ServerName, in.Address)) == nil &&
		(!chain[0].NotBefore.Before(served.NotBefore) || chain[0].NotAfter.After(served.NotAfter))
}

// parseAll returns the certificates that a file has, and passes over all else in it.
func parseAll(text string) (certificates []*x509.Certificate) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

func longestLived(certificates []*x509.Certificate) (last *x509.Certificate) {
	for _, certificate := range certificates {
		if last == nil || certificate.NotAfter.After(last.NotAfter) {
			last = certificate
		}
	}
	return last
}
