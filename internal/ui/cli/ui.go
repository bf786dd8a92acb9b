package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/ui/dashboard"
)

func (a *app) uiCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use: "ui", Short: "Serve the dashboard on this machine, until Ctrl-C", Args: takes(0, 0),
		Long: "Serve the dashboard on this machine, until Ctrl-C. It prints an address with a token, which is good for this run. " +
			"Whoever has it can see all that you can, and can pause, resume and roll back.",
		Example: "  ebb ui\n  ebb ui --listen 127.0.0.1:7080",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.serveDashboard(cmd.Context(), listen) },
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "a loopback `address`; port 0 is any that is free")
	return cmd
}

func (a *app) serveDashboard(ctx context.Context, address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil || !dashboard.Loopback(address) {
		return exitf(exitUsage, "%q is not a loopback address such as 127.0.0.1:7080\nFrom another machine, use an SSH tunnel, or run `ebb ui --server` there.", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot serve the dashboard: %w", err)
	}
	defer listener.Close()
	if _, err := get[api.Controller](ctx, a, "/v1/controller", nil); err != nil {
		return err
	}
	token := rand.Text()
	// A browser sends no part of the fragment to any server.
	page := struct {
		URL string `json:"url"`
	}{"http://" + listener.Addr().String() + "/#token=" + token}
	if err := show(a, page, func() {
		a.out.line("%s", page.URL)
		a.errs.line("Open that address in a browser. Ctrl-C ends the dashboard, and nothing else.")
	}); err != nil {
		return err
	}
	server := &http.Server{Handler: dashboard.New(&relay{app: a}, token), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return ignoreInterrupt(ctx, server.Serve(listener))
}

// relay carries the dashboard's requests to the controller, and follows a home that hands its state
// over. It starts no controller: an open page must not undo `ebb shutdown`.
type relay struct {
	mu  sync.Mutex
	app *app
}

func (r *relay) RoundTrip(req *http.Request) (*http.Response, error) {
	r.mu.Lock()
	l, err := r.app.connect()
	r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	resp, err := l.RoundTrip(req)
	if err != nil && req.Context().Err() == nil && (!l.remote || hasStore(l.home)) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.app.server == "" {
			l.Close()
			r.app.link = nil
		}
	}
	return resp, err
}
