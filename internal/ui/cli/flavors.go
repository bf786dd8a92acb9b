package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/folder"
	"example.com/ebb/internal/flavor/folder/conformance"
	"example.com/ebb/internal/spec"
)

func (a *app) flavorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "flavor", Short: "List flavors, or write and test one of your own", Example: "  ebb flavor new flavors/mine\n  ebb flavor test flavors/mine"}
	wrap := &cobra.Command{
		Use: "wrap CONTROL PROGRAM STEP", Short: "Run a step with the faults of flavor test, which calls this", Hidden: true,
		Example: "  ebb flavor wrap /tmp/control ./hook drain", Args: takes(3, 3),
		RunE: func(_ *cobra.Command, args []string) error {
			return &exit{code: conformance.Wrap(args[0], args[1], args[2])}
		},
	}
	cmd.AddCommand(a.flavorListCommand(), a.flavorNewCommand(), a.flavorTestCommand(), wrap)
	return cmd
}

// listedFlavor is the JSON of flavor list. One that is built in has no From.
type listedFlavor struct {
	Name    string `json:"name"`
	From    string `json:"from,omitempty"`
	Summary string `json:"summary,omitempty"`
	Problem string `json:"problem,omitempty"`
}

func (a *app) flavorListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list [DIR]", Short: "List the flavors that are built in, and the folders in DIR, by default ./flavors", Example: "  ebb flavor list", Args: takes(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			var flavors []listedFlavor
			for _, name := range slices.Sorted(maps.Keys(a.catalog.BuiltInFlavors())) {
				flavors = append(flavors, listedFlavor{Name: name})
			}
			parent := cmp.Or(first(args), "flavors")
			entries, err := os.ReadDir(parent)
			if err != nil && len(args) > 0 {
				return exitf(exitUsage, "%v", err)
			}
			for _, entry := range entries {
				dir := filepath.Join(parent, entry.Name())
				if _, err := os.Stat(filepath.Join(dir, spec.Manifest)); err != nil {
					continue
				}
				if info, err := spec.ReadFolder(dir); err != nil {
					flavors = append(flavors, listedFlavor{Name: entry.Name(), From: dir, Problem: err.Error()})
				} else {
					flavors = append(flavors, listedFlavor{Name: info.Name, From: dir, Summary: info.Summary})
				}
			}
			return show(a, struct {
				Flavors []listedFlavor `json:"flavors"`
			}{flavors}, func() { a.out.flavors(flavors) })
		},
	}
}

func (s *screen) flavors(flavors []listedFlavor) {
	var rows []row
	for _, f := range flavors {
		written := "{type: " + f.Name + "}"
		if f.From != "" {
			written = "{from: " + f.From + "}"
		}
		rows = append(rows, row{cells: plain(f.Name, written, oneLine(cmp.Or(f.Problem, f.Summary, "built in")))})
	}
	s.table("", []string{"NAME", "IN A SPEC", "ABOUT"}, rows)
}

func (a *app) flavorNewCommand() *cobra.Command {
	return &cobra.Command{
		Use: "new DIR", Short: "Write a small flavor that works with nothing installed", Example: "  ebb flavor new flavors/mine", Args: takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := args[0]
			if entries, err := os.ReadDir(dir); len(entries) > 0 {
				return exitf(exitRefused, "%s is not empty, and is left as it is", dir)
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) || dir == "" {
				return exitf(exitUsage, "cannot write a flavor in %q: %v", dir, err)
			}
			if err := folder.WriteStarter(dir); err != nil {
				return err
			}
			a.out.line("Wrote %s. Begin with its %s.", dir, spec.Manifest)
			a.out.line("Test it: ebb flavor test %s", dir)
			a.out.line("Use it in a group: flavor: {from: %s}", dir)
			return nil
		},
	}
}

func (a *app) flavorTestCommand() *cobra.Command {
	o, deadline := conformance.Options{}, model.Duration(time.Minute)
	cmd := &cobra.Command{
		Use: "test DIR", Short: "Take a flavor through a cluster's life on this machine, with faults", Args: takes(1, 1),
		Example: "  ebb flavor test flavors/mine\n  ebb flavor test flavors/nats --set tls=auto --set program=/opt/nats-server",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Folder, err = spec.ReadFolder(args[0]); err != nil {
				return exitf(exitUsage, "%v", err)
			}
			if i := slices.IndexFunc(o.Settings, func(s string) bool { return !strings.Contains(s, "=") || strings.ContainsAny(s, "\r\n") }); i >= 0 {
				return exitf(exitUsage, "--set takes NAME=VALUE on one line, and not %q", o.Settings[i])
			}
			if o.Dir, err = filepath.Abs(args[0]); err != nil {
				return err
			}
			if o.Binary, err = os.Executable(); err != nil {
				return err
			}
			o.Deadline = deadline.Std()
			o.Passed = func(stage string, took time.Duration) {
				a.out.line("%s %s (%s)", a.out.paint(green, "ok"), stage, span(took))
			}
			tested, err := conformance.Run(cmd.Context(), o)
			if err != nil {
				return err
			}
			a.out.line("%s passes. These steps were killed and run again: %s.", o.Folder.Name, strings.Join(tested, ", "))
			if rest := slices.DeleteFunc(o.Folder.Steps, func(op model.Op) bool { return slices.Contains(tested, string(op)) }); len(rest) > 0 {
				a.out.line("Not reached: %s.", strings.ReplaceAll(strings.Trim(fmt.Sprint(rest), "[]"), " ", ", "))
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&o.Settings, "set", nil, "give a setting, as `NAME=VALUE`")
	cmd.Flags().Var(durationFlag{&deadline}, "deadline", "how long a step may go without progress")
	cmd.Flags().BoolVar(&o.Keep, "keep", false, "leave the cluster running if the test fails")
	return cmd
}
