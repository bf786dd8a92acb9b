package model

import "time"

// State sums a group up.
type State string

// The states of a group.
const (
	Settled      State = "settled"
	Working      State = "working"
	Degraded     State = "degraded"
	Paused       State = "paused"
	Halted       State = "halted"
	StateStopped State = "stopped"
	// InMaintenance: all is well, but for the instances that the maintenance of a host keeps off.
	InMaintenance State = "maintenance"
	// Waiting: all is well, and a change waits for the group's window.
	Waiting State = "waiting"
)

// Wait is one thing that a group waits for.
type Wait struct {
	Kind WaitKind `json:"kind"`
	// Subject is the name of an instance, or the key of the group itself.
	Subject string `json:"subject"`
	// For completes the sentence "SUBJECT waits for ...".
	For   string    `json:"for"`
	Since time.Time `json:"since"`
	// Deadline is when the group halts, unless there is progress. Zero: it is not a step under way.
	Deadline time.Time `json:"deadline,omitzero"`
	// Detail is the last error, or the last lines of a failing unit's log.
	Detail   string `json:"detail,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	// Remedies are what a person can do about it. The API also gives them as text, in Remedy.
	Remedies Remedies `json:"remedies"`
	Remedy   string   `json:"remedy"`
	// On names the group that this wait depends on, if it is another.
	On GroupKey `json:"on,omitempty"`
}

// WaitKind sorts waits.
type WaitKind string

// The kinds of wait.
const (
	WaitCall     WaitKind = "call"
	WaitHealth   WaitKind = "health"
	WaitProvider WaitKind = "provider"
	WaitCluster  WaitKind = "cluster"
	WaitBudget   WaitKind = "budget"
	WaitPlace    WaitKind = "place"
	WaitData     WaitKind = "data"
	WaitGroup    WaitKind = "group"
	WaitTime     WaitKind = "time"
	WaitPerson   WaitKind = "person"
	WaitCleanup  WaitKind = "cleanup"
	// WaitMaintenance: a host is in maintenance.
	WaitMaintenance WaitKind = "maintenance"
	// WaitWindow: the group's window is closed.
	WaitWindow WaitKind = "window"
	// WaitConsent: the change would have to do more than was agreed to.
	WaitConsent WaitKind = "consent"
	// WaitOutside: all that is left to destroy holds the controller, so another must finish.
	WaitOutside WaitKind = "outside"
)
