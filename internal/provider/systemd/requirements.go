package systemd

import (
	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/scripted"
)

func (s *settings) Requirements(g *model.GroupSpec, on *model.Host, home string) []adapter.Requirement {
	all, library := scripted.Requirements(g, on, home, "systemctl", "journalctl", "sync", "cp", "sed"), "uid=$(id -u)\n"+services{manager: s.Manager}.Library()
	add := func(check, script string, warning bool, fix model.Remedy) {
		all = append(all, adapter.Requirement{Check: check, Script: library + script, Warning: warning, Fix: fix})
	}
	add("manager", `[ "$scope" = --user ] || [ "$(id -u)" = 0 ] || { echo "the system's manager needs root, and the login is $(id -un)"; exit 1; }`,
		false, model.Advice("Set ssh.sudo, or use manager: user."))
	add("manager", `said=$(ctl show -p Version 2>&1) || { echo "the ${scope#--} manager does not answer: $said"; exit 1; }`,
		false, model.Advice("Use the system's manager with ssh.sudo, or enable lingering for a user's. Without systemd, use the process provider."))
	add("lingering", `[ "$scope" = --system ] || [ -e "/var/lib/systemd/linger/$(id -un)" ] ||
{ echo "user $(id -un) does not linger, so the services end with that user's last session, and no boot starts them"; exit 1; }`,
		false, model.Remedy{Label: "Run there, as that user", Command: []string{"loginctl", "enable-linger"}})
	for _, u := range g.Units {
		if u.User != "" {
			add("user", "user="+shell.Quote(u.User)+`
[ "$scope" = --system ] || { echo "only the system's manager can run a unit as $user"; exit 1; }`, false, model.Advice("Set ssh.sudo, or drop the unit's user."))
			add("user", "user="+shell.Quote(u.User)+`
id -u -- "$user" >/dev/null 2>&1 || { echo "it has no user $user"; exit 1; }`,
				false, model.Remedy{Label: "Run there, as root", Command: []string{"useradd", "--system", u.User}})
		}
	}
	files := scripted.OpenFiles("ctl show --value -p DefaultLimitNOFILE 2>/dev/null", "Raise DefaultLimitNOFILE in systemd's system.conf, or for a user's manager in user.conf.")
	files.Script = library + files.Script
	return append(all, files)
}

func (*settings) SharesAddress() bool { return true }
