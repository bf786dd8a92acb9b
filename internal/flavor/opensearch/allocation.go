package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// The cluster's settings that ebb changes. Each follows from the records, so whatever a crash has left is put right.
const (
	excludeSetting = "cluster.routing.allocation.exclude." + idAttribute
	enableSetting  = "cluster.routing.allocation.enable"
	// restartingSetting holds the ID of the instance for whose restart ebb has limited enableSetting.
	restartingSetting = "cluster.metadata.ebb_restarting"
)

// put changes persistent settings. An empty value takes one back to its default.
func (s *survey) put(ctx context.Context, values map[string]string) error {
	persistent := map[string]*string{}
	for name, value := range values {
		if persistent[name] = nil; value != "" {
			persistent[name] = &value
		}
	}
	answer, err := kit.Send(ctx, s.changing(), http.MethodPut, "/_cluster/settings", map[string]map[string]*string{"persistent": persistent})
	var result struct {
		Acknowledged bool `json:"acknowledged"`
	}
	if err == nil && (json.Unmarshal(answer, &result) != nil || !result.Acknowledged) {
		return model.Pendingf("not all nodes have acknowledged the cluster's settings")
	}
	return err
}

func (s *survey) changing() kit.API {
	api := s.witness.api
	api.Timeout = changeTimeout
	return api
}

// excluded returns the value that excludeSetting should have.
func (s *survey) excluded() string {
	var ids []string
	for _, n := range s.nodes {
		if n.in.Draining() {
			ids = append(ids, n.in.ID)
		}
	}
	slices.Sort(ids)
	return strings.Join(ids, ",")
}

func (s *survey) exclude(ctx context.Context) error {
	if s.setting(excludeSetting) == s.excluded() {
		return nil
	}
	return s.put(ctx, map[string]string{excludeSetting: s.excluded()})
}

// restarting returns the instance for which allocation is limited, if that is still restarting or stopped.
func (s *survey) restarting() *model.InstanceInfo {
	for _, n := range s.nodes {
		if n.in.ID == s.setting(restartingSetting) && (n.in.Phase == model.Restarting || n.in.Phase == model.Stopped) {
			return n.in
		}
	}
	return nil
}

// allowAllocation takes back what a restart has set. A value that a person has set since then stays.
func (s *survey) allowAllocation(ctx context.Context) error {
	values := map[string]string{restartingSetting: ""}
	if s.setting(enableSetting) == "primaries" {
		values[enableSetting] = ""
	}
	return s.put(ctx, values)
}

// ownName matches what kit.UniqueName returns.
var ownName = regexp.MustCompile(`-[0-9a-f]{6}$`)

// hasOldVotingExclusions reports whether all exclusions are ebb's, and of nodes that have been stopped.
// They can only be cleared together.
func (s *survey) hasOldVotingExclusions() bool {
	for _, excluded := range s.Metadata.Coordination.Excluded {
		if !ownName.MatchString(excluded.Name) && excluded.Name != absentName || slices.ContainsFunc(s.nodes, func(n *node) bool { return n.in.Phase.Life() != model.Alive }) {
			return false
		}
	}
	return len(s.Metadata.Coordination.Excluded) > 0 && s.f.Role != Data
}

// absentName is the name in the exclusion of an ID whose node is not there.
const absentName = "_absent_"

func (s *survey) clearVotingExclusions(ctx context.Context) error {
	_, err := s.changing().Do(ctx, http.MethodDelete, "/_cluster/voting_config_exclusions?wait_for_removal=false", nil)
	return err
}

type chore struct {
	what string
	do   func(context.Context) error
}

// nextChore returns what takes back a setting that no step needs any more.
func (s *survey) nextChore() *chore {
	held := s.restarting()
	own := slices.DeleteFunc(strings.Split(s.setting(excludeSetting), ","), func(id string) bool { return id == "" || strings.Contains(s.excluded(), id) })
	switch {
	case s.setting(restartingSetting) != "" && (held == nil || s.c.Halted && held.Group == s.c.Group):
		return &chore{"allocate replicas again", s.allowAllocation}
	case len(own) > 0:
		return &chore{"stop keeping shards off nodes that have gone", s.exclude}
	case s.hasOldVotingExclusions():
		return &chore{"clear the voting exclusions", s.clearVotingExclusions}
	}
	return nil
}

func (f *flavor) Tend(ctx context.Context, c *model.Cluster) error {
	s, err := f.managed(ctx, c)
	if err != nil {
		return err
	}
	if next := s.nextChore(); next != nil {
		return next.do(ctx)
	}
	return nil
}

// explain says why a copy does not move, in the cluster's own words.
func (s *survey) explain(ctx context.Context, one shard) string {
	type decider struct {
		Decision    string `json:"decision"`
		Explanation string `json:"explanation"`
	}
	var explained struct {
		Nodes []struct {
			Deciders []decider `json:"deciders"`
		} `json:"node_allocation_decisions"`
	}
	answer, err := kit.Send(ctx, s.witness.api, http.MethodPost, "/_cluster/allocation/explain", struct {
		Index   string `json:"index"`
		Shard   int    `json:"shard"`
		Primary bool   `json:"primary"`
		Node    string `json:"current_node,omitempty"`
	}{one.Index, one.Number, one.Primary, one.Node})
	if err == nil && json.Unmarshal(answer, &explained) == nil {
		for _, n := range explained.Nodes {
			if i := slices.IndexFunc(n.Deciders, func(d decider) bool { return d.Decision == "NO" }); i >= 0 {
				return fmt.Sprintf("%s has nowhere to go: %.300s", one, n.Deciders[i].Explanation)
			}
		}
	}
	return one.String() + " has yet to move"
}
