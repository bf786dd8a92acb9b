package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

const (
	// loopWait is the time between two rounds of a Patroni.
	loopWait = 2 * time.Second
	// snapshotSlot keeps the log that a snapshot needs.
	snapshotSlot = "ebb_snapshot"
)

// dynamic is the part of Patroni's shared configuration that ebb sets. A null in a patch deletes its key.
type dynamic struct {
	TTL          int                 `json:"ttl"`
	LoopWait     int                 `json:"loop_wait"`
	RetryTimeout int                 `json:"retry_timeout"`
	Synchronous  bool                `json:"synchronous_mode"`
	Failsafe     bool                `json:"failsafe_mode"`
	IgnoreSlots  []map[string]string `json:"ignore_slots,omitempty"`
	PostgreSQL   struct {
		Rewind     bool                       `json:"use_pg_rewind"`
		HBA        []string                   `json:"pg_hba"`
		Parameters map[string]json.RawMessage `json:"parameters"`
	} `json:"postgresql"`
	// Managed names the parameters that ebb has set. Any other is a person's, and stays.
	Managed []string `json:"ebb_parameters"`
}

func (s *Settings) parameters() map[string]string {
	// Without a limit, the slot of a replica that hangs fills the primary's disk.
	all := map[string]string{"max_slot_wal_keep_size": "10GB", "password_encryption": "scram-sha-256"}
	maps.Copy(all, s.Parameters)
	return all
}

func (s *Settings) wanted(c *model.Cluster) *dynamic {
	ttl, loop := int(s.FailoverAfter.Std().Seconds()), int(loopWait.Seconds())
	d := &dynamic{TTL: ttl, LoopWait: loop, RetryTimeout: (ttl - loop) / 2, Synchronous: s.Synchronous, Failsafe: true}
	d.IgnoreSlots = []map[string]string{{"name": snapshotSlot}}
	d.PostgreSQL.Rewind, d.PostgreSQL.Parameters = true, map[string]json.RawMessage{}
	for name, value := range s.parameters() {
		d.PostgreSQL.Parameters[name], _ = json.Marshal(value) // a string
	}
	d.Managed = slices.Sorted(maps.Keys(d.PostgreSQL.Parameters))
	kind := "host"
	if s.TLS != nil {
		kind = "hostssl"
	}
	d.PostgreSQL.HBA = slices.Concat([]string{
		fmt.Sprintf(`%s all %s,"%s" all scram-sha-256`, kind, superuser, c.Access.User),
		fmt.Sprintf(`%s replication %s all scram-sha-256`, kind, replicator),
	}, s.HBA)
	if len(s.HBA) == 0 {
		d.PostgreSQL.HBA = append(d.PostgreSQL.HBA, kind+" all all all scram-sha-256")
	}
	return d
}

// patch returns what brings the shared configuration to the settings, or nil if it is there.
func (s *Settings) patch(c *model.Cluster, has *dynamic) *dynamic {
	want, own := s.wanted(c), *has
	own.PostgreSQL.Parameters = maps.Clone(has.PostgreSQL.Parameters)
	maps.DeleteFunc(own.PostgreSQL.Parameters, func(name string, _ json.RawMessage) bool { return !slices.Contains(want.Managed, name) })
	if slices.ContainsFunc(has.IgnoreSlots, func(slot map[string]string) bool { return slot["name"] == snapshotSlot }) {
		want.IgnoreSlots = has.IgnoreSlots
	} else {
		want.IgnoreSlots = append(want.IgnoreSlots, has.IgnoreSlots...)
	}
	a, _ := json.Marshal(want) // each part has been JSON
	b, _ := json.Marshal(own)
	if string(a) == string(b) {
		return nil
	}
	for _, name := range has.Managed {
		if !slices.Contains(want.Managed, name) {
			want.PostgreSQL.Parameters[name] = json.RawMessage("null")
		}
	}
	return want
}

// Tend gives the cluster its settings.
func (f *flavor) Tend(ctx context.Context, c *model.Cluster) error {
	s, err := f.led(ctx, c)
	if err != nil {
		return err
	}
	return s.configure(ctx)
}

// configure returns once each member has had a round in which to take the settings.
func (s *survey) configure(ctx context.Context) error {
	patch := s.f.patch(s.c, s.config)
	if patch == nil {
		return nil
	}
	if _, err := kit.Send(ctx, s.primary.api, http.MethodPatch, "/config", patch); err != nil {
		return fmt.Errorf("cannot change Patroni's configuration: %w", err)
	}
	return sleep.For(ctx, loopWait+time.Second)
}

// shared is a parameter of which a replica needs as much as its primary has.
type shared struct{ byDefault, least int }

func sharedParameters() map[string]shared {
	return map[string]shared{
		"max_connections": {100, 25}, "max_wal_senders": {10, 3}, "max_prepared_transactions": {0, 0},
		"max_locks_per_transaction": {64, 32}, "max_worker_processes": {8, 2},
	}
}

func (s *Settings) sharedValue(name string) int {
	if value, err := strconv.Atoi(s.Parameters[name]); err == nil {
		return value
	}
	return sharedParameters()[name].byDefault
}

// lowered returns the first shared parameter that the settings have less of than this.
func (s *Settings) lowered(than func(name string) int) string {
	for _, name := range slices.Sorted(maps.Keys(sharedParameters())) {
		if s.sharedValue(name) < than(name) {
			return name
		}
	}
	return ""
}

