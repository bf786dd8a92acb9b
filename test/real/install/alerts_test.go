//go:build real && linux

package install

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// The test has a network of its own, so its ports are free.
const (
	controllerAddress = "127.0.0.1:7070"
	prometheusAddress = "127.0.0.1:9090"
)

// scraping returns the configuration that the manual gives, with this controller and a quick pace.
func scraping(t *testing.T) string {
	_, config, _ := strings.Cut(testbed.Run(t, "cat", checkout+"/packaging/README.md"), "$ cat prometheus.yml\n")
	config, _, _ = strings.Cut(config, "```")
	if !strings.Contains(config, "192.0.2.1:7070") {
		t.Fatalf("the manual's configuration has another target:\n%s", config)
	}
	return "global: {scrape_interval: 1s, evaluation_interval: 1s}\n" + strings.Replace(config, "192.0.2.1:7070", controllerAddress, 1)
}

const troubled = `version: 1
stack: shop
groups:
  db: {size: 2, provider: none, hooks: {drain: ["false"]}, deadline: 3s}
  web: {size: 1, provider: process, units: {main: {command: [sleep, "1000"]}}, health: {command: [test, "!", -s, sick]}, poll: 1s, repair: {after: never}}
`

const saved = `  files:
    size: 1
    provider: none
    snapshots: {to: snapshots, every: 1s}
    hooks: {snapshot: [sh, -c, 'test ! -e full && echo data'], verifySnapshot: ["true"], restore: ["true"]}
`

func TestPrometheusRaisesTheExampleAlerts(t *testing.T) {
	prometheus, promtool := testbed.Tool(t, "prometheus"), testbed.Tool(t, "promtool")
	testbed.Isolate(t, func(t *testing.T) {
		const rules = checkout + "/packaging/alerts.yaml"
		testbed.Run(t, promtool, "check", "rules", "--lint-fatal", rules)
		u := ebbtest.New(t)
		served := u.Start("serve", "--listen", controllerAddress)
		u.Await("the controller", func() bool { return u.ControllerPID() != 0 })
		u.Write("ebb-token", u.Run("token", "create", "prometheus", "--read-only"))
		u.Write("ebb-ca.pem", u.Run("token", "ca"))
		u.Write("prometheus.yaml", scraping(t))
		testbed.Run(t, "cp", rules, u.Dir)
		testbed.Daemon(t, prometheus, "--config.file", u.Dir+"/prometheus.yaml", "--storage.tsdb.path", t.TempDir(), "--web.listen-address", prometheusAddress)
		u.Write("ebb.yaml", troubled)
		u.Run("apply")
		u.Expect(4, "halted", "scale", "db", "1", "--yes")
		wantAlerts(t, "firing shop/db is halted")
		u.Write("sick", "yes")
		wantAlerts(t, "firing shop/db is halted", "pending shop/web has been degraded for 5 minutes")
		u.Write("sick", "")
		u.Run("rollback", "db")
		wantAlerts(t)
		u.Write("ebb.yaml", troubled+saved)
		u.Run("apply")
		u.Await("a snapshot", func() bool { return strings.Contains(u.Run("snapshot", "list", "files"), "verified") })
		u.Write("full", "yes")
		wantAlerts(t, "pending shop/files has missed two snapshots")
		u.Run("shutdown")
		served()
		wantAlerts(t, "pending No ebb controller leads")
	})
}

func wantAlerts(t *testing.T, want ...string) {
	t.Helper()
	testbed.Until(t, func() error {
		resp, err := http.Get("http://" + prometheusAddress + "/api/v1/alerts")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		var answer struct {
			Data struct {
				Alerts []struct {
					State       string
					Annotations struct{ Summary string }
				}
			}
		}
		if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
			return err
		}
		var got []string
		for _, alert := range answer.Data.Alerts {
			got = append(got, alert.State+" "+alert.Annotations.Summary)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the alerts are [%s], want %q", strings.Join(got, "; "), want)
		}
		return nil
	})
}
