package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
)

// The data is 1 GiB that does not compress.
const snapshotValues, snapshotValueSize = 2048, 512 << 10

// compareSnapshots has ebb and the program's own tool each write a synced file to the same disk. ebb's time
// is from the start of its command until the last byte is stored.
func compareSnapshots(b *testing.B, group string, put func(endpoint string) func(key, value string) error, tool func(endpoint string) []string) {
	u := running(b)
	u.Write("ebb.yaml", "version: 1\nstack: bench\ngroups:\n  db: {size: 1, provider: process, snapshots: {to: snapshots, keep: 1}, "+group+"}\n")
	u.Run("apply")
	endpoint := load.Endpoints(u.Group("db"))[0]
	write, value := put(endpoint), make([]byte, snapshotValueSize)
	for i := range snapshotValues {
		_, _ = rand.Read(value) // it never fails
		if err := write(fmt.Sprint("key", i), string(value)); err != nil {
			b.Fatal(err)
		}
	}
	s := measure(b)
	for b.Loop() {
		began := time.Now()
		s.run("with-verification", u, "snapshot", "take", "db")
		s.add("ebb-s", ebbtest.JSON[api.Snapshots](u, "snapshot", "list").Snapshots[0].Stored.Sub(began).Seconds())
		s.time("tool", func() {
			args := append(tool(endpoint), filepath.Join(u.Dir, "by-tool"))
			if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
				b.Fatalf("%v\n%s", err, out)
			}
		})
		if err := os.Remove(filepath.Join(u.Dir, "by-tool")); err != nil {
			b.Fatal(err)
		}
	}
	s.add("controller-peak-MB", megabytes(u.ControllerPID(), "VmHWM"))
	s.ratio("times-the-tool", "ebb-s", "tool-s")
}

func BenchmarkSnapshotOfEtcd(b *testing.B) {
	etcdctl := peer(b, "etcdctl")
	if etcdctl == "" {
		b.Skip()
	}
	compareSnapshots(b, "flavor: etcd", func(endpoint string) func(key, value string) error {
		client, err := clientv3.NewFromURL(endpoint)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { client.Close() })
		return func(key, value string) error {
			_, err := client.Put(context.Background(), key, value)
			return err
		}
	}, func(endpoint string) []string { return []string{etcdctl, "--endpoints", endpoint, "snapshot", "save"} })
}

func BenchmarkSnapshotOfValkey(b *testing.B) {
	server, cli := peer(b, "valkey-server"), peer(b, "valkey-cli")
	if server == "" || cli == "" {
		b.Skip()
	}
	compareSnapshots(b, "flavor: valkey, units: {valkey: {command: ["+server+", --appendonly, 'no', --save, '']}}", func(endpoint string) func(key, value string) error {
		client := valkeytest.Connect(b, valkey.ClientOption{InitAddress: []string{strings.TrimPrefix(endpoint, "http://")}})
		return func(key, value string) error {
			return client.Do(context.Background(), client.B().Set().Key(key).Value(value).Build()).Error()
		}
	}, func(endpoint string) []string {
		return []string{cli, "-u", "redis://" + strings.TrimPrefix(endpoint, "http://"), "--rdb"}
	})
}
