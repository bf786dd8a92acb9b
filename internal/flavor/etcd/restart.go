package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// CheckUpdate refuses a revision with which a member would start without its data, or as other than
// its cluster has on record. One with which it cannot start at all does no harm, and passes.
func (f *flavor) CheckUpdate(ctx context.Context, c *model.Cluster, now, next *model.Launch, inPlace bool) error {
	if err := access.SameMode(f.TLS, c); err != nil {
		return model.Refusef("%v", err)
	}
	from, to := optionsOf(now), optionsOf(next)
	if err := cmp.Or(checkIdentity(c, from, to, inPlace), f.checkURLs(from, to), f.checkQuota(ctx, c, from, to)); err != nil || !inPlace {
		return err
	}
	moved := checkFolders(now, next, from.folders(), to.folders())
	otherPort := layout.CheckPort(peerPort, now, next)
	if moved == nil && otherPort == nil {
		return nil
	}
	// An earlier revision may have made the change already, and this one undoes it.
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	if otherPort != nil && !slices.Contains(s.entry(now.InstanceInfo).GetPeerURLs(), f.peerURL(next.InstanceInfo)) {
		return otherPort
	}
	switch p := s.of(now.InstanceInfo); {
	case moved == nil:
	case p.trouble == refusedConnection && returnsToDefault(from, to):
	case p.status == nil && returnsToItsFiles(ctx, c, from, to):
	default:
		return moved
	}
	return nil
}

// returnsScript takes the present data and log folders, and then the next ones. etcd has data only with both.
const returnsScript = `whole() { [ -f "$1/member/snap/db" ] && ls "$2"/*.wal >/dev/null 2>&1; }
whole "$3" "$4" && ! whole "$1" "$2"`

// returnsToItsFiles reports whether the member's data is where the next revision looks for it, and not where the present one does.
func returnsToItsFiles(ctx context.Context, c *model.Cluster, from, to options) bool {
	if from.unread || to.unread {
		return false
	}
	out, err := c.Exec(ctx, from.InstanceInfo, model.Exec{Args: []string{"sh", "-c", returnsScript, "sh", from.dataDir(), from.logDir(), to.dataDir(), to.logDir()}})
	return err == nil && out.Code == 0
}

// checkQuota refuses a lower quota that the database exceeds. etcd would say so only at the next write.
func (f *flavor) checkQuota(ctx context.Context, c *model.Cluster, from, to options) error {
	was, will := from.quota(), to.quota()
	if will >= was {
		return nil
	}
	p, err := f.probe(ctx, c, from.InstanceInfo)
	if err != nil || p.status.GetDbSize() < will {
		return err
	}
	return model.Refusef("its database has %d bytes, and with a quota of %d it would take no writes: compact and defragment it first", p.status.GetDbSize(), will)
}

// returnsToDefault reports whether the member goes back to where ebb puts data, and gives up no volume.
func returnsToDefault(from, to options) bool {
	for name := range from.Volumes {
		if _, kept := to.Volumes[name]; !kept {
			return false
		}
	}
	return to.flags["wal-dir"] == "" && to.flags["data-dir"] == to.Volumes[dataVolume].Path
}

func checkFolders(now, next *model.Launch, from, to folders) error {
	return cmp.Or(layout.CheckMove("data", now, next, from.Data, to.Data), layout.CheckMove("write-ahead log", now, next, from.Log, to.Log))
}

// checkIdentity refuses settings that decide which member of which cluster an instance is.
func checkIdentity(c *model.Cluster, from, to options, inPlace bool) error {
	switch {
	case to.file != "" && (from.file == "" || !inPlace):
		return model.Refusef("with --config-file etcd ignores the name, the folder and the peers that ebb sets, so it would not start as this member. " +
			"Give the file's settings as ETCD_ variables under env")
	case to.forcesNewCluster() && (len(c.Members) > 1 || !inPlace):
		return errForced()
	case to.flags["initial-cluster-state"] == "new" && from.flags["initial-cluster-state"] != "new":
		return model.Refusef("with --initial-cluster-state=new a member without data would found an empty cluster. Remove the flag: ebb sets it for each member")
	case !to.unread && to.flags["name"] != from.flags["name"] && to.flags["name"] != to.Name:
		return model.Refusef("the cluster knows it by the name %s. Remove --name: ebb sets it for each member", cmp.Or(from.flags["name"], from.Name))
	case len(layout.FlagValues(to.unit, "initial-cluster")) > 0 && to.flags["initial-cluster"] != from.flags["initial-cluster"]:
		return model.Refusef("--initial-cluster decides which cluster a member joins. Remove the flag: ebb sets it for each member")
	}
	return nil
}

