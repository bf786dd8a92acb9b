package spec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// readTree parses a file. It returns nil if the faults leave nothing to check further.
func readTree(source []byte, r *report) (root *node) {
	text, ok := plainText(source, r)
	if !ok || !withinValueLimit(text, r) {
		return nil
	}
	defer func() {
		// The parser panics on a few malformed files.
		if failure := recover(); failure != nil {
			r.add(position{}, "", fmt.Sprintf("the file is not valid YAML: %v", failure), "look for a bracket, quote, anchor or tag that is left unfinished")
			root = nil
		}
	}()
	tokens := lexer.Tokenize(text)
	if !withinShapeLimits(tokens, r) {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		reportSyntax(err, text, r)
		return nil
	}
	b := builder{report: r, anchors: map[string]anchor{}}
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); directive || doc.Body == nil {
			continue
		}
		if root != nil {
			r.add(b.build(doc.Body, 0).at, "", "the file holds a second YAML document", "a spec is one stack; put the other in a file of its own")
			break
		}
		root = b.build(doc.Body, 0)
	}
	switch {
	case b.overLimit:
		return nil
	case root == nil:
		return &node{at: position{1, 1}}
	}
	return root
}

var slashComment = regexp.MustCompile(`\n\s*//`)

func reportSyntax(err error, text string, r *report) {
	at, message := position{}, err.Error()
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		at, message = positionOf(syntax.GetToken()), syntax.GetMessage()
	}
	hint := "check the indentation, brackets and quotes on this line and the one before"
	if lines := strings.Split(text, "\n"); at.line > 0 && at.line <= len(lines) {
		// The parser may stumble only on the line after the cause.
		switch line, near := lines[at.line-1], "\n"+strings.Join(lines[max(at.line-2, 0):at.line], "\n"); {
		case strings.Contains(near, "\n```"):
			hint = "remove the lines of ``` around the spec"
		case strings.Contains(near, "\u00a0"):
			hint = "replace the no-break space (U+00A0), here or on the line before, with a plain one"
		case slashComment.MatchString(near):
			hint = "a comment begins with #, not //"
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			hint = "indent with spaces, not tabs"
		case strings.Contains(line, "{{"), strings.Contains(line, "${"):
			hint = "put a value that holds {{...}} or ${...} in quotes"
		}
	}
	r.add(at, "", "not valid YAML: "+message, hint)
}

