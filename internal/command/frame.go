package command

import (
	"bytes"
	"io"
	"sync"
)

// frame passes on what comes between two marks. Each mark is followed by the rest of its line.
type frame struct {
	mark   []byte
	inside io.Writer
	// finish is called at the second mark, or by the owner if that never comes.
	finish func()

	held           []byte
	outside        tail
	opened, closed bool
	// trailer is the rest of the second mark's line.
	trailer string
	err     error
}

func newFrame(mark string, inside io.Writer, finished func()) *frame {
	return &frame{mark: []byte(mark), inside: inside, finish: sync.OnceFunc(finished), outside: tail{limit: maxStderr}}
}

func (f *frame) Write(p []byte) (int, error) {
	f.held = append(f.held, p...)
	for !f.closed && f.err == nil {
		at := bytes.Index(f.held, f.mark)
		if at < 0 {
			f.pass(len(f.held) - f.partialMark())
			return len(p), f.err
		}
		f.pass(at)
		line, rest, whole := bytes.Cut(f.held[len(f.mark):], []byte("\n"))
		if !whole {
			return len(p), f.err
		}
		f.opened, f.closed, f.trailer, f.held = true, f.opened, string(line), rest
	}
	f.held = nil
	f.finish()
	return len(p), f.err
}

// partialMark returns how many of the last bytes may turn out to begin a mark.
func (f *frame) partialMark() int {
	for n := min(len(f.held), len(f.mark)-1); n > 0; n-- {
		if bytes.HasSuffix(f.held, f.mark[:n]) {
			return n
		}
	}
	return 0
}

func (f *frame) pass(n int) {
	to := f.inside
	if !f.opened {
		to = &f.outside
	}
	if n > 0 {
		_, f.err = to.Write(f.held[:n])
		f.held = f.held[n:]
	}
}
