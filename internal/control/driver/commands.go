package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/render"
)

// maxActionOutput bounds the output that an action's record keeps. It keeps the end.
const maxActionOutput = 32 << 10

// errTimeout marks a command that was killed at its own time-out.
var errTimeout = errors.New("its timeout passed")

// invocation is one of the user's commands, about to run.
type invocation struct {
	model.Command
	name string
	// on is the instance that it concerns, or nil for the group.
	on    *model.Subject
	extra []string
	// data, if set, expands the templates in it.
	data *render.Data
	// changes says that it may change something, so that it must not overlap with an earlier run.
	changes bool
	// feed takes the place of the document on standard input, and stream gets standard output.
	feed   io.Reader
	stream io.Writer
	// hook says that it gets the input of a hook, with state, and question that exit code 1 may be a no.
	hook, question bool
	state          hookState
	// dir, flavor and at are set for the program of a flavor, as in model.Script.
	dir    string
	flavor json.RawMessage
	at     *model.Remains
}

func (j *job) run(ctx context.Context, c invocation) (out model.Output, err error) {
	req := command.Request{Exec: model.Exec{Args: c.Command.Command, Env: j.variables(nil), Stdin: j.input(c), Tail: true, Stream: c.stream}, Dir: cmp.Or(c.dir, j.dir)}
	if c.feed != nil {
		req.Stdin, req.Feed = nil, c.feed
	}
	if files := j.filesOf(c.on); files != "" {
		c.extra = append(slices.Clone(c.extra), "EBB_FILES="+files)
		if c.data != nil {
			c.data.Files = files
		}
	}
	if c.data != nil {
		if req.Args, err = c.data.List(req.Args); err != nil {
			return out, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	plain, secret, err := j.environment(c.Env, c.data)
	if err != nil {
		return out, fmt.Errorf("%s: %w", c.name, err)
	}
	serial, beside := j.group.ID, c.on
	if c.on != nil {
		req.Env, serial = c.on.Env, c.on.ID
	} else if serving := j.Scene.Serving(); c.Where == model.OnHost && len(serving) > 0 {
		if beside, err = j.subject(serving[0]); err != nil {
			return out, err
		}
	}
	req.Env = slices.Concat(req.Env, c.extra, plain, secret)
	if c.changes {
		req.Serial = serial + "." + strings.ReplaceAll(j.Name, "/", "_")
		req.Serial = strings.TrimSuffix(req.Serial, ".")
	}
	if err := j.move(&req, c, beside); err != nil {
		return out, fmt.Errorf("%s: %w", c.name, err)
	}
	if c.Timeout > 0 && c.Timeout != model.Forever {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout.Std(), fmt.Errorf("%w (%s)", errTimeout, c.Timeout))
		defer cancel()
	}
	if out, err = j.Runner.Run(ctx, req); err != nil {
		err = fmt.Errorf("%s: %w", c.name, err)
	}
	j.show(req, out)
	return out, err
}

// move sends a command to the machine that it is to run on. The program of a flavor takes its folder along.
func (j *job) move(req *command.Request, c invocation, beside *model.Subject) (err error) {
	var host *model.Host
	switch {
	case c.at != nil:
		host, err = j.hostOfRemains(*c.at)
	case c.Where == model.OnHost:
		host, err = j.hostOf(beside)
	}
	switch {
	case host == nil:
		return err
	case c.dir != "":
		return req.MoveWith(host, []string{"."})
	}
	return req.MoveTo(host, beside.Included)
}

// filesOf returns the folder of an instance's rendered files, if it has one.
func (j *job) filesOf(s *model.Subject) string {
	if s == nil || !s.Spec.HasFiles() && !s.Spec.Flavored() {
		return ""
	}
	provider, _ := j.providerAt(j.groupOf(s.Instance).SiteOf(s.Instance)) // a hook can do without
	if keeper, ok := provider.(model.FileKeeper); ok {
		return keeper.FilesDir(s)
	}
	return ""
}

// hostOf returns the machine of an instance, or nil if that is the controller's.
func (j *job) hostOf(s *model.Subject) (*model.Host, error) {
	switch {
	case s == nil && j.group.Spec.Hosts != "":
		return nil, errors.New("no instance serves, so there is no host to run it on")
	case s == nil:
	case s.On != nil:
		return s.On, nil
	case s.Host != "":
		return nil, fmt.Errorf("the host of %s is gone", s.Name)
	case isMachine(s):
		return s.Self, nil
	}
	return nil, nil
}

// isMachine reports whether the instance is itself a machine, and another than the controller's.
func isMachine(s *model.Subject) bool {
	if s.Self == nil || s.Spec.Traits.RunsUnits {
		return false
	}
	ip, _ := netip.ParseAddr(s.Address)
	return s.Self.SSHAddress != "" || s.Spec.Traits.Borrowed || s.Address != "" && s.Address != "localhost" && !ip.IsLoopback()
}

// cleanUp prefers the spec's present command, so that a broken one can be fixed.
func (j *job) cleanUp(ctx context.Context) error {
	s, err := j.subject(j.Instance)
	if err != nil {
		return err
	}
	c, known := j.group.Spec.Cleanups[j.Name]
	for _, queued := range s.Cleanups {
		if !known && queued.Name == j.Name {
			c = queued.Command
		}
	}
	out, err := j.run(ctx, invocation{Command: c, name: "cleanup " + j.Name, on: s, changes: true})
	return cmp.Or(err, command.Failure("cleanup "+j.Name, out))
}

// exec runs a command in an instance if its provider can, and otherwise on its machine.
func (j *job) exec(ctx context.Context, in *model.Instance, e model.Exec) (model.Output, error) {
	provider, s, err := j.locate(in)
	if err != nil {
		return model.Output{}, err
	}
	if keeper, ok := provider.(model.FileKeeper); ok {
		s.Env = append(s.Env, "EBB_FILES="+keeper.FilesDir(s))
	}
	e.Env = slices.Concat(s.Env, e.Env)
	if executor, ok := provider.(model.Executor); ok {
		return executor.Exec(ctx, s, e)
	}
	req := command.Request{Exec: e, Dir: j.dir}
	host, err := j.hostOf(s)
	if host != nil {
		err = req.MoveTo(host, s.Included)
	}
	if err != nil {
		return model.Output{}, err
	}
	return j.Runner.Run(ctx, req)
}

func (j *job) act(ctx context.Context, result *model.Result) error {
	j.learn()
	out, err := j.exec(ctx, j.Instance, model.Exec{Args: j.Action.Command, Tail: true})
	text := j.secrets.mask(string(out.Stdout) + string(out.Stderr))
	if len(text) > maxActionOutput {
		text = "[earlier output is left out]\n" + text[len(text)-maxActionOutput:]
	}
	result.ExitCode, result.Output = out.Code, strings.ToValidUTF8(text, "\uFFFD")
	return err
}
