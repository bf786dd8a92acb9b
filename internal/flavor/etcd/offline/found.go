package offline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/snap"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// firstEntry is the index and the term of the raft snapshot that a new cluster begins with.
const firstEntry uint64 = 1

// newCluster returns a cluster of one, with IDs that follow from the token.
func newCluster(f Founder) (*membership.RaftCluster, error) {
	urls, err := types.NewURLs([]string{f.PeerURL})
	if err != nil {
		return nil, err
	}
	return membership.NewClusterFromURLsMap(zap.NewNop(), f.Token, types.URLsMap{f.Name: urls})
}

// found makes a data folder around the database. Its log must begin after a raft snapshot: with a log
// that is whole, a member that joins would get that alone, and none of the database.
func found(cluster *membership.RaftCluster) error {
	quiet, id := zap.NewNop(), uint64(cluster.Members()[0].ID)
	if err := cmp.Or(os.MkdirAll(datadir.ToSnapDir(Folder), 0o700), os.Rename(Database, datadir.ToBackendFileName(Folder))); err != nil {
		return err
	}
	metadata, err := proto.Marshal(&pb.Metadata{NodeID: &id, ClusterID: new(uint64(cluster.ID()))})
	if err != nil {
		return err
	}
	wal.SegmentSizeBytes = 64 << 10 // a server makes the file as large as it likes
	log, err := wal.Create(quiet, datadir.ToWALDir(Folder), metadata)
	if err != nil {
		return err
	}
	first, voters := new(firstEntry), &raftpb.ConfState{Voters: []uint64{id}}
	join, err := json.Marshal(cluster.Members()[0])
	if err == nil {
		join, err = proto.Marshal(&raftpb.ConfChange{Type: raftpb.ConfChangeAddNode.Enum(), NodeId: &id, Context: join})
	}
	return errors.Join(err,
		log.Save(&raftpb.HardState{Term: first, Vote: &id, Commit: first}, []*raftpb.Entry{{Type: raftpb.EntryConfChange.Enum(), Term: first, Index: first, Data: join}}),
		snap.New(quiet, datadir.ToSnapDir(Folder)).SaveSnap(&raftpb.Snapshot{
			Data:     etcdserver.GetMembershipInfoInV2Format(quiet, cluster), // before 3.6, members are read from there
			Metadata: &raftpb.SnapshotMetadata{Index: first, Term: first, ConfState: voters},
		}),
		log.SaveSnapshot(&walpb.Snapshot{Index: first, Term: first, ConfState: voters}),
		log.Close())
}

// throwaway is the founder of a cluster that is only tried. It has sockets in the working folder, and no port.
func throwaway() Founder { return Founder{Name: embed.DefaultName, PeerURL: "unix://peer:0"} }

// serve starts a server on the data folder, and counts its keys.
func serve() (int64, error) {
	config := embed.NewConfig()
	config.Dir, config.QuotaBackendBytes, config.UnsafeNoFsync, config.TickMs, config.ElectionMs = Folder, -1, true, 5, 50
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	peer, client := []url.URL{{Scheme: "unix", Host: "peer:0"}}, []url.URL{{Scheme: "unix", Host: "client:0"}}
	config.ListenPeerUrls, config.AdvertisePeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = peer, peer, client, client
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	e, err := embed.StartEtcd(config)
	if err != nil {
		return 0, fmt.Errorf("etcd does not start on it: %w", err)
	}
	select {
	case <-e.Server.ReadyNotify():
	case <-e.Server.StopNotify():
		return 0, errors.New("etcd stopped before it served")
	}
	all, err := e.Server.KV().Range(context.Background(), []byte{0}, []byte{}, mvcc.RangeOptions{CountOnly: true})
	if err != nil {
		return 0, err
	}
	return int64(all.Count), nil
}
