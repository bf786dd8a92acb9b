package tofu

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"example.com/ebb/internal/core/model"
)

// record is what ebb knows of one state. Its input and the state itself are blobs beside it, so that
// a listing reads little.
type record struct {
	Group    model.GroupKey `json:"group"`
	Name     string         `json:"name"`
	Revision string         `json:"revision,omitempty"`
	Manifest string         `json:"manifest,omitempty"`
	// Applied says that an apply has succeeded, and Digest names the input of the last, if it did.
	Applied bool   `json:"applied,omitempty"`
	Digest  string `json:"digest,omitempty"`
	Off     bool   `json:"off,omitempty"`
	// Run names a run whose outcome is not yet stored. Creates says that it may make resources.
	Run     string `json:"run,omitempty"`
	Creates bool   `json:"creates,omitempty"`

	Resources []string          `json:"resources,omitempty"`
	Outputs   values            `json:"outputs,omitempty"`
	Imported  map[string]string `json:"imported,omitempty"`
	Doubts    doubts            `json:"doubts,omitempty"`
}

const keyPrefix = "tofu/"

func instanceKey(group model.GroupKey, id string) string {
	return keyPrefix + "instance/" + string(group) + "/" + id
}

func volumeKey(id string) string { return keyPrefix + "volume/" + id }

func sharedKey(group model.GroupKey) string { return keyPrefix + "shared/" + string(group) }

// stateName turns a record's key into a name for a folder, or for a state in the user's backend.
func stateName(key string) string {
	return strings.ReplaceAll(strings.TrimPrefix(key, keyPrefix), "/", ".")
}

func inputKey(key string) string { return keyPrefix + "input/" + stateName(key) }

func stateKey(key string) string { return keyPrefix + "state/" + stateName(key) }

func (p *provider) record(ctx context.Context, key string) (r record, found bool, err error) {
	data, found, err := p.env.Blobs.Get(ctx, key)
	if err == nil && found {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return r, false, fmt.Errorf("cannot read %s from the store: %w", key, err)
	}
	return r, found, nil
}

func (p *provider) records(ctx context.Context, prefix string) (map[string]record, error) {
	keys, err := p.env.Blobs.Keys(ctx, prefix)
	if err != nil {
		return nil, err
	}
	all := map[string]record{}
	for _, key := range keys {
		r, found, err := p.record(ctx, key)
		if err != nil {
			return nil, err
		}
		if found {
			all[key] = r
		}
	}
	return all, nil
}

func (p *provider) putPacked(ctx context.Context, key string, data []byte) error {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // A buffer takes all.
	_ = w.Close()
	return p.env.Blobs.Put(ctx, key, packed.Bytes())
}

// getPacked returns nil for a blob that is not there.
func (p *provider) getPacked(ctx context.Context, key string) ([]byte, error) {
	packed, found, err := p.env.Blobs.Get(ctx, key)
	if err != nil || !found {
		return nil, err
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s from the store: %w", key, err)
	}
	return io.ReadAll(r)
}

func (in input) digest() string {
	variables, _ := json.Marshal(in.Variables) // Each was marshalled or parsed before.
	return fmt.Sprintf("%s-%.8x", in.Module.digest(), sha256.Sum256(variables))
}
