package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	upgrade "k8s.io/client-go/transport/websocket"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

// Each message of a stream begins with the number of its channel.
const (
	stdinChannel, stdoutChannel, stderrChannel, statusChannel = 0, 1, 2, 3
	dataChannel, errorChannel                                 = 0, 1
	closeChannel                                              = 255

	maxMessage = 4 << 20
	chunk      = 16 << 10
)

func (c *cluster) request(ctx context.Context, pod, action string, query url.Values) (*http.Request, error) {
	server, _, err := rest.DefaultServerUrlFor(c.config)
	if err != nil {
		return nil, err
	}
	target := server.JoinPath("/api/v1/namespaces", c.Namespace, "pods", pod, action)
	target.RawQuery = query.Encode()
	return http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
}

func (c *cluster) stream(ctx context.Context, pod, action string, query url.Values, protocol string) (*websocket.Conn, error) {
	req, err := c.request(ctx, pod, action, query)
	if err != nil {
		return nil, err
	}
	transport, holder, err := upgrade.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	conn, err := upgrade.Negotiate(transport, holder, req, protocol)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Pod %s through the API server: %w", pod, err)
	}
	conn.SetReadLimit(maxMessage)
	return conn, nil
}

// Exec runs a command in the main unit's container. The API has no way to pass variables, so those
// that the container lacks reach the command through a shell's standard input.
func (p *provider) Exec(ctx context.Context, s *model.Subject, e model.Exec) (model.Output, error) {
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return model.Output{}, err
	}
	extra := slices.DeleteFunc(slices.Clone(e.Env), func(v string) bool { return slices.Contains(s.Env, v) || v == "EBB_FILES="+filesDir })
	if len(extra) > 0 {
		export, err := shell.Export(extra)
		if err != nil {
			return model.Output{}, err
		}
		e.Args = append([]string{"sh", "-c", `read -r ebb && eval "$(printf %b "$ebb")" && unset ebb && exec "$@"`, "sh"}, e.Args...)
		e.Stdin = append([]byte(shell.Escape(export)+"\n"), e.Stdin...)
	}
	return c.exec(ctx, nameOf(s.Instance), s.Spec.Units[0].Name, e)
}

// exec hangs up when ctx ends. The API has no call that kills the command.
// It does not use client-go's remotecommand, which reports success for a stream that is closed
// without a status.
func (c *cluster) exec(ctx context.Context, pod, container string, e model.Exec) (model.Output, error) {
	args, stdin := e.Args, e.Input()
	query := url.Values{"container": {container}, "command": args, "stdout": {"true"}, "stderr": {"true"}, "stdin": {strconv.FormatBool(stdin != nil)}}
	conn, err := c.stream(ctx, pod, "exec", query, "v5.channel.k8s.io")
	if err != nil {
		return model.Output{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if stdin != nil {
		// A command need not read its input, so failing to send it is not an error.
		panics.Go(func() {
			_, _ = io.Copy(channelWriter{conn, stdinChannel}, stdin)
			_ = conn.WriteMessage(websocket.BinaryMessage, []byte{closeChannel, stdinChannel})
		})
	}
	kept := command.NewCapture(e)
	var status bytes.Buffer
	channels := map[byte]io.Writer{stdoutChannel: kept.Stdout, stderrChannel: kept.Stderr, statusChannel: &status}
	for !json.Valid(status.Bytes()) {
		_, message, err := conn.ReadMessage()
		if err != nil {
			return model.Output{}, fmt.Errorf("%s did not finish: %w", args[0], cmp.Or(context.Cause(ctx), err))
		}
		if len(message) > 0 && channels[message[0]] != nil {
			_, _ = channels[message[0]].Write(message[1:]) // memory
		}
	}
	out, err := kept.Output()
	if err != nil {
		return model.Output{}, err
	}
	if out.Code, err = exitCode(status.Bytes()); err != nil {
		err = fmt.Errorf("cannot run %s: %w", args[0], err)
	}
	return out, err
}

// exitCode reads the status that ends a command's stream. Only a stated success is 0.
func exitCode(data []byte) (int, error) {
	var status metav1.Status
	if err := json.Unmarshal(data, &status); err != nil {
		return 0, fmt.Errorf("cannot read how it ended: %w", err)
	}
	if status.Status == metav1.StatusSuccess {
		return 0, nil
	}
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if code, err := strconv.Atoi(cause.Message); cause.Type == "ExitCode" && err == nil && code != 0 {
				return code, nil
			}
		}
	}
	return 0, errors.New(cmp.Or(status.Message, "the API server gave no reason"))
}

type channelWriter struct {
	conn    *websocket.Conn
	channel byte
}

func (w channelWriter) Write(data []byte) (n int, err error) {
	for piece := range slices.Chunk(data, chunk) {
		if err := w.conn.WriteMessage(websocket.BinaryMessage, append([]byte{w.channel}, piece...)); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

// Dial connects by the instance's DNS name from inside the cluster, and else through the API server.
func (p *provider) Dial(ctx context.Context, s *model.Subject, port int) (net.Conn, error) {
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return nil, err
	}
	if c.inside {
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.Address, strconv.Itoa(port)))
	}
	conn, err := c.stream(ctx, nameOf(s.Instance), "portforward", url.Values{"ports": {strconv.Itoa(port)}}, "v4.channel.k8s.io")
	if err != nil {
		return nil, err
	}
	return forward(ctx, conn)
}

// Logs writes the output of a unit's container, which goes when its Pod does.
func (p *provider) Logs(ctx context.Context, s *model.Subject, opts model.LogOptions, w io.Writer) error {
	unit, err := unitdir.LogUnit(s, opts)
	if err != nil {
		return err
	}
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return err
	}
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(c.config))
	if err != nil {
		return err
	}
	req := client.Get().AbsPath("/api/v1/namespaces", c.Namespace, "pods", nameOf(s.Instance), "log").
		SetHeader("Accept", "*/*").Param("container", unit).Param("follow", strconv.FormatBool(opts.Follow))
	if opts.Tail > 0 {
		req.Param("tailLines", strconv.Itoa(opts.Tail))
	}
	logs, err := req.Stream(ctx)
	if err != nil {
		return err
	}
	defer logs.Close()
	if _, err := io.Copy(w, logs); ctx.Err() == nil || !opts.Follow {
		return err
	}
	return nil
}
