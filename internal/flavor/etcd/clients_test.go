package etcd_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd"
	"example.com/ebb/internal/flavor/etcd/builtin"
	"example.com/ebb/internal/flavor/flavortest"
)

// withAndWithoutTLS covers etcd's two ways to serve gRPC, which end their connections differently.
func withAndWithoutTLS(t *testing.T, size int, test func(*testing.T, *flavortest.Rig, *etcd.Settings)) {
	for _, mode := range []string{"plain", "tls"} {
		t.Run(mode, func(t *testing.T) {
			settings, spec := &etcd.Settings{}, &model.GroupSpec{Dir: t.TempDir()}
			if mode == "tls" {
				settings.TLS, _ = flavortest.Secure(t, spec.Dir)
			}
			r := flavortest.New(t, settings, spec)
			r.Once = true
			r.Grow(size)
			test(t, r, settings)
		})
	}
}

func TestClientsSeeNoFailureWhileMembersAreReplacedAndRestarted(t *testing.T) {
	withAndWithoutTLS(t, 3, replaceAndRestartUnderLoad)
}

func replaceAndRestartUnderLoad(t *testing.T, r *flavortest.Rig, settings *etcd.Settings) {
	client := connect(r, settings)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	events := client.Watch(t.Context(), "load/", clientv3.WithPrefix(), clientv3.WithRev(1))
	type tally struct {
		writes int
		stall  time.Duration
		err    error
	}
	done := make(chan []tally)
	go func() {
		done <- layout.Each(strings.Split("abcdefghijkl", ""), func(writer string) (n tally) {
			for ; ctx.Err() == nil && n.err == nil; n.writes++ {
				began := time.Now()
				_, n.err = client.Put(t.Context(), fmt.Sprint("load/", writer, n.writes), "x")
				n.stall = max(n.stall, time.Since(began))
			}
			return n
		})
	}()
	for _, in := range slices.Clone(r.Members) {
		r.Add(1)
		if err := client.Sync(ctx); err != nil {
			t.Fatal(err)
		}
		r.Remove(in, model.ForReplace)
	}
	for range 3 {
		r.Restart(r.Leader())
	}
	stop()
	writes := 0
	for _, n := range <-done {
		t.Logf("%d writes, longest stall %v", n.writes, n.stall)
		if writes += n.writes; n.err != nil {
			t.Fatalf("a write failed: %v", n.err)
		}
	}
	for seen := 0; seen < writes; {
		select {
		case batch, open := <-events:
			if seen += len(batch.Events); !open || batch.Err() != nil {
				t.Fatalf("the watch ended after %d of %d writes: %v", seen, writes, batch.Err())
			}
		case <-time.After(time.Minute):
			t.Fatalf("the watch saw %d of %d writes", seen, writes)
		}
	}
}

// A client that gets no answer cannot know whether its write was done, so it must give up.
func TestAWriteOnItsWayToAStoppingMemberIsSentElsewhere(t *testing.T) {
	withAndWithoutTLS(t, 1, func(t *testing.T, r *flavortest.Rig, settings *etcd.Settings) {
		client, in := connect(r, settings), r.Members[0]
		write, err := client.ActiveConnection().NewStream(t.Context(), &grpc.StreamDesc{}, pb.KV_Put_FullMethodName, grpc.WaitForReady(true))
		if err != nil {
			t.Fatal(err)
		}
		// The answer to a later call shows that the member has the write's headers.
		if _, err := client.Get(t.Context(), "key"); err != nil {
			t.Fatal(err)
		}
		answer := make(chan error)
		go func() {
			for {
				conn, err := net.Dial("tcp", layout.Endpoint(in.Info(), "client"))
				if err != nil {
					break
				}
				_ = conn.Close()
			}
			_ = write.SendMsg(&pb.PutRequest{Key: []byte("key")}) // RecvMsg has the reason for a failure
			answer <- write.RecvMsg(&pb.PutResponse{})
		}()
		r.Stop(in)
		if err := <-answer; status.Convert(err).Message() != "there is no connection available" {
			t.Errorf("the answer is %v", err)
		}
	})
}

// etcd itself panics at such a question, and takes the connections of all clients with it.
func TestARemovedMemberSurvivesQuestionsUntilItExits(t *testing.T) {
	t.Parallel()
	r := cluster(t, 3)
	for range 2 {
		// A leader is sure to apply its own removal, and stays a second longer.
		in := r.Leader()
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{layout.Endpoint(in.Info(), "client")}, Logger: zap.NewNop()})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		ctx, stop := context.WithCancel(t.Context())
		var asking sync.WaitGroup
		for range 4 {
			asking.Go(func() {
				for conn := client.ActiveConnection(); ctx.Err() == nil; {
					_, _ = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
					_, _ = pb.NewKVClient(conn).Range(metadata.AppendToOutgoingContext(ctx, builtin.FromEbb, "1"), &pb.RangeRequest{Key: []byte("key"), Serializable: true})
				}
			})
		}
		id, _ := strconv.ParseUint(in.Member, 16, 64)
		r.Until(in.Name+" to exit", func() error {
			if !r.Runs(in) {
				return nil
			}
			_, err := pb.NewClusterClient(client.ActiveConnection()).MemberRemove(metadata.AppendToOutgoingContext(ctx, builtin.FromEbb, "1"), &pb.MemberRemoveRequest{ID: id})
			return fmt.Errorf("it runs: %w", err)
		})
		stop()
		asking.Wait()
		if !strings.Contains(r.Log(in.Name), "closed etcd server") {
			t.Fatalf("%s did not end in good order", in.Name)
		}
		r.Members = slices.DeleteFunc(r.Members, func(other *model.Instance) bool { return other == in })
		r.Settle()
	}
}
