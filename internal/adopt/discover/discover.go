// Package discover writes the spec of a cluster that runs under systemd. It changes nothing.
package discover

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
	"example.com/ebb/internal/spec"
)

// Options say where the cluster is, and how it is reached. Relative paths start from Dir.
type Options struct {
	origin.Existing
	// Flavor is by default told from the program. Stack and Group are by default named after it.
	Flavor, Stack, Group string
	// Manager is the systemd that runs the services: system or user.
	Manager string
	SSH     model.SSH
	TLS     *access.TLS
	Auth    *access.Auth
	// Skip names settings to leave out.
	Skip    []string
	Dir     string
	Catalog adapter.Catalog
	Runner  *command.Runner
}

// flavorSettings is the spec's `flavor`.
type flavorSettings struct {
	Type     string           `json:"type"`
	Replicas int              `json:"replicas,omitempty"`
	TLS      *access.TLS      `json:"tls,omitempty"`
	Auth     *access.Auth     `json:"auth,omitempty"`
	Existing *origin.Existing `json:"existing"`
}

// Result is a spec, and what its reader should know.
type Result struct {
	Text    []byte
	Flavor  string
	Members int
	Notes   []string
}

// Run looks at every member, and returns a spec that is known to be valid.
func Run(ctx context.Context, o Options) (*Result, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	c := &model.Cluster{Dir: o.Dir, Resolve: o.resolve, Dial: dial, Exec: o.exec}
	if o.Flavor == "" {
		var err error
		if o.Flavor, err = o.tellFlavor(ctx, c); err != nil {
			return nil, err
		}
	}
	o.Stack, o.Group = cmp.Or(o.Stack, o.Flavor), cmp.Or(o.Group, o.Flavor)
	settings := flavorSettings{Type: o.Flavor, TLS: o.TLS, Auth: o.Auth, Existing: &o.Existing}
	flavor, err := open(o.Catalog, settings)
	if err != nil {
		return nil, err
	}
	if closer, ok := flavor.(io.Closer); ok {
		defer closer.Close()
	}
	found, err := origin.Survey(ctx, flavor, c, o.Manager, func(*model.InstanceInfo) error { return nil })
	if err != nil {
		return nil, err
	}
	result, err := o.write(flavor, settings, found)
	if err != nil {
		return nil, err
	}
	if _, err := spec.Parse(result.Text, spec.Options{Name: "the spec", Dir: o.Dir, Catalog: o.Catalog}); err != nil {
		return nil, fmt.Errorf("the cluster cannot be described as it is:\n%w", err)
	}
	return result, nil
}

func open(catalog adapter.Catalog, s flavorSettings) (origin.Explorer, error) {
	raw, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	settings, err := catalog.Flavor(model.Adapter{Type: s.Type, Settings: raw})
	if err != nil {
		return nil, err
	}
	flavor, err := settings.Open(adapter.Env{})
	explorer, ok := flavor.(origin.Explorer)
	if err == nil && !ok {
		err = fmt.Errorf("a %s cluster cannot be discovered; etcd and valkey can", s.Type)
	}
	return explorer, err
}

// tellFlavor goes by the program's name, so that no server is spoken to in another's protocol.
func (o *Options) tellFlavor(ctx context.Context, c *model.Cluster) (string, error) {
	seed, err := o.Seed()
	if err != nil {
		return "", err
	}
	service, err := origin.Inspect(ctx, c, seed, o.Manager, o.Unit)
	if err != nil {
		return "", fmt.Errorf("the member at %s: %w", seed.Name, err)
	}
	switch program := path.Base(service.Executable); {
	case strings.Contains(program, "etcd"):
		return "etcd", nil
	case strings.Contains(program, "valkey") || strings.Contains(program, "redis"):
		return "valkey", nil
	}
	return "", fmt.Errorf("%s runs %s: say with --flavor whether that is etcd or valkey", service.Name, service.Executable)
}

// local reports whether an address can only mean this machine.
func local(address string) bool {
	ip, _ := netip.ParseAddr(address) // a name is not a loopback address
	return address == "localhost" || ip.IsLoopback()
}

func (o *Options) exec(ctx context.Context, in *model.InstanceInfo, e model.Exec) (model.Output, error) {
	req := command.Request{Exec: e}
	if !local(in.Address) {
		id := fmt.Sprintf("%x", sha256.Sum256([]byte(in.Address)))[:model.IDLength]
		req.Host = &model.Host{ID: id, Name: in.Address, Machine: model.Machine{Address: in.Address}, SSH: o.SSH, Dir: o.Dir, Borrowed: true}
	}
	return o.Runner.Run(ctx, req)
}

func dial(ctx context.Context, in *model.InstanceInfo, port int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(in.Address, strconv.Itoa(port)))
}

func (o *Options) resolve(v model.Value) (string, error) {
	if v.SecretFile == "" {
		return "", errors.New("only a file can be read here")
	}
	file := v.SecretFile
	if !filepath.IsAbs(file) {
		file = filepath.Join(o.Dir, file)
	}
	data, err := os.ReadFile(file)
	return strings.TrimRight(string(data), "\r\n"), err
}
