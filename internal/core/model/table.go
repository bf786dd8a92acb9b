package model

import "slices"

// Mode says how an instance is removed or restarted, and so which steps of the table it takes.
type Mode string

// The modes.
const (
	// Graceful: it was doing its share when it was chosen.
	Graceful Mode = ""
	// Failing: it was failing by itself, and still answered.
	Failing Mode = "failing"
	// Down: it was failing by itself, and did not answer.
	Down Mode = "down"
	// Undo: its drain or restart is being taken back.
	Undo Mode = "undo"

	// Withdrawal: it is removed, and has never served.
	Withdrawal Mode = "withdrawal"
	// Teardown: it is removed, and no cluster is left for it to leave.
	Teardown Mode = "teardown"

	// Together: it stops or restarts with all of its group.
	Together Mode = "together"
	// Start: it was stopped, and is started.
	Start Mode = "start"
	// Again: it was started, and must restart once more before it serves.
	Again Mode = "again"

	// Adopt: it runs as a service that a person started, and is being taken over.
	Adopt Mode = "adopt"
	// Release: its record is dropped, and it is left as it is.
	Release Mode = "release"
)

// NoSurvivors reports whether all of the instance's cluster goes or stops with it.
func (m Mode) NoSurvivors() bool { return m == Teardown || m == Together }

// Edge is a legal move between two phases.
type Edge struct {
	// An empty From is any phase.
	From, To Phase
	// Only, if set, is the one mode that takes it. That mode takes no other.
	Only Mode
	// Steps are taken in order, and are the evidence for the move. An edge that has none is taken
	// when the planner chooses the instance, which also sets its mode.
	Steps []Step
}

// Step is a call, or a gate that waits for evidence.
type Step struct {
	Op Op
	// Not lists the modes that pass over it.
	Not []Mode
	// Force says what --force does with it.
	Force Force
}

// Force is what --force does with a step.
type Force int

// What force does.
const (
	// Tries it briefly, and records it as skipped if it fails.
	Tries Force = iota
	// Skips it, and records that.
	Skips
	// Omits it, since it only checks a step that was skipped, or the budget.
	Omits
)

// table holds each legal move. Every path that takes an instance out of service follows it.
var table = [...]Edge{
	{From: Creating, To: Joining, Steps: []Step{
		{Op: OpReserve}, {Op: OpCreate}, {Op: GatePeers}, {Op: OpStage}, {Op: OpRestore}, {Op: OpEnroll}, {Op: OpBeforeStart}, {Op: OpStart},
	}},
	{From: Joining, To: Serving, Steps: []Step{{Op: GateUp}, {Op: GateTurn}, {Op: OpJoin}, {Op: GateHealthy}, {Op: OpAfterStart}}},
	{From: Joining, To: Serving, Only: Adopt, Steps: []Step{{Op: OpClaim}}},
	{From: Serving, To: Serving, Steps: []Step{{Op: GateHealthy}, {Op: OpAfterStart}}}, // after a crash

	{From: Restarting, To: Serving, Steps: []Step{
		{Op: GateEvicted, Not: []Mode{Start, Again}},
		{Op: OpStage},
		{Op: GateUnlinked, Not: []Mode{Start, Again}},
		{Op: OpUnsupervise},
		{Op: OpHandoff, Not: []Mode{Start, Again, Together}},
		{Op: OpQuiesce, Not: []Mode{Start, Again, Together, Down}},
		{Op: OpCheckpoint, Not: []Mode{Start, Down}},
		{Op: OpBeforeStop, Not: []Mode{Start}},
		{Op: GateCleared, Not: []Mode{Start, Together}},
		{Op: OpStop, Not: []Mode{Start}},
		{Op: GateStopped, Not: []Mode{Start}},
		{Op: OpMaintain, Not: []Mode{Start, Again}},
		{Op: GateRevised},
		{Op: OpReserve}, {Op: OpCreate}, {Op: OpPrepareStart}, {Op: OpStart},
		{Op: OpRejoin}, {Op: OpVerify}, {Op: GateHealthy}, {Op: OpAfterStart},
	}},
	{From: Restarting, To: Serving, Only: Undo, Steps: []Step{{Op: OpRejoin}, {Op: OpVerify}, {Op: OpAfterStart}}},

	{From: Draining, To: Leaving, Steps: []Step{
		{Op: OpCanDestroy, Not: []Mode{Withdrawal}, Force: Omits},
		{Op: GateEvicted},
		{Op: GateUnlinked},
		{Op: OpUnsupervise},
		{Op: OpHandoff, Not: []Mode{Teardown}},
		{Op: OpDrain, Force: Skips},
		{Op: GateSurvived, Not: []Mode{Withdrawal, Teardown, Down}, Force: Omits},
		{Op: OpBeforeStop},
		{Op: GateCleared, Not: []Mode{Withdrawal, Teardown}, Force: Omits},
	}},
	{From: Draining, To: Serving, Only: Undo, Steps: []Step{{Op: OpUndrain}, {Op: OpAfterStart}}},
	{From: Leaving, To: Stopping, Steps: []Step{{Op: OpLeave}, {Op: OpHasLeft, Not: []Mode{Teardown}, Force: Skips}}},
	{From: Stopping, To: Settling, Steps: []Step{
		{Op: GateVotes, Not: []Mode{Teardown}, Force: Omits},
		{Op: GateListed}, {Op: OpRemoveVoter}, {Op: OpStop}, {Op: GateStopped},
		{Op: OpLeave}, {Op: OpHasLeft, Not: []Mode{Teardown}, Force: Skips}, // in place of those above, with Traits.LeavesByStopping
	}},
	{From: Settling, To: Destroying, Steps: []Step{{Op: GateSettled, Not: []Mode{Teardown}, Force: Skips}}},
	{From: Destroying, To: Cleaning, Steps: []Step{{Op: OpDestroy}, {Op: GateDestroyed}}},
	{From: Cleaning, To: Removed, Steps: []Step{{Op: OpCleanup}}},

	{From: Serving, To: Restarting},
	{From: Stopped, To: Restarting},
	{From: Restarting, To: Restarting},
	{From: Restarting, To: Stopped},
	{From: Creating, To: Draining},
	{From: Joining, To: Draining},
	{From: Serving, To: Draining},
	{From: Restarting, To: Draining},
	{From: Stopped, To: Draining},
	{To: Removed, Only: Release},
}

func (e *Edge) isOpenTo(in *Instance) bool {
	return (e.From == in.Phase || e.From == "") && (e.Only == in.Mode || e.Only == "" && in.Mode != Undo && in.Mode != Adopt && in.Mode != Release)
}

// CanBecome reports whether the table has an edge to next for the instance's phase and mode.
func (in *Instance) CanBecome(next Phase) bool {
	for i := range table {
		if table[i].To == next && table[i].isOpenTo(in) {
			return true
		}
	}
	return false
}

// Route returns the edge whose steps the instance takes. A stopped one has none.
func (in *Instance) Route() *Edge {
	for i := range table {
		if e := &table[i]; e.Steps != nil && e.isOpenTo(in) {
			return e
		}
	}
	return nil
}

// Index returns the place of a step in the edge, or -1.
func (e *Edge) Index(op Op) int {
	for i := range e.Steps {
		if e.Steps[i].Op == op {
			return i
		}
	}
	return -1
}

// Takes reports whether the instance's route has a step, and its mode takes that.
func (in *Instance) Takes(op Op) bool {
	route := in.Route()
	i := route.Index(op)
	return i >= 0 && !slices.Contains(route.Steps[i].Not, in.Mode)
}
