package discover

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/core/model"
)

const hostsGroup = "machines"

// document is YAML in the making. All that comes from outside goes in through %q, whose escapes
// YAML shares.
type document struct{ strings.Builder }

func (d *document) line(depth int, format string, args ...any) {
	fmt.Fprintf(d, strings.Repeat("  ", depth)+format+"\n", args...)
}

// pairs writes a flow mapping of the keys that have a value.
func pairs(keysAndValues ...string) string {
	var parts []string
	for pair := range slices.Chunk(keysAndValues, 2) {
		if pair[1] != "" {
			parts = append(parts, fmt.Sprintf("%s: %q", pair[0], pair[1]))
		}
	}
	return strings.Join(parts, ", ")
}

func (o *Options) write(flavor origin.Explorer, settings flavorSettings, found []origin.Found) (*Result, error) {
	values, err := agree(found, o.Skip)
	if err != nil {
		return nil, err
	}
	first, shards := found[0], 0
	var machines []string
	for _, f := range found {
		if f.Program != first.Program || f.Service.User != first.Service.User {
			return nil, fmt.Errorf("the members at %s and %s do not run the same program as the same user", first.Name, f.Name)
		}
		if local(f.Address) != local(first.Address) {
			return nil, fmt.Errorf("of the members at %s and %s, one has an address that the other cannot reach", first.Name, f.Name)
		}
		if !f.Replica {
			shards++
		}
		if !local(f.Address) && !slices.Contains(machines, f.Address) {
			machines = append(machines, f.Address)
		}
	}
	if shards == 0 || len(found)%shards != 0 {
		return nil, fmt.Errorf("%d nodes do not make %d shards of one size: add or remove replicas first", len(found), shards)
	}
	settings.Replicas = len(found)/shards - 1

	result, d := &Result{Flavor: o.Flavor, Members: len(found), Notes: notes(found)}, &document{}
	d.line(0, "# Written by ebb discover. Check it, then take the cluster over with: ebb adopt")
	for _, note := range result.Notes {
		d.line(0, "# %s", strings.Join(strings.Fields(note), " "))
	}
	d.line(0, "version: 1\nstack: %q\ngroups:", o.Stack)
	if len(machines) > 0 {
		o.writeMachines(d, machines)
	}
	d.line(1, "%q:", o.Group)
	d.line(2, "size: %d", len(found))
	d.line(2, "provider: {%s}", pairs("type", "systemd", "manager", o.Manager))
	if len(machines) > 0 {
		d.line(2, "hosts: %s", hostsGroup)
	}
	writeFlavor(d, settings)
	// Members that each have a machine keep their usual ports. Others get free ones as they come.
	if len(machines) == len(found) && !slices.ContainsFunc(found, func(f origin.Found) bool { return !maps.Equal(f.Ports, first.Ports) }) {
		d.line(2, "ports:")
		for _, name := range slices.Sorted(maps.Keys(first.Ports)) {
			d.line(3, "%s: %d", name, first.Ports[name])
		}
	}
	d.line(2, "volumes: [%s]", strings.Join(slices.Sorted(maps.Keys(first.Setup.Volumes)), ", "))
	unit := flavor.Draft(literal(first.Program), values)
	unit.User = first.Service.User
	writeUnit(d, unit)
	result.Text = []byte(d.String())
	return result, nil
}

func (o *Options) writeMachines(d *document, addresses []string) {
	d.line(1, "%s:", hostsGroup)
	d.line(2, "size: %d", len(addresses))
	d.line(2, "provider:")
	d.line(3, "type: inventory")
	d.line(3, "machines:")
	for _, address := range addresses {
		d.line(4, "- {address: %q}", address)
	}
	ssh := []string{pairs("user", o.SSH.User, "key", o.SSH.Key, "config", o.SSH.Config), "sudo: " + strconv.FormatBool(o.SSH.Sudo)}
	if o.SSH.Port != 0 {
		ssh = append(ssh, "port: "+strconv.Itoa(o.SSH.Port))
	}
	d.line(2, "ssh: {%s}", strings.TrimPrefix(strings.Join(ssh, ", "), ", "))
}

func writeFlavor(d *document, s flavorSettings) {
	d.line(2, "flavor:")
	d.line(3, "type: %s", s.Type)
	if s.Replicas > 0 {
		d.line(3, "replicas: %d", s.Replicas)
	}
	if s.TLS != nil {
		d.line(3, "tls: {%s}", pairs("ca", s.TLS.CA, "cert", s.TLS.Cert, "key", s.TLS.Key))
	}
	if s.Auth != nil {
		d.line(3, "auth: {password: {secretFile: %q}%s}", s.Auth.Password.SecretFile, strings.TrimSuffix(", "+pairs("user", s.Auth.User), ", "))
	}
	d.line(3, "existing: {%s}", pairs("endpoint", s.Existing.Endpoint, "unit", s.Existing.Unit))
}

var blockSafe = regexp.MustCompile(`^([!-~][ -~]*\n)+$`)

func writeUnit(d *document, u model.UnitSpec) {
	d.line(2, "units:")
	d.line(3, "%s:", u.Name)
	words := make([]string, len(u.Command))
	for i, word := range u.Command {
		words[i] = strconv.Quote(word)
	}
	d.line(4, "command: [%s]", strings.Join(words, ", "))
	if u.User != "" {
		d.line(4, "user: %q", literal(u.User))
	}
	if len(u.Env) > 0 {
		d.line(4, "env:")
	}
	for _, name := range slices.Sorted(maps.Keys(u.Env)) {
		d.line(5, "%q: %q", name, u.Env[name].Text)
	}
	if len(u.Files) > 0 {
		d.line(4, "files:")
	}
	for _, name := range slices.Sorted(maps.Keys(u.Files)) {
		if !blockSafe.MatchString(u.Files[name]) {
			d.line(5, "%s: %q", name, u.Files[name])
			continue
		}
		d.line(5, "%s: |", name)
		for line := range strings.Lines(u.Files[name]) {
			d.line(6, "%s", strings.TrimSuffix(line, "\n"))
		}
	}
}

var directive = regexp.MustCompile(`(?m)^\s*([A-Za-z]+)\s*=`)

// notes gathers the members' own, and names what their unit files do that the spec does not.
func notes(found []origin.Found) []string {
	replaced := []string{
		"Description", "Documentation", "After", "Wants", "WantedBy", "Alias", "Type", "User", "ExecStart", "Environment", "EnvironmentFile",
		"Restart", "RestartSec", "WorkingDirectory", "DefaultDependencies",
	}
	var all, lost []string
	for _, f := range found {
		all = append(all, f.Setup.Notes...)
		for _, match := range directive.FindAllStringSubmatch(f.Service.Text, -1) {
			if !slices.Contains(replaced, match[1]) {
				lost = append(lost, match[1])
			}
		}
	}
	if slices.Sort(lost); len(lost) > 0 {
		all = append(all, "From its first restart a member runs as a service of ebb's, without these directives of its unit file: "+strings.Join(slices.Compact(lost), ", "))
	}
	slices.Sort(all)
	return slices.Compact(all)
}
