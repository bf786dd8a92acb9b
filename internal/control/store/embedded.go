package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	walSegment = 8 << 20
	// loneURL stands for the address of a member that has no peers and listens nowhere.
	loneURL = "http://localhost:0"
)

// Peer is how the embedded store talks to those of other controllers, over mutual TLS.
type Peer struct {
	// Listen is the address to bind, and Advertise the one that the others dial.
	Listen, Advertise         string
	CertFile, KeyFile, CAFile string
	// Cluster, for a member's first start, lists all members as AddMember returned them.
	Cluster string
}

var shrinkSegments sync.Once

// Exists reports whether dir holds an embedded store.
func Exists(dir string) bool { return wal.Exist(datadir.ToWALDir(dir)) }

func openEmbedded(ctx context.Context, opts Options) (s *Store, err error) {
	shrinkSegments.Do(func() { wal.SegmentSizeBytes = walSegment })
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the store's folder: %w", err)
	}
	s = &Store{dir: opts.Dir, shared: opts.Peer != nil, limits: limits{ops: 1 << 16, bytes: 64 << 20}}
	if err := s.room(walSegment + 2<<20); err != nil {
		return nil, err
	}
	defer func() {
		if fault := recover(); fault != nil { // how etcd reports files that it cannot use
			s, err = nil, unusable(opts.Dir, fmt.Sprint(fault))
		}
	}()
	if s.embedded, err = embed.StartEtcd(s.config(opts)); err != nil {
		return nil, unusable(opts.Dir, err.Error())
	}
	server := s.embedded.Server
	if len(server.Cluster().Members()) > 1 && opts.Peer == nil {
		err = errors.New("this home is one of several controllers; start it with the --listen and --peer that it had")
	}
	for timeout := time.After(10 * time.Second); err == nil; timeout = nil {
		select {
		case <-server.ReadyNotify():
			s.client = v3client.New(server)
			return s, nil
		case <-timeout:
			slog.Warn("the store waits for a quorum of its members; if most are gone for good, `ebb restore` a backup")
		case <-server.StopNotify():
			err = ErrRemoved
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	server.HardStop() // Close would wait for it to become ready
	s.embedded.Close()
	return nil, err
}

// ErrRemoved says that this controller's member of the store is no longer one.
var ErrRemoved = errors.New("this controller has been removed from its store; to join again, start with an empty home")

func (s *Store) config(opts Options) *embed.Config {
	c := embed.NewConfig()
	c.Name, c.Dir, c.ZapLoggerBuilder = opts.Name, opts.Dir, embed.NewZapLoggerBuilder(lastWords{opts}.logger())
	c.ListenClientUrls, c.ListenPeerUrls, c.EnableGRPCGateway = nil, nil, false
	c.MaxTxnOps, c.MaxRequestBytes, c.QuotaBackendBytes = uint(s.limits.ops+8), uint(2*s.limits.bytes), 8<<30
	// One entry can hold thousands of records, so few are kept.
	c.SnapshotCount, c.SnapshotCatchUpEntries, c.MaxWalFiles, c.MaxSnapFiles = 200, 1, 2, 2
	c.CompactionBatchLimit, c.CompactionSleepInterval = 2000, time.Millisecond
	c.TickMs, c.ElectionMs = 20, 100 // a lone member's first election is pure delay
	c.InitialClusterToken = opts.Name
	lone, _ := url.Parse(loneURL)
	c.AdvertisePeerUrls, c.AdvertiseClientUrls = []url.URL{*lone}, []url.URL{*lone}
	if peer := opts.Peer; peer != nil {
		c.TickMs, c.ElectionMs, c.SnapshotCatchUpEntries = 50, 600, 100
		c.ListenPeerUrls, c.AdvertisePeerUrls = []url.URL{{Scheme: "https", Host: peer.Listen}}, []url.URL{{Scheme: "https", Host: peer.Advertise}}
		c.PeerTLSInfo = transport.TLSInfo{
			CertFile: peer.CertFile, KeyFile: peer.KeyFile, TrustedCAFile: peer.CAFile, ClientCertAuth: true, SkipClientSANVerify: true,
		}
		// A learner costs no quorum, and a removal is checked against who answers. etcd's own check
		// would add five seconds to each.
		c.MaxLearners, c.StrictReconfigCheck = 3, false
	}
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	if opts.Peer != nil && opts.Peer.Cluster != "" {
		c.InitialCluster, c.ClusterState = opts.Peer.Cluster, embed.ClusterStateFlagExisting
	}
	return c
}

// lastWords is told what etcd cannot go on after, such as a damaged file or a write that failed.
// ebb reports all else in its own words.
type lastWords struct{ opts Options }

func (l lastWords) logger() *zap.Logger {
	return zap.New(zapcore.NewNopCore(), zap.WithPanicHook(l), zap.WithFatalHook(l))
}

func (l lastWords) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	said := entry.Message
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			said += ": " + cause.Error()
		}
	}
	err := unusable(l.opts.Dir, said)
	if l.opts.Fatal != nil {
		l.opts.Fatal(err)
	}
	panic(err)
}

func unusable(dir, reason string) error {
	return fmt.Errorf("cannot use the store in %s: %s\nInstances run on. If the store is damaged: ebb restore BACKUP --new-store", dir, reason)
}
