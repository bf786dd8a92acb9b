package etcd

import (
	"context"
	"net"
	"net/http"
	"slices"

	"example.com/ebb/internal/core/model"
)

// history is why a member is not believed that lists no other, where ebb's records have others in service.
type history int

const (
	// refounded means that it lost its data, and was started with its first settings by something
	// other than ebb. It then has the IDs of the real cluster, and has never heard of its members.
	refounded history = iota + 1
	// unproven means that it may also have survived the removal of the others.
	unproven
)

// explainAlone finds a member that lists no other, and how that came about.
func (s *survey) explainAlone(ctx context.Context) {
	for _, p := range s.probes {
		i := slices.IndexFunc(s.probes, func(other *probe) bool {
			return other != p && other.in.Member != "" && other.in.Phase == model.Serving
		})
		if len(p.roster) != 1 || i < 0 {
			continue
		}
		switch code := s.askAbout(ctx, p, s.probes[i].in.Member); {
		case code == http.StatusNotFound:
			s.alone, s.origin = p, refounded
		case code != http.StatusGone:
			s.alone, s.origin = p, unproven
		}
	}
}

// askAbout asks a member for the raft stream of one that it does not list, and returns the HTTP
// status, or 0. Only this tells a member that was removed from one that it never knew.
func (s *survey) askAbout(ctx context.Context, p *probe, member string) int {
	ctx, cancel := context.WithTimeout(ctx, strayTimeout)
	defer cancel()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return s.c.Dial(ctx, p.in, p.in.Ports[peerPort])
	}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.f.peerURL(p.in)+"/raft/stream/message/"+member, nil)
	if err == nil && s.f.TLS != nil {
		transport.TLSClientConfig, err = s.f.TLS.PeerConfig(s.c, p.in)
	}
	if err != nil {
		return 0
	}
	req.Header.Set("X-Etcd-Cluster-ID", hexID(p.status.Header.ClusterId))
	req.Header.Set("X-Server-Version", p.status.Version)
	req.Header.Set("X-Min-Cluster-Version", "3.0.0")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}
