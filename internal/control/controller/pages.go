package controller

import (
	"strconv"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Page selects the instances or volumes that an answer lists.
type Page struct {
	Limit int
	// Cursor is the Next or the Previous of another page.
	Cursor string
	// Only narrows the list: to instances that are in a phase, moving, ailing or outdated, or to volumes
	// that are loose. Match narrows instances to those with it in their name, address or host, in any
	// case. With a slash, it is looked for in their path.
	Only, Match string
}

// instancePager is asked about each instance in order, and fills in where the page stands.
type instancePager struct {
	Page
	paging    *api.Paging
	fromGroup model.GroupKey
	// fromNumber is that of the first instance to list in fromGroup.
	fromNumber int
	skipped    []*model.Instance
}

func newInstancePager(page Page, paging *api.Paging) *instancePager {
	group, digits, _ := strings.Cut(page.Cursor, ":")
	number, _ := strconv.Atoi(digits) // the first page has none
	page.Match = strings.ToLower(strings.TrimSpace(page.Match))
	return &instancePager{Page: page, paging: paging, fromGroup: model.GroupKey(group), fromNumber: number}
}

func cursorOf(in *model.Instance) string { return string(in.Group) + ":" + strconv.Itoa(in.Number) }

// lists reports whether the instance is on the page.
func (p *instancePager) lists(g *plan.Group, in *model.Instance, host string) bool {
	if !p.matches(in, host) || !p.admits(g, in) {
		return false
	}
	p.paging.Total++
	if in.Group < p.fromGroup || in.Group == p.fromGroup && in.Number < p.fromNumber {
		p.skipped = append(p.skipped, in)
		p.paging.Skipped, p.paging.Previous = len(p.skipped), cursorOf(p.skipped[max(len(p.skipped)-max(p.Limit, 1), 0)])
		return false
	}
	place := p.paging.Total - p.paging.Skipped
	if place == p.Limit+1 {
		p.paging.Next = cursorOf(in)
	}
	return place <= p.Limit
}

func (p *instancePager) matches(in *model.Instance, host string) bool {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), p.Match) }
	if strings.Contains(p.Match, "/") {
		return has(in.Path())
	}
	return p.Match == "" || has(in.Name) || has(in.Address) || has(host) || in.ID == p.Match
}

func (p *instancePager) admits(g *plan.Group, in *model.Instance) bool {
	switch p.Only {
	case "":
		return true
	case "moving":
		return in.Phase != model.Serving
	case "ailing":
		return in.Phase == model.Serving && !g.Group.Unobservable() && g.Facts.Of(in.ID).Health != facts.Healthy
	case "outdated":
		return in.Revision != g.Group.Spec.Revision
	}
	return in.Phase == model.Phase(p.Only)
}
