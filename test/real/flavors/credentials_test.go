//go:build real && linux

package flavors_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/flavor/cockroach/cockroachtest"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
)

const ownFiles = "tls: {ca: ca.pem, cert: node.pem, key: node-key.pem, clientCert: root.pem, clientKey: root-key.pem}"

// guarded is a group db of etcd 3.4, Valkey or Redis, which is used through `ebb connect`.
type guarded struct {
	*ebbtest.User
	server string
}

func onEachServer(t *testing.T, test func(t *testing.T, g guarded)) {
	t.Parallel()
	for _, server := range []string{"etcd", "valkey", "redis"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			test(t, guarded{ebbtest.New(t), server})
		})
	}
}

// describe writes the spec. more is further groups.
func (g guarded) describe(settings, more string) {
	size, flavor, program := 3, "etcd", "etcd"
	if g.server != "etcd" {
		size, flavor, program = 2, "valkey, replicas: 1", g.server+"-server"
	}
	g.Write("ebb.yaml", fmt.Sprintf("version: 1\nstack: demo\ngroups:\n  db: {size: %d, provider: process, poll: 1s, removal: {settleFor: 0s}, update: {readyFor: 0s}, flavor: {type: %s, %s}, units: {main: {command: [%s]}}}\n%s",
		size, flavor, settings, flavortest.Find(g.T, g.server, program), more))
}

func (g guarded) client(verb string, args ...string) []string {
	if g.server == "etcd" {
		return slices.Concat([]string{"connect", "db", "--", flavortest.Find(g.T, "etcd", "etcdctl"), strings.Replace(verb, "set", "put", 1)}, args)
	}
	return slices.Concat([]string{"connect", "db", "--", flavortest.Find(g.T, "valkey", "valkey-cli"), verb}, args)
}

func (g guarded) found() map[string]int {
	g.T.Helper()
	g.Run("apply")
	g.Expect(0, "OK", g.client("set", "kept", "a value")...)
	return pids(g.User, "db")
}

func (g guarded) wantData() {
	g.T.Helper()
	g.Run("wait", "db")
	g.Expect(0, "a value", g.client("get", "kept")...)
}

func (g guarded) wantSame(before map[string]int) {
	g.T.Helper()
	if g.wantData(); !maps.Equal(before, pids(g.User, "db")) {
		g.T.Errorf("the processes were %v, and are %v", before, pids(g.User, "db"))
	}
}

func (g guarded) awaitStatus(text string) {
	g.T.Helper()
	g.Await("status to say "+text, func() bool { return strings.Contains(g.Run("status", "db"), text) })
}

func (g guarded) wantRefused(password string) {
	g.T.Helper()
	args, words := g.client("get", "kept"), "WRONGPASS"
	if g.server == "etcd" {
		args, words = slices.Insert(args, 3, "env", "ETCDCTL_USER=root:"+password), "authentication failed"
	} else {
		args = append(g.client("auth"), "admin", password)
	}
	if said := g.Try(args...).Text(); !strings.Contains(said, words) {
		g.T.Errorf("with the password %q: %s", password, said)
	}
}

func TestAPasswordFileIsChangedAndThenGivenUp(t *testing.T) {
	onEachServer(t, func(_ *testing.T, g guarded) {
		user := map[bool]string{false: ", user: admin"}[g.server == "etcd"]
		g.Write("password.txt", "first\n")
		g.describe("auth: {password: {secretFile: password.txt}"+user+"}", "")
		before := g.found()
		g.Expect(0, "nothing to change", "rotate", "db", "password")

		g.Run("shutdown")
		g.Write("password.txt", "a \"second\" one: é\n")
		g.awaitStatus("ebb rotate demo/db password")
		g.Expect(0, "a value", g.client("get", "kept")...)

		// A member that crashes meanwhile comes back with the password that is in force.
		if err := syscall.Kill(before["db-2"], syscall.SIGKILL); err != nil {
			g.T.Fatal(err)
		}
		g.Await("db-2 to be back with it", func() bool {
			args := slices.Replace(g.client("get", "kept"), 1, 2, "db-2")
			return strings.Contains(g.Try(args...).Text(), "a value")
		})
		g.Await("its new process", func() bool { pid := pids(g.User, "db")["db-2"]; return pid != 0 && pid != before["db-2"] })
		before = pids(g.User, "db")
		g.Expect(3, "--yes", "rotate", "db", "password")
		g.Run("rotate", "db", "password", "--yes")
		g.wantSame(before)
		g.wantRefused("first")

		g.describe("auth: {auto: true"+user+"}", "")
		g.Run("apply")
		g.awaitStatus("ebb rotate demo/db password")
		g.Run("rotate", "db", "password", "--yes")
		g.wantSame(before)
		rolled(g.User, "db")
		g.wantData()
		g.wantRefused("a \"second\" one: é")
	})
}

