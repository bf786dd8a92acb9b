// Package scripted keeps instances on a machine by sending it sh scripts, so that it needs no agent.
// It is a provider but for the way that units run, which an Init supplies.
package scripted

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

//go:embed instance.sh
var instanceLibrary string

// Init is a way to run units. Its scripts can use the functions and variables of instance.sh.
type Init interface {
	// Library defines the functions that instance.sh lists at its top.
	Library() string
	// Prepare returns commands to run before any unit is started.
	Prepare(s *model.Subject, units []Program) (string, error)
	// Launch returns commands that start a unit which does not run.
	Launch(s *model.Subject, p Program) (string, error)
}

// Program is a unit as it runs on its machine.
type Program struct {
	model.Unit
	// Args and Environ are complete, with ebb's binary and with secrets.
	Args    []string
	Environ []string
	WorkDir string
}

// CheckRunnable returns a command that fails, and says why, unless the program is there to be run.
func (p Program) CheckRunnable() string {
	var search string
	for _, v := range p.Environ {
		if value, ok := strings.CutPrefix(v, "PATH="); ok {
			search = value
		}
	}
	return "runnable " + shell.Quote(p.Name, p.WorkDir, search, p.Args[0]) + "\n"
}

// Provider is a model.Provider, Refresher, LogReader, FileKeeper, Stager and VolumeChecker.
type Provider struct {
	kind   string
	init   Init
	env    adapter.Env
	binary *binary
	looks  looks
	exits  exits
}

// New returns a provider that keeps its folders under the name kind.
func New(kind string, init Init, env adapter.Env) *Provider {
	return &Provider{kind: kind, init: init, env: env, binary: newBinary(env), exits: exits{env: env}}
}

// header is the library of each script for a machine. h is nil for the controller's.
func (p *Provider) header(h *model.Host) string {
	base := "base=" + shell.Quote(p.env.Home) + " chosen=1"
	if h != nil {
		base = chooseBase(h)
	}
	return fmt.Sprintf("%s\n%s\nroot=$base/%s\n%s\n", instanceLibrary, base, shell.Quote(p.kind), p.init.Library())
}

// chooseBase sets $base to the folder that holds all that ebb keeps on a host.
func chooseBase(h *model.Host) string {
	return "choose_base " + shell.Quote(strings.TrimPrefix(h.SSH.Dir, "~/"))
}

// about starts a script for one instance.
func about(s *model.Subject) string {
	seconds := (min(s.StopTimeout.Milliseconds(), maxStopMillis) + 999) / 1000
	return fmt.Sprintf("dir=%s id=%s stop_timeout=%d\n", instanceFolder(s), shell.Quote(s.ID), seconds)
}

// instanceFolder returns an expression of the shell.
func instanceFolder(s *model.Subject) string {
	if s.Handle != "" {
		return shell.Quote(s.Handle)
	}
	return `"$root"/` + shell.Quote(unitdir.Root("").Instance(s.Instance))
}

// maxStopMillis keeps a time-out of forever within a shell's arithmetic.
const maxStopMillis = 1000 << 30

func (p *Provider) call(ctx context.Context, s *model.Subject, script string) (string, error) {
	if err := checkHost(s); err != nil {
		return "", err
	}
	return p.run(ctx, s.On, about(s)+script)
}

// callApart is call in a shell of its own, for a script that runs a user's command or streams its output.
func (p *Provider) callApart(ctx context.Context, s *model.Subject, script string, stream io.Writer) error {
	if err := checkHost(s); err != nil {
		return err
	}
	req := command.Script{Host: s.On, Library: p.header(s.On), Text: about(s) + script}.Request()
	req.Stream = stream
	out, err := p.env.Runner.Run(ctx, req)
	return cmp.Or(err, failure(s.On, out))
}

func checkHost(s *model.Subject) error {
	if s.Host != "" && s.On == nil {
		return fmt.Errorf("the host of %s is no longer known", s.Name)
	}
	return nil
}

func (p *Provider) run(ctx context.Context, h *model.Host, script string) (string, error) {
	out, err := p.env.Runner.RunScript(ctx, command.Script{Host: h, Library: p.header(h), Text: script})
	if err = cmp.Or(err, failure(h, out)); err != nil {
		return "", err
	}
	return string(out.Stdout), nil
}

func failure(h *model.Host, out model.Output) error {
	if out.Code == 0 {
		return nil
	}
	said := cmp.Or(command.LastLines(string(out.Stderr), 5), "a script exited with "+strconv.Itoa(out.Code))
	if h != nil {
		said = "on host " + h.Name + ": " + said
	}
	return scriptError(said)
}

// scriptError is what a script said that has run and failed.
type scriptError string

func (e scriptError) Error() string { return string(e) }

// FilesDir is known once Create's handle is recorded.
func (p *Provider) FilesDir(s *model.Subject) string { return unitdir.Files(s.Handle) }

