package api

import "example.com/ebb/internal/core/model"

// Check is what was found on the machines of a spec.
type Check struct {
	Stack    string           `json:"stack"`
	Machines []CheckedMachine `json:"machines"`
	// Notes say what could not be tried.
	Notes    []string `json:"notes,omitempty"`
	Problems int      `json:"problems"`
	Warnings int      `json:"warnings"`
}

// CheckedMachine is a host, or without a Group the controller's own machine.
type CheckedMachine struct {
	Group    string    `json:"group,omitempty"`
	Address  string    `json:"address,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

// Finding is something that keeps instances from running on a machine, or as a warning puts them at risk.
type Finding struct {
	Check    string         `json:"check"`
	Warning  bool           `json:"warning,omitempty"`
	Text     string         `json:"text"`
	Remedies model.Remedies `json:"remedies"`
}
