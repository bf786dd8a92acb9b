package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxLifted bounds the template expressions of one file.
const maxLifted = 1000

var (
	action      = regexp.MustCompile(`(?s)\{\{-?\s*(/\*.*?\*/|.*?)\s*-?\}\}`)
	control     = regexp.MustCompile(`^(if|else|end|range|with|define|block|template|include|source)\b`)
	assignment  = regexp.MustCompile(`^\$\w+\s*:?=`)
	subject     = regexp.MustCompile("[\"`]([^\"`]+)[\"`]|^\\$(\\w+)")
	placeholder = regexp.MustCompile(`EBBLIFTED(\d+)X`)
)

// lifted holds the names of the variables that stand for a file's template expressions.
type lifted []string

// liftTemplates makes an InfraKit template parse. Each expression gives way to a word that is valid in
// and out of quotes, and later becomes a variable without a default, so the user has to supply it.
func (d *draft) liftTemplates(text string) (_ string, vars lifted, err error) {
	if placeholder.MatchString(text) {
		return "", nil, errors.New(" it holds a word of the form EBBLIFTED0X, which the importer uses itself")
	}
	seen := map[string]string{}
	rest := action.ReplaceAllStringFunc(text, func(match string) string {
		body, lines := action.FindStringSubmatch(match)[1], strings.Repeat("\n", strings.Count(match, "\n"))
		switch {
		case err != nil || strings.HasPrefix(body, "/*"):
			return lines
		case control.MatchString(body) || len(vars) == maxLifted:
			before, _, _ := strings.Cut(text, match)
			err = fmt.Errorf("%d: it is a template that has to be run: render it with `infrakit template`, and import the result", 1+strings.Count(before, "\n"))
			return lines
		case assignment.MatchString(body):
			d.notef("{{%s}} is left out", body)
			return lines
		case seen[body] == "":
			name := "value"
			if m := subject.FindStringSubmatch(body); m != nil {
				name = nameFor(m[1]+m[2], nil)
			}
			if name[0] <= '9' {
				name = "v" + name
			}
			name = nameFor(name, d.vars)
			d.vars.add(name, nil)
			d.notef("{{%s}} has become the variable %s, which needs a value", body, name)
			seen[body], vars = fmt.Sprintf("EBBLIFTED%dX", len(vars)), append(vars, name)
		}
		return seen[body]
	})
	return rest, vars, err
}

func (vars lifted) replace(text, before, after string) string {
	return placeholder.ReplaceAllStringFunc(text, func(word string) string {
		if i, err := strconv.Atoi(placeholder.FindStringSubmatch(word)[1]); err == nil && i < len(vars) {
			return before + vars[i] + after
		}
		return word
	})
}

// text puts references in the place of expressions, and spell the bare names.
func (vars lifted) text(text string) string  { return vars.replace(literal(text), "${var.", "}") }
func (vars lifted) spell(text string) string { return vars.replace(text, "", "") }

// value is text for each string of a JSON value.
func (vars lifted) value(value any) (_ any, err error) {
	switch v := value.(type) {
	case string:
		return vars.text(v), nil
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = vars.value(v[i])
		}
	case map[string]any:
		for key, inner := range v {
			if placeholder.MatchString(key) || strings.Contains(key, "${var.") {
				return nil, fmt.Errorf("the key %q is not plain text, as a key of a spec must be", vars.spell(key))
			}
			if v[key], err = vars.value(inner); err != nil {
				break
			}
		}
	}
	return value, err
}
