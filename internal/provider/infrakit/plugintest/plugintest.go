// Package plugintest is a stand-in for an InfraKit instance plugin and a flavor plugin. It speaks
// their socket protocol, and keeps its machines in memory.
package plugintest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Machine is an instance as the plugin describes it.
type Machine struct {
	ID         string
	LogicalID  *string
	Tags       map[string]string
	Properties json.RawMessage
	Init       string
}

// State is the plugins' world.
type State struct {
	Machines []Machine
	// Changes logs the calls that changed something.
	Changes []string
	// Fail maps a method to the error that it answers with. HangUp names one that does its work and
	// then does not answer.
	Fail   map[string]string
	HangUp string
	// Lagging empties every listing, and Sloppy makes it ignore its filter.
	Lagging, Sloppy bool
	Health          int
	made            int
}

// Plugins serves the instance plugin cloud/vm and the flavor plugin role.
type Plugins struct {
	// Dir holds their sockets.
	Dir   string
	mu    sync.Mutex
	state State
}

// Start serves both until the test ends.
func Start(t *testing.T) *Plugins { return start(t, false) }

// StartOnTCP is Start for plugins that listen on loopback, and leave their addresses in Dir.
func StartOnTCP(t *testing.T) *Plugins { return start(t, true) }

func listen(path string, tcp bool) (net.Listener, error) {
	if !tcp {
		return net.Listen("unix", path)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return l, os.WriteFile(path+".listen", []byte("tcp://"+l.Addr().String()), 0o600)
}

func start(t *testing.T, tcp bool) *Plugins {
	t.Helper()
	// The path of a socket must be short, and that of t.TempDir may not be.
	dir, err := os.MkdirTemp("", "plugins")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	p := &Plugins{Dir: dir, state: State{Health: 1, Fail: map[string]string{}}}
	for name, kind := range map[string]string{"cloud": "Instance/vm", "role": "Flavor/"} {
		socket, err := listen(dir+"/"+name, tcp)
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(kind, w, r) })}
		go func() { _ = server.Serve(socket) }()
		t.Cleanup(func() { server.Close() })
	}
	return p
}

// With reads or changes the world.
func (p *Plugins) With(use func(*State)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	use(&p.state)
}

// Changes returns the log of changing calls.
func (p *Plugins) Changes() (changes []string) {
	p.With(func(s *State) { changes = slices.Clone(s.Changes) })
	return changes
}

type params struct {
	Type                 string
	Properties, Instance json.RawMessage
	Tags, Labels         map[string]string
	Spec                 Machine
	Context              struct{ Reason string }
}

func (p *Plugins) serve(kind string, w http.ResponseWriter, r *http.Request) {
	var call struct {
		Method string
		Params params
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var result map[string]any
	err := json.NewDecoder(r.Body).Decode(&call)
	switch service, _, _ := strings.Cut(call.Method, "."); {
	case err != nil:
	case service+"/"+call.Params.Type != kind:
		err = fmt.Errorf("no-plugin:%s", call.Params.Type)
	case p.state.Fail[call.Method] != "":
		err = errors.New(p.state.Fail[call.Method])
	default:
		result, err = p.state.answer(call.Method, call.Params)
	}
	if call.Method == p.state.HangUp {
		panic(http.ErrAbortHandler)
	}
	reply := map[string]any{"jsonrpc": "2.0", "id": 1, "result": result}
	if err != nil {
		reply = map[string]any{"jsonrpc": "2.0", "id": 1, "error": map[string]any{"code": -32000, "message": err.Error()}}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// validTag is the rule of DigitalOcean, whose plugin joins key and value and writes each dot as "::".
var validTag = regexp.MustCompile(`^[A-Za-z0-9:_-]{1,255}$`)

func (s *State) answer(method string, in params) (map[string]any, error) {
	var target Machine
	if json.Unmarshal(in.Instance, &target.ID) != nil {
		_ = json.Unmarshal(in.Instance, &target) // A flavor gets the whole description.
	}
	at := slices.IndexFunc(s.Machines, func(m Machine) bool { return m.ID == target.ID })
	if at < 0 && in.Instance != nil {
		return nil, errors.New("no such instance")
	}
	switch method {
	case "Instance.Provision":
		for key, value := range in.Spec.Tags {
			if tag := strings.ReplaceAll(key+":"+value, ".", "::"); !validTag.MatchString(tag) {
				return nil, fmt.Errorf("422 the tag %q is not valid", tag)
			}
		}
		s.made++
		in.Spec.ID = fmt.Sprint("vm-", s.made)
		s.Machines, s.Changes = append(s.Machines, in.Spec), append(s.Changes, "provision "+in.Spec.ID)
		return map[string]any{"ID": in.Spec.ID}, nil
	case "Instance.DescribeInstances":
		var found []Machine
		for _, m := range s.Machines {
			both := maps.Clone(m.Tags)
			if maps.Copy(both, in.Tags); !s.Lagging && (s.Sloppy || maps.Equal(both, m.Tags)) {
				found = append(found, m)
			}
		}
		return map[string]any{"Descriptions": found}, nil
	case "Flavor.Prepare":
		var role struct{ Init []string }
		err := json.Unmarshal(in.Properties, &role)
		in.Spec.Init, in.Spec.Tags = strings.Join(role.Init, "\n"), map[string]string{"role": "set"}
		return map[string]any{"Spec": in.Spec}, err
	case "Flavor.Healthy":
		return map[string]any{"Health": s.Health}, nil
	case "Instance.Label":
		maps.Copy(s.Machines[at].Tags, in.Labels)
	case "Instance.Destroy":
		s.Machines, s.Changes = slices.Delete(s.Machines, at, at+1), append(s.Changes, in.Context.Reason+" "+target.ID)
	case "Flavor.Drain":
		s.Changes = append(s.Changes, "drain "+target.ID)
	case "Instance.Validate", "Flavor.Validate":
	default:
		return nil, errors.New("rpc: can't find method " + method)
	}
	return map[string]any{"OK": true}, nil
}
