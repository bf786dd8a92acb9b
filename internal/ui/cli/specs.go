package cli

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec"
	"example.com/ebb/internal/spec/bundle"
)

// specFlags name a spec file.
type specFlags struct {
	file           string
	vars, varFiles []string
}

func (f *specFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.file, "file", "f", "ebb.yaml", "the spec `file`, or - for standard input")
	cmd.Flags().StringArrayVar(&f.vars, "var", nil, "set a variable of the spec, as `NAME=VALUE`")
	cmd.Flags().StringArrayVar(&f.varFiles, "var-file", nil, "set variables from a YAML `file`; a later file wins, and so does --var")
	_ = cmd.MarkFlagFilename("file", "yaml", "yml", "json") // the flag exists
}

// readSpec reads and checks a spec file. It returns it as the controller is sent it, and as a model.
func (a *app) readSpec(f *specFlags) (file *api.Spec, stack *model.StackSpec, err error) {
	file = &api.Spec{Name: f.file, Vars: map[string]string{}, Machine: home.Machine()}
	for _, name := range f.varFiles {
		source, err := spec.ReadFile(name)
		if err != nil {
			return nil, nil, exitf(exitUsage, "%v", err)
		}
		vars, err := spec.ParseVars(source, name)
		if err != nil {
			return nil, nil, &specError{exit{exitUsage, err.Error()}, err}
		}
		maps.Copy(file.Vars, vars)
	}
	for _, assignment := range f.vars {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, nil, exitf(exitUsage, "--var takes NAME=VALUE, and not %q", assignment)
		}
		file.Vars[name] = value
	}
	if f.file == "-" {
		file.Name = "standard input"
		file.Bytes, err = io.ReadAll(io.LimitReader(a.stdin, 9<<20)) // the reader refuses what is over its limit
	} else {
		file.Bytes, err = spec.ReadFile(f.file)
	}
	if _, absent := os.Lstat(f.file); err != nil && errors.Is(absent, fs.ErrNotExist) && f.file == "ebb.yaml" {
		return nil, nil, exitf(exitUsage, "%v\nName a spec with -f, or write one: ebb init", err)
	} else if err != nil {
		return nil, nil, exitf(exitUsage, "%v", err)
	}
	if file.Dir, err = filepath.Abs(filepath.Dir(f.file)); err != nil {
		return nil, nil, err
	}
	if stack, err = spec.Parse(file.Bytes, spec.Options{Name: file.Name, Dir: file.Dir, Vars: file.Vars, Catalog: a.catalog}); err != nil {
		return nil, nil, &specError{exit{exitUsage, err.Error()}, err}
	}
	if file.Folders, file.Sources = stack.Folders, stack.Sources; len(stack.Include) > 0 {
		if file.Included, err = bundle.Pack(file.Dir, stack.Include, bundle.SecretFiles(stack)...); err != nil {
			return nil, nil, exitf(exitUsage, "%v", err)
		}
	}
	if utf8.Valid(file.Bytes) {
		file.Text, file.Bytes = string(file.Bytes), nil
	}
	return file, stack, nil
}

// specError is a spec's faults, with their exit code.
type specError struct {
	exit  exit
	cause error
}

func (e *specError) Error() string   { return e.exit.message }
func (e *specError) Unwrap() []error { return []error{&e.exit, e.cause} }

// specRequest puts the spec into a request. A size that the group cannot have is unsafe, not malformed.
func (a *app) specRequest(f *specFlags, req *api.Request) (stack *model.StackSpec, err error) {
	req.Spec, stack, err = a.readSpec(f)
	if faults := (*spec.Faults)(nil); errors.As(err, &faults) && faults.Unsafe() {
		return nil, exitf(exitRefused, "%v", err)
	}
	return stack, err
}

// validation is the JSON of validate.
type validation struct {
	Valid    bool             `json:"valid"`
	Stack    string           `json:"stack,omitempty"`
	Groups   []validatedGroup `json:"groups,omitempty"`
	Faults   []spec.Fault     `json:"faults,omitempty"`
	Warnings []string         `json:"warnings,omitempty"`
}

type validatedGroup struct {
	Name     string `json:"name"`
	Size     int    `json:"size"`
	Revision string `json:"revision"`
}

