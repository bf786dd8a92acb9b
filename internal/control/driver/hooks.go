package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

func (j *job) hookInvocation(op model.Op, s *model.Subject) invocation {
	c := invocation{Command: j.group.Spec.Hooks[op], name: "the " + string(op) + " hook", on: s, hook: true, changes: op.Changes()}
	if c.question = !c.changes && op != model.OpLeader; j.Successor != nil {
		c.extra = []string{"EBB_SUCCESSOR=" + j.Successor.Name}
	}
	return c
}

// hook runs a hook that has nothing to say but whether it succeeded.
func (j *job) hook(ctx context.Context, op model.Op, s *model.Subject, env ...string) error {
	c := j.hookInvocation(op, s)
	c.extra = append(c.extra, env...)
	_, err := j.ask(ctx, c)
	return err
}

// ask runs a hook or a health command, and stores what it sets. The error is Refused for a no, and
// Pending for a not yet.
func (j *job) ask(ctx context.Context, c invocation) (out model.Output, err error) {
	lead, began := j.Scene.Lead().ID, time.Now()
	if c.hook {
		if c.state, err = j.states.get(ctx, lead); err != nil {
			return out, err
		}
	}
	out, err = j.run(ctx, c)
	var assignments []string
	if c.hook {
		out.Stdout, assignments = cutStateLines(out.Stdout, err == nil && out.Code == 0)
	}
	if err == nil {
		err = c.answer(out)
	}
	if len(assignments) > 0 && !c.changes {
		err = fmt.Errorf("%s only asks, and may not set state", c.name)
	} else if len(assignments) > 0 { // whatever became of it, since it may say how far it has come
		err = cmp.Or(j.states.set(context.WithoutCancel(ctx), lead, assignments), err)
	}
	j.note(c, err, time.Since(began))
	return out, err
}

// answer reads an exit code.
func (c *invocation) answer(out model.Output) error {
	said := command.LastLines(string(out.Stderr), 5)
	if said != "" {
		said = ": " + said
	}
	switch {
	case out.Code == model.ExitNo && c.Strict, out.Code == 1 && c.question && !c.Strict:
		return model.Refusef("%s says no%s", c.name, said)
	case out.Code == model.ExitNotYet:
		return model.Pendingf("%s says not yet%s", c.name, said)
	}
	return command.Failure(c.name, out)
}

func (j *job) hookStep(ctx context.Context, result *model.Result) error {
	s, err := j.subject(j.Instance)
	if err != nil {
		return err
	}
	out, err := j.ask(ctx, j.hookInvocation(j.group.Spec.HookFor(j.Op, j.Instance), s))
	switch {
	case j.Op == model.OpHasLeft && answerOf(err) == answerNo:
		return model.Pendingf("%v", err)
	case j.Op != model.OpDrain || err != nil:
		return err
	}
	var ok bool
	if result.Remaining, ok = command.Remaining(out); !ok {
		return fmt.Errorf("the drain hook must print how much is left as its last line, and printed %s", j.quote(out.Stdout))
	}
	if result.Remaining > 0 {
		result.Message = command.LastLines(string(out.Stderr), 5)
	}
	return nil
}

// quote returns the last line of an output for a message. Secrets go first, while they are still whole.
func (j *job) quote(stdout []byte) string {
	j.learn()
	return fmt.Sprintf("%.80q", command.LastLines(j.secrets.mask(string(stdout)), 1))
}

// script runs the program of a flavor as a hook.
func (j *job) script(ctx context.Context, s model.Script) (model.Output, error) {
	c := invocation{
		Command: s.Command, name: "the flavor's " + string(s.Step) + " step", dir: s.Dir, extra: s.Extra, flavor: s.Input,
		hook: true, changes: s.Changes, feed: s.Feed, stream: s.Stream, at: s.At,
	}
	if c.Strict = true; j.Successor != nil {
		c.extra = append(slices.Clone(c.extra), "EBB_SUCCESSOR="+j.Successor.Name)
	}
	if s.On != nil {
		var err error
		if c.on, err = j.subject(j.record(s.On)); err != nil {
			return model.Output{}, err
		}
	}
	return j.ask(ctx, c)
}

