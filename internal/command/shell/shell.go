// Package shell writes POSIX sh in which every value stays a value.
package shell

import (
	"fmt"
	"regexp"
	"strings"
)

// Quote returns the words as the shell must read them to get them back.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// Escape returns one line of ASCII that `printf %b` turns back into the data.
func Escape(data string) string {
	var line strings.Builder
	for _, b := range []byte(data) {
		switch {
		case b == '\\':
			line.WriteString(`\\`)
		case b == '\n':
			line.WriteString(`\n`)
		case b < ' ' || b > '~':
			fmt.Fprintf(&line, `\0%03o`, b)
		default:
			line.WriteByte(b)
		}
	}
	return line.String()
}

// Print returns a command that prints the data. It is built into the shell, so the data is in no
// process's argument list.
func Print(data string) string { return "printf %b " + Quote(Escape(data)) }

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckEnv refuses a NAME=VALUE that a shell cannot hold. Its error never shows a value.
func CheckEnv(env []string) error {
	for _, v := range env {
		name, value, _ := strings.Cut(v, "=")
		switch {
		case !variableName.MatchString(name):
			return fmt.Errorf("%q is not a name for an environment variable", name)
		case strings.ContainsRune(value, 0):
			return fmt.Errorf("the value of %s has a NUL byte", name)
		}
	}
	return nil
}

// Export returns a command that exports each NAME=VALUE.
func Export(env []string) (string, error) {
	if len(env) == 0 {
		return ":", nil
	}
	return "export " + Quote(env...), CheckEnv(env)
}
