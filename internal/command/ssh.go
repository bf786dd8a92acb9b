package command

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// invocation is how the system's ssh is called for one host. What it leaves unsaid comes from the
// user's configuration.
type invocation struct {
	flags       []string
	destination string
	// pinning says that the host's key is to be stored once ssh has seen it.
	pinning bool
}

func (v invocation) args(flags []string, remote ...string) []string {
	return slices.Concat([]string{"ssh"}, flags, v.flags, []string{"--", v.destination}, remote)
}

func (v *invocation) set(options ...string) {
	for _, option := range options {
		v.flags = append(v.flags, "-o", option)
	}
}

// endpoint returns the name that ssh is given for a host, and its port if one is set.
func endpoint(h *model.Host) (name, port string) {
	name = cmp.Or(h.SSHAddress, h.Address)
	if bare, port, err := net.SplitHostPort(name); err == nil {
		return bare, port
	}
	if h.SSH.Port != 0 {
		port = strconv.Itoa(h.SSH.Port)
	}
	return strings.Trim(name, "[]"), port
}

func (p *pool) invocationFor(ctx context.Context, h *model.Host) (invocation, error) {
	name, port := endpoint(h)
	// A ProxyCommand hands the name to a shell.
	if name == "" || name[0] == '-' || strings.ContainsAny(name, " \t\r\n'\"`$\\;&|<>(){}*?") {
		return invocation{}, fmt.Errorf("%q is not an address", name)
	}
	v := invocation{destination: name, flags: []string{"-T", "-a", "-x", "-e", "none"}}
	if port != "" {
		v.flags = append(v.flags, "-p", port)
	}
	if h.SSH.User != "" {
		v.flags = append(v.flags, "-l", h.SSH.User)
	}
	if h.SSH.Config != "" {
		v.flags = append(v.flags, "-F", Absolute(h.Dir, h.SSH.Config))
	}
	if h.SSH.Key != "" {
		key := Absolute(h.Dir, h.SSH.Key)
		if _, err := os.Stat(key); err != nil {
			return invocation{}, fmt.Errorf("cannot read the SSH key: %w", err)
		}
		v.set("IdentityFile="+pathOption(key), "IdentitiesOnly=yes")
	}
	v.set("BatchMode=yes", "LogLevel=ERROR", "RemoteCommand=none", "PermitLocalCommand=no", "ClearAllForwardings=yes",
		"ConnectTimeout=10", "ServerAliveInterval=3", "ServerAliveCountMax=4", "UpdateHostKeys=no", "CheckHostIP=no")
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return invocation{}, err
	}
	err := p.trust(ctx, h, &v)
	return v, err
}

// Absolute resolves the path of a file for ssh, which may begin with ~/ or be relative to dir.
func Absolute(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		dir, _ = os.UserHomeDir()
		path = rest
	}
	if !filepath.IsAbs(path) {
		path, _ = filepath.Abs(filepath.Join(dir, path))
	}
	return path
}

// pathOption writes a path so that ssh neither splits it nor finds tokens in it.
func pathOption(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(path) + `"`
}
