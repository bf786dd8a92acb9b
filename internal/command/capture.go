package command

import (
	"bytes"
	"fmt"
	"io"

	"example.com/ebb/internal/core/model"
)

const (
	maxStdout = 64 << 20
	// maxTail is what is kept of standard output if only its end is needed.
	maxTail   = 256 << 10
	maxStderr = 64 << 10
)

// Capture keeps a command's output within bounds. Its own writers take any amount, and never fail.
type Capture struct {
	Stdout, Stderr io.Writer

	program     string
	whole       head
	end, stderr tail
}

// NewCapture returns a capture for one run of the command.
func NewCapture(e model.Exec) *Capture {
	c := &Capture{program: e.Args[0], whole: head{limit: maxStdout}, end: tail{limit: maxTail}, stderr: tail{limit: maxStderr}}
	if c.Stdout, c.Stderr = &c.whole, &c.stderr; e.Tail {
		c.Stdout = &c.end
	}
	if e.Stream != nil {
		c.Stdout = e.Stream
	}
	return c
}

// Output returns what was kept, and an error if all of standard output was needed and did not fit.
func (c *Capture) Output() (model.Output, error) {
	out := model.Output{Stdout: c.whole.buf.Bytes(), Stderr: c.stderr.data}
	if c.Stdout == &c.end {
		out.Stdout = c.end.data
	}
	if c.whole.overflowed {
		return out, fmt.Errorf("%s printed more than %d MiB", c.program, maxStdout>>20)
	}
	return out, nil
}

// head keeps the start of what is written to it.
type head struct {
	buf        bytes.Buffer
	limit      int
	overflowed bool
}

func (h *head) Write(p []byte) (int, error) {
	if h.overflowed = h.overflowed || h.buf.Len()+len(p) > h.limit; h.overflowed {
		return len(p), nil
	}
	return h.buf.Write(p)
}

// tail keeps the end of what is written to it.
type tail struct {
	data  []byte
	limit int
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-t.limit):]
	return len(p), nil
}
