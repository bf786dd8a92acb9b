package systemd

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/scripted"
)

//go:embed services.sh
var library string

// services runs each unit as a service.
type services struct{ manager string }

func (v services) Library() string {
	return "manager=" + shell.Quote(v.manager) + "\n" + library + supervisorLibrary
}

// Prepare installs every service before any starts, since a user's unit files may name each other.
func (services) Prepare(s *model.Subject, units []scripted.Program) (string, error) {
	var script strings.Builder
	if s.Spec.Traits.Controllers {
		script.WriteString(scripted.Put(`"$dir/resident"`, ""))
	}
	owned := false
	for _, u := range units {
		install, err := install(s, u)
		if err != nil {
			return "", fmt.Errorf("cannot start unit %s: %w", u.Name, err)
		}
		script.WriteString(install)
		if u.User != "" && !owned {
			owned = true
			script.WriteString("chown -hR -- " + shell.Quote(u.User) + ` "$dir/work" || exit 1` + "\n")
			for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
				script.WriteString("hand_over " + shell.Quote(u.User, s.Volumes[name].Path) + "\n")
			}
		}
	}
	return script.String(), nil
}

func (services) Launch(s *model.Subject, p scripted.Program) (string, error) {
	script := "launch " + shell.Quote(p.Name)
	if s.Spec.Traits.Controllers {
		script += " enabled"
	}
	if p.UnitFile == "" {
		script = p.CheckRunnable() + script
	}
	return script, nil
}

var userName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

func install(s *model.Subject, p scripted.Program) (string, error) {
	name, text := serviceName(s, p.Unit), p.UnitText
	switch {
	case p.User != "" && !userName.MatchString(p.User):
		return "", fmt.Errorf("%q is not the name of a user", p.User)
	case p.UnitFile == "" && len(p.Args) == 0:
		return "", errors.New("its command is empty")
	case p.UnitFile == "":
		text = generate(s, p)
	}
	env, err := environmentFile(p.Environ)
	kind := "generated"
	if p.UnitFile != "" {
		kind = "given"
	}
	return "install_service " + shell.Quote(p.Name, name, kind, shell.Escape(text), shell.Escape(dropIn(p.Unit, s.Spec.Traits.Controllers)), shell.Escape(env)) + "\n", err
}

// serviceName keeps the name of a user's file, so that its files can refer to each other. A
// template's instance is the instance's ID.
func serviceName(s *model.Subject, u model.Unit) string {
	switch file := path.Base(u.UnitFile); {
	case u.UnitFile == "":
		return fmt.Sprintf("ebb-%s-%s-%s-%s.service", plain(s.Group.Stack()), plain(s.Name), plain(u.Name), plain(s.ID))
	case isTemplate(file):
		return strings.TrimSuffix(file, ".service") + plain(s.ID) + ".service"
	default:
		return file
	}
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_.-]`)

func plain(name string) string { return notPlain.ReplaceAllString(name, "_") }

// generate writes a service for a command. It goes through sh, because systemd would search a path
// of its own for the program, and has no quoting for the program's name or its folder.
func generate(s *model.Subject, p scripted.Program) string {
	words := append([]string{"-c", `cd "$1" && shift && exec "$@"`, "ebb", p.WorkDir}, p.Args...)
	for i, word := range words {
		words[i] = quote(word)
	}
	return fmt.Sprintf(`[Unit]
Description=%s/%s/%s, unit %s (run by ebb)

[Service]
Type=exec
SyslogIdentifier=%[4]s
ExecStart=/bin/sh %s
`, plain(s.Group.Stack()), plain(s.Group.Name()), plain(s.Name), plain(p.Name), strings.Join(words, " "))
}

// quote writes one argument of ExecStart, with no specifier, variable or line break left in it.
func quote(word string) string {
	var text strings.Builder
	for _, b := range []byte(word) {
		switch {
		case b == '%' || b == '$':
			text.Write([]byte{b, b})
		case b == '"' || b == '\\':
			text.Write([]byte{'\\', b})
		case b < ' ' || b > '~':
			fmt.Fprintf(&text, `\x%02x`, b)
		default:
			text.WriteByte(b)
		}
	}
	return `"` + text.String() + `"`
}

// dropIn is what ebb adds to every service. Nothing restarts one until it is supervised. The exception
// is ebb's own controllers: without a quorum of them nobody would switch that on, and what they have
// started must outlive them.
func dropIn(u model.Unit, controller bool) string {
	text := "[Unit]\nStartLimitIntervalSec=0\n\n[Service]\n"
	if controller {
		text += "Restart=on-failure\nRestartSec=3s\nKillMode=process\n"
		// A controller would make an empty home in place of a missing one.
		text += `ExecStartPre=/bin/sh -c 'test -d "$$EBB_VOLUME_STATE"'` + "\n"
	} else {
		text += "Restart=no\n"
		if u.Builtin {
			// ebb's binary stops what it runs in order. A PostgreSQL replica hangs if all of its processes get the signal at once.
			text += "KillMode=mixed\n"
		}
	}
	if u.User != "" {
		text += "User=" + u.User + "\n"
	}
	return text
}

// environmentFile keeps values out of the unit, which any user can ask systemd to show.
func environmentFile(env []string) (string, error) {
	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$", `\$`)
	for _, v := range env {
		name, value, _ := strings.Cut(v, "=")
		if !utf8.ValidString(value) {
			return "", fmt.Errorf("systemd takes only UTF-8 as the value of %s", name)
		}
		fmt.Fprintf(&text, "%s=\"%s\"\n", name, escape.Replace(value))
	}
	return text.String(), nil
}
