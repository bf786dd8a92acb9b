//go:build real

package docker

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestRealDocker(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		e := engine{testbed.Docker(t)}
		t.Run("Conformance", func(t *testing.T) { providertest.Run(t, e.config(t, "")) })
		t.Run("UnitsSeeTheirSettings", e.unitsSeeTheirSettings)
		t.Run("ACrashIsReportedAndRevived", e.crash)
		t.Run("ADeletedContainerIsMadeAgain", e.deletedContainer)
		t.Run("ARestartTakesTheNewRevision", e.newRevision)
		t.Run("FilesAreReloadedUntilItWorks", e.reload)
		t.Run("ANamedNetworkIsSharedAndDialled", e.namedNetwork)
		t.Run("PullsUseTheUsersLogin", e.pull)
		t.Run("AnotherDefaultDaemonIsNoProofOfLoss", e.otherDaemon)
	})
}

type engine struct{ *testbed.Engine }

func shellUnit(name, script string) model.Unit {
	return model.Unit{Name: name, Image: testbed.Busybox, Command: []string{"sh", "-c", script}, Revives: true}
}

func (e engine) config(t *testing.T, more string, units ...model.Unit) providertest.Config {
	if len(units) == 0 {
		units = []model.Unit{shellUnit("main", "exec sleep 1000"), shellUnit("side", "exec sleep 1000")}
	}
	root := e.Run(t, "info", "--format", "{{.DockerRootDir}}")
	return providertest.Config{
		Type: "docker", New: New, Settings: fmt.Sprintf(`{"host": %q%s}`, e.Host, more), Units: units, Parallel: true,
		Volumes: providertest.Folders(func(v *model.Volume) string { return filepath.Join(root, "volumes", dataVolume(v.ID), "_data") }),
	}
}

func (e engine) container(t *testing.T, s *model.Subject, unit string) string {
	return e.Run(t, "ps", "-aq", "--filter", "label=ebb.id="+s.ID, "--filter", "label=ebb.unit="+unit)
}

func inside(t *testing.T, r *providertest.Rig, s *model.Subject, script string) string {
	t.Helper()
	out, err := r.Provider.(model.Executor).Exec(t.Context(), s, model.Exec{Args: []string{"sh", "-c", script}})
	if err != nil || out.Code != 0 {
		t.Fatalf("%s: %v, %+v", script, err, out)
	}
	return strings.TrimSpace(string(out.Stdout))
}

