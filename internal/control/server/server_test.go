package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/none"
)

const timeout = time.Minute

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// running is a controller in the test's process, with its embedded store and a remote API on loopback.
type running struct {
	t    *testing.T
	opts Options
	// owner asks on the socket.
	owner caller
	// ended waits for Run to return, and stop ends it first.
	ended, stop func() error
}

func start(t *testing.T, webhook string) *running {
	t.Helper()
	catalog := adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{"none": none.New}}
	r := &running{t: t, opts: Options{Home: home.Dir(t.TempDir()), Catalog: catalog, Version: "test", Settings: Settings{Webhook: webhook}}}
	r.owner = r.caller("http://ebb", "", &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return r.opts.Home.Dial(ctx)
	}})
	r.run()
	return r
}

// run starts the controller, on another port if a stranger has taken the one that it picked.
func (r *running) run() {
	r.t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	free.Close()
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan struct{}), make(chan struct{})
	r.opts.Listen, r.opts.Ready, r.opts.Fatal = free.Addr().String(), func() { close(ready) }, func(err error) { r.t.Error(err) }
	go func(opts Options) {
		defer close(done)
		err = Run(ctx, opts)
	}(r.opts)
	ended := func() error { <-done; return err }
	r.ended, r.stop = ended, func() error { cancel(); return ended() }
	r.t.Cleanup(func() { cancel(); <-done })
	select {
	case <-ready:
	case <-done:
		if !errors.Is(err, syscall.EADDRINUSE) {
			r.t.Fatal(err)
		}
		r.run()
	}
}

// caller is a plain HTTP client of the API.
type caller struct {
	t           *testing.T
	client      *http.Client
	base, token string
}

func (r *running) caller(base, token string, transport *http.Transport) caller {
	r.t.Cleanup(transport.CloseIdleConnections)
	return caller{r.t, &http.Client{Transport: transport, Timeout: timeout}, base, token}
}

// remote returns a caller on the network.
func (r *running) remote(token string) caller {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(answer[api.Tokens](r.owner, "GET /v1/admin/tokens", "").Authority))
	return r.caller("https://"+r.opts.Listen, token, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}})
}

func (r *running) token(name string, role api.Role) string { return r.limited(name, role, "") }

func (r *running) limited(name string, role api.Role, stack string) string {
	return answer[api.Token](r.owner, "POST /v1/admin/tokens", fmt.Sprintf(`{"name": %q, "role": %q, "stack": %q}`, name, role, stack)).Secret
}

// ask takes a route as "METHOD /path".
func (c caller) ask(route, body string) (status int, text string) {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, c.base+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	if req.Header.Set("Content-Type", "application/json"); strings.HasPrefix(path, "/v1/admin/restore") {
		req.Header.Set("Content-Type", "application/gzip")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	req.Header.Set(askerHeader, "somebody else")
	req.Header.Set(roleHeader, "admin")
	req.Header.Set(stackHeader, "bank")
	resp, err := c.client.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	return resp.StatusCode, string(data)
}

// want checks an answer's status and that it has the words, and returns it.
func (c caller) want(status int, words, route, body string) string {
	c.t.Helper()
	got, text := c.ask(route, body)
	if got != status || !strings.Contains(text, words) {
		c.t.Errorf("%s %.100s: got %d %.300q, want %d and %q", route, body, got, text, status, words)
	}
	return text
}

func answer[T any](c caller, route, body string) (value T) {
	c.t.Helper()
	status, text := c.ask(route, body)
	if err := json.Unmarshal([]byte(text), &value); err != nil || status != http.StatusOK {
		c.t.Fatalf("%s: %d %.300s: %v", route, status, text, err)
	}
	return value
}

// change makes a change, and waits for it to be done.
func (c caller) change(body string) *model.Change {
	c.t.Helper()
	id := answer[api.Accepted](c, "POST /v1/changes", body).Change.ID
	for limit, version := time.Now().Add(timeout), ""; time.Now().Before(limit); {
		p := answer[api.Progress](c, fmt.Sprintf("GET /v1/progress?change=%d&wait=1&version=%s", id, version), "")
		if version = p.Version; p.Change.State == model.ChangeDone {
			return p.Change
		}
	}
	c.t.Fatalf("%s was never done", body)
	return nil
}

const applyTwo = `{"kind": "apply", "spec": {"text": "{version: 1, stack: shop, groups: {db: {size: 2, provider: none}}}"}}`

func (c caller) group() api.Group {
	c.t.Helper()
	return answer[api.Status](c, "GET /v1/status?target=db", "").Stacks[0].Groups[0]
}

func TestShutdownKeepsTheStateTheTokensAndTheSettings(t *testing.T) {
	t.Parallel()
	r := start(t, "http://127.0.0.1:1/never-called")
	token := r.token("ci", api.Admin)
	r.owner.want(http.StatusOK, `"version":"test"`, "POST /v1/shutdown", "")
	if err := r.ended(); err != nil {
		t.Fatal(err)
	}
	if saved, err := SavedSettings(r.opts.Home); err != nil || saved.Listen != r.opts.Listen || saved.Webhook != "" {
		t.Errorf("it saved %+v: %v", saved, err)
	}
	r.opts.Webhook = ""
	r.run()
	r.remote(token).change(applyTwo)
	if err := r.stop(); err != nil {
		t.Fatal(err)
	}
	r.run()
	if g := r.remote(token).group(); len(g.Instances) != 2 {
		t.Errorf("after a restart the group is %+v", g)
	}
}

func TestAControllerStopsWhenItsHomeLosesItsLock(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	if err := os.Remove(r.opts.Home.Path("lock")); err != nil {
		t.Fatal(err)
	}
	if err := r.ended(); err == nil || !strings.Contains(err.Error(), "was deleted or moved") {
		t.Errorf("it ended with %v", err)
	}
}

func TestMetricsCountByGroup(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.owner.change(applyTwo)
	r.owner.change(`{"kind": "pause", "target": "db"}`)
	r.owner.group()
	text := r.remote(r.token("scraper", api.ReadOnly)).want(http.StatusOK, "ebb_leader 1\n", "GET /metrics", "")
	for _, line := range []string{
		"ebb_has_leader 1", "ebb_store_writable 1", "ebb_volumes_retained 0",
		`ebb_group_size{group="db",stack="shop"} 2`, `ebb_group_instances{group="db",phase="serving",stack="shop"} 2`,
		`ebb_group_state{group="db",stack="shop",state="paused"} 1`, `ebb_group_state{group="db",stack="shop",state="halted"} 0`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if strings.Contains(text, "db-1") || strings.Contains(text, "ebb_commit_seconds_count 0") {
		t.Error("a metric names an instance, or no commit was counted")
	}
}
