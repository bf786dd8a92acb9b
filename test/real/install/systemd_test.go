//go:build real && linux

package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/testbed"
)

// ownFolders lays a scratch layer over the folders that the package writes to, in the host's own
// mounts. Its /var/lib is empty already.
const ownFolders = `set -e
cp /etc/passwd /etc/group /etc/shadow /etc/machine-id /run/home/root/
for dir in usr etc; do
	mkdir -p /run/layer/$dir/upper /run/layer/$dir/work
	mount -t overlay -o lowerdir=/$dir,upperdir=/run/layer/$dir/upper,workdir=/run/layer/$dir/work overlay /$dir
done
cp /run/home/root/* /etc/
mkdir -p /var/lib/dpkg`

// underSystemd installs, upgrades and purges the package with dpkg, on a host whose process 1 is
// systemd. The instances must run on through all of it.
func underSystemd(t *testing.T, deb string) {
	host := testbed.NewSSHNetwork(t).SystemdHost(t)
	sh := func(script string) string {
		t.Helper()
		return host.Run(t, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-c", "set -e; "+script, "sh", deb)
	}
	controller := func() string { return sh("systemctl show -P MainPID ebb") }
	units := func() (pids []string) {
		for _, in := range members(t, sh("runuser -u ebb -- ebb status -o json")) {
			pids = append(pids, fmt.Sprint(in.Units[0].PID))
		}
		return pids
	}
	sh(ownFolders)
	// This systemd loads units from /run alone.
	sh(`dpkg -i "$1"; cp /usr/lib/systemd/system/ebb.service /run/systemd/system/; systemctl daemon-reload`)
	if state := sh("systemctl show -P ActiveState ebb"); state != "inactive" {
		t.Errorf("after installing, the unit is %s", state)
	}
	// With Type=notify, start returns only once the controller serves, so no command starts its own.
	sh(`systemctl start ebb; cd /var/lib/ebb; runuser -u ebb -- sh -c 'ebb init && ebb apply'`)
	before, seen := units(), []string{controller()}
	if owner := sh("cat /proc/" + before[0] + "/cgroup"); !strings.Contains(owner, "/ebb.service") {
		t.Fatalf("the unit's controller has not started the instances: %s", owner)
	}
	for _, event := range []string{"systemctl restart ebb", "kill -9 $(systemctl show -P MainPID ebb)", `dpkg -i "$1"`} {
		sh(event)
		testbed.Until(t, func() error {
			if state := sh("systemctl show -P ActiveState ebb"); slices.Contains(append(seen, "0"), controller()) || sh("systemctl show -P SubState ebb") != "running" {
				return fmt.Errorf("after %s, no new controller runs; the unit is %s", event, state)
			}
			return nil
		})
		seen = append(seen, controller())
		sh("runuser -u ebb -- ebb wait")
		if after := units(); !slices.Equal(before, after) {
			t.Fatalf("after %s, the instances are the processes %v, and were %v", event, after, before)
		}
	}
	sh("dpkg --purge ebb; test ! -e /usr/bin/ebb; test ! -e /etc/default/ebb; kill -0 " + strings.Join(before, " "))
	if pid, data := controller(), sh("find /var/lib/ebb -name '*.wal' -path '*/volumes/*'"); pid != "0" || len(strings.Fields(data)) != 3 {
		t.Errorf("after a purge, the controller is process %s, and the members' logs are %q", pid, data)
	}
}
