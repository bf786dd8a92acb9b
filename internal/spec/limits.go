package spec

import (
	"fmt"
	"strings"

	"github.com/goccy/go-yaml/token"
)

const (
	maxDepth = 64
	// maxMarks bounds the lines and punctuation of a file, each of which can cost the parser a token.
	maxMarks = 600_000
	// maxKeys and maxKeyLength bound what the parser spends, which grows with the square of a
	// mapping's keys and with the length of each path.
	maxKeys      = 20_000
	maxKeyLength = 512
	// A file may expand, through aliases and variables, to maxExpansion bytes, where each value counts
	// as nodeCost beside its text.
	maxExpansion = 32 << 20
	nodeCost     = 32
)

func withinValueLimit(text string, r *report) bool {
	marks := 0
	for _, mark := range []string{"\n", ",", "[", "{", "]", "}", "- ", "? ", ": ", "&", "!", "*"} {
		marks += strings.Count(text, mark)
	}
	if marks > maxMarks {
		r.add(position{}, "", fmt.Sprintf("the spec has over %d lines, brackets and separators", maxMarks), "move large files out of it, and name them in `include`")
	}
	return marks <= maxMarks
}

// withinShapeLimits refuses, before it is parsed, a file that the parser would take long over.
func withinShapeLimits(tokens token.Tokens, r *report) bool {
	type block struct{ column, keys int }
	var blocks []block
	flow := 0
	for i, t := range tokens {
		at := positionOf(t)
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(flow-1, 0)
		case token.MappingValueType, token.SequenceEntryType, token.MappingKeyType:
			isKey := t.Type == token.MappingValueType && i > 0
			if isKey {
				if at = positionOf(tokens[i-1]); len(tokens[i-1].Value) > maxKeyLength {
					r.add(at, "", fmt.Sprintf("a key cannot be longer than %d bytes", maxKeyLength), "shorten it, or put text that holds \": \" in quotes")
					return false
				}
			}
			if flow > 0 {
				continue
			}
			for len(blocks) > 0 && blocks[len(blocks)-1].column > at.column {
				blocks = blocks[:len(blocks)-1]
			}
			if len(blocks) == 0 || blocks[len(blocks)-1].column < at.column {
				blocks = append(blocks, block{column: at.column})
			}
			if inner := &blocks[len(blocks)-1]; isKey {
				if inner.keys++; inner.keys > maxKeys {
					r.add(at, "", fmt.Sprintf("a mapping cannot have over %d keys", maxKeys), "split the spec into several stacks")
					return false
				}
			}
		}
		// Columns only estimate the depth of blocks, so the exact limit is left to the builder.
		if flow > maxDepth || len(blocks) > 2*maxDepth {
			r.tooDeep(at)
			return false
		}
	}
	return true
}

func (r *report) tooDeep(at position) {
	r.add(at, "", fmt.Sprintf("the spec is nested deeper than %d levels", maxDepth), "flatten it, or look for brackets that are not closed")
}

// charge counts a value against the limits, and reports whether they still hold.
func (b *builder) charge(at position, cost, depth int) bool {
	b.spent, b.deepest = b.spent+cost, max(b.deepest, depth)
	switch {
	case b.overLimit:
	case depth > maxDepth:
		b.overLimit = true
		b.tooDeep(at)
	case b.spent > maxExpansion:
		b.overLimit = true
		b.add(at, "", "aliases make the spec larger than 32 MiB", "use fewer aliases within anchors")
	}
	return !b.overLimit
}
