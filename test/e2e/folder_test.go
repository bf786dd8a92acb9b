package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

// kvHook is the program of a flavor whose state is files in the user's folder. An instance is up if
// its process runs and down-NAME is not there. A file wait-STEP makes a step say not yet, and each
// step that succeeds is logged with whether its instance was up.
const kvHook = `#!/bin/sh
cd "$EBB_SETTING_DIR" || exit
is_up() { [ ! -e "down-$1" ] && read -r pid <"pid-$1" && kill -0 "$pid"; } 2>/dev/null
if [ "$1" = observe ]; then
	while read -r name _; do
		up=false healthy=false
		is_up "$name" && up=true && [ -e "member-$name" ] && healthy=true
		members="$members${members:+,}\"$name\": {\"up\": $up, \"healthy\": $healthy}"
	done <<END
$EBB_MEMBERS
END
	echo "{\"available\": true, \"settled\": true, \"members\": {$members}}"
	exit
fi
[ ! -e "wait-$1" ] || { : >"waiting-$1-$EBB_INSTANCE"; echo "told to wait" >&2; exit 75; }
case $1 in
join) cat >"join-$EBB_INSTANCE.json"; echo "$EBB_CLUSTER_ID $EBB_SECRET_KEY" >"member-$EBB_INSTANCE" ;;
canLeave) echo "first edition" ;;
drain) echo 0 ;;
leave) rm -f "member-$EBB_INSTANCE" ;;
snapshot) cat "$EBB_VOLUME_DATA/keys" ;;
verifySnapshot) wc -l ;;
restore) cat >"$EBB_VOLUME_DATA/keys" ;;
esac
is_up "$EBB_INSTANCE" && state=up || state=down
echo "$1 $EBB_INSTANCE $state" >>log
`

const kvManifest = `name: kv
hook: hook
steps: [observe, join, canLeave, drain, undrain, leave, hasLeft, snapshot, verifySnapshot, restore]
settings: {dir: {}}
secrets: {key: generate}
ports: [client]
volumes: [data]
client: {port: client, scheme: "kv://", user: admin, env: {KV_URL: "{{.User}}@{{.Endpoints}}"}}
units:
  kv:
    command: [sh, -c, 'cd "$0"; echo "$2" >"started-$1"; echo $$ >"pid-$1"; exec sleep 1000', "{{.Settings.dir}}", "{{.Name}}",
      '{{.Bootstrap}} {{names .Members | join ","}} {{names .Cluster | join ","}}']
`

// onKV returns a user with the flavor kv, to which more is added, and a spec with a group db of it.
func onKV(t *testing.T, size int, more string) *ebbtest.User {
	u := ebbtest.New(t)
	u.Write("kv/hook", kvHook)
	u.Write("kv/flavor.yaml", kvManifest+more+"\n")
	u.Write("ebb.yaml", "version: 1\nstack: s\ngroups:\n"+kvGroup(u, "db", size, "", ""))
	return u
}

func kvGroup(u *ebbtest.User, name string, size int, settings, keys string) string {
	return "  " + name + ": {size: " + strconv.Itoa(size) + ", provider: process, update: {readyFor: 0s}, removal: {settleFor: 0s, keepData: 0s}, " +
		"flavor: {from: kv, dir: " + strconv.Quote(u.Dir) + settings + "}" + keys + "}\n"
}

func loggedOf(u *ebbtest.User, part string) []string {
	return slices.Compact(slices.DeleteFunc(strings.Split(u.Read("log"), "\n"), func(line string) bool { return !strings.Contains(line, part) }))
}

func TestAFolderTakesEffectByApplyAndOutlivesItsFiles(t *testing.T) {
	t.Parallel()
	u := onKV(t, 1, "")
	u.Run("apply")
	before := pidsIn(u.Group("db"))
	u.Write("kv/hook", strings.Replace(kvHook, "first edition", "second edition", 1))
	u.Expect(0, "first edition", "hook", "run", "db-1", "canLeave")
	if plan := u.Try("plan").Text(); !strings.Contains(plan, "the flavor's file hook") {
		t.Fatalf("the plan does not show the edit:\n%s", plan)
	}
	u.Run("apply", "--yes")
	u.Expect(0, "second edition", "hook", "run", "db-1", "canLeave")
	wantList(t, "PIDs after an edit of the program", pidsIn(u.Group("db")), before...)

	u.KillController()
	for _, dir := range []string{filepath.Join(u.Dir, "kv"), filepath.Join(u.Home, "flavors")} {
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
	}
	u.Run("scale", "db", "2", "--yes")
	u.Expect(0, "second edition", "hook", "run", "db-2", "canLeave")
	key := strings.Fields(u.Read("member-db-2"))[1]
	if shown := u.Run("hook", "run", "db-2", "canLeave"); strings.Contains(shown, key) || !strings.Contains(shown, "EBB_SECRET_KEY=") {
		t.Errorf("a run by hand must show the secret's variable, and not its value:\n%s", shown)
	}
}

