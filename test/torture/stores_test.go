//go:build real && linux

package torture

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"example.com/ebb/internal/testkit/clients"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// storeOf returns the program of the seeds that end in 7, 8 and 9.
func storeOf(seed uint64) string {
	return map[uint64]string{7: "nats", 8: "postgres", 9: "opensearch"}[seed%10]
}

func (s setup) isStore() bool { return !s.isEtcd() && !s.isValkey() }

// drawStore returns a setup on this machine, in which all data has a replica.
func drawStore(rng *rand.Rand, server string) (setup, edition) {
	s := setup{server: server, replicas: 1, saved: server == "postgres" && chance(rng, 0.35)}
	if s.generated = server == "postgres" || server == "nats" && chance(rng, 0.5); s.generated {
		s.auth, s.tls = true, true
	}
	return s, edition{size: 3, persistence: byDefault, unit: map[string]string{"nats": "nats", "postgres": "patroni", "opensearch": "opensearch"}[server]}
}

// editStore returns the next edition, and says what is new in it.
func editStore(rng *rand.Rand, e edition) (edition, string) {
	switch roll := rng.IntN(8); {
	case roll < 2:
		e.broken = true
		return e, "a revision that cannot start"
	case roll < 3:
		e.probe = e.version + 1
		return e, "a revision that moves the probe"
	case roll < 4:
		e.extraPort = !e.extraPort
		return e, "one port more or fewer"
	case roll < 6:
		e.strategy = map[string]string{"": "replace"}[e.strategy]
		return e, "the other strategy"
	}
	return e, "a new revision"
}

// storeFlavor returns the keys of the flavor, the group's deadline, and the other groups that it needs.
func (s setup) storeFlavor() (flavor, deadline, others string) {
	switch s.server {
	case "postgres":
		return "type: postgres, store: kv, failoverAfter: 20s", "50s", "  kv: {size: 1, provider: process, flavor: {type: etcd, history: 1h}}\n"
	case "opensearch": // it waits a minute before it copies the shards of a node that is gone
		return "type: opensearch, heap: 256m", "100s", ""
	}
	return "from: nats", "30s", ""
}

// store is a program that the package clients knows.
type store struct{ clients.Client }

func newStore(r *rig) store {
	testbed.Stores(r.T, r.server)
	if err := os.CopyFS(r.user.Dir+"/nats", os.DirFS("../../flavors/nats")); err != nil {
		r.Fatal(err)
	}
	testbed.Demote(r.T, r.user)
	testbed.Run(r.T, "chmod", "700", r.user.Home)
	login := func() ebbtest.Login { return *r.login.Load() }
	return store{map[string]clients.Client{
		"nats": &clients.NATS{Login: login, Replicated: true}, "postgres": &clients.Postgres{Login: login}, "opensearch": &clients.OpenSearch{},
	}[r.server]}
}

func (s store) write(ctx context.Context, endpoints []string, key, value string) error {
	return s.Write(ctx, endpoints, key, value)
}

func (s store) read(ctx context.Context, endpoints, _ []string) (map[string]string, error) {
	return s.Read(ctx, endpoints)
}

func (s store) members(ctx context.Context, endpoints []string) ([]string, error) {
	return s.Members(ctx, endpoints)
}

// workingIn returns the processes whose working folder is in dir, as those of PostgreSQL are.
func workingIn(dir string) (pids []int) {
	for _, pid := range processes() {
		if at, _ := os.Readlink(fmt.Sprint("/proc/", pid, "/cwd")); strings.HasPrefix(at, dir+"/") { // it may have just ended
			pids = append(pids, pid)
		}
	}
	return pids
}
