package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// maxIdleShells bounds the shells that wait on one host.
const maxIdleShells = 2

// Script is one of ebb's own scripts. Whatever it leaves running must have output and a session of its own.
type Script struct {
	// Host is nil for the controller's machine.
	Host *model.Host
	// Library runs first, and the script finds its text in $ebb_library. A host's shell is sent it only once.
	Library string
	Text    string
}

// RunScript is Run for a script. On a host it costs one round trip, in a shell that is kept for the next.
func (r *Runner) RunScript(ctx context.Context, s Script) (model.Output, error) {
	if s.Host == nil {
		return r.Run(ctx, s.Request())
	}
	for {
		sh := r.shells.take(s.Host)
		kept := sh != nil
		if !kept {
			var err error
			if sh, err = r.openShell(ctx, s.Host); err != nil {
				return model.Output{}, err
			}
		}
		out, err := sh.run(ctx, s)
		if err == nil {
			r.shells.keep(sh)
			return out, nil
		}
		// A kept shell may have ended long ago, as in a reboot.
		if sh.close(); !kept || !errors.Is(err, errNotBegun) {
			return out, err
		}
	}
}

// Request returns a command that runs the script in a shell of its own. The script goes on standard input,
// where no process list shows it, and the braces keep one that is cut short from running at all.
func (s Script) Request() Request {
	text := "{\nebb_library=" + shell.Quote(s.Library) + "\neval \"$ebb_library\"\n" + s.Text + "\n} </dev/null\n"
	return Request{Host: s.Host, Exec: model.Exec{Args: []string{"sh"}, Stdin: []byte(text)}}
}

// serve is the kept shell. It runs each line of its input. ebb_run marks a script's output as `supervised`
// does, and likewise kills the session if the input ends meanwhile. Scripts find the login's user in $ebb_uid.
const serve = `exec 3<&0 </dev/null
ebb_uid=$(id -u)
ebb_run() {
	printf '%s\n' "$1"; printf '%s\n' "$1" >&2
	{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
	ebb_guard=$!
	(ebb_library=$2 ebb_line=$3; set --; eval "$ebb_library"; eval "$ebb_line") 3<&-
	ebb_code=$?
	{ kill -s KILL "$ebb_guard"; wait "$ebb_guard"; } 2>/dev/null
	printf '%s\n' "$1"; printf '%s%s\n' "$1" "$ebb_code" >&2
}
while IFS= read -r ebb_line <&3; do eval "$(printf %b "$ebb_line")"; done`

var errNotBegun = errors.New("the script has not begun")

// keptShell is a session on a host that runs one script after another.
type keptShell struct {
	host           *model.Host
	in             io.WriteCloser
	stdout, stderr relay
	kill           func()
	// ended closes when the session has, after which err is fixed.
	ended chan struct{}
	err   error
	// preface is what has to be sent before the next script, and libraries are those that it has.
	preface   string
	libraries []string
	idle      *time.Timer
}

func (r *Runner) openShell(ctx context.Context, h *model.Host) (*keptShell, error) {
	conn, release, err := r.pool.session(ctx, h)
	if err != nil {
		return nil, err
	}
	life, kill := context.WithCancel(context.Background())
	sh := &keptShell{host: new(*h), kill: kill, ended: make(chan struct{}), preface: shell.Escape(serve) + "\n"}
	cmd := grouped(life, conn.client(nil, boot(h)+" ebb-shell"))
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.pool.dir, &sh.stdout, &sh.stderr
	if sh.in, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		release()
		return nil, fmt.Errorf("cannot connect to host %s: %w", h.Name, err)
	}
	go func() {
		sh.err = cmd.Wait()
		release()
		close(sh.ended)
	}()
	return sh, nil
}

