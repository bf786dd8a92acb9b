package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/postgres/runner"
)

// maxLag is how many bytes of the log a replica may lack, and count as caught up. It is one segment.
const maxLag = 16 << 20

// Observe asks each Patroni, and logs in to the primary as a client would.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	return f.TLS.Observe(ctx, c, f.observe)
}

func (f *flavor) observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.ClusterView{}, err
	}
	view := model.ClusterView{Members: map[string]model.MemberView{}}
	for _, m := range s.members {
		fault := s.fault(m)
		view.Members[m.in.ID] = model.MemberView{
			Up: m.up, Healthy: fault == "", Dependent: m.up && fault != "" && (s.database.replicas == nil || s.database.young), Unknown: m.doubt,
			Leader: m == s.primary, Version: m.version(), Detail: fault,
		}
	}
	if c.ID == "" {
		return kit.Unfounded(view, "cluster"), nil
	}
	if view.Reason = s.outage; s.outage != "" {
		view.Remedies = s.remedies()
		return view, nil
	}
	view.Available, view.Reason, view.Strays, view.Warnings = true, s.unsettled(), s.strays(), s.warnings()
	view.Settled = view.Reason == ""
	if patch := f.patch(c, s.config); patch != nil {
		if view.Chore = "take its settings"; s.config.Synchronous || !patch.Synchronous { // or writes are at risk until then
			view.ChoreKind = model.ChoreSettings
		}
	}
	if problem, refused := s.tryLogin(ctx); problem != nil {
		primary := view.Members[s.primary.in.ID]
		primary.Unknown = refused
		view.Problems, view.Members[s.primary.in.ID] = []model.Problem{*problem}, primary
	}
	return view, nil
}

// tryLogin also reports whether it is the password that is refused.
func (s *survey) tryLogin(ctx context.Context) (*model.Problem, bool) {
	held, err := s.f.account().Passwords(s.c)
	for _, password := range held.Accepted {
		var db session
		if db, err = connect(ctx, s.c, s.primary.in, s.primary.api.TLS, s.c.Access.User, password); err == nil {
			db.close()
			return nil, false
		}
	}
	if hasCode(err, wrongPassword) || len(held.Accepted) == 0 {
		remedies := append(s.f.account().Remedies(s.c, "ALTER ROLE"), model.Ebb("Or have ebb set it", "rotate", string(s.c.Group), "password"))
		return &model.Problem{Reason: "ebb cannot log in as " + s.c.Access.User + ": " + plain(err), Remedies: remedies}, true
	}
	return &model.Problem{Reason: "a new client cannot connect: " + plain(err), Remedies: model.Remedies{model.Ebb("See the error", "logs", s.primary.in.Path())}}, false
}

func (s *survey) remedies() model.Remedies {
	if i := slices.IndexFunc(s.members, func(m *member) bool { return m.doubt }); i >= 0 && s.primary == nil {
		return s.f.TLS.Remedies(s.c, s.members[i].trouble, nil, false)
	}
	remedies := model.Remedies{model.Ebb("Patroni needs its store. See how that stands", "why", string(s.c.Group.Sibling(s.f.Store)))}
	if s.primary == nil && s.f.Synchronous {
		advice := "Only the last primary and its synchronous replica have every write, and Patroni promotes no other. Bring one of them back."
		if i := slices.IndexFunc(s.members, func(m *member) bool { return m.up && m.State == "running" }); i >= 0 {
			promote := `patronictl -c "$EBB_FILES/` + runner.ConfigFile + `" failover --force --candidate ` + s.members[i].name
			advice += " " + model.Ebb("If both are lost, promote "+s.members[i].in.Name+" without the last writes", "run", s.members[i].in.Path(), "--", "sh", "-c", promote).String()
		}
		remedies = append(remedies, model.Advice(advice))
	}
	return remedies
}

// unsettled says why the data is short of copies, or nothing.
func (s *survey) unsettled() string {
	standbys := s.standbys()
	for _, m := range standbys {
		if s.database.replicas[m.name].lag > maxLag {
			return m.in.Name + " is catching up with the primary"
		}
	}
	expected := slices.IndexFunc(s.members, func(m *member) bool { return m != s.primary && m.in.Phase == model.Serving })
	switch {
	case len(standbys) == 0 && expected >= 0:
		return "only the primary has the data: " + s.members[expected].in.Name + ": " + s.fault(s.members[expected])
	case len(standbys) > 0 && s.f.Synchronous && s.config.Synchronous && !slices.ContainsFunc(standbys, s.isSynchronous):
		return "no replica is synchronous yet"
	}
	return ""
}

// strays returns the members in the store that are not instances. Their entries end by themselves once they stop.
func (s *survey) strays() (strays []model.Stray) {
	for _, name := range slices.Sorted(maps.Keys(s.listed)) {
		if !slices.ContainsFunc(s.members, func(m *member) bool { return m.name == name }) && s.database.replicas[name].streaming {
			strays = append(strays, model.Stray{ID: name, Detail: "a replica at " + s.listed[name].Host + ", which goes once its Patroni is stopped", Working: true})
		}
	}
	return strays
}

func (s *survey) warnings() (warnings []string) {
	if s.f.patch(s.c, s.config) != nil || slices.ContainsFunc(s.members, func(m *member) bool { return m.in.Phase != model.Serving }) {
		return nil
	}
	if i := slices.IndexFunc(s.members, func(m *member) bool { return m.PendingRestart }); i >= 0 {
		return []string{fmt.Sprintf("%s has a parameter that takes a restart. %s", s.members[i].in.Name, model.Ebb("Restart in turn", "restart", string(s.c.Group)))}
	}
	for _, name := range slices.Sorted(maps.Keys(s.f.Parameters)) {
		if source := s.database.sources[name]; source == "default" || source == "" && !strings.Contains(name, ".") {
			warnings = append(warnings, fmt.Sprintf("PostgreSQL has not taken the parameter %s: check its name and its value. %s", name, model.Ebb("See why", "logs", s.primary.in.Path())))
		}
	}
	return warnings
}

// Recognize goes by what the members say of their cluster.
func (f *flavor) Recognize(ctx context.Context, c *model.Cluster) (model.Census, error) {
	named := *c
	for _, in := range c.Members {
		m, err := f.memberOf(c, in)
		if err != nil {
			return model.Census{}, err
		}
		if m.probe(ctx, clusterID{}); m.System != "" && named.ID == "" {
			named.ID = clusterID{m.Patroni.Scope, m.System}.String()
		}
	}
	s, err := f.survey(ctx, &named)
	if err != nil {
		return model.Census{}, err
	}
	census := model.Census{ClusterID: named.ID, Members: map[string]model.Membership{}}
	if s.primary == nil { // it may be one that is no instance, and any member can read the store
		i := slices.IndexFunc(s.members, func(m *member) bool { return m.up })
		if i < 0 {
			return census, fmt.Errorf("no member answers: %s", s.outage)
		}
		if s.listed, err = s.members[i].list(ctx); err != nil {
			return census, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.listed)) {
		if i := slices.IndexFunc(s.members, func(m *member) bool { return m.name == name }); i >= 0 {
			census.Members[s.members[i].in.ID] = f.membership(s.members[i])
		} else {
			census.Strangers = append(census.Strangers, name+" at "+s.listed[name].Host)
		}
	}
	return census, nil
}
