package server

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/controller"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/control/store"
	"example.com/ebb/internal/core/model"
)

// standing is what this controller is at one moment. With neither leadership nor leader, it is between terms.
type standing struct {
	leadership *leadership
	// leader is the controller that this one follows, until following ends.
	leader    *store.Controller
	following context.Context
	// present says that its session with the store holds.
	present bool
	trouble error
}

// leadership is a term that this controller leads in.
type leadership struct {
	term *store.Term
	// controller is nil if the store has retired.
	controller *controller.Controller
	// interrupt stops the controller. If the cause is an *interlude, that runs next.
	interrupt context.CancelCauseFunc
}

// interlude is work on the store that no controller may run beside. The term ends after it.
type interlude struct {
	run  func(ctx context.Context, term *store.Term) error
	done chan error
}

func (*interlude) Error() string { return "its store is changing hands" }

// role holds the present standing.
type role struct {
	mu       sync.Mutex
	now      standing
	changed  chan struct{}
	unfollow func()
}

func (r *role) set(next standing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if next.leader != nil && r.now.leader != nil && next.leader.Name == r.now.leader.Name {
		return
	}
	if r.unfollow != nil {
		r.unfollow()
	}
	next.following, r.unfollow = context.WithCancel(context.Background())
	if r.now = next; r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

func (r *role) get() (standing, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	return r.now, r.changed
}

// runElections stands for election, and leads whenever it wins. Whatever ends a term, the next begins from
// what the store holds.
func (s *server) runElections(ctx context.Context) error {
	for failures := 0; ctx.Err() == nil; {
		began := time.Now()
		err := s.attend(ctx)
		s.role.set(standing{trouble: err})
		switch {
		case ctx.Err() != nil, err == nil:
			continue
		case errors.Is(err, store.ErrNewer), errors.Is(err, errUnreadable) && !s.store.Shared():
			return err
		case time.Since(began) > 10*time.Second:
			failures = 0
		}
		if failures++; failures <= 3 || failures%30 == 0 {
			slog.Warn("starting over", "reason", err)
		}
		_ = sleep.For(ctx, min(time.Duration(failures-1)*100*time.Millisecond, time.Second))
	}
	return nil
}

var errUnreadable = errors.New("cannot load the state")

func (s *server) attend(ctx context.Context) error {
	// The session outlasts ctx, so that a leader that is stopped can still hand over.
	session, err := s.store.OpenSession(context.WithoutCancel(ctx), store.Controller{
		Name: s.Name, Address: s.advertised(s.Listen), Instances: s.Self, Version: s.Version,
	})
	if err != nil {
		return err
	}
	defer session.Close()
	campaigning := context.AfterFunc(ctx, session.Close)
	term, err := session.Campaign(func(leader *store.Controller) { s.role.set(standing{leader: leader, present: true}) })
	if !campaigning() || err != nil {
		return err
	}
	return s.lead(ctx, term)
}

func (s *server) lead(ctx context.Context, term *store.Term) error {
	if handing, err := s.finishHandover(ctx); handing || err != nil {
		return err
	}
	if err := s.importHandover(ctx, term); err != nil {
		return errors.Join(errUnreadable, err)
	}
	leading, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	defer context.AfterFunc(term.Context(), func() { interrupt(store.ErrDeposed) })()
	r := &leadership{term: term, interrupt: interrupt}
	retired, err := s.store.Setting(leading, retiredSetting)
	if err == nil && retired == nil {
		r.controller, err = s.newController(leading, r)
	}
	if err != nil {
		return errors.Join(errUnreadable, err)
	}
	if s.store.Shared() {
		slog.Info("leading", "epoch", term.Epoch)
	}
	s.role.set(standing{leadership: r, present: true})
	if r.controller == nil {
		<-leading.Done()
	} else {
		go s.serveSelfRequests(leading, r)
		go s.watchPeers(leading, r.controller)
		err = r.controller.Run(leading)
	}
	s.role.set(standing{present: true})
	if next := (*interlude)(nil); errors.As(context.Cause(leading), &next) {
		err = next.run(ctx, term)
		next.done <- err
	}
	return err
}

// between stops the controller, runs work on the store, and ends the term.
func (r *leadership) between(ctx context.Context, work func(context.Context, *store.Term) error) error {
	next := &interlude{run: work, done: make(chan error, 1)}
	r.interrupt(next)
	select {
	case err := <-next.done:
		return err
	case <-r.term.Context().Done():
	case <-ctx.Done():
	}
	select { // the work itself may be what ended the term
	case err := <-next.done:
		return err
	case <-time.After(time.Second):
		return unavailable("the controller lost the lead meanwhile")
	}
}

func (s *server) newController(ctx context.Context, r *leadership) (*controller.Controller, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	work, machine, err := s.workDir(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := s.everShared(ctx)
	if err != nil {
		return nil, err
	}
	peers, err := s.peers(ctx)
	if err != nil {
		return nil, err
	}
	return controller.New(ctx, controller.Config{
		Name: s.Name, Self: s.Self, Peers: peers, Lone: !s.store.Shared(), Reachable: s.Listen != "",
		Term: r.term, Catalog: s.Catalog.WithAuthority(s.authorityForFlavor), Env: adapter.Env{Home: work, Binary: binary},
		Place: driver.Place{Machine: machine, Shared: shared}, Writable: s.store.Writable, MaxSpec: s.store.MaxSpec(),
		Committed: func(w *model.Writes, took time.Duration) {
			s.metrics.committed(w, took)
			s.webhook.committed(w)
			logEvents(w.Events)
		},
		Called: s.metrics.called, Look: s.peers,
		Spare:       s.spare,
		RemoveVoter: func(ctx context.Context, peer api.Controller) error { return s.removeVoter(ctx, r.term, peer) },
	})
}

// workDir returns the folder that adapters keep their files in, and the ID of the place that it is.
// The controllers of one machine share that of the first, so that each sees the processes that another
// has started there. One that cannot use that folder counts as being on a machine of its own.
func (s *server) workDir(ctx context.Context) (dir, machine string, err error) {
	own := string(s.Home)
	if s.Authority != nil { // this home is a volume, which goes with its controller; what others keep must not
		own = filepath.Join(filepath.Dir(filepath.Dir(own)), "controllers")
	}
	first, err := s.store.PutIfAbsent(ctx, machineSetting+s.machine, []byte(own))
	if err != nil {
		return "", "", err
	}
	info, err := os.Stat(string(first))
	switch {
	case err == nil && info.IsDir() && ownedByUs(info):
		return string(first), s.machine, nil
	case string(first) == own || !s.store.Shared():
		return own, s.machine, os.MkdirAll(own, 0o700)
	}
	return own, s.machine + ":" + own, os.MkdirAll(own, 0o700)
}

// everShared reports whether a controller on another machine may have made instances there.
func (s *server) everShared(ctx context.Context) (bool, error) {
	if s.store.Shared() {
		_, err := s.store.PutIfAbsent(ctx, sharedSetting, []byte("true"))
		return true, err
	}
	shared, err := s.store.Setting(ctx, sharedSetting)
	return shared != nil, err
}

// logEvents logs what deserves a look. The audit log has the rest.
func logEvents(events []model.Event) {
	for _, event := range events {
		level := slog.LevelInfo
		if event.Kind == model.EventWarning || event.Kind == model.EventHalt {
			level = slog.LevelWarn
		} else if slices.Contains([]model.EventKind{model.EventPhase, model.EventVolume, model.EventHook}, event.Kind) {
			level = slog.LevelDebug
		}
		slog.Log(context.Background(), level, event.Text, "kind", event.Kind, "group", event.Group, "instance", event.Instance)
	}
}
