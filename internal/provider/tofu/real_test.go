//go:build real

package tofu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

const ownVariables = `
variable "world" {}
variable "ebb_id" { default = "shared" }
`

// folder is a resource that is a folder under var.world, made by the script and then by mkdir. Each
// create adds a line to the file creates.
func folder(name, script string) string {
	return fmt.Sprintf(`
resource "terraform_data" %q {
  input = "${var.world}/${var.ebb_id}-%[1]s"
  provisioner "local-exec" { command = "echo %[1]s >> ${var.world}/creates; %s mkdir ${self.input}" }
  provisioner "local-exec" {
    when    = destroy
    command = "rm -r ${self.input}"
  }
}
`, name, script)
}

// cloud is a rig whose modules make things under world.
type cloud struct {
	*providertest.Rig
	world string

	mu       sync.Mutex
	warnings []string
}

// configFor takes modules by the name of their setting.
func configFor(t *testing.T, world, more string, modules map[string]string) providertest.Config {
	tofu := testbed.Tool(t, "tofu")
	return providertest.Config{
		Type: "tofu", New: New, Parallel: true,
		Settings: fmt.Sprintf(`{"binary": %q, "pluginDir": %q%s}`, tofu, filepath.Join(tofu, "../../plugins"), more),
		Prepare: func(t *testing.T, g *model.GroupSpec) {
			g.Properties = json.RawMessage(fmt.Sprintf(`{"world": %q}`, world))
			revise(t, g, "{}", modules)
		},
	}
}

// revise stores the settings with the modules' contents, as the spec reader does.
func revise(t *testing.T, g *model.GroupSpec, more string, modules map[string]string) {
	t.Helper()
	c := New()
	paths := map[string]string{}
	for key, text := range modules {
		paths[key] = filepath.Dir(testbed.Write(t, filepath.Join(g.Dir, key, "main.tf"), ownVariables+text))
	}
	named, _ := json.Marshal(paths)
	if err := errors.Join(json.Unmarshal(g.Provider.Settings, c), json.Unmarshal(named, c), json.Unmarshal([]byte(more), c)); err != nil {
		t.Fatal(err)
	}
	if d := c.Describe(g); len(d.Problems) > 0 {
		t.Fatal(d.Problems)
	}
	g.Provider.Settings, _ = json.Marshal(c)
}

func newCloud(t *testing.T, more string, modules map[string]string) *cloud {
	t.Parallel()
	c := &cloud{world: t.TempDir()}
	config := configFor(t, c.world, strings.ReplaceAll(more, "WORLD", c.world), modules)
	if modules["volumeModule"] != "" {
		config.Volumes = &providertest.VolumeAccess{}
	}
	config.AdjustEnv = func(env *adapter.Env) {
		env.Warn = func(_ model.GroupKey, message string) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.warnings = append(c.warnings, message)
		}
	}
	c.Rig = providertest.NewRig(t, config)
	return c
}

func (c *cloud) has(name string) bool {
	_, err := os.Stat(filepath.Join(c.world, name))
	return err == nil
}

func (c *cloud) wantCreates(t *testing.T, want string) {
	t.Helper()
	if text, _ := os.ReadFile(c.world + "/creates"); strings.Join(strings.Fields(string(text)), " ") != want {
		t.Errorf("the creates were %q, want %q", text, want)
	}
}

func (c *cloud) awaitWarning(words string) {
	c.Until(func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if all := strings.Join(c.warnings, "\n"); !strings.Contains(all, words) {
			return fmt.Errorf("no warning has %q: %s", words, all)
		}
		return nil
	})
}

// elsewhere puts the provider on another controller, which has the store and no working folder.
func (c *cloud) elsewhere(t *testing.T) {
	c.Env.Home = t.TempDir()
	c.Reopen()
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Fatalf("got %v, want an error with %q", err, w)
		}
	}
}

