package e2e

import (
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
)

// caller is a client of the remote API that is not ebb's own.
type caller struct {
	t       *testing.T
	client  *http.Client
	address string
}

func newCaller(t *testing.T, s ebbtest.Served) caller {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.Run("token", "ca")))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	t.Cleanup(transport.CloseIdleConnections)
	return caller{t, &http.Client{Transport: transport}, s.Address}
}

func (c caller) ask(token, method, path, body string) (int, string) {
	c.t.Helper()
	req, err := http.NewRequest(method, "https://"+c.address+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	if req.Header.Set("Content-Type", "application/json"); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Header.Set("Ebb-Asker", "somebody else")
	resp, err := c.client.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(answer)
}

func TestEveryRouteNeedsATokenAndAReadOnlyOneChangesNothing(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	s := u.Serve("home")
	s.Run("apply")
	token := func(args ...string) string {
		return strings.TrimSpace(s.Run(append([]string{"token", "create"}, args...)...))
	}
	admin, reader, joiner, revoked := token("admin"), token("reader", "--read-only"), token("joiner", "--join"), token("gone")
	s.Run("token", "revoke", "gone")
	c := newCaller(t, s)

	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if _, text := c.ask(reader, "GET", "/openapi.json", ""); json.Unmarshal([]byte(text), &document) != nil || len(document.Paths) < 20 {
		t.Fatalf("the OpenAPI document: %.200s", text)
	}
	for _, path := range []string{"/metrics", "/openapi.json", "/no/such/route"} {
		document.Paths[path] = map[string]json.RawMessage{"get": nil}
	}
	state := func() string {
		return s.Run("status", "-o", "json") + s.Run("changes") + s.Run("token", "list") + s.Read("calls")
	}
	before, destroy := state(), `{"kind": "destroy", "target": "shop", "yes": true}`
	each := func(visit func(method, path string)) {
		for path, methods := range document.Paths {
			for method := range methods {
				visit(strings.ToUpper(method), strings.ReplaceAll(path, "{name}", "admin"))
			}
		}
	}
	each(func(method, path string) {
		code, answer := c.ask(reader, method, path, destroy)
		if mayRead := method == "GET" && !strings.Contains(path, "/admin/"); (code == http.StatusForbidden) == mayRead {
			t.Errorf("%s %s for a read-only token: %d %s", method, path, code, answer)
		}
		if code, _ := c.ask(joiner, method, path, destroy); code != http.StatusForbidden && method+path != "POST/v1/controllers" {
			t.Errorf("%s %s for a join token: %d", method, path, code)
		}
	})
	if code, answer := c.ask(admin, "POST", "/v1/changes", `{"kind": "scale", "target": "db", "size": 1, "sighs": 2}`); code != http.StatusUnprocessableEntity {
		t.Errorf("an unknown field: %d %s", code, answer)
	}
	if code, answer := c.ask(admin, "POST", "/v1/admin/tokens", `{"name": "`+strings.Repeat("x", 70<<10)+`"}`); code != http.StatusRequestEntityTooLarge {
		t.Errorf("a huge body: %d %.200s", code, answer)
	}
	if after := state(); after != before {
		t.Fatalf("before:\n%s\nafter:\n%s", before, after)
	}

	remote := u.WithHome("remote")
	remote.Env = []string{"EBB_SERVER=https://" + s.Address, "EBB_TOKEN=" + admin}
	remote.Run("scale", "db", "4")
	c.ask(admin, "POST", "/v1/changes", `{"kind": "pause", "target": "db", "key": "once"}`)
	c.ask(admin, "POST", "/v1/changes", `{"kind": "pause", "target": "db", "key": "once"}`)
	if changes := ebbtest.JSON[api.Changes](remote, "changes").Changes; len(changes) != 3 || changes[1].By != "token admin" || changes[2].By != "token admin" {
		t.Errorf("want three changes, the last two by the token:\n%s", remote.Run("changes"))
	}
	remote.Env[1] = "EBB_TOKEN=" + strings.TrimSpace(u.WithHome("stranger").Run("token", "create", "theirs"))
	remote.Expect(1, "not a controller of the store that this token is from", "status")
	remote.Env[1] = "EBB_TOKEN=" + revoked
	remote.Expect(1, "revoked", "status")
	if backup := s.Run("backup", "-"); strings.Contains(unzipped(t, backup), admin) {
		t.Error("the store holds a token itself")
	}

	before = state()
	each(func(method, path string) {
		if code, answer := c.ask("", method, path, destroy); code != http.StatusUnauthorized || strings.Contains(answer, "shop") {
			t.Errorf("%s %s without a token: %d %s", method, path, code, answer)
		}
	})
	limited := false
	for i := 0; i < 1000 && !limited; i++ {
		code, _ := c.ask(revoked, "GET", "/v1/status", "")
		limited = code == http.StatusTooManyRequests
	}
	if !limited || state() != before {
		t.Errorf("guessing was not slowed (%t), or changed something", limited)
	}
}

func TestMetricsAndTheWebhookTellOfAHalt(t *testing.T) {
	t.Parallel()
	notices := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notices <- string(body)
	}))
	defer hook.Close()
	u := onCloud(t, "deadline: 3s")
	s := u.Serve("home", "--webhook", hook.URL)
	s.Run("apply")
	s.Write("fail-drain", "stuck")
	s.Expect(4, "stuck", "scale", "db", "2", "--yes")
	s.Await("three notices", func() bool { return len(notices) == 3 })
	for _, want := range []string{`"change 1 (apply shop): done"`, `"event":"halted"`, `"change 2 (scale shop/db): halted"`} {
		if got := <-notices; !strings.Contains(got, want) {
			t.Errorf("got the notice %s, want %s", got, want)
		}
	}
	_, metrics := newCaller(t, s).ask(strings.TrimSpace(s.Run("token", "create", "m", "--read-only")), "GET", "/metrics", "")
	for _, want := range []string{`ebb_group_state{group="db",stack="shop",state="halted"} 1`, "ebb_has_leader 1", `ebb_calls_total{op="drain",outcome="failed"}`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if strings.Contains(metrics, "db-1") {
		t.Error("a metric names an instance")
	}
}

// unzipped returns the values in a backup.
func unzipped(t *testing.T, backup string) (values string) {
	r, err := gzip.NewReader(strings.NewReader(backup))
	if err != nil {
		t.Fatal(err)
	}
	for lines := json.NewDecoder(r); lines.More(); {
		var entry struct{ Value []byte }
		if err := lines.Decode(&entry); err != nil {
			t.Fatal(err)
		}
		values += string(entry.Value)
	}
	return values
}
