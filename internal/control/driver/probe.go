package driver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/sourcegraph/conc/iter"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/render"
)

const (
	probeTimeout    = 3 * time.Second
	maxProbes       = 32
	maxProbeHeaders = 256 << 10
)

// probeAll probes each instance that may be running.
func (j *job) probeAll(ctx context.Context, listed []model.Listed) map[string]model.Probe {
	if j.group.Spec.Health == nil {
		return nil
	}
	off := map[string]bool{}
	for _, l := range listed {
		off[l.ID] = l.Presence == model.Off || l.Presence == model.Vanished
	}
	places := j.probePlaces()
	running := slices.DeleteFunc(slices.Clone(j.Observes()), func(in *model.Instance) bool {
		return off[in.ID] || in.Phase == model.Creating || in.Phase.Departed()
	})
	results := iter.Mapper[*model.Instance, model.Probe]{MaxGoroutines: maxProbes}.Map(running, func(in **model.Instance) model.Probe {
		places <- struct{}{} // each holder ends within its time-out, and waiters come in turn
		defer func() { <-places }()
		ctx, cancel := limit(ctx, j.Call)
		defer cancel()
		return j.judge(ctx, *in)
	})
	probes := make(map[string]model.Probe, len(running))
	for i, in := range running {
		probes[in.ID] = results[i]
	}
	return probes
}

func (j *job) probePlaces() chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.probing[j.group.Key] == nil {
		j.probing[j.group.Key] = make(chan struct{}, maxProbes)
	}
	return j.probing[j.group.Key]
}

// judge runs the present probe. If that does not pass, the probe may be at fault, so the instance's
// earlier ones are run too.
func (j *job) judge(ctx context.Context, in *model.Instance) model.Probe {
	run := func(health *model.HealthSpec) model.Probe {
		probe := model.Probe{Verdict: model.Inconclusive}
		err := panics.Catch(func() (err error) { probe.Verdict, err = j.probe(ctx, in, health); return err })
		if err != nil {
			probe.Detail = err.Error()
		}
		if err != nil && ctx.Err() != nil {
			probe.Verdict = model.Inconclusive // it was cancelled, or its earlier probes used its time up
		}
		return probe
	}
	probe := run(j.group.Spec.Health)
	if probe.Verdict == model.Pass {
		return probe
	}
	for _, health := range j.group.EarlierProbes(in) {
		switch earlier := run(health); {
		case earlier.Verdict == model.Pass:
			probe.PassesEarlier = true
			return probe
		case in.Revision != j.group.Spec.Revision:
			probe = earlier // the present one may name a port or a volume that this instance lacks
		}
	}
	return probe
}

func (j *job) probe(ctx context.Context, in *model.Instance, spec *model.HealthSpec) (model.Verdict, error) {
	if spec == nil {
		return model.Pass, nil
	}
	data := render.For(j.Scene, in)
	if len(j.group.SpecOf(in).Artifacts) > 0 {
		s, err := j.subject(in)
		if err != nil {
			return model.Inconclusive, err
		}
		data.Artifacts = s.Artifacts
	}
	health, err := expand(data, spec)
	if err != nil {
		return model.Inconclusive, fmt.Errorf("cannot expand the health probe: %w", err)
	}
	if len(health.Command) > 0 {
		return j.probeCommand(ctx, in, health, data)
	}
	timeout := probeTimeout
	if health.Timeout > 0 {
		timeout = health.Timeout.Std()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if health.HTTP != "" {
		return j.probeHTTP(ctx, in, health.HTTP)
	}
	conn, err := j.dialFor(ctx, in, health.TCP)
	if err != nil {
		return model.Silent, err
	}
	_ = conn.Close()
	return model.Pass, nil
}

// expand fills in a probe's address, and checks that its command can be.
func expand(data *render.Data, spec *model.HealthSpec) (health model.HealthSpec, err error) {
	health = *spec
	if health.HTTP, err = data.Text(spec.HTTP); err != nil {
		return health, err
	}
	if health.TCP, err = data.Text(spec.TCP); err != nil {
		return health, err
	}
	_, err = data.List(spec.Command)
	return health, err
}

func (j *job) probeCommand(ctx context.Context, in *model.Instance, health model.HealthSpec, data *render.Data) (model.Verdict, error) {
	s, err := j.subject(in)
	if err != nil {
		return model.Inconclusive, err
	}
	c := model.Command{Command: health.Command, Env: health.Env, Timeout: health.Timeout, Where: health.Where, Strict: health.Strict}
	if limit := model.Duration(j.Timeout * 3 / 4); c.Timeout == 0 || c.Timeout > limit {
		c.Timeout = limit
	}
	switch _, err := j.ask(ctx, invocation{Command: c, name: "the health command", on: s, data: data, question: true}); {
	case errors.Is(err, errTimeout), answerOf(err) == answerNo:
		return model.Silent, err
	case err != nil:
		return model.Inconclusive, err
	}
	return model.Pass, nil
}

func (j *job) probeHTTP(ctx context.Context, in *model.Instance, url string) (model.Verdict, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return model.Inconclusive, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxProbeHeaders,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) { return j.dialFor(ctx, in, address) },
		// A probe sends nothing secret, and instances seldom have certificates for their addresses.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return model.Silent, fmt.Errorf("GET %s: %w", req.URL.Redacted(), err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return model.Unready, fmt.Errorf("GET %s: %s", req.URL.Redacted(), resp.Status)
	}
	return model.Pass, nil
}

// dialFor connects to an address that a probe names. A bare port is one of the instance's.
func (j *job) dialFor(ctx context.Context, in *model.Instance, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = in.Address, address
	}
	if number, err := strconv.Atoi(port); err == nil && (host == in.Address || host == "") {
		return j.dial(ctx, in, number)
	}
	var direct net.Dialer
	return direct.DialContext(ctx, "tcp", address)
}
