//go:build real

package providers

import (
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestEtcdOnDocker(t *testing.T) {
	isolated(t, func(t *testing.T) {
		docker, u, data := testbed.Docker(t), ebbtest.New(t), &ledger{t: t}
		u.Env = []string{"DOCKER_HOST=" + docker.Host}
		u.Write("ebb.yaml", example(t, "docker/ebb.yaml"))
		volumes := func() string { return docker.Run(t, "volume", "ls", "-q", "--filter", "label=ebb.volume") }
		inspect := func(format string) []string {
			lines := strings.Fields(docker.Run(t, append([]string{"inspect", "--format", format}, strings.Fields(docker.Run(t, "ps", "-q"))...)...))
			return slices.Sorted(slices.Values(lines))
		}
		check := func(members, kept int) {
			t.Helper()
			want(t, "containers", count(docker.Run(t, "ps", "-aq")), members)
			want(t, "volumes", count(volumes()), kept)
			data.check(clientEndpoints(u, "kv"), members)
		}

		vars := []string{"--var", "readyFor=0s", "--var", "settleFor=0s", "--yes"}
		u.Run(append([]string{"apply"}, vars...)...)
		check(3, 3)
		u.Run("scale", "kv", "5")
		check(5, 5)
		u.Run("scale", "kv", "3", "--yes")
		check(3, 5)

		names, pids, kept := inspect("{{.Name}}"), inspect("{{.State.Pid}}"), volumes()
		u.Run("restart", "kv", "--yes")
		check(3, 5)
		if now := inspect("{{.State.Pid}}"); !slices.Equal(inspect("{{.Name}}"), names) || volumes() != kept || slices.ContainsFunc(now, func(pid string) bool { return slices.Contains(pids, pid) }) {
			t.Fatalf("the restart was not in place: %v with %v, then %v with %v", names, pids, inspect("{{.Name}}"), now)
		}
		// With all three down at once, only the volumes can have kept the data.
		u.Run("stop", "kv", "--yes")
		docker.Run(t, "container", "prune", "-f")
		u.Run("start", "kv")
		check(3, 5)

		// With no controller, Docker starts a killed member again. In a pause it does not.
		u.Run("shutdown")
		pids = inspect("{{.State.Pid}}")
		testbed.Run(t, "kill", "-9", pids[0])
		u.Await("Docker to start it again", func() bool {
			now := inspect("{{.State.Pid}}")
			return len(now) == 3 && !slices.Contains(now, pids[0]) && !slices.Contains(now, "0")
		})
		u.Run("wait", "kv")
		check(3, 5)
		u.Run("pause", "kv")
		want(t, "the policies in a pause", strings.Join(inspect("{{.HostConfig.RestartPolicy.Name}}"), " "), "no no no")
		u.Run("resume", "kv")

		u.Run("release", "kv", "--yes")
		u.Run(append([]string{"adopt"}, vars...)...)
		check(3, 5)
		u.Expect(0, "etcdserver", "logs", u.Group("kv").Instances[0].Name)
		u.Run("destroy", "docker", "--destroy-data", "--yes")
		want(t, "containers", docker.Run(t, "ps", "-aq"), "")
		// The two that were retained before the release are not the adopted group's to destroy.
		want(t, "volumes", count(docker.Run(t, "volume", "ls", "-q")), 2)
		want(t, "volumes that ebb still lists", len(u.Volumes()), 2)
	})
}

func TestDockersErrorsReachTheUser(t *testing.T) {
	isolated(t, func(t *testing.T) {
		docker, u := testbed.Docker(t), ebbtest.New(t)
		u.Write("ebb.yaml", `version: 1
stack: s
vars: {image: `+testbed.Busybox+`, host: `+docker.Host+`}
groups:
  web:
    size: 2
    provider: {type: docker, host: "${var.host}", listLag: 0s}
    units: {main: {image: "${var.image}", command: [sleep, 1000]}}
    update: {readyFor: 0s}
`)
		u.Run("apply")
		before := docker.Run(t, "ps", "-q")
		u.Run("apply", "--var", "image=127.0.0.1:9/absent:1", "--yes", "--detach")
		awaitWhy(u, "web", "cannot pull 127.0.0.1:9/absent:1", "connection refused")
		u.Run("apply", "--yes", "--resume")
		want(t, "containers", docker.Run(t, "ps", "-q"), before)
	})
}

// awaitWhy waits until `ebb why` has all the words.
func awaitWhy(u *ebbtest.User, target string, words ...string) {
	u.T.Helper()
	u.Await("why to say "+strings.Join(words, " and "), func() bool {
		said := u.Run("why", target)
		return !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(said, w) })
	})
}
