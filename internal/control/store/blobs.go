package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/ebb/internal/core/model"
)

// A blob's value begins with one of these. The rest is the data, or the name of its parts.
const (
	inline = "="
	parted = ">"
	// partSize suits any store, so that a backup can be restored into any.
	partSize = 512 << 10
)

// Blobs returns the adapters' part of the store. Its writes are fenced like the term's commits.
func (t *Term) Blobs() model.Blobs { return blobs{t} }

type blobs struct{ *Term }

func partsOf(key string) string { return partPrefix + url.PathEscape(key) + "/" }

func (b blobs) Get(ctx context.Context, key string) ([]byte, bool, error) {
	resp, err := b.store.client.Txn(ctx).Then(clientv3.OpGet(blobPrefix+key), clientv3.OpGet(partsOf(key), clientv3.WithPrefix())).Commit()
	if err != nil {
		return nil, false, err
	}
	heads := resp.Responses[0].GetResponseRange().Kvs
	if len(heads) == 0 {
		return nil, false, nil
	}
	name, inParts := strings.CutPrefix(string(heads[0].Value), parted)
	if !inParts {
		return heads[0].Value[len(inline):], true, nil
	}
	var data []byte
	for _, part := range resp.Responses[1].GetResponseRange().Kvs {
		if strings.HasPrefix(string(part.Key), partsOf(key)+name) {
			data = append(data, part.Value...)
		}
	}
	return data, true, nil
}

// Put writes large data in parts under a fresh name first, so that a reader sees the old or the new.
func (b blobs) Put(ctx context.Context, key string, data []byte) error {
	if err := b.store.Writable(); err != nil {
		return err
	}
	all := dropAll(partsOf(key))
	if len(data) <= partSize {
		return b.apply(ctx, []write{{Key: blobPrefix + key, Value: append([]byte(inline), data...)}, all})
	}
	name := rand.Text()
	own := dropAll(partsOf(key) + name)
	var parts []write
	for part := range slices.Chunk(data, partSize) {
		parts = append(parts, write{Key: fmt.Sprintf("%s%08d", own.Key, len(parts)), Value: part})
	}
	if err := b.apply(ctx, parts); err != nil {
		return err
	}
	return b.apply(ctx, []write{{Key: blobPrefix + key, Value: []byte(parted + name)}, {Key: all.Key, End: own.Key}, {Key: own.End, End: all.End}})
}

func (b blobs) Delete(ctx context.Context, key string) error {
	return b.apply(ctx, []write{{Key: blobPrefix + key}, dropAll(partsOf(key))})
}

func (b blobs) Keys(ctx context.Context, prefix string) ([]string, error) {
	resp, err := b.store.client.Get(ctx, blobPrefix+prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	keys := make([]string, len(resp.Kvs))
	for i, kv := range resp.Kvs {
		keys[i] = strings.TrimPrefix(string(kv.Key), blobPrefix)
	}
	return keys, nil
}
