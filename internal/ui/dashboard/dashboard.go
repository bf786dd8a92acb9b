// Package dashboard serves the web page of `ebb ui`, and passes the page's requests on to the
// controller. It lends the user's own access, so it answers only a page that has its token.
package dashboard

import (
	"crypto/subtle"
	"embed"
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strings"

	"example.com/ebb/internal/api"
)

//go:embed web
var web embed.FS

// policy lets the page load its own files and nothing else. With Trusted Types and no policy for
// them, the browser refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// New returns the handler of the page and its API. controller carries requests to the controller,
// and adds the credentials.
func New(controller http.RoundTripper, token string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", withToken(token, newProxy(controller)))
	mux.HandleFunc("/", serveFile)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		switch origin := r.Header.Get("Origin"); {
		case !Loopback(r.Host):
			refuse(w, api.Errorf(api.Forbidden, "the dashboard answers only to localhost and loopback addresses"))
		case origin != "http://"+r.Host && (origin != "" || r.Method != http.MethodGet && r.Method != http.MethodHead):
			refuse(w, api.Errorf(api.Forbidden, "the dashboard answers only its own page"))
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

// Loopback reports whether an address names this machine in a way that nobody's DNS can change.
// Any port will do, since an SSH tunnel may have another than the listener.
func Loopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(address, "["), "]")
	}
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// withToken takes the token from a header alone. A cookie would be sent to every other port too.
func withToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			refuse(w, api.Errorf(api.Unauthorized, "open the whole address that `ebb ui` has printed; each run has its own token"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := path.Join("web", r.URL.Path)
	if r.URL.Path == "/" {
		name = "web/index.html"
	}
	data, err := fs.ReadFile(web, name)
	if err != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		refuse(w, api.Errorf(api.NotFound, "the dashboard has no such page"))
		return
	}
	// Package mime would consult the machine's own table, and a browser refuses a module of another type.
	types := map[string]string{
		".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
	}
	w.Header().Set("Content-Type", types[path.Ext(name)])
	_, _ = w.Write(data) // the browser may have gone
}

func refuse(w http.ResponseWriter, refusal *api.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refusal.GetStatus())
	_ = json.NewEncoder(w).Encode(refusal) // the browser may have gone
}
