package plan

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/model"
)

// There are two kinds of stray: an instance that the provider lists without a record, and a member
// of the cluster that is not an instance. ebb leaves both alone until a person says otherwise.

// numberAboveStrays keeps a new instance from getting the name of one that has no record.
func (p *planner) numberAboveStrays() {
	for _, l := range p.facts.Strays {
		digits, _ := strings.CutPrefix(l.Name, p.g.Key.Name()+"-")
		number, _ := strconv.ParseUint(digits, 10, 31) // any other name counts as 0
		if m, err := model.ParseManifest(l.Manifest); err == nil {
			number = uint64(max(m.Number, 0))
		}
		if int(number) > p.g.Numbered {
			p.editGroup().Numbered = int(number)
		}
	}
}

// StrayOn returns an instance without a record that may have the volume. It is sure of that only if
// the provider keeps manifests.
func (f *Facts) StrayOn(v *model.Volume) (stray *model.Listed, sure bool) {
	for i, l := range f.Strays {
		m, err := model.ParseManifest(l.Manifest)
		if err != nil && stray == nil {
			stray = &f.Strays[i]
		}
		for _, attached := range m.Volumes {
			if attached.ID == v.ID {
				return &f.Strays[i], true
			}
		}
	}
	return stray, false
}

func describeStray(stray model.Stray) string {
	return "the cluster has a member " + stray.ID + " that ebb has no record of: " + stray.Detail
}

func (p *planner) describeStrays() string {
	if strays := p.view().Strays; len(strays) > 0 {
		return describeStray(strays[0])
	}
	return ""
}

// downStray returns a voter without a record that does not work, or nil.
func (p *planner) downStray() *model.Stray {
	strays := p.view().Strays
	if i := slices.IndexFunc(strays, func(s model.Stray) bool { return s.Voter && !s.Working }); i >= 0 {
		return &strays[i]
	}
	return nil
}

// removingStray carries out a person's order to remove a member, and reports whether it is still at it.
func (p *planner) removingStray() bool {
	id := p.g.RemoveMember
	if id == "" || p.wholeGoing() {
		return false
	}
	if !slices.ContainsFunc(p.members, hasServed) {
		p.editGroup().RemoveMember = "" // the cluster has gone
		return false
	}
	var try *Try
	if p.g.Step == model.OpRemoveStray {
		try = p.facts.tries.since(model.OpRemoveStray, latest(p.g.StepAt, p.g.Edited))
	}
	switch {
	case try.done() && p.saw(try.Ended):
		g := p.editGroup()
		g.RemoveMember, g.Step = "", ""
		p.event(model.EventGroup, "", "member "+id+" is removed from the cluster")
		return false
	case try.done():
		p.unfinished = true
		p.wait(*p.awaitLook(nil))
	case try != nil && !try.Running && try.Result.Outcome == model.Refused:
		p.fail(model.Wait{Kind: model.WaitCluster, Subject: string(p.g.Key), For: "cannot remove member " + id, Detail: try.Result.Message, Since: p.now})
	default:
		p.groupStep(model.OpRemoveStray, "the cluster to remove member "+id, time.Time{})
	}
	return true
}
