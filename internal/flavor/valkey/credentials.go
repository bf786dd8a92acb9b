package valkey

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// Access says that a server takes certificates, authorities and a second password while it runs.
func (s *Settings) Access() model.Access {
	a := model.Access{Port: clientPort}
	s.TLS.Describe(&a)
	s.Auth.Describe(&a, defaultUser)
	return a
}

// checkGenerated refuses a unit that would ignore what ebb generates.
func (s *Settings) checkGenerated(u model.UnitSpec, d *adapter.Description) {
	if (s.TLS.Issued() || s.Auth != nil && s.Auth.Auto) && len(u.Command) == 0 {
		d.Refuse("units."+u.Name, "a unit file is run as written, so it would not get what ebb generates", "give the unit a command, or name your own files under tls and auth")
	}
	for _, flag := range []string{"tls-ca-cert-file", "tls-cert-file", "tls-key-file"} {
		if s.TLS.Issued() && layout.HasFlag(&model.Unit{Command: u.Command}, flag) {
			d.Refuse("units."+u.Name, "with tls: auto, ebb sets "+flag, "remove it from the unit")
		}
	}
}

func prober() access.Prober {
	return access.Prober{Ask: func(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config) error {
		conn, err := connect(ctx, c, in, login{}, config, slowTimeout)
		if err == nil {
			defer conn.close()
			err = conn.ask(ctx, slowTimeout, []string{"PING"})[0].Error()
		}
		if said(err, "") {
			return nil
		}
		return err
	}}
}

