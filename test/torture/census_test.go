//go:build real && linux

package torture

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/ebb/internal/api"
)

// census counts the servers that run, by the kernel's word. The sequence has process IDs of its own,
// among which are those of its hosts.
type census struct {
	setup
	mu     sync.Mutex
	fewest int
}

const censusPace = 15 * time.Millisecond

func startCensus(r *rig) *census {
	c := &census{setup: r.setup}
	c.reset()
	go func() {
		for tick := time.Tick(censusPace); r.Context().Err() == nil; <-tick {
			n := len(c.running())
			c.mu.Lock()
			if n < c.fewest {
				// A listing is not one instant, and may miss both a server that ends and one that begins.
				c.fewest = min(c.fewest, max(n, len(c.running())))
			}
			c.mu.Unlock()
		}
	}()
	return c
}

// reset returns the fewest since it was last called.
func (c *census) reset() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	fewest := c.fewest
	c.fewest = len(c.running())
	return fewest
}

func processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// running returns the processes of the servers that ebb has started. PostgreSQL's is its Patroni.
func (s setup) running() []int {
	return slices.DeleteFunc(processes(), func(pid int) bool {
		line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // it may have just ended
		args := strings.Fields(strings.ReplaceAll(string(line), "\x00", " "))
		switch {
		case len(args) == 0 || strings.HasPrefix(args[0], "by-hand"):
			return true
		case s.server == "postgres":
			return len(args) < 2 || args[1] != "/usr/bin/patroni"
		case s.server == "opensearch":
			return !slices.Contains(args, "org.opensearch.bootstrap.OpenSearch")
		case s.server == "nats":
			return args[0] != "nats-server" || len(args) != 3
		}
		return !slices.Contains([]string{"etcd", "valkey-server", "redis-server"}, filepath.Base(args[0])) && (len(args) != 2 || args[1] != "etcd")
	})
}

// find returns the process of a member's server, or 0. Valkey shows its port in its title, and the others
// have their names among their variables.
func (c *census) find(in api.Instance) int {
	for _, pid := range c.running() {
		dir := "/proc/" + strconv.Itoa(pid)
		title, _ := os.ReadFile(dir + "/cmdline")
		env, _ := os.ReadFile(dir + "/environ")
		if strings.Contains(string(title), endpoint(in)+" ") || strings.Contains(string(env), "\x00ETCD_NAME="+in.Name+"\x00") ||
			c.isStore() && strings.Contains("\x00"+string(env), "\x00EBB_INSTANCE="+in.Name+"\x00") {
			return pid
		}
	}
	return 0
}
