//go:build real && linux

package flavors_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestPostgresByHooksAloneRollsWithASwitchover(t *testing.T) {
	server, err := filepath.EvalSymlinks(flavortest.Find(t, "postgres", "postgres"))
	if err != nil {
		t.Fatal(err)
	}
	testbed.Tool(t, "jq")
	u := withExample(t, "postgres")
	u.Env = []string{"PATH=" + filepath.Dir(server) + ":" + os.Getenv("PATH")}
	testbed.Demote(t, u) // PostgreSQL does not run as root
	u.Run("apply")

	var hosts, ports []string
	for _, in := range u.Group("db").Instances {
		hosts, ports = append(hosts, in.Address), append(ports, fmt.Sprint(in.Ports["sql"]))
	}
	psql := func(target, query string) (string, error) {
		out, err := exec.Command(filepath.Join(filepath.Dir(server), "psql"), "-XAtq", "user=postgres "+target, "-c", query).CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	primary := fmt.Sprintf("host=%s port=%s target_session_attrs=primary", strings.Join(hosts, ","), strings.Join(ports, ","))
	before, err := psql(primary, "CREATE TABLE kept (n int PRIMARY KEY); SHOW cluster_name")
	if err != nil {
		t.Fatal(before)
	}

	ctx, stop := context.WithTimeout(t.Context(), ebbtest.Timeout)
	defer stop()
	var written, failed int
	var wg sync.WaitGroup
	wg.Go(func() {
		for ctx.Err() == nil {
			if _, err := psql(primary, fmt.Sprintf("INSERT INTO kept VALUES (%d) ON CONFLICT DO NOTHING", written)); err == nil {
				written++
			} else {
				failed++
			}
		}
	})
	rolled(u, "db")
	stop()
	wg.Wait()
	t.Logf("%d writes were acknowledged, and %d tries failed", written, failed)

	if after, err := psql(primary, "INSERT INTO kept VALUES (-1); SHOW cluster_name"); err != nil || after == before || written == 0 {
		t.Fatalf("the primary was %s, and after %d writes is %s", before, written, after)
	}
	primaries := 0
	for i := range hosts {
		target := fmt.Sprintf("host=%s port=%s", hosts[i], ports[i])
		u.Await("every write to be on "+target, func() bool {
			count, _ := psql(target, fmt.Sprintf("SELECT count(*) FROM kept WHERE n < %d", written))
			return count == fmt.Sprint(written+1)
		})
		if recovering, _ := psql(target, "SELECT pg_is_in_recovery()"); recovering == "f" {
			primaries++
		}
	}
	if primaries != 1 {
		t.Errorf("there are %d primaries", primaries)
	}
}
