//go:build real && linux

package flavors_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/flavor/cockroach/cockroachtest"
	"example.com/ebb/internal/flavor/flavortest"
)

func TestASecureCockroachStandInIsShrunkAndHaltsWhereItMust(t *testing.T) {
	t.Parallel()
	built, err := cockroachtest.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	db, u := cockroachtest.New(t, built, 253), withExample(t, "cockroach")
	u.Env = []string{"PATH=" + filepath.Dir(db.Path) + ":" + os.Getenv("PATH")}
	flavortest.Secure(t, u.Dir)
	const tls = "tls: {ca: ca.pem, cert: node.pem, key: node-key.pem, clientCert: root.pem, clientKey: root-key.pem}"
	spec := strings.NewReplacer("60s", "200ms", "size: 4", "size: 5", "type: cockroach,", "type: cockroach, "+tls+",").Replace(u.Read("ebb.yaml"))
	// A decommissioned stand-in hangs on SIGTERM, so each removal ends with the kill.
	spec = strings.Replace(spec, "removal: {", "removal: {stopTimeout: 2s, ", 1)
	apply := func(deadline string) {
		u.Write("ebb.yaml", spec+"    deadline: "+deadline+"\n")
		u.Run("apply")
	}
	whole := func(size int) {
		t.Helper()
		u.Await(fmt.Sprint(size, " active nodes"), func() bool { return db.World().Whole(size) == nil })
	}
	apply("10m")
	whole(5)
	u.Expect(3, "below 3", "scale", "db", "2", "--yes")

	t.Log("the leaver dies")
	db.Set("Stall", "true")
	wait := u.Start("remove", "db-1", "--yes")
	u.Await("the decommission", func() bool { return db.World().Node("1").Membership == "decommissioning" })
	if err := syscall.Kill(pids(u, "db")["db-1"], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if r := wait(); r.Code != 4 || !strings.Contains(r.Text(), "died during its drain") {
		t.Fatalf("exit %d:\n%s", r.Code, r.Text())
	}
	whole(5)
	u.Run("rollback", "db")

	t.Log("the decommission stalls")
	apply("4s")
	u.Expect(4, "halted", "remove", "db-1", "--yes")
	whole(5)
	u.Run("rollback", "db")

	t.Log("two go at once")
	db.Set("Stall", "false")
	spec = strings.Replace(spec, "removal: {", "removal: {parallel: 2, ", 1)
	apply("10m")
	u.Await("replicas on every node", func() bool {
		return strings.Contains(fmt.Sprint(db.World().Ranges), "5") && strings.Contains(fmt.Sprint(db.World().Ranges), "4")
	})
	db.Set("Stall", "true")
	u.Run("scale", "db", "3", "--yes", "--detach")
	u.Await("two decommissions", func() bool { return strings.Count(fmt.Sprint(db.World().Nodes), "decommissioning") == 2 })
	db.Set("Stall", "false")
	u.Run("wait", "db")
	whole(3)
	rolled(u, "db")
	if drains := db.World().Node("1").Drains; drains == 0 {
		t.Error("a node was restarted without a drain")
	}

	t.Log("SQL and RPC are split by a rolling restart")
	spec = strings.NewReplacer("type: cockroach,", "type: cockroach, splitPorts: true,", "size: 5", "size: 3").Replace(spec) + "    update: {readyFor: 100ms}\n"
	u.Write("ebb.yaml", spec)
	u.Run("apply", "--yes")
	for _, in := range u.Group("db").Instances {
		if in.Ports["rpc"] == 0 {
			t.Errorf("%s has the ports %v", in.Name, in.Ports)
		}
	}
	whole(3)
}
