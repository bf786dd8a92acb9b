package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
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

// plainText returns a file as UTF-8 with Unix line ends, however an editor has saved it.
func plainText(source []byte, r *report) (string, bool) {
	const hint = "save the file as UTF-8"
	if len(source) > MaxBytes {
		r.add(position{}, "", "the spec is over the limit of 8 MiB", "move large files out of it, and name them in `include`")
		return "", false
	}
	if order, wide := utf16Order(source); wide {
		decoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(source)
		if err != nil || len(source)%2 != 0 {
			r.add(position{}, "", "the file begins as UTF-16 and ends in the middle of a character", hint)
			return "", false
		}
		source = decoded
	}
	source = bytes.TrimPrefix(source, []byte("\uFEFF"))
	source = bytes.ReplaceAll(bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	at := position{line: 1}
	for rest := source; len(rest) > 0; {
		c, size := utf8.DecodeRune(rest)
		rest = rest[size:]
		at.column++
		switch {
		case c == '\n':
			at = position{line: at.line + 1}
		case c == utf8.RuneError && size == 1:
			r.add(at, "", "the file is neither UTF-8 nor UTF-16", hint)
			return "", false
		case c < ' ' && c != '\t':
			r.add(at, "", fmt.Sprintf("the file holds the control character %U, so it is not text", c), "check that this is the spec, and remove the character")
			return "", false
		}
	}
	return string(source), true
}

// utf16Order tells UTF-16 by its byte order mark, or by the zero half of its first character.
func utf16Order(source []byte) (order unicode.Endianness, wide bool) {
	if len(source) < 2 {
		return order, false
	}
	switch a, b := source[0], source[1]; {
	case a == 0xFF && b == 0xFE, a != 0 && b == 0:
		return unicode.LittleEndian, true
	case a == 0xFE && b == 0xFF, a == 0 && b != 0:
		return unicode.BigEndian, true
	}
	return order, false
}
