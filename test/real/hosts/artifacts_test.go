//go:build real && linux

package hosts

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
	"example.com/ebb/internal/testkit/testbed"
)

// release packs etcd as its makers do, in one folder, and returns the archive's digest.
func release(t *testing.T, folder, version string) string {
	t.Helper()
	top := filepath.Join(t.TempDir(), "etcd-"+version)
	testbed.Write(t, top+"/VERSION", version)
	testbed.Run(t, "cp", "-L", flavortest.Find(t, "etcd", "etcd"), top+"/from-artifact")
	archive := filepath.Join(folder, version+".tar.gz")
	testbed.Run(t, "tar", "-c", "-I", "gzip -1", "-f", archive, "-C", filepath.Dir(top), filepath.Base(top))
	data, err := os.ReadFile(archive)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// sources returns the files that a host has been sent, each once however many instances link to it.
func sources(h *testbed.SSHHost) (files []os.FileInfo) {
	paths, _ := filepath.Glob(h.Path("/var/lib/ebb/*/instances/*/artifacts/*/.source"))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !slices.ContainsFunc(files, func(known os.FileInfo) bool { return os.SameFile(known, info) }) {
			files = append(files, info)
		}
	}
	return files
}

func TestEtcdRunsFromAnArtifactOnBareHosts(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u, folder := newNetwork(t), ebbtest.New(t), t.TempDir()
		hosts := []*testbed.SSHHost{network.SystemdHost(t), network.SystemdHost(t), network.SystemdHost(t)}
		one, two := release(t, folder, "one"), release(t, folder, "two")
		var downloads atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			downloads.Add(1)
			http.FileServer(http.Dir(folder)).ServeHTTP(w, r)
		}))
		defer server.Close()
		describe := func(version, digest, flag string) {
			artifacts := fmt.Sprintf(`{etcd: {amd64: {url: "%s/%s.tar.gz", sha256: "%s"}, arm64: {url: "%[1]s/%s.tar.gz", sha256: "%[3]s"}, unpack: true, strip: 1}}`, server.URL, version, digest)
			fleet(u, "{user: admin, sudo: true}", fmt.Sprintf(`kv:
    size: 3
    hosts: machines
    provider: systemd
    flavor: etcd
    artifacts: %s
    units: {etcd: {command: ["{{.Artifacts.etcd}}/from-artifact"%s], user: guest}}
    update: {strategy: restart, readyFor: 0s}
    deadline: 15s
  reader:
    size: 3
    hosts: machines
    provider: process
    artifacts: %[1]s
    units: {main: {command: [sleep, "1000"]}}
    health: {command: [test, -s, "{{.Artifacts.etcd}}/VERSION"], where: host}
    update: {readyFor: 0s}`, artifacts, flag), hosts[0].Address, hosts[1].Address, hosts[2].Address)
		}
		servers := func() string {
			var pids []int
			for _, h := range hosts {
				for pid, args := range h.Processes() {
					if args != "" && filepath.Base(strings.Fields(args)[0]) == "from-artifact" {
						pids = append(pids, pid)
					}
				}
			}
			return fmt.Sprint(len(pids), pids)
		}

		describe("one", one, "")
		u.Expect(0, "0 problems", "check")
		u.Run("plan")
		want(t, "downloads for a plan", downloads.Load(), 0)
		u.Run("apply")
		want(t, "downloads", downloads.Load(), 1)
		for _, h := range hosts {
			want(t, "copies on "+h.Name, len(sources(h)), 1)
		}
		writer, before := writeTo(u, load.Endpoints(u.Group("kv"))), servers()
		want(t, "servers", before[:1], "3")

		describe("two", strings.Repeat("0a", 32), "")
		u.Expect(3, "its sha256 is "+two, "apply", "--yes")
		describe("absent", two, "")
		u.Expect(1, "404 Not Found; nothing was changed", "apply", "--yes")

		describe("two", two, "")
		for _, h := range hosts {
			replaceProgram(t, h, "uname", `case $1 in -m) echo riscv64 ;; *) exec /run/real-uname "$@" ;; esac`)
		}
		u.Expect(1, "it is riscv64, and artifact etcd has no file for that", "check")
		u.Expect(4, "cannot get its artifacts: artifact etcd has no file for", "apply", "--yes")
		want(t, "servers after three failures", servers(), before)
		for _, h := range hosts {
			h.Run(t, "sh", "-c", `umount "$(command -v uname)"`)
		}
		u.Run("rollback", "fleet", "--yes")

		// The way back needs neither the server nor the controller's copy.
		describe("two", two, ", --no-such-flag")
		u.Expect(4, "halted", "update", "kv", "--yes")
		server.Close()
		if err := os.Remove(filepath.Join(u.Home, "artifacts", one)); err != nil {
			t.Fatal(err)
		}
		u.Run("rollback", "kv", "--yes")

		describe("two", two, "")
		u.Run("apply", "--yes")
		u.Run("restart", "kv", "--yes")
		for _, h := range hosts {
			versions, _ := filepath.Glob(h.Path("/var/lib/ebb/systemd/instances/*/artifacts/*/etcd/VERSION"))
			if len(versions) != 1 || testbed.Run(t, "cat", versions[0]) != "two" {
				t.Errorf("%s has %v", h.Name, versions)
			}
		}
		if _, err := writer.Finish(); err != nil {
			t.Fatal(err)
		}
		u.Run("destroy", "fleet", "--destroy-data", "--yes")
		awaitClean(t, hosts...)
	})
}
