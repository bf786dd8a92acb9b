// Package swarmtest lets real Docker daemons form a swarm on one machine, inside testbed.Isolate.
package swarmtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/swarm"
	"example.com/ebb/internal/testkit/testbed"
)

// Bed is what the daemons of one test share.
type Bed struct {
	t *testing.T
	// Dir is on the isolated /run, so what a daemon mounts there needs no clearing up.
	Dir string
	// Command starts a daemon that leaves the machine's network and files alone.
	Command []string
}

// New puts Docker's programs on the test's PATH.
func New(t *testing.T) *Bed {
	t.Helper()
	dir := testbed.Scratch(t)
	// As on a machine with systemd. Under a private mount a daemon mounts its data folder onto
	// itself, and leaves it so if its shutdown runs late.
	testbed.Run(t, "mount", "--bind", "--make-shared", dir, dir)
	for _, tool := range []string{"docker", "dockerd", "containerd", "runc", "docker-init"} {
		t.Setenv("PATH", filepath.Dir(testbed.Tool(t, tool))+":"+os.Getenv("PATH"))
	}
	t.Setenv("DOCKER_CONFIG", dir+"/client")
	config := testbed.Write(t, dir+"/daemon.json", `{"deprecated-key-path": "`+dir+`/key.json"}`)
	return &Bed{t: t, Dir: dir, Command: []string{"dockerd", "--config-file=" + config, "--iptables=false", "--bridge=none"}}
}

// CLI returns a call of the docker CLI on the daemon of the instance with this ID.
func CLI(id string, args ...string) *exec.Cmd {
	return exec.Command("docker", append([]string{"--host=" + swarm.Socket(&model.InstanceInfo{ID: id})}, args...)...)
}

// Docker runs the CLI, which has to succeed, and returns what it printed.
func (b *Bed) Docker(id string, args ...string) string {
	b.t.Helper()
	return testbed.Run(b.t, CLI(id, args...).Args...)
}
