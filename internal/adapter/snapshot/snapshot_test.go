package snapshot_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/ebb/internal/adapter/snapshot"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/testbed"
)

func onBothStores(t *testing.T, test func(*testing.T, *snapshot.Store)) {
	for name, at := range map[string]model.Location{
		"folder": {To: t.TempDir()},
		"S3":     {To: "s3://backups/a prefix/", Endpoint: testbed.S3(t, "backups").URL, AccessKey: model.Value{Text: "id"}, SecretKey: model.Value{Text: "key"}},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := snapshot.Open(at, "/", func(v model.Value) (string, error) { return v.Text, nil })
			if err != nil {
				t.Fatal(err)
			}
			test(t, store)
		})
	}
}

func put(t *testing.T, store *snapshot.Store, m *model.Snapshot, data []byte) {
	t.Helper()
	part, err := store.Write(t.Context(), m, "data", nil, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if m.Parts = []model.Part{part}; err != nil || store.Save(t.Context(), m) != nil {
		t.Fatal("cannot store it:", err)
	}
}

func TestAPartComesBackWholeOrIsCalledDamaged(t *testing.T) {
	onBothStores(t, func(t *testing.T, store *snapshot.Store) {
		m, data := snapshot.New(&model.Group{Key: "shop/db"}, "hooks"), bytes.Repeat([]byte("several chunks "), 1_300_000)
		put(t, store, m, data)
		var got bytes.Buffer
		if err := store.Read(t.Context(), m, m.Parts[0], nil, func(r io.Reader) error {
			_, err := io.Copy(&got, r)
			return err
		}); err != nil || !bytes.Equal(got.Bytes(), data) {
			t.Fatalf("%d of %d bytes came back: %v", got.Len(), len(data), err)
		}
		whole := m.Parts[0]
		put(t, store, m, data[1:])
		for _, part := range []model.Part{whole, {Name: "missing"}} {
			if err := store.Read(t.Context(), m, part, nil, func(io.Reader) error { return nil }); !errors.Is(err, snapshot.ErrDamaged) {
				t.Errorf("%s: %v", part.Name, err)
			}
		}
	})
}

func TestASourceThatBreaksOffLeavesNoFile(t *testing.T) {
	onBothStores(t, func(t *testing.T, store *snapshot.Store) {
		for _, cause := range []error{io.EOF, io.ErrUnexpectedEOF, errors.New("reset")} {
			m := snapshot.New(&model.Group{Key: "shop/db"}, "hooks")
			part, err := store.Write(t.Context(), m, "data", nil, func(w io.Writer) error {
				_, _ = w.Write([]byte("a half"))
				return cause
			})
			if err == nil || store.Read(t.Context(), m, part, nil, func(io.Reader) error { return nil }) == nil {
				t.Errorf("after %v the file is there, and the error is %v", cause, err)
			}
		}
	})
}

func TestRetention(t *testing.T) {
	onBothStores(t, func(t *testing.T, store *snapshot.Store) {
		g := &model.Group{Key: "shop/db", ID: "now"}
		var kept []string
		for i, s := range []struct {
			group          *model.Group
			keys           int64
			verified, kept bool
		}{
			{&model.Group{Key: "shop/db", ID: "earlier"}, 5, true, true},
			{&model.Group{Key: "shop/db2", ID: "now"}, 5, true, true},
			{g, 5, true, true}, // it is being restored
			{g, 5, true, true}, // it is from before a restore
			{g, 60, true, false},
			{g, 60, true, true}, // the last before keys were lost
			{g, 42, true, true}, // and before more were
			{g, 6, true, false},
			{g, 5, true, false},
			{g, 5, true, true}, // the last with data
			{g, 0, true, false},
			{g, 5, false, false},
			{g, 0, true, true},
			{g, 5, false, true},
		} {
			m := snapshot.New(s.group, "hooks")
			if m.Began, m.Keys = m.Began.Add(time.Duration(i)*time.Second), &s.keys; s.verified {
				m.Verified = m.Began
			}
			if i == 3 {
				m.Occasion = model.BeforeRestore
			}
			if put(t, store, m, []byte("data")); s.kept {
				kept = append(kept, m.ID)
			}
		}
		if err := store.Prune(t.Context(), g, 1, kept[2]); err != nil {
			t.Fatal(err)
		}
		left, _, err := store.List(t.Context(), "")
		if err != nil || !slices.EqualFunc(left, kept, func(m *model.Snapshot, id string) bool { return m.ID == id }) {
			t.Fatalf("%d are left, and %d should be: %v", len(left), len(kept), err)
		}
	})
}

func TestABadManifestHidesNoOtherAndLeadsNowhere(t *testing.T) {
	dir := t.TempDir()
	store, _ := snapshot.Open(model.Location{To: dir}, "/", nil)
	put(t, store, snapshot.New(&model.Group{Key: "shop/db"}, "hooks"), []byte("data"))
	bad := []string{"", "\xff\xfe{", "null", `{"format": 2}`, `{"format": 1}`, `{"format": 1, "parts": [{"name": "../../other"}]}`, `{"format": 1, "parts": [{"name": ".."}]}`}
	for i, text := range bad {
		folder := filepath.Join(dir, "shop/db/20260101-000000-aaaaa"+string(rune('a'+i)))
		if err := errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(folder+"/manifest.json", []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if found, unreadable, err := store.List(t.Context(), "shop/db"); err != nil || len(found) != 1 || len(unreadable) != len(bad) {
		t.Fatalf("%d found, with %q: %v", len(found), unreadable, err)
	}
}