func errForced() error {
	return model.Refusef("with force-new-cluster it would drop all other members and split the cluster. Remove the setting from the spec")
}

// checkURLs refuses URLs of the user's that leave the ports at which ebb and the cluster look for the member.
func (f *flavor) checkURLs(from, to options) error {
	for _, u := range []struct{ flag, port string }{
		{"listen-peer-urls", peerPort}, {"initial-advertise-peer-urls", peerPort}, {"listen-client-urls", clientPort},
	} {
		changed := to.flags[u.flag] != from.flags[u.flag] || to.Ports[u.port] != from.Ports[u.port]
		if changed && to.lacks(u.flag, f.url(""), to.Ports[u.port]) {
			return model.Refusef("%s would be %s, and it is looked for at %sADDRESS:{{.Ports.%s}}. Remove the setting, or include that URL; ports are set under `ports`",
				u.flag, to.flags[u.flag], f.url(""), u.port)
		}
	}
	const flag = "initial-advertise-peer-urls"
	if url := to.flags[flag]; url != from.flags[flag] && url != "" && url != f.peerURL(to.InstanceInfo) {
		return model.Refusef("the cluster looks for it at %s, and not at %s. Remove --%s: ebb sets it for each member", f.peerURL(to.InstanceInfo), url, flag)
	}
	return nil
}

// checkpoint is what a member held before a planned stop. Its IDs are in the records already.
type checkpoint struct {
	// Revision only ever rises, whatever is deleted or expires.
	Revision int64   `json:"revision"`
	Folders  folders `json:"folders"`
}

// Checkpoint notes the member's revision and its folders. etcd has all that it acknowledged on disk.
func (f *flavor) Checkpoint(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, next *model.Launch) (json.RawMessage, error) {
	if in.Reason != model.ForStop {
		if err := f.guardVersion(ctx, c, next); err != nil {
			return nil, err
		}
	}
	p, err := f.probe(ctx, c, in)
	if err != nil {
		return nil, err
	}
	// A member that ebb is locked out of may need this very restart, and is still checked by its IDs.
	if p.status == nil && !p.lockedOut() && !p.has(leaderless) {
		return nil, fmt.Errorf("cannot note what %s holds: %s", in.Name, p.trouble)
	}
	return json.Marshal(checkpoint{Revision: p.revision, Folders: optionsOf(next).folders()})
}

// PrepareStart refuses a start that would split the cluster, bring a version that it cannot take, or look for the data elsewhere.
func (f *flavor) PrepareStart(ctx context.Context, c *model.Cluster, s *model.Launch) error {
	o := optionsOf(s)
	if o.forcesNewCluster() && len(c.Members) > 1 {
		return errForced()
	}
	if err := f.guardVersion(ctx, c, s); err != nil || s.Checkpoint == nil {
		return err
	}
	var noted checkpoint
	if err := json.Unmarshal(s.Checkpoint, &noted); err != nil {
		return fmt.Errorf("cannot read the note of what %s held: %w", s.Name, err)
	}
	// A path outside of volumes may follow the spec's folder, which can move with all that is in it.
	if noted.Folders.Data.Volume == "" || noted.Folders.Log.Volume == "" {
		return nil
	}
	return checkFolders(s, s, noted.Folders, o.folders())
}

// Verify checks that the same member of the same cluster is back, at its revision or a later one.
func (f *flavor) Verify(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	var noted checkpoint
	if err := json.Unmarshal(in.Checkpoint, &noted); err != nil {
		return fmt.Errorf("cannot read the note of what %s held: %w", in.Name, err)
	}
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	switch p := s.of(in); {
	case p.has(replaced) || p == s.alone && s.origin == refounded:
		return model.Refusef("%s", s.fault(p))
	case p.status == nil || p == s.alone:
		return model.Pendingf("%s", s.fault(p))
	case p.revision >= noted.Revision:
		return nil
	case p.roster == nil:
		return model.Pendingf("it is at revision %d of %d, and %s", p.revision, noted.Revision, p.trouble)
	default:
		return model.Refusef("it was at revision %d before its stop, and is now at %d", noted.Revision, p.revision)
	}
}
