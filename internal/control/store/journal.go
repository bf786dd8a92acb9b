package store

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A commit that is too large for one transaction is first written down in pieces, then sealed, and
// only then applied. Whoever leads next finishes a sealed one and drops any other.
const (
	piecePrefix = journalPrefix + "piece/"
	sealKey     = journalPrefix + "seal"
)

// write stores a key, removes it if Value is nil, or removes all keys from Key up to End.
type write struct {
	Key, End string
	Value    []byte
}

func (w write) op() clientv3.Op {
	switch {
	case w.End != "":
		return clientv3.OpDelete(w.Key, clientv3.WithRange(w.End))
	case w.Value == nil:
		return clientv3.OpDelete(w.Key)
	}
	return clientv3.OpPut(w.Key, string(w.Value))
}

func dropAll(prefix string) write { return write{Key: prefix, End: clientv3.GetPrefixRangeEnd(prefix)} }

// fit returns how many of the writes go into the next transaction, and their size.
func (l limits) fit(writes []write) (n, size int) {
	for ; n < min(len(writes), l.ops); n++ {
		next := len(writes[n].Key) + len(writes[n].Value) + 32
		if n > 0 && size+next > l.bytes {
			break
		}
		size += next
	}
	return n, size
}

// atomically makes all of the writes or none. No two of them may concern one key.
func (t *Term) atomically(ctx context.Context, writes []write) error {
	t.store.keepHeadroom()
	if n, _ := t.store.limits.fit(writes); n == len(writes) {
		return t.apply(ctx, writes)
	}
	for _, w := range writes {
		if len(w.Value) > t.store.limits.bytes {
			return fmt.Errorf("%s has %d bytes, and the store takes %d", w.Key, len(w.Value), t.store.limits.bytes)
		}
	}
	if err := t.writeDown(ctx, writes); err != nil {
		return err
	}
	return t.carryOut(ctx, writes)
}

func (t *Term) writeDown(ctx context.Context, writes []write) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(writes); err != nil {
		return err
	}
	var pieces []write
	for piece := range slices.Chunk(encoded.Bytes(), t.store.limits.bytes/2) {
		pieces = append(pieces, write{Key: fmt.Sprintf("%s%08d", piecePrefix, len(pieces)), Value: piece})
	}
	return t.apply(ctx, append(pieces, write{Key: sealKey, Value: []byte("sealed")}))
}

func (t *Term) carryOut(ctx context.Context, writes []write) error {
	return t.apply(ctx, append(slices.Clip(writes), dropAll(journalPrefix)))
}

// apply makes the writes in order, in as few transactions as the store allows.
func (t *Term) apply(ctx context.Context, writes []write) error {
	for len(writes) > 0 {
		n, size := t.store.limits.fit(writes)
		ops := make([]clientv3.Op, n)
		for i := range ops {
			ops[i] = writes[i].op()
		}
		revision, err := t.fenced(ctx, ops...)
		if err != nil {
			return err
		}
		t.store.wrote(n, size, revision)
		writes = writes[n:]
	}
	return nil
}

// recoverJournal finishes or drops the commit that an earlier term was in the middle of.
func (t *Term) recoverJournal(ctx context.Context) error {
	var encoded bytes.Buffer
	sealed := false
	err := t.store.scan(ctx, journalPrefix, func(key string, value []byte) error {
		if sealed = key == sealKey; !sealed {
			encoded.Write(value)
		}
		return nil
	})
	if err != nil || encoded.Len() == 0 {
		return err
	}
	var writes []write
	if sealed {
		if err := gob.NewDecoder(&encoded).Decode(&writes); err != nil {
			return fmt.Errorf("cannot read the store's journal: %w", err)
		}
	}
	return t.carryOut(ctx, writes)
}
