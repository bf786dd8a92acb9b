package etcd

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd/offline"
)

// sourceNotes is what was known of the old cluster when another was ordered in its place.
type sourceNotes struct {
	Revision int64 `json:"revision"`
}

func (s *survey) sourceNotes() json.RawMessage {
	var n sourceNotes
	for _, p := range s.probes {
		n.Revision = max(n.Revision, p.revision)
	}
	data, _ := json.Marshal(n) // plain data
	return data
}

// CheckRestore refuses a snapshot that would lock ebb out, or that a newer etcd wrote.
func (f *flavor) CheckRestore(ctx context.Context, c *model.Cluster, snapshot *model.Snapshot) (json.RawMessage, error) {
	if snapshot.Authenticated && f.Auth == nil {
		return nil, model.Refusef("it has authentication on, and the group has no `auth`: add `auth: auto` to its flavor first")
	}
	s, err := f.survey(ctx, c)
	if err = cmp.Or(err, checkSeedable(c)); err != nil {
		return nil, err
	}
	var runs release
	for _, p := range s.probes {
		runs = cmp.Or(runs, parseRelease(p.status.GetVersion()))
	}
	if wrote := parseRelease(snapshot.Version); runs.known() && wrote.minor > runs.minor {
		return nil, model.Refusef("etcd %s wrote it, and the group runs %s, which is older: restore it into a group with %s or later", wrote, runs, wrote.series())
	}
	return s.sourceNotes(), nil
}

// checkFoldersAreOwn refuses a member whose data would not be in its own, fresh volumes.
func checkFoldersAreOwn(s *model.Launch) error {
	if o := optionsOf(s); o.folders().Data.Volume == "" || o.folders().Log.Volume == "" || !path.IsAbs(o.flags["data-dir"]) {
		return model.Refusef("its members keep their data outside their volumes: leave data-dir and wal-dir to ebb, or put them under {{.Volumes.data}}")
	}
	return nil
}

// checkSeedable asks that of the newest member, before any is stopped.
func checkSeedable(c *model.Cluster) error {
	if len(c.Members) == 0 {
		return nil
	}
	if s, err := c.Launch(c.Members[len(c.Members)-1]); err == nil && s.Volumes[dataVolume].Path != "" { // or Seed will say
		return checkFoldersAreOwn(s)
	}
	return nil
}

// seedScript unpacks a data folder into $1, and moves its log to $2. Its input ends early if the controller
// does, and then lacks its last file. What an earlier try has left is replaced.
const seedScript = `set -e; umask 077
rm -rf "$1/member" "$1/ebb-seed" "$2"/*.wal
mkdir -p "$1/ebb-seed"
tar -xof - -C "$1/ebb-seed"
[ -e "$1/ebb-seed/whole" ] || { echo "the data did not arrive whole" >&2; exit 1; }
mkdir -p "$1/member" "$2"
mv "$1/ebb-seed/member/snap" "$1/member/"
mv "$1/ebb-seed/member/wal"/*.wal "$2/"
rm -r "$1/ebb-seed"
sync -f "$1" "$2" 2>/dev/null || sync
`

// Seed gives the founder a data folder with new IDs, so no member of the old cluster can be part of it.
func (f *flavor) Seed(ctx context.Context, c *model.Cluster, s *model.Launch, from *model.Origin) (err error) {
	if err := checkFoldersAreOwn(s); err != nil {
		return err
	}
	var noted sourceNotes
	_ = json.Unmarshal(from.Notes, &noted) // without them, the data's own revision counts
	job := offline.Job{Revision: noted.Revision, Founder: offline.Founder{Name: s.Name, PeerURL: f.peerURL(s.InstanceInfo), Token: s.ID}}
	if f.Auth != nil {
		held, err := f.Auth.Passwords(c)
		if err != nil {
			return err
		}
		job.User, job.Password = cmp.Or(f.Auth.User, rootUser), held.Accepted[0]
	}
	if from.Snapshot != nil {
		err = fetchSnapshot(ctx, from)
	} else {
		job.Logs, err = f.fetchSurvivor(ctx, c, from)
	}
	if err != nil {
		return err
	}
	if report, err := f.runOffline(ctx, from.Scratch, job); err != nil {
		return err
	} else if report.Authenticated && f.Auth == nil {
		return model.Refusef("the data has authentication on, and the group has no `auth`: add `auth: auto` to its flavor")
	}
	feed, packed := io.Pipe()
	defer feed.Close()
	panics.Go(func() {
		packed.CloseWithError(panics.Catch(func() error { return pack(packed, filepath.Join(from.Scratch, offline.Folder)) }))
	})
	o := optionsOf(s)
	args := []string{"sh", "-c", seedScript, "sh", o.flags["data-dir"], cmp.Or(o.flags["wal-dir"], path.Join(o.flags["data-dir"], "member", "wal"))}
	out, err := c.Exec(ctx, s.InstanceInfo, model.Exec{Args: args, Feed: feed})
	return cmp.Or(err, command.Failure("writing the data", out))
}

func pack(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	if err := archive.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return errors.Join(archive.WriteHeader(&tar.Header{Name: "whole", Mode: 0o600}), archive.Close())
}
