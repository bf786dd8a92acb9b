package valkey

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path"
	"strconv"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

//go:embed guard.sh
var guardScript string

// NeedsGuard is true, since replicas copy a primary that returns empty.
func (*flavor) NeedsGuard() bool { return true }

// Guard returns what PrepareStart does for a crashed node, as far as a script can without the records.
// Where it cannot tell, the node waits for the controller.
func (f *flavor) Guard(ctx context.Context, c *model.Cluster, s *model.Launch) (string, error) {
	l, err := f.login(c)
	if err != nil {
		return "", err
	}
	given := readLaunch(ctx, c, s)
	st := given.storage(defaultStorage())
	if !given.certain { // the running server knows what a script or a unit file has set
		survey, err := f.surveyAll(ctx, c)
		if err != nil {
			return "", err
		}
		defer survey.close()
		n := survey.of(s.InstanceInfo)
		if !n.up {
			return "", fmt.Errorf("cannot ask %s where it keeps its data: %s", s.Name, survey.fault(n))
		}
		st = n.storage(st)
	}
	var account string
	var flags []string
	if f.Auth != nil {
		// The file follows a rotation. A node that an earlier release has started lacks it.
		dir, _ := layout.Variable(&s.Units[0], "EBB_FILES")
		account = fmt.Sprintf("REDISCLI_AUTH=$(cat %s 2>/dev/null || printf %%s %s) ", shell.Quote(path.Join(dir, passwordFile)), shell.Quote(l.password))
		flags = []string{"--user", l.user}
	}
	if f.TLS != nil {
		flags = append(flags, "--tls", "--cacert", given.values["tls-ca-cert-file"], "--cert", given.values["tls-cert-file"], "--key", given.values["tls-key-file"])
	}
	return fmt.Sprintf("id=%s dir=%s snapshot=%s manifest=%s table=%s logs=%s server=%s\nrun_client() { %stimeout 2 \"$client\" %s \"$@\"; }\n%s",
		shell.Quote(s.Member), shell.Quote(st.Dir), shell.Quote("./"+st.Snapshot), shell.Quote("./"+path.Join(st.LogDir, st.LogName)+".manifest"),
		shell.Quote(st.NodeTable), strconv.FormatBool(st.Logs), shell.Quote(cmp.Or(given.program, "valkey-server")),
		account, shell.Quote(flags...), guardScript), nil
}
