//go:build real

package valkey_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"example.com/ebb/internal/core/model"
)

// No PrepareStart can reach the files of a container that does not run.
func TestKeptFilesArePutBackUnderARunningServer(t *testing.T) {
	onBoth(t, func(t *testing.T, server string) {
		c := newCluster(t, server, 0, false)
		c.Grow(1)
		c.fill()
		in, keeper := c.Members[0], c.Flavor.(model.DataKeeper)
		var err error
		if in.Checkpoint, err = keeper.Checkpoint(t.Context(), c.Cluster(), in.Info(), &model.Launch{InstanceInfo: in.Info(), Units: []model.Unit{c.Unit(in)}}); err != nil {
			t.Fatal(err)
		}
		c.Stop(in)
		if err := os.RemoveAll(filepath.Join(in.Volumes["data"].Path, "appendonlydir")); err != nil {
			t.Fatal(err)
		}
		verify := func() error { return keeper.Verify(t.Context(), c.Cluster(), in.Info()) }
		c.Start(in)
		c.AwaitHealth(in)
		if err, refused := verify(), new(*model.RefusedError); !errors.As(err, refused) {
			t.Fatalf("an empty node gave %v", err)
		}
		c.Stop(in)
		c.Start(in)
		c.AwaitHealth(in)
		if err, pending := verify(), new(*model.PendingError); !errors.As(err, pending) {
			t.Fatalf("after a second start it gave %v", err)
		}
		c.Stop(in)
		c.Start(in)
		c.Until("verify", verify)
		c.Settle()
		c.verify()
	})
}
