package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

// withHooks returns a user with a group web of two. Each of its hooks logs its call, keeps its input in
// HOOK.json, and then runs the file HOOK.sh if there is one. A name with a colon is a key under hooks.
func withHooks(t *testing.T, hooks ...string) *ebbtest.User {
	u := ebbtest.New(t)
	u.Write("hook", "#!/bin/sh\necho $1 $EBB_INSTANCE $EBB_REASON >>log\ncat >$1.json\n[ ! -e $1.sh ] || . ./$1.sh\n")
	for i, name := range hooks {
		if !strings.Contains(name, ":") {
			hooks[i] = name + ": [./hook, " + name + "]"
		}
	}
	u.Write("ebb.yaml", strings.Replace(sleepers("removal: {settleFor: 0s}", "hooks: {"+strings.Join(hooks, ", ")+"}"), `size: "3"`, `size: "2"`, 1))
	return u
}

func runByHand(u *ebbtest.User, hook, script string) model.HookRun {
	u.T.Helper()
	u.Write(hook+".sh", script)
	return ebbtest.JSON[model.HookRun](u, "hook", "run", "web-1", hook, "--yes")
}

func TestHooksStoreStateThatOutlivesTheController(t *testing.T) {
	t.Parallel()
	u := withHooks(t, "join", "canLeave")
	u.Write("hook", `#!/bin/sh
input=$(cat)
[ -e $1.sh ] && { . ./$1.sh; exit; }
case $input in
*"\"$EBB_INSTANCE\":\"half\""*) echo "ebb:state $EBB_INSTANCE=a=b c" ;;
*) echo "ebb:state $EBB_INSTANCE=half"; exit 75 ;;
esac
`)
	u.Run("apply")
	u.KillController()
	wantState := func(want string) {
		t.Helper()
		var input struct{ State map[string]string }
		err := json.Unmarshal(runByHand(u, "canLeave", "true").Input, &input)
		if got, _ := json.Marshal(input.State); err != nil || string(got) != want {
			t.Fatalf("the state is %s, %v; want %s", got, err, want)
		}
	}
	wantState(`{"web-1":"a=b c","web-2":"a=b c"}`)

	runByHand(u, "join", `echo ebb:state web-1=; printf 'ebb:state web-2=no line end'`)
	runByHand(u, "join", `printf 'ebb:state web-2=cut sho'; exit 1`)
	for _, c := range [][3]string{
		{"canLeave", "echo ebb:state a=b", "may not set state"},
		{"join", "echo ebb:state a=b; echo ebb:state a b", "NAME=VALUE"},
		{"join", `printf 'ebb:state a=%020000d\n' 0`, "over 16 KiB"},
	} {
		if answer := runByHand(u, c[0], c[1]).Answer; !strings.Contains(answer, c[2]) {
			t.Errorf("%s: %s; want %q", c[1], answer, c[2])
		}
	}
	wantState(`{"web-2":"no line end"}`)
}

func TestWhatAHooksExitCodeMeans(t *testing.T) {
	t.Parallel()
	u := withHooks(t, "strict: true", "canLeave", "leave", "drain", "hasLeft: {command: [./hook, hasLeft], strict: false}")
	u.Run("apply")
	for _, c := range [][3]string{
		{"canLeave", "exit 1", "it failed"}, {"canLeave", "exit 75", "it said not yet"}, {"canLeave", "exit 110", "it said no"},
		{"hasLeft", "exit 1", "it said no"}, {"hasLeft", "exit 110", "it failed"},
		{"hasLeft", "kill -9 $$", "it failed"}, {"drain", "echo done", "it failed: the drain hook must print how much"},
	} {
		if answer := runByHand(u, c[0], c[1]).Answer; !strings.HasPrefix(answer, c[2]) {
			t.Errorf("%s with %s: %s, want %s", c[0], c[1], answer, c[2])
		}
	}
	if r := u.Try("hook", "run", "web-1", "leave"); r.Code == 0 || len(loggedOf(u, "leave")) > 0 {
		t.Errorf("a hook that changes something has run without consent: %+v", r)
	}
	u.Expect(2, "it has canLeave drain hasLeft leave", "hook", "run", "web-1", "join")

	u.Write("log", "")
	if r := u.Try("scale", "web", "1", "--yes"); r.Code == 0 || !strings.Contains(r.Text(), "says no") {
		t.Fatalf("a shrink against a no: %+v", r)
	}
	u.Write("canLeave.sh", ": >asked; exit 1")
	u.Run("replace", "web-2", "--yes", "--detach")
	awaitFile(u, "asked")
	wantList(t, "calls", loggedOf(u, "eave"), "canLeave web-2 shrink", "canLeave web-2 replace")
}

func TestCancelStopTakesBackBeforeStop(t *testing.T) {
	t.Parallel()
	u := withHooks(t, "beforeStop", "cancelStop", "afterStart", "drain", "undrain")
	u.Write("drain.sh", "echo 0")
	u.Write("beforeStop.sh", "echo 'a client is connected' >&2; : >waiting; exit 75")
	u.Run("apply")
	u.Run("scale", "web", "1", "--yes", "--detach")
	awaitFile(u, "waiting")
	u.Await("the hook's reason", func() bool { return strings.Contains(u.Run("why"), "a client is connected") })
	u.Run("rollback", "web", "--yes")
	var calls []string
	for _, line := range loggedOf(u, "web-2") {
		calls = append(calls, strings.Fields(line)[0])
	}
	wantList(t, "calls", calls, "afterStart", "drain", "beforeStop", "undrain", "cancelStop")
	u.Expect(0, "the beforeStop hook says not yet: a client is connected", "events")
}

func TestWarningsOfAHookThatIsMissingAndOfOneThatKeepsFailing(t *testing.T) {
	t.Parallel()
	u := withHooks(t, "settled", "leave: [./leave]")
	u.Write("ebb.yaml", u.Read("ebb.yaml")+"    poll: 100ms\n")
	for _, command := range []string{"validate", "plan"} {
		if text := u.Try(command).Text(); !strings.Contains(text, `"./leave", which does not exist`) || !strings.Contains(text, "leave and no hasLeft") {
			t.Errorf("%s does not warn:\n%s", command, text)
		}
	}
	u.Run("apply")
	warns := func() bool {
		return slices.ContainsFunc(u.Group("web").Warnings, func(w string) bool {
			return strings.Contains(w, "keeps failing") && strings.Contains(w, "no such table")
		})
	}
	u.Write("settled.sh", "echo no such table >&2; exit 3")
	u.Await("a warning", warns)
	removeFile(u, "settled.sh")
	u.Await("the warning to end", func() bool { return !warns() })
}
