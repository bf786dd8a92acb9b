//go:build real && linux

package stores

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/clients"
)

func openSearchCluster(t *testing.T) *cluster {
	c := fromExample(t, "opensearch", "demo/search", "http")
	c.found(&clients.OpenSearch{})
	return c
}

func TestOpenSearchKeepsItsDocumentsThroughItsLife(t *testing.T) {
	long(t)
	isolated(t, "opensearch", func(t *testing.T) {
		c := openSearchCluster(t)
		c.live()
		wantClean(c)
	})
}

func send(c *cluster, method, path, body string) json.RawMessage {
	c.T.Helper()
	answer, err := clients.Ask[json.RawMessage](c.T.Context(), c.endpoints(), method, path, body)
	if err != nil {
		c.T.Fatal(err)
	}
	return answer
}

// wantClean waits until the cluster has no setting and no voting exclusion of ebb's.
func wantClean(c *cluster) {
	c.T.Helper()
	c.Await("clean settings", func() bool {
		return string(send(c, http.MethodGet, "/_cluster/settings?filter_path=persistent", "")) == `{"persistent":{}}` &&
			!strings.Contains(string(send(c, http.MethodGet, "/_cluster/state/metadata?filter_path=**.voting_config_exclusions", "")), "node_id")
	})
}

// wantHalted demands that the leaver is back in service, with all as it was.
func wantHalted(c *cluster, before []api.Instance, after string) {
	c.T.Helper()
	c.Await("the leaver to serve again", func() bool { return c.Group(c.group).State == model.Halted && len(c.endpoints()) == len(before) })
	c.check(after)
	wantClean(c)
	for i, in := range c.Group(c.group).Instances {
		if in.ID != before[i].ID || !maps.Equal(in.Volumes, before[i].Volumes) {
			c.T.Fatalf("%+v has become %+v", before[i], in)
		}
	}
	if volumes := c.Volumes(); len(volumes) != len(before) || slices.ContainsFunc(volumes, func(v api.Volume) bool { return v.State != model.Attached }) {
		c.T.Fatalf("the volumes are %+v", volumes)
	}
}

func TestOpenSearchHaltsADrainThatDoesNotEnd(t *testing.T) {
	long(t)
	isolated(t, "opensearch", func(t *testing.T) {
		c := fromExample(t, "opensearch", "demo/search", "http")
		c.Write("ebb.yaml", c.Read("ebb.yaml")+"    deadline: 20s\n    startDeadline: 3m\n")
		c.found(&clients.OpenSearch{})
		before := c.Group(c.group).Instances
		leaver := before[2]

		send(c, http.MethodPut, "/everywhere?wait_for_active_shards=all", `{"settings": {"number_of_shards": 1, "number_of_replicas": 2}}`)
		c.Expect(4, "nowhere to go", "remove", c.group+"/"+leaver.Name, "--yes")
		wantHalted(c, before, "a drain that cannot finish")

		// This index has its only copy on the leaver, and is slow to move.
		send(c, http.MethodDelete, "/everywhere", "")
		send(c, http.MethodPut, "/single", `{"settings": {"number_of_shards": 1, "number_of_replicas": 0, "routing.allocation.require.ebb_id": "`+leaver.ID+`"}}`)
		send(c, http.MethodPut, "/single/_doc/1?refresh", `{"value": "the only copy"}`)
		send(c, http.MethodPost, "/single/_flush", "")
		send(c, http.MethodPut, "/_cluster/settings", `{"transient": {"cluster.routing.rebalance.enable": "none", "indices.recovery.max_bytes_per_sec": "50b"}}`)
		send(c, http.MethodPut, "/single/_settings", `{"routing.allocation.require.ebb_id": null}`)
		wait := c.Start("resume", c.group, "--yes")
		c.Await("a shard to be moving", func() bool {
			return strings.Contains(string(send(c, http.MethodGet, "/_cat/shards?format=json", "")), "RELOCATING")
		})
		if err := syscall.Kill(leaver.Units[0].PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if result := wait(); result.Code != 4 {
			t.Fatalf("with its leaver killed, the change ends with %d:\n%s", result.Code, result.Text())
		}
		send(c, http.MethodPut, "/_cluster/settings", `{"transient": {"*": null}}`)
		wantHalted(c, before, "a leaver killed in mid-drain")

		c.do("resume", c.group)
		if found := send(c, http.MethodGet, "/single/_doc/1", ""); !strings.Contains(string(found), "the only copy") || len(c.endpoints()) != 2 {
			t.Fatalf("%d nodes have %s", len(c.endpoints()), found)
		}
		wantClean(c)
	})
}

func TestOpenSearchRunsManagersAndDataNodesApart(t *testing.T) {
	long(t)
	isolated(t, "opensearch", func(t *testing.T) {
		c := fromExample(t, "opensearch", "demo/data", "http")
		c.Write("ebb.yaml", `version: 1
stack: demo
groups:
  managers: {size: 1, provider: process, flavor: {type: opensearch, heap: 256m, role: manager}}
  data: {size: 3, provider: process, cluster: managers, flavor: {type: opensearch, heap: 256m, role: data}}
`)
		c.apply()
		c.Writer = clients.StartWriter(t, &clients.OpenSearch{}, c.endpoints())
		for _, args := range [][]string{{"scale", c.group, "2"}, {"replace", "demo/managers"}} {
			c.Run(append(args, "--yes")...)
			c.Aim(c.endpoints())
			c.Verify(args[0])
		}
		if roles := string(send(c, http.MethodGet, "/_cat/nodes?format=json&h=r&s=r", "")); roles != `[{"r":"di"},{"r":"di"},{"r":"m"}]` {
			t.Errorf("the roles are %s", roles)
		}
		wantClean(c)
	})
}
