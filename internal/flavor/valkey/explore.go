package valkey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/core/model"
)

// maxIncludes bounds the files of one configuration, which may include each other in a circle.
const maxIncludes = 32

// Origin returns where the cluster ran before ebb.
func (f *flavor) Origin() *origin.Existing { return f.Existing }

// visit surveys one node. The caller closes the survey.
func (f *flavor) visit(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (*survey, *node, error) {
	s, err := f.surveyOne(ctx, c, in)
	if err != nil {
		return nil, nil, err
	}
	if s.nodes[0].table == nil {
		s.close()
		return nil, nil, errors.New(s.fault(s.nodes[0]))
	}
	return s, s.nodes[0], nil
}

// Explore reads the seed's table of nodes.
func (f *flavor) Explore(ctx context.Context, c *model.Cluster, seed *model.InstanceInfo) ([]*model.InstanceInfo, error) {
	s, n, err := f.visit(ctx, c, seed)
	if err != nil {
		return nil, err
	}
	defer s.close()
	var members []*model.InstanceInfo
	for _, e := range n.table {
		if e == n.entry && e.host == "" { // a node learns its own address from the first that it meets
			e.host = seed.Address
		}
		if e.failed || e.host == "" {
			return nil, fmt.Errorf("node %.8s is down: start it, or have the others forget it", e.id)
		}
		members = append(members, origin.Member(e.host, map[string]int{clientPort: e.port, busPort: e.bus}))
	}
	return members, nil
}

// Study takes the names of the settings from the node's files and command, and their values from the
// node: one that was changed at run time, such as appendonly, may decide where its data is.
func (f *flavor) Study(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, service *origin.Service) (origin.Setup, error) {
	s, n, err := f.visit(ctx, c, in)
	if err != nil {
		return origin.Setup{}, err
	}
	defer s.close()
	vital := []string{"appendonly", "appenddirname", "appendfilename", "dbfilename", "cluster-config-file"}
	written, err := readDirectives(ctx, service, n.info["config_file"])
	if err != nil {
		return origin.Setup{}, err
	}
	// Asked for by name, a node also tells its hidden settings.
	names := slices.Concat(slices.Collect(maps.Keys(written)), vital, []string{"save", "maxmemory", "maxmemory-policy", "dir", "bind", "requirepass"})
	live, err := n.conn.ask(ctx, commandTimeout, append([]string{"CONFIG", "GET"}, names...))[0].AsStrMap()
	if err != nil {
		return origin.Setup{}, fmt.Errorf("cannot read its settings: %w", err)
	}
	setup := origin.Setup{
		Program: n.info["executable"], Volumes: map[string]string{dataVolume: live["dir"]}, Replica: n.follows != "",
		Settings: map[string]origin.Setting{},
	}
	for _, name := range names {
		value, known := live[name]
		switch {
		case name == "user" || strings.HasSuffix(name, "-pass") && value != "":
			return setup, fmt.Errorf("its setting `%s` holds a secret, which a spec cannot: move users to an aclfile, and keys out of their passphrase", name)
		case slices.Contains([]string{"requirepass", "masterauth", "primaryauth"}, name):
			if value != "" && value != s.login.password {
				return setup, fmt.Errorf("its %s is not the password that ebb was given", name)
			}
		case managed(name):
		case known:
			setup.Settings[name] = origin.Setting{Value: name + " " + quoteWords(name, value), Placed: name == "bind", Vital: slices.Contains(vital, name)}
		default: // loadmodule and the like, which only a file can say
			setup.Settings[name] = origin.Setting{Value: name + " " + strings.Join(written[name], "\n"+name+" "), Vital: name == "loadmodule"}
		}
	}
	if strings.Contains(strings.Join(service.Written, " "), "$") {
		setup.Notes = append(setup.Notes, "The command of "+service.Name+" uses variables. Check that the settings which they give are here.")
	}
	return setup, nil
}

// managed reports whether the flavor makes the setting, or it would work against the provider.
func managed(name string) bool {
	return slices.Contains([]string{
		"dir", "port", "tls-port", "cluster-enabled", "cluster-port", "cluster-announce-ip", "cluster-announce-port", "cluster-announce-bus-port",
		"cluster-announce-tls-port", "cluster-allow-replica-migration", "masteruser", "primaryuser", "daemonize", "supervised", "pidfile", "logfile",
		"tls-cluster", "tls-replication", "include",
	}, name)
}

// quoteWords writes a value for a configuration file.
func quoteWords(name, value string) string {
	list := slices.Contains([]string{"bind", "save", "client-output-buffer-limit", "oom-score-adj-values", "latency-tracking-info-percentiles"}, name)
	if word := quote(value); value == "" || !list && (word != `"`+value+`"` || strings.ContainsAny(value, " '")) {
		return word
	}
	return value
}

// directives maps a setting's name to the rest of each line that gives it.
type directives map[string][]string

func readDirectives(ctx context.Context, service *origin.Service, file string) (directives, error) {
	d := directives{}
	for _, part := range strings.Split(strings.Join(service.Written, " "), " --")[1:] {
		d.parse(part)
	}
	if file != "" {
		d["include"] = append(d["include"], file)
	}
	for i := 0; i < len(d["include"]); i++ {
		if i == maxIncludes {
			return nil, fmt.Errorf("its configuration has more than %d files", maxIncludes)
		}
		text, err := service.Read(ctx, strings.Trim(d["include"][i], `"'`))
		if err != nil {
			return nil, err
		}
		d.parse(text)
	}
	return d, nil
}

func (d directives) parse(text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if fields := strings.Fields(line); len(fields) > 0 && line[0] != '#' {
			name, rest := strings.ToLower(fields[0]), strings.TrimSpace(line[len(fields[0]):])
			// CONFIG REWRITE writes this line for the user that requirepass describes.
			if name != "user" || !strings.HasPrefix(rest, "default on ") || !strings.HasSuffix(rest, " ~* &* +@all") {
				d[name] = append(d[name], rest)
			}
		}
	}
}

// Draft gives the settings as a file. Those that the flavor would override go in the command.
func (f *flavor) Draft(program string, settings map[string]string) model.UnitSpec {
	u := model.UnitSpec{Name: "valkey", Command: []string{program, "{{.Files}}/valkey.conf"}}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		switch name {
		case "bind", "protected-mode":
			u.Command = append(u.Command, strings.Fields("--"+settings[name])...)
		case "tls-cert-file", "tls-key-file", "tls-ca-cert-file":
			u.Command = append(u.Command, "--"+name, strings.Trim(strings.TrimPrefix(settings[name], name+" "), `"`))
		default:
			text.WriteString(settings[name] + "\n")
		}
	}
	u.Files = map[string]string{"valkey.conf": text.String()}
	return u
}
