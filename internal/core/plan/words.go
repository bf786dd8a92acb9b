package plan

import (
	"fmt"

	"example.com/ebb/internal/core/model"
)

// What several waits are for.
const (
	newObservation  = "a new observation of the group"
	leaderNamed     = "the cluster to name its leader"
	fullyReplicated = "the cluster to be fully replicated"
)

const secondController = "Start a second controller."

func describeVotes(voters, working int) string {
	return fmt.Sprintf("without it %d of %d members would be healthy, which is not a quorum", working, voters)
}

func describeCall(op model.Op) string {
	switch op {
	case model.OpReserve:
		return "free ports"
	case model.OpCreate, model.OpClaim, model.OpStart, model.OpStop, model.OpDestroy:
		return "the provider to " + string(op) + " it"
	case model.OpStage:
		return "its artifacts"
	case model.OpRestore:
		return "its data to be written"
	case model.OpRevive:
		return "the provider to start it again"
	case model.OpSupervise:
		return "its supervisor to be switched on"
	case model.OpUnsupervise:
		return "its supervisor to be switched off"
	case model.OpMaintain:
		return "its command to end, and the machine to be back"
	case model.OpEnroll:
		return "the cluster to accept it as a member"
	case model.OpJoin:
		return "its join"
	case model.OpHandoff:
		return "leadership to move off it"
	case model.OpDrain:
		return "its drain"
	case model.OpUndrain:
		return "its drain to be undone"
	case model.OpLeave:
		return "the cluster to remove it"
	case model.OpHasLeft:
		return "the cluster to confirm that it has left"
	case model.OpQuiesce:
		return "its work to move before it stops"
	case model.OpRejoin:
		return "the cluster to take it back"
	case model.OpCanDestroy:
		return "the provider to agree that it can be destroyed"
	case model.OpCheckpoint:
		return "its data to be made ready for the restart"
	case model.OpPrepareStart:
		return "its return to be safe"
	case model.OpVerify:
		return "proof that it has come back with its data"
	case model.OpRemoveVoter:
		return "the controller on it to leave ebb's store"
	case model.OpSync:
		return "its files and links to be refreshed"
	default:
		return "the " + string(op) + " hook"
	}
}

func describeRefusal(op model.Op) string {
	switch op {
	case model.OpStage:
		return "cannot get its artifacts"
	case model.OpRestore:
		return "cannot get its data"
	case model.OpMaintain:
		return "stays in maintenance"
	case model.OpCanDestroy:
		return "cannot be destroyed"
	case model.OpCheckpoint:
		return "cannot be restarted safely"
	case model.OpPrepareStart:
		return "cannot be started safely"
	default:
		return "has come back without all of its data"
	}
}

func describeSkip(op model.Op) string {
	switch op {
	case model.OpHasLeft:
		return "confirmation of the leave"
	case model.GateSettled:
		return "settling"
	case model.GateListed:
		return "listing"
	case model.GateStopped:
		return "confirmation of the stop"
	case model.GateDestroyed:
		return "confirmation of the destroy"
	case model.OpRemoveVoter:
		return "taking its controller out of the store"
	case model.GateUnlinked:
		return "telling linked groups"
	default:
		return string(op)
	}
}
