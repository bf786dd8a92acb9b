package valkey

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// named reports whether the instance's address is a name. Nodes know each other by IP address only.
func named(in *model.InstanceInfo) bool {
	_, err := netip.ParseAddr(in.Address)
	return err != nil
}

// meet has caller start a handshake with called. If it knows that node already, it updates the address.
func (s *survey) meet(ctx context.Context, caller, called *node) error {
	ip, err := s.ipOf(ctx, called)
	if err != nil {
		return err
	}
	return caller.conn.cluster(ctx, "MEET", ip, strconv.Itoa(called.in.Ports[clientPort]), strconv.Itoa(called.in.Ports[busPort]))
}

// ipOf returns the IP address at which other nodes reach one that answers.
func (s *survey) ipOf(ctx context.Context, n *node) (string, error) {
	if !n.ip.IsValid() {
		ip, err := findIP(ctx, s.cluster, n)
		if err != nil {
			return "", fmt.Errorf("nodes meet by IP address, and ebb cannot find that of %s: %w", n.in.Name, err)
		}
		n.ip = ip.Unmap()
	}
	return n.ip.String(), nil
}

// findIP never resolves a container's name: only its network knows it, and a cached answer may be
// another container's address by now.
func findIP(ctx context.Context, c *model.Cluster, n *node) (netip.Addr, error) {
	switch {
	case !named(n.in):
		return netip.ParseAddr(n.in.Address)
	case n.in.Address == "localhost":
		return netip.ParseAddr("127.0.0.1")
	case len(c.Spec.Units) == 0 || c.Spec.Units[0].Image == "":
		// A node with a name listens on IPv4.
		if ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", n.in.Address); err == nil {
			return ips[0], nil
		}
	}
	client, err := n.conn.ask(ctx, probeTimeout, []string{"CLIENT", "INFO"})[0].ToString()
	if ip := parseLocalIP(client); err == nil && ip.IsValid() && !ip.IsLoopback() {
		return ip, nil
	}
	// A port-forward arrives on loopback, which says nothing about the node's address.
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	out, err := c.Exec(ctx, n.in, model.Exec{Args: []string{"hostname", "-i"}})
	if err == nil {
		err = command.Failure("hostname -i", out)
	}
	if err != nil {
		return netip.Addr{}, err
	}
	return parseHostIP(string(out.Stdout))
}

// parseLocalIP reads the server's end of a connection from CLIENT INFO. It is invalid if there is none.
func parseLocalIP(text string) netip.Addr {
	for field := range strings.FieldsSeq(text) {
		if value, ok := strings.CutPrefix(field, "laddr="); ok {
			endpoint, _ := netip.ParseAddrPort(value)
			return endpoint.Addr().Unmap()
		}
	}
	return netip.Addr{}
}

// parseHostIP picks from the output of `hostname -i`: loopback last, and IPv4 before IPv6.
func parseHostIP(text string) (netip.Addr, error) {
	var ips []netip.Addr
	for field := range strings.FieldsSeq(text) {
		if ip, err := netip.ParseAddr(field); err == nil && !ip.IsLinkLocalUnicast() {
			ips = append(ips, ip)
		}
	}
	if len(ips) == 0 {
		return netip.Addr{}, fmt.Errorf("hostname -i printed %.60q", text)
	}
	order := func(ip netip.Addr) int { return 2*rank(ip.IsLoopback()) + rank(!ip.Is4()) }
	return slices.MinFunc(ips, func(a, b netip.Addr) int { return order(a) - order(b) }), nil
}

// Rejoin corrects the addresses that a restarted node and the members have of each other. A container
// may get a new IP address at each start, and two nodes that both did cannot find each other.
func (f *flavor) Rejoin(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if in.Mode == model.Undo || !named(in) {
		return nil
	}
	s, err := f.surveyAll(ctx, c)
	if err != nil {
		return err
	}
	defer s.close()
	n := s.of(in)
	if n.table == nil && !n.replaced && n.doubt == nil {
		return model.Pendingf("%s", s.fault(n))
	}
	if next := s.updateAddresses(func(w, other *node) bool { return w == n || other == n }); next != nil {
		return next.do(ctx)
	}
	return nil
}

// updateAddresses returns a step that corrects the IP address that w has of other, for the chosen
// pairs of members in which other has a name. It is nil if there is no such pair.
func (s *survey) updateAddresses(chosen func(w, other *node) bool) *step {
	var pairs []pair
	members := s.witnesses()
	for _, w := range members {
		for _, other := range members {
			if w != other && named(other.in) && w.table[other.id] != nil && chosen(w, other) {
				pairs = append(pairs, pair{w, other})
			}
		}
	}
	if len(pairs) == 0 {
		return nil
	}
	what := fmt.Sprintf("reconnect %s to %s", pairs[0].caller.in.Name, pairs[0].called.in.Name)
	return &step{what: what, do: func(ctx context.Context) error {
		for _, p := range pairs {
			ip, err := s.ipOf(ctx, p.called)
			if err == nil && ip != p.caller.table[p.called.id].host {
				err = s.meet(ctx, p.caller, p.called)
			}
			if err != nil {
				return err
			}
		}
		return sleep.For(ctx, handshakeTime)
	}}
}