// run returns an error if the shell is of no more use.
func (sh *keptShell) run(ctx context.Context, s Script) (model.Output, error) {
	mark, text := newMark(), ""
	n := slices.Index(sh.libraries, s.Library)
	if n < 0 {
		n, sh.libraries = len(sh.libraries), append(sh.libraries, s.Library)
		text = fmt.Sprintf("ebb_library_%d=%s\n", n, shell.Quote(s.Library))
	}
	text += fmt.Sprintf(`ebb_run %s "$ebb_library_%d" %s`, shell.Quote(mark), n, shell.Quote(s.Text))
	line := sh.preface + shell.Escape(text) + "\n"
	sh.preface = ""

	kept, finished := NewCapture(model.Exec{Args: []string{"sh"}}), make(chan struct{}, 2)
	finish := func() { finished <- struct{}{} }
	outFrame, errFrame := newFrame(mark, kept.Stdout, finish), newFrame(mark, kept.Stderr, finish)
	sh.stdout.sendTo(outFrame)
	sh.stderr.sendTo(errFrame)
	go func() { _, _ = io.WriteString(sh.in, line) }() // a failure shows as missing marks
	for range 2 {
		select {
		case <-finished:
		case <-sh.ended:
		case <-ctx.Done():
			sh.close()
		}
	}
	sh.stdout.sendTo(nil)
	sh.stderr.sendTo(nil)

	out, tooLong := kept.Output()
	var exit *exec.ExitError
	switch {
	case tooLong != nil:
		return out, tooLong
	case outFrame.closed && errFrame.closed:
		code, err := strconv.Atoi(errFrame.trailer)
		out.Code = code
		return out, err
	case !errFrame.opened && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return out, unreachable(sh.host, "it did not answer in time")
	case ctx.Err() != nil:
		return out, fmt.Errorf("sh was killed: %w", context.Cause(ctx))
	case errFrame.opened:
		return out, unreachable(sh.host, "the session ended before sh did")
	}
	errors.As(sh.err, &exit)
	return out, notBegun{refusal(sh.host, exit, string(errFrame.outside.data))}
}

// notBegun is an error that is also errNotBegun.
type notBegun struct{ error }

func (e notBegun) Unwrap() []error { return []error{e.error, errNotBegun} }

func (sh *keptShell) close() {
	sh.in.Close()
	sh.kill()
	<-sh.ended
}

// relay passes output on to the script that runs, and holds that which comes between two for the next.
type relay struct {
	mu   sync.Mutex
	to   *frame
	held tail
}

func (r *relay) sendTo(f *frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.to = f; f != nil {
		_, _ = f.Write(r.held.data) // it comes before the first mark
		r.held.data = nil
	}
}

func (r *relay) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held.limit = maxStderr; r.to == nil {
		return r.held.Write(p)
	}
	return r.to.Write(p)
}

// shells holds those that wait for a script.
type shells struct {
	mu   sync.Mutex
	idle map[model.Host][]*keptShell
}

func (s *shells) take(h *model.Host) *keptShell {
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := s.idle[*h]
	if len(idle) == 0 {
		return nil
	}
	sh := idle[len(idle)-1]
	s.remove(sh)
	return sh
}

// remove takes a shell off the list, and reports whether it was on it. The caller holds the lock.
func (s *shells) remove(sh *keptShell) bool {
	idle := s.idle[*sh.host]
	i := slices.Index(idle, sh)
	if i < 0 {
		return false
	}
	if s.idle[*sh.host] = slices.Delete(idle, i, i+1); len(idle) == 1 {
		delete(s.idle, *sh.host)
	}
	sh.idle.Stop()
	return true
}

func (s *shells) keep(sh *keptShell) {
	s.mu.Lock()
	full := len(s.idle[*sh.host]) >= maxIdleShells
	if !full {
		if s.idle == nil {
			s.idle = map[model.Host][]*keptShell{}
		}
		s.idle[*sh.host] = append(s.idle[*sh.host], sh)
		sh.idle = time.AfterFunc(idleFor, func() { s.end(func(other *keptShell) bool { return other == sh }) })
	}
	s.mu.Unlock()
	if full {
		sh.close()
	}
}

// end closes the waiting shells that match.
func (s *shells) end(matches func(*keptShell) bool) {
	var ending []*keptShell
	s.mu.Lock()
	for _, idle := range s.idle {
		for _, sh := range slices.Clone(idle) {
			if matches(sh) && s.remove(sh) {
				ending = append(ending, sh)
			}
		}
	}
	s.mu.Unlock()
	for _, sh := range ending {
		sh.close()
	}
}
