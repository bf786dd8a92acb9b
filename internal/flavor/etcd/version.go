package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/version"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// release is a version of etcd 3. The zero value is an unknown one, and patch is -1 where a tag has none.
type release struct{ minor, patch int }

var (
	releaseNumber = regexp.MustCompile(`(?:^|[^\d.])3\.(\d+)(?:\.(\d+))?`)
	downloadName  = regexp.MustCompile(`^etcd-(v3\.\d+\.\d+)-`)
)

func parseRelease(text string) (r release) {
	if match := releaseNumber.FindStringSubmatch(text); match != nil {
		r.minor, _ = strconv.Atoi(match[1])
		r.patch, _ = strconv.Atoi(cmp.Or(match[2], "-1"))
	}
	return r
}

func (r release) known() bool    { return r.minor > 0 }
func (r release) series() string { return fmt.Sprint("3.", r.minor) }

func (r release) String() string {
	if r.patch < 0 {
		return r.series()
	}
	return fmt.Sprint(r.series(), ".", r.patch)
}

// lastBefore returns the oldest release from which a cluster may go to a series.
func lastBefore(minor int) release {
	return release{minor - 1, cmp.Or(map[int]int{6: 32, 7: 11}[minor], -1)}
}

// CheckVersion allows the cluster's own series and the next.
func (f *flavor) CheckVersion(ctx context.Context, c *model.Cluster, next *model.Launch) (model.Upgrade, error) {
	if c.ID == "" {
		return model.Upgrade{}, nil
	}
	will := releaseOf(ctx, c, next)
	if !will.known() {
		return model.Upgrade{Unknown: true}, nil
	}
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.Upgrade{}, err
	}
	var running []release
	for _, p := range s.probes {
		if r := parseRelease(p.status.GetVersion()); r.known() {
			running = append(running, r)
		}
	}
	if len(running) == 0 {
		return model.Upgrade{}, nil
	}
	oldest := slices.MinFunc(running, func(a, b release) int { return cmp.Or(a.minor-b.minor, a.patch-b.patch) })
	return checkStep(s.clusterRelease(ctx), oldest, will)
}

// checkStep judges a member of release will, beside one of oldest, in a cluster that may not have told its version.
func checkStep(cluster, oldest, will release) (model.Upgrade, error) {
	from := cmp.Or(cluster, oldest).minor
	switch needed := lastBefore(will.minor); {
	case will.minor < from && !cluster.known():
		return model.Upgrade{}, nil // the members that are down may be older, and the cluster with them
	case will.minor < from:
		return model.Upgrade{}, model.Refusef("the cluster is at etcd 3.%d, and %s cannot run in it. Going back takes `etcdctl downgrade enable 3.%d` first, one minor version at a time", from, will, from-1)
	case will.minor == from || oldest.minor > from && will.minor == oldest.minor:
		return model.Upgrade{}, nil
	case will.minor == from+1 && oldest.patch >= needed.patch:
		return model.Upgrade{From: "etcd " + oldest.series(), To: will.series(), AtLast: true}, nil
	}
	var steps []string
	for minor := from + 1; minor <= will.minor; minor++ {
		if needed := lastBefore(minor); needed.patch >= 0 && (needed.minor > from || oldest.patch < needed.patch) {
			steps = append(steps, needed.String()+" or a later "+needed.series())
		} else if needed.minor > from {
			steps = append(steps, needed.series())
		}
	}
	return model.Upgrade{}, model.Refusef("etcd cannot go from %s to %s in one step. Upgrade to %s, then to %[2]s", oldest, will, strings.Join(steps, ", then to "))
}

// releaseOf asks a member's program, and else goes by the name of its image or its download.
func releaseOf(ctx context.Context, c *model.Cluster, s *model.Launch) release {
	o := optionsOf(s)
	if o.unit.Builtin {
		return parseRelease(version.Version)
	}
	if o.unit.Image != "" {
		name, _, _ := strings.Cut(path.Base(o.unit.Image), "@")
		if repository, tag, _ := strings.Cut(name, ":"); repository == "etcd" {
			return parseRelease(tag)
		}
		return release{}
	}
	for _, word := range layout.Arguments(o.unit) {
		if strings.HasPrefix(word, "--") {
			break
		}
		// A wrapper of another name might take --version for an order to start.
		if program := strings.TrimPrefix(word, "ExecStart="); path.Base(program) == "etcd" && !strings.Contains(program, "=") {
			out, _ := c.Exec(ctx, s.InstanceInfo, model.Exec{Args: []string{program, "--version"}}) // it may be yet to arrive
			if said, ok := strings.CutPrefix(string(out.Stdout), "etcd Version:"); ok {
				return parseRelease(said)
			}
		}
	}
	for _, download := range s.Spec.Downloads {
		if match := downloadName.FindStringSubmatch(path.Base(download)); match != nil {
			return parseRelease(match[1])
		}
	}
	return release{}
}

// clusterRelease returns the version that the members have agreed on. It rises with the last member's,
// and `downgrade enable` lowers it. Only HTTP tells it.
func (s *survey) clusterRelease(ctx context.Context) release {
	if s.witness == nil {
		return release{}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	in := s.witness.in
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return s.c.Dial(ctx, in, in.Ports[clientPort])
	}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.f.url(layout.Endpoint(in, clientPort))+"/version", nil)
	if err == nil && s.f.TLS != nil {
		transport.TLSClientConfig, err = s.f.TLS.Config(s.c, in)
	}
	if err != nil {
		return release{}
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return release{}
	}
	defer resp.Body.Close()
	var versions version.Versions
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<10)).Decode(&versions) // then it is unknown
	return parseRelease(versions.Cluster)
}

// guardVersion is CheckVersion before a start. A package may have been upgraded beneath an unchanged spec.
func (f *flavor) guardVersion(ctx context.Context, c *model.Cluster, next *model.Launch) error {
	_, err := f.CheckVersion(ctx, c, next)
	return err
}
