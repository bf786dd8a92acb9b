package model_test

import (
	"testing"

	"example.com/ebb/internal/core/model"
)

func TestFilesFollowPeersOnlyIfTheyReadThem(t *testing.T) {
	for text, want := range map[string]bool{
		"{{range .Peers}}{{.Name}}{{end}}":                   true,
		"{{if gt (len .Peers) 1}}many{{end}}":                true,
		"{{if .Zone}}{{else if .ID}}{{.Peers | len}}{{end}}": true,
		"{{range .Ports}}{{$.Peers}}{{end}}":                 true,
		"{{$d := .}}{{with .Host}}{{len $d.Peers}}{{end}}":   true,
		"{{(index .Peers 0).Name}}":                          true,
		"{{(.).Peers}}":                                      true,
		`{{define "t"}}{{.Peers}}{{end}}`:                    true,
		"# Peers are found by DNS\nname = {{.Name}}":         false,
		`{{/* .Peers */}}{{".Peers"}}{{$Peers := 1}}`:        false,
		"{{.Ports.Peers}} {{$.Links.Peers.Publish.url}}":     false,
		`{{if .Zone}}{{template "t"}}{{end}} MaxPeers = 3`:   false,
		"": false,
	} {
		spec := &model.GroupSpec{Units: []model.UnitSpec{{Files: map[string]string{"f": text}}}}
		scene := model.Scene{Roster: model.Roster{Group: &model.Group{Key: "s/g", Spec: spec}}}
		if got := scene.Digest() != ""; got != want {
			t.Errorf("%q follows peers: %t, want %t", text, got, want)
		}
	}
}
