package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), Options{Dir: dir, Name: "test"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func lead(t *testing.T, s *Store, name string) *Term {
	t.Helper()
	session, err := s.OpenSession(t.Context(), Controller{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	term, err := session.Campaign(func(*Controller) {})
	if err != nil {
		t.Fatal(err)
	}
	return term
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, term *Term) model.Records {
	t.Helper()
	records, err := term.Load(t.Context())
	must(t, err)
	return records
}

func instances(n int) *model.Writes {
	w := &model.Writes{}
	for i := range n {
		w.Instances.Put = append(w.Instances.Put, &model.Instance{ID: fmt.Sprintf("%020d", i), Group: "s/g", Number: i})
	}
	return w
}

func TestATermThatHasEndedRemovesNoMember(t *testing.T) {
	s := open(t, t.TempDir())
	_, err := s.client.MemberAddAsLearner(t.Context(), []string{peerURL("127.0.0.1:1")})
	must(t, err)
	members := s.Members()
	other := members[slices.IndexFunc(members, func(m Member) bool { return m.Learner })]
	ended := lead(t, s, "a")
	ended.session.Close()
	if err := ended.RemoveMember(t.Context(), other); !errors.Is(err, ErrDeposed) || len(s.Members()) != 2 {
		t.Fatalf("got %v, and the members are %v", err, s.Members())
	}
	must(t, lead(t, s, "a").RemoveMember(t.Context(), other))
	if len(s.Members()) != 1 {
		t.Fatalf("the members are %v", s.Members())
	}
}

func TestRecordsComeBackAndOldEventsGo(t *testing.T) {
	term := lead(t, open(t, t.TempDir()), "a")
	w := instances(3)
	w.Groups.Put = []*model.Group{{Key: "s/g", Spec: &model.GroupSpec{Size: 3, Deadline: model.Forever}}}
	w.Volumes.Put, w.Actions.Put, w.Changes.Put = []*model.Volume{{ID: "v"}}, []*model.Action{{ID: "a"}}, []*model.Change{{ID: 7}}
	w.Events = []model.Event{{Seq: 1}, {Seq: 2}}
	must(t, term.Commit(t.Context(), w))
	later := &model.Writes{Events: []model.Event{{Seq: 3}}, TrimBelow: 3}
	later.Instances.Drop = w.Instances.Put[:1]
	must(t, term.Commit(t.Context(), later))
	want := model.Records{Groups: w.Groups.Put, Instances: w.Instances.Put[1:], Volumes: w.Volumes.Put, Actions: w.Actions.Put, Changes: w.Changes.Put, Events: later.Events}
	if got := load(t, term); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestAnOldTermWritesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	old, next := lead(t, s, "a"), lead(t, s, "b")
	if err := old.Commit(t.Context(), instances(1)); !errors.Is(err, ErrDeposed) || old.Certain() {
		t.Fatalf("its commit: %v", err)
	}
	if err := old.Blobs().Put(t.Context(), "k", nil); !errors.Is(err, ErrDeposed) {
		t.Fatalf("its blob: %v", err)
	}
	if got := load(t, next); len(got.Instances) != 0 || next.Epoch <= old.Epoch {
		t.Fatalf("epochs %d and %d, records %+v", old.Epoch, next.Epoch, got)
	}
}

// failAfter is a context that lets a number of transactions through.
type failAfter struct {
	context.Context
	term *Term
	left int
}

// Deadline is asked once for each transaction.
func (f *failAfter) Deadline() (deadline time.Time, ok bool) {
	if f.left--; f.left < 0 {
		f.term.Epoch = -1
	}
	return deadline, false
}

func TestALargeCommitIsWholeOrAbsentWhereverItBreaks(t *testing.T) {
	s := open(t, t.TempDir())
	s.limits = limits{ops: 10, bytes: 2000}
	w, outcomes := instances(50), map[int]int{}
	for allowed := 0; ; allowed++ {
		term := lead(t, s, "a")
		err := term.Commit(&failAfter{t.Context(), term, allowed}, w)
		term = lead(t, s, "a")
		stored := load(t, term).Instances
		if outcomes[len(stored)]++; err == nil {
			break
		}
		must(t, term.Commit(t.Context(), &model.Writes{Instances: model.Delta[model.Instance]{Drop: stored}}))
	}
	if len(outcomes) != 2 || outcomes[0] < 2 || outcomes[50] < 3 {
		t.Fatalf("how often so many records were stored: %v", outcomes)
	}
}

func TestNewerStateIsRefused(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(t.Context(), Options{Dir: dir, Name: "test"})
	must(t, err)
	term, newer := lead(t, s, "a"), strconv.Itoa(Format+1)
	for key, value := range map[string]string{instanceKind + "x": newer + " {}", "gadget/x": "1 {}"} {
		must(t, term.apply(t.Context(), []write{dropAll(recordPrefix)}))
		must(t, term.apply(t.Context(), []write{{Key: recordPrefix + key, Value: []byte(value)}}))
		if _, err := term.Load(t.Context()); !errors.Is(err, ErrNewer) {
			t.Errorf("%s: %v", key, err)
		}
	}
	must(t, term.apply(t.Context(), []write{{Key: formatKey, Value: []byte(newer)}}))
	s.Close()
	if _, err := Open(t.Context(), Options{Dir: dir, Name: "test"}); !errors.Is(err, ErrNewer) {
		t.Errorf("the store: %v", err)
	}
}

func TestALeaderRaisesTheFormatBeforeItWrites(t *testing.T) {
	s := open(t, t.TempDir())
	term := lead(t, s, "a")
	must(t, term.apply(t.Context(), []write{{Key: formatKey, Value: []byte("1")}}))
	_, err := term.Load(t.Context())
	must(t, err)
	stored, err := s.client.Get(t.Context(), formatKey)
	must(t, err)
	if got := string(stored.Kvs[0].Value); got != strconv.Itoa(Format) {
		t.Errorf("the format is %s", got)
	}
}

func TestBlobsOfAnySizeReplaceEachOther(t *testing.T) {
	s := open(t, t.TempDir())
	b := lead(t, s, "a").Blobs()
	for i, size := range []int{0, 3*partSize + 1, partSize + 1, 10} {
		data := bytes.Repeat([]byte{byte(i)}, size)
		must(t, b.Put(t.Context(), "tofu/a", data))
		if got, found, err := b.Get(t.Context(), "tofu/a"); err != nil || !found || !bytes.Equal(got, data) {
			t.Fatalf("size %d: got %d bytes, %t, %v", size, len(got), found, err)
		}
	}
	must(t, b.Put(t.Context(), "tofu/a/b", make([]byte, 2*partSize)))
	must(t, b.Delete(t.Context(), "tofu/a"))
	if keys, err := b.Keys(t.Context(), "tofu/"); err != nil || !slices.Equal(keys, []string{"tofu/a/b"}) {
		t.Fatalf("keys %v, %v", keys, err)
	}
	must(t, b.Delete(t.Context(), "tofu/a/b"))
	must(t, s.scan(t.Context(), keptPrefix, func(key string, _ []byte) error { return errors.New(key + " is left") }))
}

func TestARestoreLeavesExactlyTheBackup(t *testing.T) {
	s := open(t, t.TempDir())
	term := lead(t, s, "a")
	w := instances(2)
	w.Events = []model.Event{{Seq: 1}}
	must(t, errors.Join(term.Commit(t.Context(), w), term.Blobs().Put(t.Context(), "k", []byte("old"))))
	want, backup := load(t, term), &bytes.Buffer{}
	must(t, s.Backup(t.Context(), backup))
	must(t, errors.Join(term.Commit(t.Context(), instances(5)), term.Blobs().Put(t.Context(), "k", []byte("new"))))

	for n := range backup.Len() {
		if _, err := ReadBackup(bytes.NewReader(backup.Bytes()[:n])); err == nil {
			t.Fatalf("the first %d of %d bytes passed for a backup", n, backup.Len())
		}
	}
	snapshot, err := ReadBackup(backup)
	must(t, err)
	must(t, term.Restore(t.Context(), snapshot))
	if blob, _, _ := term.Blobs().Get(t.Context(), "k"); !reflect.DeepEqual(load(t, term), want) || string(blob) != "old" {
		t.Fatalf("got %+v and %q", load(t, term), blob)
	}
}
