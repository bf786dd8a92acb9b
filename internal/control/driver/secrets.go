package driver

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/ebb/internal/adapter/generate"
	"example.com/ebb/internal/core/model"
)

const (
	maxSecret = 1 << 20
	// minSecretLine is the shortest line of a longer secret that is masked by itself.
	minSecretLine = 8
)

// secrets reads secrets, and remembers them in order to mask them.
type secrets struct {
	mu    sync.RWMutex
	known map[string]bool
	// byFirst lists them by their first byte, the longest first. It is replaced and never changed.
	byFirst *[256][]string
	// seeds holds that of each group's generated secrets.
	seeds map[model.GroupKey]model.Seed
}

// setSeed notes a group's seed. One that is not stored, as in a plan, replaces no other.
func (s *secrets) setSeed(group model.GroupKey, seed model.Seed, stored bool) {
	if seed == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seeds == nil {
		s.seeds = map[model.GroupKey]model.Seed{}
	}
	if stored || s.seeds[group] == "" {
		s.seeds[group] = seed
	}
}

// KnowSeed gives the driver the seed of the secrets of a group that is gone.
func (d *Driver) KnowSeed(group model.GroupKey, seed model.Seed) {
	d.secrets.setSeed(group, seed, false)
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
	case v.Generated != "":
		s.mu.RLock()
		seed := s.seeds[model.GroupKey(path.Dir(v.Generated))]
		s.mu.RUnlock()
		if value, err = generate.Secret(seed, v.GeneratedName()); err != nil {
			return "", err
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
		return "", fmt.Errorf("%s is not a plain file of up to 1 MiB", path)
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
	s.byFirst = new([256][]string)
	for _, secret := range slices.SortedFunc(maps.Keys(s.known), func(a, b string) int { return len(b) - len(a) }) {
		s.byFirst[secret[0]] = append(s.byFirst[secret[0]], secret)
	}
}

func (s *secrets) mask(text string) string {
	masked, _ := s.maskPart(text, false)
	return masked
}

// maskPart masks a part of a text. If more may follow, it stops where a secret may have begun, and
// returns the rest.
func (s *secrets) maskPart(text string, more bool) (masked, rest string) {
	s.mu.RLock()
	byFirst := s.byFirst
	s.mu.RUnlock()
	if byFirst == nil {
		return text, ""
	}
	var out strings.Builder
	from := 0
	for i := 0; i < len(text); i++ {
		for _, secret := range byFirst[text[i]] {
			if strings.HasPrefix(text[i:], secret) {
				out.WriteString(text[from:i] + "[secret]")
				from = i + len(secret)
				i = from - 1
				break
			}
			if more && strings.HasPrefix(secret, text[i:]) {
				return out.String() + text[from:i], text[i:]
			}
		}
	}
	return out.String() + text[from:], ""
}

func (s *secrets) maskError(err error) error {
	if err == nil {
		return nil
	}
	if _, refused := errors.AsType[*model.RefusedError](err); refused {
		return &model.RefusedError{Reason: s.mask(err.Error())}
	}
	return errors.New(s.mask(err.Error()))
}

// resolve expands a value. A secret's file is beside the spec, wherever its commands run.
func (d *Driver) resolve(dir string, v model.Value) (string, error) {
	return d.secrets.resolve(d.folders.original(dir), v)
}

// CheckSecrets returns why a secret that the spec names cannot be read here, or nil.
func (d *Driver) CheckSecrets(spec *model.GroupSpec) (err error) {
	for _, v := range spec.Secrets() {
		_, unread := d.secrets.resolve(spec.Dir, v)
		err = errors.Join(err, unread)
	}
	return err
}

// Learn reads the groups' secrets in order to mask them. An earlier controller may have given them to
// units, from where they can turn up in any output.
func (d *Driver) Learn(groups ...*model.Group) {
	for _, g := range groups {
		d.secrets.learnGenerated(g)
		for _, spec := range append(olderSpecs(g), g.Spec) {
			_ = d.CheckSecrets(spec) // one that cannot be read is reported when it is needed
		}
	}
}
