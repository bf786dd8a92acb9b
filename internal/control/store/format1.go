package store

import (
	"encoding/json"

	"example.com/ebb/internal/core/model"
)

// A record of format 1 is read as one of today's, and then these take what has moved. It is written
// anew when it next changes.

// groupFrom1 takes the progress of a change, which format 1 has at the top of the record.
func groupFrom1(g *model.Group, data []byte) error { return json.Unmarshal(data, &g.Rollout) }

// instanceFrom1 turns the flags of a removal or restart into its mode.
func instanceFrom1(in *model.Instance, data []byte) error {
	var old struct {
		Exit struct {
			Whole, Ailing, WasDown, Condemned, Grown, Undo, Drained, Announced bool
		}
	}
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	was, restart := old.Exit, in.Phase == model.Restarting || in.Phase == model.Stopped
	switch {
	case was.Undo:
		in.Mode = model.Undo
	case was.Whole && restart:
		in.Mode = model.Together
	case was.Whole:
		in.Mode = model.Teardown
	case in.Reached < model.Served && in.Phase != model.Creating && in.Phase != model.Joining:
		in.Mode = model.Withdrawal
	case was.Ailing && was.WasDown:
		in.Mode = model.Down
	case was.Ailing:
		in.Mode = model.Failing
	}
	if was.Drained {
		in.Begun = append(in.Begun, model.OpDrain)
	}
	if was.Announced {
		in.Begun = append(in.Begun, model.OpBeforeStop)
	}
	if in.GivenUp, in.NewVolumes = was.Condemned, was.Grown; in.Step == "retool" {
		in.Step = model.GateRevised
	}
	return nil
}
