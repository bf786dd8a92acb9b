package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/spec/bundle"
	"example.com/ebb/internal/testkit/ebbtest"
)

// The requests go through a controller that does not lead, which must pass their limits on.
func TestATeamAppliesJustThePlanThatItReviewed(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply")
	leader, follower, _ := u.Trio()
	leader.Lead()
	review := follower.Remote("review", "--role", "plan", "--stack", "shop", "--expires", "1h")
	deploy, colleague := follower.Remote("deploy", "--stack", "shop"), follower.Remote("colleague")

	u.Write("prod.yaml", "size: 2\n")
	page := review.Run("plan", "--var-file", "prod.yaml", "--out", "shop.plan", "-o", "markdown")
	for _, want := range []string{"### ebb plan for `shop`", "**1 step cannot be undone.**", "| `shop/db` | 1 | 2 | 3 |", "size: 3 -> 2", "destroy db-3", "the role plan runs nothing"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q:\n%s", want, page)
		}
	}
	review.Expect(1, "has the role plan", "apply", "--plan", "shop.plan")
	deploy.Expect(1, "is limited to stack shop", "destroy", "--all", "--yes")

	colleague.Run("scale", "db", "5")
	deploy.Expect(3, "its last request was change 2 (scale shop/db, 3 to 5) by token colleague", "apply", "--plan", "shop.plan", "--yes")
	wantList(t, "after the stale plan", inCloud(u), "db-1 running", "db-2 running", "db-3 running", "db-4 running", "db-5 running")

	u.Write("prod.yaml", "size: 4\n")
	review.Expect(0, "was scaled to 5 by hand", "plan", "--var-file", "prod.yaml", "--out", "shop.plan")
	u.Write("ebb.yaml", "no longer a spec")
	deploy.Expect(0, "Done", "apply", "--plan", "shop.plan")
	wantList(t, "after the new plan", inCloud(u), "db-1 running", "db-2 running", "db-3 running", "db-4 running")
	deploy.Expect(3, "the plan is stale", "apply", "--plan", "shop.plan")
}

func TestASavedPlanIsRefusedOnceItWouldDoOtherwise(t *testing.T) {
	t.Parallel()
	u := onCloud(t, `health: {command: [sh, -c, '[ ! -e "sick-$EBB_INSTANCE" ]']}`)
	u.Run("apply")
	u.Expect(0, "./cloud.sh is not under `include`", "plan", "--var", "size=2", "--out", "p")
	saved := u.Read("p")

	u.Write("edited", strings.Replace(saved, `"size": "2"`, `"size": "1"`, 1))
	u.Expect(3, "has been edited", "apply", "--plan", "edited")
	u.Write("cut", saved[:len(saved)/2])
	u.Expect(2, "is not a whole plan", "apply", "--plan", "cut")
	u.Expect(2, "cannot read the plan", "apply", "--plan", "")
	u.Expect(2, "--var would change the plan", "apply", "--plan", "p", "--var", "size=1")
	u.Expect(2, "is not overwritten", "plan", "--out", "ebb.yaml")

	// No record has changed, but a shrink takes an unhealthy instance first.
	u.Write("sick-db-1", "")
	u.Expect(3, "destroy db-1", "apply", "--plan", "p")
	removeFile(u, "sick-db-1")

	u.Write("fail-drain", "the disk is full")
	u.Write("ebb.yaml", cloudSpec("deadline: 1s"))
	u.Expect(4, "halted", "apply", "--var", "size=2", "--yes")
	u.Expect(3, "the plan is stale", "apply", "--plan", "p")
	wantList(t, "instances", inCloud(u), "db-1 running", "db-2 running", "db-3 running")
}

