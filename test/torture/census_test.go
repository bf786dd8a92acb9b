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
	mu     sync.Mutex
	fewest int
}

const censusPace = 15 * time.Millisecond

func startCensus(r *rig) *census {
	c := &census{}
	c.reset()
	go func() {
		for tick := time.Tick(censusPace); r.Context().Err() == nil; <-tick {
			n := len(servers())
			c.mu.Lock()
			if n < c.fewest {
				// A listing is not one instant, and may miss both a server that ends and one that begins.
				c.fewest = min(c.fewest, max(n, len(servers())))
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
	c.fewest = len(servers())
	return fewest
}

// servers returns the processes of the servers that ebb has started.
func servers() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		line, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline") // it may have just ended
		args := strings.Fields(strings.ReplaceAll(string(line), "\x00", " "))
		if len(args) == 0 || strings.HasPrefix(args[0], "by-hand") {
			continue
		}
		if slices.Contains([]string{"etcd", "valkey-server", "redis-server"}, filepath.Base(args[0])) || len(args) == 2 && args[1] == "etcd" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// find returns the process of a member's server, or 0. Valkey shows its port in its title, and etcd
// has its name among its variables.
func (c *census) find(in api.Instance) int {
	for _, pid := range servers() {
		dir := "/proc/" + strconv.Itoa(pid)
		title, _ := os.ReadFile(dir + "/cmdline")
		env, _ := os.ReadFile(dir + "/environ")
		if strings.Contains(string(title), endpoint(in)+" ") || strings.Contains(string(env), "\x00ETCD_NAME="+in.Name+"\x00") {
			return pid
		}
	}
	return 0
}
