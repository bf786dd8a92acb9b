package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// widestHelp keeps the lines of help readable on a wide terminal.
const widestHelp = 100

// listed matches a command or a flag in help, up to where its description begins.
var listed = regexp.MustCompile(`^  +(-.*?  +|[a-z]+ +)`)

// polish completes the tree of commands with what concerns them all: help, completion and the
// errors of usage.
func (a *app) polish(root *cobra.Command) {
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) { a.out.help(cmd) })
	root.SetHelpCommand(&cobra.Command{
		Use: "help [COMMAND]", Short: "Explain a command", Example: "  ebb help apply",
		RunE: func(_ *cobra.Command, args []string) error {
			cmd, _, err := root.Find(args)
			if err != nil {
				return exitf(exitUsage, "%v", err)
			}
			cmd.InitDefaultHelpFlag()
			return cmd.Help()
		},
		ValidArgsFunction: func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			for _, cmd := range root.Commands() {
				if cmd.IsAvailableCommand() {
					names = append(names, cmd.Name())
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
	})
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if _, number, ok := strings.Cut(err.Error(), "' in -"); ok && strings.Trim(number, "0123456789") == "" {
			return fmt.Errorf("-%s is not a flag, and no argument can be negative", number)
		}
		return err
	})
	root.AddCommand(a.completionCommand())
	for _, cmd := range root.Commands() {
		// Otherwise a shell offers the names of files.
		for _, cmd := range append(cmd.Commands(), cmd) {
			if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil && !strings.Contains(cmd.Use, "FILE") && !strings.Contains(cmd.Use, "PATH") {
				cmd.ValidArgsFunction = cobra.NoFileCompletions
			}
		}
	}
}

func (s *screen) help(cmd *cobra.Command) {
	about := cmd.Long
	if about == "" {
		about = cmd.Short + "."
	}
	for line := range strings.Lines(about + "\n\n" + cmd.UsageString()) {
		line = strings.TrimRight(line, " \n")
		fmt.Fprintln(s.w, wrap(line, min(s.columns, widestHelp), len(listed.FindString(line))))
	}
}

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "completion SHELL", Short: "Print completion for bash, zsh or fish", Args: takes(1, 1), ValidArgs: []string{"bash", "zsh", "fish"},
		Long: "Print a script that completes commands, flags, and the names of stacks, groups and instances. In bash it needs the package bash-completion.",
		Example: "  source <(ebb completion bash)\n  ebb completion zsh > \"${fpath[1]}/_ebb\"\n" +
			"  ebb completion fish > ~/.config/fish/completions/ebb.fish",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(a.raw, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.raw)
			case "fish":
				return cmd.Root().GenFishCompletion(a.raw, true)
			}
			return exitf(exitUsage, "there is completion for bash, zsh and fish, and not for %q", args[0])
		},
	}
}

// takes checks the number of arguments, and names those that the command wants.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			if arg == "" { // as from a variable that is not set; it must not come to mean everything
				return errors.New("an argument is empty")
			}
		}
		switch {
		case len(args) > most && cmd.HasSubCommands():
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			return fmt.Errorf("%s has no command %q; it has %s", cmd.CommandPath(), args[0], strings.Join(names, ", "))
		case len(args) < least || len(args) > most:
			return fmt.Errorf("usage: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}
