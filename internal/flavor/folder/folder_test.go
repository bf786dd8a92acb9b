package folder

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

const settled = `{"available": true, "settled": true, "members": {"a": {"healthy": true, "version": "2.14.1"}, "b": {"healthy": true}}}`

// rig is a flavor with every step, and a cluster of a and b. Its program prints what is in prints.
type rig struct {
	*flavor
	cluster *model.Cluster
	prints  map[model.Op]string
	ran     []model.Op
}

func newRig(t *testing.T, prints map[model.Op]string) *rig {
	dir := t.TempDir()
	errWrite := os.WriteFile(filepath.Join(dir, "hook"), nil, 0o600)
	archive, errPack := bundle.Pack(dir, []string{"."})
	settings := Settings{Folder: &model.Folder{Program: model.Program{Hook: "hook", Steps: model.FolderSteps()}, Archive: archive}}
	opened, err := settings.Open(adapter.Env{Home: t.TempDir()})
	if err = errors.Join(errWrite, errPack, err); err != nil {
		t.Fatal(err)
	}
	r := &rig{flavor: opened.(*flavor), cluster: &model.Cluster{ID: "ours"}, prints: prints}
	for _, name := range []string{"a", "b"} {
		r.cluster.Members = append(r.cluster.Members, &model.InstanceInfo{Name: name, ID: name, Phase: model.Serving, Reached: model.Served})
	}
	r.cluster.Run = func(_ context.Context, s model.Script) (model.Output, error) {
		r.ran = append(r.ran, s.Step)
		return model.Output{Stdout: []byte(r.prints[s.Step])}, nil
	}
	return r
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func TestADrainIsDoneOnlyOnProof(t *testing.T) {
	for _, c := range [][3]string{
		{"moving\n0\n", settled, ""},
		{"0", `{"available": true, "settled": true, "members": {"a": {}}}`, ""},
		{"", settled, "how much is left"},
		{"-1", settled, "how much is left"},
		{"0", `{"available": true, "members": {"a": {}}}`, "may hold the only copy"},
		{"0", `{"available": true}`, "may hold the only copy"},
		{"0", `{"available": false, "reason": "no quorum"}`, "no quorum"},
		{"0", `{"available": true, "settled": true, "clusterId": "theirs"}`, "answer as cluster theirs"},
	} {
		r := newRig(t, map[model.Op]string{model.OpDrain: c[0], model.OpObserve: c[1]})
		_, err := r.Drain(t.Context(), r.cluster, r.cluster.Members[0])
		wantError(t, c[0]+" with "+c[1], err, c[2])
	}
}

func TestNobodyLeavesAClusterThatIsNotAvailable(t *testing.T) {
	r := newRig(t, map[model.Op]string{model.OpObserve: `{"available": false, "reason": "no quorum"}`})
	wantError(t, "leave", r.Leave(t.Context(), r.cluster, r.cluster.Members[0]), "no quorum")
	wantError(t, "hasLeft", r.HasLeft(t.Context(), r.cluster, r.cluster.Members[0]), "no quorum")
	if slices.Contains(r.ran, model.OpLeave) {
		t.Error("the step leave has run")
	}
}

func TestOutputThatAChangeRefusesFailsByHandToo(t *testing.T) {
	for _, c := range [][3]string{
		{"observe", settled, ""},
		{"observe", "", `with "available"`},
		{"observe", "starting\n" + settled, "one JSON object"},
		{"observe", settled + settled, "more follows"},
		{"observe", `{"available": true, "setled": true}`, `"setled"`},
		{"join", "", ""},
		{"join", "OK", "one JSON object"},
		{"drain", "done", "how much is left"},
	} {
		r := newRig(t, map[model.Op]string{model.Op(c[0]): c[1]})
		wantError(t, c[0]+" that prints "+c[1], r.RunStep(t.Context(), r.cluster, model.Op(c[0]), r.cluster.Members[0]), c[2])
	}
}

func TestOnlyListedUpgradesAreAllowed(t *testing.T) {
	for next, want := range map[string]string{"2.14.9": "", "2.15.0": "", "2.150.0": "does not support", "3.0.0": "it goes to 2.15", "2.13.0": "does not support"} {
		r := newRig(t, map[model.Op]string{model.OpObserve: settled, model.OpVersion: next})
		r.Folder.Upgrades = map[string][]string{"2.14": {"2.15"}, "2.15": {"3.0"}}
		_, err := r.CheckVersion(t.Context(), r.cluster, &model.Launch{InstanceInfo: r.cluster.Members[0], Spec: new(model.GroupSpec).Info()})
		wantError(t, next, err, want)
	}
}
