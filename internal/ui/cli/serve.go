package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/control/server"
	"example.com/ebb/internal/control/store"
)

func (a *app) serveCommand() *cobra.Command {
	var given server.Options
	var join, logFormat string
	var verbose bool
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the controller in the foreground", Args: takes(0, 0),
		Long: "Run the controller in the foreground. Other commands start one in the background if none runs.\n\n" +
			"The home remembers --listen, --peer, --advertise, --etcd and --self. To drop one, give it empty.",
		Example: "  ebb serve\n  ebb serve --listen 192.0.2.1:7070 --peer 192.0.2.1:7071\n" +
			"  EBB_TOKEN=... ebb serve --listen 192.0.2.2:7070 --peer 192.0.2.2:7071 \\\n    --join 192.0.2.1:7070",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			report := readiness()
			defer func() { report(fmt.Sprint(err)) }()
			if err := setLogger(logFormat, verbose); err != nil {
				return err
			}
			opts, err := a.serveOptions(cmd.Flags(), given, join)
			if err != nil {
				return err
			}
			opts.Ready = func() {
				_ = os.Remove(opts.Home.Path(stoppedFile)) // there may be none
				report("ready")
			}
			opts.Fatal = func(err error) {
				report(err.Error())
				slog.Error("stopping", "reason", err)
				os.Exit(exitError)
			}
			return server.Run(cmd.Context(), opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&given.Listen, "listen", "", "serve the remote API, with TLS and tokens, at this `address`")
	flags.StringVar(&given.Peer, "peer", "", "let other controllers share the embedded store, at this `address`")
	flags.StringVar(&given.Advertise, "advertise", "", "the `host` that other controllers dial, if it is not that of --listen")
	flags.StringVar(&join, "join", "", "at the first start, join the controller at this `address`; needs a join token in EBB_TOKEN")
	flags.StringSliceVar(&given.Etcd, "etcd", nil, "keep the state in the etcd at these `endpoints`")
	flags.StringVar(&given.EtcdCA, "etcd-ca", "", "the `file` of the authority that vouches for that etcd")
	flags.StringVar(&given.EtcdCert, "etcd-cert", "", "the `file` of the certificate to show to it")
	flags.StringVar(&given.EtcdKey, "etcd-key", "", "the `file` of that certificate's key")
	flags.StringSliceVar(&given.Self, "self", nil, "the `instance` that this controller runs in, which it never stops or destroys")
	flags.StringVar(&given.Webhook, "webhook", "", "POST each halt and each finished change to this `URL` (or set EBB_WEBHOOK)")
	flags.StringVar(&logFormat, "log-format", "text", "the `format` of the log: text or json")
	flags.BoolVarP(&verbose, "verbose", "v", false, "log every change of phase too")
	return cmd
}

// readiness returns a function that tells, once, the command that has started this controller how
// that went.
func readiness() func(word string) {
	fd, err := strconv.Atoi(os.Getenv(readyVariable))
	if os.Unsetenv(readyVariable) != nil || err != nil {
		return func(string) {}
	}
	syscall.CloseOnExec(fd)
	var once sync.Once
	return func(word string) {
		once.Do(func() {
			pipe := os.NewFile(uintptr(fd), "ready")
			_, _ = pipe.WriteString(word) // the command may have gone
			_ = pipe.Close()
		})
	}
}

func setLogger(format string, verbose bool) error {
	opts := &slog.HandlerOptions{Level: map[bool]slog.Level{true: slog.LevelDebug}[verbose]}
	switch format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, opts)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, opts)))
	default:
		return exitf(exitUsage, "--log-format takes text or json, and not %q", format)
	}
	return nil
}

