package spec

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

const maxPort = 65535

// named returns the entries of a mapping, or of a list of names as if each had no value.
func (g *group) named(n *node, key, hint string) []entry {
	if n == nil {
		return nil
	}
	if n.kind != listKind {
		if n.kind != mapKind && n.kind != nullKind {
			g.wrongType(n, g.key(key), "a list of names or a mapping", hint)
		}
		return n.entries
	}
	var entries []entry
	for _, item := range n.items {
		if item.scalar() {
			entries = append(entries, entry{key: item.text, at: item.at, value: &node{at: item.at}})
		} else {
			g.wrongType(item, g.key(key), "a list of names", hint)
		}
	}
	return entries
}

func (g *group) readPorts(n *node) {
	entries := g.named(n, "ports", "write [http] for a port that ebb picks, or {http: 8080}")
	g.checkVariableNames(entries, g.key("ports"), "a port", "EBB_PORT_")
	if len(entries) > 0 {
		g.spec.Ports = map[string]int{}
	}
	taken := map[int]string{}
	for _, e := range entries {
		number, key := 0, g.key("ports."+e.key)
		if e.value.kind != nullKind {
			g.decode(e.value, key, &number)
		}
		switch {
		case number > maxPort:
			g.add(e.value.at, key, fmt.Sprintf("%d is not a port", number), "write a number up to 65535, or 0 to let ebb pick one")
		case number != 0 && taken[number] != "":
			g.add(e.value.at, key, fmt.Sprintf("%s and %s are both port %d", taken[number], e.key, number), "give each its own")
		}
		g.spec.Ports[e.key], taken[number] = number, e.key
	}
}

