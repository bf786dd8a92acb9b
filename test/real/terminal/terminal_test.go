//go:build real

// Package terminal tests the command line as people see it: in bash, in tmux, at 80 columns.
package terminal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestMain(m *testing.M) { ebbtest.Main(m) }

const bashCompletion = "/usr/share/bash-completion/bash_completion"

const shop = `version: 1
stack: shop
vars: {deadline: 10m}
groups:
  db:
    size: 4
    provider: process
    volumes: [data]
    ports: [client, replication, metrics]
    units: {main: {command: [sh, -c, 'cat evil; exec sleep 1000']}}
    hooks: {drain: [sh, -c, 'cat left || { cat evil >&2; exit 1; }']}
    removal: {settleFor: 0s}
    deadline: ${var.deadline}
  web: {size: 30, provider: none}
`

// evil would rename the window, clear the screen and write over its own line.
const evil = "before\x1b]2;stolen\a\x1b[2J\rafter\n"

type terminal struct {
	t    *testing.T
	tmux []string
}

func open(t *testing.T, u *ebbtest.User) *terminal {
	if _, err := os.Stat(bashCompletion); err != nil {
		testbed.Lack(t, "bash-completion: run scripts/install-real")
	}
	term := &terminal{t, []string{testbed.Tool(t, "tmux"), "-u", "-f", "/dev/null", "-S", u.Root + "/tmux"}}
	if err := os.Symlink(ebbtest.Binary(), filepath.Join(u.Root, "ebb")); err != nil {
		t.Fatal(err)
	}
	term.run("new-session", "-d", "-x", "80", "-y", "24", "-c", u.Dir, "env", "-i", "TERM=screen", "LANG=C.UTF-8", "HOME="+u.Root,
		"EBB_HOME="+u.Home, "PATH="+u.Root+":/usr/bin:/bin", "PS1=[$?] ", "bash", "--norc", "--noprofile")
	t.Cleanup(func() { term.run("kill-server") })
	term.see("[0]")
	return term
}

func (term *terminal) run(args ...string) string {
	term.t.Helper()
	return testbed.Run(term.t, append(term.tmux, args...)...)
}

// enter types a command on an empty screen.
func (term *terminal) enter(command string) {
	term.t.Helper()
	term.run("send-keys", "C-u", "C-l")
	term.await("an empty screen", func(screen string) bool { return !strings.Contains(screen, "\n") })
	term.run("send-keys", command, "Enter")
}

// await returns the screen once it passes. Lines that the terminal itself had to break are joined.
func (term *terminal) await(what string, holds func(screen string) bool) (screen string) {
	term.t.Helper()
	testbed.Until(term.t, func() error {
		if screen = term.run("capture-pane", "-p", "-J"); !holds(screen) {
			return fmt.Errorf("waited in vain for %s:\n%s", what, screen)
		}
		return nil
	})
	for line := range strings.Lines(screen) {
		if len([]rune(strings.TrimRight(line, " \n"))) > 80 {
			term.t.Errorf("a line does not fit:\n%s", screen)
		}
	}
	return screen
}

// see waits for the texts, however they are broken into lines.
func (term *terminal) see(texts ...string) (screen string) {
	term.t.Helper()
	for _, text := range texts {
		screen = term.await(text, func(screen string) bool { return strings.Contains(strings.Join(strings.Fields(screen), " "), text) })
	}
	return screen
}

func (term *terminal) colored() bool {
	return strings.Contains(term.run("capture-pane", "-p", "-e"), "\x1b[")
}

func TestInATerminal(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", shop)
	u.Write("evil", evil)
	u.Write("left", "500")
	u.Run("apply")
	term := open(t, u)

	// It asks, redraws its progress in place, and leaves none of that behind.
	term.enter("ebb scale db 3")
	term.see("cannot be undone", "Go on? [y/N]")
	term.run("send-keys", "y", "Enter")
	term.see("with 500 left")
	u.Write("left", "200")
	if screen := term.see("with 200 left"); strings.Contains(screen, "500") || !term.colored() {
		t.Errorf("the old count is still there, or nothing has a color:\n%s", screen)
	}
	u.Write("left", "0")
	if screen := term.see("Done: scale shop/db"); strings.Contains(screen, "waits for") {
		t.Errorf("a wait is still shown:\n%s", screen)
	}

	term.enter("NO_COLOR=1 ebb status --watch")
	term.see("shop/db settled 3/3 healthy", "more lines")
	u.Run("pause", "db")
	if screen := term.see("shop/db paused"); !strings.HasPrefix(screen, "shop/db") || strings.Count(screen, "shop/db  ") != 1 || term.colored() {
		t.Errorf("the status is not in place, or has colors:\n%s", screen)
	}
	term.run("resize-window", "-x", "80", "-y", "60")
	term.see("web-30")
	term.run("send-keys", "C-c")
	term.see("[0]")

	u.Run("apply", "--resume", "--keep-size", "--var", "deadline=3s")
	if err := os.Remove(u.Dir + "/left"); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"scale db 2 -y", "scale db 1", "why db", "status db", "events -n 5", "logs db-1", "run db-1 -- cat evil"} {
		term.enter("ebb " + command + "; echo END$?")
		term.see(`before\x1b]2;stolen\a\x1b[2J`, "after")
		term.await("its end", func(screen string) bool { return strings.Contains(screen, "\nEND") })
	}
	for _, command := range []string{"changes", "volumes", "--help"} {
		term.enter("ebb " + command + "; echo END$?")
		term.see("END0")
	}
	if title := term.run("display-message", "-p", "#{pane_title}"); strings.Contains(title, "stolen") {
		t.Errorf("a hook has named the window %q", title)
	}
	if logged := u.Run("logs", "db-1"); logged != evil {
		t.Errorf("a pipe got the output %q", logged)
	}

	for _, script := range []string{bashCompletion, "<(ebb completion bash)"} {
		term.enter(". " + script + "; echo END$?")
		term.see("END0")
	}
	term.run("send-keys", "ebb rem", "Tab", "s", "Tab", "w", "Tab", "web-30", "Tab", "--fo", "Tab")
	term.see("ebb remove shop/web/web-30 --force")
}
