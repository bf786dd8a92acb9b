package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/controller"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/control/store"
)

// authorityForFlavor gives the controllers' authority to the flavor that makes more of them.
func (s *server) authorityForFlavor(ctx context.Context) ([]byte, error) {
	c, err := s.credentials(ctx)
	if err != nil {
		return nil, err
	}
	return c.authority.PEM, nil
}

// serveSelfRequests carries out what the controller asks for on its own behalf.
func (s *server) serveSelfRequests(ctx context.Context, r *leadership) {
	for ctx.Err() == nil {
		selfRequest, err := r.controller.AwaitSelfRequest(ctx)
		if err != nil {
			return
		}
		switch selfRequest.Kind {
		case controller.Yield:
			err = s.transferLeadership(ctx, r, selfRequest.Successor)
		case controller.MoveIn:
			if err = s.checkEquipped(ctx, selfRequest.Addresses, selfRequest.Needs); err == nil {
				err = s.checkVacant(ctx, selfRequest.Addresses)
			}
			if err == nil {
				err = r.between(ctx, func(ctx context.Context, _ *store.Term) error { return s.beginHandover(ctx, selfRequest.Addresses) })
			}
		case controller.MoveOut:
			err = r.between(ctx, func(ctx context.Context, _ *store.Term) error { return s.retire(ctx) })
		}
		if err != nil && ctx.Err() == nil {
			r.controller.HoldBack(selfRequest, "cannot hand over: "+err.Error())
			_ = sleep.For(ctx, leaderTimeout/5)
		}
	}
}

// The records have one owner at a time. Whoever gives them up first notes that durably, and runs no
// controller from then on. Whoever takes them knows a repeat by the handover's name.

func (s *server) nameHandover(ctx context.Context) error {
	if _, err := s.store.Unset(ctx, handoverSetting); err != nil {
		return err
	}
	_, err := s.store.PutIfAbsent(ctx, handoverSetting, []byte(rand.Text()))
	return err
}

// checkEquipped returns what one of the controllers at these addresses lacks to manage the groups, or nil.
func (s *server) checkEquipped(ctx context.Context, addresses []string, needs api.Needs) error {
	c, err := s.credentials(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	return cmp.Or(layout.Each(addresses, func(address string) error {
		client := api.Remote([]string{address}, c.identity.Client(), "")
		defer client.Close()
		lacks, err := api.Send[api.Needs](ctx, client, http.MethodPost, "/v1/controller/lacks", needs)
		switch {
		case err != nil:
			return err
		case len(lacks.Files) > 0:
			return fmt.Errorf("the controller at %s cannot read %s; copy that to the same path on each controller's machine", address, strings.Join(lacks.Files, ", "))
		case len(lacks.Variables) > 0:
			return fmt.Errorf("the controller at %s has no variable %s; add it to the env of the controllers' unit, and apply", address, strings.Join(lacks.Variables, ", "))
		}
		return nil
	})...)
}

// checkVacant returns why the controllers at these addresses cannot take the records, or nil.
func (s *server) checkVacant(ctx context.Context, addresses []string) error {
	c, err := s.credentials(ctx)
	if err != nil {
		return err
	}
	client := api.Remote(addresses, c.identity.Client(), "")
	defer client.Close()
	status, err := api.Get[api.Status](ctx, client, "/v1/status", url.Values{"limit": {"-1"}})
	if err == nil && len(status.Stacks) > 0 {
		err = fmt.Errorf("the controllers at %v have a state of their own; shut this one down, and use theirs with --server", addresses)
	}
	return err
}

// beginHandover gives the records up to the group of controllers at these addresses.
func (s *server) beginHandover(ctx context.Context, addresses []string) error {
	c, err := s.credentials(ctx)
	if err == nil {
		err = s.nameHandover(ctx)
	}
	if err != nil {
		return err
	}
	return home.WriteForward(s.Home, &home.Forward{Addresses: addresses, Authority: string(c.authority.PEM)})
}

// finishHandover sends the records on if they have been given up, and then stops this controller.
func (s *server) finishHandover(ctx context.Context) (handing bool, err error) {
	forward := home.ReadForward(s.Home)
	if forward == nil {
		return false, nil
	}
	c, err := s.credentials(ctx)
	if err != nil {
		return true, err
	}
	var backup bytes.Buffer
	if err := s.store.Backup(ctx, &backup); err != nil {
		return true, err
	}
	client := api.Remote(forward.Addresses, c.identity.Client(), "")
	defer client.Close()
	for range forward.Addresses {
		body, failed := client.Open(ctx, http.MethodPost, "/v1/admin/restore", url.Values{"handover": {"true"}}, backup.Bytes())
		if err = failed; err == nil {
			_ = body.Close() // it is empty
			slog.Info("handed the state over; commands from this home now go there", "controllers", forward.Addresses)
			s.handedOver.Store(true)
			s.stop(errStopped)
			return true, nil
		}
	}
	return true, fmt.Errorf("cannot hand the state over to the controllers at %v: %w; only if they are all gone for good, remove %s",
		forward.Addresses, err, s.Home.Path(home.ForwardFile))
}

// dropStore deletes the closed store of a controller that has handed over.
func (s *server) dropStore() error {
	if !s.handedOver.Load() {
		return nil
	}
	stale := s.Home.Store() + ".handed-over"
	if err := os.Rename(s.Home.Store(), stale); err != nil {
		return err
	}
	return os.RemoveAll(stale)
}

// retire gives the records up to whoever fetches them from outside.
func (s *server) retire(ctx context.Context) error {
	err := s.nameHandover(ctx)
	if err == nil {
		_, err = s.store.PutIfAbsent(ctx, retiredSetting, []byte("true"))
	}
	return err
}

// appoint makes one home the successor of a store that has retired, so that no two carry on with it.
func (s *server) appoint(ctx context.Context, name string) error {
	if leadershipOf(ctx).controller != nil {
		return api.Errorf(api.Unsafe, "these controllers are at work, and hand nothing over")
	}
	successor, err := s.store.PutIfAbsent(ctx, successorSetting, []byte(name))
	if err == nil && string(successor) != name {
		err = api.Errorf(api.Unsafe, "the controller %s has taken the records, and finishes from outside; go on there", successor)
	}
	return err
}

// importHandover takes in the records that a command has fetched from controllers that are being
// destroyed. It runs before this controller answers anything, and may be repeated.
func (s *server) importHandover(ctx context.Context, term *store.Term) error {
	data, err := os.ReadFile(s.Home.Path(home.HandoverFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	snapshot, err := s.prepareRestore(ctx, &restoreRequest{Handover: true, RawBody: data})
	if err == nil && snapshot != nil {
		err = restoreInto(ctx, term, snapshot, false)
	}
	if err != nil {
		return fmt.Errorf("cannot take in %s: %w", s.Home.Path(home.HandoverFile), err)
	}
	if err := s.Home.Remove(home.ForwardFile); err != nil {
		return err
	}
	return s.Home.Remove(home.HandoverFile)
}