func TestASavedPlanRunsTheFilesThatWereReviewed(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("hooks/join", "#!/bin/sh\necho reviewed >>"+u.Dir+"/joined\n")
	u.Write("hooks/password", "open sesame")
	spec := "include: [hooks]\n" + sleepers("hooks: {join: {command: [./hooks/join], env: {PASSWORD: {secretFile: hooks/password}}}}")
	u.Write("ebb.yaml", spec)
	u.Run("plan", "--var", "size=1", "--out", "p")
	var file struct{ Request api.Request }
	if err := json.Unmarshal([]byte(u.Read("p")), &file); err != nil {
		t.Fatal(err)
	}
	if included, _ := bundle.Files(file.Request.Spec.Included); len(included) != 1 || included["hooks/join"].Data == nil || strings.Contains(u.Read("p"), "sesame") {
		t.Errorf("the plan carries %v", included)
	}
	u.Write("hooks/join", "#!/bin/sh\necho changed >>"+u.Dir+"/joined\n")
	u.Run("apply", "--plan", "p")
	wantList(t, "the hook", strings.Fields(u.Read("joined")), "reviewed")

	// A new path must not hide the edit of a file that was included before.
	u.Write("notes", "")
	u.Write("ebb.yaml", strings.Replace(spec, "[hooks]", "[hooks, notes]", 1))
	u.Expect(0, "the included file hooks/join: changed\n    the included file notes: added", "plan", "--var", "size=1", "-o", "markdown")

	u.Write("hooks/id", "a private key")
	u.Write("ebb.yaml", spec+"  vms: {size: 1, provider: none, ssh: {key: hooks/id}}\n")
	u.Expect(2, "would take hooks/id along", "plan", "--out", "p")
}

func TestTheRolePlanRunsNothingAndReadsNothing(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	s := u.Serve("home")
	s.Run("apply")
	review := s.Remote("review", "--role", "plan")

	// Each command of this spec leaves a mark. An admin's plan shows that they are reached.
	u.Write("mark.sh", "#!/bin/sh\ntouch "+u.Dir+"/ran-$1\n")
	u.Write("ebb.yaml", strings.ReplaceAll(cloudSpec(`health: {command: [./mark.sh, health], env: {A: {secretFile: missing}}}`), "cloud.sh", "mark.sh")+
		"  new: {size: 1, provider: {type: exec, create: [./mark.sh, create], list: [./mark.sh, list], destroy: [./mark.sh, destroy]}}\n"+
		"  kv: {size: 1, provider: process, flavor: etcd, units: {etcd: {command: [./mark.sh, etcd]}}}\n")
	marks := func() []string {
		return slices.DeleteFunc(entries(u, "."), func(name string) bool { return !strings.HasPrefix(name, "ran-") })
	}
	review.Expect(0, "destroy db-3", "plan", "--var", "size=2")
	wantList(t, "marks", marks())
	s.Expect(2, "missing", "plan", "--var", "size=2")
	u.Write("missing", "here now")
	s.Run("plan", "--var", "size=2")
	wantList(t, "marks of an admin's plan", marks(), "ran-canLeave", "ran-list")

	// A client of its own can name files that it does not send. The answer is the same whether or not they exist.
	c, token := newCaller(t, s), strings.TrimPrefix(review.Env[1], "EBB_TOKEN=")
	u.Write("private/main.tf", "# private words\n")
	u.Write("private/flavor.yaml", "name: private words\n")
	for _, group := range []string{
		"{size: 1, provider: systemd, units: {a: {unitFile: PATH/main.tf}}}",
		"{size: 1, provider: {type: tofu, module: PATH}}",
		"{size: 1, provider: {type: tofu, module: none, init: PATH/main.tf}}",
		"{size: 1, provider: process, flavor: {from: PATH}}",
		"{size: 1, provider: none, hooks: {drain: [./PATH/main.tf]}}",
		"{size: 1, provider: process, units: {a: {command: [a], env: {A: {secretFile: PATH/main.tf}}}}}",
	} {
		var answers []string
		for _, path := range []string{"private", "missed0"} {
			text := "{version: 1, stack: s, groups: {g: " + strings.ReplaceAll(group, "PATH", path) + "}}"
			body, _ := json.Marshal(api.Request{Kind: "apply", Spec: &api.Spec{Text: text, Dir: u.Dir}})
			_, answer := c.ask(token, "POST", "/v1/plan", string(body))
			answer, _, _ = strings.Cut(answer, `"seal"`)
			answers = append(answers, revision.ReplaceAllString(strings.ReplaceAll(answer, path, "PATH"), "REV"))
		}
		if answers[0] != answers[1] {
			t.Errorf("%s tells the two apart:\n%s\n%s", group, answers[0], answers[1])
		}
	}
	for _, body := range []string{`{"kind": "adopt", "target": "db"}`, `{"kind": "restore-snapshot", "target": "db", "from": "/etc"}`, `{"kind": "run", "target": "db", "command": ["true"]}`} {
		if code, answer := c.ask(token, "POST", "/v1/plan", body); code != http.StatusForbidden {
			t.Errorf("%s: %d %s", body, code, answer)
		}
	}

	// ebb's own client sends them, so such a spec can be planned.
	u.Write("web.service", "[Service]\nExecStart=/bin/true\n")
	u.Write("ebb.yaml", "{version: 1, stack: s, groups: {g: {size: 1, provider: systemd, units: {a: {unitFile: web.service}}}}}")
	review.Expect(0, "create g-1", "plan")
}

