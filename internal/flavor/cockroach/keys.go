package cockroach

import (
	"path"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// skipKeyCheck makes CockroachDB accept keys that others can read. Containers get their files that
// way, since a provider does not know which user an image runs as.
const skipKeyCheck = "COCKROACH_SKIP_KEY_PERMISSION_CHECK"

// The scripts that run the CLI with the node's certificates. Only the provider knows where those are.
const (
	withCerts = `exec "$@" --certs-dir="$EBB_FILES"`
	// The SQL driver of older versions checks the key's mode whatever skipKeyCheck says, so in a
	// container the CLI gets a private copy, where there is a place for one.
	withCopiedCerts = `export ` + skipKeyCheck + `=true
umask 077
dir=$(mktemp -d 2>/dev/null) || ` + withCerts + `
trap 'rm -rf "$dir"' EXIT
trap 'exit 1' HUP INT TERM
cp "$EBB_FILES"/*.crt "$EBB_FILES"/*.key "$dir" && "$@" --certs-dir="$dir"`
)

// certsScript returns the script for the CLI of this cluster.
func certsScript(c *model.Cluster) string {
	if len(c.Spec.Units) > 0 && c.Spec.Units[0].Image != "" {
		return withCopiedCerts
	}
	return withCerts
}

// addCerts gives the node its certificate, and the CLI beside it root's. It returns their folder.
func (f *flavor) addCerts(c *model.Cluster, in *model.InstanceInfo, u *model.Unit) (dir string, err error) {
	node, err := f.TLS.Member(c, in)
	if err != nil {
		return "", err
	}
	root, err := f.TLS.Client(c, in, access.Holder{Name: model.MembersClient, CommonName: rootUser, Issued: c.Credentials.Issued})
	if err != nil {
		return "", err
	}
	for name, content := range map[string]string{
		"ca.crt": node.CA, "node.crt": node.Cert, "node.key": node.Key, "client.root.crt": root.Cert, "client.root.key": root.Key,
	} {
		file, err := layout.AddFile(u, name, content)
		if err != nil {
			return "", err
		}
		dir = path.Dir(file)
	}
	u.Reload = reloadCommand(u.Command, u.Reload)
	if _, given := layout.Variable(u, skipKeyCheck); u.Image != "" && !given {
		u.Env = append(u.Env, skipKeyCheck+"=true")
	}
	return dir, nil
}
