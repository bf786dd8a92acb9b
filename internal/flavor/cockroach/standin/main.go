// Command standin stands in for the cockroach program in tests. It stores no data: it keeps the
// membership of a cluster and the placement of its ranges, in a file beside its own path, and answers
// as the CLI and the HTTP endpoints of the chosen version are documented to.
//
// `standin set NAME VALUE` changes the world, and `standin world` prints it.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// call is a command line.
type call struct {
	words []string
	flags map[string]string
}

func main() {
	c := call{flags: map[string]string{}}
	for _, arg := range os.Args[1:] {
		if flag, ok := strings.CutPrefix(arg, "--"); ok {
			name, value, _ := strings.Cut(flag, "=")
			if name == "execute" {
				value = c.flags[name] + value + ";"
			}
			c.flags[name] = value
		} else {
			c.words = append(c.words, arg)
		}
	}
	if err := c.run(); err != nil {
		fmt.Fprintf(os.Stderr, "ERROR: %v\nFailed running %q\n", err, strings.Join(c.words, " "))
		os.Exit(1)
	}
}

func (c call) run() error {
	if c.is("start") {
		return c.start()
	}
	return update(func(w *world) error {
		switch {
		case c.is("set") && len(c.words) == 3:
			return json.Unmarshal(fmt.Appendf(nil, "{%q: %s}", c.words[1], c.words[2]), w)
		case c.is("world"):
			return json.NewEncoder(os.Stdout).Encode(w)
		}
		return c.client(w)
	})
}

func (c call) is(words ...string) bool {
	return len(c.words) >= len(words) && slices.Equal(c.words[:len(words)], words)
}

func (c call) has(flag string) bool {
	_, ok := c.flags[flag]
	return ok
}

// allow refuses any flag but these and the ones that all clients take.
func (c call) allow(flags ...string) error {
	for flag := range c.flags {
		if !slices.Contains(flags, flag) && !slices.Contains([]string{"host", "insecure", "certs-dir"}, flag) {
			return errors.New("unknown flag: --" + flag)
		}
	}
	return nil
}
