package valkey

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

const (
	// probeTimeout bounds connecting to a node, and then the questions of a survey.
	probeTimeout = time.Second
	// slowTimeout is the same for a second try, at a node that its cluster does not take for failed.
	slowTimeout = 3 * time.Second
	// commandTimeout bounds a batch of commands that change something.
	commandTimeout = 30 * time.Second
	bufferSize     = 32 << 10
)

// conn is a connection to one node, which follows no redirection and retries nothing.
type conn struct {
	client valkey.Client
	hangUp context.CancelFunc
	name   string
}

// login is the account that ebb uses, and that nodes use between them.
type login struct{ user, password string }

// user is the account that ebb is logged in as.
func (f *flavor) user() string {
	if f.Auth == nil {
		return defaultUser
	}
	return cmp.Or(f.Auth.User, defaultUser)
}

func (f *flavor) login(c *model.Cluster) (l login, err error) {
	if f.Auth != nil {
		l.user = f.user()
		l.password, err = f.Auth.Secret(c)
	}
	return l, err
}

func connect(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, l login, config *tls.Config, timeout time.Duration) (*conn, error) {
	// It outlives a call that is cancelled, which may have to put a setting back.
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: []string{layout.Endpoint(in, clientPort)}, Username: l.user, Password: l.password,
		AlwaysRESP2:       true, // in RESP3 the client leaves a tag in front of INFO's text
		ForceSingleClient: true, DisableCache: true, DisableRetry: true, ClientSetInfo: valkey.DisableClientSetInfo,
		PipelineMultiplex: -1, RingScaleEachConn: 2, ReadBufferEachConn: bufferSize, WriteBufferEachConn: bufferSize,
		Dialer: net.Dialer{Timeout: timeout, KeepAlive: commandTimeout},
		DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
			dialCtx, cancel := context.WithTimeout(life, timeout)
			defer cancel()
			raw, err := c.Dial(dialCtx, in, in.Ports[clientPort])
			if err != nil {
				return nil, err
			}
			// The client's own Close says goodbye first, which a frozen node would hold up.
			context.AfterFunc(life, func() { _ = raw.Close() })
			if config != nil {
				return tls.Client(raw, config), nil
			}
			return raw, nil
		},
	})
	if err != nil {
		hangUp()
		return nil, err
	}
	return &conn{client: client, hangUp: hangUp, name: in.Name}, nil
}

func (c *conn) close() {
	c.hangUp()
	c.client.Close()
}

// ask sends the commands in one batch, and returns an answer for each.
func (c *conn) ask(ctx context.Context, timeout time.Duration, commands ...[]string) []valkey.ValkeyResult {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	batch := make([]valkey.Completed, len(commands))
	for i, words := range commands {
		batch[i] = c.client.B().Arbitrary(words[0]).Args(words[1:]...).Build()
	}
	return c.client.DoMulti(ctx, batch...)
}

// batch sends the commands, and returns the first failure.
func (c *conn) batch(ctx context.Context, commands ...[]string) error {
	for i, answer := range c.ask(ctx, commandTimeout, commands...) {
		if err := answer.Error(); err != nil {
			return c.failed(commands[i], err)
		}
	}
	return nil
}

// transact is batch, with no other client's command or node's message in between.
func (c *conn) transact(ctx context.Context, commands ...[]string) error {
	all := slices.Concat([][]string{{"MULTI"}}, commands, [][]string{{"EXEC"}})
	answers := c.ask(ctx, commandTimeout, all...)
	for i, answer := range answers {
		if err := answer.Error(); err != nil {
			return c.failed(all[i], err)
		}
	}
	results, err := answers[len(answers)-1].ToArray()
	for i, result := range results {
		if err := result.Error(); err != nil {
			return c.failed(commands[i], err)
		}
	}
	return err
}

var errUnknownCommand = errors.New("unknown command")

// failed names no later word of the command, which may hold keys and the password.
func (c *conn) failed(command []string, err error) error {
	name := command[0]
	if name == "CLUSTER" {
		name += " " + command[1]
	}
	if said(err, "unknown command") { // the server goes on to quote the words
		err = errUnknownCommand
	}
	return fmt.Errorf("%s failed on %s: %w", name, c.name, err)
}

// cluster sends one CLUSTER command.
func (c *conn) cluster(ctx context.Context, words ...string) error {
	return c.batch(ctx, append([]string{"CLUSTER"}, words...))
}

func (n *node) configure(ctx context.Context, name, value string) error {
	return n.conn.batch(ctx, []string{"CONFIG", "SET", name, value})
}

// textOf is empty for a field that the server has not sent.
func textOf(field valkey.ValkeyMessage) string {
	text, _ := field.ToString()
	return text
}

// said reports whether err is the server's own answer, and holds one of the phrases.
func said(err error, phrases ...string) bool {
	var answer *valkey.ValkeyError
	if !errors.As(err, &answer) {
		return false
	}
	for _, phrase := range phrases {
		if strings.Contains(answer.Error(), phrase) {
			return true
		}
	}
	return false
}

const noAnswer = "no answer in time"

// plain words the failure to reach a node.
func plain(err error) string {
	switch {
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return noAnswer
	case strings.Contains(err.Error(), "connection refused"):
		return "connection refused"
	}
	return err.Error()
}
