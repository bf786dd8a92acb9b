package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

const repository = "../.."

// eachFile visits the project's files whose names end in suffix.
func eachFile(t *testing.T, suffix string, visit func(path, text string)) {
	t.Helper()
	err := filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", ".tools", "testdata", "dist"}, entry.Name()) {
			return fs.SkipDir
		}
		if err == nil && strings.HasSuffix(path, suffix) {
			visit(path, readFile(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheReadmesCommandsWork(t *testing.T) {
	readme := readFile(t, repository+"/README.md")
	script := regexp.MustCompile("(?s)<!-- tested -->\n```sh\n(.*?)```").FindStringSubmatch(readme)[1]
	u := ebbtest.New(t)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	u.Env = []string{"PATH=" + filepath.Dir(ebbtest.Binary()) + ":" + os.Getenv("PATH")}
	shell.Dir, shell.Env = u.Dir, u.Command(t.Context()).Env
	if out, err := shell.CombinedOutput(); err != nil || !strings.Contains(string(out), "4/4 healthy") {
		t.Fatalf("%v\n%s", err, out)
	}
	u.Await("no process to be left", func() bool { return len(u.Processes()) == 0 })
	for _, target := range regexp.MustCompile(`(?m)^make (\w+)`).FindAllStringSubmatch(readme, -1) {
		if !strings.Contains(readFile(t, repository+"/Makefile"), "\n"+target[1]+":") {
			t.Errorf("the Makefile has no target %s", target[1])
		}
	}
}

func TestEverySpecInTheExamplesAndTheManualIsValid(t *testing.T) {
	t.Parallel()
	u, checked := ebbtest.New(t), 0
	validate := func(origin, file string) {
		args := []string{"validate", "-f", file}
		r := u.Try(args...)
		if unset := regexp.MustCompile(`pass --var (\w+)=VALUE`).FindAllStringSubmatch(r.Stderr, -1); unset != nil {
			for _, name := range unset {
				args = append(args, "--var", name[1]+"=x")
			}
			r = u.Try(args...)
		}
		if r.Code != 0 {
			t.Errorf("%s: %s", origin, r.Stderr)
		}
		checked++
	}
	eachFile(t, ".yaml", func(path, text string) {
		if full, _ := filepath.Abs(path); strings.Contains(text, "\ngroups:") && !strings.Contains(path, "packaging") {
			validate(path, full)
		}
	})
	// The folders and files that the manual's specs name.
	if err := os.CopyFS(u.Dir, os.DirFS(repository+"/examples/tofu")); err != nil {
		t.Fatal(err)
	}
	u.Write("hooks/move-data", "")
	u.Write("exporter@.service", "[Service]\nExecStart=/bin/true\n")
	eachFile(t, ".md", func(path, text string) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			u.Write("block.yaml", wholeSpec(block[1]))
			validate(path+":\n"+block[1], "block.yaml")
		}
	})
	if checked < 20 {
		t.Fatalf("only %d specs were found", checked)
	}
}

// wholeSpec completes an excerpt of a spec: some groups, some keys of one, or settings of tofu.
func wholeSpec(excerpt string) string {
	has := func(key string) bool { return regexp.MustCompile(`(?m)^` + key + `:`).MatchString(excerpt) }
	indented := func(text string) string {
		return "  " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
	}
	switch {
	case has("version"):
		return excerpt
	case has("stack"):
		return "version: 1\n" + excerpt
	case has("(backend|import)"):
		excerpt = "g:\n" + indented("size: 1\nprovider:\n"+indented("type: tofu\nmodule: ./vm\n"+excerpt))
	case has("groups"):
		return "version: 1\nstack: s\n" + excerpt
	case has("cleanups"):
		excerpt = "g:\n" + indented("size: 1\nprovider: none\n"+excerpt)
	case has("(provider|flavor|units)"):
		for key, value := range map[string]string{"size": "3", "provider": "process"} {
			if !has(key) {
				excerpt += key + ": " + value + "\n"
			}
		}
		excerpt = "g:\n" + indented(excerpt)
	}
	for _, hosts := range regexp.MustCompile(`hosts: (\w+)`).FindAllStringSubmatch(excerpt, -1) {
		if !has(hosts[1]) {
			excerpt += hosts[1] + ": {size: 5, provider: {type: tofu, module: ./vm}}\n"
		}
	}
	return "version: 1\nstack: s\ngroups:\n" + indented(excerpt)
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	eachFile(t, ".md", func(path, text string) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if link[2] != "" && !slices.Contains(anchors(readFile(t, target)), link[2]) {
				t.Errorf("%s: %s has no heading %s", path, target, link[2])
			}
		}
	})
}

func anchors(page string) (all []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, "#"+strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

func TestTheManualNamesEveryCommand(t *testing.T) {
	page := readFile(t, repository+"/docs/cli.md")
	commands := regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z]`).FindAllStringSubmatch(ebbtest.New(t).Run("--help"), -1)
	for _, command := range commands {
		if !regexp.MustCompile("`(ebb )?"+command[1]+"[ `]").MatchString(page) && command[1] != "help" {
			t.Errorf("docs/cli.md does not name %s", command[1])
		}
	}
	if len(commands) < 30 {
		t.Fatalf("the help lists only %d commands", len(commands))
	}
}