// WarnOfChange says when the primary will restart without a switchover.
func (s *Settings) WarnOfChange(before json.RawMessage) []string {
	var old Settings
	if json.Unmarshal(before, &old) != nil {
		return nil
	}
	var warnings []string
	if name := s.lowered(old.sharedValue); name != "" {
		warnings = append(warnings, "no replica can lower "+name+" before its primary has. So the primary's server restarts first, in place, and takes no writes meanwhile.")
	}
	if old.Synchronous && !s.Synchronous {
		warnings = append(warnings, "without synchronous, a failover loses the last acknowledged writes.")
	}
	return warnings
}

// prepareRevision comes before a member starts with settings that the primary lacks. What is raised reaches
// the replicas first, as any update does. What is lowered must reach the primary first.
func (s *survey) prepareRevision(ctx context.Context) error {
	if err := s.configure(ctx); err != nil {
		return err
	}
	name := s.f.lowered(func(name string) int { return s.database.shared[name] })
	if name == "" {
		return nil
	}
	api := s.primary.api
	api.Timeout = changeTimeout
	if _, err := api.Do(ctx, http.MethodPost, "/restart", []byte(`{"restart_pending": true, "role": "master"}`)); err != nil {
		return model.Pendingf("%s has yet to restart with the lower %s: %v", s.primary.in.Name, name, err)
	}
	return model.Pendingf("%s has restarted with the lower %s", s.primary.in.Name, name)
}

// awaitReplay is done once a replica knows of the primary's last start. Until then it would start with the old, higher values.
func (s *survey) awaitReplay(ctx context.Context, m *member) error {
	db, err := s.f.enter(ctx, s.c, s.primary)
	if err != nil {
		return model.Pendingf("%s", plain(err))
	}
	defer db.close()
	flushed, err := db.rows(ctx, "SELECT pg_current_wal_flush_lsn()")
	if err == nil && sleep.For(ctx, time.Second) == nil {
		if replayed, _ := db.rows(ctx, "SELECT 1 FROM pg_stat_replication WHERE application_name = $1 AND replay_lsn >= $2", m.name, flushed[0][0]); len(replayed) > 0 {
			return nil
		}
	}
	return model.Pendingf("it has yet to catch up with the primary, which has just started")
}

// needsRestart lists the parameters that PostgreSQL 13 to 18 read only at a start.
const needsRestart = `allow_system_table_mods archive_mode autovacuum_freeze_max_age autovacuum_max_workers autovacuum_multixact_freeze_max_age
autovacuum_worker_slots bonjour bonjour_name commit_timestamp_buffers data_sync_retry dynamic_shared_memory_type huge_page_size huge_pages
ignore_invalid_pages io_max_concurrency io_method jit_provider logging_collector max_active_replication_origins max_connections
max_files_per_process max_locks_per_transaction max_logical_replication_workers max_notify_queue_pages max_pred_locks_per_transaction
max_prepared_transactions max_replication_slots max_wal_senders max_worker_processes min_dynamic_shared_memory multixact_member_buffers
multixact_offset_buffers notify_buffers old_snapshot_threshold reserved_connections serializable_buffers shared_buffers shared_memory_type
shared_preload_libraries subtransaction_buffers superuser_reserved_connections track_activity_query_size track_commit_timestamp
transaction_buffers wal_buffers wal_decode_buffer_size wal_level`

// restartShape is the part of the parameters that changes the revision.
func (s *Settings) restartShape() (shape string) {
	for _, name := range slices.Sorted(maps.Keys(s.Parameters)) {
		if slices.Contains(strings.Fields(needsRestart), name) {
			shape += fmt.Sprintf("%s %q;", name, s.Parameters[name])
		}
	}
	return shape
}

var parameterName = regexp.MustCompile(`^[a-z_][a-z0-9_]*(\.[a-z_][a-z0-9_]*)*$`)

func (s *Settings) checkParameters(d *adapter.Description) {
	ours := strings.Fields(`listen_addresses port cluster_name data_directory config_file hba_file ident_file unix_socket_directories hot_standby wal_log_hints
		synchronous_standby_names primary_conninfo primary_slot_name ssl ssl_cert_file ssl_key_file`)
	for _, name := range slices.Sorted(maps.Keys(s.Parameters)) {
		key, value := "flavor.parameters."+name, s.Parameters[name]
		number, err := strconv.Atoi(value)
		switch limits, isShared := sharedParameters()[name]; {
		case !parameterName.MatchString(name):
			d.Refuse(key, fmt.Sprintf("%.80q is not the name of a parameter", name), "write it in lower case, like work_mem")
		case slices.Contains(ours, name):
			d.Refuse(key, "ebb or Patroni sets "+name, "remove it")
		case strings.ContainsAny(value, "\r\n\x00"):
			d.Refuse(key, name+" cannot have more than one line", "put it on one")
		case isShared && (err != nil || number < limits.least):
			d.Refuse(key, fmt.Sprintf("Patroni takes only a whole number from %d for %s", limits.least, name), "write one")
		case s.Synchronous && name == "synchronous_commit" && !slices.Contains([]string{"on", "true", "remote_apply", "remote_write"}, value):
			d.Refuse(key, "with synchronous_commit "+value+", no write waits for a replica", "remove it, or say `synchronous: false`")
		}
	}
	for _, line := range s.HBA {
		if kind := cmp.Or(strings.Fields(line)...); strings.ContainsAny(line, "\r\n\x00") || len(strings.Fields(line)) < 5 || !strings.HasPrefix(kind, "host") {
			d.Refuse("flavor.hba", fmt.Sprintf("%.80q is not a line of pg_hba.conf for a host", line), "write it like `host shop app 10.0.0.0/8 scram-sha-256`")
		}
	}
}
