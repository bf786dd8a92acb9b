package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/ebb/internal/core/model"
)

// A record's key is recordPrefix, its kind and its ID. Its value is its format, a space and JSON.
// The events of one commit are one record, under the number of the last.
const (
	groupKind    = "group/"
	instanceKind = "instance/"
	volumeKind   = "volume/"
	actionKind   = "action/"
	changeKind   = "change/"
	eventKind    = "event/"
)

func numbered(n uint64) string { return fmt.Sprintf("%020d", n) }

// Commit stores the writes, all or none. After an error it is unknown which.
func (t *Term) Commit(ctx context.Context, w *model.Writes) error {
	writes, err := encodeWrites(w)
	if err != nil || len(writes) == 0 {
		return err
	}
	return t.atomically(ctx, writes)
}

func encodeWrites(w *model.Writes) ([]write, error) {
	writes := make([]write, 0, w.Len()+1)
	var events model.Delta[[]model.Event]
	if len(w.Events) > 0 {
		events.Put = append(events.Put, &w.Events)
	}
	err := errors.Join(
		encode(&writes, groupKind, w.Groups, func(g *model.Group) string { return string(g.Key) }),
		encode(&writes, instanceKind, w.Instances, func(in *model.Instance) string { return in.ID }),
		encode(&writes, volumeKind, w.Volumes, func(v *model.Volume) string { return v.ID }),
		encode(&writes, actionKind, w.Actions, func(a *model.Action) string { return a.ID }),
		encode(&writes, changeKind, w.Changes, func(c *model.Change) string { return numbered(c.ID) }),
		encode(&writes, eventKind, events, func(events *[]model.Event) string { return numbered((*events)[len(*events)-1].Seq) }),
	)
	if w.TrimBelow > 0 {
		writes = append(writes, write{Key: recordPrefix + eventKind, End: recordPrefix + eventKind + numbered(w.TrimBelow)})
	}
	return writes, err
}

func encode[T any](writes *[]write, kind string, delta model.Delta[T], id func(*T) string) error {
	for _, record := range delta.Put {
		value, err := marshal(record)
		if err != nil {
			return fmt.Errorf("cannot encode %s%s: %w", kind, id(record), err)
		}
		*writes = append(*writes, write{Key: recordPrefix + kind + id(record), Value: value})
	}
	for _, record := range delta.Drop {
		*writes = append(*writes, write{Key: recordPrefix + kind + id(record)})
	}
	return nil
}

func marshal[T any](record *T) ([]byte, error) {
	data, err := json.Marshal(record)
	return append([]byte(strconv.Itoa(Format)+" "), data...), err
}

// Load returns all records. A record that cannot be read is an error, never a gap.
func (t *Term) Load(ctx context.Context) (records model.Records, err error) {
	if err := t.recoverJournal(ctx); err != nil {
		return records, err
	}
	var ofFormat1 []*model.Group
	err = t.store.scan(ctx, recordPrefix, func(key string, value []byte) error {
		err := decodeRecord(&records, key, value)
		if err == nil && strings.HasPrefix(key, recordPrefix+groupKind) && bytes.HasPrefix(value, []byte("1 ")) {
			ofFormat1 = append(ofFormat1, records.Groups[len(records.Groups)-1])
		}
		return err
	})
	if err == nil {
		err = t.raiseFormat(ctx)
	}
	if err == nil {
		err = t.changesFrom1(ctx, ofFormat1, records.Instances)
	}
	if err == nil {
		err = t.leftoversFrom1(ctx, &records)
	}
	return records, err
}

// raiseFormat keeps an older binary from opening the store, before this one writes to it.
func (t *Term) raiseFormat(ctx context.Context) error {
	resp, err := t.store.client.Get(ctx, formatKey)
	if err != nil {
		return err
	}
	present := strconv.Itoa(Format)
	for _, kv := range resp.Kvs {
		if err := readable(string(kv.Value)); err != nil || string(kv.Value) == present {
			return err
		}
	}
	_, err = t.fenced(ctx, clientv3.OpPut(formatKey, present))
	return err
}

func decodeRecord(records *model.Records, key string, value []byte) (err error) {
	name := strings.TrimPrefix(key, recordPrefix)
	switch kind, _, _ := strings.Cut(name, "/"); kind + "/" {
	case groupKind:
		err = decode(&records.Groups, value, groupFrom1)
	case instanceKind:
		err = decode(&records.Instances, value, instanceFrom1)
	case volumeKind:
		err = decode(&records.Volumes, value, nil)
	case actionKind:
		err = decode(&records.Actions, value, nil)
	case changeKind:
		err = decode(&records.Changes, value, nil)
	case eventKind:
		var packs []*[]model.Event
		if err = decode(&packs, value, nil); err == nil {
			records.Events = append(records.Events, *packs[0]...)
		}
	default:
		err = fmt.Errorf("this ebb does not know its kind: %w", ErrNewer)
	}
	if err != nil {
		return fmt.Errorf("cannot read the record %s: %w", name, err)
	}
	return nil
}

// decode adds a record to into. from1 migrates one of format 1, if its kind has changed since.
func decode[T any](into *[]*T, value []byte, from1 func(*T, []byte) error) error {
	format, data, _ := bytes.Cut(value, []byte(" "))
	if err := readable(string(format)); err != nil {
		return err
	}
	record := new(T)
	*into = append(*into, record)
	if err := json.Unmarshal(data, record); err != nil || from1 == nil || string(format) != "1" {
		return err
	}
	return from1(record, data)
}
