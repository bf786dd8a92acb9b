package render

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"text/template"

	"example.com/ebb/internal/command/shell"
)

// functions returns those that templates have beside Go's own. What is worked on comes last, as in a pipeline.
func functions() template.FuncMap {
	return template.FuncMap{
		"join":      func(separator string, items []string) string { return strings.Join(items, separator) },
		"split":     func(separator, text string) []string { return strings.Split(text, separator) },
		"replace":   func(old, with, text string) string { return strings.ReplaceAll(text, old, with) },
		"contains":  func(part, text string) bool { return strings.Contains(text, part) },
		"hasPrefix": func(prefix, text string) bool { return strings.HasPrefix(text, prefix) },
		"lower":     strings.ToLower,
		"upper":     strings.ToUpper,
		"trim":      strings.TrimSpace,
		"indent":    indent,
		"default":   orDefault,
		"json":      toJSON,
		"shell":     shell.Quote,
		"base64":    func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
		"add":       func(a, b int) int { return a + b },
		"sub":       func(a, b int) int { return a - b },
		"mul":       func(a, b int) int { return a * b },
		"div":       divide,
		"hostPort":  hostPort,
		"names":     names,
		"endpoints": endpoints,
	}
}

func indent(spaces int, text string) string {
	margin := strings.Repeat(" ", min(max(spaces, 0), 200))
	return margin + strings.ReplaceAll(text, "\n", "\n"+margin)
}

func orDefault(otherwise, value any) any {
	if set, _ := template.IsTrue(value); set {
		return value
	}
	return otherwise
}

// toJSON leaves <, > and & as they are, since few configuration formats read their escapes.
func toJSON(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func divide(a, b int) (int, error) {
	if b == 0 {
		return 0, errors.New("it divides by zero")
	}
	return a / b, nil
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func names(peers []Peer) []string {
	all := []string{}
	for _, p := range peers {
		all = append(all, p.Name)
	}
	return all
}

func endpoints(port string, peers []Peer) ([]string, error) {
	all := []string{}
	for _, p := range peers {
		number, ok := p.Ports[port]
		if !ok {
			return nil, fmt.Errorf("%s has no port %q", p.Name, port)
		}
		all = append(all, hostPort(p.Address, number))
	}
	return all, nil
}
