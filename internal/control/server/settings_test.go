package server

import (
	"reflect"
	"strings"
	"testing"

	"example.com/ebb/internal/control/home"
)

func TestOptionsThatCannotWorkAreRefused(t *testing.T) {
	const listen, peer = "127.0.0.1:7070", "127.0.0.1:7071"
	etcd := []string{"http://127.0.0.1:2379"}
	for _, c := range []struct {
		settings Settings
		join     []string
		refusal  string
	}{
		{},
		{settings: Settings{Listen: ":7070", Webhook: "https://example.com/hook"}},
		{settings: Settings{Listen: listen, Peer: peer}, join: []string{listen}},
		{settings: Settings{Listen: "[::]:7070", Peer: ":7071", Advertise: "a.example.com"}},
		{settings: Settings{Listen: listen, Etcd: etcd, EtcdCert: "a", EtcdKey: "b"}},
		{settings: Settings{Listen: listen, Peer: peer, Etcd: etcd}, refusal: "neither --peer nor --join"},
		{settings: Settings{Peer: peer}, refusal: "--peer needs --listen"},
		{settings: Settings{Listen: listen}, join: []string{listen}, refusal: "--join needs"},
		{settings: Settings{Etcd: etcd, EtcdKey: "b"}, refusal: "go together"},
		{settings: Settings{Listen: "7070"}, refusal: "is not an address"},
		{settings: Settings{Listen: "localhost:7070"}, refusal: "is not an address"},
		{settings: Settings{Listen: "0.0.0.0:7070", Peer: peer}, refusal: "--advertise"},
		{settings: Settings{Listen: ":7070", Etcd: etcd}, refusal: "--advertise"},
		{settings: Settings{Webhook: "example.com/hook"}, refusal: "http or https"},
	} {
		err := (&Options{Home: home.Dir(t.TempDir()), Settings: c.settings, Join: c.join}).Check()
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v, want %q", c.settings, err, c.refusal)
		}
	}
}

func TestSettingsAreKeptWithoutTheWebhook(t *testing.T) {
	dir := home.Dir(t.TempDir())
	if saved, err := SavedSettings(dir); err != nil || !reflect.DeepEqual(saved, Settings{}) {
		t.Errorf("an empty home has %+v: %v", saved, err)
	}
	want := Settings{Listen: ":7070", Advertise: "::1", Etcd: []string{"a", "b"}, Self: []string{"i"}}
	s := &server{Options: Options{Home: dir, Settings: want}}
	s.Webhook = "https://example.com/secret"
	if err := s.remember(); err != nil {
		t.Fatal(err)
	}
	if saved, err := SavedSettings(dir); err != nil || !reflect.DeepEqual(saved, want) || saved.advertised(saved.Listen) != "[::1]:7070" {
		t.Errorf("it kept %+v: %v", saved, err)
	}
	if err := dir.Write(settingsFile, []byte("{")); err != nil {
		t.Fatal(err)
	}
	if _, err := SavedSettings(dir); err == nil || !strings.Contains(err.Error(), settingsFile) {
		t.Errorf("a broken file gave %v", err)
	}
}
