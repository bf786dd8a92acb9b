package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// Pipe starts a command, and returns its standard input and output as a connection that lasts until
// it is closed, whatever becomes of ctx. The request's Stdin, Feed, Included, Serial and Stream are not used.
func (r *Runner) Pipe(ctx context.Context, req Request) (*Conn, error) {
	if len(req.Args) == 0 {
		return nil, errors.New("the command is empty")
	}
	if req.Host == nil {
		return startConn(req.Args[0], req.Args, req.Dir, req.Env, func() {})
	}
	enter, err := preamble(req, "exit 127")
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", req.Args[0], err)
	}
	via, release, err := r.pool.session(ctx, req.Host)
	if err != nil {
		return nil, err
	}
	c, err := startConn(req.Args[0], via.client(nil, boot(req.Host)), r.pool.dir, nil, release)
	if err != nil {
		return nil, err
	}
	c.host = req.Host
	mark := newMark()
	greeting := fmt.Sprintf("printf '%%s\\n' %s\n", shell.Quote(mark))
	if err := c.greet(ctx, enter+greeting+`exec "$@"`, mark); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Dial opens a TCP connection from the host to an address. A refusal shows at the first Read.
func (r *Runner) Dial(ctx context.Context, h *model.Host, address string) (net.Conn, error) {
	via, release, err := r.pool.session(ctx, h)
	if err != nil {
		return nil, err
	}
	c, err := startConn("the tunnel to "+address, via.client([]string{"-W", address}), r.pool.dir, nil, release)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Conn is a net.Conn to a command. When the command has failed, Read returns why in place of io.EOF.
type Conn struct {
	name    string
	host    *model.Host
	in, out *os.File
	kill    func()
	// ended closes when the command has, after which stderr and err are fixed.
	ended  chan struct{}
	stderr tail
	err    error
}

func startConn(name string, args []string, dir string, env []string, release func()) (*Conn, error) {
	stdin, in, errIn := os.Pipe()
	out, stdout, errOut := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	life, kill := context.WithCancel(context.Background())
	c := &Conn{name: name, in: in, out: out, kill: kill, ended: make(chan struct{}), stderr: tail{limit: maxStderr}}
	cmd := grouped(life, args)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, append(cmd.Env, env...), stdin, stdout, &c.stderr
	err := errors.Join(errIn, errOut)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		release()
		close(c.ended)
		c.Close()
		return nil, fmt.Errorf("cannot run %s: %w", args[0], err)
	}
	go func() {
		c.err = cmd.Wait()
		release()
		close(c.ended)
	}()
	return c, nil
}

// greet sends the script, and reads up to the mark a byte at a time, to take nothing that follows.
func (c *Conn) greet(ctx context.Context, script, mark string) error {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	_, _ = io.WriteString(c, shell.Escape(script)+"\n") // Read says why it failed
	start, next := newFrame(mark, io.Discard, func() {}), make([]byte, 1)
	for !start.opened {
		_, err := io.ReadFull(c, next)
		switch {
		case ctx.Err() != nil:
			return unreachable(c.host, "it did not answer in time")
		case err != nil:
			return fmt.Errorf("cannot start %s on host %s: %w", c.name, c.host.Name, err)
		}
		_, _ = start.Write(next)
	}
	return nil
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.out.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	<-c.ended
	var exit *exec.ExitError
	switch {
	case !errors.As(c.err, &exit):
		return n, io.EOF
	case c.host != nil && exit.ExitCode() == sshFailed:
		return n, refusal(c.host, exit, string(c.stderr.data))
	}
	return n, Failure(c.name, model.Output{Code: exit.ExitCode(), Stderr: c.stderr.data})
}

func (c *Conn) Write(p []byte) (int, error) { return c.in.Write(p) }

// CloseWrite ends the command's standard input.
func (c *Conn) CloseWrite() error { return c.in.Close() }

// Close ends the command. One on a host sees its input end and its output break.
func (c *Conn) Close() error {
	c.in.Close()
	c.out.Close()
	c.kill()
	<-c.ended
	return nil
}

// LocalAddr and RemoteAddr name the command.
func (c *Conn) LocalAddr() net.Addr  { return &net.UnixAddr{Net: "pipe", Name: c.name} }
func (c *Conn) RemoteAddr() net.Addr { return c.LocalAddr() }

// SetDeadline, SetReadDeadline and SetWriteDeadline are those of net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
func (c *Conn) SetReadDeadline(t time.Time) error  { return c.out.SetReadDeadline(t) }
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.in.SetWriteDeadline(t) }
