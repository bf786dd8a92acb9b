package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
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
}

func (j *job) run(ctx context.Context, c invocation) (out model.Output, err error) {
	req := command.Request{Exec: model.Exec{Args: c.Command.Command, Env: j.variables(nil), Stdin: j.input(c.on), Tail: true, Stream: c.stream}, Dir: j.dir}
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
	if c.Where == model.OnHost {
		if err := j.route(&req, beside); err != nil {
			return out, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	if c.Timeout > 0 && c.Timeout != model.Forever {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout.Std(), fmt.Errorf("%w (%s)", errTimeout, c.Timeout))
		defer cancel()
	}
	if out, err = j.Runner.Run(ctx, req); err != nil {
		err = fmt.Errorf("%s: %w", c.name, err)
	}
	return out, err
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

// route sends a request to the machine of an instance, if that is not the controller's.
func (j *job) route(req *command.Request, s *model.Subject) error {
	switch {
	case s == nil && j.group.Spec.Hosts != "":
		return errors.New("no instance serves, so there is no host to run it on")
	case s == nil:
	case s.On != nil:
		return req.MoveTo(s.On, s.Included)
	case s.Host != "":
		return fmt.Errorf("the host of %s is gone", s.Name)
	case isMachine(s):
		return req.MoveTo(s.Self, s.Included)
	}
	return nil
}

// isMachine reports whether the instance is itself a machine, and another than the controller's.
func isMachine(s *model.Subject) bool {
	if s.Self == nil || s.Spec.Traits.RunsUnits {
		return false
	}
	ip, _ := netip.ParseAddr(s.Address)
	return s.Self.SSHAddress != "" || s.Spec.Traits.Borrowed || s.Address != "" && s.Address != "localhost" && !ip.IsLoopback()
}

func (j *job) hookInvocation(op model.Op, s *model.Subject) invocation {
	asks := op.Asks() || op == model.OpSettled || op == model.OpLeader
	c := invocation{Command: j.group.Spec.Hooks[op], name: "the " + string(op) + " hook", on: s, changes: !asks}
	if j.Successor != nil {
		c.extra = []string{"EBB_SUCCESSOR=" + j.Successor.Name}
	}
	return c
}

// hook runs a hook that has nothing to say but whether it succeeded.
func (j *job) hook(ctx context.Context, op model.Op, s *model.Subject, env ...string) error {
	c := j.hookInvocation(op, s)
	c.extra = append(c.extra, env...)
	return j.succeed(ctx, c)
}

func (j *job) succeed(ctx context.Context, c invocation) error {
	out, err := j.run(ctx, c)
	if err != nil {
		return err
	}
	return command.Failure(c.name, out)
}

// ask runs a question. It returns the reason for a no, and an error if the answer is unknown.
func (j *job) ask(ctx context.Context, c invocation) (no string, err error) {
	out, err := j.run(ctx, c)
	switch {
	case err != nil:
		return "", err
	case out.Code != 1:
		return "", command.Failure(c.name, out)
	}
	if said := command.LastLines(string(out.Stderr), 5); said != "" {
		return c.name + " says no: " + said, nil
	}
	return c.name + " says no", nil
}

func (j *job) hookStep(ctx context.Context, result *model.Result) error {
	s, err := j.subject(j.Instance)
	if err != nil {
		return err
	}
	c := j.hookInvocation(j.Op, s)
	switch j.Op {
	case model.OpCanLeave, model.OpHasLeft:
		no, err := j.ask(ctx, c)
		switch {
		case no == "":
			return err
		case j.Op == model.OpCanLeave:
			return &model.RefusedError{Reason: no}
		}
		return &model.PendingError{Reason: no}
	case model.OpDrain:
		out, err := j.run(ctx, c)
		if err == nil {
			err = command.Failure(c.name, out)
		}
		if err == nil {
			var ok bool
			if result.Remaining, ok = parseRemaining(out.Stdout); !ok {
				err = fmt.Errorf("the drain hook must print how much is left as its last line, and printed %s", j.quote(out.Stdout))
			}
		}
		return err
	default:
		return j.succeed(ctx, c)
	}
}

// parseRemaining reads the last line of a drain hook. Silence is not zero.
func parseRemaining(stdout []byte) (int64, bool) {
	left, err := strconv.ParseUint(command.LastLines(string(stdout), 1), 10, 62)
	return int64(left), err == nil
}

// quote returns the last line of an output for a message. Secrets go first, while they are still whole.
func (j *job) quote(stdout []byte) string {
	j.learn()
	return fmt.Sprintf("%.80q", command.LastLines(j.secrets.mask(string(stdout)), 1))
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
	return j.succeed(ctx, invocation{Command: c, name: "cleanup " + j.Name, on: s, changes: true})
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
	if err := j.route(&req, s); err != nil {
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
