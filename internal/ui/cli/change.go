package cli

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// waitFlags say how long a command watches.
type waitFlags struct {
	detach  bool
	timeout model.Duration
}

// durationFlag reads a duration as a spec does, and a bare number as seconds.
type durationFlag struct{ *model.Duration }

func (durationFlag) Type() string { return "duration" }

func (f durationFlag) String() string {
	if *f.Duration == 0 {
		return ""
	}
	return f.Duration.String()
}

func (f durationFlag) Set(text string) error {
	if _, err := strconv.ParseUint(text, 10, 32); err == nil {
		text += "s"
	}
	return f.UnmarshalText([]byte(text))
}

func (f *waitFlags) registerTimeout(cmd *cobra.Command) {
	cmd.Flags().Var(durationFlag{&f.timeout}, "timeout", "stop watching after this long, with exit code 5; the work goes on")
}

// bound returns a context that ends when the time-out passes.
func (f *waitFlags) bound(ctx context.Context) (context.Context, func()) {
	if f.timeout == 0 || f.timeout == model.Forever {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, f.timeout.Std())
}

// changing completes a command that asks for a change. fill gives the request its arguments.
func (a *app) changing(cmd *cobra.Command, req *api.Request, fill func(args []string) error) *cobra.Command {
	var flags waitFlags
	cmd.Flags().BoolVarP(&req.Yes, "yes", "y", false, "agree to steps that cannot be undone")
	cmd.Flags().BoolVar(&flags.detach, "detach", false, "return once the change is stored")
	if flags.registerTimeout(cmd); engine.Kind(req.Kind).CanWait() {
		cmd.Flags().BoolVar(&req.InWindow, "in-window", false, "begin steps only while the window of each group is open")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := fill(args); err != nil {
			return err
		}
		if a.output == "json" { // standard output is for the result alone
			a.out = a.errs
		}
		accepted, err := a.submit(cmd.Context(), req)
		if req.Kind == "destroy" && codeOf(err) == exitUsage && a.isGone(cmd.Context(), args) {
			a.out.line("%s is gone already.", req.Target)
			return nil
		} else if err != nil {
			return err
		}
		if flags.detach {
			err = a.detach(cmd.Context(), accepted)
		} else {
			err = a.followChange(cmd.Context(), accepted, &flags)
		}
		if a.output == "json" {
			err = errors.Join(err, printJSON(a.raw, accepted))
		}
		return err
	}
	return cmd
}

// isGone reports whether the history says that a target was destroyed, so that a destroy can be repeated.
func (a *app) isGone(ctx context.Context, args []string) bool {
	list, err := get[api.Changes](ctx, a, "/v1/changes", targetQuery(args))
	if err != nil || len(list.Changes) == 0 {
		return false
	}
	last := list.Changes[len(list.Changes)-1]
	p, err := get[api.Progress](ctx, a, "/v1/progress", targetQuery(args))
	return err == nil && p.Gone && last.Kind != "release"
}

// submit stores a request. It shows the plan, and asks first if that has steps that cannot be undone.
func (a *app) submit(ctx context.Context, req *api.Request) (*api.Accepted, error) {
	req.Key, a.finishes = rand.Text(), req.Kind == "destroy"
	for {
		stop := a.showDownloads(ctx)
		accepted, err := send[api.Accepted](ctx, a, http.MethodPost, "/v1/changes", req)
		stop()
		var refusal *api.Error
		if !errors.As(err, &refusal) || refusal.Plan == nil {
			a.finishes = a.finishes || err == nil && accepted.Plan.Consent != "" && (req.Kind == "apply" || req.Kind == "scale")
			if err == nil && req.Confirm == "" && req.Kind != "run" && req.Kind != "snapshot" {
				a.out.plan(&accepted.Plan)
			}
			return accepted, err
		}
		if req.Confirm != "" {
			a.out.line("\nThings have changed since that plan was made.")
		}
		a.out.plan(refusal.Plan)
		if err := a.confirm(ctx); err != nil {
			return nil, err
		}
		req.Confirm = cmp.Or(refusal.Plan.Consent, refusal.Plan.Basis)
	}
}

func (a *app) confirm(ctx context.Context) error {
	if file, ok := a.stdin.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return exitf(exitRefused, "this cannot be undone, and there is no terminal to ask on; nothing was changed. To agree, add --yes")
	}
	fmt.Fprint(a.errs.w, "Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		a.errs.line("")
	}
	return exitf(exitRefused, "not agreed to; nothing was changed")
}

// targetChange makes a command whose only argument is a target of between these many parts.
func (a *app) targetChange(use, short, example string, least, most int) (*cobra.Command, *api.Request) {
	kind, _, _ := strings.Cut(use, " ")
	req := &api.Request{Kind: kind}
	cmd := &cobra.Command{Use: use, Short: short, Example: example, Args: takes(1, 1), ValidArgsFunction: a.completeTargets(least, most)}
	return a.changing(cmd, req, func(args []string) error {
		if req.Target = first(args); req.All == (req.Target != "") {
			return exitf(exitUsage, "name one target, or give --all")
		}
		if len(args) > 1 {
			req.More = args[1:]
		}
		return nil
	}), req
}

