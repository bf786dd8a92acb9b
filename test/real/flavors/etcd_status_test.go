//go:build real && linux

package flavors_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
)

// etcdUser has a group kv of the installed etcd.
type etcdUser struct {
	*ebbtest.User
	// ctlFlags get etcdctl in, where it needs a certificate or a password.
	ctlFlags []string
}

func newEtcdUser(t *testing.T) *etcdUser {
	t.Parallel()
	return &etcdUser{User: ebbtest.New(t)}
}

// describe writes the spec. unit holds keys of the unit, and lines in more go into the group.
func (u *etcdUser) describe(flavor, unit string, more ...string) {
	u.Write("ebb.yaml", `version: 1
stack: demo
vars: {size: "3"}
groups:
  kv:
    size: ${var.size}
    provider: process
    poll: 1s
    removal: {settleFor: 0s}
    flavor: `+flavor+`
    units:
      etcd: {command: [`+flavortest.Find(u.T, "etcd", "etcd")+`], `+unit+`}
    `+strings.Join(more, "\n    ")+"\n")
}

// etcdctl runs it as a new client, with exactly these arguments.
func (u *etcdUser) etcdctl(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(u.T.Context(), flavortest.Find(u.T, "etcd", "etcdctl"), args...)
	cmd.Dir, cmd.Stdin = u.Dir, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// try runs etcdctl against the group.
func (u *etcdUser) try(stdin string, args ...string) (string, error) {
	var endpoints []string
	for _, in := range u.Group("kv").Instances {
		endpoints = append(endpoints, clientEndpoint(in))
	}
	return u.etcdctl(stdin, slices.Concat([]string{"--endpoints=" + strings.Join(endpoints, ",")}, u.ctlFlags, args)...)
}

// ctl repeats a command until etcd takes it.
func (u *etcdUser) ctl(args ...string) (out string) {
	u.T.Helper()
	u.Await("etcdctl "+strings.Join(args, " "), func() bool {
		var err error
		out, err = u.try("", args...)
		return err == nil
	})
	return out
}

func (u *etcdUser) wantData() {
	u.T.Helper()
	if got := u.ctl("get", "kept", "--print-value-only"); got != "value" {
		u.T.Fatalf("the key holds %q", got)
	}
	u.ctl("put", "writable", "yes")
}

func (u *etcdUser) wantUntouched(before map[string]int) {
	u.T.Helper()
	if now := pids(u.User, "kv"); !maps.Equal(now, before) {
		u.T.Errorf("the processes were %v, and are %v", before, now)
	}
	u.wantData()
}

// degraded waits until the group is degraded for a reason.
func (u *etcdUser) degraded(reason string) (g api.Group) {
	u.T.Helper()
	u.Await("status to say "+reason, func() bool {
		g = u.Group("kv")
		return g.State == "degraded" && strings.Contains(g.Reason, reason)
	})
	if strings.Contains(g.Reason+g.Remedy, "quorum is lost") || strings.Contains(g.Remedy, "that are down") {
		u.T.Errorf("no member is down, and status says: %s\n%s", g.Reason, g.Remedy)
	}
	return g
}

// follow runs the remedies that have a command, in order.
func (u *etcdUser) follow(remedies model.Remedies) {
	u.T.Helper()
	for _, r := range remedies {
		switch {
		case len(r.Command) == 0:
		case r.Command[0] == "ebb":
			u.Run(append(r.Command[1:], "--yes")...)
		default:
			if out, err := u.etcdctl("", r.Command[1:]...); err != nil {
				u.T.Fatalf("%s: %v\n%s", r, err, out)
			}
		}
	}
	u.Await("the group to settle", func() bool { return u.Group("kv").State == "settled" })
}

func TestEtcdMembersAddedByHandAreNamedAndCostNoQuorum(t *testing.T) {
	u := newEtcdUser(t)
	u.describe("etcd", "")
	u.Run("apply")
	u.ctl("put", "kept", "value")
	before := pids(u.User, "kv")
	// The members dial it, so the test holds its address.
	nobody := httptest.NewServer(http.NotFoundHandler())
	defer nobody.Close()
	stray := "--peer-urls=" + nobody.URL

	u.ctl("member", "add", "voter", stray)
	g := u.degraded("a voter at")
	u.describe("etcd", "env: {NOTE: new}", "update: {readyFor: 0s}")
	for _, change := range [][]string{{"restart", "kv", "--yes"}, {"apply", "--yes"}} {
		u.Expect(3, "--member", change...)
	}
	u.wantUntouched(before)
	u.follow(g.Remedies)

	u.ctl("member", "add", "learner", "--learner", stray)
	u.follow(u.degraded("a learner at").Remedies)
	if list := u.ctl("member", "list"); strings.Count(list, ", started,") != 3 || strings.Contains(list, "unstarted") {
		t.Fatalf("the members are:\n%s", list)
	}
	u.Run("apply", "--yes")
	u.wantData()
}

func TestEtcdOutOfSpaceIsDegradedUntilItsRemediesAreRun(t *testing.T) {
	u := newEtcdUser(t)
	u.describe("etcd", `env: {ETCD_QUOTA_BACKEND_BYTES: "4000000"}`)
	u.Run("apply")
	u.ctl("put", "kept", "value")
	u.Await("etcd to run out of space", func() bool {
		// Large values would leave enough of the quota unused for ebb to clear the alarm by itself.
		out, _ := u.try(strings.Repeat("x", 40_000), "put", "large")
		return strings.Contains(out, "database space exceeded")
	})
	u.follow(u.degraded("NOSPACE").Remedies)
	u.wantData()
}

func TestEtcdWithExpiredCertificatesIsDegradedUntilTheyAreRenewed(t *testing.T) {
	u := newEtcdUser(t)
	flavortest.Secure(t, u.Dir)
	u.describe("{type: etcd, tls: {ca: ca.pem, cert: node.pem, key: node-key.pem}}", "")
	u.Run("apply")
	u.ctlFlags = []string{"--cacert=ca.pem", "--cert=root.pem", "--key=root-key.pem", "--insecure-transport=false"}
	u.ctl("put", "kept", "value")

	// Time passes: etcd reads its pair at each connection, and those that are open stay so.
	flavortest.Reissue(t, u.Dir, time.Now().Add(-time.Minute))
	var copies []string
	_ = filepath.WalkDir(u.Home, func(path string, _ os.DirEntry, _ error) error {
		if filepath.Base(path) == "etcd-cert.pem" {
			copies = append(copies, path)
		}
		return nil
	})
	if len(copies) != 3 {
		t.Fatalf("the members' certificates are %q", copies)
	}
	for _, path := range copies {
		if err := os.WriteFile(path, []byte(u.Read("node.pem")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := u.try("", "put", "key", "value", "--command-timeout=1s"); err == nil {
		t.Fatalf("a new client can write: %s", out)
	}
	g := u.degraded("certificate expired at")
	flavortest.Reissue(t, u.Dir, time.Now().Add(time.Hour))
	before := pids(u.User, "kv")
	u.follow(g.Remedies[:1]) // the others are for another authority
	u.wantUntouched(before)
}

func TestEtcdWithAChangedPasswordSaysThatEbbCannotLogIn(t *testing.T) {
	u := newEtcdUser(t)
	u.Write("password.txt", "first\n")
	u.describe("{type: etcd, auth: {password: {secretFile: password.txt}}}", "", "repair: {after: 1s}")
	u.Run("apply")
	u.ctlFlags = []string{"--user=root:first"}
	u.ctl("put", "kept", "value")
	before := pids(u.User, "kv")
	lockedOut := func() {
		t.Helper()
		g := u.degraded("cannot log in to kv-1, kv-2, kv-3")
		if !strings.Contains(g.Remedy, "password.txt") || slices.ContainsFunc(g.Instances, func(in api.Instance) bool { return in.Health != "unknown" }) {
			t.Fatalf("the status is %+v", g)
		}
	}

	u.Write("password.txt", "second\n")
	lockedOut()
	passwd := func(password string) {
		if out, err := u.try(password+"\n", "user", "passwd", "root", "--interactive=false"); err != nil {
			t.Fatal(out, err)
		}
		u.ctlFlags = []string{"--user=root:" + password}
	}
	passwd("second")
	u.follow(nil)

	passwd("third")
	lockedOut()
	u.Write("password.txt", "third\n")
	u.follow(nil)
	u.wantUntouched(before)
}

func TestEtcdOnAStalledMachineIsSlowAndHasNotLostItsQuorum(t *testing.T) {
	u := newEtcdUser(t)
	u.describe("etcd", "", "repair: {after: 1s}")
	u.Run("apply")
	u.ctl("put", "kept", "value")
	before := pids(u.User, "kv")
	signalAll := func(signal syscall.Signal) {
		for _, pid := range before {
			if err := syscall.Kill(pid, signal); err != nil {
				t.Fatal(err)
			}
		}
	}
	signalAll(syscall.SIGSTOP)
	u.Await("each member to be unknown", func() bool {
		return !slices.ContainsFunc(u.Group("kv").Instances, func(in api.Instance) bool { return in.Health != "unknown" })
	})
	u.degraded("answers are slow")
	signalAll(syscall.SIGCONT)
	u.follow(nil)
	u.wantUntouched(before)
}
