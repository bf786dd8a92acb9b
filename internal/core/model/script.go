package model

import (
	"context"
	"encoding/json"
	"io"
	"strings"
)

// The exit codes with which a hook says more than yes.
const (
	// ExitNotYet asks for the hook to be run again. It is EX_TEMPFAIL.
	ExitNotYet = 75
	// ExitNo is a no that no crash gives by chance.
	ExitNo = 110
)

// FolderType is the catalog's name for flavors that are folders. The type of one is "folder/NAME".
const FolderType = "folder"

// Kind returns the catalog's name for the adapter.
func (a Adapter) Kind() string {
	kind, _, _ := strings.Cut(a.Type, "/")
	return kind
}

// RunsHooks reports whether commands that the user wrote take part in the group's steps.
func (s *GroupSpec) RunsHooks() bool { return len(s.Hooks) > 0 || s.Flavor.Kind() == FolderType }

// Script is a run of a flavor's own hook program. It follows the rules of a spec's hooks.
type Script struct {
	Command
	Step Op
	// Dir is the folder that it runs in. On a host, it runs in a copy.
	Dir string
	// On is the instance that it concerns, or nil for the group.
	On *InstanceInfo
	// At, if set, is what a former member has left, on whose machine it runs.
	At *Remains
	// Changes says that it may change something.
	Changes bool
	// Extra holds more variables, as NAME=VALUE, and Input is the field `flavor` of its input.
	Extra []string
	Input json.RawMessage
	// Feed takes the place of that input, and Stream gets standard output.
	Feed   io.Reader
	Stream io.Writer
}

// Scripted is a flavor whose steps are runs of a program.
type Scripted interface {
	// Takes reports whether it has a part in one of StepsOf. It has the methods of all.
	Takes(op Op) bool
	// Declared lists the steps of the program.
	Declared() []Op
	// RunStep runs the program for a step, and does no more.
	RunStep(ctx context.Context, c *Cluster, step Op, in *InstanceInfo) error
}

// HookRun is what a hook was given, and what came of it.
type HookRun struct {
	Command  []string        `json:"command"`
	Env      []string        `json:"env"`
	Input    json.RawMessage `json:"input"`
	Stdout   string          `json:"stdout"`
	Stderr   string          `json:"stderr"`
	ExitCode int             `json:"exitCode"`
	// Answer is what ebb takes that for.
	Answer string `json:"answer"`
}
