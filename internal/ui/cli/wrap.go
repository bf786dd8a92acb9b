package cli

import (
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

var (
	// word matches what is never broken, with the spaces before it: a word, or a command to copy,
	// which stands in backquotes or ends a line after a colon.
	word = regexp.MustCompile(" *(?:`ebb [^`]*`[^ ]*|[^ ]+)")
	// advice finds the start of such an ending.
	advice = regexp.MustCompile(`: (ebb [a-z]+(?: [^ :,;]*[^ :,;.])*)$`)
)

// wrap breaks one line between words, so that it fits the columns wherever its words do. The lines
// after the first are set in by hang. ansi.Wordwrap cannot do this: it has no hanging indent, and
// it breaks at every hyphen, as in db-1 or --detach.
func wrap(line string, columns, hang int) string {
	if ansi.StringWidth(line) <= columns {
		return line
	}
	var command []string
	if at := advice.FindStringSubmatchIndex(line); at != nil {
		line, command = line[:at[2]-1], []string{line[at[2]-1:]}
	}
	var wrapped strings.Builder
	used, hang := 0, min(hang, columns/2)
	for _, next := range append(word.FindAllString(line, -1), command...) {
		if used > hang && used+ansi.StringWidth(next) > columns {
			next = strings.Repeat(" ", hang) + strings.TrimLeft(next, " ")
			wrapped.WriteByte('\n')
			used = 0
		}
		wrapped.WriteString(next)
		used += ansi.StringWidth(next)
	}
	return wrapped.String()
}