// enter connects with any password that the node may have, and to a certificate that may have expired.
func (f *flavor) enter(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (node *conn, err error) {
	var config *tls.Config
	if f.TLS != nil {
		if config, err = f.TLS.RenewalConfig(c, in); err != nil {
			return nil, err
		}
	}
	if f.Auth == nil {
		return connect(ctx, c, in, login{}, config, slowTimeout)
	}
	held, err := f.Auth.Passwords(c)
	for _, password := range append(held.Accepted, held.Refused) {
		if password == "" {
			break
		}
		if node, err = connect(ctx, c, in, login{f.user(), password}, config, slowTimeout); !said(err, "WRONGPASS") {
			break
		}
	}
	return node, err
}

// Reload sets the path of the certificate to what it is, on which the server reads all its TLS files
// again. Connections that are open stay so.
func (f *flavor) Reload(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if f.TLS == nil {
		return nil
	}
	node, err := f.enter(ctx, c, in)
	if err != nil {
		return fmt.Errorf("cannot have %s read its certificate: %s", in.Name, plain(err))
	}
	defer node.close()
	file, err := node.setting(ctx, "tls-cert-file")
	if err != nil {
		return err
	}
	return node.batch(ctx, []string{"CONFIG", "SET", "tls-cert-file", file})
}

func (c *conn) setting(ctx context.Context, name string) (string, error) {
	command := []string{"CONFIG", "GET", name}
	values, err := c.ask(ctx, slowTimeout, command)[0].AsStrMap()
	if err != nil {
		return "", c.failed(command, err)
	}
	return values[name], nil
}

// CheckRotation refuses a password that the node would lose at its next start.
func (f *flavor) CheckRotation(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	if c.Credentials.Rotation.What != model.Password {
		return f.TLS.CheckFiles(ctx, c, s.InstanceInfo, prober())
	}
	l := readLaunch(ctx, c, s)
	declared := len(l.accounts) - len(slices.DeleteFunc(slices.Clone(l.accounts), func(name string) bool { return name == f.user() }))
	if len(s.Units[0].Command) == 0 || l.values["aclfile"] != "" || declared > 1 {
		return model.Refusef("the account %s comes from your own unit file, aclfile or `user` line, so a restart would bring the old password back. "+
			"Change it there, and on each node with ACL SETUSER and CONFIG SET masterauth", f.user())
	}
	node, err := f.enter(ctx, c, s.InstanceInfo)
	if said(err, "WRONGPASS") {
		return model.Refusef("%s", access.UnknownPassword)
	} else if err == nil {
		node.close()
	}
	return err
}

// Rotate gives each node the passwords of the stage. Its files have them already, for its next start.
func (f *flavor) Rotate(ctx context.Context, c *model.Cluster) error {
	if c.Credentials.Rotation.What != model.Password || f.Auth == nil {
		return f.TLS.Confirm(ctx, c, prober())
	}
	held, err := f.Auth.Passwords(c)
	if err != nil {
		return err
	}
	return cmp.Or(layout.Each(access.Serving(c), func(in *model.InstanceInfo) error {
		node, err := f.enter(ctx, c, in)
		if err != nil {
			return fmt.Errorf("cannot log in to %s: %s", in.Name, plain(err))
		}
		defer node.close()
		return f.setPasswords(ctx, node, held)
	})...)
}

// setPasswords changes ebb's account, and the default one if that shares its password. It then reads them back.
func (f *flavor) setPasswords(ctx context.Context, node *conn, held model.Held[string]) error {
	before, err := node.passwordHashes(ctx)
	if err != nil {
		return err
	}
	has := func(hashes []string, password string) bool { return slices.Contains(hashes, hashOf(password)) }
	ours := []string{f.user()}
	if f.user() != defaultUser && (has(before[defaultUser], held.Refused) || slices.ContainsFunc(held.Accepted, func(p string) bool { return has(before[defaultUser], p) })) {
		ours = append(ours, defaultUser)
	}
	commands := [][]string{{"CONFIG", "SET", "masterauth", held.Members}}
	for _, user := range ours {
		command := []string{"ACL", "SETUSER", user}
		for _, password := range held.Accepted {
			command = append(command, hashOf(password))
		}
		if has(before[user], held.Refused) {
			command = append(command, "!"+hashOf(held.Refused)[1:])
		}
		commands = append(commands, command)
	}
	if held.Refused != "" && slices.Contains(ours, defaultUser) && len(before[defaultUser]) <= 2 {
		// This drops any other password too. Without it, CONFIG REWRITE would write the old one.
		commands = append(commands, []string{"CONFIG", "SET", "requirepass", held.Members})
	}
	if err := node.batch(ctx, commands...); err != nil {
		return err
	}
	after, err := node.passwordHashes(ctx)
	for _, user := range ours {
		if err == nil && (has(after[user], held.Refused) || slices.ContainsFunc(held.Accepted, func(p string) bool { return !has(after[user], p) })) {
			err = fmt.Errorf("the account %s on %s does not have the passwords that it was given", user, node.name)
		}
	}
	return err
}

func hashOf(password string) string { return fmt.Sprintf("#%x", sha256.Sum256([]byte(password))) }

// passwordHashes returns those of each account, as hashOf writes them.
func (c *conn) passwordHashes(ctx context.Context) (map[string][]string, error) {
	command := []string{"ACL", "LIST"}
	lines, err := c.ask(ctx, commandTimeout, command)[0].AsStrSlice()
	if err != nil {
		return nil, c.failed(command, err)
	}
	hashes := map[string][]string{}
	for _, line := range lines {
		hashes[accountName(line)] = slices.DeleteFunc(strings.Fields(line), func(rule string) bool { return rule[0] != '#' })
	}
	return hashes, nil
}

// Login returns the account that ebb uses.
func (f *flavor) Login(c *model.Cluster, name string, issued time.Time) (model.Login, error) {
	return access.Login(c, f.TLS, f.Auth, access.Holder{Name: name, CommonName: access.ClientName, Issued: issued})
}

// Connect gives the client arguments too, since it reads only its password from a variable.
func (f *flavor) Connect(c *model.Cluster, login model.Login, dir string) model.Connection {
	var endpoints []string
	for _, in := range c.Members {
		endpoints = append(endpoints, layout.Endpoint(in, clientPort))
	}
	host, port := c.Members[0].Address, strconv.Itoa(c.Members[0].Ports[clientPort])
	conn := model.Connection{
		Env:      map[string]string{"VALKEY_HOST": host, "VALKEY_PORT": port, "VALKEY_ENDPOINTS": strings.Join(endpoints, ",")},
		Programs: []string{"valkey-cli", "redis-cli"}, Args: []string{"-c", "-h", host, "-p", port},
	}
	if login.User != "" {
		conn.Env["VALKEY_USER"], conn.Env["REDISCLI_AUTH"], conn.Env["VALKEYCLI_AUTH"] = login.User, login.Password, login.Password
		conn.Args = append(conn.Args, "--user", login.User)
	}
	if login.Cert != "" {
		ca, cert, key := path.Join(dir, "ca.pem"), path.Join(dir, "client.pem"), path.Join(dir, "client-key.pem")
		conn.Files = map[string]string{"ca.pem": login.CA, "client.pem": login.Cert, "client-key.pem": login.Key}
		conn.Env["VALKEY_CACERT"], conn.Env["VALKEY_CERT"], conn.Env["VALKEY_KEY"] = ca, cert, key
		conn.Args = append(conn.Args, "--tls", "--cacert", ca, "--cert", cert, "--key", key)
	}
	return conn
}
