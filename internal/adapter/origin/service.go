package origin

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Service is a running service of systemd.
type Service struct {
	Name, User string
	// Text is its unit file with the drop-ins.
	Text string
	// Written is its command as the unit has it, split at spaces. Args, Env and Dir are its main
	// process's, which some programs overwrite.
	Written, Args, Env []string
	Dir, Executable    string

	run shell
}

// Abs returns a path as the service's process sees it.
func (s *Service) Abs(file string) string {
	if path.IsAbs(file) {
		return path.Clean(file)
	}
	return path.Join(s.Dir, file)
}

// Read returns the content of files on the service's machine. The path may be a pattern.
func (s *Service) Read(ctx context.Context, pattern string) (string, error) {
	return s.run(ctx, `IFS=; for file in $1; do [ -e "$file" ] || [ "$file" = "${file#*\*}" ] || continue; cat -- "$file" || exit; echo; done`, s.Abs(pattern))
}

// shell runs a script with arguments on a member's machine.
type shell func(ctx context.Context, script string, args ...string) (string, error)

const prelude = `manager=$1; shift
[ -n "$manager" ] || if [ "$(id -u)" = 0 ]; then manager=system; else manager=user; fi
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}"
ctl() { systemctl "--$manager" --no-pager "$@"; }
`

// Inspect finds the service, among those that match unit, whose main process listens on the member's
// client port.
func Inspect(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, manager, unit string) (*Service, error) {
	run := func(ctx context.Context, script string, args ...string) (string, error) {
		out, err := c.Exec(ctx, in, model.Exec{Args: append([]string{"sh", "-c", prelude + script, "sh", manager}, args...)})
		if err == nil {
			err = command.Failure("a look at its machine", out)
		}
		return string(out.Stdout), err
	}
	unit = strings.TrimSuffix(unit, ".service")
	if strings.HasSuffix(unit, "@") {
		unit += "*"
	}
	list, err := run(ctx, `ctl list-units --plain --no-legend --full --state=active -- "$1"`, unit+".service")
	if err != nil {
		return nil, err
	}
	var names []string
	for line := range strings.Lines(list) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		names = append(names, name)
		sockets, err := run(ctx, `pid=$(ctl show --value -p MainPID -- "$1") || exit; [ "$pid" != 0 ] || exit 0
[ -r /proc/$pid/fd ] || { echo "cannot look into $1: that takes root, or sudo on a host" >&2; exit 1; }
ls -l /proc/$pid/fd; cat /proc/$pid/net/tcp /proc/$pid/net/tcp6; true`, name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(parseListeners(sockets), func(at netip.AddrPort) bool { return serves(at, in) }) {
			s := &Service{Name: name, run: run}
			return s, s.read(ctx)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no service %s.service is active on its machine", unit)
	}
	return nil, fmt.Errorf("its port is not held by the main process of %s", strings.Join(names, " or "))
}

func serves(at netip.AddrPort, in *model.InstanceInfo) bool {
	ip, err := netip.ParseAddr(in.Address)
	return int(at.Port()) == in.Ports[ClientPort] && (err != nil || at.Addr().IsUnspecified() || at.Addr() == ip)
}

func (s *Service) read(ctx context.Context) error {
	var written, args, env string
	for script, into := range map[string]*string{
		`ctl show --value -p User -- "$1"`: &s.User, `ctl show --value -p ExecStart -- "$1"`: &written, `ctl cat -- "$1"`: &s.Text,
		`cat "$proc/cmdline"`: &args, `cat "$proc/environ"`: &env, `readlink -v "$proc/cwd"`: &s.Dir, `readlink -v "$proc/exe"`: &s.Executable,
	} {
		out, err := s.run(ctx, `proc=/proc/$(ctl show --value -p MainPID -- "$1"); `+script, s.Name)
		if err != nil {
			return err
		}
		*into = strings.TrimSuffix(out, "\n")
	}
	_, written, _ = strings.Cut(written, "argv[]=")
	written, _, _ = strings.Cut(written, " ; ignore_errors=")
	words := func(text string) []string { return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00") }
	s.Written, s.Args, s.Env = strings.Fields(written), words(args), words(env)
	s.Executable = strings.TrimSuffix(s.Executable, " (deleted)") // after an upgrade of its package
	return nil
}

var socketLink = regexp.MustCompile(`socket:\[(\d+)\]`)

// parseListeners reads a process's open files followed by the kernel's tables of TCP sockets, and
// returns where the process listens.
func parseListeners(text string) []netip.AddrPort {
	const local, state, inode, listening = 1, 3, 9, "0A"
	own := map[string]bool{}
	for _, match := range socketLink.FindAllStringSubmatch(text, -1) {
		own[match[1]] = true
	}
	var listeners []netip.AddrPort
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) <= inode || fields[state] != listening || !own[fields[inode]] {
			continue
		}
		address, number, _ := strings.Cut(fields[local], ":")
		raw, errAddress := hex.DecodeString(address)
		port, errPort := strconv.ParseUint(number, 16, 16)
		for word := range slices.Chunk(raw, 4) {
			slices.Reverse(word) // each is in the byte order of the machine, taken to be little-endian
		}
		if ip, ok := netip.AddrFromSlice(raw); ok && errAddress == nil && errPort == nil {
			listeners = append(listeners, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
		}
	}
	return listeners
}
