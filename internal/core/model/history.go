package model

import (
	"slices"
	"time"
)

// Change is one request of a user, with its outcome. The planner never reads it.
type Change struct {
	ID      uint64 `json:"id"`
	Kind    string `json:"kind"`
	Target  string `json:"target"`
	Summary string `json:"summary,omitempty"`
	// By is who asked. Key is the asker's name for the request, by which a repeat is known.
	By  string `json:"by,omitempty"`
	Key string `json:"key,omitempty"`
	// InWindow says that it was sent with --in-window.
	InWindow bool        `json:"inWindow,omitempty"`
	State    ChangeState `json:"state"`
	Reason   string      `json:"reason,omitempty"`
	Began    time.Time   `json:"began"`
	Ended    time.Time   `json:"ended,omitzero"`
	// Groups lists the groups that it concerns, and Open those that it still waits for.
	Groups []GroupKey `json:"groups,omitempty"`
	Open   []GroupKey `json:"open,omitempty"`
	// Outcome is the worst end among the groups that are no longer open.
	Outcome ChangeState `json:"outcome,omitempty"`
}

// Within reports whether the change concerns that stack alone. Any change is within "".
func (c *Change) Within(stack string) bool {
	return stack == "" || len(c.Groups) > 0 && !slices.ContainsFunc(c.Groups, func(key GroupKey) bool { return key.Stack() != stack })
}

// ChangeState is how a change stands. All but ChangeRunning are final.
type ChangeState string

// The states of a change.
const (
	ChangeRunning    ChangeState = "running"
	ChangeDone       ChangeState = "done"
	ChangePaused     ChangeState = "paused"
	ChangeSuperseded ChangeState = "superseded"
	ChangeRolledBack ChangeState = "rolledBack"
	ChangeHalted     ChangeState = "halted"
)

// Event is one line of the audit log.
type Event struct {
	Seq      uint64    `json:"seq"`
	At       time.Time `json:"at"`
	Group    GroupKey  `json:"group,omitempty"`
	Instance string    `json:"instance,omitempty"`
	Kind     EventKind `json:"kind"`
	Text     string    `json:"text"`
	// Controller is the one that wrote it, where there may be several.
	Controller string `json:"controller,omitempty"`
}

// EventKind sorts events.
type EventKind string

// The kinds of event.
const (
	EventRequest EventKind = "request"
	EventPhase   EventKind = "phase"
	EventGroup   EventKind = "group"
	EventVolume  EventKind = "volume"
	EventWarning EventKind = "warning"
	EventHalt    EventKind = "halt"
	EventHook    EventKind = "hook"
	// EventHealth is an instance's return to health. The loss of it is a warning.
	EventHealth EventKind = "health"
)

// Action is a command queued to run once on an instance.
type Action struct {
	ID       string      `json:"id"`
	Group    GroupKey    `json:"group"`
	Instance string      `json:"instance"`
	Name     string      `json:"name"`
	Command  []string    `json:"command"`
	State    ActionState `json:"state"`
	Queued   time.Time   `json:"queued"`
	Began    time.Time   `json:"began,omitzero"`
	Ended    time.Time   `json:"ended,omitzero"`
	ExitCode int         `json:"exitCode"`
	Output   string      `json:"output,omitempty"`
	Reason   string      `json:"reason,omitempty"`
}

// ActionState is how an action stands.
type ActionState string

// The states of an action.
const (
	ActionQueued    ActionState = "queued"
	ActionRunning   ActionState = "running"
	ActionDone      ActionState = "done"
	ActionFailed    ActionState = "failed"
	ActionCancelled ActionState = "cancelled"
)

// Open reports whether the action has yet to end.
func (a *Action) Open() bool { return a.State == ActionQueued || a.State == ActionRunning }
