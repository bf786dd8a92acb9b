package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

func TestHooksGetTheirVariablesAndInputInOrder(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("hook", `#!/bin/sh
case $1 in
leader) cat leader 2>/dev/null; exit 0 ;;
handoff) echo $EBB_SUCCESSOR >leader.part && mv leader.part leader ;;
drain) echo moving; left=$(cat left); echo $((left - 1)) >left; echo $left ;;
esac
echo "$1 $EBB_INSTANCE $EBB_REASON$EBB_BOOTSTRAP" >>log
cat >"$1-$EBB_INSTANCE.json"
env >"$1-$EBB_INSTANCE.env"
`)
	spec := "version: 1\nstack: s\ngroups:\n  db:\n    names: [a, b, c]\n    provider: process\n    ports: [my-port]\n    volumes: [data]\n" +
		"    units: {db: {command: [sleep, '1000']}}\n    cleanups: {dns: [./hook, dns]}\n    hooks:\n"
	for _, hook := range strings.Fields("beforeStart join afterStart leader beforeChange handoff drain beforeStop leave hasLeft") {
		spec += "      " + hook + ": [./hook, " + hook + "]\n"
	}
	u.Write("ebb.yaml", spec)
	u.Run("apply")
	u.Write("leader", "a\n")
	u.Write("left", "2")
	before := u.Group("db")
	u.Write("ebb.yaml", strings.Replace(spec, "[a, b, c]", "[b, c]", 1))
	u.Run("apply", "--yes")

	log := slices.DeleteFunc(strings.Split(strings.TrimSpace(u.Read("log")), "\n"), func(line string) bool {
		return strings.Contains(line, " b ") || strings.Contains(line, " c ")
	})
	wantList(t, "calls", log, "beforeStart a 1", "join a 1", "afterStart a 1", "beforeChange  ", "handoff a shrink",
		"drain a shrink", "drain a shrink", "drain a shrink", "beforeStop a shrink", "leave a shrink", "hasLeft a shrink", "dns a shrink")
	wantList(t, "the others' PIDs", pidsIn(u.Group("db")), pidsIn(before)[1:]...)

	a, env := before.Instances[0], u.Read("handoff-a.env")
	for _, want := range []string{
		"EBB_STACK=s", "EBB_GROUP=db", "EBB_ID=" + a.ID, "EBB_REVISION=" + a.Revision, "EBB_ADDRESS=127.0.0.1",
		"EBB_PORT_MY_PORT=" + strconv.Itoa(a.Ports["my-port"]), "EBB_VOLUME_DATA=" + a.Volumes["data"],
	} {
		if !strings.Contains(env, want+"\n") {
			t.Errorf("the hook's environment lacks %s", want)
		}
	}
	type named struct{ Name string }
	var input struct {
		Instance, Leader, Successor named
		Peers                       []named
		Reason                      string
	}
	if err := json.Unmarshal([]byte(u.Read("handoff-a.json")), &input); err != nil {
		t.Fatal(err)
	}
	wantList(t, "the input", append(input.Peers, input.Instance, input.Leader, input.Successor, named{input.Reason}),
		named{"b"}, named{"c"}, named{"a"}, named{"a"}, named{strings.TrimSpace(u.Read("leader"))}, named{"shrink"})
}

func TestADrainThatPrintsNoNumberHasFailed(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("deadline: 2s", "hooks: {drain: [echo, done]}"))
	u.Run("apply")
	u.Expect(4, `printed "done"`, "scale", "web", "2", "--yes")
	if len(u.Processes()) != 3 {
		t.Fatalf("processes: %v", u.Processes())
	}
}

func TestProbesGateServingAndDriveRepair(t *testing.T) {
	t.Parallel()
	var sick atomic.Value
	sick.Store("/web-2")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("poll: 100ms", "repair: {after: 500ms}", `health: {http: "`+server.URL+`/{{.Name}}"}`)+
		`  port: {size: 1, provider: none, poll: 100ms, repair: {after: never}, health: {tcp: "`+server.Listener.Addr().String()+`"}}`+"\n"+
		`  file: {size: 1, provider: none, poll: 100ms, repair: {after: never}, health: {command: [test, "!", -e, "{{.Name}}.sick"]}}`+"\n")
	u.Run("apply", "--detach")
	u.Await("why to name the probe's answer", func() bool { return strings.Contains(u.Run("why", "web-2"), "503") })
	sick.Store("")
	u.Run("wait", "site")

	sick.Store("/web-1")
	u.Await("the repair", func() bool { return slices.Equal(namesIn(u.Group("web")), []string{"web-2", "web-3", "web-4"}) })
	u.Run("pause", "web")
	server.Close()
	u.Write("file-1.sick", "")
	u.Await("both other probes to fail", func() bool { return u.Group("port").State == "degraded" && u.Group("file").State == "degraded" })
}

func TestUnitsLiveAndDieWithTheMainOne(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", `version: 1
stack: s
groups:
  g:
    size: 1
    provider: process
    units:
      main: {command: [sh, -c, "echo hello from $EBB_INSTANCE; sleep 1000 & wait"]}
      side: {command: [sleep, "1000"]}
`)
	u.Run("apply")
	u.Await("the main unit's output", func() bool { return u.Run("logs", "g-1") == "hello from g-1\n" })
	before := u.Group("g")
	signalUnit(t, before.Instances[0], syscall.SIGKILL)
	u.Await("both units to be new, and the old one's child gone", func() bool {
		now := pidsIn(u.Group("g"))
		return len(now) == 2 && !slices.Contains(now, 0) && now[0] != pidsIn(before)[0] && now[1] != pidsIn(before)[1] && len(u.Processes()) == 3
	})
	u.Run("destroy", "s", "--yes")
	wantList(t, "processes left", u.Processes())
}
