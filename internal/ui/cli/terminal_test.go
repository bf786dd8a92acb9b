package cli

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/charmbracelet/x/ansi"

	"example.com/ebb/internal/api"
)

func TestEveryCommandHasHelpThatFitsAndAnExampleThatParses(t *testing.T) {
	tree := func(out *bytes.Buffer) *cobra.Command {
		root, _ := (&app{out: &screen{w: out, columns: 80}}).root()
		root.InitDefaultHelpCmd()
		return root
	}
	var out bytes.Buffer
	for queue := []*cobra.Command{tree(&out)}; len(queue) > 0; queue = append(queue[1:], queue[0].Commands()...) {
		cmd := queue[0]
		out.Reset()
		if err := cmd.Help(); err != nil || !strings.Contains(out.String(), "Examples:\n") {
			t.Errorf("%s has no example: %v", cmd.CommandPath(), err)
		}
		for line := range strings.Lines(out.String()) {
			if ansi.StringWidth(line) > 81 {
				t.Errorf("the help of %s has the line %q", cmd.CommandPath(), line)
			}
		}
		for example := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", "")) {
			_, example, _ = strings.Cut(example, "ebb ")
			example = strings.FieldsFunc(example, func(r rune) bool { return strings.ContainsRune(">|&)", r) })[0]
			named, args, err := tree(&out).Find(strings.Fields(example))
			if err == nil {
				err = named.ParseFlags(args)
			}
			if err == nil {
				err = named.ValidateArgs(named.Flags().Args())
			}
			if err != nil {
				t.Errorf("the example %q: %v", example, err)
			}
		}
	}
}

func TestWrapKeepsWordsAndCommandsWhole(t *testing.T) {
	for line, want := range map[string]string{
		"short  enough":                              "short  enough",
		"one two three four five six":                "one two three four\n  five six",
		"\x1b[31mone two three four\x1b[0m x":        "\x1b[31mone two three four\x1b[0m x",
		"Try it again: ebb resume shop/db --detach":  "Try it again:\n  ebb resume shop/db --detach",
		"it waits for `ebb resume db`, and no more":  "it waits for\n  `ebb resume db`,\n  and no more",
		"  /a/path/that/is/longer/than/the/screen x": "  /a/path/that/is/longer/than/the/screen\n  x",
		"広い広い広い 広い広い広い":                              "広い広い広い\n  広い広い広い",
	} {
		if got := wrap(line, 20, 2); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestClipCountsColumnsAndKeepsCharactersWhole(t *testing.T) {
	for text, want := range map[string]string{
		"abcde":           "abcde",
		"abc\ndef":        "abc …",
		"広い広い":            "広い…",
		"cafe\u0301s":     "cafe\u0301s",
		"cafe\u0301 noir": "cafe\u0301…",
		"ab👩\u200d💻cd":    "ab👩\u200d💻…",
	} {
		if got := clip(text, 5); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

// FuzzOutput gives every way of writing the text of a hook.
func FuzzOutput(f *testing.F) {
	f.Add("\x1b]0;title\a\x1b[2J\rover\b\u009b31m\u202eleft \x9b\x7f")
	f.Add(strings.Repeat("many words: ebb why `ebb x` ", 9))
	f.Fuzz(func(t *testing.T, text string) {
		var out, data bytes.Buffer
		s := &screen{w: &out, live: true, columns: 30}
		s.line("%s", text)
		if got, want := strings.Fields(out.String()), strings.Fields(harmless(text)); !slices.Equal(got, want) {
			t.Errorf("wrapping made %q of %q", got, want)
		}
		s.block("  ", red, text)
		s.table("", []string{"A", "B"}, []row{{cells: plain(text, text), note: clip(text, 30)}})
		var back string
		if printJSON(&data, text) != nil || json.Unmarshal(data.Bytes(), &back) != nil || utf8.ValidString(text) && back != text {
			t.Errorf("%q came back from JSON as %q", text, back)
		}
		if all := out.String() + data.String(); !utf8.ValidString(all) || strings.ContainsAny(all, "\x00\a\b\r\x1b\x7f\u009b\u202e") {
			t.Errorf("a terminal would act on %q", all)
		}
	})
}

func TestTargetsAreCompletedOnePartAtATime(t *testing.T) {
	status := &api.Status{Stacks: []api.Stack{{Name: "shop", Groups: []api.Group{
		{Name: "db", Instances: []api.Instance{{Name: "db-1"}, {Name: "db-2"}}},
		{Name: "zk", Instances: []api.Instance{{Name: "alpha"}}},
	}}}}
	for _, c := range []struct {
		typed       string
		least, most int
		want        string
	}{
		{"", 1, 2, "db shop zk"},
		{"", 2, 2, "db shop/ zk"},
		{"d", 1, 3, "db db-1 db-2"},
		{"d", 3, 3, "db-1 db-2"},
		{"s", 3, 3, "shop/"},
		{"shop/", 1, 3, "shop/db shop/zk"},
		{"shop/z", 3, 3, "shop/zk/"},
		{"shop/db/", 3, 3, "shop/db/db-1 shop/db/db-2"},
		{"zk/a", 3, 3, "zk/alpha"},
		{"shop/db/", 2, 2, ""},
	} {
		if got := strings.Join(targetsFor(status, c.typed, c.least, c.most), " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
