package systemd

import (
	"context"
	_ "embed"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

//go:embed supervisor.sh
var supervisorLibrary string

// Supervise moves the services to the disk, enables them, and has systemd restart them.
func (p provider) Supervise(ctx context.Context, s *model.Subject, guard string) error {
	var script strings.Builder
	wanted := s.Spec.SupervisedUnits()
	for i, u := range s.Units {
		if !slices.Contains(wanted, u.Name) {
			script.WriteString("unsupervise " + shell.Quote(u.Name) + "\n")
			continue
		}
		if i > 0 {
			guard = ""
		}
		script.WriteString("supervise " + shell.Quote(u.Name, shell.Escape(restartDropIn(s, i, guard != "")), shell.Escape(guard)) + "\n")
	}
	return p.Change(ctx, s, script.String()+"named "+shell.Quote(s.Units[0].Name)+` || fail "its service is gone"`+"\ncommit")
}

// Unsupervise leaves the services on the disk, disabled.
func (p provider) Unsupervise(ctx context.Context, s *model.Subject) error {
	return p.IfExists(ctx, s, "each_unit unsupervise")
}

// SupervisionLimit is empty: what a machine lacks shows in its listing.
func (provider) SupervisionLimit(*model.GroupSpec, bool) string { return "" }

// SupervisionCaveat warns of a user's manager, before any listing can.
func (s *settings) SupervisionCaveat(ssh *model.SSH) string {
	root := ssh == nil && os.Geteuid() == 0 || ssh != nil && (ssh.Sudo || ssh.User == "root")
	if s.Manager == "system" || s.Manager == "" && root {
		return ""
	}
	return "under a user's systemd, units come back after a reboot only if that user lingers; `ebb check` finds out"
}

// restartDropIn has systemd start s.Units[i] again, but never without the instance's volumes. It ends
// in the section of the service.
func restartDropIn(s *model.Subject, i int, guarded bool) string {
	lines := []string{"[Unit]", "Wants=network-online.target", "After=network-online.target", "RequiresMountsFor=" + quotePath(s.Handle)}
	for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
		at := s.Volumes[name].Path
		lines = append(lines, "RequiresMountsFor="+quotePath(at), "AssertPathExists="+strings.ReplaceAll(at, "%", "%%"))
	}
	if u := s.Units[i]; i > 0 {
		lines = append(lines, "PartOf="+serviceName(s, s.Units[0]))
		// Files of the user's may order each other, and a second order could make a cycle.
		if before := s.Units[i-1]; u.UnitFile == "" || before.UnitFile == "" {
			lines = append(lines, "After="+serviceName(s, before))
		}
	}
	lines = append(lines, "", "[Service]", "Restart=always", "RestartSec=2s")
	if guarded {
		lines = append(lines, "ExecStartPre=/bin/sh "+quote(path.Join(s.Handle, "guard")), "TimeoutStartSec=15min") // it may ask each of many silent peers
	}
	return strings.Join(lines, "\n") + "\n"
}

// quotePath writes one of a list of paths, in which only specifiers are expanded.
func quotePath(at string) string {
	return `"` + strings.NewReplacer("%", "%%", `"`, `\"`, `\`, `\\`).Replace(at) + `"`
}
