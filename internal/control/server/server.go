// Package server is the running controller process: it holds the home, opens the store, stands for
// election, and serves the API.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/control/store"
)

// Options say how to serve.
type Options struct {
	Home    home.Dir
	Catalog adapter.Catalog
	Version string
	Settings
	// Name is proposed as the controller's name at its first start.
	Name string
	// Join lists controllers to ask for admission at the first start, with Token or with Authority.
	Join      []string
	Token     string
	Authority []byte
	// Ready is called once the socket is open.
	Ready func()
	// Fatal ends the process, when the store cannot go on.
	Fatal func(error)
}

type server struct {
	Options
	machine string
	// stop ends the process's work, with the error that Run returns. errStopped is none.
	stop    context.CancelCauseFunc
	metrics *metrics
	webhook *webhook
	// store is set before any request that needs it is let through.
	store  *store.Store
	creds  credentials
	spared spared
	role   role
	// opened says that the store is set, and handedOver that its records have another owner.
	opened, handedOver atomic.Bool
}

var errStopped = errors.New("the controller was asked to stop")

// Run serves until ctx ends or the API asks it to stop. Instances are left running.
func Run(ctx context.Context, opts Options) error {
	lock, err := opts.Home.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	s := &server{Options: opts, machine: home.Machine()}
	if s.Name, err = s.Home.Name(s.Name); err != nil {
		return fmt.Errorf("cannot use %s as ebb's home: %w", s.Home, err)
	}
	work, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(errStopped) })()
	s.stop, s.metrics, s.webhook = stop, newMetrics(s), newWebhook(s.Webhook)
	defer s.webhook.close()

	s.Ready = sync.OnceFunc(func() {
		opts.Ready()
		_, _ = daemon.SdNotify(true, daemon.SdNotifyReady) // only under systemd is anybody listening
	})
	go s.watchHome(work, lock)

	err = s.serve(work)
	if cause := context.Cause(work); cause != nil {
		err = cause
	}
	if errors.Is(err, errStopped) {
		slog.Info("stopped; instances run on")
		return s.dropStore()
	}
	return err
}

func (s *server) serve(ctx context.Context) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	listening, closeListeners := context.WithCancel(context.Background())
	defer closeListeners()
	listen := func(l net.Listener, handler http.Handler) {
		serving.Go(func() { s.answer(listening, l, handler) })
	}
	socket, err := s.Home.Listen()
	if err != nil {
		return err
	}
	routes := s.routes()
	listen(socket, s.local(routes))
	if s.Peer != "" { // it may wait long for a quorum, and must say so meanwhile
		s.Ready()
	}
	if err := s.openStore(ctx); err != nil {
		return err
	}
	defer s.store.Close()
	s.opened.Store(true)
	defer closeListeners()
	remote, err := s.listenRemote(ctx)
	if err == nil {
		err = s.remember()
	}
	if err != nil {
		return err
	}
	if remote != nil {
		listen(remote, s.remote(routes))
	}
	s.Ready()
	slog.Info("serving", "home", s.Home, "name", s.Name, "version", s.Version, "pid", os.Getpid(), "listen", s.Listen)
	go func() {
		select {
		case <-s.store.Stopped():
			s.stop(store.ErrRemoved)
		case <-ctx.Done():
		}
	}()
	return s.runElections(ctx)
}

// watchHome stops a controller whose home or store has been deleted or moved. Another could start
// there at any moment, and this one's commits would be lost.
func (s *server) watchHome(ctx context.Context, lock *os.File) {
	held, err := lock.Stat()
	for ; err == nil && ctx.Err() == nil; _ = sleep.For(ctx, 500*time.Millisecond) {
		now, err := os.Stat(lock.Name())
		gone := errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(held, now)
		if _, err := os.Stat(s.Home.Store()); gone || errors.Is(err, fs.ErrNotExist) && s.opened.Load() && len(s.Etcd) == 0 {
			s.stop(fmt.Errorf("the state in %s was deleted or moved while the controller ran; instances run on", s.Home))
		}
	}
}

// answer serves HTTP on a listener until ctx ends, and then lets answers under way finish briefly.
func (s *server) answer(ctx context.Context, l net.Listener, handler http.Handler) {
	web := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	go func() {
		if err := web.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.stop(fmt.Errorf("cannot serve on %s: %w", l.Addr(), err))
		}
	}()
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close() // whoever still waits finds the connection closed, and asks again
	}
}

// pause waits for a while, or until ctx ends.
