package render

import (
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

func stack() map[string]*model.GroupSpec {
	return map[string]*model.GroupSpec{
		"web": {Needs: []string{"db"}, Ports: map[string]int{"http": 80}, Volumes: map[string]model.VolumeSpec{"data": {}}},
		"db":  {Ports: map[string]int{"sql": 5432}, Publish: map[string]string{"url": "sql://{{.Name}}:{{.Ports.sql}}"}},
	}
}

func TestCheckFindsMissingKeysInEveryBranch(t *testing.T) {
	for text, want := range map[string]string{
		"{{.Ports.http}} {{.Volumes.data}} {{.Host.Address}} {{.Files}}":     "",
		"{{range .Links.db.Instances}}{{.Ports.sql}}{{.Publish.url}}{{end}}": "",
		"{{if gt (len .Peers) 9}}{{(index .Peers 9).Name}}{{end}}":           "",
		"{{range $i, $p := .Peers}}{{if $i}},{{end}}{{$p.Name}}{{end}}":      "",
		"{{.Ports.htp}}":                                   `no entry for key "htp"`,
		"{{.Street}}":                                      "can't evaluate field Street",
		"{{if false}}{{.Links.kv}}{{end}}":                 `no entry for key "kv"`,
		"{{if .Name}}{{else}}{{.Volumes.logs}}{{end}}":     `no entry for key "logs"`,
		"{{range .Peers}}{{else}}{{.Nope}}{{end}}":         "can't evaluate field Nope",
		"{{range .Links.db.Instances}}{{.Ports.x}}{{end}}": `no entry for key "x"`,
		"{{.Name":                      "unclosed action",
		"{{range 99999999999}}{{end}}": "no number",
	} {
		err := Check(text, stack()["web"], stack(), false)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestLinksAndPeersLeaveOutLeavers(t *testing.T) {
	web, db := sampleRoster("web", stack()["web"]), sampleRoster("db", stack()["db"])
	web.Instances[1].Phase, db.Instances[0].Phase, db.Instances[3].Phase = model.Draining, model.Draining, model.Joining
	d := For(&model.Scene{Roster: web, Related: []model.Roster{db}}, web.Instances[0])
	got, err := d.Text("{{range .Peers}}{{.Name}} {{end}}{{range .Links.db.Instances}}{{.Name}} {{end}}{{.Links.db.Publish.url}}")
	if want := "web-3 web-4 db-2 db-3 sql://db-2:5432"; err != nil || got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestJSONKeepsTextAsText(t *testing.T) {
	web := sampleRoster("web", stack()["web"])
	web.Instances[0].Zone = `a","admin":"b`
	got, err := For(&model.Scene{Roster: web}, web.Instances[0]).JSON([]byte(`{"zone":"{{.Zone}}","n":12345678901234567890}`))
	if want := `{"zone":"a\",\"admin\":\"b","n":12345678901234567890}`; err != nil || string(got) != want {
		t.Fatalf("got %s, %v; want %s", got, err, want)
	}
}
