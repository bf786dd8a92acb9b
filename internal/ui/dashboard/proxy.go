package dashboard

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"slices"

	"example.com/ebb/internal/api"
)

const maxOrder = 1 << 20

// order is all that the page may ask to change. It has no `yes`: what cannot be undone needs the
// consent of a plan, which the page shows.
type order struct {
	Kind    string `json:"kind"`
	Target  string `json:"target"`
	Confirm string `json:"confirm,omitempty"`
	Key     string `json:"key,omitempty"`
}

// newProxy passes on the routes that the page uses, and refuses all others.
func newProxy(controller http.RoundTripper) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: controller, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawPath, r.Out.Header = "", http.Header{"Content-Type": {"application/json"}}
		},
		ModifyResponse: func(resp *http.Response) error {
			resp.Header = http.Header{"Content-Type": resp.Header["Content-Type"]}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			refuse(w, api.Errorf(api.Unavailable, "the controller does not answer"))
		},
	}
	mux := http.NewServeMux()
	for _, route := range []string{"status", "why", "progress", "drains", "volumes", "cleanups", "changes", "events", "logs", "hosts", "snapshots", "caller"} {
		mux.Handle("GET /v1/"+route, proxy)
	}
	mux.Handle("POST /v1/plan", onlyOrders(proxy))
	mux.Handle("POST /v1/changes", onlyOrders(proxy))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, api.Errorf(api.Forbidden, "the dashboard does not pass this request on"))
	})
	return mux
}

// onlyOrders writes the body anew, so that the controller reads just what was checked.
func onlyOrders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var o order
		body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOrder))
		body.DisallowUnknownFields()
		if err := body.Decode(&o); err != nil || o.Target == "" || !slices.Contains([]string{"pause", "resume", "rollback"}, o.Kind) {
			refuse(w, api.Errorf(api.Forbidden, "the dashboard can only pause, resume or roll back a target; use the command line"))
			return
		}
		checked, _ := json.Marshal(o) // strings always can be
		r = r.Clone(r.Context())
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(checked)), int64(len(checked)), nil
		next.ServeHTTP(w, r)
	})
}
