package e2e

import (
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

func TestMistakesAreToldWithAWayOn(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	for args, want := range map[string]string{
		"apply":                   "write one: ebb init",
		"stauts":                  "status",
		"help nope":               `unknown command "nope"`,
		"completion":              "usage: ebb completion SHELL",
		"completion csh":          "bash, zsh and fish",
		"token crate x":           `no command "crate"; it has ca, create`,
		"scale kv -1":             "no argument can be negative",
		"ui --listen 192.0.2.1:1": "not a loopback address",
		"ui --listen :7080":       "not a loopback address",
	} {
		if r := u.Expect(2, want, strings.Fields(args)...); r.Stdout != "" {
			t.Errorf("ebb %s wrote to standard output: %s", args, r.Stdout)
		}
	}
	if u.Run("__complete", "status", ""); u.ControllerPID() != 0 {
		t.Error("a mistake or a press of Tab has started a controller")
	}
	for _, list := range []string{"volumes", "events", "changes", "cleanups"} {
		u.Expect(0, `Nothing is named "typo"`, list, "typo")
	}
}

func TestCompletionReachesAnyInstanceOfALargeGroup(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("volumes: [data]", "removal: {settleFor: 0s}")+"  edge: {size: 3000, provider: none}\n")
	u.Run("apply")
	u.Run("remove", "web-3", "--yes")
	retained := ebbtest.JSON[struct{ Volumes []struct{ ID string } }](u, "volumes", "web-3").Volumes[0].ID
	for typed, want := range map[string]string{
		"remove edge-3000":         "edge-3000",
		"why site/edge/edge-3000":  "site/edge/edge-3000",
		"logs w":                   "web-1 web-2",
		"scale ":                   "edge site/ web",
		"logs web-1 --unit ":       "web",
		"volumes purge ":           retained + " data of site/web/web-3",
		"volumes restore already ": "",
	} {
		offered, _, _ := strings.Cut(u.Run(strings.Split("__complete "+typed, " ")...), ":")
		if got := strings.Join(strings.Fields(offered), " "); got != want {
			t.Errorf("after %q, Tab offers %q, want %q", typed, got, want)
		}
	}
}
