package e2e

import (
	"strings"
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
)

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("the plan lacks %q:\n%s", line, text)
		}
	}
}

func TestThePlanShowsWhatEachFlavorAddsAndNoSecret(t *testing.T) {
	u := ebbtest.New(t)
	flavortest.Secure(t, u.Dir)
	const secure = `tls: {ca: ca.pem, cert: "{{.Name}}.pem", key: "{{.Name}}-key.pem"}, auth: {password: {secretFile: password.txt}}`
	u.Write("ebb.yaml", `version: 1
stack: demo
groups:
  kv: {size: 3, provider: process, flavor: {type: etcd, `+secure+`}}
  cache: {size: 3, provider: process, flavor: {type: valkey, `+secure+`}}
  db: {size: 3, provider: process, flavor: cockroach}
  swarm: {size: 3, provider: process, flavor: swarm}
`)
	plan := u.Run("plan")
	wantLines(t, plan, "ETCD_DATA_DIR={{.Volumes.data}}", "ETCD_CERT_FILE={{.Files}}/etcd-cert.pem", "--tls-port {{.Ports.client}}",
		"--advertise-addr={{.Address}}:{{.Ports.sql}}", "--pidfile=/run/ebb-docker/{{.ID}}/pid")
	if strings.Contains(plan, "open ") || strings.Contains(plan, "sample") {
		t.Errorf("the plan is:\n%s", plan)
	}
}

func TestThePlanOfAnUpdateMarksWhatEbbAddsDifferently(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec(`units: {etcd: {env: {ETCD_PRE_VOTE: "false"}}}`))
	u.Run("apply", "--var", "size=1")
	if plan := u.Run("plan", "--var", "size=2"); strings.Contains(plan, "ETCD_") {
		t.Errorf("without a new revision the plan is:\n%s", plan)
	}
	u.Write("ebb.yaml", etcdSpec(`units: {etcd: {env: {ETCD_DATA_DIR: "{{.Volumes.data}}"}}}`))
	wantLines(t, u.Run("plan", "--var", "size=1"), "+ ETCD_PRE_VOTE=true", "- ETCD_DATA_DIR={{.Volumes.data}}", "  ETCD_NAME={{.Name}}")
}
