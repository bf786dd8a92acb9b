//go:build real && linux

package stores

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/clients"
	"example.com/ebb/internal/testkit/testbed"
)

func postgresCluster(t *testing.T) (*cluster, *clients.Postgres) {
	c := fromExample(t, "patroni", "demo/db", "sql")
	c.found(&clients.Postgres{Login: c.current})
	return c, &clients.Postgres{Login: c.current}
}

// ask returns one member's answer to a query.
func ask(c *cluster, p *clients.Postgres, endpoint, query string) (answer string) {
	c.T.Helper()
	db, err := p.Connect(c.T.Context(), endpoint)
	if err == nil {
		defer db.Close(c.T.Context())
		err = db.QueryRow(c.T.Context(), query).Scan(&answer)
	}
	if err != nil {
		c.T.Fatalf("%s: %s: %v", endpoint, query, err)
	}
	return answer
}

// timeline changes with each promotion.
func timeline(c *cluster, p *clients.Postgres) string {
	return ask(c, p, c.endpoint(c.leader()), "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8) || ' since ' || pg_postmaster_start_time()")
}

func TestPostgresKeepsItsRowsThroughItsLife(t *testing.T) {
	isolated(t, "postgres", func(t *testing.T) {
		c, p := postgresCluster(t)
		c.live()
		if names := ask(c, p, c.endpoint(c.leader()), "SHOW synchronous_standby_names"); names == "" {
			t.Error("no replica is synchronous")
		}
		c.Aim([]string{"127.0.0.1:5000"})
		c.Run("restart", c.group+"/"+c.leader().Name, "--yes")
		c.Verify("a switchover behind HAProxy")
	})
}

// children returns the PIDs of Patroni and of the shell that watches it.
func children(t *testing.T, in api.Instance) []string {
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(in.Units[0].PID) + "/task/*/children")
	return strings.Fields(testbed.Run(t, append([]string{"cat"}, lists...)...))
}

// The runner, Patroni and the shell that would end the server all die at once, and the server runs on.
func TestPostgresStaysSynchronousWhenItsServerOutlivesItsUnit(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		c, p := postgresCluster(t)
		primary := c.leader()
		unit := append(children(t, primary), strconv.Itoa(primary.Units[0].PID))
		testbed.Run(t, append([]string{"kill", "-STOP"}, unit...)...)
		testbed.Run(t, append([]string{"kill", "-KILL"}, unit...)...)
		c.Await("a new Patroni, and the group to settle", func() bool {
			g := c.Group(c.group)
			return g.State == model.Settled && !slices.ContainsFunc(g.Instances, func(in api.Instance) bool { return in.Units[0].PID == primary.Units[0].PID })
		})
		if n := ask(c, p, c.endpoint(c.leader()), "SELECT count(*)::text FROM pg_stat_replication WHERE sync_state = 'sync'"); n != "1" {
			t.Errorf("%s replicas are synchronous", n)
		}
		c.check("the kill")

		// A Patroni that hangs in its stop leaves the server running.
		hung := c.Group(c.group).Instances[0]
		for _, pid := range children(t, hung) {
			if args, _ := os.ReadFile("/proc/" + pid + "/cmdline"); !strings.Contains(string(args), "ebb-watches") {
				testbed.Run(t, "kill", "-STOP", pid)
			}
		}
		c.Run("stop", "demo", "--yes")
		if _, err := os.Stat(hung.Volumes["data"] + "/pgdata/postmaster.pid"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the server of %s has not shut down: %v", hung.Name, err)
		}
		c.do("start", "demo")
	})
}

func TestReplacingEveryEtcdMemberCausesNoFailover(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		c, p := postgresCluster(t)
		before, members := timeline(c, p), c.Group("demo/kv").Instances
		c.do("replace", "demo/kv")
		if first := c.Group("demo/kv").Instances[0]; first.Name <= members[2].Name {
			t.Fatalf("%s is still there", first.Name)
		}
		// A newcomer gets in only through the store, and only while the primary holds its lock there.
		c.do("scale", c.group, "4")
		if after := timeline(c, p); after != before {
			t.Errorf("the primary had timeline %s, and has %s", before, after)
		}
	})
}

func TestPostgresTakesParametersInEitherDirection(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		c, p := postgresCluster(t)
		spec := strings.Replace(c.Read("ebb.yaml"), "    snapshots:", "    update: {readyFor: 0s}\n    snapshots:", 1)
		for _, want := range [][2]string{{"50", "8MB"}, {"80", "8MB"}, {"40", "2MB"}} {
			c.Write("ebb.yaml", strings.Replace(spec, `"50"`, `"`+want[0]+`", work_mem: `+want[1], 1))
			c.do("apply")
			for _, endpoint := range c.endpoints() {
				if got := [2]string{ask(c, p, endpoint, "SHOW max_connections"), ask(c, p, endpoint, "SHOW work_mem")}; got != want {
					t.Fatalf("%s has %v, want %v", endpoint, got, want)
				}
			}
		}
	})
}

func TestPostgresRotatesItsCredentials(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		c, _ := postgresCluster(t)
		c.rotate(func(l clients.Login) clients.Client { return &clients.Postgres{Login: l} })
	})
}

func TestPostgresRestoresDeletedRows(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		c, p := postgresCluster(t)
		saved := c.Acked()
		c.Run("snapshot", "take", c.group)
		ask(c, p, c.endpoint(c.leader()), "WITH gone AS (DELETE FROM kept RETURNING 1) SELECT count(*)::text FROM gone")
		c.Run("snapshot", "restore", c.group, "--yes")
		c.fetchLogin()
		c.Aim(c.endpoints())
		c.VerifyMembers("the restore")
		for _, endpoint := range c.endpoints() {
			db, err := p.Connect(t.Context(), endpoint)
			if err != nil {
				t.Fatal(err)
			}
			found, err := clients.Table(t.Context(), db)
			for key, value := range saved {
				if err != nil || found[key] != value {
					t.Fatalf("%s lacks %s: %v", endpoint, key, err)
				}
			}
		}
	})
}

func TestPostgresKeepsItsRowsAloneAndThroughAFullStop(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		c, _ := postgresCluster(t)
		c.Run("stop", "demo", "--yes")
		c.do("start", "demo")
		c.do("scale", c.group, "1")
		c.do("replace", c.group)
		c.do("scale", c.group, "2")
	})
}

func TestPostgresIsNotFoundedAgainWhenItsOnlyMemberIsWiped(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		c, p := postgresCluster(t)
		c.do("scale", c.group, "1")
		only := c.leader()
		c.Run("stop", "demo/proxy", "--yes")
		c.Run("stop", c.group, "--yes")
		data := only.Volumes["data"] + "/pgdata"
		testbed.Run(t, "mv", data, data+".away")
		c.Run("start", c.group, "--detach")
		c.Await("Patroni to find no data", func() bool {
			return strings.Contains(c.Run("logs", c.group+"/"+only.Name), "waiting for leader to bootstrap")
		})
		if _, _, err := p.Primary(t.Context(), []string{c.endpoint(only)}); err == nil {
			t.Fatal("an empty database takes writes")
		}
		testbed.Run(t, "mv", "-T", data+".away", data)
		c.Await("the member to serve", func() bool { return len(c.endpoints()) == 1 })
		c.check("the return of its data")
	})
}
