package command

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// UnreachableError says that a host did not answer, or stopped answering. A command that was under
// way may have had any part of its effect.
type UnreachableError struct {
	Host   string
	Reason string
}

func (e *UnreachableError) Error() string { return "cannot reach host " + e.Host + ": " + e.Reason }

func unreachable(h *model.Host, reason string) error {
	name, _ := endpoint(h)
	return &UnreachableError{Host: h.Name + " (" + name + ")", Reason: reason}
}

// sshFailed is the exit code of ssh's own failures.
const sshFailed = 255

// boot is all that a host's login shell and process list see. It reads one line and runs it, and
// leaves the rest of standard input unread.
func boot(h *model.Host) string {
	const reader = `sh -c 'IFS= read -r ebb_line && eval "$(printf %b "$ebb_line")"'`
	if h.SSH.Sudo {
		return "exec sudo -n -H -- " + reader
	}
	return "exec " + reader
}

// preamble enters the request's folder and environment, or else runs fail.
func preamble(req Request, fail string) (string, error) {
	if slices.ContainsFunc(req.Args, func(arg string) bool { return strings.ContainsRune(arg, 0) }) {
		return "", errors.New("an argument has a NUL byte")
	}
	script, err := shell.Export(req.Env)
	script += "\nset -- " + shell.Quote(req.Args...) + "\n"
	if req.Dir != "" {
		script += "CDPATH= cd -- " + shell.Quote(req.Dir) + " || " + fail + "\n"
	}
	return script + `case $1 in */*) [ -f "$1" ] && [ -x "$1" ] ;; *) command -v -- "$1" >/dev/null ;; esac ||
{ echo 'there is no such program, or it is not executable' >&2; ` + fail + "; }\n", err
}

// supervised returns the script that runs a request. It puts the command's output between marks, to
// set it apart from the login's and from ssh's, and reports the exit code after the last. When its
// standard input ends, the caller has given up, and it kills the session's process group. A request
// with a Feed gets that input itself, and is not killed.
func supervised(req Request, mark string) (string, error) {
	enter, err := preamble(req, "ebb_end none")
	guard := "{ read -r _ <&3; ebb_clear; kill -s KILL 0; } >/dev/null 2>&1 &\nebb_guard=$!\nexec 3<&-"
	run := shell.Print(string(req.Stdin)) + ` 2>/dev/null | (exec "$@")`
	if req.Feed != nil {
		guard, run = "ebb_guard=", `(exec "$@" <&3 3<&-)`
	}
	return fmt.Sprintf(`ebb_mark() { printf '%%s%%s\n' %s "$1"; }
ebb_clear() { [ -z "$ebb_folder" ] || rm -rf "$ebb_folder"; }
ebb_end() { [ -z "$ebb_guard" ] || kill "$ebb_guard"; ebb_clear; ebb_mark; ebb_mark "$1" >&2; exit 0; }
exec 3<&0 </dev/null
ebb_mark; ebb_mark >&2
ebb_broken=
%s%s
[ -z "$ebb_broken" ] || ebb_end none
%s%s
ebb_end $?
`, shell.Quote(mark), unpack(req), guard, enter, run), err
}

// newMark draws text that no output has. It begins with a rare byte, so that little is held back
// for looking like its start.
func newMark() string { return "\x1e" + rand.Text() }

func (r *Runner) runThere(ctx context.Context, req Request) (model.Output, error) {
	mark := newMark()
	script, err := supervised(req, mark)
	if err != nil {
		return model.Output{}, fmt.Errorf("cannot run %s: %w", req.Args[0], err)
	}
	conn, release, err := r.pool.session(ctx, req.Host)
	if err != nil {
		return model.Output{}, err
	}
	defer release()

	// Children that outlive the command can hold the session open, so its last marks end it.
	session, end := context.WithCancel(ctx)
	defer end()
	var unfinished sync.WaitGroup
	unfinished.Add(2)
	kept := NewCapture(req.Exec)
	outFrame, errFrame := newFrame(mark, kept.Stdout, unfinished.Done), newFrame(mark, kept.Stderr, unfinished.Done)
	go func() {
		unfinished.Wait()
		time.AfterFunc(pipeGrace, end)
	}()
	err = r.converse(session, conn, req, script, outFrame, errFrame)
	outFrame.finish()
	errFrame.finish()

	out, tooLong := kept.Output()
	code, noCode := strconv.Atoi(errFrame.trailer)
	var exit *exec.ExitError
	switch complete := outFrame.closed && errFrame.closed; {
	case tooLong != nil:
		return out, tooLong
	case complete && noCode == nil:
		out.Code = code
		return out, nil
	case complete:
		return out, fmt.Errorf("cannot run %s on host %s: %s", req.Args[0], req.Host.Name, LastLines(string(out.Stderr), 1))
	case errors.Is(err, errOrphan):
		return out, fmt.Errorf("cannot run %s: %w", req.Args[0], err)
	case ctx.Err() != nil && !errFrame.opened && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return out, unreachable(req.Host, "it did not answer in time")
	case ctx.Err() != nil:
		return out, fmt.Errorf("%s was killed: %w", req.Args[0], context.Cause(ctx))
	case outFrame.err != nil:
		return out, outFrame.err
	case errFrame.opened:
		return out, unreachable(req.Host, "the session ended before "+req.Args[0]+" did")
	case errors.As(err, &exit) || err == nil:
		return out, refusal(req.Host, exit, string(errFrame.outside.data))
	}
	return out, fmt.Errorf("cannot run %s: %w", req.Args[0], err)
}

// refusal explains a session that ended before ebb's script began.
func refusal(h *model.Host, exit *exec.ExitError, said string) error {
	if said = LastLines(said, 3); said == "" {
		said = "the session ended at once"
	}
	if exit != nil && exit.ExitCode() == sshFailed {
		return unreachable(h, said)
	}
	return fmt.Errorf("cannot run a shell on host %s: %s", h.Name, said)
}

// converse sends the script, and keeps standard input open for as long as the command should run.
func (r *Runner) converse(ctx context.Context, conn *connection, req Request, script string, stdout, stderr io.Writer) error {
	stdin, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	defer lifeline.Close()
	args := conn.client(nil, boot(req.Host))
	outlives := req.Serial != "" && req.Feed == nil
	if outlives {
		// A shell holds the lifeline too, so that the command outlives the controller as a local one does.
		args = append([]string{"/bin/sh", "-c", `"$@" 5>&-; exit`, "ebb"}, args...)
	}
	cmd := grouped(ctx, args)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = r.pool.dir, stdin, stdout, stderr
	if outlives {
		cmd.ExtraFiles = []*os.File{lifeline}
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = lifeline.WriteString(shell.Escape(script) + "\n") // a failure shows as missing marks
		if req.Feed != nil {
			_, _ = io.Copy(lifeline, req.Input()) // a command need not read all, and the feed's owner knows if that failed
			lifeline.Close()
		}
	})
	err = r.complete(ctx, cmd, req.Serial)
	lifeline.Close()
	sending.Wait()
	return err
}
