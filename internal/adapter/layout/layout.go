// Package layout helps a flavor to bring its ports, volumes and arguments to a group's units.
package layout

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Ports adds ports for ebb to pick, unless the user has named them.
func Ports(g *model.GroupSpec, names ...string) {
	if g.Ports == nil {
		g.Ports = map[string]int{}
	}
	for _, name := range names {
		if _, ok := g.Ports[name]; !ok {
			g.Ports[name] = 0
		}
	}
}

// Volume adds a volume, unless the user has described it.
func Volume(g *model.GroupSpec, name string) {
	if g.Volumes == nil {
		g.Volumes = map[string]model.VolumeSpec{}
	}
	if _, ok := g.Volumes[name]; !ok {
		g.Volumes[name] = model.VolumeSpec{}
	}
}

// MainUnit gives the group a main unit if it has none, and gives that unit the usual command if it
// names no program of its own.
func MainUnit(g *model.GroupSpec, usual model.UnitSpec) {
	if len(g.Units) == 0 {
		g.Units = []model.UnitSpec{usual}
	}
	if u := &g.Units[0]; len(u.Command) == 0 && u.Image == "" && u.UnitFile == "" {
		u.Command, u.Builtin = usual.Command, usual.Builtin
	}
}

// Main returns the unit that runs the flavor's program, safe to change.
func Main(s *model.Launch) (*model.Unit, error) {
	if len(s.Units) == 0 {
		return nil, fmt.Errorf("%s has no unit to configure", s.Name)
	}
	u := &s.Units[0]
	u.Command, u.Env, u.Secrets = slices.Clone(u.Command), slices.Clone(u.Env), slices.Clone(u.Secrets)
	u.Files = maps.Clone(u.Files)
	return u, nil
}

// HasFlag reports whether the user's command or unit file gives the flag, with one dash or two.
func HasFlag(u *model.Unit, name string) bool {
	flag := regexp.MustCompile(`(^|\s)--?` + regexp.QuoteMeta(name) + `($|[=\s])`)
	return flag.MatchString(u.UnitText) || slices.ContainsFunc(u.Command, flag.MatchString)
}

// Variable returns the value that the unit has for a variable.
func Variable(u *model.Unit, name string) (string, bool) {
	for _, v := range slices.Concat(u.Env, u.Secrets) {
		if value, ok := strings.CutPrefix(v, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// AddFile gives the unit a file, and returns the path at which the unit finds it.
func AddFile(u *model.Unit, name, content string) (string, error) {
	dir, ok := Variable(u, "EBB_FILES")
	if !ok {
		return "", errors.New("the provider cannot give files to a unit")
	}
	if u.Files == nil {
		u.Files = map[string]string{}
	}
	u.Files[name] = content
	return path.Join(dir, name), nil
}

// ListenAddress returns the address that the unit should bind. It is the instance's own, unless
// that may not belong to an interface: a name, or the address of a container's service.
func ListenAddress(in *model.InstanceInfo, u *model.Unit) string {
	ip, err := netip.ParseAddr(in.Address)
	switch {
	case in.Address == "localhost":
		return "127.0.0.1"
	case err == nil && (ip.IsLoopback() || u.Image == ""):
		return in.Address
	case ip.Is6():
		return "::"
	}
	return "0.0.0.0"
}

// Endpoint returns "ADDRESS:PORT" for a named port of the instance.
func Endpoint(in *model.InstanceInfo, port string) string {
	return net.JoinHostPort(in.Address, strconv.Itoa(in.Ports[port]))
}
