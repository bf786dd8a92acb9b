package offline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3alarm"
	"go.etcd.io/etcd/server/v3/etcdserver/apply"
	"go.etcd.io/etcd/server/v3/etcdserver/cindex"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/protobuf/proto"
)

// Position is how far a member's log reaches.
type Position struct {
	// Term and Index are those of its last entry, and Committed is the last that it knew a quorum to have.
	Term, Index, Committed uint64
}

// ReadLog passes the entries of write-ahead logs to visit. One with an index that it has seen before
// takes the place of that and of all after it. A last record that is cut short ends the log.
func ReadLog(names []string, visit func(*raftpb.Entry)) (end Position, err error) {
	var readers []fileutil.FileReader
	for _, name := range names {
		file, err := os.Open(name)
		if err != nil {
			return end, err
		}
		defer file.Close()
		readers = append(readers, fileutil.NewFileReader(file))
	}
	decoder := wal.NewDecoder(readers...)
	for {
		var record walpb.Record
		var entry raftpb.Entry
		var state raftpb.HardState
		var snapshot walpb.Snapshot
		switch err = decoder.Decode(&record); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return end, nil
		case err != nil:
		case record.GetType() == wal.CrcType:
			decoder.UpdateCRC(record.GetCrc())
		case record.GetType() == wal.StateType:
			err = proto.Unmarshal(record.Data, &state)
			end.Committed = state.GetCommit()
		case record.GetType() == wal.SnapshotType:
			if err = proto.Unmarshal(record.Data, &snapshot); snapshot.GetIndex() > end.Index {
				end.Term, end.Index = snapshot.GetTerm(), snapshot.GetIndex()
			}
		case record.GetType() == wal.EntryType:
			err = proto.Unmarshal(record.Data, &entry)
			end.Term, end.Index = entry.GetTerm(), entry.GetIndex()
			visit(&entry)
		}
		if err != nil {
			return end, fmt.Errorf("its log is damaged after entry %d: %w", end.Index, err)
		}
	}
}

// replay applies the whole log, also the entries that the member did not know to be committed: the
// leader may have acknowledged them.
func replay(logs []string) error {
	quiet := zap.NewNop()
	db := backend.NewDefaultBackend(quiet, Database)
	defer db.Close()
	applied, _ := schema.ReadConsistentIndex(db.ReadTx())
	var entries []*raftpb.Entry
	gap := false
	end, err := ReadLog(logs, func(e *raftpb.Entry) {
		switch next := applied + 1; {
		case e.GetIndex() < next:
			entries, gap = nil, false
		case e.GetIndex()-next <= uint64(len(entries)):
			entries, gap = append(entries[:e.GetIndex()-next], e), false
		default:
			gap = true
		}
	})
	if err != nil {
		return err
	}
	if gap || applied+uint64(len(entries)) < end.Index {
		return fmt.Errorf("its log lacks entry %d, which its database needs next", applied+uint64(len(entries))+1)
	}
	applier, closeStores, err := newApplier(quiet, db)
	if err != nil {
		return err
	}
	defer closeStores()
	for _, e := range entries {
		var r pb.InternalRaftRequest
		// What cannot be read so is in the form of etcd 2, in which members announce themselves.
		if e.GetType() != raftpb.EntryNormal || proto.Unmarshal(e.Data, &r) != nil || !changesData(&r) {
			continue
		}
		// A request that fails here has failed on the members too.
		if result := applier.Apply(&apply.InternalRaftRequestWrapper{InternalRaftRequest: &r}, membership.ApplyBoth); result != nil && result.Physc != nil {
			<-result.Physc
		}
	}
	return nil
}

// changesData leaves out reads, logins, and what concerns only the old cluster's members.
func changesData(r *pb.InternalRaftRequest) bool {
	return r.Header != nil && r.Range == nil && r.Authenticate == nil &&
		r.ClusterVersionSet == nil && r.ClusterMemberAttrSet == nil && r.DowngradeInfoSet == nil
}

// newApplier returns etcd's own state machine, without a server around it.
func newApplier(log *zap.Logger, db backend.Backend) (applier apply.UberApplier, closeStores func(), err error) {
	alarms, err := v3alarm.NewAlarmStore(log, schema.NewAlarmBackend(log, db))
	if err != nil {
		return nil, nil, err
	}
	tokens, err := auth.NewTokenProvider(log, "", nil, 0)
	if err != nil {
		return nil, nil, err
	}
	cluster := membership.NewCluster(log)
	leases := lease.NewLessor(log, db, cluster, lease.LessorConfig{})
	keys := mvcc.NewStore(log, db, leases, mvcc.StoreConfig{})
	applier = apply.NewUberApplier(apply.ApplierOptions{
		Logger: log, KV: keys, AlarmStore: alarms, AuthStore: auth.NewAuthStore(log, schema.NewAuthBackend(log, db), tokens, bcrypt.DefaultCost),
		Lessor: leases, Cluster: cluster, RaftStatus: noRaft{}, ConsistentIndex: cindex.NewFakeConsistentIndex(0), Backend: db,
		QuotaBackendBytesCfg: -1, WarningApplyDuration: time.Hour,
	})
	return applier, func() {
		leases.Stop()
		_ = keys.Close() // it never fails
	}, nil
}

// noRaft fills the headers of answers that nobody gets.
type noRaft struct{}

func (noRaft) MemberID() types.ID     { return 0 }
func (noRaft) Leader() types.ID       { return 0 }
func (noRaft) CommittedIndex() uint64 { return 0 }
func (noRaft) AppliedIndex() uint64   { return 0 }
func (noRaft) Term() uint64           { return 0 }
