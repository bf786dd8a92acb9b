package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/testkit/ebbtest"
)

// runner is a tool that keeps processes. Each method returns when the tool says that it is done.
type runner interface {
	// set asks for n processes of a version, which are replaced one by one.
	set(n, version int, command []string)
	stop()
}

type ebbRunner struct{ *ebbtest.User }

func (r ebbRunner) set(n, version int, command []string) {
	spec := fmt.Sprintf("version: 1\nstack: b\ngroups:\n  p:\n    size: %d\n    provider: process\n    update: {readyFor: 0s}\n"+
		"    units: {p: {command: %s, env: {V: '%d'}}}\n", n, list(command), version)
	if err := os.WriteFile(filepath.Join(r.Dir, "ebb.yaml"), []byte(spec), 0o644); err != nil {
		r.T.Fatal(err)
	}
	r.Run("apply", "--yes")
}

func (r ebbRunner) stop() { r.Run("destroy", "b", "--yes") }

func list(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strconv.Quote(word)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// nomadRunner is a Nomad agent with raw_exec, in a network namespace of its own.
type nomadRunner struct {
	*ebbtest.User
	binary string
	pid    int
}

func startNomad(b *testing.B) *nomadRunner {
	r := &nomadRunner{User: ebbtest.New(b), binary: peer(b, "nomad")}
	if r.binary == "" || os.Geteuid() != 0 {
		return nil
	}
	r.Write("agent.hcl", `data_dir = "`+r.Dir+`/data"
bind_addr = "127.0.0.1"
advertise {
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}
disable_update_check = true
consul {
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}
server {
  enabled = true
  bootstrap_expect = 1
}
client {
  enabled = true
  servers = ["127.0.0.1"]
  network_interface = "lo"
  cpu_total_compute = 100000
  gc_max_allocs = 1000
  gc_disk_usage_threshold = 99
  options = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault", "driver.allowlist" = "raw_exec" }
}
plugin "raw_exec" {
  config { enabled = true }
}
`)
	r.pid = daemon(r.User, "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", `ip link set lo up && exec "$0" agent -config agent.hcl`, r.binary)
	until(b, "Nomad", 200*time.Millisecond, func() bool {
		out, _ := r.nomad("node", "status")
		return strings.Contains(out, "ready")
	})
	return r
}

func (r *nomadRunner) nomad(args ...string) (string, error) {
	cmd := exec.Command("nsenter", slices.Concat([]string{"--net=/proc/" + strconv.Itoa(r.pid) + "/ns/net", r.binary}, args)...)
	cmd.Dir = r.Dir
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (r *nomadRunner) must(args ...string) {
	if out, err := r.nomad(args...); err != nil {
		r.T.Fatalf("nomad %v: %v\n%s", args, err, out)
	}
}

func (r *nomadRunner) set(n, version int, command []string) {
	r.Write("job.hcl", fmt.Sprintf(`job "p" {
  group "p" {
    count = %d
    update {
      max_parallel = 1
      health_check = "task_states"
      min_healthy_time = "0s"
    }
    restart {
      attempts = 1000
      delay = "0s"
    }
    ephemeral_disk { size = 10 }
    task "p" {
      driver = "raw_exec"
      env { V = "%d" }
      config {
        command = %q
        args = %s
      }
      logs {
        max_files = 1
        max_file_size = 1
      }
      resources {
        cpu = 10
        memory = 10
      }
    }
  }
}
`, n, version, command[0], list(command[1:])))
	r.must("job", "run", "-detach", "job.hcl")
}

func (r *nomadRunner) stop() { r.must("job", "stop", "-detach", "-purge", "p") }

// workload returns the benchmark's own processes under a root that have a version, or any for 0.
// The rest that run there are the tool's.
func workload(root string, version int) (own, tools []int) {
	for _, pid := range proc.Within(root) {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		if string(name) != "sleep\n" {
			tools = append(tools, pid)
		} else if env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); version == 0 || slices.Contains(strings.Split(string(env), "\x00"), fmt.Sprint("V=", version)) {
			own = append(own, pid)
		}
	}
	return own, tools
}

// BenchmarkProcesses ends each measurement when both the tool's command and the system say so.
func BenchmarkProcesses(b *testing.B) {
	s, u := measure(b), running(b)
	nomad := startNomad(b)
	for b.Loop() {
		exercise(s, "ebb", ebbRunner{u}, u)
		if nomad != nil {
			exercise(s, "nomad", nomad, nomad.User)
		}
	}
	for _, work := range []string{"start100", "stop100", "roll10", "revive"} {
		s.ratio(work+"-times-faster", "nomad-"+work+"-s", "ebb-"+work+"-s")
	}
}

func exercise(s *samples, tool string, r runner, u *ebbtest.User) {
	sleep := []string{"/bin/sleep", "1000"}
	await := func(n, version int) {
		until(s.b, tool+"'s processes", 20*time.Millisecond, func() bool {
			own, _ := workload(u.Root, version)
			all, _ := workload(u.Root, 0)
			return len(own) == n && len(all) == n
		})
	}
	s.time(tool+"-start100", func() { r.set(100, 1, sleep); await(100, 1) })
	_, own := workload(u.Root, 0)
	var memory float64
	for _, pid := range own {
		memory += megabytes(pid, "VmRSS")
	}
	s.add(tool+"-MB", memory)
	time.Sleep(time.Second) // so that neither tool is still busy with the start
	s.time(tool+"-stop100", func() { r.stop(); await(0, 0) })

	r.set(10, 2, sleep)
	await(10, 2)
	time.Sleep(2 * time.Second)
	s.time(tool+"-roll10", func() { r.set(10, 3, sleep); await(10, 3) })
	r.stop()
	await(0, 0)

	// This one says through a pipe when it has started, so no polling is measured.
	pipe := filepath.Join(u.Root, "started")
	_ = syscall.Mkfifo(pipe, 0o600) // it is there after the first round
	started, err := os.OpenFile(pipe, os.O_RDWR, 0)
	if err != nil {
		s.b.Fatal(err)
	}
	defer started.Close()
	lines := bufio.NewScanner(started)
	r.set(1, 4, []string{"/bin/sh", "-c", "echo >" + pipe + "; exec sleep 1000"})
	lines.Scan()
	await(1, 4)
	time.Sleep(time.Second)
	candidates, _ := workload(u.Root, 4)
	s.time(tool+"-revive", func() { kill(s.b, candidates[0]); lines.Scan() })
	r.stop()
	await(0, 0)
}
