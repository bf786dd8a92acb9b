package etcd_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/metadata"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd"
	"example.com/ebb/internal/flavor/etcd/builtin"
	"example.com/ebb/internal/flavor/flavortest"
)

func awaitView(r *flavortest.Rig, what string, holds func(model.ClusterView) bool) {
	r.T.Helper()
	r.Until("await "+what, func() error {
		if view := r.View(); !holds(view) {
			return fmt.Errorf("the view is %+v", view)
		}
		return nil
	})
}

func TestOnlyAMemberThatFailsByItselfIsBlamed(t *testing.T) {
	t.Parallel()
	settings, spec := &etcd.Settings{}, &model.GroupSpec{Dir: t.TempDir()}
	_, settings.Auth = flavortest.Secure(t, spec.Dir)
	r := flavortest.New(t, settings, spec)
	r.Once = true
	r.Grow(3)
	survivor := r.Members[0]
	down := func(view model.ClusterView, in *model.Instance) bool {
		m := view.Members[in.ID]
		return !m.Up && !m.Healthy && !m.Unknown && !m.Dependent
	}
	r.Signal(r.Members[1], syscall.SIGSTOP)
	awaitView(r, "one frozen member to be down", func(view model.ClusterView) bool { return view.Available && down(view, r.Members[1]) })
	r.Signal(r.Members[2], syscall.SIGSTOP)
	lost := func(view model.ClusterView) bool {
		return strings.HasPrefix(view.Reason, "quorum is lost") && view.Members[survivor.ID].Dependent && down(view, r.Members[1]) && down(view, r.Members[2])
	}
	awaitView(r, "the loss of quorum", lost)
	r.Open(settings)
	awaitView(r, "the same from a controller that has to log in first", lost)
}

func TestSlowAnswersAreNotAnOutage(t *testing.T) {
	t.Parallel()
	r := cluster(t, 1)
	observe := func(delay time.Duration) model.ClusterView {
		r.Open(etcd.New())
		c := r.Cluster()
		dial := c.Dial
		c.Dial = func(ctx context.Context, in *model.InstanceInfo, port int) (net.Conn, error) {
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
			return dial(ctx, in, port)
		}
		view, err := r.Flavor.Observe(t.Context(), c)
		if err != nil {
			t.Fatal(err)
		}
		return view
	}
	r.Until("await the health of a member that takes over a second", func() error {
		if view := observe(1100 * time.Millisecond); !view.Settled {
			return fmt.Errorf("the view is %+v", view)
		}
		return nil
	})
	if view := observe(time.Hour); !strings.HasPrefix(view.Reason, "answers are slow") || !view.Members[r.Members[0].ID].Unknown {
		t.Errorf("the view is %+v", view)
	}
}

func TestTheSurvivorOfMembersRemovedByHandIsBelieved(t *testing.T) {
	t.Parallel()
	r := cluster(t, 3)
	founder, all := r.Members[0], r.Members
	r.Members = all[:1]
	members := pb.NewClusterClient(connect(r, &etcd.Settings{}).ActiveConnection())
	r.Members = all
	for _, in := range all[1:] {
		id, _ := strconv.ParseUint(in.Member, 16, 64)
		r.Until("remove "+in.Name, func() error {
			_, err := members.MemberRemove(metadata.AppendToOutgoingContext(t.Context(), builtin.FromEbb, "1"), &pb.MemberRemoveRequest{ID: id})
			if err != nil && strings.Contains(err.Error(), "member not found") {
				return nil
			}
			return err
		})
	}
	awaitView(r, "a cluster of one", func(view model.ClusterView) bool {
		return view.Available && view.Members[founder.ID].Healthy && strings.Contains(view.Members[all[2].ID].Detail, "not a member")
	})
}

func TestAStrayThatWorksCountsTowardTheQuorum(t *testing.T) {
	t.Parallel()
	r := cluster(t, 2)
	before := r.Cluster()
	r.Enroll()
	if view, err := r.Flavor.Observe(t.Context(), before); err != nil || len(view.Strays) > 0 {
		t.Errorf("a member that ebb added during an observation gave %+v, %v", view.Strays, err)
	}
	r.Remove(r.Members[2], model.ForShrink)
	r.Grow(1)
	stray := r.Members[2]
	r.Members = r.Members[:2]
	awaitView(r, "a working voter", func(view model.ClusterView) bool {
		return len(view.Strays) == 1 && view.Strays[0].ID == stray.Member && view.Strays[0].Voter && view.Strays[0].Working
	})
	remover := r.Flavor.(model.StrayRemover)
	if err := remover.RemoveStray(t.Context(), r.Cluster(), r.Members[0].Member); !isRefusal(err) {
		t.Errorf("removing an instance as a stray gave %v", err)
	}
	r.Kill(r.Members[1])
	r.Settle(r.Members[1])
	if err := remover.RemoveStray(t.Context(), r.Cluster(), stray.Member); !isRefusal(err) {
		t.Errorf("removing a stray that the quorum needs gave %v", err)
	}
	r.Kill(stray)
	awaitView(r, "the stray among the voters that are down", func(view model.ClusterView) bool {
		return strings.HasPrefix(view.Reason, "quorum is lost: 2 of 3") && len(view.Strays) == 1 && !view.Strays[0].Working
	})
}
