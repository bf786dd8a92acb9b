package model

import "slices"

// Life only moves forward: alive, dying, dead. A record is removed only when dead.
type Life string

// The stages of life.
const (
	Alive Life = "alive"
	Dying Life = "dying"
	Dead  Life = "dead"
)

// Phase is where an instance stands. Health, paused and halted are conditions beside it.
type Phase string

// The phases. From Draining on they are the removal walk.
const (
	Creating   Phase = "creating"
	Joining    Phase = "joining"
	Serving    Phase = "serving"
	Restarting Phase = "restarting"
	Stopped    Phase = "stopped"
	Draining   Phase = "draining"
	Leaving    Phase = "leaving"
	Stopping   Phase = "stopping"
	Settling   Phase = "settling"
	Destroying Phase = "destroying"
	Cleaning   Phase = "cleaning"
	// Removed is the end of the table. No record has it.
	Removed Phase = "removed"
)

// Life returns the life of an instance in this phase. Leaving is the point of no return.
func (p Phase) Life() Life {
	switch p {
	case Leaving, Stopping, Settling, Destroying:
		return Dying
	case Cleaning, Removed:
		return Dead
	default:
		return Alive
	}
}

// Departed reports whether an instance in this phase has left its cluster and been stopped.
func (p Phase) Departed() bool { return p == Settling || p == Destroying || p == Cleaning }

// Op names a step of an instance or a group: a call, or a gate that waits for evidence.
// Where a hook takes part, the op has the hook's name.
type Op string

// Calls to the provider.
const (
	OpReserve      Op = "reserve" // pick ports
	OpCreate       Op = "create"
	OpStage        Op = "stage" // bring artifacts to its machine
	OpClaim        Op = "claim" // take over a service that runs
	OpStart        Op = "start"
	OpRevive       Op = "revive"    // start what has crashed
	OpSupervise    Op = "supervise" // have it come back with no controller
	OpUnsupervise  Op = "unsupervise"
	OpStop         Op = "stop"
	OpCanDestroy   Op = "canDestroy"
	OpDestroy      Op = "destroy"
	OpDeleteVolume Op = "deleteVolume"
	OpObserve      Op = "observe" // list, probe, and view the cluster
	OpSync         Op = "sync"    // refresh files, reload, and run link hooks
	OpCleanup      Op = "cleanup"
	OpAction       Op = "action"
	OpMaintain     Op = "maintain" // run a person's command on a machine
)

// OpRemoveVoter takes the controller on an instance out of ebb's own store, so that the store's quorum
// shrinks with it.
const OpRemoveVoter Op = "removeVoter"

// Calls to the flavor, to a hook, or to both.
const (
	OpEnroll        Op = "enroll"
	OpBeforeStart   Op = "beforeStart"
	OpJoin          Op = "join"
	OpAfterStart    Op = "afterStart"
	OpCanLeave      Op = "canLeave"
	OpHandoff       Op = "handoff"
	OpDrain         Op = "drain"
	OpUndrain       Op = "undrain"
	OpBeforeStop    Op = "beforeStop"
	OpCancelStop    Op = "cancelStop"
	OpLeave         Op = "leave"
	OpHasLeft       Op = "hasLeft"
	OpQuiesce       Op = "quiesce"
	OpRejoin        Op = "rejoin"
	OpTend          Op = "tend"
	OpRotate        Op = "rotate"
	OpCheckRotation Op = "checkRotation"
	OpCheckUpdate   Op = "checkUpdate"
	OpCheckVersion  Op = "checkVersion"
	OpCheckpoint    Op = "checkpoint"
	OpPrepareStart  Op = "prepareStart"
	OpVerify        Op = "verify"
	OpRemoveStray   Op = "removeStray"
	OpBeforeChange  Op = "beforeChange"
	OpSettled       Op = "settled"
	OpLeader        Op = "leader"
	OpLinkJoined    Op = "linkJoined"
	OpLinkDeparted  Op = "linkDeparted"
)

// Calls about snapshots. A flavor or hooks make them.
const (
	OpSnapshot       Op = "snapshot"
	OpVerifySnapshot Op = "verifySnapshot"
	OpRestore        Op = "restore" // give a founder its data
	OpFill           Op = "fill"    // give a running cluster its data
	OpRecover        Op = "recover"
)

// Gates. They call nothing.
const (
	GatePeers     Op = "awaitPeers"
	GateUp        Op = "awaitAnswer"
	GateTurn      Op = "awaitTurn"
	GateHealthy   Op = "awaitHealth"
	GateUnlinked  Op = "awaitUnlink"
	GateEvicted   Op = "awaitGuests"
	GateSurvived  Op = "awaitSurvival"
	GateCleared   Op = "awaitBudget"
	GateListed    Op = "awaitListing"
	GateVotes     Op = "awaitVotes"
	GateStopped   Op = "awaitStop"
	GateRevised   Op = "takeRevision"
	GateSettled   Op = "awaitSettling"
	GateDestroyed Op = "awaitDestroy"
)

// HookOps lists the hooks that a spec may give.
func HookOps() []Op {
	return []Op{
		OpJoin, OpCanLeave, OpDrain, OpUndrain, OpLeave, OpHasLeft, OpSettled, OpLeader, OpHandoff,
		OpBeforeStart, OpBeforeStop, OpCancelStop, OpAfterStart, OpBeforeChange, OpLinkJoined, OpLinkDeparted,
		OpSnapshot, OpVerifySnapshot, OpRestore,
	}
}

// Asks reports whether the call only asks, and changes nothing.
func (op Op) Asks() bool {
	return op == OpObserve || op == OpCanLeave || op == OpHasLeft || op == OpReserve || op == OpCanDestroy || op == OpCheckUpdate || op == OpCheckRotation || op == OpCheckVersion
}

// Changes reports whether the hook of this name may change something.
func (op Op) Changes() bool {
	return !op.Asks() && !slices.Contains([]Op{OpSettled, OpLeader, OpVersion, OpInspect, OpExport, OpSnapshot, OpVerifySnapshot}, op)
}

// Reason says why an instance is being removed or restarted. Hooks get it as EBB_REASON.
type Reason string

// The reasons.
const (
	ForShrink  Reason = "shrink"
	ForUpdate  Reason = "update"
	ForReplace Reason = "replace"
	ForRestart Reason = "restart"
	ForStop    Reason = "stop"
	// ForMaintain: it is a host whose guests stop, and which ebb does not switch off.
	ForMaintain Reason = "maintain"
	ForRepair   Reason = "repair"
	ForDestroy  Reason = "destroy"
)
