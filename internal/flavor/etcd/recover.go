package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd/offline"
)

// survivor is what the files of a member say. They are read because one that has started without a
// quorum answers no client.
type survivor struct {
	model.Remains
	database string
	logs     []string
	offline.Position
	// err says why its files are of no use.
	err error
}

// findScript lists the databases and logs in volumes.
const findScript = `for volume; do
[ ! -d "$volume" ] || find "$volume/" -type f \( -path '*/member/snap/db' -o -name '????????????????-????????????????.wal' \) || exit 1
done`

func inspect(ctx context.Context, from *model.Origin, remains model.Remains) *survivor {
	s := &survivor{Remains: remains}
	args := []string{"sh", "-c", findScript, "sh"}
	for _, v := range remains.Volumes {
		args = append(args, v.Path)
	}
	out, err := from.Exec(ctx, remains, model.Exec{Args: args})
	if s.err = cmp.Or(err, command.Failure("looking for its files", out)); s.err != nil {
		return s
	}
	var databases, folders []string
	for _, name := range slices.Compact(slices.Sorted(strings.Lines(string(out.Stdout)))) {
		if name = strings.TrimSuffix(name, "\n"); path.Base(name) == "db" {
			databases = append(databases, name)
		} else {
			s.logs, folders = append(s.logs, name), append(folders, path.Dir(name))
		}
	}
	switch folders = slices.Compact(folders); {
	case len(databases) == 0 || len(s.logs) == 0:
		s.err = errors.New("its data is gone")
	case len(databases) > 1 || len(folders) > 1:
		s.err = fmt.Errorf("its volumes have several data folders: move out all but the one with its database and its log (found: %s)", strings.Join(slices.Concat(databases, folders), ", "))
	default:
		s.database, s.err = databases[0], s.readPosition(ctx, from)
	}
	return s
}

// readPosition reads the last two logs, since the last may have no entry yet.
func (s *survivor) readPosition(ctx context.Context, from *model.Origin) error {
	dir, err := os.MkdirTemp(from.Scratch, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	copies, err := s.fetch(ctx, from, dir, s.logs[max(0, len(s.logs)-2):]...)
	if err == nil {
		s.Position, err = offline.ReadLog(copies, func(*raftpb.Entry) {})
	}
	if err == nil && s.Index == 0 {
		err = errors.New("its log is empty")
	}
	return err
}

// fetch copies files into a folder on the controller, and returns the copies' paths.
func (s *survivor) fetch(ctx context.Context, from *model.Origin, dir string, names ...string) (copies []string, err error) {
	for _, name := range names {
		copies = append(copies, filepath.Join(dir, path.Base(name)))
		if err := writeFile(copies[len(copies)-1], func(w io.Writer) error {
			out, err := from.Exec(ctx, s.Remains, model.Exec{Args: []string{"cat", "--", name}, Stream: w})
			return cmp.Or(err, command.Failure("reading "+name, out))
		}); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

func inspectAll(ctx context.Context, from *model.Origin) []*survivor {
	return layout.Each(from.Remains, func(r model.Remains) *survivor { return inspect(ctx, from, r) })
}

// bestOf returns the one that raft would elect, or nil. A log that lacks what another knows to be committed
// is behind whatever its term.
func bestOf(all []*survivor) (best *survivor) {
	var committed uint64
	usable := slices.DeleteFunc(slices.Clone(all), func(s *survivor) bool { return s.err != nil })
	for _, s := range usable {
		committed = max(committed, min(s.Committed, s.Index))
	}
	for _, s := range usable {
		if s.Index >= committed && (best == nil || cmp.Or(cmp.Compare(s.Term, best.Term), cmp.Compare(s.Index, best.Index)) > 0) {
			best = s
		}
	}
	return best
}

// Assess compares the logs of all members.
func (f *flavor) Assess(ctx context.Context, c *model.Cluster, from *model.Origin) (a model.Assessment, err error) {
	all := inspectAll(ctx, from)
	best := bestOf(all)
	for _, s := range all {
		switch {
		case s.err != nil:
			a.Findings = append(a.Findings, fmt.Sprintf("%s is of no use: %v", s.Name, s.err))
			continue
		case s == best:
			a.Findings = append(a.Findings, fmt.Sprintf("%s is the best survivor: its log reaches entry %d, of term %d", s.Name, s.Index, s.Term))
		default:
			a.Findings = append(a.Findings, fmt.Sprintf("the log of %s reaches entry %d, of term %d", s.Name, s.Index, s.Term))
		}
		a.Remains = append(a.Remains, s.Remains)
	}
	if best == nil {
		return a, model.Refusef("no member has data that ebb can read%s", strings.Join(slices.Insert(a.Findings, 0, ""), "\n  "))
	}
	if len(a.Remains) < len(all) {
		a.Findings = append(a.Findings, "a write that only the members of no use had received is lost, though it may have been acknowledged")
	}
	s, err := f.survey(ctx, c)
	if err = cmp.Or(err, checkSeedable(c)); err == nil {
		a.Notes = s.sourceNotes()
	}
	return a, err
}

// fetchSurvivor compares them again, now that they are stopped, and copies the files of the best. It
// returns the names of its logs.
func (f *flavor) fetchSurvivor(ctx context.Context, c *model.Cluster, from *model.Origin) ([]string, error) {
	all := inspectAll(ctx, from)
	for _, s := range all {
		if s.err != nil {
			return nil, fmt.Errorf("cannot compare the survivors: %s: %w. To go on without it, run `ebb recover %s` again", s.Name, s.err, c.Group)
		}
	}
	best := bestOf(all)
	copies, err := best.fetch(ctx, from, from.Scratch, append([]string{best.database}, best.logs...)...)
	if err != nil {
		return nil, err
	}
	f.env.Warn(c.Group, fmt.Sprintf("the new cluster gets the data of %s, up to entry %d of its log", best.Name, best.Index))
	return copies[1:], nil
}
