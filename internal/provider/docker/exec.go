package docker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"syscall"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Exec runs a command in the main unit's container.
func (p *provider) Exec(ctx context.Context, s *model.Subject, e model.Exec) (model.Output, error) {
	d, err := p.daemonOf(s)
	if err != nil {
		return model.Output{}, err
	}
	b, err := d.boxOf(ctx, s, "")
	if err != nil {
		return model.Output{}, err
	}
	return d.exec(ctx, b.ID, e)
}

// exec hangs up when ctx ends. The Engine API has no call that kills the command.
func (d *daemon) exec(ctx context.Context, id string, e model.Exec) (model.Output, error) {
	run, err := d.ExecCreate(ctx, id, client.ExecCreateOptions{
		Cmd: e.Args, Env: e.Env, AttachStdin: e.Input() != nil, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return model.Output{}, err
	}
	stream, err := d.ExecAttach(ctx, run.ID, client.ExecAttachOptions{})
	if err != nil {
		return model.Output{}, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	if input := e.Input(); input != nil {
		// A command need not read its input, so failing to send it is not an error.
		panics.Go(func() {
			_, _ = io.Copy(stream.Conn, input)
			_ = stream.CloseWrite()
		})
	}
	kept := command.NewCapture(e)
	_, err = stdcopy.StdCopy(kept.Stdout, kept.Stderr, stream.Reader)
	out, tooLong := kept.Output()
	switch {
	case tooLong != nil:
		return model.Output{}, tooLong
	case ctx.Err() != nil:
		return model.Output{}, fmt.Errorf("%s did not finish: %w", e.Args[0], context.Cause(ctx))
	case err != nil && !hungUp(err):
		return model.Output{}, err
	}
	ended, err := d.awaitExec(ctx, run.ID)
	if err == nil && ended.PID == 0 && ended.ExitCode != 0 {
		// It never ran, and the daemon has said why on standard output.
		err = fmt.Errorf("cannot run %s: %s", e.Args[0], bytes.TrimSpace(append(out.Stdout, out.Stderr...)))
	}
	out.Code = ended.ExitCode
	return out, err
}

// hungUp reports whether the daemon closed the stream with input unread.
func hungUp(err error) bool { return errors.Is(err, syscall.ECONNRESET) }

// awaitExec waits for the exit code, which the daemon may record just after it closes the stream.
func (d *daemon) awaitExec(ctx context.Context, id string) (client.ExecInspectResult, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		state, err := d.ExecInspect(ctx, id, client.ExecInspectOptions{})
		if err != nil || !state.Running {
			return state, err
		}
		select {
		case <-ctx.Done():
			return state, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

func (p *provider) Logs(ctx context.Context, s *model.Subject, opts model.LogOptions, w io.Writer) error {
	d, err := p.daemonOf(s)
	if err != nil {
		return err
	}
	b, err := d.boxOf(ctx, s, opts.Unit)
	if err != nil {
		return err
	}
	query := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Follow: opts.Follow}
	if opts.Tail > 0 {
		query.Tail = strconv.Itoa(opts.Tail)
	}
	logs, err := d.ContainerLogs(ctx, b.ID, query)
	if err != nil {
		return err
	}
	defer logs.Close()
	if _, err := stdcopy.StdCopy(w, w, logs); ctx.Err() == nil || !opts.Follow {
		return err
	}
	return nil
}