func positionOf(t *token.Token) position {
	if t == nil || t.Position == nil {
		return position{}
	}
	return position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

// builder turns the parser's syntax tree into nodes. An alias shares the node of its anchor, and is
// charged for all of it.
type builder struct {
	*report
	anchors   map[string]anchor
	spent     int
	deepest   int
	overLimit bool
}

type anchor struct {
	value        *node
	cost, height int
}

func (b *builder) build(in ast.Node, depth int) *node {
	if in == nil {
		return &node{}
	}
	n := &node{kind: brokenKind, at: positionOf(in.GetToken())}
	if !b.charge(n.at, nodeCost, depth) {
		return n
	}
	switch in := in.(type) {
	case *ast.MappingNode:
		if !in.IsFlowStyle && len(in.Values) > 0 {
			n.at = positionOf(in.Values[0].Key.GetToken())
		}
		b.buildMap(n, in.Values, depth+1)
	case *ast.MappingValueNode:
		b.buildMap(n, []*ast.MappingValueNode{in}, depth+1)
	case *ast.MappingKeyNode:
		return b.build(in.Value, depth)
	case *ast.SequenceNode:
		n.kind = listKind
		for _, item := range in.Values {
			n.items = append(n.items, b.build(item, depth+1))
		}
	case *ast.AnchorNode:
		return b.define(in, depth)
	case *ast.AliasNode:
		name := in.Value.GetToken().Value
		if a, ok := b.anchors[name]; !ok {
			b.add(n.at, "", "no anchor "+quote(name)+" is complete before this alias", "define it further up, as `key: &NAME value`")
		} else if b.charge(n.at, a.cost, depth+a.height) {
			return a.value
		}
	case *ast.TagNode:
		return b.tagged(in, depth)
	case *ast.LiteralNode:
		n.kind, n.text = textKind, in.Value.Value
	case *ast.StringNode:
		n.kind, n.text = textKind, in.Value
		if t := in.Token.Type; t != token.SingleQuoteType && t != token.DoubleQuoteType {
			n.kind, n.literal = classify(n.text)
		}
	case *ast.NullNode:
		n.kind = nullKind
		if in.Token.Type == token.NullType {
			n.text = in.Token.Value
		}
	default:
		n.text = in.GetToken().Value
		n.kind, n.literal = classify(n.text)
	}
	if strings.ContainsRune(n.text, 0) {
		b.add(n.at, "", "text cannot hold a NUL character", "remove it")
		n.kind = brokenKind
	}
	b.charge(n.at, len(n.text), depth)
	return n
}

func (b *builder) define(in *ast.AnchorNode, depth int) *node {
	spent, deepest := b.spent, b.deepest
	b.deepest = depth
	n := b.build(in.Value, depth)
	b.anchors[in.Name.GetToken().Value] = anchor{value: n, cost: b.spent - spent, height: b.deepest - depth}
	b.deepest = max(b.deepest, deepest)
	return n
}

func (b *builder) tagged(in *ast.TagNode, depth int) *node {
	n := *b.build(in.Value, depth)
	switch tag := in.Start.Value; {
	case tag == "!!str" && (n.scalar() || n.kind == nullKind):
		n.kind = textKind
	case (tag == "!!int" || tag == "!!float" || tag == "!!bool") && n.scalar():
		n.kind, n.literal = classify(n.text)
	case tag == "!!map" && n.kind == mapKind, tag == "!!seq" && n.kind == listKind, tag == "!!null":
	default:
		b.add(positionOf(in.Start), "", "the tag "+quote(tag)+" means nothing here", "remove it, or put text that begins with ! in quotes")
		n.kind = brokenKind
	}
	return &n
}

// buildMap keeps keys in the order of the file. A merged key yields to one that is written out.
func (b *builder) buildMap(n *node, pairs []*ast.MappingValueNode, depth int) {
	n.kind = mapKind
	written, index := map[string]position{}, map[string]int{}
	put := func(e entry, override bool) {
		if i, ok := index[e.key]; !ok {
			index[e.key] = len(n.entries)
			n.entries = append(n.entries, e)
		} else if override {
			n.entries[i] = e
		}
	}
	for _, pair := range pairs {
		key, value := b.build(pair.Key, depth), b.build(pair.Value, depth)
		first, repeated := written[key.text]
		switch {
		case key.kind == brokenKind:
		case key.kind == listKind || key.kind == mapKind:
			b.add(key.at, "", "a key must be text, and this is "+key.describe(), "put a value that begins with {{ in quotes")
			n.kind = brokenKind
		case repeated:
			b.add(key.at, "", fmt.Sprintf("the key %s is repeated; it is also on line %d", quote(key.text), first.line), "keep one of them")
		case pair.Key.IsMergeKey():
			written[key.text] = key.at
			for _, e := range b.merged(key.at, value) {
				put(e, false)
			}
		default:
			written[key.text] = key.at
			if value.kind == nullKind {
				value = &node{at: key.at, text: value.text}
			}
			put(entry{key: key.text, at: key.at, value: value}, true)
		}
	}
}

func (b *builder) merged(at position, value *node) (entries []entry) {
	sources := []*node{value}
	if value.kind == listKind {
		sources = value.items
	}
	for _, source := range sources {
		if source.kind != mapKind && source.kind != brokenKind {
			b.add(at, "", "<< merges mappings, and this is "+source.describe(), "write `<<: *NAME` or `<<: [*A, *B]`")
		}
		entries = append(entries, source.entries...)
	}
	return entries
}

var decimal = regexp.MustCompile(`^(?:\+|(-))?(?:0*([0-9]+)(?:(\.[0-9]+)|\.)?|(\.[0-9]+))([eE][-+]?[0-9]+)?$`)

// classify tells what a scalar without quotes is, by the rules of YAML 1.2: `no` is text, and 010 is ten.
func classify(text string) (kind, string) {
	switch text {
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return boolKind, strings.ToLower(text)
	}
	if len(text) > 100 {
		return textKind, ""
	}
	if m := decimal.FindStringSubmatch(text); m != nil {
		return numberKind, m[1] + cmp.Or(m[2], "0") + m[3] + m[4] + m[5]
	}
	if (strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0o")) && !strings.Contains(text, "_") {
		if n, err := strconv.ParseUint(text, 0, 64); err == nil {
			return numberKind, strconv.FormatUint(n, 10)
		}
	}
	return textKind, ""
}
