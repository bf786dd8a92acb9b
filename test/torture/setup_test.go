//go:build real && linux

package torture

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	stack = "shop"
	group = stack + "/db"
	// hostCount is the number of SSH hosts, where there are any.
	hostCount = 5
)

// setup is how a user runs one cluster. It stays the same through a sequence.
type setup struct {
	// window is the group's, which stays closed.
	window string
	// server is etcd, old etcd, valkey, redis, nats, postgres or opensearch, and binary its path if the spec names it.
	server, binary string
	replicas       int
	tls, auth      bool
	// generated says that both are ebb's, and expiring that its certificates have shortLife.
	generated, expiring bool
	// limited says that Valkey has a memory limit, under which it evicts, and data that is uneven.
	limited bool
	// overSSH puts the members on hosts, and controllers has three of those manage them.
	overSSH, controllers bool
	// supervised has systemd run the members on those hosts.
	supervised bool
	// saved gives the group a place for snapshots.
	saved bool
}

func (s setup) isEtcd() bool { return strings.HasSuffix(s.server, "etcd") }

func (s setup) isValkey() bool { return s.server == "valkey" || s.server == "redis" }

// sizes returns the sizes that the operator chooses from.
func (s setup) sizes() []int {
	if !s.isValkey() {
		return []int{3, 3, 4, 5}
	}
	return []int{2 * (s.replicas + 1), 3 * (s.replicas + 1), 3 * (s.replicas + 1), 4 * (s.replicas + 1)}
}

// persistence is what Valkey keeps on disk.
type persistence string

const (
	byDefault persistence = "ebb's default"
	// The others are set in the user's own file.
	appendOnly persistence = "appendonly yes"
	snapshots  persistence = "appendonly no"
	nothing    persistence = "appendonly no\nsave \"\""
)

// survivesKill reports whether a killed node comes back with all that it had.
func (p persistence) survivesKill() bool { return p == byDefault || p == appendOnly }

