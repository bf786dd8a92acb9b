package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Busybox is the image that every test daemon and node has.
const Busybox = "ebb.test/busybox:1"

// Engine is a Docker daemon of a test's own.
type Engine struct {
	// Host is its address, as DOCKER_HOST takes it.
	Host string
	cli  string
}

// Docker starts a daemon without a default network. It needs Isolate.
func Docker(t *testing.T) *Engine {
	t.Helper()
	dir := scratch(t)
	usePath(t, "containerd", "runc", "docker-init", "docker-proxy")
	Setenv(t, "DOCKER_CONFIG", dir+"/client")
	e := &Engine{Host: "unix://" + dir + "/docker.sock", cli: Tool(t, "docker")}
	config := Write(t, dir+"/daemon.json", `{"deprecated-key-path": "`+dir+`/key.json"}`)
	Daemon(t, Tool(t, "dockerd"), "--config-file", config, "--data-root", dir+"/data", "--exec-root", dir+"/exec",
		"--pidfile", dir+"/pid", "--host", e.Host, "--iptables=false", "--bridge=none", "--shutdown-timeout=1")
	Until(t, func() error { return e.Command("version").Run() })
	e.Run(t, "import", busyboxRoot(t), Busybox)
	return e
}

// Command returns a call of the docker CLI on this daemon.
func (e *Engine) Command(args ...string) *exec.Cmd {
	return exec.Command(e.cli, append([]string{"--host", e.Host}, args...)...)
}

// Run runs the docker CLI, which has to succeed, and returns what it printed.
func (e *Engine) Run(t *testing.T, args ...string) string {
	t.Helper()
	return Run(t, e.Command(args...).Args...)
}

// usePath lets daemons find the programs that they start.
func usePath(t *testing.T, tools ...string) {
	t.Helper()
	var dirs []string
	for _, tool := range tools {
		dirs = append(dirs, filepath.Dir(Tool(t, tool)))
	}
	Setenv(t, "PATH", strings.Join(append(dirs, os.Getenv("PATH")), ":"))
}
