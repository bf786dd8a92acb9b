package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// ControllersHeader lists, in each answer of a leader, the addresses of all controllers.
const ControllersHeader = "Ebb-Controllers"

const dialTimeout = 3 * time.Second

// Client talks to a controller. It is safe for concurrent use.
type Client struct {
	http  *http.Client
	token string
	// Learned, if set, is told the controllers' addresses whenever they change.
	Learned func(addresses []string)

	mu sync.Mutex
	// addresses are those of remote controllers, the next to try first. A local client has none.
	addresses []string
	heard     string
}

// Local returns a client of the controller whose socket dial connects to.
func Local(dial func(context.Context) (net.Conn, error)) *Client {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	return &Client{http: &http.Client{Transport: transport}}
}

// Remote returns a client of the controllers at these addresses. It moves on from one that fails,
// and learns of others as they come.
func Remote(addresses []string, config *tls.Config, token string) *Client {
	return &Client{http: &http.Client{Transport: Transport(config, nil)}, addresses: slices.Clone(addresses), token: token}
}

// Transport returns a transport to controllers that notices within seconds when one falls silent.
func Transport(config *tls.Config, dial func(context.Context, string, string) (net.Conn, error)) *http.Transport {
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	return &http.Transport{
		TLSClientConfig: config, DialContext: dial, TLSHandshakeTimeout: dialTimeout, ForceAttemptHTTP2: true,
		IdleConnTimeout: time.Minute, HTTP2: &http.HTTP2Config{SendPingTimeout: time.Second, PingTimeout: 3 * time.Second},
	}
}

// Over returns a client of one controller, through the given transport.
func Over(transport http.RoundTripper, address string) *Client {
	return &Client{http: &http.Client{Transport: transport}, addresses: []string{address}}
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// UnreachableError says that no answer came. A change may have been stored all the same.
type UnreachableError struct{ Cause error }

func (e *UnreachableError) Error() string { return "cannot reach the controller: " + e.Cause.Error() }
func (e *UnreachableError) Unwrap() error { return e.Cause }

// Passing reports whether an error may well be gone if the request is sent again.
func Passing(err error) bool {
	var refusal *Error
	var untrusted *tls.CertificateVerificationError
	var unreachable *UnreachableError
	switch {
	case errors.As(err, &refusal):
		return refusal.Code == Unavailable || refusal.Code == Busy
	case errors.As(err, &untrusted):
		return false
	}
	return errors.As(err, &unreachable)
}

// RoundTrip sends a request as it is, to the controller and with the client's credentials.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host, req.Host = "http", "ebb", ""
	c.mu.Lock()
	if len(c.addresses) > 0 {
		req.URL.Scheme, req.URL.Host = "https", c.addresses[0]
	}
	c.mu.Unlock()
	if req.Header.Del("Authorization"); c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Transport.RoundTrip(req)
	if err != nil || resp.StatusCode == http.StatusServiceUnavailable {
		c.skip(req.URL.Host)
	} else {
		c.learn(req.URL.Host, resp.Header.Get(ControllersHeader))
	}
	return resp, err
}

func (c *Client) skip(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.addresses) > 1 && c.addresses[0] == address {
		c.addresses = append(slices.Clone(c.addresses[1:]), address)
	}
}

func (c *Client) learn(working, list string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if list == "" || list == c.heard || len(c.addresses) == 0 {
		return
	}
	others := slices.DeleteFunc(strings.Split(list, ","), func(a string) bool { return a == working })
	c.heard, c.addresses = list, append([]string{working}, others...)
	if c.Learned != nil {
		c.Learned(c.addresses)
	}
}

// Open sends a request and returns the body of a successful answer. Any other is an *Error.
func (c *Client) Open(ctx context.Context, method, path string, query url.Values, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://ebb"+path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", "application/json"); len(body) > 0 && body[0] != '{' {
		req.Header.Set("Content-Type", "application/gzip")
	}
	resp, err := c.RoundTrip(req)
	if err != nil {
		return nil, &UnreachableError{Cause: err}
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	return nil, readError(resp)
}

func readError(resp *http.Response) error {
	const ifOlder = "if the controller is an older ebb, run `ebb shutdown` and try again"
	var problem struct {
		Error
		// A body that does not fit a route's schema is answered in the form of RFC 9457.
		Detail string `json:"detail"`
		Errors []struct{ Location, Message string }
	}
	_ = json.NewDecoder(resp.Body).Decode(&problem) // what is no JSON is told by its status
	switch {
	case problem.Code != "":
		return &problem.Error
	case resp.StatusCode == http.StatusNotFound:
		return Errorf(Failed, "the controller does not know this request; %s", ifOlder)
	case len(problem.Errors) > 0:
		return Errorf(Invalid, "%s: %s; %s", problem.Errors[0].Location, problem.Errors[0].Message, ifOlder)
	}
	return Errorf(Failed, "the controller answered %s %s", resp.Status, problem.Detail)
}

// Nothing is the body of a request or an answer that has none.
type Nothing struct{}

// Get asks for a T.
func Get[T any](ctx context.Context, c *Client, path string, query url.Values) (*T, error) {
	return exchange[T](ctx, c, http.MethodGet, path, query, nil)
}

// Send sends a B and returns the answer, which is a T.
func Send[T, B any](ctx context.Context, c *Client, method, path string, body B) (*T, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return exchange[T](ctx, c, method, path, nil, data)
}

func exchange[T any](ctx context.Context, c *Client, method, path string, query url.Values, body []byte) (*T, error) {
	stream, err := c.Open(ctx, method, path, query, body)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	data, err := io.ReadAll(stream)
	if err != nil {
		return nil, &UnreachableError{Cause: err}
	}
	answer := new(T)
	if len(data) > 0 {
		if err := json.Unmarshal(data, answer); err != nil {
			return nil, fmt.Errorf("cannot read the controller's answer: %w", err)
		}
	}
	return answer, nil
}
