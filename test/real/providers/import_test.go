//go:build real

package providers

import (
	"fmt"
	"strings"
	"testing"

	"example.com/ebb/internal/provider/infrakit/plugintest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestAnImportedInagoGroupUpdates(t *testing.T) {
	isolated(t, func(t *testing.T) {
		testbed.UserManager(t)
		u := ebbtest.New(t)
		release := func(version string) {
			for _, name := range []string{"foo", "bar"} {
				u.Write("mygroup/mygroup-"+name+"@.service", fmt.Sprintf(`[Unit]
Description=%[1]s

[Service]
ExecStartPre=/bin/sh -c "echo +%[1]s >> %[2]s/log"
ExecStart=/bin/sleep 1000
ExecStopPost=/bin/sh -c "echo -%[1]s >> %[2]s/log"

[X-Fleet]
Conflicts=%%p@*
`, version, u.Dir))
			}
		}
		services := func() string {
			return testbed.Run(t, "systemctl", "--user", "list-units", "--all", "--plain", "--no-legend", "mygroup-*")
		}
		release("v1")
		imported := u.Expect(0, "Note: mygroup-foo@.service: Conflicts=%p@* has no effect", "import", "mygroup")
		// The test is root, whose default is the machine's own systemd.
		u.Write("ebb.yaml", strings.Replace(imported.Stdout, "provider: systemd", "provider: {type: systemd, manager: user}", 1))
		u.Run("apply")
		want(t, "services of v1", strings.Count(services(), "running v1"), 2)

		release("v2")
		u.Run("update", "mygroup", "--max-growth=1", "--min-alive=1", "--ready-secs=1", "--yes")
		want(t, "starts and stops", strings.Join(strings.Fields(u.Read("log")), " "), "+v1 +v1 +v2 +v2 -v1 -v1")
		slice := u.Group("mygroup").Instances[0].ID
		want(t, "services", strings.Join(strings.Fields(services()), " "),
			fmt.Sprintf("mygroup-bar@%[1]s.service loaded active running v2 mygroup-foo@%[1]s.service loaded active running v2", slice))
	})
}

// The plugins are a stand-in.
func TestAnImportedInfraKitGroupIsAdoptedAndRolled(t *testing.T) {
	t.Parallel()
	plugins, u := plugintest.Start(t), ebbtest.New(t)
	u.Env = []string{"INFRAKIT_PLUGINS_DIR=" + plugins.Dir}
	plugins.With(func(s *plugintest.State) {
		for id, group := range map[string]string{"cow": "herd", "cat": "pets"} {
			s.Machines = append(s.Machines, plugintest.Machine{ID: id, Tags: map[string]string{"infrakit.group": group}})
		}
	})
	u.Write("herd.json", `{"ID": "herd", "Properties": {"Allocation": {"Size": 1}, "Updating": {"Duration": "0s"},
		"Instance": {"Plugin": "cloud/vm", "Properties": {"Image": "old"}}, "Flavor": {"Plugin": "role"}}}`)
	u.Write("ebb.yaml", strings.Replace(u.Run("import", "herd.json"), "type: infrakit", "type: infrakit\n      listLag: 0s", 1))
	u.Expect(3, "ebb adopt", "apply")
	u.Run("adopt", "--yes")
	want(t, "changes by the adoption", len(plugins.Changes()), 0)

	plugins.With(func(s *plugintest.State) { s.Fail["Instance.Provision"] = "AuthFailure: the key has expired" })
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), "Image: old", "Image: new", 1))
	rolled := u.Start("apply", "--yes")
	awaitWhy(u, "herd/herd", "AuthFailure: the key has expired")
	plugins.With(func(s *plugintest.State) { clear(s.Fail) })
	want(t, "the update's exit code", rolled().Code, 0)
	u.Run("destroy", "herd/herd", "--yes")
	want(t, "changes", strings.Join(plugins.Changes(), ", "), "provision vm-1, drain cow, rolling_update cow, drain vm-1, terminate vm-1")
}