// edition is one version of the user's spec.
type edition struct {
	size        int
	version     int
	persistence persistence
	unit        string
	strategy    string
	// probe, if set, is the number of a file that the probe looks for and that only this edition has.
	probe int
	// port, if set, is the fixed port on which members talk to each other.
	port      int
	extraPort bool
	// broken says that it cannot start, and movedData that it points the server at another volume.
	broken, movedData bool
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func chance(rng *rand.Rand, p float64) bool { return rng.Float64() < p }

func drawSetup(seed uint64) (setup, edition) {
	rng := rand.New(rand.NewPCG(seed, 0))
	if server := storeOf(seed); server != "" {
		return drawStore(rng, server)
	}
	s := setup{server: pick(rng, "etcd", "etcd", "old etcd", "valkey", "valkey", "redis"), overSSH: chance(rng, 0.2)}
	s.controllers = !s.overSSH && chance(rng, 0.12)
	s.auth = chance(rng, 0.25)
	s.tls = s.auth && !s.overSSH && chance(rng, 0.6) // the certificates are for loopback
	e := edition{unit: "main", persistence: byDefault}
	if !s.isEtcd() {
		s.replicas, s.limited = rng.IntN(2), chance(rng, 0.25)
		e.persistence = pick(rng, byDefault, byDefault, appendOnly, snapshots, snapshots, nothing)
	}
	if e.size = pick(rng, s.sizes()[:3]...); chance(rng, 0.3) {
		e.probe = 1
	}
	if s.supervised = !s.controllers && chance(rng, 0.25); s.supervised {
		s.overSSH, s.tls = true, false
	}
	if s.generated = chance(rng, 0.3); s.generated {
		s.auth, s.tls, s.expiring = true, true, !s.supervised // a supervised cluster is also left alone
	}
	s.saved = chance(rng, 0.35)
	return s, e
}

// edit returns the next edition, and says what is new in it.
func (s setup) edit(rng *rand.Rand, e edition) (edition, string) {
	if e.version++; s.isStore() {
		return editStore(rng, e)
	}
	switch roll := rng.IntN(14); {
	case roll < 3:
		e.broken = true
		return e, "a revision that cannot start"
	case roll < 5:
		e.probe = e.version + 1
		return e, "a revision that moves the probe"
	case roll < 6:
		e.movedData = true
		return e, "a revision that keeps its data on another volume"
	case roll < 7 && s.overSSH && e.size < hostCount:
		e.port = 7000 + e.version
		return e, "another port for peers"
	case roll < 7:
		e.extraPort = !e.extraPort
		return e, "one port more or fewer"
	case roll < 8:
		e.unit = fmt.Sprint("unit", e.version)
		return e, "a renamed unit"
	case roll < 9:
		e.strategy = map[string]string{"": "replace"}[e.strategy]
		return e, "the other strategy"
	case roll < 13 && !s.isEtcd():
		e.persistence = pick(rng, byDefault, byDefault, appendOnly, snapshots, nothing)
		return e, "persistence: " + strings.ReplaceAll(string(e.persistence), "\n", ", ")
	}
	return e, "a new revision"
}

// flow writes a value as YAML's flow style, which JSON is.
func flow[T any](value T) string {
	text, _ := json.Marshal(value) // plain data
	return string(text)
}

// unit returns the command, the variables and the files of the server.
func (s setup) unit(e edition) (command []string, env, files map[string]string) {
	env, files = map[string]string{"VERSION": fmt.Sprint(e.version)}, map[string]string{}
	if e.probe > 0 {
		files[fmt.Sprint("probe-", e.probe)] = "here"
	}
	if s.binary != "" {
		command = []string{s.binary}
	}
	if s.isStore() {
		if e.broken {
			command = []string{"false"}
		}
		return command, env, files
	}
	if s.isEtcd() {
		if e.broken {
			env["ETCD_HEARTBEAT_INTERVAL"] = "soon"
		}
		if e.movedData {
			env["ETCD_DATA_DIR"] = "{{.Volumes.other}}"
		}
		return command, env, files
	}
	if e.persistence != byDefault {
		files["my.conf"] = string(e.persistence) + "\ncluster-node-timeout 3000\nrepl-diskless-sync-delay 0\n"
		command = append(command, "{{.Files}}/my.conf")
	}
	if s.limited {
		command = append(command, "--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru")
	}
	if e.broken {
		command = append(command, "--hz", "soon")
	}
	if e.movedData {
		command = append(command, "--dir", "{{.Volumes.other}}")
	}
	return command, env, files
}

// spec returns the text of ebb.yaml. sshKey is the path of the key that the hosts accept.
func (s setup) spec(e edition, sshKey string) string {
	lines := []string{fmt.Sprint("size: ", e.size), "provider: process", "deadline: 20s", "poll: 1s", "removal: {settleFor: 0s, stopTimeout: 5s}"}
	if s.supervised {
		lines[1] = "provider: systemd"
	}
	flavor, ports, peerPort := "type: etcd", []string{}, "peer"
	var others string
	if s.isValkey() {
		flavor, peerPort = fmt.Sprint("type: valkey, replicas: ", s.replicas), "bus"
	} else if s.isStore() {
		flavor, lines[2], others = s.storeFlavor()
		lines[2], lines[4] = "deadline: "+lines[2], "removal: {settleFor: 0s, stopTimeout: 20s}"
	}
	switch {
	case s.expiring:
		flavor += ", auth: auto, tls: {auto: true, validFor: " + shortLife.String() + "}"
	case s.generated:
		flavor += ", auth: auto, tls: auto"
	case s.auth:
		flavor += ", auth: {password: {secretFile: password.txt}}"
	}
	if s.tls && !s.generated {
		flavor += ", tls: {ca: ca.pem, cert: node.pem, key: node-key.pem, clientCert: root.pem, clientKey: root-key.pem}"
	}
	command, env, files := s.unit(e)
	unit := "env: " + flow(env) + ", files: " + flow(files)
	if command != nil {
		unit += ", command: " + flow(command)
	}
	update := "readyFor: 0s"
	if e.strategy != "" {
		update += ", strategy: " + e.strategy
	}
	lines = append(lines, "flavor: {"+flavor+"}", "units: {"+e.unit+": {"+unit+"}}", "update: {"+update+"}")
	if e.probe > 0 {
		lines = append(lines, fmt.Sprintf(`health: {command: [test, -e, "{{.Files}}/probe-%d"], where: host}`, e.probe))
	}
	if lines = append(lines, "window: "+s.window); s.saved {
		lines = append(lines, "snapshots: {to: snapshots, every: 20s, keep: 2}")
	}
	if e.movedData {
		lines = append(lines, "volumes: [data, other]")
	}
	if e.port > 0 {
		ports = append(ports, fmt.Sprint(peerPort, ": ", e.port))
	}
	if e.extraPort {
		ports = append(ports, "extra: 0")
	}
	if len(ports) > 0 {
		lines = append(lines, "ports: {"+strings.Join(ports, ", ")+"}")
	}
	text := "version: 1\nstack: " + stack + "\ngroups:\n" + others
	if s.overSSH {
		var machines []string
		for i := range hostCount {
			machines = append(machines, fmt.Sprintf("{address: 10.77.0.%d}", 11+i))
		}
		text += fmt.Sprintf("  machines: {size: %d, provider: {type: inventory, machines: [%s]}, ssh: {key: %s}}\n", hostCount, strings.Join(machines, ", "), sshKey)
		lines = append(lines, "hosts: machines")
	}
	return text + "  db:\n    " + strings.Join(lines, "\n    ") + "\n"
}
