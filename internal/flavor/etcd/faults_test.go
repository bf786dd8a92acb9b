package etcd_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd"
	"example.com/ebb/internal/flavor/flavortest"
)

func TestFrozenMajorityLosesQuorumUntilItThaws(t *testing.T) {
	t.Parallel()
	r := cluster(t, 3)
	frozen := r.Members[1:]
	for _, in := range frozen {
		r.Signal(in, syscall.SIGSTOP)
	}
	r.Until("await the loss of quorum", func() error {
		if view := r.View(); view.Available || !strings.Contains(view.Reason, "quorum is lost") || !view.Members[r.Members[0].ID].Up {
			return fmt.Errorf("the view is %+v", view)
		}
		return nil
	})
	if err := r.Flavor.Leave(t.Context(), r.Cluster(), frozen[0].Info()); err == nil {
		t.Error("a member left without a quorum")
	}
	for _, in := range frozen {
		r.Signal(in, syscall.SIGCONT)
	}
	r.Settle()
}

func TestAWorkingMemberStaysWhileAnotherIsDead(t *testing.T) {
	t.Parallel()
	r := cluster(t, 3)
	dead, working := r.Members[1], r.Members[2]
	r.Kill(dead)
	r.Settle(dead)
	if err := r.Flavor.CanLeave(t.Context(), r.Cluster(), working.Info()); !isRefusal(err) {
		t.Errorf("CanLeave gave %v", err)
	}
	if err := r.Flavor.Leave(t.Context(), r.Cluster(), working.Info()); err == nil {
		t.Error("Leave broke the quorum")
	}
	client := connect(r, &etcd.Settings{})
	if _, err := client.MemberAdd(t.Context(), []string{"http://127.0.0.1:1"}); !errors.Is(err, rpctypes.ErrUnhealthy) {
		t.Errorf("etcd's own guard is off for other clients: %v", err)
	}
	if got := voters(t, client); len(got) != 3 {
		t.Errorf("the members are %q", got)
	}
}

func TestAMemberThatLostItsDataDoesNotStart(t *testing.T) {
	t.Parallel()
	r := cluster(t, 5)
	for _, in := range r.Members[:2] { // the founder, and one that joined
		r.Stop(in)
		r.Wipe(in)
		r.Start(in)
		r.Until("await the exit of "+in.Name, func() error {
			if r.Runs(in) {
				return errors.New("it runs")
			}
			return nil
		})
		if log := r.Log(in.Name); !strings.Contains(log, "cannot fetch cluster info") {
			t.Errorf("%s ended for another reason:\n%s", in.Name, log)
		}
	}
	r.Settle(r.Members[:2]...)
}

func TestAFounderRestartedEmptyByItsInitSystemIsNotBelieved(t *testing.T) {
	t.Parallel()
	r := flavortest.New(t, etcd.New(), &model.GroupSpec{})
	r.Grow(3)
	founder, id := r.Members[0], r.ID
	r.ID = ""
	first := r.Unit(founder)
	r.ID = id
	for _, in := range r.Members {
		r.Kill(in)
	}
	r.Wipe(founder)
	r.StartUnit(founder, first)
	r.Until("await the impostor", func() error {
		view := r.View()
		if view.Available {
			t.Fatalf("the view is %+v", view)
		}
		if detail := view.Members[founder.ID].Detail; !strings.Contains(detail, "lost its data") {
			return errors.New(detail)
		}
		return nil
	})
}
