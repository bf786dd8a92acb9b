package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/core/model"
)

// Origin returns where the cluster ran before ebb.
func (f *flavor) Origin() *origin.Existing { return f.Existing }

// Explore reads the membership. A member's address is that of its peer URL.
func (f *flavor) Explore(ctx context.Context, c *model.Cluster, seed *model.InstanceInfo) ([]*model.InstanceInfo, error) {
	p, err := f.probe(ctx, c, seed)
	if err != nil {
		return nil, err
	}
	defer p.client.hangUp()
	if p.roster == nil {
		return nil, errors.New(p.trouble)
	}
	var members []*model.InstanceInfo
	for _, m := range p.roster {
		if m.IsLearner || len(m.ClientURLs) == 0 || len(m.PeerURLs) != 1 {
			return nil, fmt.Errorf("member %s is not a started voter with one peer URL: make it one, or remove it", hexID(m.ID))
		}
		host, peer, err := f.splitURL(m.PeerURLs[0])
		if err != nil {
			return nil, err
		}
		var clients []int
		for _, url := range m.ClientURLs {
			if clientHost, port, err := f.splitURL(url); err == nil && (clientHost == host || isLoopback(clientHost) && isLoopback(host)) {
				clients = append(clients, port)
			}
		}
		if len(clients) == 0 {
			return nil, fmt.Errorf("member %s serves peers at %s and clients at %s, and ebb needs one address and one scheme for both", hexID(m.ID), m.PeerURLs[0], m.ClientURLs[0])
		}
		members = append(members, origin.Member(host, map[string]int{clientPort: clients[0], peerPort: peer}))
	}
	return members, nil
}

func isLoopback(host string) bool { return host == "localhost" || host == "127.0.0.1" }

func (f *flavor) splitURL(url string) (host string, port int, err error) {
	endpoint, ok := strings.CutPrefix(url, f.url(""))
	if !ok {
		return "", 0, fmt.Errorf("%s does not begin with %s, and ebb uses TLS for both clients and peers or for neither", url, f.url(""))
	}
	return origin.SplitEndpoint(endpoint)
}

// Study reads a member's flags, variables and configuration file, as etcd itself does.
func (f *flavor) Study(ctx context.Context, _ *model.Cluster, _ *model.InstanceInfo, service *origin.Service) (origin.Setup, error) {
	flags := parseFlags(service.Args, service.Env)
	if file := flags["config-file"]; file != "" {
		text, err := service.Read(ctx, file)
		if err != nil {
			return origin.Setup{}, err
		}
		if flags, err = parseConfig(text); err != nil {
			return origin.Setup{}, fmt.Errorf("cannot read %s: %w", file, err)
		}
	}
	setup := origin.Setup{Program: service.Args[0], Settings: map[string]origin.Setting{}}
	if !path.IsAbs(setup.Program) {
		setup.Program = service.Executable
	}
	setup.Volumes = map[string]string{dataVolume: service.Abs(cmp.Or(flags["data-dir"], cmp.Or(flags["name"], "default")+".etcd"))}
	if flags["wal-dir"] != "" {
		setup.Volumes["wal"] = service.Abs(flags["wal-dir"])
	}
	if f.TLS != nil {
		// What the member does without, the flavor must not add.
		for _, flag := range []string{"cert-file", "key-file", "trusted-ca-file", "client-cert-auth"} {
			setup.Settings[variable(flag)], setup.Settings[variable("peer-"+flag)] = origin.Setting{}, origin.Setting{}
		}
	}
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		value := flags[flag]
		if strings.HasSuffix(flag, "-file") || strings.HasSuffix(flag, "-dir") {
			value = service.Abs(value)
		}
		switch {
		case flags[flag] == "" || flag == "name" || flag == "data-dir" || flag == "initial-advertise-peer-urls":
		case flag == "force-new-cluster" || strings.HasPrefix(flag, "initial-cluster") || strings.HasPrefix(flag, "discovery"):
		default:
			setup.Settings[variable(flag)] = origin.Setting{Value: value, Placed: strings.HasSuffix(flag, "-urls") || flag == "wal-dir", Vital: flag == "wal-dir"}
		}
	}
	for _, v := range service.Env {
		if name, value, _ := strings.Cut(v, "="); slices.Contains([]string{"GOGC", "GOMAXPROCS", "GOMEMLIMIT"}, name) {
			setup.Settings[name] = origin.Setting{Value: value}
		}
	}
	return setup, nil
}

// Draft gives the settings as variables, which the flavor's own give way to.
func (f *flavor) Draft(program string, settings map[string]string) model.UnitSpec {
	u := model.UnitSpec{Name: "etcd", Command: []string{program}, Env: map[string]model.Value{}}
	for name, value := range settings {
		u.Env[name] = model.Value{Text: value}
	}
	return u
}

// parseFlags merges a process's variables and arguments. etcd takes no plain arguments, so a word
// after a flag is its value.
func parseFlags(args, env []string) map[string]string {
	flags := map[string]string{}
	for _, v := range env {
		name, value, _ := strings.Cut(v, "=")
		if name, ok := strings.CutPrefix(name, "ETCD_"); ok {
			flags[strings.ToLower(strings.ReplaceAll(name, "_", "-"))] = value
		}
	}
	isFlag := func(word string) bool { return len(word) > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9') }
	for i, arg := range args {
		if !isFlag(arg) {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined {
			if value = "true"; i+1 < len(args) && !isFlag(args[i+1]) {
				value = args[i+1]
			}
		}
		flags[name] = value
	}
	return flags
}

// parseConfig turns a configuration file into the flags that say the same. With one, etcd reads
// neither flags nor variables.
func parseConfig(text string) (map[string]string, error) {
	var top map[string]configValue
	data, err := yaml.YAMLToJSON([]byte(text)) // etcd's own reader
	if err == nil {
		err = json.Unmarshal(data, &top)
	}
	if err != nil {
		return nil, err
	}
	flags := map[string]string{}
	for name, value := range top {
		switch name {
		case "client-transport-security", "peer-transport-security":
			for inner, value := range value.section {
				flags[strings.TrimPrefix(strings.TrimSuffix(name, "transport-security"), "client-")+inner] = value.text
			}
		default:
			flags[name] = value.text
		}
	}
	return flags, nil
}

// configValue is a scalar, a list joined by commas, or a section.
type configValue struct {
	text    string
	section map[string]configValue
}

func (v *configValue) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{':
		return json.Unmarshal(data, &v.section)
	case '[':
		var list []string
		err := json.Unmarshal(data, &list)
		v.text = strings.Join(list, ",")
		return err
	case '"', 'n':
		return json.Unmarshal(data, &v.text)
	}
	v.text = string(data)
	return nil
}
