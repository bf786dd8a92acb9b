package docker

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestDescribe(t *testing.T) {
	const unit = `"units": [{"name": "web", "image": "web:1"}]`
	for _, c := range []struct{ settings, group, refused string }{
		{`{}`, `{` + unit + `, "properties": {"Memory": 1000000}}`, ""},
		{`{}`, `{"units": [{"name": "etcd", "builtin": true}]}`, ""},
		{`{"network": "inner", "bind": "0.0.0.0"}`, `{"units": [{"name": "web", "image": "web:{{.Group}}"}]}`, ""},
		{`{}`, `{}`, "units"},
		{`{}`, `{"units": [{"name": "web"}]}`, "units.web.image"},
		{`{}`, `{"units": [{"name": "web", "image": "Web App"}]}`, "units.web.image"},
		{`{}`, `{"units": [{"name": "web", "unitFile": "a.service"}]}`, "units.web.unitFile"},
		{`{"host": "ssh://box"}`, `{` + unit + `}`, "provider.host"},
		{`{"host": "docker.sock"}`, `{` + unit + `}`, "provider.host"},
		{`{"network": "bridge"}`, `{` + unit + `}`, "provider.network"},
		{`{"bind": "127.0.0.1"}`, `{` + unit + `}`, "provider.bind"},
		{`{"address": "10.0.0.1"}`, `{` + unit + `, "hosts": "vms"}`, "provider.address"},
		{`{}`, `{` + unit + `, "volumes": {"a": {"size": "1Gi"}}}`, "volumes.a.size"},
		{`{}`, `{` + unit + `, "volumes": {"a": {"path": "data"}}}`, "volumes.a.path"},
		{`{}`, `{` + unit + `, "volumes": {"a": {"path": "/x"}, "b": {"path": "/x/"}}}`, "volumes.b.path"},
		{`{}`, `{` + unit + `, "properties": {"Memroy": 1}}`, "provider.properties"},
		{`{}`, `{` + unit + `, "properties": {"RestartPolicy": {"Name": "always"}}}`, "provider.properties"},
	} {
		providertest.WantRefused(t, New(), c.settings, c.group, c.refused)
	}
}

func TestCredentials(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	helper := testbed.Write(t, dir+"/docker-credential-test", `#!/bin/sh
case $(cat) in
token.test) echo '{"Username": "<token>", "Secret": "abc"}' ;;
locked.test) echo 'the keychain is locked'; exit 1 ;;
*) echo 'credentials not found in native keychain'; exit 1 ;;
esac`)
	if err := os.Chmod(helper, 0o700); err != nil {
		t.Fatal(err)
	}
	testbed.Write(t, dir+"/config.json", "\uFEFF"+`{
		"auths": {"https://index.docker.io/v1/": {"auth": "YWRhOmE6Yg=="}, "https://index.docker.io/v1/access-token": {"auth": "YTpi"},
			"http://old.test:5000/v1/": {"auth": "YTpi"}, "broken.test": {"auth": "!"}},
		"credHelpers": {"token.test": "test", "locked.test": "test", "empty.test": "test"}}`)
	p := &provider{env: adapter.Env{Runner: command.NewRunner(dir)}}
	for image, want := range map[string]string{
		"web:1":             `{"username":"ada","password":"a:b","serveraddress":"https://index.docker.io/v1/"}`,
		"token.test/web":    `{"serveraddress":"token.test","identitytoken":"abc"}`,
		"old.test:5000/web": `{"username":"a","password":"b","serveraddress":"old.test:5000"}`,
		"empty.test/web":    "",
		"other.test/web":    "",
		"locked.test/web":   "docker-credential-test exited with 1: the keychain is locked",
		"broken.test/web":   "the stored login for broken.test is damaged: run docker login again",
	} {
		encoded, err := p.credentialsFor(t.Context(), image)
		got, _ := base64.URLEncoding.DecodeString(encoded)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

func TestTheCurrentContextNamesTheDaemon(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONTEXT", "")
	testbed.Write(t, dir+"/config.json", `{"currentContext": "rootless"}`)
	testbed.Write(t, fmt.Sprintf("%s/contexts/meta/%x/meta.json", dir, sha256.Sum256([]byte("rootless"))),
		`{"Name": "rootless", "Endpoints": {"docker": {"Host": "unix:///somewhere/docker.sock"}}}`)
	if host, err := contextHost(dir); host != "unix:///somewhere/docker.sock" {
		t.Errorf("got %q, %v", host, err)
	}
}

func TestASilentDaemonIsNoEmptyListing(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "none.sock")
	p, _ := (&settings{Host: "unix://" + socket, Network: hostNetwork}).Open(adapter.Env{})
	_, err := p.List(t.Context(), &model.Scope{Group: "a/b", Spec: &model.GroupSpec{}})
	if err == nil || !strings.Contains(err.Error(), socket) {
		t.Errorf("got %v, want an error that names the socket", err)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(`{"auths": {"https://a.test/v1/": {"auth": "YTpi"}}, "credsStore": "x"}`, "a.test")
	f.Fuzz(func(t *testing.T, text, server string) {
		config, err := parseConfig([]byte(text))
		if err != nil {
			return
		}
		if login, _ := storedLogin(config, server); login.Auth != "" {
			t.Errorf("the login was not decoded: %+v", login)
		}
	})
}

func FuzzProgress(f *testing.F) {
	f.Add(`{"status": "Pulling", "progressDetail": {}}`)
	f.Fuzz(func(t *testing.T, before string) {
		if awaitProgress(strings.NewReader(before+"\n"+`{"errorDetail": {"message": "denied"}}`)) == nil {
			t.Error("a failed pull passed as a good one")
		}
	})
}