var quantity = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?([KMGTP]i?|k)?$`)

func (g *group) readVolumes(n *node) {
	entries := g.named(n, "volumes", "write [data], or {data: {size: 10Gi}}")
	g.checkVariableNames(entries, g.key("volumes"), "a volume", "EBB_VOLUME_")
	if len(entries) > 0 {
		g.spec.Volumes = map[string]model.VolumeSpec{}
	}
	for _, e := range entries {
		var v model.VolumeSpec
		key := "volumes." + e.key
		g.decode(e.value, g.key(key), &v)
		if v.Size != "" && (!quantity.MatchString(v.Size) || strings.Trim(v.Size, "0.kKMGTPi") == "") {
			g.refuse(key+".size", quote(v.Size)+" is not the size of a volume", "write it like 500Mi, 10Gi or 1T")
		}
		g.spec.Volumes[e.key] = v
	}
}

// checkWithin runs once the flavor has brought its volumes, since another may lie within them.
func (g *group) checkWithin() {
	if !g.described {
		return
	}
	names := slices.Sorted(maps.Keys(g.spec.Volumes))
	within := func(name string) []string {
		if outer := g.spec.Volumes[name].Within; outer != "" {
			return []string{outer}
		}
		return nil
	}
	for _, name := range names {
		outer := g.spec.Volumes[name].Within
		if _, ok := g.spec.Volumes[outer]; outer != "" && !ok && !g.full() {
			g.refuse("volumes."+name+".within", "there is no volume "+quote(outer), suggest(outer, names))
		}
	}
	for _, cycle := range cycles(names, within) {
		g.refuse("volumes."+cycle[0]+".within", "volumes lie within each other: "+drawCycle(cycle), "remove one `within`")
	}
}

func (g *group) readUnits(n *node) {
	if n == nil || !g.isMap(n, g.key("units"), "write it as {NAME: {command: [PROGRAM]}}") {
		return
	}
	files := map[string]string{}
	for _, e := range n.entries {
		key, u := "units."+e.key, model.UnitSpec{Name: e.key}
		g.checkName(e.at, g.key(key), "a unit", e.key, plainName)
		g.decode(g.withoutSecretFiles(e.value, key, &u), g.key(key), &u)
		g.checkEnv(e.value.get("env"), g.key(key+".env"))
		u.Command, u.Reload = nilIfEmpty(u.Command), nilIfEmpty(u.Reload)
		if u.Restart == "always" {
			u.Restart = ""
		}
		for _, list := range []string{"command", "reload"} {
			if args := e.value.get(list); args != nil && len(args.items) > 0 && args.items[0].scalar() && args.items[0].text == "" {
				g.refuse(key+"."+list, list+" of unit "+u.Name+" names no program", "write it as [PROGRAM, ARGUMENT]")
			}
		}
		if u.UnitFile != "" {
			var err error
			if u.UnitText, err = readUnitFile(g.sources, u.UnitFile); err != nil {
				g.refuse(key+".unitFile", "cannot read "+quote(u.UnitFile)+": "+err.Error(), "name a systemd unit file, relative to the spec's folder")
			}
		}
		g.checkFiles(u, files)
		g.spec.Units = append(g.spec.Units, u)
	}
}

// checkFiles adds the unit's files to those of the instance, which share one folder.
func (g *group) checkFiles(u model.UnitSpec, files map[string]string) {
	own := map[string]string{}
	maps.Copy(own, u.Files)
	for name, secret := range u.SecretFiles {
		own[name] = showValue(secret)
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		key := "units." + u.Name + ".files." + name
		if !isFileName(name) {
			g.refuse(key, quote(name)+" cannot be the name of a file", "write a relative path without . or .., such as conf/web.conf")
			continue
		}
		if content, ok := files[name]; ok && content != own[name] {
			g.refuse(key, "another unit has a different file "+name, "rename one: the units of an instance share a folder")
		}
		_, clash := files[name+"/"]
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			_, isFile := files[dir]
			clash, files[dir+"/"] = clash || isFile, ""
		}
		if clash {
			g.refuse(key, name+" needs one name to be both a file and a folder", "rename one")
		}
		files[name] = own[name]
	}
}

func readUnitFile(sources *adapter.Sources, name string) (string, error) {
	file, err := sources.File(name, 256<<10)
	text, valid := decodeText(file.Data)
	switch {
	case err != nil:
		return "", withoutPath(err)
	case !valid || strings.ContainsRune(text, 0):
		return "", errors.New("it is not UTF-8 text")
	case strings.TrimSpace(text) == "":
		return "", errors.New("it is empty")
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

func (g *group) checkHealth() {
	h := g.spec.Health
	if h == nil || g.node.get("health") == nil || g.followsFromUnread("health") {
		return
	}
	n := g.node.get("health")
	g.checkEnv(n.get("env"), g.key("health.env"))
	g.checkTimeout(n.get("timeout"), g.key("health.timeout"), h.Timeout)
	probes := 0
	for _, set := range []bool{h.HTTP != "", h.TCP != "", len(h.Command) > 0} {
		if set {
			probes++
		}
	}
	switch lower := strings.ToLower(h.HTTP); {
	case probes != 1:
		g.refuse("health", "health needs exactly one of http, tcp and command", "write it like {tcp: \"{{.Address}}:{{.Ports.http}}\"}")
	case h.HTTP != "" && !strings.HasPrefix(lower, "http://") && !strings.HasPrefix(lower, "https://") && !strings.HasPrefix(lower, "{{"):
		g.refuse("health.http", quote(h.HTTP)+" is not a URL", "write it like \"http://{{.Address}}:{{.Ports.http}}/ready\"")
	case h.TCP != "" && (strings.Contains(h.TCP, "://") || !strings.Contains(h.TCP, ":") && !strings.Contains(h.TCP, "{{")):
		g.refuse("health.tcp", quote(h.TCP)+" is not an address with a port", "write it like \"{{.Address}}:{{.Ports.http}}\"")
	case len(h.Command) > 0 && h.Command[0] == "":
		g.refuse("health.command", "health.command names no program", "write it as [PROGRAM, ARGUMENT]")
	case len(h.Command) == 0 && len(h.Env) > 0:
		g.refuse("health.env", "only a command has an environment", "remove it")
	}
}
