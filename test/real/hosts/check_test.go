//go:build real && linux

package hosts

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// fleet writes a spec whose inventory has these addresses.
func fleet(u *ebbtest.User, ssh, guests string, addresses ...string) {
	u.Write("ebb.yaml", fmt.Sprintf(`version: 1
stack: fleet
groups:
  machines:
    size: %d
    provider: {type: inventory, machines: [{address: %s}]}
    ssh: %s
  %s
`, len(addresses), strings.Join(addresses, "}, {address: "), ssh, guests))
}

// findings returns each machine's findings as "LEVEL CHECK: TEXT", by address. The test hosts keep
// /var/lib in memory, which is a warning on each, and left out.
func findings(u *ebbtest.User, code int) map[string][]string {
	u.T.Helper()
	var check api.Check
	if err := json.Unmarshal([]byte(u.Expect(code, "", "check", "-o", "json").Stdout), &check); err != nil {
		u.T.Fatal(err)
	}
	found := map[string][]string{}
	for _, m := range check.Machines {
		found[m.Address] = nil
		for _, f := range m.Findings {
			if len(f.Remedies) == 0 || f.Remedies[0].Label == "" {
				u.T.Errorf("%q has no fix", f.Text)
			}
			level := map[bool]string{false: "problem", true: "warning"}[f.Warning]
			if !strings.Contains(f.Text, "is in memory") {
				found[m.Address] = append(found[m.Address], level+" "+f.Check+": "+f.Text)
			}
		}
	}
	return found
}

// wantFindings demands one finding that begins with each text, and no other.
func wantFindings(t *testing.T, found map[string][]string, address string, beginnings ...string) {
	t.Helper()
	got, checked := found[address]
	missing := slices.ContainsFunc(beginnings, func(beginning string) bool {
		return !slices.ContainsFunc(got, func(text string) bool { return strings.HasPrefix(text, beginning) })
	})
	if !checked || missing || len(got) != len(beginnings) {
		t.Errorf("%s (checked: %v) has:\n%s\nwant:\n%s", address, checked, strings.Join(got, "\n"), strings.Join(beginnings, "\n"))
	}
}

// replaceProgram puts a script in place of a program, on one host alone.
func replaceProgram(t *testing.T, h *testbed.SSHHost, name, script string) {
	t.Helper()
	h.Run(t, "sh", "-c", `p=$(command -v "$1") && cp "$p" "/run/real-$1" && printf '#!/bin/sh\n%s\n' "$2" >"/run/fake-$1" && chmod 755 "/run/fake-$1" && mount --bind "/run/fake-$1" "$p"`, "sh", name, script)
}

func TestCheckPassesGoodHostsAndChangesNothing(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u := newNetwork(t), ebbtest.New(t)
		a, b := network.SystemdHost(t), network.SystemdHost(t)
		fleet(u, "{user: admin, sudo: true}", "kv: {size: 1, hosts: machines, provider: systemd, flavor: etcd, ports: {client: 2379, peer: 2380}}", a.Address, b.Address)
		u.Expect(0, "/var/lib/ebb is in memory (tmpfs), so a reboot erases its volumes", "check")
		awaitClean(t, a, b)

		// No key was pinned, or the apply would refuse this host.
		a.ChangeKey(t)
		u.Run("apply")
		found := findings(u, 0)
		wantFindings(t, found, a.Address)
		wantFindings(t, found, b.Address)

		a.ChangeKey(t)
		wantFindings(t, findings(u, 1), a.Address, "problem login: its host key has changed")
	})
}

