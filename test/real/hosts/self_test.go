//go:build real && linux

package hosts

import (
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// machineFiles is a provider whose machines are files that hold their state, all at one address.
const machineFiles = `#!/bin/sh
case $1 in
create) echo running >"vm-$EBB_ID" && echo "{\"address\": \"$(cat address)\"}" ;;
list) for vm in vm-*; do [ ! -e "$vm" ] || echo "{\"id\": \"${vm#vm-}\", \"state\": \"$(cat "$vm")\"}"; done ;;
destroy) rm -f "vm-$EBB_ID" ;;
esac
`

func TestAMachineThatMightBeTheControllersIsNotDestroyedOnAGuess(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u := testbed.NewSSHNetwork(t), ebbtest.New(t)
		u.Write("vms", machineFiles)
		u.Write("address", network.Host(t).Address)
		testbed.Run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", u.Dir+"/unknown.key")
		u.Write("ebb.yaml", `version: 1
stack: s
groups:
  vms:
    size: 3
    provider: {type: exec, create: [./vms, create], list: [./vms, list], destroy: [./vms, destroy]}
    ssh: {key: unknown.key}
`)
		u.Run("apply")
		for name, settle := range map[string]func(file string){
			"vms-1": func(file string) { u.Write(file, "stopped\n") },
			"vms-2": func(string) { u.Run("remove", "s/vms/vms-2", "--force", "--yes") },
		} {
			file := "vm-" + instance(u, "vms", name).ID
			u.Run("remove", name, "--yes", "--detach")
			u.Await("the doubt", func() bool {
				return u.Read(file) == "" || strings.Contains(strings.Join(strings.Fields(u.Run("why")), " "), "ebb remove s/vms/"+name+" --force")
			})
			want(t, "the machine", u.Read(file), "running\n")
			settle(file)
			u.Run("wait", "s")
			want(t, "the machine", u.Read(file), "")
		}
	})
}
