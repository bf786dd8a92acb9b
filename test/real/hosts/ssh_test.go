//go:build real && linux

package hosts

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// awkward means something to a shell, to printf and to a unit file, and has to stay text.
const awkward = "a 'b' \"c\" $(touch /run/ran) `touch /run/ran` $HOME %i %% \\n \\\\ ; * ~ é\t#\n[Service]\nExecStartPre=/bin/touch /run/ran\\\n"

// witness writes down what it was given.
const witness = `#!/bin/sh
printf '%s|' "$1" "$2" "$TEXT" "$SECRET" "$(cat "$EBB_FILES/a b/it's" && echo .)" "$(id -un)" >"$EBB_VOLUME_DATA/$3.part"
mv "$EBB_VOLUME_DATA/$3.part" "$EBB_VOLUME_DATA/$3"
[ "$3" != unit ] || exec sleep 1000
`

func TestTextStaysTextThroughAJumpHostAndSudo(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u := newNetwork(t), ebbtest.New(t)
		h, bastion := network.SystemdHost(t), network.Host(t)
		testbed.Write(t, testbed.SSHHome+"/known_hosts", bastion.Address+" "+bastion.PublicKey(t)+"\n")
		u.Write("ssh_config", fmt.Sprintf("IdentityFile %s\nHost inner\n HostName %s\n ProxyJump guest@%s\n", network.Key, h.Address, bastion.Address))
		u.Write("bin/witness", witness)
		u.Write("secret", "s3cret "+awkward+"end")
		text, _ := json.Marshal(awkward)
		group := func(provider string) string {
			return fmt.Sprintf(`  %[1]s:
    size: 1
    hosts: machines
    provider: %[1]s
    volumes: [data]
    units:
      main:
        command: [./bin/witness, %[2]s, "", unit]
        env: &%[1]s {TEXT: %[2]s, SECRET: {secretFile: secret}}
        files: {"a b/it's": %[2]s}
    hooks:
      afterStart: {command: [./bin/witness, %[2]s, "", hook], env: *%[1]s, where: host}
`, provider, text)
		}
		u.Write("ebb.yaml", `version: 1
stack: odd
include: [bin, ssh_config]
groups:
  machines:
    size: 1
    provider: {type: inventory, machines: [{address: inner}]}
    ssh: {user: admin, sudo: true, config: ssh_config, dir: "/var/lib/it's $here 100%"}
`+group("process")+group("systemd"))
		u.Run("apply", "--yes")

		for _, provider := range []string{"process", "systemd"} {
			for _, by := range []string{"unit", "hook"} {
				var seen []byte
				file := h.Path(instance(u, provider, provider+"-1").Volumes["data"] + "/" + by)
				testbed.Until(t, func() (err error) { seen, err = os.ReadFile(file); return err })
				want(t, "what the "+by+" of "+provider+" got", string(seen), awkward+"||"+awkward+"|s3cret "+awkward+"end|"+awkward+".|root|")
			}
			want(t, "an action's argument", u.Run("run", provider, "--", "printf", "%s", "$(touch /run/ran) 'it' %i"), "$(touch /run/ran) 'it' %i\n")
		}
		if _, err := os.Stat(h.Path("/run/ran")); err == nil {
			t.Error("text was run as a command")
		}
		if shown := fmt.Sprint(h.Processes()) + h.Run(t, "systemctl", "show", "ebb-*"); strings.Contains(shown, "s3cret") {
			t.Error("any user of the host can see the secret")
		}
		want(t, "included files that no command names", h.Run(t, "find", "/var/lib", "/run/home", "-name", "ssh_config"), "")
		if bastion.Logins() == 0 || bastion.Logins() != h.Logins() {
			t.Errorf("the jump host saw %d logins, and the host %d", bastion.Logins(), h.Logins())
		}
		u.Run("destroy", "odd", "--destroy-data", "--yes")
		want(t, "what is left in ssh.dir", h.Run(t, "find", "/var/lib/it's $here 100%", "-mindepth", "1"), "")
		h.Run(t, "rmdir", "/var/lib/it's $here 100%")
		awaitClean(t, h)
	})
}

func TestAChangedHostKeyIsRefusedAfterARestoreToo(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		h, u := newNetwork(t).Host(t), ebbtest.New(t)
		u.Write("ebb.yaml", `version: 1
stack: keys
vars: {key: ""}
groups:
  machines:
    size: 1
    provider: {type: inventory, machines: [{address: 10.77.0.11, hostKey: "${var.key}"}]}
    ssh: {user: guest}
  app:
    size: 1
    hosts: machines
    provider: process
    units: {main: {command: [sleep, "1000"]}}
`)
		u.Run("apply", "--yes")
		before := fmt.Sprint(running(h, "sleep 1000"))
		u.Run("backup", "backup")
		u.Run("shutdown")

		h.ChangeKey(t)
		logins, elsewhere := h.Logins(), u.WithHome("elsewhere")
		elsewhere.Run("restore", "backup", "--yes")
		t.Cleanup(func() { elsewhere.KillController() })
		elsewhere.Run("resume", "keys", "--detach")
		elsewhere.Expect(1, "its host key has changed, so ebb ran nothing there", "run", "app-1", "--", "true")
		want(t, "logins since the key changed", h.Logins()-logins, 0)

		elsewhere.Run("apply", "--yes", "--var", "key="+h.PublicKey(t))
		want(t, "the user", elsewhere.Run("run", "app-1", "--", "id", "-un"), "guest\n")
		want(t, "the unit's process", fmt.Sprint(running(h, "sleep 1000")), before)
		elsewhere.Run("destroy", "keys", "--yes")
		awaitClean(t, h)
	})
}

// The machines run boxes, each an sshd with a key and a port of its own, and the service runs in those.
const threeLevels = `version: 1
stack: nest
groups:
  machines:
    size: 2
    provider: {type: inventory, machines: [{address: 10.77.0.11}, {address: 10.77.0.12}]}
  boxes:
    size: 2
    hosts: machines
    provider: process
    ports: [ssh]
    ssh: {user: guest}
    units:
      sshd:
        command: [sh, -c, 'ssh-keygen -q -t ed25519 -N "" -f key && exec "$0" -D -e -f "$EBB_FILES/config" -h "$PWD/key"', SSHD]
        files: {config: "Port {{.Ports.ssh}}\nAuthorizedKeysFile /run/authorized_keys\nStrictModes no\nUsePAM no\nPidFile none\nKexAlgorithms curve25519-sha256\n"}
    health: {tcp: "{{.Address}}:{{.Ports.ssh}}"}
    update: {readyFor: 0s}
  app:
    size: 2
    hosts: boxes
    provider: process
    units: {main: {command: [sleep, "1000"]}}
    update: {readyFor: 0s}
`

func TestHostsNest(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u := newNetwork(t), ebbtest.New(t)
		a, b := network.Host(t), network.Host(t)
		services := func() string { return fmt.Sprint(len(running(a, "sleep 1000")), len(running(b, "sleep 1000"))) }
		u.Write("ebb.yaml", strings.Replace(threeLevels, "SSHD", testbed.Tool(t, "sshd"), 1))
		u.Run("apply", "--yes")
		want(t, "services on each machine", services(), "1 1")
		u.Run("remove", "machines-1", "--yes")
		want(t, "services on each machine", services(), "0 2")
		awaitClean(t, a)
		u.Expect(3, "no healthy host to spare", "remove", "machines-2", "--yes")
		want(t, "services on each machine", services(), "0 2")
		u.Run("destroy", "nest", "--yes")
		awaitClean(t, b)
	})
}
