package access

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// Prober asks a member anything at all over a new connection.
type Prober struct {
	// Ask succeeds if the member answers, even with a refusal of the request.
	Ask func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config) error
	// AnyClient says that this port takes a client with any certificate.
	AnyClient bool
}

// Serving returns the members that a rotation must reach. Those that are stopped take it when they start.
func Serving(c *model.Cluster) []*model.InstanceInfo {
	return slices.DeleteFunc(slices.Clone(c.Members), func(in *model.InstanceInfo) bool { return in.Phase != model.Serving })
}

// present connects with a certificate, even one that the member has not asked for, and returns the member's.
func (t *TLS) present(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, p Prober, pem PEM) (*x509.Certificate, error) {
	watched, served := watch(c)
	config, err := t.config(watched, in, pem, true)
	if err != nil {
		return nil, err
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &config.Certificates[0], nil }
	err = p.Ask(ctx, c, in, config)
	return served(in), err
}

// Confirm succeeds once each member is seen to have taken the present stage of a rotation of certificates
// or of the authority. The settings may be nil.
func (t *TLS) Confirm(ctx context.Context, c *model.Cluster, p Prober) error {
	if t == nil || c.Credentials.Rotation.What == model.Password {
		return nil
	}
	return cmp.Or(layout.Each(Serving(c), func(in *model.InstanceInfo) error { return t.confirm(ctx, c, in, p) })...)
}

func (t *TLS) confirm(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, p Prober) error {
	own, errOwn := t.Member(c, in)
	client, errClient := t.Client(c, in, ownHolder())
	if err := errors.Join(errOwn, errClient); err != nil {
		return err
	}
	held := c.Credentials.Authorities()
	if t.Auto && held.Refused != "" && !p.AnyClient {
		old, err := issueClient(c, held.Refused, ownHolder())
		if err != nil {
			return err
		}
		if _, err := t.present(ctx, c, in, p, old); err == nil {
			return model.Pendingf("%s still accepts the old authority", in.Name)
		}
	}
	clients := []PEM{client}
	for _, seed := range held.Accepted {
		if t.Auto && seed != held.Clients {
			other, err := issueClient(c, seed, ownHolder())
			if err != nil {
				return err
			}
			clients = append(clients, other)
		}
	}
	for _, pem := range clients {
		switch served, err := t.present(ctx, c, in, p, pem); {
		case err != nil:
			return fmt.Errorf("%s does not take a client that it should: %w", in.Name, err)
		case !t.isOwn(served, own):
			return model.Pendingf("%s still serves another certificate, which expires at %s", in.Name, stamp(served.NotAfter))
		}
	}
	return nil
}

// isOwn reports whether a member serves its certificate. One that ebb has issued may be a renewal behind.
func (t *TLS) isOwn(served *x509.Certificate, own PEM) bool {
	chain := parseAll(own.Cert)
	return len(chain) > 0 && (chain[0].Equal(served) ||
		t.Auto && bytes.Equal(chain[0].RawSubjectPublicKeyInfo, served.RawSubjectPublicKeyInfo) && bytes.Equal(chain[0].RawIssuer, served.RawIssuer))
}

// CheckFiles refuses to roll out files of the user's that are not valid for a member, or with which it
// and a member that still has the earlier ones would refuse each other. The settings may be nil.
func (t *TLS) CheckFiles(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, p Prober) error {
	if t == nil || t.Auto || c.Credentials.Rotation.What == model.Password {
		return nil
	}
	own, errOwn := t.Member(c, in)
	client, errClient := t.Client(c, in, Holder{})
	if err := cmp.Or(errOwn, errClient); err != nil {
		return model.Refusef("%v", err)
	}
	if uses := parseAll(own.Cert)[0].ExtKeyUsage; !p.AnyClient && len(uses) > 0 && !slices.Contains(uses, x509.ExtKeyUsageClientAuth) && !slices.Contains(uses, x509.ExtKeyUsageAny) {
		return model.Refusef("%s lacks the extended key usage clientAuth, which a member needs toward its peers", named(t.Cert, in))
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(own.CA)) // with none, the next check fails
	if err := verify(parseAll(own.Cert), roots, cmp.Or(t.ServerName, in.Address), false); err != nil {
		return model.Refusef("%s is not valid for it under %s: %v", named(t.Cert, in), named(t.CA, in), err)
	}
	if _, err := t.config(c, in, client, false); err != nil {
		return model.Refusef("%v", err)
	} else if expired := t.ClientExpired(c, in); expired != "" {
		return model.Refusef("%s", expired)
	}
	for _, pem := range []PEM{client, own} {
		switch served, err := t.present(ctx, c, in, p, pem); {
		case err != nil && served == nil:
			return err // it is down
		case err != nil:
			return model.Refusef("its present certificates and the new ones do not accept each other (%v).\n"+
				"To change the authority with no outage, take three steps. Put both authorities in %s, with the present certificates, and run `ebb rotate %s ca`. "+
				"Put the new certificates in place, and run `ebb rotate %[3]s certificates`. Take the old authority out, and run `ebb rotate %[3]s ca`.\n"+
				"To accept an outage instead: ebb restart %[3]s --all-at-once", err, named(t.CA, in), c.Group)
		}
	}
	return nil
}
