package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/core/model"
)

// exitNotFound is the shell's code for a program that cannot be run.
const exitNotFound = 127

func (a *app) rotateCommand() *cobra.Command {
	req, what := &api.Request{Kind: "rotate"}, []string{string(model.Certificates), string(model.Authority), string(model.Password)}
	var overlap model.Duration
	cmd := &cobra.Command{
		Use: "rotate TARGET certificates|ca|password", Short: "Give a living cluster new credentials: generated ones, or what your files now hold",
		Example: "  ebb rotate kv certificates\n  ebb rotate kv ca --overlap 24h\n  ebb rotate cache password --yes", Args: takes(2, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return what, cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeTargets(1, 2)(cmd, args, typed)
		},
	}
	cmd.Flags().Var(durationFlag{&overlap}, "overlap", "how long the old ca or password still works once ebb connect gives the new")
	return a.changing(cmd, req, func(args []string) error {
		if req.Target, req.What = args[0], args[1]; !slices.Contains(what, req.What) {
			return exitf(exitUsage, "ebb rotates certificates, ca or password, and not %q", req.What)
		}
		if cmd.Flags().Changed("overlap") {
			req.Overlap = overlap.String()
		}
		return nil
	})
}

func (a *app) connectCommand() *cobra.Command {
	return &cobra.Command{
		Use: "connect TARGET [-- CMD]", Short: "Print the variables that a cluster's own client needs, or run it with them",
		Example:           "  ebb connect kv -- etcdctl get x\n  ebb connect cache -- valkey-cli get x\n  eval \"$(ebb connect kv)\"",
		ValidArgsFunction: a.completeTargets(2, 3),
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); (dash < 0 && len(args) == 1 || dash == 1 && len(args) > 1) && args[0] != "" {
				return nil
			}
			return errors.New("usage: ebb connect TARGET [-- CMD [ARG...]]")
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return a.runClient(cmd, args[0], args[1:])
			}
			dir, err := home.Find()
			if err != nil {
				return err
			}
			sum := sha256.Sum256([]byte(a.server + " " + args[0]))
			conn, err := a.fetchConnection(cmd, args[0], home.Dir(dir.Path("connect", fmt.Sprintf("%x", sum[:6]))))
			if err != nil {
				return err
			}
			if a.output == "json" {
				return printJSON(a.raw, struct {
					Env map[string]string `json:"env"`
				}{conn.Env})
			}
			for _, name := range slices.Sorted(maps.Keys(conn.Env)) {
				fmt.Fprintf(a.raw, "export %s=%s\n", name, shell.Quote(conn.Env[name]))
			}
			return nil
		},
	}
}

// fetchConnection asks how to reach a target, and writes the files for that into dir, which only this user can open.
func (a *app) fetchConnection(cmd *cobra.Command, target string, dir home.Dir) (*api.Connection, error) {
	conn, err := get[api.Connection](cmd.Context(), a, "/v1/admin/connect", url.Values{"target": {target}, "dir": {string(dir)}})
	if err != nil || len(conn.Files) == 0 {
		return conn, err
	}
	err = os.MkdirAll(string(dir), 0o700)
	for name, content := range conn.Files {
		if err == nil {
			err = dir.Write(filepath.Base(name), []byte(content))
		}
	}
	return conn, err
}

// runClient runs a command with the target's variables, and with files that last only as long as it does.
func (a *app) runClient(cmd *cobra.Command, target string, words []string) error {
	dir, err := os.MkdirTemp("", "ebb-connect-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	conn, err := a.fetchConnection(cmd, target, home.Dir(dir))
	if err != nil {
		return err
	}
	if slices.Contains(conn.Programs, filepath.Base(words[0])) {
		words = slices.Concat(words[:1], conn.Args, words[1:])
	}
	client := exec.Command(words[0], words[1:]...)
	client.Stdin, client.Stdout, client.Stderr, client.Env = a.stdin, os.Stdout, os.Stderr, os.Environ()
	for name, value := range conn.Env {
		client.Env = append(client.Env, name+"="+value)
	}
	// Ctrl-C reaches the client from the terminal, and it decides what that means. Other signals are passed on.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	if err := client.Start(); err != nil {
		return exitf(exitNotFound, "cannot run %s: %v", words[0], err)
	}
	go func() {
		for sig := range signals {
			if sig != os.Interrupt {
				_ = client.Process.Signal(sig) // it may have just ended
			}
		}
	}()
	failure, failed := errors.AsType[*exec.ExitError](client.Wait())
	if !failed {
		return nil
	}
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return &exit{code: 128 + int(status.Signal())}
	}
	return &exit{code: failure.ExitCode()}
}

// credentials says when a group's certificates expire, and how far a rotation has come.
func (s *screen) credentials(g api.Group) {
	if r := g.Rotation; r != nil {
		s.line("  Rotating its %s: at the stage %s for %s.", r.What, r.Stage, span(time.Since(r.Since)))
	}
	switch c := g.Certificates; {
	case c == nil:
	case c.Expires.Before(time.Now()):
		s.line("  %s", s.paint(red, "A certificate expired at "+stamp(c.Expires)+"."))
	case c.Issued:
		s.line("  %s", s.paint(dim, fmt.Sprintf("Certificates expire in %s (%s); a running controller renews them.", span(time.Until(c.Expires)), stamp(c.Expires))))
	default:
		s.line("  %s", s.paint(dim, fmt.Sprintf("The first certificate expires in %s (%s).", span(time.Until(c.Expires)), stamp(c.Expires))))
	}
}
