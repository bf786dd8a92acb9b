package valkey

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"strconv"
	"strings"
)

// This file finds where each value in a snapshot file ends, so that it can be given to RESTORE as it is.
// It does not look into values: the server does that.

// record is a key or a library of functions in a snapshot file.
type record struct {
	library  bool
	database uint64
	key      []byte
	// expires is a Unix time in milliseconds, or 0.
	expires int64
	// value is a key's as DUMP gives it, or a library's code. It is valid until the next record.
	value []byte
}

// The bytes that stand in place of a value's type.
const (
	opSlotImport = 0xf3 + iota
	opSlotInfo
	opLibrary
	_
	opModuleData
	opIdle
	opFrequency
	opField
	opSizes
	opExpiresMillis
	opExpires
	opDatabase
	opEnd
)

// maxString is above what any server takes in one argument.
const maxString = 4 << 30

// rdbReader keeps its first error, after which it reads nothing.
type rdbReader struct {
	in     *bufio.Reader
	taken  bytes.Buffer
	err    error
	valkey bool
}

// readSnapshot passes each record of a snapshot file to visit.
func readSnapshot(in io.Reader, visit func(record) error) error {
	r := &rdbReader{in: bufio.NewReaderSize(in, 1<<16)}
	header := string(r.bytes(9))
	r.valkey = strings.HasPrefix(header, "VALKEY")
	format, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimPrefix(header, "VALKEY"), "REDIS"), 10, 16)
	if r.err != nil || err != nil {
		return errors.Join(errors.New("it is not a snapshot of Valkey or Redis"), r.err)
	}
	table := crc64.MakeTable(0x95ac9329ac4bc9b5)
	for next := (record{}); r.err == nil; {
		r.taken.Reset()
		switch kind := r.bytes(1)[0]; {
		case r.err != nil:
		case kind == opEnd:
			return nil
		case kind == opDatabase:
			next.database = r.length()
		case kind == opExpiresMillis:
			next.expires = int64(binary.LittleEndian.Uint64(r.bytes(8)))
		case kind == opExpires:
			next.expires = 1000 * int64(binary.LittleEndian.Uint32(r.bytes(4)))
		case kind == opLibrary:
			if code := r.text(); r.err == nil {
				r.err = visit(record{library: true, value: code})
			}
		case kind >= opSlotImport:
			r.skipNote(kind)
		default:
			next.key = bytes.Clone(r.text())
			r.taken.Reset()
			r.taken.WriteByte(kind)
			if r.skipValue(kind); r.err == nil {
				next.value = binary.LittleEndian.AppendUint16(r.taken.Bytes(), uint16(format))
				next.value = binary.LittleEndian.AppendUint64(next.value, ^crc64.Update(^uint64(0), table, next.value))
				r.err = visit(next)
			}
			next = record{database: next.database}
		}
	}
	if errors.Is(r.err, io.EOF) {
		return errors.New("it ends too early")
	}
	return r.err
}

