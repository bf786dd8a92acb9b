package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"maps"
	"slices"
	"strconv"

	"example.com/ebb/internal/core/model"
)

// shape is the hash of what shapes an instance. A change in what it is fed would roll every group of
// every user at an upgrade, so its form is fixed: records of words, each word led by its length. An
// empty value writes no record, which lets a later release add keys without moving any revision.
type shape struct{ sum hash.Hash }

func (s shape) record(words ...string) {
	for _, word := range words {
		_, _ = io.WriteString(s.sum, strconv.Itoa(len(word))+":"+word)
	}
	_, _ = io.WriteString(s.sum, "\n")
}

func (s shape) text(key, value string) {
	if value != "" {
		s.record(key, value)
	}
}

// writtenShape hashes a group as the user wrote it, before a flavor adds its defaults.
func writtenShape(g *model.GroupSpec, properties *node) shape {
	s := shape{sha256.New()}
	s.text("provider", g.Provider.Type)
	s.text("flavor", g.Flavor.Type)
	s.text("hosts", g.Hosts)
	for _, name := range slices.Sorted(maps.Keys(g.Ports)) {
		s.record("port", name, strconv.Itoa(g.Ports[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(g.Volumes)) {
		s.record("volume", name)
	}
	for _, name := range slices.Sorted(maps.Keys(g.Artifacts)) {
		s.record("artifact", name, g.Artifacts[name].Key())
	}
	for _, u := range g.Units {
		s.unit(u)
	}
	if len(g.Properties) > 0 {
		s.record("properties")
		s.value(properties)
	}
	return s
}

func (s shape) unit(u model.UnitSpec) {
	s.record("unit", u.Name)
	for _, arg := range u.Command {
		s.record("command", arg)
	}
	for _, arg := range u.Reload {
		s.record("reload", arg)
	}
	s.text("image", u.Image)
	s.text("unitFile", u.UnitFile)
	s.text("unitText", u.UnitText)
	s.text("user", u.User)
	if u.Restart != model.RestartByController { // that is switched while the unit runs
		s.text("restart", u.Restart)
	}
	for _, name := range slices.Sorted(maps.Keys(u.Env)) {
		v := u.Env[name]
		s.record("env", name, v.Text, v.SecretFile, v.SecretEnv)
		s.text("generated", v.GeneratedName())
	}
	for _, name := range slices.Sorted(maps.Keys(u.SecretFiles)) {
		v := u.SecretFiles[name]
		s.record("secretFile", name, v.SecretFile, v.SecretEnv, v.GeneratedName())
	}
	for _, name := range slices.Sorted(maps.Keys(u.Files)) {
		s.record("file", name, u.Files[name])
	}
}

func (s shape) value(n *node) {
	switch n.kind {
	case textKind:
		s.record("text", n.text)
	case numberKind, boolKind:
		s.record("literal", n.literal)
	case listKind:
		s.record("list", strconv.Itoa(len(n.items)))
		for _, item := range n.items {
			s.value(item)
		}
	case mapKind:
		s.record("map", strconv.Itoa(len(n.entries)))
		for _, e := range n.sortedEntries() {
			s.record("key", e.key)
			s.value(e.value)
		}
	default:
		s.record("null")
	}
}

// revision adds what the adapters say shapes an instance, and returns 8 hexadecimal digits.
func (s shape) revision(provider, flavor string) string {
	s.text("providerShape", provider)
	s.text("flavorShape", flavor)
	return hex.EncodeToString(s.sum.Sum(nil)[:4])
}
