package spec

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest spec file.
const MaxBytes = 8 << 20

var errTooLarge = errors.New("it is over the limit of 8 MiB")

// ReadFile returns the content of a spec file. It stops reading at MaxBytes.
func ReadFile(path string) ([]byte, error) {
	data, err := readBounded(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return data, nil
}

func readBounded(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	switch {
	case err != nil:
		return nil, withoutPath(err)
	case len(data) > MaxBytes:
		return nil, errTooLarge
	}
	return data, nil
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// decodeText reads a file as UTF-8, or as UTF-16 if its byte order mark says so. If some bytes are not
// valid, it returns the text before them and false.
func decodeText(source []byte) (text string, valid bool) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source)
	// IndexRune finds bad bytes, and the U+FFFD that a decoder puts in their place. In valid UTF-8,
	// that character is the author's own.
	if bad := strings.IndexRune(string(decoded), utf8.RuneError); bad >= 0 && !utf8.Valid(source) {
		return string(decoded[:bad]), false
	}
	return string(decoded), err == nil
}

// plainText returns a file as UTF-8 with Unix line ends.
func plainText(source []byte, r *report) (string, bool) {
	if len(source) > MaxBytes {
		r.add(position{}, "", "the spec is over the limit of 8 MiB", "move large files out of it, and name them in `include`")
		return "", false
	}
	text, valid := decodeText(source)
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	at := position{line: 1, column: 1}
	for _, c := range text {
		switch {
		case c == '\n':
			at = position{line: at.line + 1}
		case c == 0:
			r.add(at, "", "the file holds the control character U+0000, so it is not text, or is UTF-16 without a byte order mark", "save the file as UTF-8")
			return "", false
		case c < ' ' && c != '\t':
			r.add(at, "", fmt.Sprintf("the file holds the control character %U, so it is not text", c), "check that this is the spec, and remove the character")
			return "", false
		}
		at.column++
	}
	if !valid {
		r.add(at, "", "the file is neither UTF-8 nor UTF-16 here, or ends in the middle of a character", "save the file as UTF-8")
		return "", false
	}
	return text, true
}