// Create makes the instance's folder and volumes.
func (p *Provider) Create(ctx context.Context, s *model.Subject) (model.Placement, error) {
	var script strings.Builder
	script.WriteString(checkPresent(s) + p.folderScript(s))
	names := slices.Sorted(maps.Keys(s.Volumes))
	for _, name := range names {
		if v := s.Volumes[name]; v.Path == "" {
			fmt.Fprintf(&script, "make_volume \"$root\"/%s\n", shell.Quote(unitdir.Root("").Volume(v.ID)))
		} else {
			fmt.Fprintf(&script, "printf '%%s\\n' %s\n", shell.Quote(v.Path))
		}
	}
	said, err := p.call(ctx, s, script.String()+`printf '%s\n' "$dir"`)
	if err != nil {
		return model.Placement{}, err
	}
	paths := strings.Split(strings.TrimSuffix(said, "\n"), "\n")
	if len(paths) != len(names)+1 || !path.IsAbs(paths[len(names)]) {
		return model.Placement{}, fmt.Errorf("cannot read where %s was made: %q", s.Name, said)
	}
	placed := model.Placement{Machine: model.Machine{Address: "127.0.0.1"}, Handle: paths[len(names)], Volumes: map[string]string{}}
	for i, name := range names {
		placed.Volumes[name] = paths[i]
	}
	if s.On != nil {
		placed.Address, placed.Zone = s.On.Address, s.On.Zone
	}
	return placed, nil
}

// folderScript makes, locks and labels the instance's folder, and leaves a script in it that destroys it.
func (p *Provider) folderScript(s *model.Subject) string {
	remove := about(s) + "destroy " + shell.Quote(reversed(s)...)
	version := sha256.Sum256([]byte(p.header(s.On) + remove))
	return fmt.Sprintf("establish\n%sput_remover %x %s\n", Put(`"$dir/labels"`, unitdir.Labels(s.Instance)), version[:8], shell.Quote(remove))
}

// Put returns a command that gives a file this content. target is an expression of the shell.
func Put(target, content string) string {
	return "put " + target + " " + shell.Quote(shell.Escape(content)) + "\n"
}

func reversed(s *model.Subject) []string {
	names := unitdir.UnitNames(s)
	slices.Reverse(names)
	return names
}

// Start runs the units that do not run.
func (p *Provider) Start(ctx context.Context, s *model.Subject) error {
	programs, err := p.programs(s)
	if err != nil {
		return err
	}
	prepare, err := p.init.Prepare(s, programs)
	if err != nil {
		return err
	}
	var script strings.Builder
	script.WriteString(prepare)
	for i, u := range programs {
		launch, err := p.launch(s, u, i == 0)
		if err != nil {
			return fmt.Errorf("cannot start unit %s: %w", u.Name, err)
		}
		fmt.Fprintf(&script, "if running %[1]s; then keep %[1]s; else\n%[2]s\nfi\n", shell.Quote(u.Name), launch)
	}
	return p.supplied(ctx, s, script.String())
}

// supplied runs a script once the instance's host has ebb's binary and the included files, as far as its
// units need them. Mostly it has, and then this takes one round trip.
func (p *Provider) supplied(ctx context.Context, s *model.Subject, script string) error {
	const lacking = "lacking"
	begin, check := checkPresent(s)+p.folderScript(s), "true"
	builtin := s.On != nil && slices.ContainsFunc(s.Units, func(u model.Unit) bool { return u.Builtin })
	if builtin {
		name, err := p.binary.name()
		if err != nil {
			return err
		}
		check = fmt.Sprintf("drop_binaries %[1]s; have_binary %[1]s", shell.Quote(name))
	}
	included, err := includedFor(s)
	if err != nil {
		return err
	}
	if included.paths != nil {
		check += " && has_included " + shell.Quote(included.digest)
	}
	if said, err := p.call(ctx, s, begin+check+" || { printf "+lacking+"; exit 0; }\n"+script); err != nil || said != lacking {
		return err
	}
	if builtin {
		if err := p.deliver(ctx, s); err != nil {
			return err
		}
	}
	if err := p.copyIncluded(ctx, s, included); err != nil {
		return err
	}
	_, err = p.call(ctx, s, begin+script)
	return err
}

// launch returns what to do about a unit that is down.
func (p *Provider) launch(s *model.Subject, u Program, main bool) (string, error) {
	script := "halt " + shell.Quote(u.Name) + "\n"
	if main {
		script = "halt_all " + shell.Quote(reversed(s)...) + "\n"
	}
	switch staysDown := s.Revive && !u.Revives; {
	case staysDown && main:
		return script + "exit 0", nil
	case staysDown:
		return script, nil
	}
	files, err := putFiles(u.Unit)
	if err != nil {
		return "", err
	}
	start, err := p.init.Launch(s, u)
	return script + files + Put(loadedNote(u.Unit), unitdir.Digest(u.Unit)) + start, err
}

