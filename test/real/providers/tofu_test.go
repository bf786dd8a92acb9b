//go:build real

package providers

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// machines is a module whose machine is a file in the folder cloud. The file gate, if there is one,
// runs before each create.
const machines = `
variable "work" {}
variable "image" {}
variable "ebb_name" {}

resource "terraform_data" "vm" {
  input = "${var.work}/cloud/${var.ebb_name}"
  provisioner "local-exec" {
    command = "cd ${var.work} && { [ ! -e gate ] || ./gate; } && echo ${var.ebb_name} >> creates && echo ${var.image} > ${self.input}"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "rm ${self.input}"
  }
}
`

// cloud is a user whose tofu notes each of its runs.
type cloud struct{ *ebbtest.User }

func newCloud(t *testing.T) cloud {
	t.Parallel()
	c := cloud{ebbtest.New(t)}
	c.Write("vm/main.tf", machines)
	c.Write("cloud/.keep", "")
	c.Write("tofu", fmt.Sprintf("#!/bin/sh\necho \"$1\" >> %[1]s/runs\necho $$ > %[1]s/pid\nexec %s \"$@\"\n", c.Dir, testbed.Tool(t, "tofu")))
	c.Write("ebb.yaml", `version: 1
stack: s
vars: {size: 1, image: old, drift: 1h, deadline: 5m, binary: ./tofu}
groups:
  vms:
    size: ${var.size}
    provider:
      type: tofu
      module: vm
      binary: ${var.binary}
      driftEvery: ${var.drift}
      properties: {work: `+c.Dir+`, image: "${var.image}"}
    update: {readyFor: 0s, maxGrowth: 5}
    poll: 50ms
    deadline: ${var.deadline}
`)
	return c
}

// images returns what the machines that exist were made from.
func (c cloud) images() (all string) {
	files, _ := filepath.Glob(c.Dir + "/cloud/vms-*")
	for _, file := range files {
		all += c.Read("cloud/" + filepath.Base(file))
	}
	return all
}

// outlastPolls lets another stack be observed forty times, at the same interval.
func (c cloud) outlastPolls() {
	c.Write("clock.yaml", `{version: 1, stack: clock, groups: {ticks: {size: 1, poll: 50ms, provider: none, health: {command: [sh, -c, "echo tick >> ticks"]}}}}`)
	c.Run("apply", "-f", "clock.yaml")
	start := count(c.Read("ticks"))
	c.Await("forty polls", func() bool { return count(c.Read("ticks")) > start+40 })
}

func (c cloud) wantNoMoreRuns(t *testing.T) {
	t.Helper()
	before := c.Read("runs")
	c.outlastPolls()
	want(t, "later runs", strings.TrimPrefix(c.Read("runs"), before), "")
}

func (c cloud) awaitDriftCheck() {
	checks := strings.Count(c.Read("runs"), "plan")
	c.Await("checks for drift", func() bool { return strings.Count(c.Read("runs"), "plan") > checks+1 })
}

func TestTofuGroupIsRolledShrunkAndDestroyed(t *testing.T) {
	c := newCloud(t)
	c.Run("apply", "--var", "size=10")
	want(t, "machines", c.images(), strings.Repeat("old\n", 10))
	c.wantNoMoreRuns(t)
	c.Run("apply", "--var", "size=10", "--var", "image=new", "--yes")
	want(t, "machines", c.images(), strings.Repeat("new\n", 10))
	c.Run("apply", "--var", "size=4", "--var", "image=new", "--var", "drift=1ms", "--yes")
	want(t, "machines", c.images(), strings.Repeat("new\n", 4))
	c.awaitDriftCheck()
	c.Run("destroy", "s", "--yes")
	want(t, "machines", c.images(), "")
	want(t, "creates", count(c.Read("creates")), 20)
	want(t, "applies", strings.Count(c.Read("runs"), "apply"), 20)
	c.wantNoMoreRuns(t)
}

func TestAReleasedTofuGroupRunsNothingAndCanBeAdopted(t *testing.T) {
	c := newCloud(t)
	c.Run("apply", "--var", "drift=1ms")
	c.awaitDriftCheck()
	c.Run("release", "s", "--yes")
	c.Await("the last check to end", func() bool { return len(c.Processes()) == 0 })
	c.wantNoMoreRuns(t)
	want(t, "machines", c.images(), "old\n")
	c.Expect(3, "ebb adopt", "apply")
	c.Run("adopt", "--yes")
	c.Run("destroy", "s", "--yes")
	want(t, "machines", c.images(), "")
}

