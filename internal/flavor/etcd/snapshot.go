package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd/offline"
)

// Snapshot streams the database of a member that has just served a read with a quorum, so it has every
// acknowledged write. A follower is asked if there is one.
func (f *flavor) Snapshot(ctx context.Context, c *model.Cluster, store func(string, func(io.Writer) error) error) (model.Contents, error) {
	s, err := f.quorate(ctx, c)
	if err != nil {
		return model.Contents{}, err
	}
	if reason := s.unsettled(); reason != "" {
		return model.Contents{}, errors.New(reason)
	}
	from := s.witness
	for _, p := range s.probes {
		if s.fault(p) == "" && !p.leads() && p.in.Phase == model.Serving {
			from = p
		}
	}
	contents := model.Contents{Version: from.status.Version, Authenticated: f.Auth != nil && !from.open}
	// An observation drops the shared connection of a member that is slow to answer.
	own := newSession()
	defer own.closeAll()
	cl, err := f.clientOver(own, c, from.in)
	if err != nil {
		return contents, err
	}
	return contents, store("etcd.db", func(w io.Writer) error {
		stream, err := pb.NewMaintenanceClient(cl.ClientConn).Snapshot(withToken(ctx, cl.session.tokenOf(cl.owner)), &pb.SnapshotRequest{})
		for err == nil {
			var chunk *pb.SnapshotResponse
			if chunk, err = stream.Recv(); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				if _, err := w.Write(chunk.Blob); err != nil {
					return err
				}
			}
		}
		if ctx.Err() == nil && (silent(err) || wantsLogin(err)) { // another member may do
			return model.Pendingf("%s broke its snapshot off: %s", from.in.Name, plain(err))
		}
		return fmt.Errorf("%s gives no snapshot: %s", from.in.Name, plain(err))
	})
}

// VerifySnapshot founds a cluster on it with the built-in server, on the controller's machine.
func (f *flavor) VerifySnapshot(ctx context.Context, _ *model.Cluster, from *model.Origin) (int64, error) {
	if err := fetchSnapshot(ctx, from); err != nil {
		return 0, err
	}
	report, err := f.runOffline(ctx, from.Scratch, offline.Job{})
	return report.Keys, err
}

func fetchSnapshot(ctx context.Context, from *model.Origin) error {
	return from.Read(ctx, from.Snapshot.Parts[0], func(r io.Reader) error {
		return writeFile(filepath.Join(from.Scratch, offline.Database), func(w io.Writer) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
}

func writeFile(name string, write func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func (f *flavor) runOffline(ctx context.Context, dir string, job offline.Job) (report offline.Report, err error) {
	input, _ := json.Marshal(job) // plain data
	out, err := f.env.Runner.Run(ctx, command.Request{Exec: model.Exec{Args: []string{f.env.Binary, "etcd", "offline"}, Stdin: input}, Dir: dir})
	if err = cmp.Or(err, command.Failure("loading the data", out)); err != nil {
		return report, err
	}
	return report, json.Unmarshal(out.Stdout, &report)
}
