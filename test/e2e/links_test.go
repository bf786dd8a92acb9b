package e2e

import (
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

// noting is a unit that notes in the file story when it starts and stops.
const noting = `#!/bin/sh
trap 'echo "stop $EBB_INSTANCE" >>story; rm "up-$EBB_INSTANCE"; exit' TERM
echo "start $EBB_INSTANCE" >>story
touch "up-$EBB_INSTANCE"
sleep 1000 &
wait
`

const linked = `version: 1
stack: shop
groups:
  db:
    size: 2
    provider: process
    ports: [sql]
    publish: {database: orders, url: "sql://{{.Name}}"}
    units: {main: {command: [./noting]}}
    health: {command: [test, -e, "up-{{.Name}}"]}
  web:
    size: 1
    provider: process
    needs: [db]
    units:
      main:
        command: [./noting]
        files: {peers: "{{.Links.db.Publish.database}}{{range .Links.db.Instances}} {{.Publish.url}}{{end}}"}
        reload: [sh, -c, '[ ! -e fail-reload ] && echo "reload $(cat "$EBB_FILES/peers")" >>story']
    health: {command: [test, -e, "up-{{.Name}}", -a, -s, "{{.Files}}/peers"]}
    hooks:
      linkJoined: [sh, -c, 'echo "joined $EBB_PEER_GROUP $EBB_PEER" >>story']
      linkDeparted: [sh, -c, 'echo "departed $EBB_PEER_GROUP $EBB_PEER" >>story']
`

// told returns the lines of the story so far, and begins a new one.
func told(u *ebbtest.User) []string {
	story := u.Read("story")
	u.Write("story", "")
	return strings.Split(strings.TrimSpace(story), "\n")
}

func anyOrder(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func TestLinksOrderStartsAndStopsAndTellOfPeers(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("noting", noting)
	u.Write("ebb.yaml", linked)
	u.Run("apply", "--yes")
	u.Run("wait", "shop")
	story := told(u)
	wantList(t, "the start", append(anyOrder(story[:2]), story[2]), "start db-1", "start db-2", "start web-1")
	wantList(t, "what web-1 was told", story[3:], "joined db db-1", "joined db db-2")

	u.Run("scale", "db", "3", "--yes")
	u.Run("wait", "shop")
	wantList(t, "growth", told(u), "start db-3", "reload orders sql://db-1 sql://db-2 sql://db-3", "joined db db-3")

	// A leaver runs on for as long as a group that needs it cannot be told.
	u.Write("fail-reload", "")
	removal := u.Start("remove", "db-1", "--yes")
	u.Await("the failed reload to show", func() bool { return strings.Contains(u.Run("why", "shop/db"), "cannot reload unit main") })
	wantList(t, "meanwhile", told(u), "")
	removeFile(u, "fail-reload")
	if r := removal(); r.Code != 0 {
		t.Fatal(r.Text())
	}
	wantList(t, "a removal", told(u), "reload orders sql://db-2 sql://db-3", "departed db db-1", "stop db-1")

	u.Write("ebb.yaml", strings.Replace(linked, "orders", "archive", 1))
	u.Run("apply", "--yes")
	u.Run("wait", "shop")
	wantList(t, "a new setting", told(u), "reload archive sql://db-2 sql://db-3")

	u.Expect(3, "shop/web depends on it", "destroy", "shop/db", "--yes", "--force")
	u.Run("destroy", "shop", "--yes")
	story = told(u)
	wantList(t, "the teardown", append(story[:1:1], anyOrder(story[1:])...), "stop web-1", "stop db-2", "stop db-3")
}

func TestAPeerThatWasAnnouncedBeforeAFailureIsSeenOff(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("noting", noting)
	u.Write("ebb.yaml", strings.Replace(linked, `echo "joined`, `[ ! -e "fail-$EBB_PEER" ] && echo "joined`, 1))
	u.Write("fail-db-2", "")
	u.Run("apply", "--yes", "--detach")
	u.Await("the hook to fail for db-2", func() bool { return strings.Contains(u.Run("why"), "the linkJoined hook exited with 1") })
	u.Run("remove", "db-1", "--yes", "--detach")
	u.Await("web-1 to hear that db-1 goes", func() bool { return strings.Contains(u.Read("story"), "departed db db-1") })
	removeFile(u, "fail-db-2")
	u.Run("wait", "shop")
	story := told(u)
	if gone := slices.Index(story, "departed db db-1"); slices.Contains(story[gone:], "joined db db-1") || !slices.Contains(story[gone:], "joined db db-2") {
		t.Fatalf("the story is %q", story)
	}
}
