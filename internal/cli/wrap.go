package cli

import (
	"regexp"
	"strings"
)

var (
	colorCode = regexp.MustCompile("\x1b\\[[0-9]*m")
	// word matches what is never broken, with the spaces before it: a word, or a command to copy,
	// which stands in backquotes or ends a line after a colon.
	word = regexp.MustCompile(" *(?:`ebb [^`]*`[^ ]*|[^ ]+)")
	// advice finds the start of such an ending.
	advice = regexp.MustCompile(`: (ebb [a-z]+(?: [^ :,;]*[^ :,;.])*)$`)
)

// wrap breaks one line between words, so that it fits the columns wherever its words do. The lines
// after the first are set in by hang.
func wrap(line string, columns, hang int) string {
	visible := func(text string) int { return textWidth(colorCode.ReplaceAllString(text, "")) }
	if visible(line) <= columns {
		return line
	}
	var command []string
	if at := advice.FindStringSubmatchIndex(line); at != nil {
		line, command = line[:at[2]-1], []string{line[at[2]-1:]}
	}
	var wrapped strings.Builder
	used, hang := 0, min(hang, columns/2)
	for _, next := range append(word.FindAllString(line, -1), command...) {
		if used > hang && used+visible(next) > columns {
			next = strings.Repeat(" ", hang) + strings.TrimLeft(next, " ")
			wrapped.WriteByte('\n')
			used = 0
		}
		wrapped.WriteString(next)
		used += visible(next)
	}
	return wrapped.String()
}
