//go:build real

package providers

import (
	"os"
	"strings"
	"testing"
)

func guarded(module string) string {
	return strings.Replace(module, "  input =", "  lifecycle { prevent_destroy = true }\n  input =", 1)
}

// withLeaveHook notes each instance that leaves its cluster in the file left.
func (c cloud) withLeaveHook() {
	c.Write("ebb.yaml", c.Read("ebb.yaml")+"    hooks: {leave: [sh, -c, 'echo $EBB_INSTANCE >>left']}\n")
}

func TestAddingPreventDestroyDestroysNothing(t *testing.T) {
	c := newCloud(t)
	c.Run("apply")
	c.Write("vm/main.tf", guarded(machines))
	c.Expect(3, "terraform_data.vm of vms-1 is protected by prevent_destroy", "apply", "--yes")
	want(t, "machines", c.images(), "old\n")
	want(t, "creates", c.Read("creates"), "vms-1\n")
}

func TestPreventDestroyRefusesBeforeAnythingMovesUntilItIsTakenOut(t *testing.T) {
	for name, module := range map[string]func(cloud, string){
		"InTheModule": func(c cloud, text string) { c.Write("vm/main.tf", text) },
		"InAModuleFromElsewhere": func(c cloud, text string) {
			c.Write("library/main.tf", text)
			c.Write("vm/main.tf", `variable "work" {}
variable "image" {}
variable "ebb_name" {}
module "vm" {
  source   = "`+c.Dir+`/library"
  work     = var.work
  image    = var.image
  ebb_name = var.ebb_name
}
`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			c.withLeaveHook()
			module(c, guarded(machines))
			c.Run("apply", "--var", "size=2")
			c.Expect(3, "prevent_destroy", "scale", "vms", "1", "--yes")
			c.Expect(3, "prevent_destroy", "destroy", "s", "--yes")
			want(t, "leavers", c.Read("left"), "")
			want(t, "machines", c.images(), "old\nold\n")

			module(c, machines)
			c.Run("apply", "--yes")
			want(t, "machines", c.images(), "old\n")
			c.Run("destroy", "s", "--yes")
			want(t, "machines", c.images(), "")
		})
	}
}

func TestPreventDestroyInThePresentModuleKeepsARetainedVolume(t *testing.T) {
	c := newCloud(t)
	disks := strings.ReplaceAll(machines, "/cloud/", "/disk-")
	c.Write("disk/main.tf", disks)
	c.Write("ebb.yaml", strings.Replace(c.Read("ebb.yaml"), "      module: vm\n", "      module: vm\n      volumeModule: disk\n", 1)+"    volumes: [data]\n")
	c.Run("apply")
	c.Run("scale", "vms", "0", "--yes")
	id := c.Volumes()[0].ID

	c.Write("disk/main.tf", guarded(disks))
	c.Run("apply", "--var", "size=0")
	c.KillController()
	c.Expect(3, "prevent_destroy", "volumes", "purge", id, "--yes")
	want(t, "the disk", c.Read("disk-vms-1-data"), "old\n")

	c.Write("disk/main.tf", disks)
	c.Run("apply", "--var", "size=0")
	c.Run("volumes", "purge", id, "--yes")
	_, err := os.Stat(c.Dir + "/disk-vms-1-data")
	want(t, "the disk is gone", os.IsNotExist(err), true)
}
