//go:build real && linux

package flavors_test

import (
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
)

const restartAlone = "update: {strategy: restart, minAlive: 0, readyFor: 0s}"

func TestEtcdOfOneMemberKeepsItsDataThroughEachKindOfUpdate(t *testing.T) {
	u := newEtcdUser(t)
	apply := []string{"apply", "--yes", "--var", "size=1"}
	u.describe("etcd", "", restartAlone)
	u.Run(apply...)
	u.ctl("put", "kept", "value")
	first := u.Group("kv").Instances[0]

	const moved = `env: {ETCD_DATA_DIR: "{{.Volumes.data}}/etcd"}`
	for _, c := range []struct{ unit, more, refusal string }{
		{moved, "", "strategy: replace"},
		{`env: {ETCD_WAL_DIR: "{{.Volumes.wal}}"}`, "volumes: [data, wal]", "write-ahead log"},
		{`env: {ETCD_CONFIG_FILE: "{{.Files}}/etcd.yaml"}, files: {etcd.yaml: "snapshot-count: 100"}`, "", "ETCD_ variables"},
		{"", "ports: {peer: " + strconv.Itoa(first.Ports["client"]) + "}", "peer port"},
	} {
		u.describe("etcd", c.unit, restartAlone, c.more)
		u.Expect(3, c.refusal, apply...)
	}
	flavortest.Secure(t, u.Dir)
	u.describe("{type: etcd, tls: {ca: ca.pem, cert: node.pem, key: node-key.pem}}", "", restartAlone)
	u.Expect(3, "tls cannot be switched", apply...)
	if pids(u.User, "kv")[first.Name] != first.Units[0].PID {
		t.Fatal("a refused update restarted the member")
	}

	t.Log("a setting that moves nothing is taken by a restart")
	u.describe("etcd", `env: {ETCD_SNAPSHOT_COUNT: "100"}`, restartAlone)
	u.Run(apply...)
	u.wantData()

	t.Log("the way that the refusal names works")
	u.describe("etcd", moved, "update: {strategy: replace, minAlive: 0, readyFor: 0s}")
	u.Run(apply...)
	if now := u.Group("kv").Instances[0]; now.ID == first.ID {
		t.Fatal("the member was not replaced")
	}
	u.wantData()
}

func TestEtcdThatAWrapperStartsElsewhereHaltsAndComesBackWhole(t *testing.T) {
	u := newEtcdUser(t)
	etcd := flavortest.Find(t, "etcd", "etcd")
	u.Write("wrapper", "#!/bin/sh\nETCD_DATA_DIR=$ETCD_DATA_DIR/elsewhere ETCD_INITIAL_CLUSTER_STATE=new exec "+etcd+"\n")
	u.describe("etcd", "", restartAlone)
	u.Run("apply", "--var", "size=1")
	u.ctl("put", "kept", "value")
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), etcd, "./wrapper", 1))
	u.Expect(4, "without all of its data", "apply", "--yes", "--var", "size=1")
	u.Run("rollback", "kv", "--yes")
	u.wantData()
}
