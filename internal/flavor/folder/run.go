package folder

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

// maxTable keeps EBB_MEMBERS well below the kernel's limit for one variable.
const maxTable = 64 << 10

// input is the field `flavor` of what the program reads.
type input struct {
	Step      model.Op        `json:"step"`
	Settings  json.RawMessage `json:"settings"`
	ClusterID string          `json:"clusterId"`
	Forced    bool            `json:"forced"`
	// The rest is for single steps.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	Next       *unit           `json:"next,omitempty"`
	InPlace    bool            `json:"inPlace,omitempty"`
	Crashed    bool            `json:"crashed,omitempty"`
	Stray      string          `json:"stray,omitempty"`
	Rotation   *rotation       `json:"rotation,omitempty"`
	Volumes    []string        `json:"volumes,omitempty"`
}

// unit is the main unit that a member is about to run, and the settings of its revision.
type unit struct {
	Command  []string        `json:"command"`
	Image    string          `json:"image,omitempty"`
	Settings json.RawMessage `json:"settings"`
}

func unitOf(s *model.Launch) *unit {
	var stored Settings
	if json.Unmarshal(s.Spec.Settings, &stored) != nil || stored.Folder == nil || len(s.Units) == 0 {
		return nil
	}
	return &unit{Command: s.Units[0].Command, Image: s.Units[0].Image, Settings: stored.Folder.Values}
}

// call is one step.
type call struct {
	input
	on     *model.InstanceInfo
	at     *model.Remains
	env    []string
	feed   io.Reader
	stream io.Writer
}

func stepOn(op model.Op, in *model.InstanceInfo) call { return call{input: input{Step: op}, on: in} }

// run runs the program for a step, unless that is none of its own.
func (f *flavor) run(ctx context.Context, c *model.Cluster, k call) (model.Output, error) {
	if !f.Folder.Takes(k.Step) {
		return model.Output{}, nil
	}
	dir, err := f.unpack()
	if err != nil {
		return model.Output{}, err
	}
	script := model.Script{
		Command: model.Command{Command: []string{"./" + f.Folder.Hook, string(k.Step)}, Env: f.Folder.Env},
		Step:    k.Step, Dir: dir, On: k.on, At: k.at, Changes: k.Step.Changes(), Feed: k.feed, Stream: k.stream,
	}
	if slices.Contains(f.Folder.OnHost, k.Step) {
		script.Where = model.OnHost
	}
	client, cleanUp, err := f.clientVariables(c, k.on, script.Where == model.OnHost || k.at != nil)
	if err != nil {
		return model.Output{}, err
	}
	defer cleanUp()
	script.Extra = slices.Concat(k.env, client, []string{"EBB_CLUSTER_ID=" + c.ID})
	if table := MemberTable(slices.Concat(c.Members, c.Others)); len(table) <= maxTable {
		script.Extra = append(script.Extra, "EBB_MEMBERS="+table)
	}
	k.Settings, k.ClusterID, k.Forced = f.Folder.Values, c.ID, k.on != nil && k.on.Forced
	script.Input, _ = json.Marshal(k.input) // each part has been JSON before
	return c.Run(ctx, script)
}

// do is run for a step that has nothing to say but how it has ended.
func (f *flavor) do(ctx context.Context, c *model.Cluster, k call) error {
	_, err := f.run(ctx, c, k)
	return err
}

// ask is run for a step that prints a JSON object, or nothing. A field that ebb does not know is likely misspelt.
func ask[T any](ctx context.Context, f *flavor, c *model.Cluster, k call) (answer T, err error) {
	out, err := f.run(ctx, c, k)
	if err != nil || len(bytes.TrimSpace(out.Stdout)) == 0 {
		return answer, err
	}
	decoder := json.NewDecoder(bytes.NewReader(out.Stdout))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&answer); err == nil && decoder.More() {
		err = errors.New("more follows it")
	}
	if err != nil {
		return answer, fmt.Errorf("the flavor's %s step must print one JSON object, and its log lines go to standard error: %w", k.Step, err)
	}
	return answer, nil
}

// RunStep gives the step all that can be known outside of a change, and checks its output as a change would.
func (f *flavor) RunStep(ctx context.Context, c *model.Cluster, op model.Op, in *model.InstanceInfo) error {
	k := stepOn(op, in)
	switch {
	case op == model.OpObserve:
		_, err := f.report(ctx, c)
		return err
	case op == model.OpEnroll || op == model.OpJoin:
		_, err := ask[joined](ctx, f, c, k)
		return err
	case op == model.OpDrain:
		out, err := f.run(ctx, c, k)
		if err == nil {
			_, err = remaining(out)
		}
		return err
	case !op.HasInstance():
		k.on = nil
	case op == model.OpCheckpoint || op == model.OpPrepareStart || op == model.OpCheckUpdate || op == model.OpVersion:
		s, err := c.Launch(in)
		if err != nil {
			return err
		}
		k.Next = unitOf(s)
	}
	return f.do(ctx, c, k)
}

// unpack returns a copy of the folder as it was stored, so that an edit has no effect before it is applied.
func (f *flavor) unpack() (string, error) {
	f.unpacking.Lock()
	defer f.unpacking.Unlock()
	stored, _ := json.Marshal(f.Settings) // it has been JSON before
	dir := filepath.Join(f.home, "flavors", bundle.Digest(stored))
	if _, err := os.Stat(filepath.Join(dir, f.Folder.Hook)); err == nil {
		return dir, nil
	}
	return dir, bundle.Unpack(f.Folder.Archive, dir)
}

// MemberTable returns the value of EBB_MEMBERS: a line for each member that has an address, with its name,
// phase and address, its ports and then its volumes' paths, both in the order of their names. Tabs part them.
func MemberTable(members []*model.InstanceInfo) string {
	var lines []string
	for _, in := range members {
		fields := []string{in.Name, string(in.Phase), in.Address}
		for _, name := range slices.Sorted(maps.Keys(in.Ports)) {
			fields = append(fields, fmt.Sprint(in.Ports[name]))
		}
		for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
			fields = append(fields, cmp.Or(in.Volumes[name].Path, "-"))
		}
		if in.Address != "" {
			lines = append(lines, strings.Join(fields, "\t"))
		}
	}
	return strings.Join(lines, "\n")
}