var revision = regexp.MustCompile(`\b[0-9a-f]{8}\b`)

func TestRevokingATokenEndsItsStreams(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", strings.Replace(sleepers(), `[sleep, "1000"]`, `[sh, -c, "echo started; exec sleep 1000"]`, 1))
	s := u.Serve("home")
	s.Run("apply")
	follow := s.Remote("reader", "--role", "read-only").Command(t.Context(), "logs", "-f", "web-1")
	out, err := follow.StdoutPipe()
	if err = errors.Join(err, follow.Start()); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "started\n" {
		t.Fatalf("it printed %q: %v", line, err)
	}
	s.Run("token", "revoke", "reader")
	limit := time.AfterFunc(ebbtest.Timeout, func() { _ = follow.Process.Kill() })
	if _ = follow.Wait(); !limit.Stop() || follow.ProcessState.ExitCode() != 1 {
		t.Errorf("the stream ended with %v", follow.ProcessState)
	}
}

func TestAPlanSaysWhoseChangeItWouldReplace(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply")
	u.Write("hang-drain", "")
	u.Run("scale", "db", "2", "--yes", "--detach")
	u.Expect(0, "Warning: this takes the place of change 2 (scale shop/db, 3 to 2) by ", "plan")
	if plan := ebbtest.JSON[api.Plan](u, "plan", "--keep-size"); len(plan.Supersedes) > 0 {
		t.Errorf("a plan that leaves the change alone: %+v", plan)
	}
}

func TestMarkdownKeepsASpecsTextInItsBlock(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers())
	u.Run("apply", "--var", "size=1")
	page := u.Run("plan", "--var", "version=```` @everyone <b>", "-o", "markdown")
	outside, block, _ := strings.Cut(page, "`````text\n")
	if strings.Contains(outside, "everyone") || !strings.Contains(block, "@everyone <b>") || !strings.HasSuffix(block, "\n`````\n") {
		t.Errorf("the page is:\n%s", page)
	}
	u.Expect(2, "or for plan markdown", "status", "-o", "markdown")
}

func TestVariablesComeFromFilesAndThenFromFlags(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers())
	u.Write("a.yaml", "\ufeff# sizes\r\nsize: 4\r\nversion: 1.10\r\n")
	u.Write("b.json", `{"size": 5}`)
	u.Write("empty.yaml", "{}")
	u.Expect(0, "4 instances", "validate", "--var-file", "a.yaml", "--var-file", "empty.yaml")
	u.Expect(0, "5 instances", "validate", "--var-file", "a.yaml", "--var-file", "b.json")
	u.Expect(0, "6 instances", "validate", "--var", "size=6", "--var-file", "b.json")
	if byFile, byFlag := u.Run("validate", "-o", "json", "--var-file", "a.yaml"), u.Run("validate", "-o", "json", "--var", "size=4", "--var", "version=1.10"); byFile != byFlag {
		t.Errorf("a file gives %s, and flags give %s", byFile, byFlag)
	}
	for text, want := range map[string]string{
		"size: [1]": "bad.yaml:1:7: variable size must be one value", "size:": "must be one value", "size=4": "must be a mapping", "": "is empty",
		"size: 1\nsize: 2": "bad.yaml:2", "sise: 1": `sets "sise", which the spec does not declare`,
	} {
		u.Write("bad.yaml", text)
		u.Expect(2, want, "validate", "--var-file", "bad.yaml")
	}
	u.Expect(2, "cannot read none.yaml", "validate", "--var-file", "none.yaml")
}