func TestCheckNamesWhatEachHostLacks(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u, ip := newNetwork(t), ebbtest.New(t), testbed.Tool(t, "ip")
		good, noSudo, foreign, cramped := network.Host(t), network.Host(t), network.Host(t), network.Host(t)
		noSudo.Run(t, "sh", "-c", "echo 'Defaults !fqdn' >/run/sudoers")
		replaceProgram(t, foreign, "uname", `case $1 in -sm) echo Linux riscv64 ;; *) exec /run/real-uname "$@" ;; esac`)
		replaceProgram(t, foreign, "date", `exec /run/real-date -d '+1 minute' "$@"`)
		cramped.Run(t, "mount", "-t", "tmpfs", "-o", "size=100m,noexec", "tmpfs", "/var/lib")
		cramped.Run(t, "sh", "-c", `mount --bind /dev/null "$(command -v flock)"`)
		cramped.Run(t, ip, "route", "add", "unreachable", good.Address)
		const absent = "10.77.0.99"
		fleet(u, "{user: admin, sudo: true}", `kv: {size: 3, hosts: machines, provider: process, flavor: etcd, ports: {client: 22, peer: 2380}}
  web: {size: 1, hosts: machines, provider: process, units: {web: {command: [no-such-server]}}}`, good.Address, noSudo.Address, foreign.Address, cramped.Address, absent)

		found := findings(u, 1)
		port, program := "problem ports: something listens on 22, which is the port client of kv", "problem program: there is no no-such-server in its PATH"
		wantFindings(t, found, absent, "problem login: ")
		wantFindings(t, found, noSudo.Address, "problem sudo: ")
		wantFindings(t, found, foreign.Address, port, program, "problem architecture: it is Linux riscv64", "warning clock: its clock is ")
		wantFindings(t, found, good.Address, port, program,
			"problem network: it cannot reach port 22 of kv on "+cramped.Address, "problem network: it cannot reach port 2380 of kv on "+cramped.Address)
		wantFindings(t, found, cramped.Address, port, program, "problem tools: its PATH lacks flock", "problem disk: /var/lib/ebb has only 100 MiB free",
			"problem disk: /var/lib/ebb is mounted with noexec",
			"problem network: it cannot reach port 22 of kv on "+good.Address+": No route to host", "problem network: it cannot reach port 2380 of kv on "+good.Address)
		u.Expect(1, "Checked 5 machines: 16 problems, 4 warnings.", "check")
	})
}

func TestCheckKnowsWhatSystemdNeeds(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u := newNetwork(t), ebbtest.New(t)
		h, plain := network.SystemdHost(t), network.Host(t)
		const sleeper = "app: {size: 1, hosts: machines, provider: %s, units: {app: {command: [sleep, '600']%s}}}"

		fleet(u, "{user: admin}", fmt.Sprintf(sleeper, "systemd", ""), h.Address)
		wantFindings(t, findings(u, 1), h.Address, "problem lingering: user admin does not linger")
		testbed.Write(t, h.Path("/var/lib/systemd/linger/admin"), "")
		h.Run(t, "chmod", "-R", "a+rX", "/var/lib/systemd")
		wantFindings(t, findings(u, 0), h.Address)

		fleet(u, "{user: admin, dir: /var/lib/ebb}", fmt.Sprintf(sleeper, "{type: systemd, manager: system}", ""), h.Address)
		if found := findings(u, 1)[h.Address]; !slices.Contains(found, "problem manager: the system's manager needs root, and the login is admin") ||
			!slices.Contains(found, "problem folder: user admin cannot write to /var/lib, and ebb keeps instances in /var/lib/ebb") {
			t.Errorf("got %q", found)
		}

		testbed.Write(t, h.Path("/run/systemd/system.conf.d/files.conf"), "[Manager]\nDefaultLimitNOFILE=2048\n")
		h.Run(t, "systemctl", "daemon-reload")
		fleet(u, "{user: admin, sudo: true}", fmt.Sprintf(sleeper, "systemd", ", user: nobody-here"), h.Address, plain.Address)
		found := findings(u, 1)
		wantFindings(t, found, h.Address, "problem user: it has no user nobody-here", "warning files: a unit may have only 2048 files open")
		wantFindings(t, found, plain.Address, "problem user: it has no user nobody-here", "problem manager: the system manager does not answer")
	})
}
