package discover

import (
	"strings"
	"testing"

	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/spec/render"
)

func member(address string, port int, folder string, settings map[string]origin.Setting) origin.Found {
	return origin.Found{
		InstanceInfo: origin.Member(address, map[string]int{"client": port}),
		Setup:        origin.Setup{Volumes: map[string]string{"data": folder}, Settings: settings},
	}
}

func TestWhatMembersDifferInBecomesATemplate(t *testing.T) {
	got, err := agree([]origin.Found{
		member("10.0.0.1", 7001, "/a", map[string]origin.Setting{"file": {Value: "nodes-7001.conf"}, "count": {Value: "7001"}, "url": {Value: "10.0.0.1:7001,10.0.0.11:1", Placed: true}}),
		member("10.0.0.2", 7002, "/b", map[string]origin.Setting{"file": {Value: "nodes-7002.conf"}, "count": {Value: "7001"}, "url": {Value: "10.0.0.2:7002,10.0.0.11:1", Placed: true}}),
	}, nil)
	if err != nil || got["file"] != "nodes-{{.Ports.client}}.conf" || got["count"] != "7001" || got["url"] != "{{.Address}}:{{.Ports.client}},10.0.0.11:1" {
		t.Error(got, err)
	}
}

func TestOtherDifferencesAreRefusedUnlessSkippedAndHarmless(t *testing.T) {
	found := []origin.Found{
		member("a", 1, "/d", map[string]origin.Setting{"appendonly": {Value: "yes", Vital: true}}),
		member("b", 1, "/d", map[string]origin.Setting{"appendonly": {Value: "no", Vital: true}, "hz": {Value: ""}}),
	}
	if _, err := agree(found, nil); err == nil || !strings.Contains(err.Error(), `hz is not set at a:1, and "" at b:1`) {
		t.Errorf("got %v", err)
	}
	if _, err := agree(found, []string{"hz", "appendonly"}); err == nil || strings.Contains(err.Error(), "hz") || !strings.Contains(err.Error(), "appendonly") {
		t.Errorf("got %v", err)
	}
}

func FuzzATemplateGivesBackTheValue(f *testing.F) {
	f.Add("10.0.0.1:7001 {{.Name}} ${var.x} {/data/wal}")
	f.Fuzz(func(t *testing.T, value string) {
		m := member("10.0.0.1", 7001, "/data", nil)
		template := generalize(value, m)
		data := render.Data{Address: m.Address, Ports: m.Ports, Volumes: m.Setup.Volumes}
		if got, err := data.Text(template); got != value || err != nil || strings.Contains(template, "${var") {
			t.Errorf("%q gives %q, %v", template, got, err)
		}
	})
}