func (a *app) validateCommand() *cobra.Command {
	var flags specFlags
	cmd := &cobra.Command{
		Use: "validate", Short: "Check a spec, without a controller", Example: "  ebb validate -f shop.yaml --var version=2", Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, stack, err := a.readSpec(&flags)
			if faults := (*spec.Faults)(nil); errors.As(err, &faults) && a.output == "json" {
				return errors.Join(err, printJSON(a.raw, validation{Faults: faults.List}))
			} else if err != nil {
				return err
			}
			result, instances := validation{Valid: true, Stack: stack.Name, Warnings: stack.Warnings}, 0
			for _, name := range slices.Sorted(maps.Keys(stack.Groups)) {
				g := stack.Groups[name]
				result.Groups, instances = append(result.Groups, validatedGroup{name, g.Size, g.Revision}), instances+g.Size
			}
			return show(a, result, func() {
				a.out.line("%s is valid: stack %s, %s, %s", flags.file, stack.Name, model.Count(len(stack.Groups), "group"), model.Count(instances, "instance"))
				for _, text := range stack.Warnings {
					a.out.line("%s %s", a.out.paint(yellow, "Warning:"), text)
				}
			})
		},
	}
	flags.register(cmd)
	return cmd
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print a JSON Schema of the spec, for editors", Example: "  ebb schema > ebb.schema.json", Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := a.raw.Write(spec.Schema(a.catalog))
			return err
		},
	}
}

func applyFlags(cmd *cobra.Command, req *api.Request) {
	cmd.Flags().BoolVar(&req.Prune, "prune", false, "destroy the groups and detach the volumes that the spec no longer has")
	cmd.Flags().BoolVar(&req.KeepSize, "keep-size", false, "leave the sizes of existing groups as they are")
	cmd.Flags().BoolVar(&req.Resume, "resume", false, "also clear halts and pauses, to fix forward")
}

// specChange makes a command that sends a spec.
func (a *app) specChange(cmd *cobra.Command, req *api.Request) *cobra.Command {
	var flags specFlags
	flags.register(cmd)
	return a.changing(cmd, req, func(args []string) error {
		req.Target = first(args)
		_, err := a.specRequest(&flags, req)
		return err
	})
}

func (a *app) applyCommand() *cobra.Command {
	req := &api.Request{Kind: "apply"}
	cmd := &cobra.Command{
		Use: "apply", Short: "Make the world match a spec", Args: takes(0, 0),
		Example: "  ebb apply\n  ebb apply -f shop.yaml --var version=2 --yes\n  ebb apply --plan shop.plan",
	}
	var flags specFlags
	flags.register(cmd)
	applyFlags(cmd, req)
	saved := cmd.Flags().String("plan", "", "apply just the plan in this `file`, without asking; exit with 3 if it is stale")
	return a.changing(cmd, req, func([]string) error {
		if !cmd.Flags().Changed("plan") {
			_, err := a.specRequest(&flags, req)
			return err
		}
		for _, flag := range []string{"file", "var", "var-file", "prune", "keep-size", "resume"} {
			if cmd.Flags().Changed(flag) {
				return exitf(exitUsage, "--%s would change the plan, so give it to `ebb plan --out` and not to `ebb apply --plan`", flag)
			}
		}
		return readPlan(*saved, req)
	})
}

func (a *app) updateCommand() *cobra.Command {
	req, readySecs := &api.Request{Kind: "update"}, 0
	cmd := &cobra.Command{
		Use: "update GROUP", Short: "Apply one group of a spec, with other limits if given", Args: takes(1, 1),
		Example: "  ebb update web --max-growth 25% --min-alive 3 --ready-secs 10", ValidArgsFunction: a.completeTargets(2, 2),
		PreRun: func(cmd *cobra.Command, _ []string) {
			if cmd.Flags().Changed("ready-secs") {
				req.ReadySecs = &readySecs
			}
		},
	}
	cmd.Flags().StringVar(&req.MaxGrowth, "max-growth", "", "how many instances may exist above the size: a `count` or a percentage")
	cmd.Flags().StringVar(&req.MinAlive, "min-alive", "", "the fewest that must stay healthy and serving: a `count` or a percentage")
	cmd.Flags().IntVar(&readySecs, "ready-secs", 0, "how many `seconds` an updated instance stays healthy before it counts")
	applyFlags(cmd, req)
	return a.specChange(cmd, req)
}
