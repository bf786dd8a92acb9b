package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

func volumeIn(u *ebbtest.User, state model.VolumeState) api.Volume {
	u.T.Helper()
	volumes := u.Volumes()
	i := slices.IndexFunc(volumes, func(v api.Volume) bool { return v.State == state })
	if i < 0 {
		u.T.Fatalf("no volume is %s: %+v", state, volumes)
	}
	return volumes[i]
}

func stackNames(u *ebbtest.User) (names []string) {
	for _, stack := range ebbtest.JSON[api.Status](u, "status").Stacks {
		names = append(names, stack.Name)
	}
	return names
}

func TestAVolumeIsRetainedRestoredAndPurged(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("volumes: [data]"))
	u.Run("apply", "--yes", "--var", "size=2")
	u.Run("run", "web", "--", "sh", "-c", `echo "of $EBB_INSTANCE" >"$EBB_VOLUME_DATA/note"`)
	u.Expect(3, "is attached", "volumes", "purge", volumeIn(u, model.Attached).ID, "--yes")

	u.Run("remove", "web-1", "--yes")
	kept := volumeIn(u, model.Retained)
	u.Run("scale", "web", "2", "--yes")
	u.Expect(1, "web-3: exited with", "run", "web-3", "--", "sh", "-c", `cat "$EBB_VOLUME_DATA/note"`)
	u.Run("volumes", "restore", kept.ID, "--yes")
	u.Expect(0, "of web-1", "run", "web-4", "--", "sh", "-c", `cat "$EBB_VOLUME_DATA/note"`)

	u.Run("remove", "web-4", "--yes")
	u.Expect(3, "", "volumes", "purge", kept.ID)
	if _, err := os.Stat(filepath.Join(kept.Path, "note")); err != nil {
		t.Fatal(err)
	}
	u.Expect(0, "is deleted", "volumes", "purge", kept.ID, "--yes")
	if _, err := os.Stat(kept.Path); !os.IsNotExist(err) {
		t.Fatalf("the purged volume: %v", err)
	}
}

func TestActionsKeepTheirOutcomeAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers())
	u.Run("apply", "--yes", "--var", "size=2")
	r := u.Expect(1, "web-2: exited with 7", "run", "web", "--", "sh", "-c", `echo "I am $EBB_INSTANCE"; [ $EBB_INSTANCE = web-1 ] || exit 7`)
	wantList(t, "the output", anyOrder(strings.Split(strings.TrimSpace(r.Stdout), "\n")), "web-1 | I am web-1", "web-2 | I am web-2")
	u.Expect(1, "no-such-program", "run", "web-1", "--", "no-such-program")

	queue := func(name, script string) string {
		return strings.TrimSpace(strings.TrimPrefix(u.Run("run", name, "--detach", "--", "sh", "-c", script), "Queued: "))
	}
	outcome := func(id string) string {
		for _, a := range ebbtest.JSON[api.Actions](u, "actions").Actions {
			if a.ID == id {
				return string(a.State) + ": " + a.Reason
			}
		}
		return ""
	}
	const hang = `touch "hanging-$EBB_INSTANCE"; exec sleep 1000`
	cancelled, next := queue("web-1", hang), queue("web-1", "touch next")
	running, queued := queue("web-2", hang), queue("web-2", "touch never")
	awaitFile(u, "hanging-web-1")
	awaitFile(u, "hanging-web-2")
	wantList(t, "an action behind another", []string{outcome(next)}, "queued: ")
	u.Run("actions", "cancel", cancelled, "--yes")
	awaitFile(u, "next")
	u.Run("remove", "web-2", "--yes")
	wantList(t, "the actions of web-2", []string{outcome(running), outcome(queued)}, "cancelled: instance removed", "cancelled: instance removed")
	if got := outcome(cancelled); !strings.HasPrefix(got, "cancelled") || slices.Contains(entries(u, "."), "never") {
		t.Errorf("the cancelled action is %q, and the files are %v", got, entries(u, "."))
	}
	u.Await("only the unit of web-1 to run", func() bool { return len(u.Processes()) == 1 })
}

func TestAFailingCleanupStaysListedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("clean", `#!/bin/sh
[ ! -e "fail-$1-$EBB_INSTANCE" ] || { echo "the $1 server says no" >&2; exit 1; }
echo "$1 $EBB_INSTANCE" >>story
`)
	u.Write("fail-dns-web-2", "")
	u.Write("ebb.yaml", sleepers("cleanups: {dns: [./clean, dns], inventory: [./clean, inventory]}"))
	u.Run("apply", "--yes", "--var", "size=2")
	u.Run("destroy", "site", "--yes", "--detach")
	pending := func() bool {
		left := ebbtest.JSON[api.Cleanups](u, "cleanups").Cleanups
		return len(left) == 1 && left[0].Instance == "site/web/web-2" && left[0].Name == "dns" && left[0].Attempts > 1 &&
			strings.Contains(left[0].Error, "the dns server says no") && len(u.Group("web").Instances) == 1
	}
	u.Await("one cleanup to be left", pending)
	u.KillController()
	u.Await("the next controller to try it too", pending)
	wantList(t, "the cleanups that ran", anyOrder(told(u)), "dns web-1", "inventory web-1", "inventory web-2")

	removeFile(u, "fail-dns-web-2")
	u.Await("the stack to go", func() bool { return len(stackNames(u)) == 0 })
	wantList(t, "the cleanups that ran then", told(u), "dns web-2")
}

func TestProtectHoldsAgainstEveryPath(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("protect: true"))
	u.Write("other.yaml", strings.Replace(sleepers(), "stack: site", "stack: other", 1))
	u.Write("without.yaml", strings.Replace(sleepers(), "  web:\n", "  renamed:\n", 1))
	u.Run("apply", "--yes", "--var", "size=1")
	u.Run("apply", "--yes", "--var", "size=1", "-f", "other.yaml")
	before := u.Processes()
	for _, args := range []string{
		"destroy site", "destroy site/web --force --destroy-data", "destroy --all", "destroy --all --force", "destroy site/web/web-1 --force",
		"remove site/web/web-1", "scale site/web 0", "apply --var size=0", "apply -f without.yaml --prune",
	} {
		u.Expect(3, "protect", append(strings.Fields(args), "--yes")...)
	}
	wantList(t, "the processes", u.Processes(), before...)

	u.Write("ebb.yaml", sleepers())
	u.Run("apply", "--yes", "--var", "size=1")
	u.Run("destroy", "--all", "--yes")
	wantList(t, "the stacks", stackNames(u))
	wantList(t, "the processes", u.Processes())
}
