package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

//go:embed backup.sh
var backupScript string

// Snapshot streams a base backup of the primary, with the log that it needs.
func (f *flavor) Snapshot(ctx context.Context, c *model.Cluster, store func(string, func(io.Writer) error) error) (model.Contents, error) {
	s, err := f.led(ctx, c)
	if err != nil {
		return model.Contents{}, err
	}
	p := s.primary
	password, err := secret(c, replicator)
	if err != nil {
		return model.Contents{}, err
	}
	db, err := f.enter(ctx, c, p)
	if err == nil {
		defer db.close()
		_, err = db.rows(ctx, "SELECT pg_create_physical_replication_slot($1, true, true)", snapshotSlot) // it ends with the session
	}
	if err != nil {
		return model.Contents{}, model.Pendingf("cannot have %s keep its log: %s", p.in.Name, plain(err))
	}
	backup := model.Exec{
		Args: []string{path.Join(f.BinDir, "pg_basebackup"), "--pgdata=-", "--format=tar", "--wal-method=fetch", "--checkpoint=fast", "--no-password"},
		Env:  []string{"PGHOST=" + p.in.Address, "PGPORT=" + strconv.Itoa(p.in.Ports[sqlPort]), "PGUSER=" + replicator, "PGPASSWORD=" + password, "PGSSLMODE=prefer"},
	}
	return model.Contents{Version: p.version(), Authenticated: true}, store("base.tar", func(w io.Writer) error {
		backup.Stream = w
		out, err := c.Exec(ctx, p.in, backup)
		return cmp.Or(err, command.Failure("pg_basebackup", out))
	})
}

// VerifySnapshot recovers it beside a replica, or beside the primary if there is none, and counts its rows.
func (f *flavor) VerifySnapshot(ctx context.Context, c *model.Cluster, from *model.Origin) (int64, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return 0, err
	}
	beside := append(s.standbys(), slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !m.up })...)
	if len(beside) == 0 {
		return 0, errors.New("no member answers, and it is verified on the machine of one")
	}
	launch, err := c.Launch(beside[0].in)
	if err != nil {
		return 0, err
	}
	out, err := f.load(ctx, c, launch, from, "verify")
	rows, counted := command.Remaining(out)
	if err == nil && !counted {
		err = errors.New("its rows were not counted")
	}
	return rows, err
}

func (f *flavor) load(ctx context.Context, c *model.Cluster, s *model.Launch, from *model.Origin, verb string, env ...string) (out model.Output, err error) {
	args := []string{"sh", "-c", backupScript, "sh", verb, s.Volumes[dataVolume].Path, f.BinDir, s.Units[0].User}
	err = from.Read(ctx, from.Snapshot.Parts[0], func(r io.Reader) (err error) {
		out, err = c.Exec(ctx, s.InstanceInfo, model.Exec{Args: args, Env: append(searchPath(s), env...), Feed: r})
		return cmp.Or(err, command.Failure("loading the base backup", out))
	})
	return out, err
}

// searchPath returns the unit's own PATH, if it has one.
func searchPath(s *model.Launch) []string {
	if value, set := layout.Variable(&s.Units[0], "PATH"); set {
		return []string{"PATH=" + value}
	}
	return nil
}

func major(version string) string {
	number, _, _ := strings.Cut(version, ".")
	return number
}

// CheckRestore refuses the backup of another major version.
func (f *flavor) CheckRestore(ctx context.Context, c *model.Cluster, snapshot *model.Snapshot) (json.RawMessage, error) {
	for _, in := range c.Members {
		if s, err := c.Launch(in); err == nil {
			if runs := f.installed(ctx, c, s); runs != "" && runs != major(snapshot.Version) {
				return nil, model.Refusef("PostgreSQL %s wrote it, and the group has %s: restore it into a group with the same major version", snapshot.Version, runs)
			} else if runs != "" {
				break
			}
		}
	}
	return nil, nil
}

// Seed recovers the backup in the founder's volume, and gives Patroni's accounts this group's passwords.
func (f *flavor) Seed(ctx context.Context, c *model.Cluster, s *model.Launch, from *model.Origin) error {
	var statements []string
	for _, account := range [][2]string{{superuser, "SUPERUSER"}, {replicator, "REPLICATION"}} {
		password, err := secret(c, account[0])
		if err != nil {
			return err
		}
		statement, err := roleStatement("ALTER", account[0], account[1], password)
		if err != nil {
			return err
		}
		statements = append(statements, statement)
	}
	_, err := f.load(ctx, c, s, from, "seed", "EBB_SQL="+strings.Join(statements, "; "))
	return err
}

var versionLine = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// installed returns the major version that a member would start, or nothing if that cannot be told.
func (f *flavor) installed(ctx context.Context, c *model.Cluster, s *model.Launch) string {
	out, _ := c.Exec(ctx, s.InstanceInfo, model.Exec{Args: []string{path.Join(f.BinDir, "postgres"), "--version"}, Env: searchPath(s)})
	if match := versionLine.FindSubmatch(out.Stdout); match != nil {
		return string(match[1])
	}
	return ""
}

// CheckVersion refuses another major version, which can neither read the files nor replicate.
func (f *flavor) CheckVersion(ctx context.Context, c *model.Cluster, next *model.Launch) (model.Upgrade, error) {
	s, err := f.survey(ctx, c)
	if err != nil || s.primary == nil {
		return model.Upgrade{}, err
	}
	if will, runs := f.installed(ctx, c, next), major(s.primary.version()); will != "" && will != runs {
		return model.Upgrade{}, model.Refusef("the cluster has PostgreSQL %s, and %s cannot be a member of it. Copy the data to a new group, with pg_dump or logical replication", runs, will)
	}
	return model.Upgrade{}, nil
}

// CheckUpdate refuses another store, in which a second primary could take the lock.
func (f *flavor) CheckUpdate(ctx context.Context, c *model.Cluster, now, next *model.Launch, _ bool) error {
	var old Settings
	if err := json.Unmarshal(now.Spec.Settings, &old); err != nil {
		return fmt.Errorf("cannot read its settings: %w", err)
	}
	switch {
	case old.Store != f.Store:
		return model.Refusef("its members would hold locks in both %s and %s, and so could have two primaries. Keep the store; its members can be replaced", old.Store, f.Store)
	case (old.TLS == nil) != (f.TLS == nil) || old.TLS.Issued() != f.TLS.Issued():
		return model.Refusef("a living cluster cannot switch tls on, off, or between auto and files. Restore a snapshot into a new group")
	}
	_, err := f.CheckVersion(ctx, c, next)
	return err
}
