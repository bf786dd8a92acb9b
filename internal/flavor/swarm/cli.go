package swarm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

const (
	// askTimeout is above the 5 s that a manager without quorum takes to describe itself.
	askTimeout = 8 * time.Second
	// changeTimeout is above the 20 s after which a daemon goes on joining in the background.
	changeTimeout = 40 * time.Second
)

// errNoAccess marks a CLI that is missing or locked out, which says nothing about its daemon.
var errNoAccess = errors.New("cannot use the docker CLI")

// daemon is an instance's Docker, and what it says of itself.
type daemon struct {
	c  *model.Cluster
	in *model.InstanceInfo
	self
	// late says that it gave no answer in time.
	up, late bool
	trouble  string
}

func (d *daemon) exec(ctx context.Context, timeout time.Duration, stdin []byte, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("no answer in "+timeout.String()))
	defer cancel()
	line := []string{"docker"}
	if notesOf(d.c, d.in).Own {
		line = append(line, "--host="+Socket(d.in))
	}
	out, err := d.c.Exec(ctx, d.in, model.Exec{Args: append(line, args...), Stdin: stdin})
	if err == nil {
		err = command.Failure("docker "+strings.Join(args[:min(2, len(args))], " ")+" on "+d.in.Name, out)
	}
	if errors.Is(err, exec.ErrNotFound) || out.Code == 127 || strings.Contains(string(out.Stderr)+string(out.Stdout), "permission denied while trying to connect") {
		return nil, fmt.Errorf("%w on %s: %w", errNoAccess, d.in.Name, errors.Join(err, errors.New("it must be on PATH, and allowed to use the daemon's socket")))
	}
	return out.Stdout, err
}

func (d *daemon) ask(ctx context.Context, args ...string) ([]byte, error) {
	return d.exec(ctx, askTimeout, nil, args...)
}

func (d *daemon) change(ctx context.Context, args ...string) error {
	_, err := d.exec(ctx, changeTimeout, nil, args...)
	return err
}

// probe fails only where the fault is not the daemon's.
func (d *daemon) probe(ctx context.Context) error {
	if d.in.Reached < model.Enrolled {
		d.trouble = kit.NotStarted
		return nil
	}
	began := time.Now()
	out, err := d.ask(ctx, "info", "--format={{json .}}")
	if errors.Is(err, errNoAccess) && d.in.Reached == model.Served {
		return err
	}
	if err == nil {
		d.self, err = parseInfo(out)
	}
	if d.up = err == nil; !d.up {
		d.trouble, d.late = err.Error(), time.Since(began) >= askTimeout
	}
	return nil
}

// nodes lists the swarm. A manager passes the question to the leader, so an answer proves a quorum.
func (d *daemon) nodes(ctx context.Context) ([]*node, error) {
	ids, err := d.ask(ctx, "node", "ls", "--quiet")
	if err != nil {
		return nil, err
	}
	out, err := d.ask(ctx, append([]string{"node", "inspect"}, strings.Fields(string(ids))...)...)
	if err != nil {
		return nil, err
	}
	return parseNodes(out)
}

// tasks lists those of a node or of services.
func (d *daemon) tasks(ctx context.Context, of string, names ...string) ([]task, error) {
	out, err := d.ask(ctx, append([]string{of, "ps", "--no-trunc", "--format={{json .}}", "--"}, names...)...)
	if err != nil {
		return nil, err
	}
	return parseTasks(out)
}

// join speaks the daemon's API through the CLI's standard input, because `docker swarm join` takes
// the token only as an argument, which any user of the machine can read.
func (d *daemon) join(ctx context.Context, token string, managers []string) error {
	listen, advertise := addresses(d.c, d.in)
	body, err := json.Marshal(struct {
		ListenAddr, AdvertiseAddr, JoinToken string
		RemoteAddrs                          []string
	}{listen, advertise, token, managers})
	if err != nil {
		return err
	}
	const head = "POST /swarm/join HTTP/1.1\r\nHost: docker\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	reply, err := d.exec(ctx, changeTimeout, fmt.Appendf(nil, head, len(body), body), "system", "dial-stdio")
	if err == nil {
		err = parseReply(reply)
	}
	if err != nil {
		return fmt.Errorf("%s cannot join: %s", d.in.Name, strings.ReplaceAll(err.Error(), token, "[token]"))
	}
	return nil
}
