package valkey

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// A batch of RESTORE commands ends at either bound.
const restoresAtOnce, restoreBytesAtOnce = 1000, 4 << 20

// CheckRestore refuses a snapshot in a format that the group's servers do not read.
func (f *flavor) CheckRestore(ctx context.Context, c *model.Cluster, snapshot *model.Snapshot) (json.RawMessage, error) {
	s, err := f.surveyAll(ctx, c)
	if err != nil {
		return nil, err
	}
	defer s.close()
	writer := parseVersion(strings.Replace(snapshot.Version, " ", ":", 1))
	for _, n := range s.witnesses() {
		if reader := n.info.version(); !reader.reads(writer) {
			return nil, model.Refusef("%s wrote it, and %s runs %s, which cannot read that", writer, n.in.Name, reader)
		}
	}
	return nil, nil
}

// Assess finds the slots of which no node that answers has a copy.
func (f *flavor) Assess(ctx context.Context, c *model.Cluster, _ *model.Origin) (a model.Assessment, err error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return a, err
	}
	defer s.close()
	var lost slotSet
	for _, n := range s.owners() {
		if n.up || len(s.successors(n)) > 0 {
			continue
		}
		var names []string
		for _, member := range append(s.followers(n), n) {
			switch {
			case member.doubt != nil:
				return a, model.Refusef("%v, so it may have its data", member.doubt)
			case member.in.Phase == model.Stopped:
				return a, model.Refusef("%s is only stopped, and has the data of its shard: start it", member.in.Name)
			case !member.up:
				a.Lost, names = append(a.Lost, member.in.ID), append(names, member.in.Name)
			}
		}
		lost.addAll(n.slots)
		a.Findings = append(a.Findings, fmt.Sprintf("the shard of %s has %s, and no copy that answers (%s)", strings.Join(names, " and "), model.Count(n.slots.count(), "slot"), n.trouble))
	}
	switch {
	case len(s.witnesses()) == 0 || lost.count() == slotCount:
		return a, model.Refusef("no shard is left")
	case lost.count() == 0:
		return a, model.Refusef("it has lost no shard")
	}
	a.Slots = model.NumbersOf(lost.list()...)
	return a, nil
}

// Fill sends each key to the primary that has its slot now, so the snapshot may be of any number of shards.
func (f *flavor) Fill(ctx context.Context, c *model.Cluster, from *model.Origin) error {
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	defer s.close()
	if reason := cmp.Or(s.inFlux(), s.discord()); reason != "" {
		return model.Pendingf("%s", reason)
	}
	var loaders []*loader
	var bySlot [slotCount]*loader
	for _, n := range s.owners() {
		loaders = append(loaders, &loader{node: n})
		for _, slot := range n.slots.list() {
			if from.Slots == nil || from.Slots.Has(slot) {
				bySlot[slot] = loaders[len(loaders)-1]
			}
		}
	}
	for _, part := range from.Snapshot.Parts {
		had := from.Snapshot.Slots[strings.TrimSuffix(part.Name, ".age")]
		if from.Slots != nil && !overlap(had, from.Slots) {
			continue
		}
		if err := from.Read(ctx, part, func(file io.Reader) error {
			return readSnapshot(file, func(r record) error {
				if r.library {
					return loadLibrary(ctx, loaders, r.value)
				}
				// A node may keep keys of a slot that it has given away, and those are out of date.
				if slot := slotOf(r.key); bySlot[slot] != nil && had.Has(slot) {
					return bySlot[slot].add(ctx, r)
				}
				return nil
			})
		}); err != nil {
			return err
		}
	}
	for _, l := range loaders {
		if err := cmp.Or(l.flush(ctx), f.confirm(ctx, s, l.node)); err != nil {
			return err
		}
	}
	return nil
}

func overlap(a, b model.Numbers) bool {
	return slices.ContainsFunc(a, func(x [2]int) bool {
		return slices.ContainsFunc(b, func(y [2]int) bool { return x[0] <= y[1] && y[0] <= x[1] })
	})
}

// confirm waits until a primary's replicas have what it was sent, and says so if it has evicted keys.
func (f *flavor) confirm(ctx context.Context, s *survey, n *node) error {
	replicas := len(slices.DeleteFunc(s.followers(n), func(r *node) bool { return !r.linked() }))
	answers := n.conn.ask(ctx, commandTimeout, []string{"WAIT", strconv.Itoa(replicas), strconv.FormatInt(commandTimeout.Milliseconds()/2, 10)}, []string{"INFO"})
	have, errWait := answers[0].AsInt64()
	text, errInfo := answers[1].ToString()
	now := parseInfo(text)
	switch err := errors.Join(errWait, errInfo); {
	case err != nil:
		return n.conn.failed([]string{"WAIT"}, err)
	case have < int64(replicas) || now["run_id"] != n.info["run_id"]:
		return model.Pendingf("%s has restarted, or its replicas lack the keys", n.in.Name)
	}
	if evicted := now.number("evicted_keys") - n.info.number("evicted_keys"); evicted > 0 {
		f.warn(s.cluster, "%s has reached its maxmemory, and evicted %s during the restore", n.in.Name, model.Count(int(evicted), "key"))
	}
	return nil
}

// loader sends keys to one primary.
type loader struct {
	*node
	commands [][]string
	size     int
	database uint64
}

func (l *loader) add(ctx context.Context, r record) error {
	if r.database != l.database {
		// Were it to fail within a batch, the keys after it would go to the wrong database.
		if err := cmp.Or(l.flush(ctx), l.conn.batch(ctx, []string{"SELECT", strconv.FormatUint(r.database, 10)})); err != nil {
			return err
		}
		l.database = r.database
	}
	l.commands = append(l.commands, []string{"RESTORE", string(r.key), strconv.FormatInt(r.expires, 10), string(r.value), "ABSTTL"})
	if l.size += len(r.value); len(l.commands) < restoresAtOnce && l.size < restoreBytesAtOnce {
		return nil
	}
	return l.flush(ctx)
}

func (l *loader) flush(ctx context.Context) error {
	commands := l.commands
	l.commands, l.size = nil, 0
	for i, answer := range l.conn.ask(ctx, commandTimeout, commands...) {
		if err := answer.Error(); err != nil && !said(err, "BUSYKEY") { // an earlier try has loaded it, or a client has written it since
			return l.conn.failed(commands[i], err)
		}
	}
	return nil
}

func loadLibrary(ctx context.Context, loaders []*loader, code []byte) error {
	for _, l := range loaders {
		if err := l.conn.batch(ctx, []string{"FUNCTION", "LOAD", string(code)}); err != nil && !said(err, "already exists") {
			return err
		}
	}
	return nil
}

// slotOf returns a key's slot: the CRC-16 of its first part in braces, if it has one, or of all of it.
func slotOf(key []byte) int {
	if _, rest, found := bytes.Cut(key, []byte("{")); found {
		if tag, _, closed := bytes.Cut(rest, []byte("}")); closed && len(tag) > 0 {
			key = tag
		}
	}
	var sum uint16
	for _, b := range key {
		sum ^= uint16(b) << 8
		for range 8 {
			sum = sum<<1 ^ 0x1021*(sum>>15)
		}
	}
	return int(sum % slotCount)
}
