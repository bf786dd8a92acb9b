//go:build real && linux

package flavors_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

// withStarter returns a user who has run flavor new, and then edited one of its files: edits are pairs of a
// text and what takes its place.
func withStarter(t *testing.T, file string, edits ...string) *ebbtest.User {
	u := ebbtest.New(t)
	u.Env = append(u.Env, "TMPDIR="+u.Root)
	u.Run("flavor", "new", "mine")
	text := u.Read("mine/" + file)
	for edit := range slices.Chunk(edits, 2) {
		if !strings.Contains(text, edit[0]) {
			t.Fatalf("%s does not have %q", file, edit[0])
		}
		text = strings.Replace(text, edit[0], edit[1], 1)
	}
	u.Write("mine/"+file, text)
	return u
}

func wantNothingLeft(t *testing.T, u *ebbtest.User) {
	t.Helper()
	u.Await("the processes of flavor test to end", func() bool { return len(u.Processes()) == 0 })
	if left, _ := os.ReadDir(u.Root); len(left) != 1 {
		t.Errorf("beside the working folder, flavor test has left some of %v", left)
	}
}

func TestANewFlavorPassesItsTest(t *testing.T) {
	t.Parallel()
	u := withStarter(t, "flavor.yaml", "volumes:", "ports: [client]\nvolumes:") // which adds a column to EBB_MEMBERS
	out := u.Expect(0, "mine passes", "flavor", "test", "mine").Stdout
	if !strings.Contains(out, "ok kill a leaver") || !strings.Contains(out, "ok restore a snapshot") || strings.Contains(out, "Not reached") {
		t.Errorf("not all was tested:\n%s", out)
	}
	wantNothingLeft(t, u)
}

func TestFlavorTestFailsAFlavorThatLosesData(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file, want string
		edits      []string
	}{
		"ADrainThatLies": {"hook", `"remove the leader" fails: data is lost`, []string{"\tcount \"$EBB_VOLUME_DATA\"\n", "\techo 0\n"}},
		"ADrainThatLiesOfAMemberThatIsDown": {"hook", `mid-drain, and resume" fails: data is lost`, []string{
			`|| not_yet "it is down"`, "|| true", `|| no "it is down`, `|| true "it is down`, "settled=false ", "",
		}},
		"AVerifyThatCannotFail": {"client", "would not notice a loss", []string{"verify)\n", "verify)\n\texit 0\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := withStarter(t, c.file, c.edits...)
			u.Expect(1, c.want, "flavor", "test", "mine")
			wantNothingLeft(t, u)
		})
	}
}