func awaitLog(t *testing.T, r *providertest.Rig, s *model.Subject, opts model.LogOptions, want string) {
	t.Helper()
	r.Until(func() error {
		var log bytes.Buffer
		if err := r.Provider.(model.LogReader).Logs(t.Context(), s, opts, &log); err != nil || log.String() != want {
			return fmt.Errorf("the log is %q, want %q: %w", log.String(), want, err)
		}
		return nil
	})
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

func (e engine) unitsSeeTheirSettings(t *testing.T) {
	main := shellUnit("main", `echo first; touch /ebb/volumes/data/x && echo $(id -u) $TOKEN $(cat $EBB_FILES/etc/a.conf); exec sleep 1000`)
	main.User, main.Secrets, main.Files = "1000:1000", []string{"TOKEN=hunter2"}, map[string]string{"etc/a.conf": "hello"}
	r := providertest.NewRig(t, e.config(t, "", main))
	s := r.Record()
	s.Properties = []byte(`{"ShmSize": 1048576}`)
	r.Up(s)
	awaitLog(t, r, s, model.LogOptions{Tail: 1}, "1000 hunter2 hello\n")
	if got := e.Run(t, "inspect", "--format", "{{.HostConfig.ShmSize}} {{.Config.Labels}} {{.Args}}", e.container(t, s, "main")); !strings.HasPrefix(got, "1048576 ") || strings.Contains(got, "hunter2") {
		t.Errorf("the container lacks its properties or shows the secret: %s", got)
	}
	if got := e.Run(t, "inspect", "--format", "{{.HostConfig.LogConfig}}", e.container(t, s, "main")); got != "{json-file map[max-file:2 max-size:8m]}" {
		t.Errorf("its log is %s", got)
	}
	flood := model.Exec{Args: []string{"sh", "-c", "head -c 3000000 /dev/zero; echo end"}, Tail: true}
	if out, err := r.Provider.(model.Executor).Exec(t.Context(), s, flood); err != nil || len(out.Stdout) > 256<<10 || !bytes.HasSuffix(out.Stdout, []byte("end\n")) {
		t.Errorf("%d bytes of a long output were kept: %v", len(out.Stdout), err)
	}

	executor := r.Provider.(model.Executor)
	out, err := executor.Exec(t.Context(), s, model.Exec{Args: []string{"sh", "-c", "cat; echo $A >&2; exit 3"}, Env: []string{"A=b"}, Stdin: []byte("in")})
	if err != nil || out.Code != 3 || string(out.Stdout) != "in" || string(out.Stderr) != "b\n" {
		t.Errorf("got %+v, %v", out, err)
	}
	_, err = executor.Exec(t.Context(), s, model.Exec{Args: []string{"no-such-program"}})
	wantError(t, err, "not found")
}

func (e engine) crash(t *testing.T) {
	r := providertest.NewRig(t, e.config(t, "", shellUnit("main", "echo up; exec sleep 1000"), shellUnit("side", "exec sleep 1000")))
	s := r.Record()
	before := r.Up(s)
	s.Revive = true

	e.Run(t, "kill", e.container(t, s, "side"))
	r.Until(func() error {
		if len(r.Notified) == 0 {
			return errors.New("no event came")
		}
		return nil
	})
	r.Must(r.Provider.Start, s)
	mended := r.Find(s)
	if mended.Units[0].PID != before.Units[0].PID || mended.Units[1].State != model.Running {
		t.Fatalf("only the side unit should have restarted: %+v, then %+v", before, mended)
	}

	e.Run(t, "kill", e.container(t, s, "main"))
	if l := r.Await(s, model.Off); l.Detail != "exited with 137" {
		t.Errorf("the crash is listed as %q", l.Detail)
	}
	r.Must(r.Provider.Start, s)
	if r.Await(s, model.Running).Units[1].PID == mended.Units[1].PID {
		t.Error("the side unit outlived the main one")
	}
	awaitLog(t, r, s, model.LogOptions{}, "up\nup\n")
}

func (e engine) deletedContainer(t *testing.T) {
	r := providertest.NewRig(t, e.config(t, "", shellUnit("main", "exec sleep 1000")))
	s := r.Record()
	r.Up(s)
	inside(t, r, s, "echo kept > /ebb/volumes/data/x")
	e.Run(t, "rm", "-f", e.container(t, s, "main"))
	r.Await(s, model.Vanished)
	r.Must(r.Provider.Start, s)
	if got := inside(t, r, s, "cat /ebb/volumes/data/x"); got != "kept" {
		t.Errorf("the volume holds %q", got)
	}
	wantError(t, r.DeleteVolume(r.Volume(s, "data")), "in use")

	e.Run(t, "rm", "-f", e.container(t, s, "main"))
	e.Run(t, "volume", "rm", dataVolume(s.Volumes["data"].ID))
	r.Await(s, model.Off)
	wantError(t, r.Call(r.Provider.Start, s), "no empty one in its place")
	wantError(t, r.Call(r.Create, s), "no empty one in its place")
}

func (e engine) newRevision(t *testing.T) {
	r := providertest.NewRig(t, e.config(t, ""))
	s := r.Record()
	r.Up(s)
	r.Must(r.Provider.Stop, s)
	s.Revision, s.Units = "ffffffff", []model.Unit{shellUnit("main", "echo $TOKEN; exec sleep 1000")}
	for _, token := range []string{"old", "new"} {
		s.Units[0].Secrets = []string{"TOKEN=" + token}
		r.Must(r.Provider.Start, s)
		awaitLog(t, r, s, model.LogOptions{}, token+"\n")
		r.Must(r.Provider.Stop, s)
	}
	if l := r.Find(s); l.Revision != "ffffffff" || e.container(t, s, "side") != "" {
		t.Errorf("something of the old revision is left: %+v", l)
	}
}

func (e engine) reload(t *testing.T) {
	main := shellUnit("main", "exec sleep 1000")
	main.Files = map[string]string{"peers": "a"}
	main.Reload = []string{"sh", "-c", "test ! -e /tmp/broken && cat $EBB_FILES/peers >> /tmp/loaded"}
	r := providertest.NewRig(t, e.config(t, "", main))
	s := r.Record()
	r.Up(s)
	refresh := r.Provider.(model.Refresher).Refresh
	r.Must(refresh, s)
	s.Units[0].Files = map[string]string{"peers": "b"}
	inside(t, r, s, "touch /tmp/broken")
	wantError(t, r.Call(refresh, s), "exited with 1")
	inside(t, r, s, "rm /tmp/broken")
	r.Must(refresh, s)
	r.Must(refresh, s)
	if got := inside(t, r, s, "cat /tmp/loaded"); got != "b" {
		t.Errorf("the reloads read %q, want one that read b", got)
	}
}

func (e engine) namedNetwork(t *testing.T) {
	units := []model.Unit{shellUnit("main", "exec sleep 1000"), shellUnit("side", "exec nc -ll -p 7000 -e echo hello")}
	r := providertest.NewRig(t, e.config(t, `, "network": "inner"`, units...))
	wantError(t, r.Call(r.Create, r.Record()), "docker network create inner")
	e.Run(t, "network", "create", "--subnet", "10.99.0.0/24", "inner")

	for _, bind := range []string{"", "127.0.0.1"} {
		r := providertest.NewRig(t, e.config(t, fmt.Sprintf(`, "network": "inner", "bind": %q`, bind), units...))
		s := r.Record()
		s.Ports = map[string]int{"hello": 7000}
		r.Up(s)
		r.Until(func() error {
			conn, err := r.Provider.(model.Dialer).Dial(context.Background(), s, 7000)
			if err != nil {
				return err
			}
			defer conn.Close()
			if said, err := io.ReadAll(conn); string(said) != "hello\n" {
				return fmt.Errorf("the side unit said %q: %w", said, err)
			}
			return nil
		})
		aliases := e.Run(t, "inspect", "--format", `{{join .NetworkSettings.Networks.inner.Aliases " "}}`, e.container(t, s, "main"))
		if !slices.Contains(strings.Fields(aliases), s.Address) {
			t.Errorf("the address %s is not among the aliases %s", s.Address, aliases)
		}
	}
}

func (e engine) otherDaemon(t *testing.T) {
	config := e.config(t, "")
	config.Settings = ""
	t.Setenv("DOCKER_HOST", e.Host)
	r := providertest.NewRig(t, config)
	s := r.Record()
	r.Up(s)

	t.Setenv("DOCKER_HOST", testbed.Docker(t).Host)
	r.Reopen()
	_, err := r.Provider.List(t.Context(), &model.Scope{Group: s.Group, Spec: r.Spec, Members: []*model.Subject{s}})
	wantError(t, err, "DOCKER_HOST="+e.Host)
	wantError(t, r.Call(r.Provider.Destroy, s), "DOCKER_HOST="+e.Host)
	wantError(t, r.Provider.DeleteVolume(t.Context(), &model.Volume{ID: s.ID, Handle: s.Handle}), "DOCKER_HOST="+e.Host)
	t.Setenv("DOCKER_HOST", e.Host)
	r.Reopen()
}

// pull puts a password in front of a real registry.
func (e engine) pull(t *testing.T) {
	dir := t.TempDir()
	testbed.Daemon(t, testbed.Tool(t, "docker-registry"), "serve", testbed.Write(t, dir+"/config.yml",
		"version: 0.1\nstorage: {filesystem: {rootdirectory: "+dir+"}}\nhttp: {addr: '127.0.0.1:5000'}\n"))
	e.Run(t, "tag", testbed.Busybox, "127.0.0.1:5000/private:1")
	testbed.Until(t, func() error { return e.Command("push", "127.0.0.1:5000/private:1").Run() })
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:5000"})
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); user != "ada" || password != "right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "wrong password"}]}`, http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, req)
	}))
	defer gate.Close()
	server := gate.Listener.Addr().String()
	login := func(pair string) {
		testbed.Write(t, os.Getenv("DOCKER_CONFIG")+"/config.json",
			fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, server, base64.StdEncoding.EncodeToString([]byte(pair))))
	}

	main := shellUnit("main", "exec sleep 1000")
	main.Image = server + "/private:1"
	r := providertest.NewRig(t, e.config(t, "", main))
	s := r.Record()
	login("ada:wrong")
	wantError(t, r.Call(r.Create, s), "wrong password")
	login("ada:right")
	r.Up(s)
}

func TestRealDockerOnHosts(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		e := engine{testbed.Docker(t)}
		// The host has a /run of its own, so the daemon's socket is lent to it through a shared folder.
		dir := t.TempDir()
		socket := testbed.Write(t, dir+"/docker.sock", "")
		testbed.Run(t, "mount", "--bind", strings.TrimPrefix(e.Host, "unix://"), socket)
		testbed.Run(t, "mount", "-t", "tmpfs", "tmpfs", "/usr/local/bin")
		testbed.Run(t, "ln", "-s", testbed.Tool(t, "docker"), "/usr/local/bin/docker")
		t.Cleanup(func() { testbed.Run(t, "umount", "--lazy", socket) })

		host, config := testbed.NewSSHNetwork(t).Host(t), e.config(t, "", shellUnit("main", "exec sleep 1000"))
		config.Settings, config.Hosts = fmt.Sprintf(`{"host": "unix://%s"}`, socket), []*model.Host{host.As("root", false)}
		providertest.Run(t, config)
	})
}
