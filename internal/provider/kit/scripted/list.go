package scripted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

// List asks the group's hosts, and the controller's machine if instances may be there.
func (p *Provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	listed := p.ListHosts(ctx, scope)
	if !unitdir.Local(scope) {
		return listed, nil
	}
	here, err := p.listOn(ctx, scope, nil)
	return append(listed, here...), err
}

// ListHosts is List for the hosts alone.
func (p *Provider) ListHosts(ctx context.Context, scope *model.Scope) []model.Listed {
	return unitdir.ListHosts(ctx, p.env.Runner, scope, func(ctx context.Context, h *model.Host) ([]model.Listed, error) {
		return p.listOn(ctx, scope, h)
	})
}

func (p *Provider) listOn(ctx context.Context, scope *model.Scope, h *model.Host) ([]model.Listed, error) {
	asked, address := question{members: map[string]*model.Subject{}}, "127.0.0.1"
	for _, s := range scope.Members {
		if h == nil && s.Host == "" || h != nil && s.Host == h.ID {
			asked.members[s.ID] = s
		}
	}
	if !scope.Partial {
		asked.prefix = unitdir.Prefix(scope.Group)
	}
	if h != nil {
		address = h.Address
	}
	found, err := p.look(ctx, h, asked, scope.Patience == model.Brief)
	var listed []model.Listed
	for _, f := range found {
		if s := asked.members[f.ID]; s != nil {
			f.Units = inOrder(f.Units, unitdir.UnitNames(s))
			f.judgeSupervision(s)
			if s.Phase.Life() == model.Alive {
				p.exits.watch(s, f.Units)
			}
		} else {
			// Without a record the main unit is unknown, and any that runs counts.
			slices.SortStableFunc(f.Units, func(a, b model.UnitState) int { return strings.Compare(string(a.State), string(b.State)) })
		}
		f.Address = address
		unitdir.Summarize(&f.Listed, f.logs)
		listed = append(listed, f.Listed)
	}
	return listed, err
}

// inOrder returns the named units, started or not, and after them any other that still runs.
func inOrder(found []model.UnitState, names []string) []model.UnitState {
	units := make([]model.UnitState, len(names))
	for i, name := range names {
		units[i] = model.UnitState{Name: name, State: model.Off}
	}
	for _, u := range found {
		if i := slices.Index(names, u.Name); i >= 0 {
			units[i] = u
		} else if u.State != model.Off {
			units = append(units, u)
		}
	}
	return units
}

// reported is an instance as the script describes it.
type reported struct {
	model.Listed
	// logs and runs are by unit. Only a unit that can be supervised is in runs.
	logs, runs map[string]string
	supervised []string
	warning    string
}

func (f *reported) judgeSupervision(s *model.Subject) {
	found := &f.Supervision
	if found.Run, found.Possible = f.runs[f.Units[0].Name]; f.Units[0].State != model.Running {
		found.Run = ""
	}
	if found.On = s.Spec.SupervisesJust(f.supervised); f.warning != "" {
		found.Warning = "on " + cmp.Or(s.On, &model.Host{Name: "the controller's machine"}).Name + ", " + f.warning
	}
}

// parseListing reads the output of instance.sh's list. It accepts only a whole one.
func parseListing(text string) ([]*reported, error) {
	body, whole := strings.CutSuffix("\n"+text, "\nend\n")
	if !whole {
		return nil, errors.New("the listing was cut short")
	}
	var found []*reported
	var current *reported
	var unit string
	for _, line := range strings.Split(body, "\n")[1:] {
		kind, rest, _ := strings.Cut(line, " ")
		fields := strings.SplitN(rest+"  ", " ", 3)
		pid, noPID := strconv.Atoi(fields[1])
		switch state := model.Presence(fields[0]); {
		case kind == "instance" && fields[0] != "":
			current, unit = &reported{Listed: model.Listed{ID: fields[0]}, logs: map[string]string{}, runs: map[string]string{}}, ""
			current.Name, current.Revision, current.Manifest = unitdir.ParseLabels(fields[1] + " " + fields[2])
			found = append(found, current)
		case kind == "name" && current != nil:
			unit = rest
		case kind == "unit" && unit != "" && noPID == nil && (state == model.Running || state == model.Starting || state == model.Off):
			current.Units = append(current.Units, model.UnitState{Name: unit, State: state, PID: pid, Exit: strings.TrimSpace(fields[2])})
		case kind == "supervisor" && unit != "":
			if current.runs[unit] = fields[1]; fields[0] == "on" {
				current.supervised = append(current.supervised, unit)
			}
		case kind == "warning" && unit != "":
			current.warning = rest
		case kind == "said" && unit != "":
			current.logs[unit] = strings.TrimSpace(current.logs[unit] + "\n" + rest)
		default:
			return nil, fmt.Errorf("cannot read the line %.80q of the listing", line)
		}
	}
	return found, nil
}
