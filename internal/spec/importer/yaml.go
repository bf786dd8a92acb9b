package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// mapping is a YAML mapping that keeps its order. A value is a mapping, an int or decoded JSON.
type mapping []pair

type pair struct {
	key   string
	value any
}

func (m *mapping) add(key string, value any) { *m = append(*m, pair{key, value}) }

func (m mapping) has(key string) bool {
	return slices.ContainsFunc(m, func(p pair) bool { return p.key == key })
}

func (m mapping) write(out *strings.Builder, indent string) {
	for _, p := range m {
		out.WriteString(indent + scalar(p.key) + ":")
		writeValue(out, p.value, indent+"  ")
	}
}

// writeValue goes on after a key's colon or an item's dash.
func writeValue(out *strings.Builder, value any, indent string) {
	switch v := value.(type) {
	case map[string]any:
		var sorted mapping
		for _, key := range slices.Sorted(maps.Keys(v)) {
			sorted.add(key, v[key])
		}
		writeValue(out, sorted, indent)
	case mapping:
		if len(v) == 0 {
			out.WriteString(" {}")
		}
		out.WriteString("\n")
		v.write(out, indent)
	case []any:
		if len(v) == 0 {
			out.WriteString(" []")
		}
		out.WriteString("\n")
		for _, item := range v {
			var inner strings.Builder
			writeValue(&inner, item, indent+"  ")
			out.WriteString(indent + "- " + strings.TrimLeft(inner.String(), " \n"))
		}
	case string:
		out.WriteString(" " + scalar(v) + "\n")
	case nil:
		out.WriteString(" null\n")
	default:
		fmt.Fprintf(out, " %v\n", v)
	}
}

var (
	plainWord = regexp.MustCompile(`^[A-Za-z/][A-Za-z0-9_./@-]*$`)
	keyword   = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

// scalar quotes all but a simple word. YAML reads each of Go's escapes as Go does.
func scalar(text string) string {
	if plainWord.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

func printable(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return '?'
	}, text)
}
