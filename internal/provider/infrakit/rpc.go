package infrakit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const maxReply = 64 << 20

// plugin is one plugin's socket, and the type within it that calls are for.
type plugin struct{ name, kind, socket string }

func (p *provider) plugin(name, specDir string) plugin {
	home, _ := os.UserHomeDir()
	dir := cmp.Or(p.PluginsDir, os.Getenv("INFRAKIT_PLUGINS_DIR"), filepath.Join(cmp.Or(os.Getenv("INFRAKIT_HOME"), filepath.Join(home, ".infrakit")), "plugins"))
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(specDir, dir)
	}
	file, kind, _ := strings.Cut(name, "/")
	return plugin{name: name, kind: kind, socket: filepath.Join(dir, file)}
}

// dial connects to the plugin. One that listens on TCP has written "tcp://HOST:PORT" to NAME.listen,
// which InfraKit too prefers to a socket.
func (p plugin) dial(ctx context.Context) (net.Conn, error) {
	var dialer net.Dialer
	text, err := os.ReadFile(p.socket + ".listen")
	if errors.Is(err, fs.ErrNotExist) {
		return dialer.DialContext(ctx, "unix", p.socket)
	} else if err != nil {
		return nil, err
	}
	at, err := url.Parse(strings.TrimSpace(string(text)))
	if err != nil || at.Scheme != "tcp" && at.Scheme != "http" || at.Port() == "" {
		return nil, fmt.Errorf("%s.listen holds %.80q, and not tcp://HOST:PORT", p.socket, text)
	}
	return dialer.DialContext(ctx, "tcp", at.Host)
}

// params holds the arguments of every method. Each takes a few.
type params struct {
	Type       string
	Properties json.RawMessage   `json:",omitempty"`
	Tags       map[string]string `json:",omitempty"`
	Labels     map[string]string `json:",omitempty"`
	Spec       *instanceSpec     `json:",omitempty"`
	// Instance is an ID for an instance plugin, and a description for a flavor plugin.
	Instance   any         `json:",omitempty"`
	Context    *reason     `json:",omitempty"`
	Allocation *allocation `json:",omitempty"`
	Index      *index      `json:",omitempty"`
}

type (
	instanceSpec struct {
		Properties  json.RawMessage
		Tags        map[string]string
		Init        string
		LogicalID   *string
		Attachments json.RawMessage
	}
	description struct {
		ID         string
		LogicalID  *string
		Tags       map[string]string
		Properties json.RawMessage `json:",omitempty"`
	}
	reason     struct{ Reason string }
	allocation struct {
		Size       int
		LogicalIDs []string
	}
	index struct {
		Group    string
		Sequence int
	}
)

// result holds the answers of every method.
type result struct {
	OK     bool
	ID     string
	Spec   *instanceSpec
	Health int
	// Descriptions is nil if the key is absent. An empty listing has the key, if only as null.
	Descriptions json.RawMessage
}

// saidError is a plugin's own answer that a call failed.
type saidError struct{ message string }

func (e *saidError) Error() string { return e.message }

// unsentError says that a call never reached the plugin.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// call makes one JSON-RPC 2.0 call, on a connection of its own so that it is never sent twice.
func (p plugin) call(ctx context.Context, method string, args params) (answer result, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s of plugin %s: %w", method, p.name, err)
		}
	}()
	args.Type = p.kind
	body, err := json.Marshal(struct {
		Version string `json:"jsonrpc"`
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  params `json:"params"`
	}{"2.0", 1, method, args})
	if err != nil {
		return answer, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://plugin/", bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := p.dial(ctx)
		if err != nil {
			return nil, unsentError{fmt.Errorf("it does not run: %w", err)}
		}
		return conn, nil
	}}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return answer, err
	}
	return parseReply(data)
}

func parseReply(data []byte) (result, error) {
	var reply struct {
		Result *result
		Error  *struct{ Message string }
	}
	switch err := json.Unmarshal(data, &reply); {
	case err != nil:
		return result{}, fmt.Errorf("it answered %.200q", bytes.TrimSpace(data))
	case reply.Error != nil:
		return result{}, &saidError{cmp.Or(reply.Error.Message, "it gave no reason")}
	case reply.Result == nil:
		return result{}, errors.New("its answer has no result")
	}
	return *reply.Result, nil
}

// do is call for a method that answers OK.
func (p plugin) do(ctx context.Context, method string, args params) error {
	answer, err := p.call(ctx, method, args)
	if err == nil && !answer.OK {
		return fmt.Errorf("%s of plugin %s: it did not answer OK", method, p.name)
	}
	return err
}

// describe returns the instances that have a tag. It checks the tag itself, since what it returns may
// be destroyed and a plugin may ignore the filter.
func (p plugin) describe(ctx context.Context, tag, value string) ([]description, error) {
	answer, err := p.call(ctx, "Instance.DescribeInstances", params{Tags: map[string]string{tag: value}, Properties: json.RawMessage("true")})
	if err != nil {
		return nil, err
	}
	var all, found []description
	if err := json.Unmarshal(answer.Descriptions, &all); err != nil {
		return nil, fmt.Errorf("cannot read the listing of plugin %s: %w", p.name, err)
	}
	for _, d := range all {
		if logical, ok := d.Tags[tagLogicalID]; ok && d.LogicalID == nil {
			d.LogicalID = &logical
		}
		if d.Tags[tag] == value && d.ID != "" {
			found = append(found, d)
		}
	}
	return found, nil
}
