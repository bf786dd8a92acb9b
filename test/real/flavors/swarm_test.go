//go:build real && linux

package flavors_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ebb/internal/flavor/swarm/swarmtest"
	"example.com/ebb/internal/testkit/testbed"
)

// watchQuorum asks the swarm, through whichever daemon can answer, until stop is called. It fails
// the test if the reachable managers are ever no majority, or no daemon knows of a leader.
func watchQuorum(t *testing.T) (stop func() (looks int)) {
	ctx, cancel := context.WithCancel(t.Context())
	var looks int
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-tick {
			var answer, complaints string
			sockets, _ := filepath.Glob("/run/ebb-docker/*/docker.sock")
			for _, socket := range sockets {
				out, err := swarmtest.CLI(filepath.Base(filepath.Dir(socket)), "node", "ls", "--format={{.ManagerStatus}}").CombinedOutput()
				if err == nil {
					answer = string(out)
					break
				}
				complaints += string(out)
			}
			if up := strings.Count(answer, "Leader") + strings.Count(answer, "Reachable"); up <= strings.Count(answer, "Unreachable") {
				t.Errorf("there is no quorum: %q\n%s", answer, complaints)
			}
			looks++
		}
	})
	stop = func() int {
		cancel()
		wg.Wait()
		return looks
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestASwarmIsShrunkHasEveryManagerReplacedAndIsDestroyed(t *testing.T) {
	isolated(t, func(t *testing.T) {
		bed := swarmtest.New(t)
		t.Setenv("TMPDIR", bed.Dir)
		u := withExample(t, "swarm")
		u.Write("daemon.json", testbed.Run(t, "cat", bed.Dir+"/daemon.json"))
		u.Run("apply")
		readopt(u, "managers", loseState)
		docker := func(args ...string) string { return bed.Docker(u.Group("managers").Instances[0].ID, args...) }
		wantNodes := func(managers, workers int) {
			t.Helper()
			nodes := docker("node", "ls", "--format={{.Status}} {{.Availability}} {{if .ManagerStatus}}manager{{else}}worker{{end}}")
			if strings.Count(nodes, "Ready Active manager") != managers || strings.Count(nodes, "Ready Active worker") != workers || strings.Count(nodes, "\n")+1 != managers+workers {
				t.Fatalf("want %d managers and %d workers:\n%s", managers, workers, nodes)
			}
		}
		wantNodes(3, 2)
		swarm, founders := docker("info", "--format={{.Swarm.Cluster.ID}}"), docker("node", "ls", "--quiet", "--filter=role=manager")

		workers, image := u.Group("workers").Instances, testbed.BusyboxRoot(t)
		for _, in := range workers {
			bed.Docker(in.ID, "import", image, testbed.Busybox)
		}
		docker("service", "create", "--detach", "--name=web", "--replicas=2", "--constraint=node.role==worker", "--network=host",
			"--no-resolve-image", "--stop-grace-period=1s", testbed.Busybox, "sleep", "9999")
		containers := func(id string) int { return len(strings.Fields(bed.Docker(id, "ps", "--quiet"))) }
		u.Await("a task on each worker", func() bool { return containers(workers[0].ID) == 1 && containers(workers[1].ID) == 1 })

		stop := watchQuorum(t)
		u.Run("scale", "workers", "1", "--yes", "--detach")
		u.Await("the worker to leave", func() bool { return len(strings.Fields(docker("node", "ls", "--quiet"))) == 4 })
		if n := containers(workers[0].ID); n != 2 {
			t.Fatalf("the worker left with %d of 2 tasks moved", n)
		}
		u.Run("replace", "managers", "--yes")
		t.Logf("the swarm had its quorum at each of %d looks", stop())
		wantNodes(3, 1)
		for id := range strings.FieldsSeq(docker("node", "ls", "--quiet")) {
			if strings.Contains(founders, id) {
				t.Errorf("the manager %s was not replaced", id)
			}
		}
		if now := docker("info", "--format={{.Swarm.Cluster.ID}}"); now != swarm || containers(workers[0].ID) != 2 {
			t.Errorf("the swarm was %s, and is %s with %d tasks", swarm, now, containers(workers[0].ID))
		}

		out := u.Run("destroy", "swarm", "--yes", "--destroy-data")
		if before, _, _ := strings.Cut(out, "swarm/managers/"); !strings.Contains(before, workers[0].Name+" removed") {
			t.Errorf("a manager went before the workers had gone:\n%s", out)
		}
		programs, _ := filepath.Glob("/proc/[0-9]*/comm")
		for _, program := range programs {
			if name, _ := os.ReadFile(program); string(name) == "dockerd\n" || string(name) == "sleep\n" {
				t.Errorf("%s is still %s", program, name)
			}
		}
	})
}
