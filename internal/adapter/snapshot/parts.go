package snapshot

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path"
	"strings"

	"filippo.io/age"

	"example.com/ebb/internal/core/model"
)

const bufferSize = 1 << 20

// ErrDamaged is the Refused of a snapshot whose files are not as its manifest says.
var ErrDamaged error = &model.RefusedError{Reason: "it is damaged"}

// Recipients reads public keys of age.
func Recipients(texts []string) ([]age.Recipient, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	recipients, err := age.ParseRecipients(strings.NewReader(strings.Join(texts, "\n")))
	if err != nil { // the library's message could quote a private key that was given by mistake
		return nil, errors.New("that is not a public key of age, which begins with age1; `age-keygen` makes one")
	}
	return recipients, nil
}

// digest sums and counts what is written to it.
type digest struct {
	hash.Hash
	size int64
}

func newDigest() *digest { return &digest{Hash: sha256.New()} }

func (d *digest) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	return d.Hash.Write(p)
}

func (d *digest) part(name string) model.Part {
	return model.Part{Name: name, Size: d.size, SHA256: hex.EncodeToString(d.Sum(nil))}
}

// Write stores one part of a snapshot, encrypted if there are recipients.
func (s *Store) Write(ctx context.Context, m *model.Snapshot, name string, recipients []age.Recipient, write func(io.Writer) error) (model.Part, error) {
	if len(recipients) > 0 {
		name += ".age"
	}
	sum := newDigest()
	err := s.put(ctx, path.Join(folderOf(m), name), func(file io.Writer) error {
		buffered := bufio.NewWriterSize(io.MultiWriter(file, sum), bufferSize)
		if len(recipients) == 0 {
			return cmp.Or(write(buffered), buffered.Flush())
		}
		sealed, err := age.Encrypt(buffered, recipients...)
		if err != nil {
			return err
		}
		return cmp.Or(write(sealed), sealed.Close(), buffered.Flush())
	})
	return sum.part(name), err
}

// Read passes a part's plain content to use, and then checks all of it. It is Refused if the part is
// damaged or missing, or if no identity opens it. That takes the place of any error of use.
func (s *Store) Read(ctx context.Context, m *model.Snapshot, part model.Part, identities []age.Identity, use func(io.Reader) error) error {
	if m.Encrypted && len(identities) == 0 {
		return model.Refusef("snapshot %s is encrypted; name the file of its private key with --identity", m.ID)
	}
	file, err := s.open(ctx, path.Join(folderOf(m), part.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: its file %s is missing", ErrDamaged, part.Name)
	} else if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	sum := newDigest()
	stored := io.TeeReader(bufio.NewReaderSize(file, bufferSize), sum)
	plain := stored
	if m.Encrypted {
		if plain, err = age.Decrypt(stored, identities...); err != nil {
			err = model.Refusef("cannot decrypt snapshot %s: %v", m.ID, err)
		}
	}
	if err == nil {
		err = use(plain)
	}
	if _, unread := io.Copy(io.Discard, stored); unread != nil {
		return errors.Join(context.Cause(ctx), fmt.Errorf("cannot read %s of snapshot %s: %w", part.Name, m.ID, unread))
	}
	if found := sum.part(part.Name); found != part {
		return fmt.Errorf("%w: %s has %d bytes with the SHA-256 %.12s, and should have %d with %.12s",
			ErrDamaged, part.Name, found.Size, found.SHA256, part.Size, part.SHA256)
	}
	return err
}
