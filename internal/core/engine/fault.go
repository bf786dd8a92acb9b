package engine

import (
	"fmt"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Contain keeps a panic in the planning of one group from stopping the others. The planner changes
// nothing that it is given, so its pass can be dropped. report is called on the stack of the panic.
func (e *Engine) Contain(report func(model.GroupKey, error)) { e.faulted = report }

func (e *Engine) plan(g *plan.Group) (out plan.Output) {
	if e.faulted != nil {
		defer func() {
			if fault := recover(); fault != nil {
				err := fmt.Errorf("a fault in ebb: %v", fault)
				e.faulted(g.Group.Key, err)
				out = plan.Output{Roster: g.Roster, Status: e.faultStatus(g, err)}
			}
		}()
	}
	return plan.Plan(plan.Input{
		Group: g, Volumes: e.volumes, Now: e.now, Started: e.started, Self: e.selfFor(g), Voters: e.self.voters,
		Forecast: e.forecast, RollsBack: e.rollsBack(g), Seed: e.draw(),
	})
}

func (e *Engine) faultStatus(g *plan.Group, err error) plan.Status {
	if g.Status.Reason == err.Error() {
		return g.Status
	}
	return plan.Status{
		State: model.Degraded, Reason: err.Error(), Outcome: model.ChangeHalted, Stuck: model.ChangeHalted,
		Waits: []model.Wait{{
			Kind: model.WaitPerson, Subject: string(g.Group.Key), For: "a person", Since: e.now, Detail: err.Error(),
			Remedies: model.Remedies{
				model.Advice("Its instances run on untouched. Please report this, with the controller's log."),
				model.Ebb("To stop managing them", "release", string(g.Group.Key)),
			},
		}},
	}
}
