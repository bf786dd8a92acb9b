package process

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

const (
	// maxLog bounds a log, and the one before it that is kept too.
	maxLog = 8 << 20
	// lastBytes and lastLines bound what a listing quotes of a unit that is down.
	lastBytes = 1024
	lastLines = 3

	followEvery = 100 * time.Millisecond
)

// trimLog is for a unit without a log writer, as an earlier release started them. It moves the end of
// a long log aside. The process holds the file open, so it is emptied in place. That happens even if
// the copy fails, since a full disk is the likely cause.
func (u unit) trimLog() {
	if info, err := os.Stat(u.path(logNote)); err != nil || info.Size() <= maxLog {
		return
	}
	if end, _, err := readEnd(u.path(logNote), maxLog); err == nil {
		_ = os.WriteFile(u.path(oldLogNote), end, 0o600)
	}
	_ = os.Truncate(u.path(logNote), 0)
}

func (u unit) lastWords(ctx context.Context) string {
	// In this order, the writer is not that of a start which is under way.
	writer := u.writer()
	if id, _ := u.process(); id.PID != 0 && !id.Alive() {
		awaitWriter(ctx, writer)
	}
	end, _, _ := readEnd(u.path(logNote), lastBytes)
	if len(end) == 0 {
		end, _, _ = readEnd(u.path(oldLogNote), lastBytes)
	}
	return command.LastLines(string(end), lastLines)
}

// readEnd returns the last bytes of a file and its size. A missing file is empty.
func readEnd(path string, limit int64) (end []byte, size int64, err error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	if size, err = f.Seek(0, io.SeekEnd); err != nil {
		return nil, 0, err
	}
	end, err = io.ReadAll(io.NewSectionReader(f, max(0, size-limit), min(size, limit)))
	return end, size, err
}

func (p *local) Logs(ctx context.Context, s *model.Subject, opts model.LogOptions, w io.Writer) error {
	name, err := unitdir.LogUnit(s, opts)
	if err != nil {
		return err
	}
	u := p.unit(s, name)
	older, _, errOlder := readEnd(u.path(oldLogNote), maxLog)
	newer, size, errNewer := readEnd(u.path(logNote), 2*maxLog)
	if err := errors.Join(errOlder, errNewer); err != nil {
		return err
	}
	if _, err := w.Write(tail(slices.Concat(older, newer), opts.Tail)); err != nil || !opts.Follow {
		return err
	}
	return follow(ctx, u.path(logNote), size, w)
}

// follow writes what a log gains after it has this size, until ctx ends. It holds the file open, so
// as to read to its end one that is set aside.
func follow(ctx context.Context, path string, size int64, w io.Writer) error {
	for ; ctx.Err() == nil; size = 0 {
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			_ = sleep.For(ctx, followEvery)
			continue
		} else if err != nil {
			return err
		}
		for current := true; current && err == nil && sleep.For(ctx, followEvery) == nil; {
			held, _ := f.Stat()
			named, _ := os.Stat(path)
			current = os.SameFile(held, named)
			size, err = copyFrom(f, size, w)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// tail returns the last n lines, or for 0 all of them.
func tail(text []byte, n int) []byte {
	from := len(bytes.TrimSuffix(text, []byte("\n")))
	for range n {
		if from = bytes.LastIndexByte(text[:from], '\n'); from < 0 {
			break
		}
	}
	if n <= 0 {
		return text
	}
	return text[from+1:]
}

// copyFrom writes what a log has gained since it had this size, and returns its new size.
func copyFrom(f *os.File, size int64, w io.Writer) (int64, error) {
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	if end < size {
		size = 0 // it was cut
	}
	_, err = io.Copy(w, io.NewSectionReader(f, size, end-size))
	return end, err
}