// serveOptions lays the flags that were given over what the home remembers.
func (a *app) serveOptions(flags *pflag.FlagSet, given server.Options, join string) (opts server.Options, err error) {
	opts = server.Options{Catalog: a.catalog, Version: version(), Token: os.Getenv("EBB_TOKEN")}
	if opts.Home, err = home.Find(); err == nil {
		err = opts.Home.Make()
	}
	if err == nil {
		opts.Settings, err = server.SavedSettings(opts.Home)
	}
	if err != nil {
		return opts, err
	}
	opts.Webhook = os.Getenv("EBB_WEBHOOK")
	for name, take := range map[string]func(){
		"listen": func() { opts.Listen = given.Listen }, "peer": func() { opts.Peer = given.Peer },
		"advertise": func() { opts.Advertise = given.Advertise }, "etcd": func() { opts.Etcd = given.Etcd },
		"etcd-ca": func() { opts.EtcdCA = absolute(given.EtcdCA) }, "etcd-cert": func() { opts.EtcdCert = absolute(given.EtcdCert) },
		"etcd-key": func() { opts.EtcdKey = absolute(given.EtcdKey) }, "self": func() { opts.Self = given.Self },
		"webhook": func() { opts.Webhook = given.Webhook },
	} {
		if flags.Changed(name) {
			take()
		}
	}
	if id := os.Getenv("EBB_ID"); id != "" && !flags.Changed("self") {
		opts.Self = []string{id}
	}
	// The ebb flavor gives these to its units.
	if authority := os.Getenv("EBB_AUTHORITY"); authority != "" {
		opts.Name = os.Getenv("EBB_CONTROLLER")
		if opts.Authority, err = decodeAuthority(authority); err != nil {
			return opts, err
		}
	}
	// No command that the controller runs may see its credentials.
	if err := errors.Join(os.Unsetenv("EBB_AUTHORITY"), os.Unsetenv("EBB_TOKEN"), os.Unsetenv("EBB_WEBHOOK")); err != nil {
		return opts, err
	}
	if join != "" {
		if opts.Join, err = parseAddresses(join); err != nil {
			return opts, err
		}
	}
	if err := opts.Check(); err != nil {
		return opts, exitf(exitUsage, "%v", err)
	}
	return opts, nil
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

func (a *app) shutdownCommand() *cobra.Command {
	return &cobra.Command{
		Use: "shutdown", Short: "Stop the controller, and leave instances running", Example: "  ebb shutdown", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.server != "" {
				client, err := remoteClient(a.server)
				if err != nil {
					return err
				}
				stopped, err := api.Send[api.Controller](cmd.Context(), client, http.MethodPost, "/v1/shutdown", api.Nothing{})
				if err == nil {
					a.out.line("The controller %s is stopping. Instances run on.", stopped.Name)
				}
				return err
			}
			dir, err := home.Find()
			if err != nil {
				return err
			}
			ran, err := stopController(cmd.Context(), dir)
			if err == nil && ran {
				a.out.line("The controller has stopped. Instances run on.")
			} else if err == nil {
				a.out.line("No controller is running on %s.", dir)
			}
			return err
		},
	}
}

// stopController stops the home's controller, and returns once it has let go of the home.
func stopController(ctx context.Context, dir home.Dir) (ran bool, err error) {
	pid := dir.Holder()
	if pid == 0 {
		return false, nil
	}
	_ = os.WriteFile(dir.Path(stoppedFile), nil, 0o600) // without it, a command that is watching starts another
	ctx, cancel := context.WithTimeoutCause(ctx, linkTimeout, fmt.Errorf("the controller, process %d, has not stopped", pid))
	defer cancel()
	for asked := false; dir.Holder() == pid; {
		if !asked {
			_, err := api.Send[api.Controller](ctx, api.Local(dir.Dial), http.MethodPost, "/v1/shutdown", api.Nothing{})
			asked = err == nil
		}
		if sleep.For(ctx, 5*time.Millisecond) != nil {
			return true, context.Cause(ctx)
		}
	}
	return true, nil
}

// release is set by the linker in a build for distribution.
var release string

// version says which build this is.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func (a *app) versionCommand() *cobra.Command {
	type build struct {
		Version     string `json:"version"`
		Go          string `json:"go"`
		Platform    string `json:"platform"`
		StoreFormat int    `json:"storeFormat"`
		// Controller is the version of the controller, if one runs.
		Controller string `json:"controller,omitempty"`
	}
	return &cobra.Command{
		Use: "version", Short: "Say which build this is", Example: "  ebb version", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			b := build{Version: version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, StoreFormat: store.Format}
			ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
			defer cancel()
			if l, err := a.connect(); err == nil {
				if c, err := api.Get[api.Controller](ctx, l.Client, "/v1/controller", nil); err == nil {
					b.Controller = c.Version
				}
			}
			return show(a, b, func() {
				a.out.line("ebb %s (%s, %s, store format %d)", b.Version, b.Go, b.Platform, b.StoreFormat)
				if b.Controller != "" && b.Controller != b.Version {
					a.out.line("The running controller is %s. After `ebb shutdown`, the next command starts this one.", b.Controller)
				}
			})
		},
	}
}

func decodeAuthority(encoded string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, errors.New("EBB_AUTHORITY is not in base64")
	}
	return data, nil
}
