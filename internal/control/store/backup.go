package store

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// A backup is gzip over lines of JSON: a header, then one entry for each key. gzip's checksum
// reveals one that is cut short or damaged.
type backupHeader struct {
	Backup string `json:"backup"`
	Format int    `json:"format"`
}

type backupEntry struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// Backup writes all that is stored, as it stood at one moment between two commits.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	var whole bytes.Buffer                                   // a scan holds compaction up, so it must not wait for a slow reader
	zipped, _ := gzip.NewWriterLevel(&whole, gzip.BestSpeed) // a valid level
	lines := json.NewEncoder(zipped)
	if err := lines.Encode(backupHeader{Backup: "ebb", Format: Format}); err != nil {
		return err
	}
	err := s.scan(ctx, rootPrefix, func(key string, value []byte) error {
		if key == sealKey {
			return errors.New("a large commit is under way; try again")
		}
		if name, kept := strings.CutPrefix(key, keptPrefix); kept {
			return lines.Encode(backupEntry{Key: name, Value: value})
		}
		return nil
	})
	if err := errors.Join(err, zipped.Close()); err != nil {
		return err
	}
	_, err = whole.WriteTo(w)
	return err
}

// Snapshot is a backup that has been read and checked.
type Snapshot struct {
	// Records may be changed before the snapshot is restored.
	Records model.Records
	others  map[string][]byte
}

// ReadBackup reads a whole backup.
func ReadBackup(r io.Reader) (*Snapshot, error) {
	damaged := func(err error) error { return fmt.Errorf("this is not a whole backup of ebb: %w", err) }
	unzipped, err := gzip.NewReader(bufio.NewReader(r))
	if err != nil {
		return nil, damaged(err)
	}
	lines, header := json.NewDecoder(unzipped), backupHeader{}
	if err := lines.Decode(&header); err != nil || header.Backup != "ebb" {
		return nil, damaged(errors.New("it has no header"))
	}
	if err := readable(strconv.Itoa(header.Format)); err != nil {
		return nil, err
	}
	snapshot := &Snapshot{others: map[string][]byte{}}
	for {
		var entry backupEntry
		if err := lines.Decode(&entry); errors.Is(err, io.EOF) {
			return snapshot, nil
		} else if err != nil {
			return nil, damaged(err)
		}
		if key := keptPrefix + entry.Key; !strings.HasPrefix(key, recordPrefix) {
			snapshot.others[key] = entry.Value
		} else if err := decodeRecord(&snapshot.Records, key, entry.Value); err != nil {
			return nil, err
		}
	}
}

// Setting returns one of the snapshot's settings, or nil.
func (s *Snapshot) Setting(name string) []byte { return s.others[settingPrefix+name] }

// Set gives the snapshot a setting, or with a nil value takes it away.
func (s *Snapshot) Set(name string, value []byte) {
	if delete(s.others, settingPrefix+name); value != nil {
		s.others[settingPrefix+name] = value
	}
}

// SetBlob gives the snapshot a small blob.
func (s *Snapshot) SetBlob(key string, data []byte) {
	s.others[blobPrefix+key] = append([]byte(inline), data...)
}

// Clear takes away the settings whose names begin with prefix.
func (s *Snapshot) Clear(prefix string) {
	maps.DeleteFunc(s.others, func(key string, _ []byte) bool { return strings.HasPrefix(key, settingPrefix+prefix) })
}

// Restore puts the snapshot in place of all that is stored, all of it or none.
func (t *Term) Restore(ctx context.Context, snapshot *Snapshot) error {
	r := snapshot.Records
	writes, err := encodeWrites(&model.Writes{
		Groups: model.Delta[model.Group]{Put: r.Groups}, Instances: model.Delta[model.Instance]{Put: r.Instances},
		Volumes: model.Delta[model.Volume]{Put: r.Volumes}, Actions: model.Delta[model.Action]{Put: r.Actions},
		Changes: model.Delta[model.Change]{Put: r.Changes},
	})
	for events := range slices.Chunk(r.Events, 100) {
		packed, failed := encodeWrites(&model.Writes{Events: events})
		writes, err = append(writes, packed...), errors.Join(err, failed)
	}
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(snapshot.others)) {
		writes = append(writes, write{Key: key, Value: snapshot.others[key]})
	}
	wanted := make(map[string]bool, len(writes))
	for _, w := range writes {
		wanted[w.Key] = true
	}
	err = t.store.scan(ctx, keptPrefix, func(key string, _ []byte) error {
		if !wanted[key] {
			writes = append(writes, write{Key: key})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.atomically(ctx, writes)
}
