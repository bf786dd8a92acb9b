//go:build real && linux

package torture

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	vk "github.com/valkey-io/valkey-go"
)

type valkey struct {
	r *rig
	// nodes holds the writer's connections, by endpoint.
	nodes map[string]vk.Client
	turn  int
}

func newValkey(r *rig) *valkey { return &valkey{r: r, nodes: map[string]vk.Client{}} }

// connect returns a client of one node, or of the cluster if several are given.
func (v *valkey) connect(endpoints ...string) (vk.Client, error) {
	login := v.r.login.Load()
	option := vk.ClientOption{
		InitAddress: slices.Clone(endpoints), ForceSingleClient: len(endpoints) == 1, TLSConfig: login.TLS, Password: login.Password, DisableCache: true, DisableRetry: true,
		Dialer: net.Dialer{Timeout: writeTimeout}, ConnWriteTimeout: 3 * writeTimeout, PipelineMultiplex: -1,
	}
	client, err := vk.NewClient(option)
	if err != nil && client != nil {
		client.Close()
	}
	return client, err
}

func command(client vk.Client, words ...string) vk.Completed {
	return client.B().Arbitrary(words[0]).Args(words[1:]...).Build()
}

// write follows redirections itself, so that it can wait on the same connection until a replica has
// the key too. Valkey promises nothing across a failover without that.
func (v *valkey) write(ctx context.Context, endpoints []string, key, value string) error {
	v.turn++
	at, asking := endpoints[v.turn%len(endpoints)], "PING"
	for range 4 {
		node := v.nodes[at]
		if node == nil {
			var err error
			if node, err = v.connect(at); err != nil {
				return err
			}
			v.nodes[at] = node
		}
		commands := []vk.Completed{command(node, asking), command(node, "SET", key, value)}
		if v.r.replicas > 0 {
			commands = append(commands, command(node, "WAIT", "1", "500"))
		}
		answers := node.DoMulti(ctx, commands...)
		var refusal *vk.ValkeyError
		switch err := answers[1].Error(); {
		case err == nil && v.r.replicas > 0:
			if copies, err := answers[2].AsInt64(); copies == 0 {
				return errors.Join(errors.New("no replica has it"), err)
			}
			return nil
		case err == nil:
			return nil
		case !errors.As(err, &refusal):
			node.Close()
			delete(v.nodes, at)
			return err
		}
		if to, moved := refusal.IsMoved(); moved {
			at, asking = to, "PING"
		} else if to, ask := refusal.IsAsk(); ask {
			at, asking = to, "ASKING"
		} else {
			return refusal
		}
	}
	return errors.New("it is redirected again and again")
}

func (v *valkey) read(ctx context.Context, endpoints, keys []string) (map[string]string, error) {
	client, err := v.connect(append(endpoints, endpoints[0])...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var commands []vk.Completed
	for _, key := range keys {
		commands = append(commands, client.B().Get().Key(key).Build())
	}
	found := map[string]string{}
	for i, answer := range client.DoMulti(ctx, commands...) {
		value, err := answer.ToString()
		if err != nil && !vk.IsValkeyNil(err) {
			return nil, err
		}
		found[keys[i]] = value
	}
	return found, client.Do(ctx, client.B().Set().Key("new client").Value("works").Build()).Error()
}

// ask sends one command to one node.
func (v *valkey) ask(ctx context.Context, at string, words ...string) (vk.ValkeyMessage, error) {
	node, err := v.connect(at)
	if err != nil {
		return vk.ValkeyMessage{}, err
	}
	defer node.Close()
	return node.Do(ctx, command(node, words...)).ToMessage()
}

func (v *valkey) members(ctx context.Context, endpoints []string) (members []string, err error) {
	answer, err := v.ask(ctx, endpoints[0], "CLUSTER", "NODES")
	if err != nil {
		return nil, err
	}
	table, err := answer.ToString()
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 2 && !strings.Contains(fields[2], "handshake") {
			member, _, _ := strings.Cut(fields[1], "@")
			members = append(members, member)
		}
	}
	return members, err
}

func (v *valkey) keysOn(at string) []string {
	v.r.fetchLogin()
	answer, err := v.ask(v.r.Context(), at, "KEYS", "*")
	if err != nil {
		v.r.Fatal(err)
	}
	keys, _ := answer.AsStrSlice() // it is a list
	return keys
}

// meet has a node join, and returns once all members know it.
func (v *valkey) meet(newcomer string) {
	ctx := v.r.Context()
	host, port, _ := net.SplitHostPort(newcomer)
	v.r.user.Await("the cluster to meet "+newcomer, func() bool {
		return !slices.ContainsFunc(v.r.endpoints(), func(at string) bool {
			_, _ = v.ask(ctx, at, "CLUSTER", "MEET", host, port) // the membership tells
			members, _ := v.members(ctx, []string{at})
			return !slices.Contains(members, newcomer)
		})
	})
}
