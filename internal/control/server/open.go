package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/api/trust"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/control/store"
)

const (
	// The authority is a setting of the store, and a file beside an embedded one, which needs it to open.
	authoritySetting = "authority"
	authorityFile    = "trust/authority.pem"
	// joinTimeout is how long a new controller keeps asking for admission.
	joinTimeout = time.Minute
)

// credentials are made when they are first needed. A lone controller may never have any.
type credentials struct {
	mu        sync.Mutex
	authority *trust.Authority
	identity  *trust.Identity
	// peers carries calls to other controllers.
	peers *http.Transport
}

// credentials returns the controller's, after making them if need be.
func (s *server) credentials(ctx context.Context) (*credentials, error) {
	c := &s.creds
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.identity != nil {
		return c, nil
	}
	data, err := s.authorityPEM(ctx)
	if err == nil {
		c.authority, err = trust.ParseAuthority(data)
	}
	if err == nil {
		c.identity, err = c.authority.Issue(s.Name, s.advertised(s.Listen), s.advertised(s.Peer))
	}
	if err != nil {
		return nil, err
	}
	c.peers = api.Transport(c.identity.Client(), nil)
	return c, nil
}

func (s *server) authorityPEM(ctx context.Context) ([]byte, error) {
	data, err := os.ReadFile(s.Home.Path(authorityFile))
	known := err == nil
	if errors.Is(err, fs.ErrNotExist) {
		if data, err = s.Authority, nil; data == nil {
			data, err = trust.NewAuthority()
		}
	}
	if err == nil && s.store != nil {
		data, err = s.store.PutIfAbsent(ctx, authoritySetting, data)
	}
	if err == nil && !known && len(s.Etcd) == 0 {
		err = s.Home.Write(authorityFile, data)
	}
	return data, err
}

func (s *server) openStore(ctx context.Context) (err error) {
	opts := store.Options{Dir: s.Home.Store(), Name: s.Name, Endpoints: s.Etcd, Learned: s.rememberMembers, Fatal: s.Fatal}
	if home.ReadForward(s.Home) != nil && !store.Exists(opts.Dir) {
		return fmt.Errorf("%s has handed its state over to a group of controllers, and commands go there; to start afresh, remove %s", s.Home, s.Home.Path(home.ForwardFile))
	}
	if s.EtcdCA != "" || s.EtcdCert != "" {
		files := transport.TLSInfo{TrustedCAFile: s.EtcdCA, CertFile: s.EtcdCert, KeyFile: s.EtcdKey}
		if opts.TLS, err = files.ClientConfig(); err != nil {
			return fmt.Errorf("cannot read the certificates for --etcd: %w", err)
		}
	}
	if s.Peer != "" {
		if opts.Peer, err = s.peer(ctx); err != nil {
			return err
		}
	}
	opened, err := store.Open(ctx, opts)
	if err != nil {
		return err
	}
	if opts.Peer != nil {
		if err = opened.AwaitVote(ctx); err == nil {
			err = opened.Announce(ctx, opts.Peer.Advertise)
		}
		if err == nil {
			_, err = opened.PutIfAbsent(ctx, authoritySetting, s.creds.authority.PEM)
		}
		if err != nil {
			opened.Close()
			return fmt.Errorf("cannot take a place in the store: %w", err)
		}
	}
	s.store = opened
	return nil
}

// rememberMembers saves where the external store is now, for the next start.
func (s *server) rememberMembers(endpoints []string) {
	settings := s.Settings
	settings.Etcd = endpoints
	if err := settings.save(s.Home); err != nil {
		slog.Warn("cannot save the store's endpoints", "error", err)
	}
}

// peer returns how the embedded store meets the others, after asking for admission if it is new.
func (s *server) peer(ctx context.Context) (peer *store.Peer, err error) {
	peer = &store.Peer{
		Listen: s.Peer, Advertise: s.advertised(s.Peer),
		CertFile: s.Home.Path("trust/peer.crt"), KeyFile: s.Home.Path("trust/peer.key"), CAFile: s.Home.Path("trust/authority.crt"),
	}
	if host, port, _ := net.SplitHostPort(s.Peer); host == "" {
		peer.Listen = net.JoinHostPort("0.0.0.0", port)
	}
	if len(s.Join) > 0 && store.Exists(s.Home.Store()) && !s.joined() {
		return nil, fmt.Errorf("%s has a store of its own, which joining would lose; join from an empty home", s.Home)
	}
	if len(s.Join) > 0 && !store.Exists(s.Home.Store()) {
		admission, err := s.askAdmission(ctx, peer.Advertise)
		if err != nil {
			return nil, fmt.Errorf("cannot join: %w", err)
		}
		peer.Cluster = admission.Cluster
		if err := errors.Join(s.Home.Write(authorityFile, []byte(admission.Authority)), s.Home.Write(joinedFile, nil)); err != nil {
			return nil, err
		}
	}
	c, err := s.credentials(ctx)
	if err != nil {
		return nil, err
	}
	return peer, errors.Join(
		s.Home.Write("trust/peer.crt", c.identity.Cert), s.Home.Write("trust/peer.key", c.identity.Key),
		s.Home.Write("trust/authority.crt", c.authority.Certificate()),
	)
}

// joinedFile marks a home whose store began by joining, so that --join may stay among its flags.
const joinedFile = "joined"

func (s *server) joined() bool {
	_, err := os.Stat(s.Home.Path(joinedFile))
	return err == nil || s.Authority != nil
}

func (s *server) askAdmission(ctx context.Context, address string) (*api.Admission, error) {
	var client *api.Client
	if s.Authority != nil {
		c, err := s.credentials(ctx)
		if err != nil {
			return nil, err
		}
		client = api.Remote(s.Join, c.identity.Client(), "")
	} else {
		config, err := trust.ForToken(s.Token)
		if err != nil {
			return nil, err
		}
		client = api.Remote(s.Join, config, s.Token)
	}
	defer client.Close()
	for limit, said := time.Now().Add(joinTimeout), ""; ; _ = sleep.For(ctx, 100*time.Millisecond) {
		admission, err := api.Send[api.Admission](ctx, client, http.MethodPost, "/v1/controllers", api.Join{Name: s.Name, Peer: address})
		if !api.Passing(err) || ctx.Err() != nil || time.Now().After(limit) {
			return admission, err
		}
		if err.Error() != said {
			said = err.Error()
			slog.Info("waiting to join", "reason", said)
		}
	}
}

func (s *server) listenRemote(ctx context.Context) (net.Listener, error) {
	if s.Listen == "" {
		return nil, nil
	}
	c, err := s.credentials(ctx)
	if err != nil {
		return nil, err
	}
	l, err := tls.Listen("tcp", s.Listen, c.identity.Server())
	if err != nil {
		return nil, fmt.Errorf("cannot open the remote API: %w", err)
	}
	return l, nil
}