const stallingGate = "#!/bin/sh\necho begun >> begun\nwhile [ -e gate ]; do sleep 0.05; done\n"

func (c cloud) openGate(t *testing.T) {
	t.Helper()
	if err := os.Remove(c.Dir + "/gate"); err != nil {
		t.Fatal(err)
	}
}

func TestAKilledTofuApplyIsNamedAsALeak(t *testing.T) {
	c := newCloud(t)
	c.Write("gate", stallingGate)
	c.Run("apply", "--detach")
	c.Await("the create to begin", func() bool { return c.Read("begun") != "" })
	pid, err := strconv.Atoi(strings.TrimSpace(c.Read("pid")))
	if err != nil || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Fatalf("cannot kill the apply %q", c.Read("pid"))
	}
	c.openGate(t)
	awaitWhy(c.User, "vms", "may have leaked terraform_data.vm", "a second time")
	c.Run("destroy", "s", "--yes")
	c.Expect(0, "vms-1 may have leaked terraform_data.vm", "events")
	want(t, "applies", strings.Count(c.Read("runs"), "apply"), 1)
	want(t, "unlocks", strings.Count(c.Read("runs"), "unlock"), 0)
}

func TestATofuApplyOutlivesAKilledController(t *testing.T) {
	c := newCloud(t)
	c.Write("gate", stallingGate)
	c.Run("apply", "--detach")
	c.Await("the create to begin", func() bool { return c.Read("begun") != "" })
	c.KillController()
	settled := c.Start("wait", "s")
	c.openGate(t)
	want(t, "the wait's exit code", settled().Code, 0)
	want(t, "creates", c.Read("creates"), "vms-1\n")
	c.Run("destroy", "s", "--yes")
	want(t, "machines", c.images(), "")
}

func TestTofusErrorsReachTheUser(t *testing.T) {
	c := newCloud(t)
	c.Run("apply")
	c.Run("apply", "--var", "size=2", "--var", "binary=no-such-tofu", "--detach")
	awaitWhy(c.User, "vms", `"no-such-tofu": executable file not found`)
	c.Write("gate", "#!/bin/sh\necho AuthFailure: the key has expired\nexit 1\n")
	c.Run("apply", "--var", "size=2", "--detach")
	awaitWhy(c.User, "vms", "AuthFailure: the key has expired")
	want(t, "machines", c.images(), "old\n")
	c.openGate(t)
	c.Run("wait", "s")
	want(t, "creates", c.Read("creates"), "vms-1\nvms-2\n")
}

// The example's spec, with modules that hand out test hosts in place of EC2's.
func TestEtcdOnHostsMadeByTofu(t *testing.T) {
	isolated(t, func(t *testing.T) {
		network, u, data := testbed.NewSSHNetwork(t), ebbtest.New(t), &ledger{t: t}
		var addresses []string
		for range 4 {
			addresses = append(addresses, strconv.Quote(network.SystemdHost(t).Address))
		}
		u.Env = []string{"PATH=" + filepath.Dir(testbed.Tool(t, "tofu")) + ":" + os.Getenv("PATH")}
		u.Write("ebb.yaml", example(t, "tofu/ebb.yaml"))
		testbed.Run(t, "cp", network.Key, u.Dir+"/id_ed25519")
		u.Write("network/main.tf", "variable \"region\" {}\nvariable \"vpc\" {}\nresource \"terraform_data\" \"net\" {}\n")
		u.Write("vm/main.tf", `variable "image" {}
variable "ebb_number" {}
resource "terraform_data" "vm" {
  input = [`+strings.Join(addresses, ", ")+`][var.ebb_number - 1]
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${self.input} >> `+u.Dir+`/destroyed"
  }
}
output "address" { value = terraform_data.vm.input }
`)
		u.Run("apply", "--var", "region=r", "--var", "vpc=v", "--var", "image=i", "--var", "readyFor=0s", "--var", "settleFor=0s")
		data.check(clientEndpoints(u, "kv"), 3)
		first := u.Group("vms").Instances[0]
		u.Run("replace", first.Name, "--yes")
		want(t, "destroyed machines", u.Read("destroyed"), first.Address+"\n")
		data.check(clientEndpoints(u, "kv"), 3)
		u.Run("destroy", "cloud", "--destroy-data", "--yes")
		want(t, "destroyed machines", count(u.Read("destroyed")), 4)
	})
}
