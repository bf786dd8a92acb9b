// Package opensearch is the flavor for OpenSearch 3. A leaver gives its shards away, leaves the voting set
// and is stopped, and its volume goes only once the cluster is green without it.
package opensearch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	httpPort      = "http"
	transportPort = "transport"
	dataVolume    = "data"
	// idAttribute is the attribute by which ebb keeps shards off a node, so that the user's own lists stay theirs.
	idAttribute = "ebb_id"
	// defaultUser is the administrator of the security plugin.
	defaultUser = "admin"
)

// Role is what a group's nodes do.
type Role string

// The roles.
const (
	Both    Role = "both"
	Manager Role = "manager"
	Data    Role = "data"
)

// Settings are the keys beside `type: opensearch`.
type Settings struct {
	Heap string `json:"heap"`
	Role Role   `json:"role" enum:"both,manager,data"`
	// Settings are more lines of opensearch.yml.
	Settings map[string]json.RawMessage `json:"settings,omitempty"`
	// TLS and Auth say how ebb gets in where Settings turn the security plugin on.
	TLS  *access.TLS  `json:"tls,omitempty"`
	Auth *access.Auth `json:"auth,omitempty"`
}

// New returns the default settings.
func New() adapter.FlavorSettings { return &Settings{Heap: "1g", Role: Both} }

var heapSize = regexp.MustCompile(`^[1-9][0-9]{0,6}[mg]$`)

// Describe brings the ports, the volume, the unit and its list of peers.
func (s *Settings) Describe(g *model.GroupSpec) adapter.Description {
	own, _ := json.Marshal(s.Settings) // each value is JSON
	d := adapter.Description{Shape: fmt.Sprintf("%sheap %s;role %s;%s", s.TLS.Shape(), s.Heap, s.Role, own)}
	s.check(g, &d)
	layout.Ports(g, httpPort, transportPort)
	layout.Volume(g, dataVolume)
	layout.MainUnit(g, model.UnitSpec{Name: "opensearch", Command: []string{"opensearch"}})
	u := &g.Units[0]
	if _, written := u.Files[configFile]; written {
		d.Refuse("units."+u.Name+".files."+configFile, "ebb writes "+configFile, "put your lines under flavor.settings")
	}
	if u.Files = maps.Clone(u.Files); u.Files == nil {
		u.Files = map[string]string{}
	}
	// A node reads this again by itself. The first line has the founder's files written again once it serves.
	u.Files["unicast_hosts.txt"] = "# founder: {{.Bootstrap}}\n" +
		`{{range endpoints "transport" .Peers}}{{println .}}{{end}}{{range endpoints "transport" .Cluster}}{{println .}}{{end}}`
	g.Traits.Quorum, g.Traits.OneAtATime, g.Traits.SettleFor = s.Role != Data, true, model.Duration(10*time.Second)
	return d
}

func (s *Settings) check(g *model.GroupSpec, d *adapter.Description) {
	s.TLS.Check(d)
	s.Auth.Check(d)
	if s.TLS.Issued() || s.Auth != nil && s.Auth.Auto {
		d.Refuse("flavor", "ebb does not set the security plugin up, so it cannot generate its certificates or its password", "name your own under tls and auth")
	}
	if !heapSize.MatchString(s.Heap) {
		d.Refuse("flavor.heap", fmt.Sprintf("%.40q is not the size of a heap", s.Heap), "write it like 512m or 8g")
	}
	if s.Role == Data && g.Cluster == "" {
		d.Refuse("flavor.role", "data nodes cannot found a cluster", "add `cluster: GROUP`, naming the group of managers")
	} else if s.Role != Data && g.Cluster != "" {
		d.Refuse("cluster", "the managers of a cluster are one group, so that one budget guards their quorum", "give this group `role: data`")
	}
	ours := []string{"cluster.name", "cluster.initial_", "node.name", "node.roles", "node.attr." + idAttribute, "path.data", "http.port", "transport.port", "discovery."}
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		if strings.HasPrefix(string(s.Settings[name]), "{") {
			d.Refuse("flavor.settings."+name, "a setting is written with its whole name", "write it like `indices.recovery.max_bytes_per_sec: 100mb`")
		} else if slices.ContainsFunc(ours, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			d.Refuse("flavor.settings."+name, "ebb sets "+name, "remove it")
		}
	}
}

// Open returns the flavor.
func (s *Settings) Open(adapter.Env) (model.Flavor, error) { return &flavor{*s}, nil }

type flavor struct{ Settings }

const configFile = "opensearch.yml"

// jvmOptions and logging are written unless the unit has its own. The agent takes the place of Java's security manager.
const (
	jvmOptions = `-XX:+UseG1GC
-XX:+ExitOnOutOfMemoryError
-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}
-javaagent:agent/opensearch-agent.jar
--add-opens=java.base/java.nio=ALL-UNNAMED
--add-modules=jdk.incubator.vector
`
	logging = `status = error
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{ISO8601} %p %c{1} [%node_name]%marker %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
`
)

// Configure writes the node's folder of settings. Only a founder that has yet to join may form a new cluster.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	u, err := layout.Main(s)
	if err != nil {
		return err
	}
	volume := s.Volumes[dataVolume].Path
	lines := map[string]json.RawMessage{}
	for name, value := range map[string]string{
		"cluster.name": c.Group.Stack() + "-" + cmp.Or(s.Spec.Cluster, c.Group.Name()), "node.name": kit.UniqueName(s.InstanceInfo), "node.attr." + idAttribute: s.ID,
		"node.roles": map[Role]string{Both: "cluster_manager,data,ingest", Manager: "cluster_manager", Data: "data,ingest"}[f.Role],
		"path.data":  path.Join(volume, "data"), "path.logs": path.Join(volume, "logs"), "discovery.seed_providers": "file",
		"network.bind_host": layout.ListenAddress(s.InstanceInfo, u), "network.publish_host": s.Address,
		"http.port": strconv.Itoa(s.Ports[httpPort]), "transport.port": strconv.Itoa(s.Ports[transportPort]), "node.attr.zone": s.Zone,
	} {
		if value != "" {
			lines[name], _ = json.Marshal(value) // a string
		}
	}
	if s.Bootstrap && c.ID == "" {
		lines["cluster.initial_cluster_manager_nodes"] = lines["node.name"]
	}
	maps.Copy(lines, f.Settings.Settings)
	text, _ := json.MarshalIndent(lines, "", "  ") // JSON is YAML too
	file, err := layout.AddFile(u, configFile, string(text)+"\n")
	if err != nil {
		return err
	}
	for name, content := range map[string]string{"jvm.options": jvmOptions, "log4j2.properties": logging} {
		u.Files[name] = cmp.Or(u.Files[name], content)
	}
	u.Files["jvm.options"] += fmt.Sprintf("\n-Xms%s\n-Xmx%[1]s\n", f.Heap)
	u.Env = append(u.Env, "OPENSEARCH_PATH_CONF="+path.Dir(file))
	if _, set := layout.Variable(u, "OPENSEARCH_TMPDIR"); !set { // or each start leaves a folder in /tmp
		u.Env = append(u.Env, "OPENSEARCH_TMPDIR="+volume)
	}
	return f.addCertificates(c, s.InstanceInfo, u)
}
