package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// maxFaults bounds a report, so that a file that is not a spec at all gives a readable one.
const maxFaults = 200

// Fault is one thing that is wrong with a spec.
type Fault struct {
	File string `json:"file"`
	// Line and Column count from 1. They are 0 for a fault of the whole file.
	Line   int `json:"line"`
	Column int `json:"column"`
	// Key is the dotted path from the top of the file, such as "groups.kv.size".
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
	// Hint says what to write.
	Hint string `json:"hint,omitempty"`
	// Unsafe marks a size that is well-formed, and that the group cannot safely have.
	Unsafe bool `json:"unsafe,omitempty"`
}

func (f Fault) String() string {
	text := fmt.Sprintf("%s:%d:%d: %s", f.File, f.Line, f.Column, f.Message)
	if f.Line == 0 {
		text = f.File + ": " + f.Message
	}
	if f.Hint != "" {
		text += "\n  " + f.Hint
	}
	return text
}

// Faults is all that is wrong with a spec, in the order of the file.
type Faults struct {
	List []Fault `json:"faults"`
}

func (f *Faults) Error() string {
	lines := make([]string, len(f.List))
	for i, fault := range f.List {
		lines[i] = fault.String()
	}
	return strings.Join(lines, "\n")
}

// Unsafe reports whether the spec is well-formed, and refused only for its sizes.
func (f *Faults) Unsafe() bool {
	return len(f.List) > 0 && !slices.ContainsFunc(f.List, func(fault Fault) bool { return !fault.Unsafe })
}

// report collects the faults of one file.
type report struct {
	// sources gives the files that the spec names.
	sources *adapter.Sources
	file    string
	faults  []Fault
	// count includes the faults that were left out as repeats or as too many.
	count int
	// stack is the spec's. owner is the group that is being read, and generated names its secrets.
	stack     string
	owner     model.GroupKey
	generated []string
	// warnings and folders are as in model.StackSpec.
	warnings []string
	folders  map[string][]byte
}

func (r *report) add(at position, key, message, hint string) {
	r.addFault(Fault{Line: at.line, Column: at.column, Key: key, Message: message, Hint: hint})
}

// addFault drops a repeat, which comes from an anchor that is used twice.
func (r *report) addFault(f Fault) {
	r.count++
	f.File = r.file
	if !r.full() && !slices.ContainsFunc(r.faults, func(old Fault) bool {
		return old.File == f.File && old.Line == f.Line && old.Column == f.Column && old.Message == f.Message
	}) {
		r.faults = append(r.faults, f)
	}
}

func (r *report) full() bool { return len(r.faults) >= maxFaults }

func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	slices.SortStableFunc(r.faults, func(a, b Fault) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column) })
	if r.full() {
		r.faults = append(r.faults, Fault{File: r.file, Message: fmt.Sprintf("only %d faults are listed", maxFaults), Unsafe: true})
	}
	return &Faults{List: r.faults}
}

// suggest returns a hint that names the choice nearest to word, or else all of them.
func suggest(word string, choices []string) string {
	if best := nearest(word, choices); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	switch {
	case len(choices) == 0:
		return "remove it"
	case len(choices) > 30:
		return "use one of: " + strings.Join(choices[:30], ", ") + ", ..."
	}
	return "use one of: " + strings.Join(choices, ", ")
}

// nearest returns the choice that word is a likely slip for, or "".
func nearest(word string, choices []string) string {
	fold := strings.NewReplacer("-", "", "_", "")
	word = fold.Replace(strings.ToLower(word))
	best, least := "", min(max(len(word)/3, 1), 3)+1
	for _, choice := range choices {
		folded := fold.Replace(strings.ToLower(choice))
		if gap := len(folded) - len(word); gap >= least || -gap >= least || len(word) > 100 {
			continue
		}
		if d := distance(word, folded); d < least {
			best, least = choice, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, above, row = above, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := above[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, above[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// quote quotes the user's text for a message, cut to a length that can be read.
func quote(text string) string {
	if runes := []rune(text[:min(len(text), 400)]); len(runes) > 70 {
		text = string(runes[:67]) + "..."
	}
	return fmt.Sprintf("%q", text)
}
