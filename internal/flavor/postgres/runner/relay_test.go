package runner

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// member is a stand-in for etcd 3.6 with a password. It answers with its name, and knows no lease.
func member(t *testing.T, name string) *httptest.Server {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch body, _ := io.ReadAll(req.Body); {
		case strings.HasSuffix(req.URL.Path, "/authenticate") && strings.Contains(string(body), "the store's"):
			answer(w, http.StatusOK, map[string]string{"token": name})
		case req.Header.Get("Authorization") != name:
			answer(w, http.StatusUnauthorized, json.RawMessage(`{"code": 16, "message": "etcdserver: invalid auth token"}`))
		case strings.Contains(req.URL.Path, "/lease/"):
			answer(w, http.StatusNotFound, json.RawMessage(`{"code": 5, "message": "etcdserver: requested lease not found"}`))
		default:
			answer(w, http.StatusOK, name)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func TestTheRelayFollowsTheStore(t *testing.T) {
	file := filepath.Join(t.TempDir(), StoreFile)
	list := func(endpoints ...string) {
		data, _ := json.Marshal(settings{Endpoints: endpoints, User: "root", Password: "the store's"})
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r := newRelay(file, "http://relay", "Patroni's")
	expect := func(why, path, token, want string) {
		t.Helper()
		req, got := httptest.NewRequest(http.MethodPost, path, strings.NewReader("{}")), httptest.NewRecorder()
		req.Header.Set("Authorization", token)
		if r.ServeHTTP(got, req); !strings.Contains(got.Body.String(), want) {
			t.Errorf("%s: got %d %s, want %s", why, got.Code, got.Body, want)
		}
	}
	one, two, three := member(t, "one"), member(t, "two"), member(t, "three")
	list(one.URL, two.URL)
	expect("it logs in", "/v3/kv/range", "Patroni's", `"one"`)
	expect("another user of the machine", "/v3/kv/range", "", "user name is empty")
	expect("a wrong password", "/v3/auth/authenticate", "", "authentication failed")
	expect("it is the only member", "/v3/cluster/member/list", "", `["http://relay"]`)
	expect("an error has the old field", "/v3/lease/keepalive", "Patroni's", `"error":"etcdserver: requested lease not found"`)
	one.Close()
	r.store.current.transport.CloseIdleConnections()
	expect("a member is down", "/v3/kv/range", "Patroni's", `"two"`)
	list(three.URL)
	expect("all are replaced", "/v3/kv/range", "Patroni's", `"three"`)
	list()
	expect("none is known to serve", "/v3/kv/range", "Patroni's", `"three"`)
}