func (a *app) changeCommands() []*cobra.Command {
	commands := []*cobra.Command{a.scaleCommand()}
	for _, c := range []struct {
		use, short, example string
		least, most         int
	}{
		{"remove INSTANCE", "Remove one member, and lower the size", "  ebb remove kv-2\n  ebb remove demo/kv/kv-2 --force\n  ebb remove demo/kv --member 8e9e05c52164694d", 3, 3},
		{"replace TARGET...", "Swap instances for fresh ones", "  ebb replace kv-2 kv-5\n  ebb replace demo/kv\n  ebb replace kv-2 --to machines-4\n  ebb replace machines-2 --force", 1, 3},
		{"restart TARGET", "Restart instances in place, the leader last", "  ebb restart kv", 1, 3},
		{"stop TARGET", "Switch instances off, keeping their identity and data", "  ebb stop demo", 1, 3},
		{"start TARGET", "Switch stopped instances on", "  ebb start demo", 1, 3},
		{"pause TARGET", "Change nothing more until resume", "  ebb pause kv", 1, 2},
		{"resume TARGET", "Clear a pause or a halt, and try again", "  ebb resume kv", 1, 2},
		{"rollback TARGET", "Clear a halt, and return to the last good spec", "  ebb rollback kv", 1, 2},
		{"destroy TARGET", "Take a stack or a group down, in order; volumes are retained", "  ebb destroy demo\n  ebb destroy --all --destroy-data --yes", 1, 3},
		{"release TARGET", "Stop managing a stack or a group, and leave all of it running", "  ebb release demo/kv", 1, 2},
		{"cordon HOST", "Place no new guest on a host", "  ebb cordon machines-2", 3, 3},
		{"uncordon HOST", "Let a host take new guests again", "  ebb uncordon machines-2", 3, 3},
	} {
		cmd, req := a.targetChange(c.use, c.short, c.example, c.least, c.most)
		if req.Kind == "remove" || req.Kind == "destroy" {
			cmd.Flags().BoolVar(&req.Force, "force", false, "skip the drain, the budget and confirmations that cannot be had; the data is kept")
		}
		if req.Kind == "remove" || req.Kind == "destroy" || req.Kind == "replace" {
			cmd.Flags().BoolVar(&req.DestroyData, "destroy-data", false, "delete the volumes too")
		}
		switch req.Kind {
		case "destroy":
			cmd.Flags().BoolVar(&req.All, "all", false, "destroy every stack")
			cmd.Args = takes(0, 1)
		case "remove":
			cmd.Flags().StringVar(&req.Member, "member", "", "name a group, and remove the member with this `ID` that its cluster has and ebb has no record of")
		case "replace":
			cmd.Args = takes(1, model.MaxSize)
			cmd.Flags().BoolVar(&req.Force, "force", false, "swap only what is dead, without its drain or its cluster's confirmation; the data is kept")
			cmd.Flags().StringVar(&req.To, "to", "", "make the replacement on this `HOST`, or for a machine of an inventory, take the spare at this address")
		case "restart":
			cmd.Flags().BoolVar(&req.AllAtOnce, "all-at-once", false, "restart all members of a cluster that is down for its clients together")
		case "resume":
			cmd.Flags().BoolVar(&req.Now, "now", false, "go on with a change that waits for its window")
			cmd.Flags().BoolVar(&req.AcceptDataLoss, "accept-data-loss", false, "go on with a member that has come back from a restart without its data, or give up a restore")
		}
		commands = append(commands, cmd)
	}
	return commands
}

func (a *app) scaleCommand() *cobra.Command {
	req := &api.Request{Kind: "scale"}
	cmd := &cobra.Command{
		Use: "scale GROUP N", Short: "Resize a group", Example: "  ebb scale kv 5\n  ebb scale demo/kv 3 --yes", Args: takes(2, 2),
		ValidArgsFunction: a.completeTargets(2, 2),
	}
	return a.changing(cmd, req, func(args []string) error {
		size, err := strconv.ParseUint(args[1], 10, 31)
		if err != nil {
			return exitf(exitUsage, "%q is not a size; give a whole number from 0 to %d", args[1], model.MaxSize)
		}
		req.Target, req.Size = args[0], new(int(size))
		return nil
	})
}

// detach says how a stored change stands, without waiting for it.
func (a *app) detach(ctx context.Context, accepted *api.Accepted) error {
	if accepted.Change.Kind == "snapshot" {
		a.out.line("The snapshot is ordered. Follow it: ebb status %s", accepted.Change.Target)
		return nil
	}
	if accepted.Change.State != model.ChangeRunning {
		return a.followChange(ctx, accepted, &waitFlags{})
	}
	a.out.line("Change %d is stored. Follow it: ebb wait %s", accepted.Change.ID, waitTarget(accepted.Change))
	return nil
}

func waitTarget(change *model.Change) string {
	if len(change.Groups) == 1 {
		return string(change.Groups[0])
	}
	return strings.TrimPrefix(change.Target, "--all")
}

func took(change *model.Change) string {
	return span(max(change.Ended.Sub(change.Began), 50*time.Millisecond))
}