func TestRealConformance(t *testing.T) {
	t.Parallel()
	config := configFor(t, t.TempDir(), "", map[string]string{
		"module":       folder("vm", "") + `variable "ebb_running" {}` + "\n" + `output "address" { value = "127.0.0.1" }`,
		"volumeModule": folder("disk", "") + `output "path" { value = terraform_data.disk.input }`,
	})
	config.Volumes = providertest.Folders(providertest.AtPath)
	providertest.Run(t, config)
}

func TestRealSharedResourcesComeFirstAndGoLast(t *testing.T) {
	c := newCloud(t, "", map[string]string{
		"sharedModule": folder("net", "") + `output "net" { value = "n1" }`,
		"volumeModule": folder("disk", "") + `output "zone" { value = "east" }`,
		"module": folder("vm", "") + `
variable "ebb_shared" {}
variable "ebb_volumes" {}
variable "ebb_name" {}
output "address" { value = "${var.ebb_name}.${var.ebb_shared.net}" }
output "zone" { value = var.ebb_volumes.data.zone }`,
	})
	a, b := c.Record(), c.Record()
	c.Up(a)
	c.elsewhere(t)
	c.Up(b)
	c.wantCreates(t, "net disk vm disk vm")
	if b.Address != "web-2.n1" || b.Zone != "east" {
		t.Errorf("the outputs gave %+v", b.Machine)
	}
	c.Down(a)
	c.Down(b)
	for _, s := range []*model.Subject{a, b} {
		if c.has(s.ID+"-vm") || !c.has("shared-net") {
			t.Fatal("the machines should be gone, and the network stay for the disks")
		}
		if err := c.DeleteVolume(c.Volume(s, "data")); err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := c.Env.Blobs.Keys(t.Context(), ""); c.has("shared-net") || len(left) > 0 {
		t.Errorf("the network or these blobs are left: %v", left)
	}
}

// hang stalls a create until the file go exists.
const hang = "touch ${var.world}/begun; until [ -e ${var.world}/go ]; do sleep 0.05; done;"

// killApply kills the apply of a module once it has come to the hang.
func (c *cloud) killApply(t *testing.T, s *model.Subject) {
	t.Helper()
	failed := make(chan error)
	go func() { failed <- c.Create(context.Background(), s) }()
	testbed.Until(t, func() error {
		select {
		case err := <-failed:
			t.Fatalf("the apply ended early: %v", err)
		default:
		}
		_, err := os.Stat(c.world + "/begun")
		return err
	})
	text, _ := os.ReadFile(filepath.Join(c.Env.Home, "tofu/work", stateName(instanceKey(s.Group, s.ID)), pidFile))
	id, ok := proc.Parse(string(text))
	if !ok {
		t.Fatalf("no process is recorded: %q", text)
	}
	id.Signal(syscall.SIGKILL)
	wantError(t, <-failed, "killed", "may have leaked")
	testbed.Write(t, c.world+"/go", "")
}

func TestRealAKilledApplyCreatesNothingTwice(t *testing.T) {
	c := newCloud(t, "", map[string]string{"module": folder("vm", hang)})
	s := c.Record()
	c.killApply(t, s)
	c.elsewhere(t)
	wantError(t, c.Call(c.Create, s), "may have leaked terraform_data.vm", "a second time")
	c.Await(s, model.Off)
	c.Down(s)
	c.awaitWarning("web-1 may have leaked terraform_data.vm")
	c.wantCreates(t, "vm")
}

func TestRealWhatAKilledApplyMadeIsFoundAgain(t *testing.T) {
	// The first is found by the ID in the log, and the second once the user names it.
	c := newCloud(t, "", map[string]string{"module": folder("nic", "") + folder("vm", ": ${terraform_data.nic.id}; "+hang)})
	s := c.Record()
	c.killApply(t, s)
	wantError(t, c.Call(c.Create, s), "terraform_data.nic (ID ", "will not create terraform_data.vm")
	testbed.Write(t, filepath.Join(c.world, s.ID+"-vm", "x"), "")
	revise(t, c.Spec, `{"import": {"web-1": {"terraform_data.vm": "vm-7"}}}`, nil)
	c.Reopen()
	c.Must(c.Create, s)
	c.Down(s)
	c.wantCreates(t, "nic vm")
	if c.has(s.ID+"-nic") || c.has(s.ID+"-vm") {
		t.Error("what was found again was not destroyed")
	}
}

func TestRealAModuleCanFindItsOwnResources(t *testing.T) {
	c := newCloud(t, "", map[string]string{"module": folder("vm", "mkdir ${self.input}; "+hang) + `
variable "ebb_recovering" { default = false }
import {
  for_each = toset(var.ebb_recovering ? [var.ebb_id] : [])
  to       = terraform_data.vm
  id       = each.value
}`})
	s := c.Record()
	c.killApply(t, s)
	c.Up(s)
	c.wantCreates(t, "vm")
}

func TestRealAnInterruptedApplyKeepsItsState(t *testing.T) {
	c := newCloud(t, "", map[string]string{"module": folder("nic", "") + folder("vm", ": ${terraform_data.nic.id}; "+hang)})
	s := c.Record()
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { failed <- c.Create(ctx, s) }()
	testbed.Until(t, func() error { _, err := os.Stat(c.world + "/begun"); return err })
	cancel()
	wantError(t, <-failed, "interrupted")
	c.elsewhere(t)
	c.Down(s)
	if c.has(s.ID + "-nic") {
		t.Error("the first resource leaked")
	}
}

func TestRealErrorsComeInTofusWords(t *testing.T) {
	c := newCloud(t, `, "env": {"WHY": {"text": "quota"}}`, map[string]string{
		"module": folder("vm", "test -e ${var.world}/go || { echo over $WHY; exit 1; };"),
	})
	s := c.Record()
	wantError(t, c.Call(c.Create, s), "tofu apply: main.tf:7: local-exec provisioner error", "over quota")
	testbed.Write(t, c.world+"/go", "")
	c.Up(s)

	revise(t, c.Spec, "{}", map[string]string{"module": "resource {"})
	broken := c.Record()
	wantError(t, c.Call(c.Create, broken), "tofu init: ", "main.tf line 4")
	c.Down(broken)
	c.Reopen()
	c.Down(s)
}

func TestRealACorrectedModuleDestroysAnOldInstance(t *testing.T) {
	c := newCloud(t, "", map[string]string{"module": strings.Replace(folder("vm", ""), "input", "lifecycle { prevent_destroy = true }\ninput", 1)})
	s := c.Record()
	c.Up(s)
	wantError(t, c.Call(c.Provider.Destroy, s), "prevent_destroy")
	c.Await(s, model.Running)
	revise(t, c.Spec, "{}", map[string]string{"module": folder("vm", "")})
	c.Reopen()
	c.Down(s)
}

func TestRealARestartInPlaceReplacesNothing(t *testing.T) {
	version := func(fields string) map[string]string {
		return map[string]string{"module": `variable "ebb_running" {}` + "\n" + `resource "terraform_data" "vm" {` + fields + `}`}
	}
	c := newCloud(t, "", version(`input = var.ebb_running`))
	s := c.Record()
	c.Up(s)
	c.Must(c.Provider.Stop, s)
	s.Revision = "22222222"
	revise(t, c.Spec, "{}", version(`triggers_replace = "new image"`))
	wantError(t, c.Call(c.Provider.Start, s), "would replace terraform_data.vm")
	revise(t, c.Spec, "{}", version(`input = "larger"`))
	c.Must(c.Provider.Start, s)
	if l := c.Await(s, model.Running); l.Revision != s.Revision {
		t.Errorf("it is listed as %+v", l)
	}
}

func TestRealAResourceIsImportedOnce(t *testing.T) {
	c := newCloud(t, `, "import": {"web-1": {"terraform_data.vm": "old"}}`, map[string]string{
		"module": folder("vm", "") + `output "address" { value = terraform_data.vm.id }`,
	})
	named := func() *model.Subject {
		s := c.Record()
		s.Name = "web-1"
		return s
	}
	// Its folder is not there, so destroying the resource would fail.
	withdrawn := named()
	c.Must(c.Create, withdrawn)
	c.Down(withdrawn)

	first, second := named(), named()
	testbed.Write(t, filepath.Join(c.world, first.ID+"-vm", "x"), "")
	c.Up(first)
	c.Up(second)
	if withdrawn.Address != "old" || first.Address != "old" || second.Address == "old" {
		t.Errorf("the resources were %s, %s and %s", withdrawn.Address, first.Address, second.Address)
	}
}

func TestRealStatesCanLiveInTheUsersBackend(t *testing.T) {
	c := newCloud(t, `, "backend": {"type": "local", "path": "WORLD/{id}.tfstate"}`, map[string]string{"module": folder("vm", "")})
	s := c.Record()
	c.Up(s)
	key := instanceKey(s.Group, s.ID)
	if _, stored, _ := c.Env.Blobs.Get(t.Context(), stateKey(key)); stored || !c.has(stateName(key)+".tfstate") {
		t.Error("the state should be in the backend alone")
	}
	c.elsewhere(t)
	c.Down(s)
	if c.has(s.ID + "-vm") {
		t.Error("the resource is left")
	}
}

func TestRealDriftIsFoundAndNotMended(t *testing.T) {
	c := newCloud(t, `, "driftEvery": "1ms"`, map[string]string{"module": `
terraform {
  required_providers {
    local = { source = "registry.terraform.io/hashicorp/local" }
  }
}
resource "local_file" "vm" {
  filename = "${var.world}/vm"
  content  = "on"
}`})
	s := c.Record()
	c.Up(s)
	if err := os.Remove(c.world + "/vm"); err != nil {
		t.Fatal(err)
	}
	c.Until(func() error {
		if l := c.Find(s); l.Presence != model.Off {
			return fmt.Errorf("it is listed as %+v", l)
		}
		return nil
	})
	c.awaitWarning("web-1: local_file.vm was deleted outside ebb")
	if c.has("vm") {
		t.Error("a check made the resource again")
	}
}

// The module's own files of variables must lose to the properties.
func TestRealEveryCommandGetsTheVariables(t *testing.T) {
	version := func(size string) map[string]string {
		return map[string]string{"module": `
variable "ebb_running" {}
variable "ebb_number" { type = string }
variable "zones" { type = set(string) }
variable "passphrase" {}
variable "token" { ephemeral = true }
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = var.passphrase
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
    plan { method = method.aes_gcm.method }
  }
}
resource "terraform_data" "vm" { input = "` + size + `-${var.ebb_running}" }
output "address" { value = terraform_data.vm.id }
output "zone" { value = "${terraform_data.vm.output}-${one(var.zones)}" }`}
	}
	c := newCloud(t, `, "import": {"web-1": {"terraform_data.vm": "old"}}`, map[string]string{"module": folder("vm", "")})
	c.Spec.Properties = json.RawMessage(`{"world": "", "zones": ["a"], "passphrase": "a phrase that is long enough", "token": "t"}`)
	testbed.Write(t, c.Spec.Dir+"/module/zones.auto.tfvars", `zones = ["wrong"]`)
	revise(t, c.Spec, "{}", version("small"))
	named := func() *model.Subject {
		s := c.Record()
		s.Name = "web-1"
		return s
	}
	withdrawn := named() // its import is let go by "state rm"
	c.Must(c.Create, withdrawn)
	c.Down(withdrawn)

	s := named()
	c.Up(s)
	c.Must(c.Provider.Stop, s)
	c.elsewhere(t)
	s.Revision = "22222222"
	revise(t, c.Spec, "{}", version("large"))
	c.Must(c.Provider.Start, s)
	c.Await(s, model.Running)
	if placed, err := c.Provider.Create(t.Context(), s); err != nil || placed.Address != "old" || placed.Zone != "large-true-a" {
		t.Errorf("after its restart the machine is %+v: %v", placed, err)
	}
	c.Down(s)
}
