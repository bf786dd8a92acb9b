package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"example.com/ebb/internal/core/model"
)

// screen writes text for people. Hooks and units supply some of it, so it lets no control character
// through but its own.
type screen struct {
	w io.Writer
	// live says that it is a terminal that can be redrawn, and colored that it shows colors too.
	terminal, live, colored bool
	columns, rows           int
}

func newScreen(file *os.File) *screen {
	s := &screen{w: file, columns: 80, rows: 24, terminal: term.IsTerminal(int(file.Fd()))}
	s.live = s.terminal && os.Getenv("TERM") != "dumb"
	s.colored = s.live && os.Getenv("NO_COLOR") == ""
	s.measure()
	return s
}

// measure takes the terminal's size, which its user may change at any time.
func (s *screen) measure() {
	if file, ok := s.w.(*os.File); ok && s.live {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
			s.columns, s.rows = columns, rows
		}
	}
}

// color is a code of the terminal.
type color string

const (
	bold   color = "1"
	dim    color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
	cyan   color = "36"
)

// painted is text that has been made harmless, and may hold the screen's own escapes.
type painted string

func (s *screen) paint(c color, text string) painted {
	if !s.colored || c == "" || text == "" {
		return painted(harmless(text))
	}
	return painted("\x1b[" + string(c) + "m" + harmless(text) + "\x1b[0m")
}

// harmless writes control characters, and those that reorder text, as escapes. Lines and tabs stay.
func harmless(text string) string {
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if harmful(r) {
			safe.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func harmful(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

// format is Sprintf with every argument made harmless, unless it has been painted.
func format(pattern string, args ...any) painted {
	for i, arg := range args {
		switch arg.(type) {
		case painted, int, int64, uint64:
		default:
			args[i] = harmless(fmt.Sprint(arg))
		}
	}
	return painted(fmt.Sprintf(pattern, args...))
}

// line writes text, which a terminal gets broken between words. A pipe gets each line whole, for grep.
func (s *screen) line(pattern string, args ...any) {
	for line := range strings.SplitSeq(string(format(pattern, args...)), "\n") {
		if s.live {
			line = wrap(line, s.columns, len(line)-len(strings.TrimLeft(line, " "))+2)
		}
		fmt.Fprintln(s.w, line)
	}
}

// printJSON writes a value for programs.
func printJSON[T any](w io.Writer, value T) error { return writeJSON(w, value, "  ") }

// writeJSON writes one line if indent is empty. It escapes the controls that JSON itself allows, since
// a terminal acts on them too.
func writeJSON[T any](w io.Writer, value T, indent string) error {
	var plain bytes.Buffer
	out := json.NewEncoder(&plain)
	out.SetEscapeHTML(false)
	out.SetIndent("", indent)
	if err := out.Encode(value); err != nil {
		return err
	}
	var safe []byte
	for rest := plain.Bytes(); ; {
		at := bytes.IndexFunc(rest, func(r rune) bool { return r > '~' && harmful(r) })
		if at < 0 {
			_, err := w.Write(append(safe, rest...))
			return err
		}
		r, size := utf8.DecodeRune(rest[at:])
		safe, rest = fmt.Appendf(append(safe, rest[:at]...), `\u%04x`, r), rest[at+size:]
	}
}

// show writes a value as JSON if that was asked for, and otherwise for people.
func show[T any](a *app, value T, forPeople func()) error {
	if a.output == "json" {
		return printJSON(a.raw, value)
	}
	forPeople()
	return nil
}

// oneLine makes text harmless and joins its lines.
func oneLine(text string) string { return strings.Join(strings.Fields(harmless(text)), " ") }

// clip cuts text to one line of at most n columns.
func clip(text string, n int) string {
	return ansi.Truncate(strings.NewReplacer("\n", " ", "\t", " ").Replace(harmless(text)), n, "…")
}

// cell is one entry of a table.
type cell struct {
	text  string
	color color
}

// row is a line of a table, and a note to put under it.
type row struct {
	cells []cell
	note  string
}

func plain(texts ...string) []cell {
	cells := make([]cell, len(texts))
	for i, text := range texts {
		cells[i].text = text
	}
	return cells
}

// table writes rows under a header. A column that is empty in every row is left out. No cell is cut:
// a last one that does not fit goes on a line of its own.
func (s *screen) table(margin string, header []string, rows []row) {
	widths, last := make([]int, len(header)), 0
	for _, r := range rows {
		for i := range r.cells {
			if r.cells[i].text = oneLine(r.cells[i].text); r.cells[i].text != "" {
				widths[i], last = max(widths[i], ansi.StringWidth(r.cells[i].text), len(header[i])), max(last, i)
			}
		}
	}
	head := row{cells: plain(header...)}
	for i := range head.cells {
		head.cells[i].color = dim
	}
	for n, r := range append([]row{head}, rows...) {
		line, used := margin, len(margin)
		for i, c := range r.cells {
			switch {
			case widths[i] == 0:
			case i == last && i > 0 && used+ansi.StringWidth(c.text) > s.columns && n > 0:
				line = strings.TrimRight(line, " ") + "\n" + wrap(margin+"  "+string(s.paint(c.color, c.text)), s.columns, len(margin)+4)
			case i == last && i > 0 && used+ansi.StringWidth(c.text) > s.columns:
			default:
				line += string(s.paint(c.color, c.text)) + strings.Repeat(" ", widths[i]+2-ansi.StringWidth(c.text))
				used += widths[i] + 2
			}
		}
		fmt.Fprintln(s.w, strings.TrimRight(line, " "))
		if r.note != "" {
			s.block(margin+"  ", dim, r.note)
		}
	}
}

// block writes each line of text behind a margin.
func (s *screen) block(margin string, c color, text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		s.line("%s%s", margin, s.paint(c, strings.TrimRight(line, "\r\n")))
	}
}

func stateColor(state model.State) color {
	return map[model.State]color{model.Settled: green, model.Working: cyan, model.Waiting: cyan, model.Halted: red, model.Degraded: yellow, model.Paused: yellow}[state]
}

// span writes a duration as roughly as people need it.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < 10*time.Minute:
		return model.Duration(d.Round(time.Second)).String()
	case d < 48*time.Hour:
		return model.Duration(d.Round(time.Minute)).String()
	}
	return model.Duration(d.Round(24 * time.Hour)).String()
}

func clock(t time.Time) string { return t.Local().Format(time.TimeOnly) }

// stamp writes a time, with its date unless that is today's.
func stamp(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("2006-01-02 15:04")
}
