package model

// Writes is a set of changes to records. The store commits one whole or not at all.
type Writes struct {
	Groups    Delta[Group]
	Instances Delta[Instance]
	Volumes   Delta[Volume]
	Actions   Delta[Action]
	Changes   Delta[Change]
	// Events are appended to the log, and those numbered below TrimBelow may be dropped from it.
	Events    []Event
	TrimBelow uint64
}

// Delta lists the records of one kind to store and to remove. No record is in it twice.
type Delta[T any] struct {
	Put  []*T
	Drop []*T
}

// Len returns the number of records.
func (d Delta[T]) Len() int { return len(d.Put) + len(d.Drop) }

// Len returns the number of records, with the events as one.
func (w *Writes) Len() int {
	return w.Groups.Len() + w.Instances.Len() + w.Volumes.Len() + w.Actions.Len() + w.Changes.Len() + min(1, len(w.Events))
}

// Records is everything that is stored, in any order but for Events, which are oldest first.
type Records struct {
	Groups    []*Group
	Instances []*Instance
	Volumes   []*Volume
	Actions   []*Action
	Changes   []*Change
	Events    []Event
}

// Move is an instance's passage along one edge of the phase table. From is empty for a new one.
type Move struct {
	Instance *Instance
	From, To Phase
	Reason   Reason
}
