// Package cli is ebb's command line. It reaches the controller through the API and nothing else.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
)

// The exit codes.
const (
	exitDone       = 0
	exitError      = 1
	exitUsage      = 2
	exitRefused    = 3
	exitHalted     = 4
	exitTimeout    = 5
	exitPaused     = 6
	exitSuperseded = 7
	exitWouldAct   = 8
	// exitInterrupted is what shells report for a command that Ctrl-C has ended.
	exitInterrupted = 130
)

// app is one run of the command line.
type app struct {
	catalog adapter.Catalog
	stdin   io.Reader
	// out and errs make control characters harmless. raw is standard output as it is.
	out, errs *screen
	raw       io.Writer
	server    string
	output    string
	link      *link
	// finishes says that the command sees a change through, even if that takes the controllers down.
	finishes bool
}

// exit is an error with an exit code. Its message may be empty, if all has been said.
type exit struct {
	code    int
	message string
}

func (e *exit) Error() string { return e.message }

func exitf(code int, format string, args ...any) error {
	return &exit{code: code, message: fmt.Sprintf(format, args...)}
}

// Main runs a command, and returns its exit code.
func Main(ctx context.Context, catalog adapter.Catalog, args []string) int {
	a := &app{catalog: catalog, stdin: os.Stdin, out: newScreen(os.Stdout), errs: newScreen(os.Stderr), raw: os.Stdout}
	root, ran := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	code := codeOf(err)
	if !*ran {
		code, err = exitUsage, fmt.Errorf("%s\nSee: %s --help", strings.TrimSpace(err.Error()), cmd.CommandPath())
	} else if ctx.Err() != nil && code == exitError {
		return exitInterrupted
	}
	if message := err.Error(); message != "" {
		a.errs.line("%s %s", a.errs.paint(red, "ebb:"), indent(message))
	}
	return code
}

// indent sets the lines after the first in.
func indent(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i := 1; i < len(lines); i++ {
		if !strings.HasPrefix(lines[i], "  ") && lines[i] != "" {
			lines[i] = "  " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

func notFound(err error) bool {
	var refusal *api.Error
	return errors.As(err, &refusal) && refusal.Code == api.NotFound
}

func codeOf(err error) int {
	var coded *exit
	var refusal *api.Error
	switch {
	case errors.As(err, &coded):
		return coded.code
	case !errors.As(err, &refusal):
		return exitError
	}
	switch refusal.Code {
	case api.Invalid, api.NotFound:
		return exitUsage
	case api.Unsafe, api.Unconfirmed:
		return exitRefused
	case api.Halted:
		return exitHalted
	default:
		return exitError
	}
}

// root returns the tree of commands, and whether one of them has got past its arguments.
func (a *app) root() (root *cobra.Command, ran *bool) {
	ran = new(bool)
	root = &cobra.Command{
		Use:   "ebb",
		Short: "Grow, shrink, roll, repair and tear down groups of stateful instances, without losing data",
		Long: "ebb grows, shrinks, rolls, repairs and tears down groups of stateful instances, without losing data.\n\n" +
			"A target is STACK, STACK/GROUP or STACK/GROUP/INSTANCE, or an ending of one that is unambiguous. " +
			"State lives in $EBB_HOME, by default ~/.local/state/ebb.\n\n" +
			"Exit codes: 0 done, 1 error, 2 bad usage or spec, 3 refused, 4 halted or rolled back, 5 timed out, 6 paused, " +
			"7 superseded, 8 plan --check found a change.",
		Example:       "  ebb init && ebb apply\n  ebb scale kv 5\n  ebb status",
		SilenceErrors: true, SilenceUsage: true, Version: version(),
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if a.output != "" && a.output != "json" && a.output != "text" && (a.output != "markdown" || cmd.Name() != "plan") {
				return fmt.Errorf("-o takes json or text, or for plan markdown, and not %q", a.output)
			}
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			*ran = err == nil
			return err
		},
	}
	root.SetVersionTemplate("ebb {{.Version}}\n")
	root.PersistentFlags().StringVar(&a.server, "server", os.Getenv("EBB_SERVER"), "the `address` of a remote controller, or several with commas; needs EBB_TOKEN")
	root.PersistentFlags().StringVarP(&a.output, "output", "o", "", "the `format` of the output: text or json, or for plan markdown")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Specs", []*cobra.Command{
			a.initCommand(), a.validateCommand(), a.checkCommand(), a.simulateCommand(), a.planCommand(), a.applyCommand(), a.updateCommand(), a.schemaCommand(),
			a.importCommand(), a.discoverCommand(), a.adoptCommand(),
		}},
		{"Looking", []*cobra.Command{
			a.statusCommand(), a.whyCommand(), a.waitCommand(), a.logsCommand(), a.eventsCommand(), a.changesCommand(),
			a.hostsCommand(), a.volumesCommand(), a.cleanupsCommand(), a.actionsCommand(), a.connectCommand(), a.uiCommand(),
		}},
		{"Changing", append(a.changeCommands(), a.rotateCommand(), a.maintainCommand(), a.runCommand())},
		{"Data", []*cobra.Command{a.snapshotCommand(), a.recoverCommand()}},
		{"Your own software", []*cobra.Command{a.flavorCommand(), a.hookCommand()}},
		{"The controller", []*cobra.Command{
			a.serveCommand(), a.shutdownCommand(), a.controllersCommand(), a.tokenCommand(), a.backupCommand(), a.restoreCommand(),
			a.versionCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for _, cmd := range section.commands {
			cmd.GroupID = section.title
			root.AddCommand(cmd)
		}
	}
	a.polish(root)
	return root, ran
}

// first returns the first argument, if there is one.
func first(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