// Hooks returns the hooks of a group, and the steps of its flavor's program, that can be run by hand.
func (d *Driver) Hooks(spec *model.GroupSpec) (hooks []model.Op) {
	for op := range spec.Hooks {
		hooks = append(hooks, op)
	}
	if spec.Flavored() {
		flavor, _ := d.flavor(spec.Flavor) // one that cannot be opened has none
		if scripted, ok := flavor.(model.Scripted); ok {
			hooks = append(hooks, scripted.Declared()...)
		}
	}
	// These read or write data, or concern something that only a change has.
	others := []model.Op{
		model.OpSnapshot, model.OpVerifySnapshot, model.OpRestore, model.OpExport, model.OpInspect,
		model.OpLinkJoined, model.OpLinkDeparted, model.OpRemoveStray, model.OpRotate,
	}
	slices.Sort(hooks)
	return slices.DeleteFunc(slices.Compact(hooks), func(op model.Op) bool { return slices.Contains(others, op) })
}

// RunHook runs one of Hooks for an instance, as a step would. A hook of the spec comes before a flavor's step.
func (d *Driver) RunHook(ctx context.Context, scene *model.Scene, in *model.Instance, op model.Op) (*model.HookRun, error) {
	call := &model.Call{Op: op, Scene: scene, Instance: in, Timeout: scene.Group.Spec.Deadline.Std()}
	if slices.Contains([]model.Op{model.OpCanLeave, model.OpHandoff, model.OpDrain, model.OpLeave, model.OpHasLeft}, op) {
		call.Reason, call.Leavers = model.ForShrink, []*model.Instance{in}
	}
	if i := slices.IndexFunc(scene.Serving(), func(other *model.Instance) bool { return other.ID != in.ID }); i >= 0 && op == model.OpHandoff {
		call.Successor = scene.Serving()[i]
	}
	ctx, cancel := context.WithTimeout(ctx, call.Timeout)
	defer cancel()
	j := d.job(ctx, call)
	j.learn()
	j.shown = &model.HookRun{}
	err := panics.Catch(func() (err error) {
		if !j.group.Spec.HasHook(op) {
			return withFlavor(j, func(f model.Scripted) error { return f.RunStep(ctx, j.cluster(), op, j.Instance.Info()) })
		}
		if op == model.OpDrain { // its output counts too
			return j.hookStep(ctx, &model.Result{})
		}
		var s *model.Subject
		if op != model.OpSettled && op != model.OpLeader && op != model.OpBeforeChange {
			if s, err = j.subject(j.Instance); err != nil {
				return err
			}
		}
		return j.hook(ctx, op, s)
	})
	if j.shown.Command == nil {
		return nil, d.secrets.maskError(cmp.Or(err, errors.New("the hook was not run")))
	}
	if j.shown.Answer = "it " + answerOf(err); answerOf(err) == answerFailed && j.shown.ExitCode == 0 {
		j.shown.Answer += ": " + d.secrets.mask(err.Error())
	}
	return j.shown, nil
}

// show keeps a run for RunHook, with its secrets masked.
func (j *job) show(req command.Request, out model.Output) {
	if j.shown == nil {
		return
	}
	text := func(data []byte) string { return strings.ToValidUTF8(j.secrets.mask(string(data)), "\uFFFD") }
	*j.shown = model.HookRun{Command: req.Args, Input: json.RawMessage(text(req.Stdin)), Stdout: text(out.Stdout), Stderr: text(out.Stderr), ExitCode: out.Code}
	if !json.Valid(j.shown.Input) { // a secret was part of its syntax
		j.shown.Input = json.RawMessage(strconv.Quote(string(j.shown.Input)))
	}
	for _, variable := range req.Env {
		j.shown.Env = append(j.shown.Env, j.secrets.mask(variable))
	}
}
