package runner

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	maxRequest = 4 << 20
	// The codes of gRPC, which etcd's answers carry.
	codeInvalid     = 3
	codeUnavailable = 14
)

// relay is the one etcd member that Patroni knows. It has a password of its own, since it logs in to the
// real members by itself, and any user of the machine can reach it.
type relay struct {
	self, password string
	store          *store
}

func newRelay(file, self, password string) *relay {
	return &relay{self: self, password: password, store: &store{file: file}}
}

// failure is an error of etcd's HTTP interface. From 3.6 on that has only Message, and Patroni before
// 3.3.10, 4.0.9 and 4.1.3 reads only Error. It would take an expired lease or login for an unknown fault.
type failure struct {
	Error   string `json:"error"`
	Message string `json:"message"`
	Code    int    `json:"code"`
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // Patroni has given up
}

func refuse(w http.ResponseWriter, status, code int, message string) {
	answer(w, status, failure{Error: message, Message: message, Code: code})
}

func (r *relay) accepts(password string) bool {
	return subtle.ConstantTimeCompare([]byte(password), []byte(r.password)) == 1
}

func (r *relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(io.LimitReader(req.Body, maxRequest))
	switch path := req.URL.Path; {
	case err != nil:
	case strings.HasSuffix(path, "/cluster/member/list"):
		answer(w, http.StatusOK, map[string][]map[string][]string{"members": {{"clientURLs": {r.self}}}})
	case strings.HasSuffix(path, "/auth/authenticate"):
		var login struct {
			Password string `json:"password"`
		}
		if json.Unmarshal(body, &login) != nil || !r.accepts(login.Password) {
			refuse(w, http.StatusBadRequest, codeInvalid, "etcdserver: authentication failed, invalid user ID or password")
			return
		}
		answer(w, http.StatusOK, map[string]string{"token": r.password})
	case path != "/version" && !r.accepts(req.Header.Get("Authorization")):
		refuse(w, http.StatusBadRequest, codeInvalid, "etcdserver: user name is empty")
	default:
		r.forward(req.Context(), w, req.Method, path, body)
	}
}

func (r *relay) forward(ctx context.Context, w http.ResponseWriter, method, path string, body []byte) {
	resp, err := r.store.do(ctx, method, path, body)
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, codeUnavailable, err.Error())
		return
	}
	defer resp.Body.Close()
	if resp.failure != nil {
		refuse(w, resp.StatusCode, resp.failure.Code, resp.failure.Message)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	chunk, flusher := make([]byte, 32<<10), http.NewResponseController(w)
	for {
		n, err := resp.Body.Read(chunk)
		if _, unsent := w.Write(chunk[:n]); err == io.EOF || unsent != nil {
			return
		} else if err != nil {
			panic(http.ErrAbortHandler) // so that a part does not pass for the whole
		}
		if strings.HasSuffix(path, "/watch") {
			_ = flusher.Flush() // the next write fails too
		}
	}
}

// deregister deletes the entry of a member that has been drained, which would last as long as its lease.
func (r *relay) deregister(key string) {
	if settings, err := r.store.read(); err != nil || !settings.Draining {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	body, _ := json.Marshal(map[string][]byte{"key": []byte(key)}) // plain data
	if resp, err := r.store.do(ctx, http.MethodPost, "/v3/kv/deleterange", body); err == nil {
		_ = resp.Body.Close()
	}
}

func readFailure(resp *http.Response) *failure {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // what has come will do
	f := &failure{}
	if json.NewDecoder(bytes.NewReader(data)).Decode(f) != nil || f.Message == "" {
		return &failure{Code: codeUnavailable, Message: fmt.Sprintf("the store answers %s: %.200s", resp.Status, data)}
	}
	return f
}
