package spec

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

type position struct{ line, column int }

type kind int

const (
	nullKind kind = iota
	textKind
	numberKind
	boolKind
	listKind
	mapKind
	// brokenKind stands for a value whose fault has been reported.
	brokenKind
)

// node is a value of the file, with aliases and merge keys resolved.
type node struct {
	kind kind
	at   position
	// text is a scalar as it was written, without quotes and escapes.
	text string
	// literal is a number or a boolean in the form that JSON has for it.
	literal string
	// varied says that text came from a variable, so that it may stand for a number even in quotes.
	varied  bool
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	at    position
	value *node
}

func (n *node) scalar() bool { return n.kind == textKind || n.kind == numberKind || n.kind == boolKind }

func (n *node) describe() string {
	return [...]string{"empty", "text", "a number", "true or false", "a list", "a mapping", "broken"}[n.kind]
}

// get returns the value of a key of a mapping, or nil.
func (n *node) get(key string) *node {
	if n != nil {
		for _, e := range n.entries {
			if e.key == key {
				return e.value
			}
		}
	}
	return nil
}

// without returns a mapping less the keys that drop selects.
func (n *node) without(drop func(key string) bool) *node {
	rest := *n
	rest.entries = slices.DeleteFunc(slices.Clone(n.entries), func(e entry) bool { return drop(e.key) })
	return &rest
}

// locate returns the place of a dotted path, or of as much of it as is written. A key may itself
// hold dots, as a file's name does. An item of a list is named by its text or by its index.
func (n *node) locate(path string, start position) position {
	var next *node
	taken := ""
	try := func(key string, at position, value *node) {
		if rest, ok := strings.CutPrefix(path, key); ok && (rest == "" || rest[0] == '.') && len(key) > len(taken) {
			next, taken, start = value, key, at
		}
	}
	for _, e := range n.entries {
		try(e.key, e.at, e.value)
	}
	for i, item := range n.items {
		try(strconv.Itoa(i), item.at, item)
		try(item.text, item.at, item)
	}
	if next == nil || taken == path {
		return start
	}
	return next.locate(path[len(taken)+1:], start)
}

// eachText visits every string under the node.
func (n *node) eachText(path string, visit func(path string, n *node)) {
	if n == nil {
		return
	}
	if n.kind == textKind {
		visit(path, n)
	}
	for _, item := range n.items {
		item.eachText(path, visit)
	}
	for _, e := range n.entries {
		e.value.eachText(join(path, e.key), visit)
	}
}

func (n *node) sortedEntries() []entry {
	return slices.SortedFunc(slices.Values(n.entries), func(a, b entry) int { return strings.Compare(a.key, b.key) })
}

// json returns the value as JSON with sorted keys.
func (n *node) json() json.RawMessage {
	var out bytes.Buffer
	n.writeJSON(&out)
	return out.Bytes()
}

func (n *node) writeJSON(out *bytes.Buffer) {
	switch n.kind {
	case textKind:
		writeString(out, n.text)
	case numberKind, boolKind:
		out.WriteString(n.literal)
	case listKind:
		out.WriteByte('[')
		for i, item := range n.items {
			if i > 0 {
				out.WriteByte(',')
			}
			item.writeJSON(out)
		}
		out.WriteByte(']')
	case mapKind:
		out.WriteByte('{')
		for i, e := range n.sortedEntries() {
			if i > 0 {
				out.WriteByte(',')
			}
			writeString(out, e.key)
			out.WriteByte(':')
			e.value.writeJSON(out)
		}
		out.WriteByte('}')
	default:
		out.WriteString("null")
	}
}

// writeString escapes as json.Marshal does, so that the text is the same after a trip through the store.
func writeString(out *bytes.Buffer, text string) {
	quoted, _ := json.Marshal(text) // a string always has a JSON form
	out.Write(quoted)
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