func TestOwnCertificatesAreRenewedAndMovedToAnotherAuthority(t *testing.T) {
	onEachServer(t, func(t *testing.T, g guarded) {
		flavortest.Secure(t, g.Dir)
		g.describe(ownFiles, "")
		before := g.found()

		flavortest.Reissue(t, g.Dir, time.Now().Add(-time.Minute))
		g.Expect(3, "has expired", "rotate", "db", "certificates")
		soon := time.Now().Add(10 * time.Second).Truncate(time.Second)
		flavortest.Reissue(t, g.Dir, soon)
		g.Expect(0, "node.pem has changed", "plan")
		g.Run("rotate", "db", "certificates")
		if shown := g.Group("db"); !shown.Certificates.Expires.Equal(soon) {
			t.Errorf("they expire at %s, and status says %+v", soon, shown.Certificates)
		}
		g.awaitStatus("roll them out: ebb rotate demo/db certificates")
		flavortest.Reissue(t, g.Dir, time.Now().Add(time.Hour))
		g.Run("rotate", "db", "certificates")
		g.wantSame(before)

		next, old := t.TempDir(), map[string]string{}
		flavortest.Secure(t, next)
		pairs := []string{"node.pem", "node-key.pem", "root.pem", "root-key.pem"}
		fresh := func(name string) string {
			data, err := os.ReadFile(filepath.Join(next, name))
			if err != nil {
				t.Fatal(err)
			}
			return string(data)
		}
		for _, name := range append(pairs, "ca.pem") {
			old[name] = g.Read(name)
		}
		g.Write("node.pem", fresh("node.pem"))
		g.Expect(3, "not a certificate and its key", "rotate", "db", "certificates")
		g.Expect(3, "could not be started again", "restart", "db")
		for name := range old {
			g.Write(name, fresh(name))
		}
		g.Expect(3, "three steps", "rotate", "db", "ca")
		for name, content := range old {
			g.Write(name, content)
		}
		g.Write("ca.pem", old["ca.pem"]+fresh("ca.pem"))
		g.Run("rotate", "db", "ca")
		for _, name := range pairs {
			g.Write(name, fresh(name))
		}
		g.Run("rotate", "db", "certificates")
		g.Write("ca.pem", fresh("ca.pem"))
		g.Run("rotate", "db", "ca")
		g.wantData()
	})
}

func TestGeneratedCredentialsOutlastARestoreAndARelease(t *testing.T) {
	onEachServer(t, func(t *testing.T, g guarded) {
		g.describe("tls: auto, auth: auto", "")
		g.found()
		g.Run("backup", "early")
		g.Run("rotate", "db", "password", "--yes")
		g.Run("rotate", "db", "ca", "--yes")
		before := pids(g.User, "db")
		g.Run("restore", "early", "--replace", "--yes")
		g.Run("resume", "demo", "--yes")
		g.wantData()
		if g.server != "etcd" {
			g.wantSame(before)
		}
		g.Expect(0, "expire within 90d", "release", "demo", "--yes")
		g.Run("shutdown")
		g.Run("adopt", "--yes")
		g.wantData()

		login, err := g.Connect("db")
		if err != nil {
			t.Fatal(err)
		}
		shown := g.Run("events") + g.Run("changes", "-o", "json") + g.Run("status", "-o", "json") + g.Run("logs", g.Group("db").Instances[0].Name) +
			g.Run("run", "db", "--", "sh", "-c", `cat "$EBB_FILES"/*`)
		for _, pid := range g.Processes() {
			args, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline")) // it may have ended
			shown += string(args)
		}
		// All keys begin with these digits.
		if strings.Contains(shown, login.Password) || strings.Contains(shown, "MIGHAgEAMBMG") || !strings.Contains(shown, "[secret]") {
			t.Errorf("a secret shows:\n%s", shown)
		}

		// A home that has only the early backup follows what status suggests.
		g.Run("restore", "early", "--new-store", "--yes")
		g.Run("resume", "demo", "--yes", "--detach")
		g.awaitStatus("ebb restart demo/db --all-at-once")
		g.Run("restart", "db", "--all-at-once", "--yes", "--detach")
		if g.server == "etcd" {
			g.Await("why to name the password", func() bool { return strings.Contains(g.Run("why"), "refuses the password") })
			g.Run("rotate", "db", "password", "--yes")
		}
		g.wantData()
	})
}

