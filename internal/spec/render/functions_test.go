package render

import (
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

func TestFunctions(t *testing.T) {
	g := stack()["web"]
	g.Size, g.Settings = 5, []byte(`{"cache": 64, "tags": ["a", "b"], "sync": false, "token": {"secretEnv": "T"}}`)
	web := sampleRoster("web", g)
	for i, in := range web.Instances {
		in.Number = i + 1
		in.Address, in.Ports = "::1", map[string]int{"http": in.Number}
	}
	web.Instances[0].Phase = model.Draining
	d := For(&model.Scene{Roster: web}, web.Instances[2])
	for text, want := range map[string]string{
		`{{names .Peers | join ","}} {{names .Members | join ","}}`:              "web-2,web-4 web-2,web-3,web-4",
		`{{hostPort .Address 80}} {{endpoints "http" .Peers | len}}`:             "[::1]:80 2",
		`{{add (div .Size 2) 1}} {{sub 5 2}} {{mul .Settings.cache 2}}`:          "3 3 128",
		`{{split "," "a,b" | json}} {{json "<\">"}} {{json .Settings.tags}}`:     `["a","b"] "<\">" ["a","b"]`,
		`{{" A-b " | trim | lower | replace "-" "_" | upper}} {{base64 "a:b"}}`:  "A_B YTpi",
		`{{contains "b" "abc"}} {{hasPrefix "b" "abc"}} {{.Settings.sync}}`:      "true false false",
		`{{"" | default "x"}} {{"y" | default "x"}} {{"a\nb" | indent 2}}`:       "x y   a\n  b",
		`{{shell "a b; $c"}} {{.Draining}} {{names .Cluster | json}} {{.Group}}`: "'a b; $c' false [] web",
	} {
		if got, err := d.Text(text); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		`{{div 1 0}}`: "divides by zero", `{{endpoints "sql" .Peers}}`: `no port "sql"`, `{{.Settings.token}}`: `"token"`, `{{.Password}}`: "file",
	} {
		if got, err := d.Text(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want an error with %q", text, got, err, want)
		}
	}
}
