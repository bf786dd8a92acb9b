package server

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/ebb/internal/core/model"
)

// metrics are labelled by stack and group at most, so that their number does not grow with instances.
type metrics struct {
	server   *server
	registry *prometheus.Registry
	commits  prometheus.Histogram
	records  prometheus.Counter
	observed prometheus.Counter
	calls    *prometheus.CounterVec
	callTime *prometheus.HistogramVec
}

func newMetrics(s *server) *metrics {
	m := &metrics{server: s, registry: prometheus.NewRegistry()}
	with, buckets := promauto.With(m.registry), prometheus.ExponentialBuckets(0.001, 4, 10)
	m.commits = with.NewHistogram(prometheus.HistogramOpts{Name: "ebb_commit_seconds", Help: "How long commits to the store take.", Buckets: buckets})
	m.records = with.NewCounter(prometheus.CounterOpts{Name: "ebb_records_written_total", Help: "Records stored or removed."})
	m.observed = with.NewCounter(prometheus.CounterOpts{Name: "ebb_instances_observed_total", Help: "Instances that observations have covered."})
	m.calls = with.NewCounterVec(prometheus.CounterOpts{Name: "ebb_calls_total", Help: "Calls to providers, flavors and hooks."}, []string{"op", "outcome"})
	m.callTime = with.NewHistogramVec(prometheus.HistogramOpts{Name: "ebb_call_seconds", Help: "How long those calls take.", Buckets: buckets}, []string{"op"})
	m.registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

func (m *metrics) committed(w *model.Writes, took time.Duration) {
	m.commits.Observe(took.Seconds())
	m.records.Add(float64(w.Len()))
}

func (m *metrics) called(call *model.Call, result model.Result, took time.Duration) {
	m.calls.WithLabelValues(string(call.Op), string(result.Outcome)).Inc()
	m.callTime.WithLabelValues(string(call.Op)).Observe(took.Seconds())
	if call.Op == model.OpObserve {
		m.observed.Add(float64(len(call.Observes())))
	}
}

// Describe sends nothing: which gauges there are depends on whether this controller leads.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect reads the gauges from the committed state.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	truth := map[bool]int64{true: 1}
	now, _ := m.server.role.get()
	gauge("ebb_leader", "1 if this controller leads.", truth[now.leadership != nil], nil)
	gauge("ebb_has_leader", "1 if this controller leads, or knows one that does.", truth[now.leadership != nil || now.leader != nil], nil)
	if now.leadership == nil || now.leadership.controller == nil {
		return
	}
	size, used := m.server.store.Size()
	gauge("ebb_store_bytes", "The size of the embedded store's file.", size, nil)
	gauge("ebb_store_used_bytes", "How much of that is in use.", used, nil)
	gauge("ebb_store_writable", "0 while the store's disk is full.", truth[m.server.store.Writable() == nil], nil)
	summary, err := now.leadership.controller.Summary()
	if err != nil {
		return // its term has just ended
	}
	gauge("ebb_volumes_retained", "Volumes that no instance has.", int64(summary.Retained), nil)
	gauge("ebb_cleanups_pending", "Cleanups that have yet to succeed.", int64(summary.Cleanups), nil)
	for key, g := range summary.Groups {
		labelled := func(name, value string) prometheus.Labels {
			labels := prometheus.Labels{"stack": key.Stack(), "group": key.Name(), name: value}
			delete(labels, "")
			return labels
		}
		gauge("ebb_group_size", "The size that a group holds to.", int64(g.Size), labelled("", ""))
		gauge("ebb_group_healthy", "Instances that serve and are healthy.", int64(g.Counts.Healthy), labelled("", ""))
		gauge("ebb_group_outdated", "Instances of another revision.", int64(g.Counts.Outdated), labelled("", ""))
		if c := g.Certificates; c != nil {
			gauge("ebb_certificate_expiry_timestamp_seconds", "When the first of a group's certificates expires.", c.Expires.Unix(), labelled("", ""))
			gauge("ebb_certificate_life_seconds", "The whole life of that certificate.", c.LifeSeconds, labelled("", ""))
		}
		if s := g.Snapshots; s != nil {
			gauge("ebb_snapshot_timestamp_seconds", "When a group's newest verified snapshot began, or 0.", max(0, s.LastAt.Unix()), labelled("", ""))
			gauge("ebb_snapshot_interval_seconds", "How often it is to take one, or 0.", s.EverySeconds, labelled("", ""))
			gauge("ebb_snapshot_failed", "1 if its last snapshot failed.", truth[s.Failure != ""], labelled("", ""))
		}
		for _, state := range []model.State{model.Settled, model.Working, model.Degraded, model.Paused, model.Halted, model.StateStopped, model.InMaintenance, model.Waiting} {
			gauge("ebb_group_state", "1 for the state that a group is in.", truth[g.State == state], labelled("state", string(state)))
		}
		for phase, n := range g.Counts.Phases {
			gauge("ebb_group_instances", "Instances by phase.", int64(n), labelled("phase", string(phase)))
		}
	}
}
