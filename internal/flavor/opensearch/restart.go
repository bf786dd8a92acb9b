package opensearch

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Quiesce waits for all copies, keeps the cluster from making new ones while the node is away, and flushes.
func (f *flavor) Quiesce(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.survey(ctx, c)
	if err != nil || in.Mode == model.Failing || f.Role == Manager {
		return err
	}
	_, short := s.short()
	switch other := s.restarting(); {
	case s.outage != "":
		return model.Pendingf("%s", s.outage)
	case other != nil && other.ID == in.ID:
	case other != nil:
		return model.Pendingf("%s is restarting", other.Path())
	case short != "":
		return model.Pendingf("%s", short)
	case in.Reason == model.ForStop: // it may stay away for long
	case s.setting(enableSetting) == "" || s.setting(restartingSetting) != "":
		if err := s.put(ctx, map[string]string{enableSetting: "primaries", restartingSetting: in.ID}); err != nil {
			return err
		}
		return model.Pendingf("checking that no node of another group restarts at the same time")
	}
	_, _ = s.changing().Do(ctx, http.MethodPost, "/_flush", nil) // it only shortens the recovery
	return nil
}

// Rejoin lets the cluster allocate replicas again, once the node is back to take its own.
func (f *flavor) Rejoin(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.managed(ctx, c)
	switch {
	case err != nil && in.Mode == model.Undo:
		return nil // a chore sets it back, once there is a manager
	case err != nil || s.setting(restartingSetting) != in.ID:
		return err
	case !s.isBack(in) && in.Mode != model.Undo:
		return model.Pendingf("it is not in the cluster yet")
	}
	return s.allowAllocation(ctx)
}

// isBack takes the node's own word too, since the cluster lists one for a moment after its end.
func (s *survey) isBack(in *model.InstanceInfo) bool {
	return s.idOf(in) != "" && slices.ContainsFunc(s.nodes, func(n *node) bool { return n.in.ID == in.ID && n.up && n.Cluster == s.Cluster })
}

// Checkpoint notes the node's ID, which is kept with its data. Managers wait here for data nodes of an older version.
func (f *flavor) Checkpoint(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, next *model.Launch) (json.RawMessage, error) {
	if next.Revision != in.Revision {
		will, s, err := f.compare(ctx, c, next)
		if err != nil {
			return nil, err
		}
		for _, n := range s.nodes[len(c.Members):] {
			if runs := parseVersion(n.Version.Number); f.Role != Data && runs != nil && slices.Compare(runs, will) < 0 {
				return nil, model.Pendingf("%s has yet to be upgraded, and data nodes go first", n.in.Path())
			}
		}
	}
	return json.Marshal(in.Member)
}

// Verify refuses a node that has come back with another ID.
func (f *flavor) Verify(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if in.Mode == model.Undo {
		return nil // it has not been stopped
	}
	s, err := f.managed(ctx, c)
	if err != nil {
		return err
	}
	switch id := s.idOf(in); {
	case !s.isBack(in):
		return model.Pendingf("it is not in the cluster yet")
	case in.Member != "" && id != in.Member:
		return model.Refusef("it has come back as a new node, so it did not find its files")
	}
	return nil
}

// CheckUpdate refuses another role, with which a node does not start on its old files.
func (f *flavor) CheckUpdate(_ context.Context, _ *model.Cluster, now, _ *model.Launch, _ bool) error {
	old := New().(*Settings)
	if _ = json.Unmarshal(now.Spec.Settings, old); old.Role == f.Role { // settings that are all defaults are not stored
		return nil
	}
	return model.Refusef("a group keeps its role. Add one with `role: data` and `cluster` to have more nodes for data")
}

// version is nil if it is not known.
type version []int

var versionNumber = regexp.MustCompile(`(\d+)\.(\d+)\.(\d+)`)

func parseVersion(text string) (v version) {
	if match := versionNumber.FindStringSubmatch(text); match != nil {
		for _, digits := range match[1:] {
			number, _ := strconv.Atoi(digits) // too many digits are no version
			v = append(v, number)
		}
	}
	return v
}

func (v version) String() string {
	return strconv.Itoa(v[0]) + "." + strconv.Itoa(v[1]) + "." + strconv.Itoa(v[2])
}

// CheckVersion takes any upgrade for one that cannot be taken back.
func (f *flavor) CheckVersion(ctx context.Context, c *model.Cluster, next *model.Launch) (model.Upgrade, error) {
	will, s, err := f.compare(ctx, c, next)
	if err != nil || will == nil {
		return model.Upgrade{Unknown: err == nil && s.changesProgram(next)}, err
	}
	for _, n := range s.nodes[:len(c.Members)] {
		if runs := parseVersion(n.Version.Number); runs != nil && slices.Compare(runs, will) < 0 {
			return model.Upgrade{From: "OpenSearch " + runs.String(), To: will.String()}, nil
		}
	}
	return model.Upgrade{}, nil
}

// changesProgram reports whether a member is to run another program than it does, and not only with other settings.
func (s *survey) changesProgram(next *model.Launch) bool {
	i := slices.IndexFunc(s.c.Members, func(in *model.InstanceInfo) bool { return in.ID == next.ID })
	now, err := s.c.Launch(s.c.Members[max(i, 0)])
	return err != nil || now.Units[0].Image != next.Units[0].Image || cmp.Or(now.Units[0].Command...) != cmp.Or(next.Units[0].Command...)
}

// compare returns the version of another program that a member is to run, and refuses a downgrade or a skip.
func (f *flavor) compare(ctx context.Context, c *model.Cluster, next *model.Launch) (will version, s *survey, err error) {
	if s, err = f.survey(ctx, c); err != nil || !s.changesProgram(next) {
		return nil, s, err
	}
	if u := next.Units[0]; u.Image != "" {
		_, tag, _ := strings.Cut(path.Base(u.Image), ":")
		will = parseVersion(tag)
	} else if len(u.Command) > 0 && path.Base(u.Command[0]) == "opensearch" { // another program might take that for an order to start
		out, _ := c.Exec(ctx, next.InstanceInfo, model.Exec{Args: []string{u.Command[0], "--version"}, Env: u.Env}) // it may be yet to arrive
		_, said, _ := strings.Cut(string(out.Stdout), "Version: ")
		will = parseVersion(said)
	}
	for _, n := range s.nodes[:len(c.Members)] {
		switch runs := parseVersion(n.Version.Number); {
		case will == nil || runs == nil:
		case slices.Compare(runs, will) > 0:
			return nil, s, model.Refusef("%s runs OpenSearch %s, and there is no way back to %s", n.in.Name, runs, will)
		case will[0] > runs[0]+1:
			return nil, s, model.Refusef("OpenSearch cannot go from %s to %s in one step. Upgrade to the last release of %d first", runs, will, runs[0]+1)
		}
	}
	return will, s, nil
}
