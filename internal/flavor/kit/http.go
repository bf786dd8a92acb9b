package kit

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
	"strings"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

const maxAnswer = 64 << 20

// API is a member's JSON interface over HTTP. Each request has a connection of its own, as a new client's would.
type API struct {
	Cluster *model.Cluster
	Member  *model.InstanceInfo
	Port    string
	// TLS is nil for plain HTTP, and User empty for no login.
	TLS            *tls.Config
	User, Password string
	Timeout        time.Duration
}

// StatusError is an answer other than a success.
type StatusError struct {
	Code int
	Body []byte
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%d %s: %.300s", e.Code, http.StatusText(e.Code), strings.TrimSpace(string(e.Body)))
}

// HasStatus reports whether the error is an answer with this code.
func HasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

// Get decodes the answer to a GET.
func Get[T any](ctx context.Context, api API, path string) (answer T, err error) {
	data, err := api.Do(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}

// Send makes a request with a JSON body.
func Send[T any](ctx context.Context, api API, method, path string, body T) ([]byte, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return api.Do(ctx, method, path, data)
}

// Do returns the body of a successful answer.
func (api API) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, api.Timeout)
	defer cancel()
	scheme := "http://"
	if api.TLS != nil {
		scheme = "https://"
	}
	req, err := http.NewRequestWithContext(ctx, method, scheme+layout.Endpoint(api.Member, api.Port)+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", "application/json"); api.User != "" {
		req.SetBasicAuth(api.User, api.Password)
	}
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: api.TLS, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return api.Cluster.Dial(ctx, api.Member, api.Member.Ports[api.Port])
	}}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, plainly(err, api.Timeout)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		return nil, &StatusError{resp.StatusCode, data}
	}
	return data, err
}

// plainly leaves out what changes with each try, such as the port that it came from.
func plainly(err error, timeout time.Duration) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s", model.Duration(timeout))
	} else if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op != "remote error" {
		return failed.Err
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

// UniqueName returns a name for a member that no later instance has, even where instances have fixed names.
func UniqueName(in *model.InstanceInfo) string { return fmt.Sprintf("%.50s-%.6s", in.Name, in.ID) }
