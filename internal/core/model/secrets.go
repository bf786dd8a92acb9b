package model

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Secrets returns the references to the user's own secrets that the spec has.
func (s *GroupSpec) Secrets() []Value {
	values := slices.Concat(secretsIn(s.Provider.Settings), secretsIn(s.Flavor.Settings))
	for _, u := range s.Units {
		values = slices.AppendSeq(values, maps.Values(u.Env))
		values = slices.AppendSeq(values, maps.Values(u.SecretFiles))
	}
	for _, c := range slices.AppendSeq(slices.Collect(maps.Values(s.Hooks)), maps.Values(s.Cleanups)) {
		values = slices.AppendSeq(values, maps.Values(c.Env))
	}
	if s.Snapshots != nil {
		values = append(values, s.Snapshots.AccessKey, s.Snapshots.SecretKey)
	}
	if s.Health != nil {
		values = slices.AppendSeq(values, maps.Values(s.Health.Env))
	}
	values = slices.DeleteFunc(values, func(v Value) bool { return v.SecretFile == "" && v.SecretEnv == "" })
	slices.SortFunc(values, func(a, b Value) int { return strings.Compare(a.SecretFile+a.SecretEnv, b.SecretFile+b.SecretEnv) })
	return slices.Compact(values)
}

// secretsIn finds the references in an adapter's settings, whose shape only the adapter knows.
func secretsIn(settings json.RawMessage) (values []Value) {
	tokens := json.NewDecoder(bytes.NewReader(settings))
	var twoBack, oneBack json.Token
	for {
		token, err := tokens.Token()
		if err != nil {
			return values
		}
		if text, ok := token.(string); ok && twoBack == json.Delim('{') {
			switch oneBack {
			case "secretFile":
				values = append(values, Value{SecretFile: text})
			case "secretEnv":
				values = append(values, Value{SecretEnv: text})
			}
		}
		twoBack, oneBack = oneBack, token
	}
}
