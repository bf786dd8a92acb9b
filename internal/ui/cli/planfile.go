package cli

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

const planFormat = 1

// planFile is what `plan --out` writes. Plan is what was shown, and its seal is what binds.
type planFile struct {
	Format  int         `json:"ebbPlan"`
	Plan    *api.Plan   `json:"plan"`
	Request api.Request `json:"request"`
}

// checkSavable refuses to put a key or a secret into a plan's file, or that file in the place of another kind.
func checkSavable(out string, file *api.Spec, stack *model.StackSpec) error {
	if out == "" || out == "-" {
		return exitf(exitUsage, "--out takes the name of a file")
	}
	if info, err := os.Stat(out); err == nil && (!info.Mode().IsRegular() || info.Size() > 0) {
		if _, err := loadPlan(out); err != nil {
			return exitf(exitUsage, "%s exists and is not a plan, so it is not overwritten", out)
		}
	}
	included, _ := bundle.Files(file.Included) // it has just been packed, or is empty
	carried := slices.AppendSeq(slices.Collect(maps.Keys(included)), maps.Keys(file.Sources))
	for from, archive := range file.Folders {
		files, _ := bundle.Files(archive) // likewise
		for name := range files {
			carried = append(carried, filepath.Join(from, name))
		}
	}
	private, sources := append(bundle.SecretFiles(stack), bundle.KeyFiles(stack)...), adapter.Sources{Dir: file.Dir}
	for _, name := range slices.Sorted(slices.Values(carried)) {
		info, err := os.Stat(sources.Path(name))
		if err == nil && slices.ContainsFunc(private, func(secret fs.FileInfo) bool { return os.SameFile(secret, info) }) {
			return exitf(exitUsage, "a saved plan holds no secret, and the spec would take %s along\nPut that on the controllers, and name it by its path there.", name)
		}
	}
	return nil
}

// uncarriedPrograms warns of each program in the spec's folder that the spec names and does not include.
func uncarriedPrograms(file *api.Spec, stack *model.StackSpec) (warnings []string) {
	included, _ := bundle.Files(file.Included) // it has just been packed, or is empty
	groups, _ := json.Marshal(stack.Groups)    // plain data
	for words := json.NewDecoder(bytes.NewReader(groups)); ; {
		token, err := words.Token()
		if err != nil {
			return slices.Compact(slices.Sorted(slices.Values(warnings)))
		}
		path, _ := token.(string)
		if _, carried := included[filepath.Clean(path)]; carried || !strings.Contains(path, "/") || !filepath.IsLocal(path) {
			continue
		}
		if info, err := os.Stat(filepath.Join(file.Dir, path)); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
			warnings = append(warnings, path+" is not under `include`, so the saved plan does not carry it, and runs whatever the controller finds there.")
		}
	}
}

func writePlan(path string, req api.Request, plan *api.Plan) error {
	if plan.Seal == nil {
		return exitf(exitError, "the controller is an older ebb, which cannot apply a saved plan")
	}
	data, err := json.MarshalIndent(planFile{Format: planFormat, Plan: plan, Request: req}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o600)
}

func loadPlan(path string) (*planFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, exitf(exitUsage, "cannot read the plan: %v", err)
	}
	var saved planFile
	switch err := json.Unmarshal(data, &saved); {
	case saved.Format > planFormat:
		return nil, exitf(exitUsage, "%s was saved by a newer ebb", path)
	case err != nil || saved.Format != planFormat || saved.Plan == nil || saved.Plan.Seal == nil || saved.Request.Kind != "apply" || saved.Request.Spec == nil:
		return nil, exitf(exitUsage, "%s is not a whole plan from `ebb plan --out`", path)
	}
	return &saved, nil
}

// readPlan makes a request the one that a saved plan was made for. Only --in-window may be added to it.
func readPlan(path string, req *api.Request) error {
	saved, err := loadPlan(path)
	if err == nil {
		saved.Request.Seal, saved.Request.InWindow = saved.Plan.Seal, saved.Request.InWindow || req.InWindow
		*req = saved.Request
	}
	return err
}
