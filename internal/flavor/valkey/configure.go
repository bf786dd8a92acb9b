package valkey

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

const (
	defaultUser = "default"
	// passwordFile is for the guard.
	passwordFile = "valkey-password"
)

// Configure appends settings to the server's command. A unit file is left as the user wrote it.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	u, err := layout.Main(s)
	if err != nil || len(u.Command) == 0 {
		return err
	}
	// The user's own file has the last word on tuning. Above all, turning appendonly on behind its
	// back would make the server ignore its snapshot and start empty.
	if !slices.ContainsFunc(u.Command, func(arg string) bool { return strings.HasSuffix(arg, ".conf") }) {
		set(u, "appendonly", "yes")
		set(u, "cluster-node-timeout", "5000")
		set(u, "repl-diskless-sync-delay", "0")
	}
	set(u, "dir", s.Volumes[dataVolume].Path)
	set(u, "bind", layout.ListenAddress(s.InstanceInfo, u))
	set(u, "cluster-enabled", "yes")
	set(u, "cluster-port", strconv.Itoa(s.Ports[busPort]))
	// Left to itself an emptied primary becomes a replica, and fills with keys again.
	set(u, "cluster-allow-replica-migration", "no")
	ip, err := netip.ParseAddr(s.Address)
	if err == nil {
		set(u, "cluster-announce-ip", s.Address)
	}
	if !ip.IsLoopback() {
		// Without a password the server would refuse its own replicas.
		set(u, "protected-mode", "no")
	}
	if err := f.configureAuth(c, u); err != nil {
		return err
	}
	if f.TLS == nil {
		set(u, "port", strconv.Itoa(s.Ports[clientPort]))
		return nil
	}
	return f.configureTLS(c, s.InstanceInfo, u)
}

// configureAuth puts the password in a file, where no list of processes shows it.
func (f *flavor) configureAuth(c *model.Cluster, u *model.Unit) error {
	if f.Auth == nil {
		return nil
	}
	held, err := f.Auth.Passwords(c)
	if err != nil {
		return err
	}
	user := f.user()
	text := fmt.Sprintf("requirepass %s\nmasteruser %s\nmasterauth %[1]s\n", quote(held.Members), quote(user))
	if user != defaultUser || len(held.Accepted) > 1 {
		text += "user " + quote(user) + " on"
		for _, password := range held.Accepted {
			text += " " + quote(">"+password)
		}
		text += " ~* &* +@all\n"
	}
	if _, err := layout.AddFile(u, passwordFile, held.Clients); err != nil {
		return err
	}
	path, err := layout.AddFile(u, "valkey-auth.conf", text)
	if err != nil {
		return err
	}
	u.Command = append(u.Command, "--include", path)
	return nil
}

func (f *flavor) configureTLS(c *model.Cluster, in *model.InstanceInfo, u *model.Unit) error {
	pem, err := f.TLS.Member(c, in)
	if err != nil {
		return err
	}
	for _, file := range []struct{ flag, name, content string }{
		{"tls-ca-cert-file", "valkey-ca.pem", pem.CA},
		{"tls-cert-file", "valkey-cert.pem", pem.Cert},
		{"tls-key-file", "valkey-key.pem", pem.Key},
	} {
		if layout.HasFlag(u, file.flag) {
			continue
		}
		path, err := layout.AddFile(u, file.name, file.content)
		if err != nil {
			return err
		}
		set(u, file.flag, path)
	}
	set(u, "port", "0")
	set(u, "tls-port", strconv.Itoa(in.Ports[clientPort]))
	set(u, "tls-cluster", "yes")
	set(u, "tls-replication", "yes")
	return nil
}

func set(u *model.Unit, name, value string) {
	if !layout.HasFlag(u, name) {
		u.Command = append(u.Command, "--"+name, value)
	}
}

// quote writes text as one word of a configuration file.
func quote(text string) string {
	var word strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&word, `\x%02x`, b)
		} else {
			word.WriteByte(b)
		}
	}
	return `"` + word.String() + `"`
}
