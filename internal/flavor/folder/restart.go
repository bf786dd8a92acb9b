package folder

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// maxCheckpoint bounds the note that an instance's record holds.
const maxCheckpoint = 4 << 10

func (f *flavor) Quiesce(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	return f.do(ctx, c, stepOn(model.OpQuiesce, in))
}

func (f *flavor) Rejoin(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	return f.do(ctx, c, stepOn(model.OpRejoin, in))
}

// Checkpoint keeps the last line that the step prints. It checks the version again, which may not have been known for the plan.
func (f *flavor) Checkpoint(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, next *model.Launch) (json.RawMessage, error) {
	if _, err := f.CheckVersion(ctx, c, next); err != nil || !f.Folder.Takes(model.OpCheckpoint) {
		return nil, err
	}
	out, err := f.run(ctx, c, call{input: input{Step: model.OpCheckpoint, Next: unitOf(next)}, on: in})
	if err != nil {
		return nil, err
	}
	note := command.LastLines(string(out.Stdout), 1)
	if len(note) > maxCheckpoint {
		return nil, fmt.Errorf("the last line of the flavor's checkpoint step is over %d KiB", maxCheckpoint>>10)
	}
	return json.Marshal(note)
}

func withCheckpoint(k call) call {
	var note string
	if k.Checkpoint = k.on.Checkpoint; json.Unmarshal(k.Checkpoint, &note) == nil {
		k.env = []string{"EBB_CHECKPOINT=" + note}
	}
	return k
}

func (f *flavor) Verify(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	return f.do(ctx, c, withCheckpoint(stepOn(model.OpVerify, in)))
}

func (f *flavor) PrepareStart(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	return f.do(ctx, c, withCheckpoint(call{input: input{Step: model.OpPrepareStart, Next: unitOf(s), Crashed: s.Revive}, on: s.InstanceInfo}))
}

func (f *flavor) CheckUpdate(ctx context.Context, c *model.Cluster, now, next *model.Launch, inPlace bool) error {
	if was, will := roleOf(now), roleOf(next); was != "" && will != "" && was != will {
		return model.Refusef("a group keeps its role, which is %s. Add a group with `role: %s` and `cluster`", was, will)
	}
	return f.do(ctx, c, call{input: input{Step: model.OpCheckUpdate, Next: unitOf(next), InPlace: inPlace}, on: now.InstanceInfo})
}

func roleOf(s *model.Launch) string {
	var settings struct {
		Role string `json:"role"`
	}
	if u := unitOf(s); u != nil {
		_ = json.Unmarshal(u.Settings, &settings) // a folder without roles has none
	}
	return settings.Role
}

// CheckVersion allows a version of the same series as each member's, and one that `upgrades` lists for that.
func (f *flavor) CheckVersion(ctx context.Context, c *model.Cluster, next *model.Launch) (upgrade model.Upgrade, err error) {
	if len(f.Folder.Upgrades) == 0 || c.ID == "" {
		return upgrade, nil
	}
	out, err := f.run(ctx, c, call{input: input{Step: model.OpVersion, Next: unitOf(next)}, on: next.InstanceInfo})
	will := command.LastLines(string(out.Stdout), 1)
	if err != nil || will == "" {
		return model.Upgrade{Unknown: true}, nil //nolint:nilerr // the program may be yet to arrive
	}
	view, err := f.observe(ctx, c)
	if err != nil {
		return upgrade, err
	}
	for _, in := range c.Members {
		runs := view.Members[in.ID].Version
		switch from, to := f.series(runs), f.series(will); {
		case runs == "" || from == to:
		case !slices.Contains(f.Folder.Upgrades[from], to):
			return upgrade, model.Refusef("the flavor does not support going from %s to %s%s", runs, will, describePaths(from, f.Folder.Upgrades[from]))
		case !slices.Contains(f.Folder.Upgrades[to], from):
			upgrade = model.Upgrade{From: from, To: to}
		}
	}
	return upgrade, nil
}

func describePaths(from string, to []string) string {
	if len(to) == 0 {
		return ""
	}
	return "; from " + from + " it goes to " + strings.Join(to, " or ")
}

// series returns the longest of those under `upgrades` that a version belongs to, or else the version.
func (f *flavor) series(version string) (found string) {
	for _, series := range slices.Concat(append(slices.Collect(maps.Values(f.Folder.Upgrades)), slices.Collect(maps.Keys(f.Folder.Upgrades)))...) {
		if strings.HasPrefix(version+".", series+".") && len(series) > len(found) {
			found = series
		}
	}
	if found == "" {
		return version
	}
	return found
}

// guardedFlavor is that of a folder which has a guard.
type guardedFlavor struct{ *flavor }

// Guard gives the script the variables of its member, without secrets.
func (f *guardedFlavor) Guard(_ context.Context, _ *model.Cluster, s *model.Launch) (string, error) {
	var script strings.Builder
	for _, variable := range s.Units[0].Env {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "EBB_") {
			fmt.Fprintf(&script, "export %s=%s\n", name, shell.Quote(value))
		}
	}
	return script.String() + f.Folder.Guard, nil
}

func (*guardedFlavor) NeedsGuard() bool { return true }
