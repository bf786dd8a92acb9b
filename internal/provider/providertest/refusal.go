package providertest

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// WantRefused describes a group with a provider's settings, both as JSON, and checks the keys of the
// problems. They are separated by spaces.
func WantRefused(t *testing.T, provider adapter.ProviderSettings, settings, group, keys string) {
	t.Helper()
	g := new(model.GroupSpec)
	if json.Unmarshal([]byte(settings), provider) != nil || json.Unmarshal([]byte(group), g) != nil {
		t.Fatalf("%s or %s is not valid", settings, group)
	}
	var refused []string
	for _, problem := range provider.Describe(g).Problems {
		refused = append(refused, problem.Key)
	}
	if got := strings.Join(refused, " "); got != keys {
		t.Errorf("%s %s: refused %q, want %q", settings, group, got, keys)
	}
}
