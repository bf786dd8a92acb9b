package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/model"
)

// invocation is how the system's ssh is called for one host. What it leaves unsaid comes from the
// user's configuration.
type invocation struct {
	flags       []string
	destination string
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
		v.flags = append(v.flags, "-F", absolute(h.Dir, h.SSH.Config))
	}
	if h.SSH.Key != "" {
		key := absolute(h.Dir, h.SSH.Key)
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
	return v, p.trust(ctx, h, &v)
}

func absolute(dir, path string) string {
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

// pinFile is the known_hosts file of one host, relative to the pool's folder.
func pinFile(id string) string {
	return strings.ReplaceAll(url.QueryEscape(id), "%", "_") + ".hostkey"
}

// trust says which key the host may have: the provider's, or else the one seen at first contact.
// Clouds give an address to one machine after another, so the key goes with the host's ID, and the
// user's known_hosts counts only for a machine that was there before ebb.
func (p *pool) trust(ctx context.Context, h *model.Host, v *invocation) error {
	const alias = "ebb-host"
	pin := filepath.Join(p.dir, pinFile(h.ID))
	if h.HostKey != "" {
		if err := writePin(pin, alias, h.HostKey); err != nil {
			return err
		}
	}
	info, err := os.Stat(pin)
	files, strict := pinFile(h.ID), err == nil && info.Size() > 0
	if h.Borrowed && h.HostKey == "" {
		known, insists, err := usersTrust(ctx, *v)
		if err != nil {
			return err
		}
		for _, path := range known {
			files += " " + pathOption(path)
		}
		strict = strict || insists
	} else {
		v.set("HostKeyAlias="+alias, "GlobalKnownHostsFile=/dev/null")
	}
	// ssh adds a new key to the first file.
	v.set("UserKnownHostsFile=" + files)
	if strict {
		v.set("StrictHostKeyChecking=yes")
	} else {
		v.set("StrictHostKeyChecking=accept-new")
	}
	return nil
}

// writePin writes public keys, one a line as in a .pub file, in one step.
func writePin(path, alias, keys string) error {
	var pins strings.Builder
	for line := range strings.Lines(strings.TrimSpace(keys)) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			return errors.New("its hostKey is not a public key such as `ssh-ed25519 AAAA...`")
		}
		fmt.Fprintln(&pins, alias, fields[0], fields[1])
	}
	next := path + "." + rand.Text()
	if err := os.WriteFile(next, []byte(pins.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(next, path)
}

// usersTrust asks ssh what the user's configuration says of the host's key.
func usersTrust(ctx context.Context, v invocation) (knownHosts []string, strict bool, err error) {
	cmd, stderr := grouped(ctx, v.args([]string{"-G"})), &tail{limit: maxStderr}
	cmd.Stderr = stderr
	config, err := cmd.Output()
	if err != nil {
		return nil, false, fmt.Errorf("cannot read the SSH configuration: %s", cmp.Or(LastLines(string(stderr.data), 3), err.Error()))
	}
	knownHosts, strict = parseTrust(string(config))
	return knownHosts, strict, nil
}

func parseTrust(config string) (knownHosts []string, strict bool) {
	for line := range strings.Lines(config) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "stricthostkeychecking":
			strict = value == "true" || value == "yes"
		case "userknownhostsfile":
			// Paths come unquoted, so a word that does not begin one goes with the one before.
			for _, word := range strings.Fields(value) {
				if word[0] == '/' || word[0] == '~' {
					knownHosts = append(knownHosts, word)
				} else if last := len(knownHosts) - 1; last >= 0 {
					knownHosts[last] += " " + word
				}
			}
		}
	}
	return knownHosts, strict
}

// explain turns what ssh said of a failed login into a reason.
func (p *pool) explain(h *model.Host, said string) string {
	said = strings.ReplaceAll(said, "\r", "")
	if !strings.Contains(said, "REMOTE HOST IDENTIFICATION HAS CHANGED") {
		return cmp.Or(strings.ReplaceAll(LastLines(said, 2), "\n", " "), "the login ended without a shell")
	}
	_, offending, _ := strings.Cut(said, "Offending ")
	offending, _, _ = strings.Cut(offending, "\n")
	switch {
	case !strings.Contains(offending, pinFile(h.ID)):
		return "a host key has changed, so ebb ran nothing there: it differs from the " + offending
	case h.HostKey != "":
		return "its host key has changed, so ebb ran nothing there: it differs from the hostKey on record"
	}
	return "its host key has changed, so ebb ran nothing there. If you know why, delete " + filepath.Join(p.dir, pinFile(h.ID))
}