func TestEtcdRefusesAnAccountThatWouldLockEbbOut(t *testing.T) {
	t.Parallel()
	g := guarded{ebbtest.New(t), "etcd"}
	g.describe("", "")
	g.found()
	g.describe("auth: auto", "")
	g.Expect(0, "will refuse each client", "apply")
	g.Expect(3, "no --overlap", "rotate", "db", "password", "--overlap", "1h", "--yes")
	for _, settings := range []string{"auth: {auto: true, user: admin}", ""} {
		g.describe(settings, "")
		g.Expect(3, "cannot log in", "apply")
	}
	g.wantData()
}

func TestValkeyWithoutPersistenceIsNotStoppedUnsaved(t *testing.T) {
	t.Parallel()
	g := guarded{ebbtest.New(t), "valkey"}
	g.Write("password.txt", "first")
	g.describe("auth: {password: {secretFile: password.txt}}", "")
	g.Write("ebb.yaml", strings.Replace(g.Read("ebb.yaml"), "]}}}", `, --appendonly, "no", --save, ""]}}}`, 1))
	g.found()

	// A stopped replica holds no rotation up.
	g.Run("stop", "db-2")
	g.Write("password.txt", "second")
	g.Run("rotate", "db", "password", "--yes")
	g.Run("start", "db-2")

	// ebb saves with the password that is in force, and the cluster starts with the new one.
	g.Write("password.txt", "third")
	g.Run("stop", "db", "--yes")
	g.Run("start", "db")
	g.wantData()

	for _, node := range []string{"db-1", "db-2"} {
		g.Expect(0, "OK", slices.Replace(g.client("config", "set", "requirepass", "by hand"), 1, 2, node)...)
	}
	before := pids(g.User, "db")
	g.Expect(4, "keeps nothing on disk", "stop", "db", "--yes")
	if !maps.Equal(before, pids(g.User, "db")) {
		t.Errorf("the processes were %v, and are %v", before, pids(g.User, "db"))
	}
}

// The client of the linked group logs in with its files whenever it is told to, and notes how that went.
const linkedClient = `  app:
    size: 1
    provider: process
    needs: [db]
    units:
      app:
        command: [sleep, "1000"]
        reload: [sh, ./try.sh]
        files:
          endpoints: "{{.Links.db.Endpoints}}"
          user: "{{.Links.db.User}}:{{.Links.db.Password}}"
          ca: "{{.Links.db.CA}}"
          cert: "{{.Links.db.Cert}}"
          key: "{{.Links.db.Key}}"
`

func TestALinkedGroupCanLogInAtEachStageOfARotation(t *testing.T) {
	t.Parallel()
	g := guarded{ebbtest.New(t), "etcd"}
	g.describe("tls: auto, auth: auto", linkedClient)
	g.Write("try.sh", `log=$PWD/tries; cd "$EBB_FILES"
ETCDCTL_USER=$(cat user) `+flavortest.Find(t, "etcd", "etcdctl")+` --endpoints "$(cat endpoints)" --cacert ca --cert cert --key key get kept --print-value-only >>"$log" 2>&1 || true
`)
	g.found()
	g.Run("rotate", "demo", "password", "--yes")
	g.Run("rotate", "demo", "ca", "--yes")
	g.Run("wait")
	tries := slices.DeleteFunc(strings.Split(strings.TrimSpace(g.Read("tries")), "\n"), func(line string) bool { return line == "" || line[0] == '{' })
	if len(tries) < 4 || slices.ContainsFunc(tries, func(line string) bool { return line != "a value" }) {
		t.Errorf("the client's tries:\n%s", g.Read("tries"))
	}
}

func TestACockroachStandInTakesNewCertificatesOnASignal(t *testing.T) {
	t.Parallel()
	built, err := cockroachtest.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	db, u := cockroachtest.New(t, built, 253), withExample(t, "cockroach")
	u.Env = []string{"PATH=" + filepath.Dir(db.Path) + ":" + os.Getenv("PATH")}
	u.Write("ebb.yaml", strings.NewReplacer("60s", "200ms", "size: 4", "size: 3", "type: cockroach,", "type: cockroach, tls: auto,").Replace(u.Read("ebb.yaml")))
	u.Run("apply")
	issuer := func() string {
		in := u.Group("db").Instances[0]
		conn, err := tls.Dial("tcp", fmt.Sprint(in.Address, ":", in.Ports["http"]), &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Issuer.CommonName
	}
	before, first := pids(u, "db"), issuer()
	u.Run("rotate", "db", "ca", "--yes")
	if issuer() == first || !maps.Equal(before, pids(u, "db")) {
		t.Errorf("the issuer was %s, and is %s; the processes were %v, and are %v", first, issuer(), before, pids(u, "db"))
	}
	u.Run("connect", "db", "--", "sh", "-c", `test -s "$COCKROACH_CERTS_DIR/client.root.key"`)
}
