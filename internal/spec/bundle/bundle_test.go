package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestABundleComesBackAndHasOneDigest(t *testing.T) {
	var digests []string
	copied := filepath.Join(t.TempDir(), "copy")
	for range 2 {
		dir := t.TempDir()
		files := fstest.MapFS{"hooks/run": {Data: []byte("x"), Mode: 0o755}, "hooks/.git/HEAD": {}, "a/b.conf": {Data: []byte("y")}, "secret": {}}
		if err := os.CopyFS(dir, files); err != nil {
			t.Fatal(err)
		}
		data, err := Pack(dir, []string{"./hooks/", "a/b.conf"})
		if err := errors.Join(err, Unpack(data, copied)); err != nil {
			t.Fatal(err)
		}
		digests = append(digests, Digest(data))
	}
	found, _ := filepath.Glob(copied + "/*/*")
	info, err := os.Stat(copied + "/hooks/run")
	if _, leaked := os.Stat(copied + "/secret"); len(found) != 2 || err != nil || info.Mode()&0o100 == 0 || leaked == nil || digests[0] != digests[1] {
		t.Fatalf("files %v, %v, %v; digests %v", found, info, err, digests)
	}
}

func TestNoNameLeadsOutside(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"../escaped", filepath.Join(dir, "escaped"), "a/../../escaped"} {
		var data bytes.Buffer
		zipped := gzip.NewWriter(&data)
		archive := tar.NewWriter(zipped)
		if err := errors.Join(archive.WriteHeader(&tar.Header{Name: name}), archive.Close(), zipped.Close()); err != nil {
			t.Fatal(err)
		}
		err := Unpack(data.Bytes(), filepath.Join(dir, "copy"))
		if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 {
			t.Errorf("%s: %v, and %v is left", name, err, left)
		}
	}
}
