package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	probeTimeout  = 4 * time.Second
	changeTimeout = 40 * time.Second
)

// status is what a Patroni says of its own server.
type status struct {
	State string `json:"state"`
	// Role is master before Patroni 4, and then primary.
	Role           string `json:"role"`
	Version        int    `json:"server_version"`
	System         string `json:"database_system_identifier"`
	PendingRestart bool   `json:"pending_restart"`
	Paused         bool   `json:"pause"`
	Patroni        struct {
		Scope string `json:"scope"`
	} `json:"patroni"`
}

// listed is a member as the store has it.
type listed struct {
	Name string `json:"name"`
	Role string `json:"role"`
	Host string `json:"host"`
	Tags tags   `json:"tags"`
}

// member is an instance and what is known of it.
type member struct {
	in   *model.InstanceInfo
	name string
	api  kit.API
	status
	// up says that its Patroni answers, and hasLock that it leads.
	up, hasLock bool
	// trouble says why it is not up, and doubt that it may well be working.
	trouble string
	doubt   bool
}

// survey is the word of all members at one time. Only the primary's counts about the others.
type survey struct {
	f       *flavor
	c       *model.Cluster
	members []*member
	// primary is nil if there is none. The rest is set only if outage is empty.
	primary  *member
	outage   string
	listed   map[string]listed
	config   *dynamic
	database database
}

func (f *flavor) memberOf(c *model.Cluster, in *model.InstanceInfo) (m *member, err error) {
	m = &member{in: in, name: kit.UniqueName(in), api: kit.API{Cluster: c, Member: in, Port: apiPort, User: superuser, Timeout: probeTimeout}}
	if m.api.Password, err = secret(c, superuser); err == nil && f.TLS != nil && in.Address != "" {
		m.api.TLS, err = f.TLS.Config(c, in)
	}
	return m, err
}

func (f *flavor) survey(ctx context.Context, c *model.Cluster) (*survey, error) {
	s := &survey{f: f, c: c}
	for _, in := range c.Members {
		m, err := f.memberOf(c, in)
		if err != nil {
			return nil, err
		}
		s.members = append(s.members, m)
	}
	primaries := layout.Each(s.members, func(m *member) bool { return m.probe(ctx, idOf(c, m.in)) })
	for i, m := range s.members {
		if primaries[i] && s.primary != nil {
			s.primary, s.outage = nil, s.primary.in.Name+" and "+m.in.Name+" both say that they are the primary"
			return s, ctx.Err()
		} else if primaries[i] {
			s.primary = m
		}
	}
	s.outage = s.askPrimary(ctx)
	return s, ctx.Err()
}

// probe reports whether the member is the primary.
func (m *member) probe(ctx context.Context, id clusterID) bool {
	if !kit.HasEndpoint(m.in, apiPort) {
		m.trouble = kit.NotStarted
		return false
	}
	// The answer is the same from any member, and only its status says who has the lock.
	body, err := m.api.Do(ctx, http.MethodGet, "/leader", nil)
	m.hasLock = err == nil
	if refusal, ok := errors.AsType[*kit.StatusError](err); ok && refusal.Code == http.StatusServiceUnavailable {
		body, err = refusal.Body, nil
	}
	if err == nil {
		err = json.Unmarshal(body, &m.status)
	}
	switch {
	case err != nil:
		theirs, _ := access.Rejections(err.Error())
		if m.trouble, m.doubt = err.Error(), theirs != ""; m.doubt {
			m.trouble = "its certificate: " + theirs
		}
	case m.Patroni.Scope != id.scope:
		m.trouble = "it answers for the cluster " + m.Patroni.Scope + ", and not for " + id.scope
	case m.System != "" && id.system != "" && m.System != id.system:
		m.trouble = "it has the database " + m.System + ", and not " + id.system
	default:
		m.up = true
	}
	return m.up && m.hasLock && m.runs() && (m.Role == "master" || m.Role == "primary")
}

func (m *member) runs() bool { return m.up && m.State == "running" }

// askPrimary returns why the cluster cannot change, or nothing.
func (s *survey) askPrimary(ctx context.Context) string {
	p := s.primary
	if p == nil {
		if i := slices.IndexFunc(s.members, func(m *member) bool { return m.doubt }); i >= 0 {
			return "ebb cannot connect to " + s.members[i].in.Name + ": " + s.members[i].trouble
		}
		return "no member is the primary"
	}
	db, err := s.f.enter(ctx, s.c, p)
	if err == nil {
		defer db.close()
		s.database, err = db.describe(ctx)
	}
	if err != nil {
		return "ebb cannot ask the primary " + p.in.Name + ": " + plain(err)
	}
	s.listed, err = p.list(ctx)
	if err == nil {
		s.config, err = kit.Get[*dynamic](ctx, p.api, "/config")
	}
	switch {
	case err != nil || s.config == nil:
		return "Patroni on " + p.in.Name + " cannot read its store, so no failover is possible"
	case p.Paused:
		return "Patroni is paused: it fails over to nobody, and stops no server. Run `patronictl resume`"
	}
	return ""
}

// list returns the members that the store has, by name.
func (m *member) list(ctx context.Context) (map[string]listed, error) {
	cluster, err := kit.Get[struct {
		Members []listed `json:"members"`
	}](ctx, m.api, "/cluster")
	members := map[string]listed{}
	for _, l := range cluster.Members {
		members[l.Name] = l
	}
	return members, err
}

// led returns a survey of a cluster that has a primary and its store.
func (f *flavor) led(ctx context.Context, c *model.Cluster) (*survey, error) {
	s, err := f.survey(ctx, c)
	if err == nil && s.outage != "" {
		return nil, model.Pendingf("%s", s.outage)
	}
	return s, err
}

func (s *survey) of(in *model.InstanceInfo) *member {
	if i := slices.IndexFunc(s.members, func(m *member) bool { return m.in.ID == in.ID }); i >= 0 {
		return s.members[i]
	}
	return &member{in: in, name: kit.UniqueName(in), trouble: kit.NotStarted}
}

// fault says why a member does not do its share, or nothing. A replica passes its own checks without
// replicating, so it is judged by the primary.
func (s *survey) fault(m *member) string {
	switch {
	case !m.up:
		return m.trouble
	case !m.runs():
		return "its server is " + cmp.Or(m.State, "not running")
	case m == s.primary:
		return ""
	case s.database.replicas == nil:
		return s.outage
	case !s.database.replicas[m.name].streaming:
		return "it does not stream from the primary"
	}
	return ""
}

// standbys returns the replicas that are healthy, and in service or about to be.
func (s *survey) standbys() []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m == s.primary || m.in.Draining() || s.fault(m) != "" })
}

// isSynchronous reports whether both the primary and the store have it as the replica that has every write.
func (s *survey) isSynchronous(m *member) bool {
	return s.database.replicas[m.name].synchronous && s.listed[m.name].Role == "sync_standby"
}

var notInSlotName = regexp.MustCompile(`[^a-z0-9_]`)

func (m *member) slot() string { return notInSlotName.ReplaceAllString(strings.ToLower(m.name), "_") }

func (m *member) version() string {
	if m.Version == 0 {
		return ""
	}
	return fmt.Sprintf("%d.%d", m.Version/10000, m.Version%10000)
}
