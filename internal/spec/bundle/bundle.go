// Package bundle packs the paths that a spec includes, so that the store can carry them to any
// controller.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"example.com/ebb/internal/core/model"
)

// MaxSize bounds the files of one bundle together.
const MaxSize = 32 << 20

// KeyPrefix begins the keys that bundles have among the store's blobs.
const KeyPrefix = "bundle/"

// Key returns the key of a bundle among the store's blobs.
func Key(digest string) string { return KeyPrefix + digest }

// Digest names a packed bundle. Equal files give an equal digest.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

// Pack returns an archive of paths under dir. It keeps whether a file can be run and nothing else
// about it, follows links to files, and leaves out the working folders of git and OpenTofu, and the
// files in secrets under whatever name.
func Pack(dir string, paths []string, secrets ...fs.FileInfo) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive, room := tar.NewWriter(zipped), int64(MaxSize)
	add := func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := os.Stat(filepath.Join(dir, name))
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(secrets, func(secret fs.FileInfo) bool { return os.SameFile(secret, info) }):
			return nil
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == ".terraform"):
			return fs.SkipDir
		case entry.IsDir():
			return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o700})
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is neither a file nor a folder", name)
		}
		if room -= info.Size(); room < 0 {
			return fmt.Errorf("the included files are over %d MiB together", MaxSize>>20)
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Mode: int64(0o600 | info.Mode()&0o100), Size: int64(len(data))})
		}
		if err == nil {
			_, err = archive.Write(data)
		}
		return err
	}
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if err := fs.WalkDir(os.DirFS(dir), filepath.ToSlash(filepath.Clean(path)), add); err != nil {
			return nil, fmt.Errorf("cannot include %s: %w", path, err)
		}
	}
	err := errors.Join(archive.Close(), zipped.Close())
	return packed.Bytes(), err
}

// Unpack makes dir hold the bundle: all of it, or nothing if it fails. No name can lead outside.
func Unpack(data []byte, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	part, err := os.MkdirTemp(filepath.Dir(dir), ".part")
	if err != nil {
		return err
	}
	defer os.RemoveAll(part)
	if err := extract(data, part); err != nil {
		return fmt.Errorf("cannot unpack the included files: %w", err)
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(part, dir)
}

func extract(data []byte, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	archive := tar.NewReader(io.LimitReader(unzipped, 2*MaxSize))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			err = root.MkdirAll(header.Name, 0o700)
		} else {
			err = extractFile(root, header, archive)
		}
		if err != nil {
			return err
		}
	}
}

func extractFile(root *os.Root, header *tar.Header, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	if err := root.MkdirAll(filepath.Dir(header.Name), 0o700); err != nil {
		return err
	}
	return root.WriteFile(header.Name, data, fs.FileMode(0o600|header.Mode&0o100))
}

// Matches reports whether a folder has each file of a bundle, with the same content.
func Matches(data []byte, dir string) bool {
	files, err := Files(data)
	for name, file := range files {
		if own, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(own, file.Data) {
			return false
		}
	}
	return err == nil
}

// File is one file of a bundle.
type File = model.SourceFile

// Files returns the files of a bundle by their paths.
func Files(data []byte) (map[string]File, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	archive, files := tar.NewReader(io.LimitReader(unzipped, 2*MaxSize)), map[string]File{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		if header.Typeflag != tar.TypeDir {
			content, err := io.ReadAll(archive)
			if err != nil {
				return nil, err
			}
			files[header.Name] = File{Data: content, Executable: header.Mode&0o100 != 0}
		}
	}
}
