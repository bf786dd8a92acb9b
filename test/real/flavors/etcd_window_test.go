//go:build real && linux

package flavors_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestEtcdIsDefragmentedAndGrownOnlyInItsWindow(t *testing.T) {
	u := newEtcdUser(t)
	u.describe("etcd", "env: {}", "window: "+ebbtest.ClosedWindow())
	u.useBuiltIn()
	u.Run("apply")
	u.fill("key", 20)
	client := u.connect()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var put *clientv3.PutResponse
	for range 130 {
		var err error
		put, err = client.Put(t.Context(), "large", strings.Repeat("x", 1<<20))
		must(err)
	}
	_, err := client.Compact(t.Context(), put.Header.Revision, clientv3.WithCompactPhysical())
	must(err)
	size := func() (largest int64) {
		for _, endpoint := range client.Endpoints() {
			status, err := client.Status(t.Context(), endpoint)
			must(err)
			largest = max(largest, status.DbSize)
		}
		return largest
	}
	u.Await("the wait for the window", func() bool {
		u.fill("more", 1) // etcd counts pages as free only at a later write
		return strings.Contains(u.Run("why", "kv"), "to defragment kv-")
	})
	if g := u.Group("kv"); g.State != model.Settled || size() < 100<<20 {
		t.Fatalf("outside its window it has %d bytes, and is %s", size(), g.State)
	}

	opens := time.Now().UTC().Add(70 * time.Second).Truncate(time.Minute)
	u.describe("etcd", "env: {}", fmt.Sprintf(`window: {cron: "%d %d * * *", for: 1h}`, opens.Minute(), opens.Hour()))
	u.useBuiltIn()
	u.Run("apply", "--var", "size=5", "--in-window")
	for _, in := range u.Group("kv").Instances[3:] {
		if in.Since.Before(opens) {
			t.Errorf("%s serves since %s, and the window opened at %s", in.Name, in.Since, opens)
		}
	}
	u.Await("the databases to be small", func() bool { return size() < 20<<20 })
	u.wantKeys("key", 20)
}
