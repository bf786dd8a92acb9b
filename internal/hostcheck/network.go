package hostcheck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

const (
	// maxPeers bounds the hosts of one group that each host tries, which are those after it in the list.
	maxPeers       = 8
	connectTimeout = 3 * time.Second
)

// connect defines `try INDEX ADDRESS PORT`. Nothing listens yet, so a refusal counts as an answer.
const connect = `command -v bash >/dev/null && command -v timeout >/dev/null || exit 1
try() {
	said=$(LC_ALL=C timeout "$seconds" bash -c 'exec 3<>"/dev/tcp/$1/$2"' bash "$2" "$3" 2>&1)
	case $?:$said in
	0:* | *'Connection refused'*) ;;
	124:* | 143:*) echo "$1 no answer within $seconds s" ;;
	*) said=$(printf '%s\n' "$said" | head -n 1) && echo "$1 ${said##*: }" ;;
	esac
}
`

// target is a port that a group's instance may have on a host.
type target struct {
	group, address string
	port           int
	// picked says that the port stands for all that ebb picks from.
	picked bool
}

func (t target) unreached(from, reason string) (text, fix string) {
	ports := "port " + strconv.Itoa(t.port)
	if t.picked {
		ports = fmt.Sprintf("the ports %d to %d", model.FirstPickedPort, model.LastPickedPort)
	}
	return fmt.Sprintf("%s cannot reach %s of %s on %s: %s", from, ports, t.group, t.address, reason), "Let them through the firewall, and check the route and the name."
}

func (c Check) targets(group string, on *machine) (targets []target) {
	g := c.Stack.Groups[group]
	if provider := c.requirer(g); provider == nil || !provider.SharesAddress() {
		return nil
	}
	for _, port := range slices.Compact(slices.Sorted(maps.Values(g.Ports))) {
		if port != 0 {
			targets = append(targets, target{group, on.Address, port, false})
		} else {
			targets = append(targets, target{group, on.Address, model.FirstPickedPort, true}, target{group, on.Address, model.LastPickedPort, true})
		}
	}
	return targets
}

// tryNetwork connects to a host from the controller, and from the host to the others that its guests talk to.
func (c Check) tryNetwork(ctx context.Context, m *machine, machines []*machine) {
	if m.host == nil || !m.answers {
		return
	}
	var probed, peers []target
	for _, name := range c.guestsOf(m) {
		g := c.Stack.Groups[name]
		if g.Flavored() || g.Health != nil && len(g.Health.Command) == 0 {
			probed = append(probed, c.targets(name, m)...)
		}
		others := slices.Clone(g.Needs)
		if g.Joins() {
			others = append(others, name, g.Cluster)
		}
		for _, other := range others {
			if spec := c.Stack.Groups[other]; spec != nil && spec.Hosts != "" {
				for _, peer := range following(m, machines, spec.Hosts) {
					peers = append(peers, c.targets(other, peer)...)
				}
			}
		}
	}
	for i, err := range layout.Each(probed, func(t target) error { return dial(ctx, t) }) {
		if err != nil {
			text, fix := probed[i].unreached("the controller", err.Error())
			m.report(problem("network", text, fix))
		}
	}
	c.tryPeers(ctx, m, peers)
}

// following returns the answering hosts of a group that come after m, going round.
func following(m *machine, machines []*machine, hosts string) []*machine {
	i := slices.Index(machines, m)
	others := slices.DeleteFunc(slices.Concat(machines[i+1:], machines[:i]), func(other *machine) bool { return other.Group != hosts || !other.answers })
	return others[:min(len(others), maxPeers)]
}

func dial(ctx context.Context, t target) error {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", net.JoinHostPort(t.address, strconv.Itoa(t.port)))
	failure, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return conn.Close()
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil
	case failure != nil:
		return failure.Err // without the port, which may stand for many
	}
	return err
}

func (c Check) tryPeers(ctx context.Context, m *machine, peers []target) {
	if len(peers) == 0 {
		return
	}
	var script strings.Builder
	fmt.Fprintf(&script, "seconds=%d\n%s", connectTimeout/time.Second, connect)
	for i, t := range peers {
		fmt.Fprintf(&script, "try %d %s %d &\n", i, shell.Quote(t.address), t.port)
	}
	out, err := c.sh(ctx, m.host, script.String()+"wait")
	switch {
	case err != nil:
		m.report(untried("network", err))
	case out.Code != 0:
		m.report(warning("network", "whether it reaches the other hosts is not known", "Install bash and timeout there, which only this check needs."))
	}
	reasons := map[string]string{}
	for line := range strings.Lines(string(out.Stdout)) {
		index, reason, _ := strings.Cut(strings.TrimSpace(line), " ")
		reasons[index] = reason
	}
	for i, t := range peers {
		if reason, failed := reasons[strconv.Itoa(i)]; failed {
			text, fix := t.unreached("it", reason)
			m.report(problem("network", text, fix))
		}
	}
}