func loadedNote(u model.Unit) string { return `"$dir"/` + shell.Quote(u.Name+".loaded") }

func putFiles(u model.Unit) (script string, err error) {
	names, err := unitdir.FileNames(u)
	for _, name := range names {
		script += "put_file " + shell.Quote(name, shell.Escape(u.Files[name]), u.User) + "\n"
	}
	return script, err
}

func (p *Provider) programs(s *model.Subject) ([]Program, error) {
	if s.Handle == "" {
		return nil, fmt.Errorf("%s has not been made yet", s.Name)
	}
	var programs []Program
	for _, u := range s.Units {
		binary, folder := p.env.Binary, s.Dir
		if s.On != nil {
			folder = workDir(s)
		}
		if s.On != nil && u.Builtin {
			name, err := p.binary.name()
			if err != nil {
				return nil, err
			}
			binary = path.Join(s.Handle, name)
		}
		program := Program{Unit: u, Args: unitdir.Command(u, binary), Environ: unitdir.Env(u, s.Handle), WorkDir: folder}
		if err := shell.CheckEnv(program.Environ); err != nil {
			return nil, fmt.Errorf("cannot start unit %s: %w", u.Name, err)
		}
		programs = append(programs, program)
	}
	return programs, nil
}

// Adopt runs commands of the Init that make a running program the instance's main unit.
func (p *Provider) Adopt(ctx context.Context, s *model.Subject, script string) error {
	return p.Change(ctx, s, script+"\n"+Put(loadedNote(model.Unit{Name: s.Spec.Units[0].Name}), ""))
}

// Change runs commands of the Init on an instance, whose folder it first brings up to date.
func (p *Provider) Change(ctx context.Context, s *model.Subject, script string) error {
	_, err := p.call(ctx, s, p.folderScript(s)+script)
	return err
}

// IfExists runs commands of the Init on an instance, unless that is gone.
func (p *Provider) IfExists(ctx context.Context, s *model.Subject, script string) error {
	_, err := p.call(ctx, s, "if lock; then\n"+script+"\nfi")
	return err
}

// Stop ends the units in reverse order.
func (p *Provider) Stop(ctx context.Context, s *model.Subject) error {
	p.exits.expect(s)
	if s.Phase == model.Restarting && s.Reason == model.ForUpdate {
		return p.IfExists(ctx, s, "each_unit unsupervise_until_launch\nhalt_all "+shell.Quote(reversed(s)...))
	}
	return p.IfExists(ctx, s, "each_unit unsupervise\nhalt_all "+shell.Quote(reversed(s)...))
}

// Destroy stops the instance and removes its folder.
func (p *Provider) Destroy(ctx context.Context, s *model.Subject) error {
	p.exits.expect(s)
	_, err := p.call(ctx, s, "destroy "+shell.Quote(reversed(s)...))
	if err == nil {
		p.exits.forget(func(u watched) bool { return u.id == s.ID })
	}
	return err
}

// Forget stops watching a group's units.
func (p *Provider) Forget(group model.GroupKey) {
	p.exits.forget(func(u watched) bool { return u.group == group })
}

// Close stops watching. The units run on.
func (p *Provider) Close() error {
	p.exits.close()
	return nil
}

// Refresh writes the files, and reloads the running units that have not loaded them.
func (p *Provider) Refresh(ctx context.Context, s *model.Subject) error {
	programs, err := p.programs(s)
	if err != nil {
		return err
	}
	var writes, reloads strings.Builder
	for _, u := range programs {
		files, err := putFiles(u.Unit)
		if err != nil {
			return err
		}
		writes.WriteString(files)
		if len(u.Reload) > 0 {
			fmt.Fprintf(&reloads, "if stale %[1]s; then\n"+
				"(cd %[2]s && export EBB_PID=\"$pid\" %[3]s && exec %[4]s) >/dev/null 9<&- || fail cannot reload unit %[5]s: its command exited with $?\n%[6]sfi\n",
				shell.Quote(u.Name, unitdir.Digest(u.Unit)), shell.Quote(u.WorkDir), shell.Quote(u.Environ...), shell.Quote(u.Reload...),
				shell.Quote(u.Name), Put(loadedNote(u.Unit), unitdir.Digest(u.Unit)))
		}
	}
	return p.callApart(ctx, s, "lock || fail \"$dir is gone\"\n"+writes.String()+reloads.String(), nil)
}

// Logs writes a unit's output to w.
func (p *Provider) Logs(ctx context.Context, s *model.Subject, opts model.LogOptions, w io.Writer) error {
	name, err := unitdir.LogUnit(s, opts)
	if err != nil {
		return err
	}
	script := "show_log " + shell.Quote(name, strconv.Itoa(max(0, opts.Tail)), strconv.FormatBool(opts.Follow))
	if err = p.callApart(ctx, s, script, w); opts.Follow && ctx.Err() != nil {
		return nil
	}
	return err
}
