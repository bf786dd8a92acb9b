package dashboard

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
)

const (
	token = "SECRET"
	own   = "127.0.0.1:7080"
	pause = `{"kind":"pause","target":"a"}`
)

// controller is a stand-in that notes what reaches it.
type controller struct {
	got  *http.Request
	body string
	err  error
}

func (c *controller) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.got = req; req.Body != nil {
		body, _ := io.ReadAll(req.Body)
		c.body = string(body)
	}
	if c.err != nil {
		return nil, c.err
	}
	header := http.Header{"Content-Type": {"application/json"}, "Access-Control-Allow-Origin": {"*"}, "Set-Cookie": {"a=b"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

// ask sends what the page would, but for the headers that are given as names and values.
func (c *controller) ask(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	req.Header = http.Header{"Host": {own}, "Origin": {"http://" + own}, "Authorization": {"Bearer " + token}}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	answer := httptest.NewRecorder()
	New(c, token).ServeHTTP(answer, req)
	return answer
}

func TestGuards(t *testing.T) {
	for name, c := range map[string]struct {
		method, target, body string
		headers              []string
		want                 int
	}{
		"a read":                   {"GET", "/v1/status?limit=-1", "", []string{"Origin", ""}, 200},
		"a pause":                  {"POST", "/v1/changes", pause, nil, 200},
		"the plan of a rollback":   {"POST", "/v1/plan", `{"kind":"rollback","target":"a"}`, nil, 200},
		"through a tunnel":         {"POST", "/v1/changes", pause, []string{"Host", "localhost:9", "Origin", "http://localhost:9"}, 200},
		"by IPv6":                  {"GET", "/v1/why", "", []string{"Host", "[::1]:7080", "Origin", ""}, 200},
		"no token":                 {"GET", "/v1/status", "", []string{"Authorization", ""}, 401},
		"a part of the token":      {"GET", "/v1/status", "", []string{"Authorization", "Bearer SECRE"}, 401},
		"the token elsewhere":      {"GET", "/v1/status?token=" + token, "", []string{"Authorization", "", "Cookie", "token=" + token}, 401},
		"a rebound name":           {"GET", "/v1/status", "", []string{"Host", "evil.test:7080", "Origin", "http://evil.test:7080"}, 403},
		"the page by such a name":  {"GET", "/", "", []string{"Host", "127.0.0.1.evil.test", "Origin", ""}, 403},
		"a name under localhost":   {"GET", "/", "", []string{"Host", "evil.localhost:7080", "Origin", ""}, 403},
		"no host":                  {"GET", "/", "", []string{"Host", "", "Origin", ""}, 403},
		"another site":             {"GET", "/v1/status", "", []string{"Origin", "https://evil.test"}, 403},
		"another port":             {"POST", "/v1/changes", pause, []string{"Origin", "http://127.0.0.1:7081"}, 403},
		"a sandboxed frame":        {"POST", "/v1/changes", pause, []string{"Origin", "null"}, 403},
		"a change with no origin":  {"POST", "/v1/changes", pause, []string{"Origin", ""}, 403},
		"a preflight":              {"OPTIONS", "/v1/changes", "", []string{"Origin", "https://evil.test"}, 403},
		"a backup":                 {"GET", "/v1/admin/backup", "", nil, 403},
		"a new token":              {"POST", "/v1/admin/tokens", "{}", nil, 403},
		"a shutdown":               {"POST", "/v1/shutdown", "{}", nil, 403},
		"an expulsion":             {"DELETE", "/v1/controllers/a", "", nil, 403},
		"a path that climbs":       {"GET", "/v1/status/../admin/backup", "", nil, 307},
		"one that climbs, escaped": {"GET", "/v1/status/%2e%2e/admin/backup", "", nil, 403},
		"a file outside":           {"GET", "/%2e%2e/dashboard.go", "", nil, 404},
		"a folder":                 {"GET", "/views/", "", nil, 404},
		"a destroy":                {"POST", "/v1/changes", `{"kind":"destroy","target":"a"}`, nil, 403},
		"the plan of an apply":     {"POST", "/v1/plan", `{"kind":"apply","target":"a"}`, nil, 403},
		"a second kind":            {"POST", "/v1/changes", `{"kind":"pause","target":"a","Kind":"destroy"}`, nil, 403},
		"a blank agreement":        {"POST", "/v1/changes", `{"kind":"rollback","target":"a","yes":true}`, nil, 403},
		"force":                    {"POST", "/v1/changes", `{"kind":"rollback","target":"a","force":true}`, nil, 403},
		"no target":                {"POST", "/v1/changes", `{"kind":"rollback"}`, nil, 403},
		"a huge body":              {"POST", "/v1/changes", `{"kind":"pause","target":"` + strings.Repeat("a", maxOrder) + `"}`, nil, 403},
	} {
		t.Run(name, func(t *testing.T) {
			var behind controller
			answer := behind.ask(c.method, c.target, c.body, c.headers...)
			if answer.Code != c.want || (behind.got != nil) != (c.want == http.StatusOK) {
				t.Errorf("status %d, want %d; passed on: %t", answer.Code, c.want, behind.got != nil)
			}
			if h := answer.Header(); h.Get("Content-Security-Policy") != policy || h.Get("Access-Control-Allow-Origin")+h.Get("Set-Cookie") != "" {
				t.Errorf("the answer's headers are %v", h)
			}
		})
	}
}

func TestBrowsersHeadersStayBehind(t *testing.T) {
	var behind controller
	behind.ask("GET", "/v1/logs?target=a%2Fb", "", "Cookie", "a=b", "Ebb-Asker", "somebody")
	if h := behind.got.Header; h.Get("Authorization")+h.Get("Cookie")+h.Get("Ebb-Asker")+h.Get("Origin") != "" || behind.got.URL.Query().Get("target") != "a/b" {
		t.Fatalf("the controller got %v with %v", behind.got.URL, h)
	}
}

func TestAbsentControllerIsAPassingError(t *testing.T) {
	behind := controller{err: errors.New("no socket")}
	var refusal api.Error
	if err := json.NewDecoder(behind.ask("GET", "/v1/status", "").Body).Decode(&refusal); err != nil || !api.Passing(&refusal) {
		t.Fatalf("got %+v, %v", refusal, err)
	}
}

// FuzzOrder checks what the controller would read of any body that is passed on.
func FuzzOrder(f *testing.F) {
	f.Add(`{"kind":"destroy","kind":"pause","target":"a"}`)
	f.Add(`{"kind":"resume","target":"a","confirm":"x"} {"kind":"destroy"}`)
	f.Add(`{"KIND":"rollback","target":"a\"","key":"\ud800"}`)
	f.Fuzz(func(t *testing.T, body string) {
		var behind controller
		if behind.ask("POST", "/v1/changes", body); behind.got == nil {
			return
		}
		var fields map[string]string
		if err := json.Unmarshal([]byte(behind.body), &fields); err != nil || strings.Contains(behind.body, `{"kind":"destroy"`) {
			t.Fatalf("%s: %v", behind.body, err)
		}
		for name, value := range fields {
			if name == "kind" && !slices.Contains([]string{"pause", "resume", "rollback"}, value) || !slices.Contains([]string{"kind", "target", "confirm", "key"}, name) {
				t.Fatalf("passed on %s", behind.body)
			}
		}
	})
}

// A browser runs no part of the page if one module is missing, or comes with another type.
func TestEveryFileIsUsedAndServed(t *testing.T) {
	reference := regexp.MustCompile(`(?m)(?:^import .* from '|(?:src|href)=")([^'"#]+)`)
	types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	used := []string{"/index.html"}
	for i := 0; i < len(used); i++ {
		answer := new(controller).ask("GET", used[i], "", "Authorization", "")
		if kind := answer.Header().Get("Content-Type"); answer.Code != http.StatusOK || !strings.HasPrefix(kind, types[path.Ext(used[i])]) {
			t.Errorf("%s: status %d, type %s", used[i], answer.Code, kind)
		}
		for _, match := range reference.FindAllStringSubmatch(answer.Body.String(), -1) {
			if name := path.Join(path.Dir(used[i]), match[1]); !slices.Contains(used, name) {
				used = append(used, name)
			}
		}
	}
	if err := fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !slices.Contains(used, strings.TrimPrefix(name, "web")) {
			t.Errorf("nothing uses %s", name)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
}