func (r *rdbReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// bytes returns the next n bytes. After an error it returns zeros, enough for any number.
func (r *rdbReader) bytes(n uint64) []byte {
	if n > maxString {
		r.fail("it has a string of %d bytes", n)
	}
	start := r.taken.Len()
	for n > 0 && r.err == nil {
		var chunk []byte
		chunk, r.err = r.in.Peek(int(min(n, uint64(r.in.Size()))))
		r.taken.Write(chunk)
		_, _ = r.in.Discard(len(chunk)) // it has them
		n -= uint64(len(chunk))
	}
	if r.err != nil {
		return make([]byte, 8)
	}
	return r.taken.Bytes()[start:]
}

// lengthOrForm reads a number, or the form of a string that is not stored as it is.
func (r *rdbReader) lengthOrForm() (n uint64, isForm bool) {
	switch first := uint64(r.bytes(1)[0]); {
	case first < 0x40:
		return first, false
	case first < 0x80:
		return first&0x3f<<8 | uint64(r.bytes(1)[0]), false
	case first == 0x80:
		return uint64(binary.BigEndian.Uint32(r.bytes(4))), false
	case first == 0x81:
		return binary.BigEndian.Uint64(r.bytes(8)), false
	default:
		return first &^ 0xc0, true
	}
}

func (r *rdbReader) length() uint64 {
	n, isForm := r.lengthOrForm()
	if isForm {
		r.fail("it has a string where a number belongs")
	}
	return n
}

// compressed is the form of a string after those of integers of 1, 2 and 4 bytes.
const compressed = 3

// stored reads a string as it is stored. size is what a compressed one expands to.
func (r *rdbReader) stored() (data []byte, form int, size uint64) {
	switch n, isForm := r.lengthOrForm(); {
	case !isForm:
		return r.bytes(n), -1, n
	case n < compressed:
		return r.bytes(1 << n), int(n), 0
	case n > compressed:
		r.fail("it has a string of the unknown form %d", n)
	}
	n, size := r.length(), r.length()
	return r.bytes(n), compressed, size
}

func (r *rdbReader) text() []byte {
	switch data, form, size := r.stored(); form {
	case 0:
		return strconv.AppendInt(nil, int64(int8(data[0])), 10)
	case 1:
		return strconv.AppendInt(nil, int64(int16(binary.LittleEndian.Uint16(data))), 10)
	case 2:
		return strconv.AppendInt(nil, int64(int32(binary.LittleEndian.Uint32(data))), 10)
	case compressed:
		if data = expand(data); uint64(len(data)) != size {
			r.fail("it has a damaged string")
		}
		return data
	default:
		return data
	}
}

// expand undoes LZF. It returns nil for damaged input.
func expand(in []byte) (out []byte) {
	for len(in) > 1 {
		control, n := int(in[0]), int(in[0]>>5)
		if in = in[1:]; n == 0 { // literal bytes
			if len(in) <= control {
				return nil
			}
			out, in = append(out, in[:control+1]...), in[control+1:]
			continue
		}
		if n == 7 && len(in) > 1 {
			n, in = n+int(in[0]), in[1:]
		}
		from := len(out) - (control&0x1f<<8 | int(in[0])) - 1
		if in = in[1:]; from < 0 {
			return nil
		}
		for i := range n + 2 {
			out = append(out, out[from+i])
		}
	}
	return out
}

// skip reads what each letter stands for: s a string, n a number, and a digit so many bytes.
func (r *rdbReader) skip(fields string) {
	for _, field := range fields {
		switch field {
		case 's':
			r.stored()
		case 'n':
			r.length()
		default:
			r.bytes(uint64(field - '0'))
		}
	}
}

// each reads a count, and then that many items.
func (r *rdbReader) each(item func()) {
	for n := r.length(); n > 0 && r.err == nil; n-- {
		item()
	}
}

func (r *rdbReader) skipEach(fields string) { r.each(func() { r.skip(fields) }) }

func (r *rdbReader) skipNote(op byte) {
	switch {
	case op == opSlotImport && r.valkey:
		r.skip("s")
		r.skipEach("nn")
	case op == opSlotInfo:
		r.skip("nnn")
	case op == opModuleData:
		r.skipModule()
	case op == opIdle:
		r.skip("n")
	case op == opFrequency:
		r.skip("1")
	case op == opField:
		r.skip("ss")
	case op == opSizes:
		r.skip("nn")
	default:
		r.fail("it has a record of the kind %d, which this ebb does not know", op)
	}
}

func (r *rdbReader) skipValue(kind byte) {
	switch {
	case kind == 0, kind >= 9 && kind <= 13, kind == 16, kind == 17, kind == 20: // a string, or a small collection packed into one
		r.skip("s")
	case kind == 1, kind == 2, kind == 14: // a list or a set
		r.skipEach("s")
	case kind == 4: // a hash
		r.skipEach("ss")
	case kind == 5: // a sorted set
		r.skipEach("s8")
	case kind == 7:
		r.skipModule()
	case kind == 18: // a list of packed parts
		r.skipEach("ns")
	case kind == 15, kind == 19, kind == 21:
		r.skipStream(kind)
	case kind == 22 && r.valkey: // hashes whose fields expire
		r.skipEach("ss8")
	case kind == 24 && !r.valkey:
		r.skip("8")
		r.skipEach("nss")
	case kind == 25 && !r.valkey:
		r.skip("8s")
	default:
		r.fail("it has a value of the type %d, which this ebb does not know", kind)
	}
}

// skipStream reads a stream, whose later types have more counters.
func (r *rdbReader) skipStream(kind byte) {
	counters, group, consumer := "nnn", "snn", "s8"
	if kind >= 19 {
		counters, group = counters+"nnnnn", group+"n"
	}
	if kind >= 21 {
		consumer += "8"
	}
	r.skipEach("ss")
	r.skip(counters)
	r.each(func() {
		r.skip(group)
		r.skipEach("888n")
		r.each(func() {
			r.skip(consumer)
			r.skipEach("88")
		})
	})
}

// skipModule reads a module's ID, and then fields that each begin with their type.
func (r *rdbReader) skipModule() {
	fields := []string{1: "n", 2: "n", 3: "4", 4: "8", 5: "s"}
	r.length()
	for kind := r.length(); kind != 0 && r.err == nil; kind = r.length() {
		if kind >= uint64(len(fields)) {
			r.fail("a module's data has a field of the unknown type %d", kind)
			return
		}
		r.skip(fields[kind])
	}
}
