package exec

import (
	"bytes"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

const goodLine = `{"id": "a", "state": "running", "address": "10.0.0.1", "size": 2}` + "\r\n\n"

func TestOneBadLineFailsTheListing(t *testing.T) {
	if listed, err := parseListing([]byte(goodLine)); err != nil || len(listed) != 1 || listed[0].Address != "10.0.0.1" {
		t.Fatalf("got %+v, %v", listed, err)
	}
	for _, bad := range []string{
		`Warning: token expires soon`, `{"id": "b", "sta`, `null`, `[]`, `{"state": "running"}`, `{"id": "b"}`,
		`{"id": "b", "state": "vanished"}`, `{"id": "a", "state": "stopped"}`, `{"id": "b", "state": "running"} x`,
		`{"id": "b", "state": "running", "address": "-oProxyCommand=x"}`,
	} {
		if listed, err := parseListing([]byte(goodLine + bad)); err == nil || listed != nil || !strings.Contains(err.Error(), "line 3") {
			t.Errorf("%s: got %+v, %v", bad, listed, err)
		}
	}
}

func TestWhatCreatePrints(t *testing.T) {
	for text, want := range map[string]model.Machine{
		"":              {},
		"made it\n":     {},
		`{"zone": "a"}`: {Zone: "a"},
		"{\"id\": 1}\nwait\n{\n  \"address\": \"h\",\n  \"sshAddress\": \"h:2\"\n}\ndone\n": {Address: "h", SSHAddress: "h:2"},
	} {
		if got, err := parseCreated([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, bad := range []string{`{"address": `, `{"address": 7}`, `{"sshAddress": "a b"}`} {
		if got, err := parseCreated([]byte(bad)); err == nil {
			t.Errorf("%s: got %+v", bad, got)
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add([]byte(goodLine + `{"id": "b", "state": "stopped"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		listed, err := parseListing(text)
		lines := 0
		for line := range bytes.Lines(text) {
			if len(bytes.TrimSpace(line)) > 0 {
				lines++
			}
		}
		if err == nil && len(listed) != lines {
			t.Fatalf("%d lines gave %d instances", lines, len(listed))
		}
	})
}

func FuzzCreated(f *testing.F) {
	f.Add([]byte("chatter\n" + `{"address": "10.0.0.1", "sshAddress": "h:22"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, _ := parseCreated(text)
		if strings.HasPrefix(m.Address, "-") || strings.ContainsAny(m.Address+m.SSHAddress, " \n\x00") {
			t.Fatalf("accepted %+v", m)
		}
	})
}