func TestFoundersKnowEachOtherAndJoinInTurnOnceTheyAreUp(t *testing.T) {
	t.Parallel()
	u := onKV(t, 3, "cluster: {founding: together, joinWhen: up, joinAtOnce: 1}")
	u.Write("down-db-2", "")
	u.Write("down-db-3", "")
	u.Run("apply", "--detach")
	awaitFile(u, "member-db-1")
	u.Write("wait-join", "")
	removeFile(u, "down-db-3")
	awaitFile(u, "waiting-join-db-3")
	removeFile(u, "down-db-2")
	for range 2 { // the second call begins after db-2 has come up
		removeFile(u, "waiting-join-db-3")
		awaitFile(u, "waiting-join-db-3")
	}
	if slices.Contains(entries(u, "."), "waiting-join-db-2") {
		t.Fatal("db-2 joins while it is down, or while db-3 does")
	}
	removeFile(u, "wait-join")
	u.Run("wait", "db")
	wantList(t, "joins", loggedOf(u, "join"), "join db-1 up", "join db-3 up", "join db-2 up")
	for _, name := range []string{"db-1", "db-2", "db-3"} {
		wantList(t, "what "+name+" started with", strings.Fields(u.Read("started-"+name)), "true", "db-1,db-2,db-3")
	}
}

func TestAMemberThatLeavesByStoppingIsDrainedFirstAndKeptUntilItHasLeft(t *testing.T) {
	t.Parallel()
	u := onKV(t, 2, "cluster: {leaveBy: stopping}")
	u.Run("apply")
	data := u.Group("db").Instances[1].Volumes["data"]
	u.Write("wait-drain", "")
	u.Write("wait-hasLeft", "")
	u.Run("scale", "db", "1", "--yes", "--detach")
	awaitFile(u, "waiting-drain-db-2")
	removeFile(u, "wait-drain")
	for range 2 {
		awaitFile(u, "waiting-hasLeft-db-2")
		removeFile(u, "waiting-hasLeft-db-2")
	}
	u.Expect(0, "told to wait", "why")
	if _, err := os.Stat(data); err != nil || u.Group("db").Instances[1].Phase != model.Stopping {
		t.Fatalf("db-2 has gone on without a confirmation: %v", err)
	}
	removeFile(u, "wait-hasLeft")
	u.Run("wait", "db")
	wantList(t, "steps", loggedOf(u, "db-2")[1:], "canLeave db-2 up", "drain db-2 up", "leave db-2 down", "hasLeft db-2 down")
	wantList(t, "instances", namesIn(u.Group("db")), "db-1")
}

func TestGroupsWithRolesShareOneCluster(t *testing.T) {
	t.Parallel()
	u := onKV(t, 1, "roles: {manager: {oddSize: true}, data: {}}")
	u.Write("ebb.yaml", u.Read("ebb.yaml")+kvGroup(u, "data", 2, ", role: data", ", cluster: db"))
	u.Run("apply")
	wantList(t, "what data-2 started with", strings.Fields(u.Read("started-data-2")), "false", "data-1,data-2", "db-1")
	id, key := u.Group("db").Instances[0].ID, strings.TrimSpace(u.Read("member-db-1"))
	wantList(t, "the cluster's ID and secret", strings.Fields(u.Read("member-data-1")), id, key)
	for _, want := range []string{`"role":"data"`, `"cluster":[{"name":"db-1"`, `"health":"healthy"`} {
		if input := u.Read("join-data-1.json"); !strings.Contains(input, want) {
			t.Errorf("the input of a join lacks %s: %s", want, input)
		}
	}
	if r := u.Try("scale", "db", "2", "--yes"); r.Code == 0 || !strings.Contains(r.Text(), "odd") {
		t.Errorf("two managers: %+v", r)
	}
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), "role: data", "role: manager", 1))
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), "size: 2", "size: 3", 1))
	u.Expect(3, "a group keeps its role", "apply", "--yes")
}

func TestSnapshotsAndConnectOfAFolder(t *testing.T) {
	t.Parallel()
	u := onKV(t, 1, "")
	u.Write("ebb.yaml", "version: 1\nstack: s\ngroups:\n"+kvGroup(u, "db", 1, ", auth: auto", ", snapshots: {to: saved}"))
	u.Run("apply")
	in := u.Group("db").Instances[0]
	env := ebbtest.JSON[model.Connection](u, "connect", "db").Env
	if want := "admin@kv://127.0.0.1:" + strconv.Itoa(in.Ports["client"]); env["KV_URL"] != want || env["EBB_PASSWORD"] == "" {
		t.Errorf("connect gives %v, want %s and a password", env, want)
	}

	const keys = "a\nebb:state b=c\n\x00\xff\n"
	if err := os.WriteFile(filepath.Join(in.Volumes["data"], "keys"), []byte(keys), 0o600); err != nil {
		t.Fatal(err)
	}
	u.Run("snapshot", "take", "db")
	u.Expect(0, `"keys": 3`, "snapshot", "list", "db", "-o", "json")
	if err := os.WriteFile(filepath.Join(in.Volumes["data"], "keys"), []byte("later\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	u.Run("snapshot", "restore", "db", "--yes")
	if got, err := os.ReadFile(filepath.Join(u.Group("db").Instances[0].Volumes["data"], "keys")); string(got) != keys {
		t.Fatalf("restored %q, %v", got, err)
	}
}

func TestFlavorNewWritesAValidFlavorAndOverwritesNothing(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Run("flavor", "new", "flavors/mine")
	u.Expect(0, "Keys as files", "flavor", "list")
	u.Write("flavors/mine/hook", "edited")
	if r := u.Try("flavor", "new", "flavors/mine"); r.Code == 0 || u.Read("flavors/mine/hook") != "edited" {
		t.Fatalf("a second flavor new: %+v", r)
	}
	u.Expect(2, "is not executable", "flavor", "test", "flavors/mine")
}
