package runner

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const dialTimeout = time.Second

// settings are the content of StoreFile.
type settings struct {
	Endpoints []string `json:"endpoints"`
	User      string   `json:"user"`
	Password  string   `json:"password"`
	CA        string   `json:"ca"`
	Cert      string   `json:"cert"`
	Key       string   `json:"key"`
	Draining  bool     `json:"draining"`
}

// store talks to one member at a time, and moves to the next when that fails or leaves the list.
type store struct {
	file string

	mu sync.Mutex
	// endpoints is the last list that had any member.
	endpoints []string
	current   *connection
}

// connection is the use of one member. Its end ends the watches on it, so that Patroni starts them anew.
type connection struct {
	endpoint string
	// pem is the TLS files that the transport has.
	pem       string
	transport *http.Transport
	ctx       context.Context
	end       context.CancelFunc

	mu    sync.Mutex
	token string
}

type response struct {
	*http.Response
	failure *failure
}

func (s *store) read() (k settings, err error) {
	data, err := os.ReadFile(s.file)
	if err == nil {
		err = json.Unmarshal(data, &k)
	}
	return k, err
}

// connect returns the connection to use, which is another if failed is the present one.
func (s *store) connect(k settings, failed *connection) (*connection, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(k.Endpoints) > 0 {
		s.endpoints = k.Endpoints
	}
	if len(s.endpoints) == 0 {
		return nil, errors.New("no member of the store serves")
	}
	old, next := s.current, 0
	if old != nil {
		at := slices.Index(s.endpoints, old.endpoint)
		if next = at; old == failed || at < 0 {
			next = (at + 1) % len(s.endpoints)
		} else if old.pem == k.CA+k.Cert {
			return old, nil
		}
	}
	conn := &connection{endpoint: s.endpoints[next], pem: k.CA + k.Cert}
	conn.transport = &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: 2 * dialTimeout}
	if k.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(k.Cert), []byte(k.Key))
		if err != nil {
			return nil, err
		}
		conn.transport.TLSClientConfig = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		conn.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(k.CA))
	}
	conn.ctx, conn.end = context.WithCancel(context.Background())
	if s.current = conn; old != nil {
		old.end()
		old.transport.CloseIdleConnections()
	}
	return conn, nil
}

// do sends a request to another member only if the last cannot have got it.
func (s *store) do(ctx context.Context, method, path string, body []byte) (*response, error) {
	k, err := s.read()
	if err != nil {
		return nil, err
	}
	conn, err := s.connect(k, nil)
	for tries := 0; err == nil; tries++ {
		resp, failed := conn.exchange(ctx, k, method, path, body)
		if failed == nil && resp.StatusCode < http.StatusInternalServerError {
			return resp, nil
		}
		conn, err = s.connect(k, conn)
		if dial, ok := errors.AsType[*net.OpError](failed); !ok || dial.Op != "dial" || tries >= len(k.Endpoints) || ctx.Err() != nil {
			return resp, failed
		}
	}
	return nil, err
}

// exchange logs in when the member asks for that. A request that it has refused so has had no effect.
func (c *connection) exchange(ctx context.Context, k settings, method, path string, body []byte) (*response, error) {
	c.mu.Lock()
	token := c.token
	c.mu.Unlock()
	if token != "" || k.User == "" || path == "/version" {
		resp, err := c.send(ctx, method, path, token, body)
		if err != nil || resp.failure == nil || k.User == "" || !wantsLogin(resp.failure.Message) {
			return resp, err
		}
		_ = resp.Body.Close()
	}
	token, err := c.logIn(ctx, k)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, method, path, token, body)
}

func wantsLogin(message string) bool {
	return slices.ContainsFunc([]string{"invalid auth token", "user name is empty", "revision of auth store is old"}, func(words string) bool { return strings.Contains(message, words) })
}

func (c *connection) logIn(ctx context.Context, k settings) (string, error) {
	body, _ := json.Marshal(map[string]string{"name": k.User, "password": k.Password}) // plain data
	resp, err := c.send(ctx, http.MethodPost, "/v3/auth/authenticate", "", body)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.failure != nil {
		return "", fmt.Errorf("cannot log in to the store: %s", resp.failure.Message)
	}
	var granted struct {
		Token string `json:"token"`
	}
	err = json.NewDecoder(resp.Body).Decode(&granted)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = granted.Token
	return c.token, err
}

// send lasts until ctx ends, or the connection does.
func (c *connection) send(ctx context.Context, method, path, token string, body []byte) (*response, error) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.ctx, cancel)
	context.AfterFunc(ctx, func() { stop() })
	req, err := http.NewRequestWithContext(ctx, method, c.endpoint+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if token != "" {
		req.Header.Set("Authorization", token)
	}
	resp, err := c.transport.RoundTrip(req) //nolint:bodyclose // the caller does
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return &response{resp, readFailure(resp)}, nil
	}
	return &response{Response: resp}, nil
}
