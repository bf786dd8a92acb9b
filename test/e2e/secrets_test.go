package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"

	"example.com/ebb/internal/testkit/ebbtest"
)

const withCookie = `version: 1
stack: site
groups:
  web:
    size: 2
    provider: process
    secrets: {cookie: generate, other: generate}
    volumes: [data]
    hooks: {afterStart: {command: [sh, -c, 'echo "$COOKIE" >from-hook'], env: {COOKIE: {secret: cookie}}}}
    units:
      web:
        command: [sh, -c, 'echo "$COOKIE" | tee "from-$EBB_INSTANCE"; cp -p "$EBB_FILES"/* .; exec sleep 1000']
        env: {COOKIE: {secret: cookie}}
        files: {whole: {secret: cookie}, within: "a={{.Secrets.cookie}} b={{.Secrets.other}}"}
`

func cookieOf(u *ebbtest.User) string {
	u.T.Helper()
	return ebbtest.JSON[struct{ Env map[string]string }](u, "connect", "web").Env["EBB_SECRET_COOKIE"]
}

func TestAGeneratedSecretReachesItsUnitsAndNoReader(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", withCookie)
	shown := u.Run("plan") + u.Run("apply")
	cookie := cookieOf(u)
	if !regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString(cookie) {
		t.Fatalf("the secret is %q", cookie)
	}
	for _, file := range []string{"from-web-1", "from-web-2", "from-hook", "whole"} {
		awaitFile(u, file)
		u.Await(file+" to hold the secret", func() bool { return strings.TrimSpace(u.Read(file)) == cookie })
	}
	awaitFile(u, "within")
	u.Await("both secrets in one file", func() bool {
		return regexp.MustCompile(`^a=`+cookie+` b=[0-9a-f]{40}$`).MatchString(u.Read("within")) && strings.Count(u.Read("within"), cookie) == 1
	})
	if info, err := os.Stat(u.Dir + "/whole"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v: %v", info, err)
	}
	u.KillController() // the next one has never read it
	u.Expect(0, "[secret]", "logs", "web-1")
	for _, args := range [][]string{{"status", "-o", "json"}, {"events"}, {"changes", "-o", "json"}, {"logs", "web-2"}, {"run", "web", "--", "sh", "-c", `cat "$EBB_FILES/whole"`}} {
		shown += u.Run(args...)
	}
	if log, _ := os.ReadFile(u.Home + "/controller.log"); strings.Contains(shown+string(log), cookie) {
		t.Fatalf("the secret shows:\n%s%s", shown, log)
	}
	if r := u.Try("connect", "web", "--", "sh", "-c", `echo "$EBB_SECRET_COOKIE"; exit 42`); r.Code != 42 || r.Stdout != cookie+"\n" {
		t.Errorf("exit %d: %s", r.Code, r.Text())
	}

	// Retained volumes may need the secret, and nothing else does.
	u.Run("destroy", "site", "--yes")
	u.Run("shutdown")
	u.Expect(0, "of the earlier group", "apply")
	wantList(t, "the secret after a destroy", []string{cookieOf(u)}, cookie)
	u.Run("destroy", "site", "--yes", "--destroy-data")
	for _, v := range u.Volumes() {
		u.Run("volumes", "purge", v.ID, "--yes")
	}
	if u.Run("apply"); cookieOf(u) == cookie {
		t.Error("a group without a past has the old secret")
	}
}

func TestAnEncryptedBackupNeedsItsKey(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", "version: 1\nstack: site\ngroups:\n  web: {size: 1, provider: none, secrets: {cookie: generate}}\n")
	u.Run("apply")
	var recipient string
	for _, name := range []string{"wrong.txt", "key.txt"} {
		key, err := age.GenerateX25519Identity()
		if err != nil {
			t.Fatal(err)
		}
		u.Write(name, "# a comment\r\n"+key.String()+"\r\n")
		if recipient = key.Recipient().String(); strings.Contains(u.Expect(2, "public key", "backup", "state", "--encrypt-to", key.String()).Text(), key.String()) {
			t.Error("a private key is shown")
		}
	}
	u.Expect(0, "To encrypt it", "backup", "plain")
	u.Run("backup", "state", "--encrypt-to", recipient)
	u.Write("cut", strings.TrimSuffix(u.Read("state"), u.Read("state")[len(u.Read("state"))-9:]))
	other := u.WithHome("other")
	other.Expect(2, "--identity", "restore", "state")
	other.Expect(2, "cannot decrypt", "restore", "state", "--identity", "wrong.txt")
	other.Expect(2, "cannot decrypt", "restore", "cut", "--identity", "key.txt")
	other.Expect(2, "no private key", "restore", "state", "--identity", "ebb.yaml")
	other.Run("restore", "state", "--identity", "key.txt")
	wantList(t, "the secret after a restore", []string{cookieOf(other)}, cookieOf(u))
}

func TestAPlanWarnsOfAClusterThatAnyoneCanReach(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Expect(2, "three or more", "init", "etcd", "--hosts", "192.0.2.1")
	u.Expect(2, "name one of the flavors", "init", "--hosts", "192.0.2.1,192.0.2.2,192.0.2.3")
	u.Expect(2, "not valid", "init", "etcd", "--hosts", "192.0.2.1,192.0.2.1,a: b")
	// These hosts are records, so that nothing is dialled.
	const hosts = "version: 1\nstack: s\ngroups:\n  vms: {size: 1, provider: none, ssh: {}}\n  kv: {size: 1, provider: process, "
	for rest, warns := range map[string]bool{
		"hosts: vms, flavor: etcd}":                       true,
		"hosts: vms, flavor: valkey}":                     true,
		"hosts: vms, flavor: {type: valkey, auth: auto}}": false,
		"hosts: vms, flavor: {type: etcd, tls: auto}}":    false,
		"flavor: etcd}":                                   false,
	} {
		u.Write("ebb.yaml", hosts+rest+"\n")
		if plan := u.Run("plan"); strings.Contains(plan, "neither TLS nor a password") != warns {
			t.Errorf("%s:\n%s", rest, plan)
		}
	}
	for _, flavor := range []string{"etcd", "valkey", "cockroach"} {
		u.Run("init", flavor, "--hosts", "admin@192.0.2.1,192.0.2.2,192.0.2.3,192.0.2.4", "-f", flavor+".yaml")
		if u.Run("validate", "-f", flavor+".yaml"); !strings.Contains(u.Read(flavor+".yaml"), "tls: auto") {
			t.Error(u.Read(flavor + ".yaml"))
		}
	}
}
