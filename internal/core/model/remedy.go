package model

import "strings"

// Remedy is one thing that a person can do. Without a command, the label is all of the advice.
type Remedy struct {
	Label string `json:"label"`
	// Command can be run as it is: it has no placeholder.
	Command []string `json:"command,omitempty"`
}

// Ebb returns a remedy that is one of ebb's own commands.
func Ebb(label string, args ...string) Remedy {
	return Remedy{Label: label, Command: append([]string{"ebb"}, args...)}
}

// Advice returns a remedy that has no command.
func Advice(sentence string) Remedy { return Remedy{Label: sentence} }

// String ends with the command, quoted for a shell.
func (r Remedy) String() string {
	if len(r.Command) == 0 {
		return r.Label
	}
	words := make([]string, len(r.Command))
	for i, word := range r.Command {
		const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:=,@%+"
		if words[i] = word; word == "" || strings.Trim(word, plain) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return r.Label + ": " + strings.Join(words, " ")
}

// Remedies are the ways out of one situation, the best first.
type Remedies []Remedy

// Join writes the remedies with a separator between them.
func (rs Remedies) Join(separator string) string {
	texts := make([]string, len(rs))
	for i, r := range rs {
		texts[i] = r.String()
	}
	return strings.Join(texts, separator)
}

// String is the form that the JSON field `remedy` has.
func (rs Remedies) String() string { return rs.Join("    ") }

// Problem is something wrong with a cluster, and what to do about it.
type Problem struct {
	Reason   string
	Remedies Remedies
}
