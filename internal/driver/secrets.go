package driver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/ebb/internal/model"
)

const (
	maxSecret = 1 << 20
	// minSecretLine is the shortest line of a longer secret that is masked by itself.
	minSecretLine = 8
)

// secrets reads secrets, and remembers them in order to mask them.
type secrets struct {
	mu     sync.RWMutex
	known  map[string]bool
	masker *strings.Replacer
}

func (s *secrets) resolve(dir string, v model.Value) (value string, err error) {
	switch {
	case v.SecretEnv != "":
		var set bool
		if value, set = os.LookupEnv(v.SecretEnv); !set {
			return "", fmt.Errorf("the secret variable %s is not set where the controller runs; set it, run `ebb shutdown`, and try again", v.SecretEnv)
		}
	case v.SecretFile != "":
		if value, err = readSecret(dir, v.SecretFile); err != nil {
			return "", fmt.Errorf("cannot read a secret: %w", err)
		}
	default:
		return v.Text, nil
	}
	s.remember(value)
	return value, nil
}

func readSecret(dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if info, err := os.Stat(path); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() || info.Size() > maxSecret {
		return "", fmt.Errorf("%s is no plain file of up to 1 MiB", path)
	}
	data, err := os.ReadFile(path)
	return strings.TrimRight(string(data), "\r\n"), err
}

func (s *secrets) remember(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value = strings.TrimSpace(value); value == "" || s.known[value] {
		return
	}
	if s.known == nil {
		s.known = map[string]bool{}
	}
	s.known[value] = true
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= minSecretLine {
			s.known[line] = true
		}
	}
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(s.known), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, secret, "[secret]")
	}
	s.masker = strings.NewReplacer(pairs...)
}

func (s *secrets) mask(text string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.masker == nil {
		return text
	}
	return s.masker.Replace(text)
}

func (s *secrets) maskError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(s.mask(err.Error()))
}

// CheckSecrets returns why a secret that the spec names cannot be read here, or nil.
func (d *Driver) CheckSecrets(ctx context.Context, spec *model.GroupSpec) (err error) {
	dir := d.folders.find(ctx, spec.Dir, spec.Bundle)
	for _, v := range secretsOf(spec) {
		_, unread := d.secrets.resolve(dir, v)
		err = errors.Join(err, unread)
	}
	return err
}

// learnSecrets reads the group's secrets, which an earlier controller may have given to its units.
func (j *job) learnSecrets() {
	for _, spec := range append(slices.Collect(maps.Values(j.group.Older)), j.group.Spec) {
		for _, v := range secretsOf(spec) {
			_, _ = j.secrets.resolve(j.dir, v) // one that cannot be read is reported when it is needed
		}
	}
}

func secretsOf(spec *model.GroupSpec) []model.Value {
	values := slices.Concat(secretsIn(spec.Provider.Settings), secretsIn(spec.Flavor.Settings))
	for _, u := range spec.Units {
		values = slices.AppendSeq(values, maps.Values(u.Env))
	}
	for _, c := range slices.AppendSeq(slices.Collect(maps.Values(spec.Hooks)), maps.Values(spec.Cleanups)) {
		values = slices.AppendSeq(values, maps.Values(c.Env))
	}
	if spec.Health != nil {
		values = slices.AppendSeq(values, maps.Values(spec.Health.Env))
	}
	values = slices.DeleteFunc(values, func(v model.Value) bool { return !v.IsSecret() })
	slices.SortFunc(values, func(a, b model.Value) int { return strings.Compare(a.SecretFile+a.SecretEnv, b.SecretFile+b.SecretEnv) })
	return slices.Compact(values)
}

// secretsIn finds the references in an adapter's settings, whose shape only the adapter knows.
func secretsIn(settings json.RawMessage) (values []model.Value) {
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
				values = append(values, model.Value{SecretFile: text})
			case "secretEnv":
				values = append(values, model.Value{SecretEnv: text})
			}
		}
		twoBack, oneBack = oneBack, token
	}
}
