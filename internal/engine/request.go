package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/model"
	"example.com/ebb/internal/plan"
)

// Kind is what a request asks for. Each is a command of the CLI.
type Kind string

// The kinds of request.
const (
	Apply         Kind = "apply"
	Update        Kind = "update"
	Adopt         Kind = "adopt"
	Scale         Kind = "scale"
	Remove        Kind = "remove"
	Replace       Kind = "replace"
	Restart       Kind = "restart"
	Stop          Kind = "stop"
	Start         Kind = "start"
	Pause         Kind = "pause"
	Resume        Kind = "resume"
	Rollback      Kind = "rollback"
	Destroy       Kind = "destroy"
	Release       Kind = "release"
	PurgeVolume   Kind = "purge"
	RestoreVolume Kind = "restore"
	Run           Kind = "run"
	CancelAction  Kind = "cancel"
)

// Request is one wish of a user.
type Request struct {
	Kind Kind
	// Target is a stack, a group or an instance, or the ID of a volume or an action.
	Target string
	Stack  *model.StackSpec
	// Found holds, by group name, what Adopt takes over.
	Found   map[string]Adoption
	Size    int
	Command []string

	All, Prune, KeepSize, Resume, Force, DestroyData bool
	// Basis, if set, is that of the Edit that the user was shown.
	Basis string
	// By and Key go into the change's record.
	By, Key string
}

// Code sorts the errors of requests.
type Code string

// The codes. Whatever the code, nothing has changed.
const (
	Invalid  Code = "invalid"
	NotFound Code = "notFound"
	Unsafe   Code = "unsafe"
	Halted   Code = "halted"
	// Moved: another request has changed the same groups since the plan was made.
	Moved Code = "moved"
)

// Error is a request's refusal.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Edit is what a request would change. Nothing is changed until all of it has been checked.
type Edit struct {
	Kind   Kind
	Target string
	// Summary says in a few words what it asks for.
	Summary string
	// Notes are what the user should know before agreeing.
	Notes []string
	// Grave says what it does, by itself, that cannot be undone.
	Grave []string
	// Groups are the groups that it concerns, by key.
	Groups []*GroupEdit
	// Actions are the actions that it queues or cancels.
	Actions []*model.Action

	e       *Engine
	byKey   map[model.GroupKey]*GroupEdit
	volumes []*model.Volume
	// instant says that the change is done once it is stored.
	instant bool
	by, key string
}

// GroupEdit is one group's part of an Edit.
type GroupEdit struct {
	// Before is nil for a new group.
	Before, After *model.Group
	instances     []*model.Instance
	// changed says that it asks for something new, and supersedes that it overrides earlier wishes.
	changed, supersedes bool
}

// Prepare checks a request and returns what it would change. It changes nothing.
func (e *Engine) Prepare(req Request) (*Edit, error) {
	ed := &Edit{Kind: req.Kind, Target: req.Target, by: req.By, key: req.Key, e: e, byKey: map[model.GroupKey]*GroupEdit{}}
	var err error
	switch req.Kind {
	case Apply, Update, Adopt:
		err = ed.apply(req)
	case Scale:
		err = ed.scale(req)
	case Remove, Destroy:
		err = ed.destroy(req)
	case Release:
		err = ed.release(req)
	case Replace, Restart, Stop, Start:
		err = ed.cycle(req)
	case Pause, Resume, Rollback:
		err = ed.answer(req)
	case PurgeVolume, RestoreVolume:
		err = ed.volume(req)
	case Run, CancelAction:
		err = ed.action(req)
	default:
		err = errorf(Invalid, "this ebb has no request %q", req.Kind)
	}
	if err == nil {
		err = ed.checkRelations()
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(ed.Groups, func(a, b *GroupEdit) int { return cmp.Compare(a.After.Key, b.After.Key) })
	return ed, nil
}

// Submit carries a request out. The change is stored once the next Step's writes are committed.
func (e *Engine) Submit(req Request, now time.Time) (*model.Change, *Edit, error) {
	e.advance(now)
	ed, err := e.Prepare(req)
	if err != nil {
		return nil, nil, err
	}
	if req.Basis != "" && req.Basis != ed.Basis() {
		return nil, nil, errorf(Moved, "%s was changed by someone else after the plan was made", ed.Target)
	}
	return e.enact(ed), ed, nil
}

// Basis sums up the earlier wishes that the edit builds on.
func (ed *Edit) Basis() string {
	sum := sha256.New()
	for _, ge := range ed.Groups {
		if ge.Before != nil {
			fmt.Fprintln(sum, ge.Before.ID, ge.Before.Edited.UnixNano())
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// Changes reports whether the edit asks for anything new.
func (ed *Edit) Changes() bool {
	return len(ed.volumes)+len(ed.Actions) > 0 || slices.ContainsFunc(ed.Groups, func(ge *GroupEdit) bool { return ge.changed })
}

// group adds a group to the edit, and returns its part.
func (ed *Edit) group(g *plan.Group) *GroupEdit {
	ge := ed.byKey[g.Group.Key]
	if ge == nil {
		after := *g.Group
		ge = &GroupEdit{Before: g.Group, After: &after}
		ed.add(ge)
	}
	return ge
}

func (ed *Edit) add(ge *GroupEdit) {
	ed.byKey[ge.After.Key] = ge
	ed.Groups = append(ed.Groups, ge)
}

// instance returns an instance's record for changing.
func (ge *GroupEdit) instance(in *model.Instance) *model.Instance {
	changed := *in
	ge.instances, ge.changed = append(ge.instances, &changed), true
	return &changed
}

// after returns a group's record as the edit leaves it, or nil.
func (ed *Edit) after(key model.GroupKey) *model.Group {
	if ge := ed.byKey[key]; ge != nil {
		return ge.After
	}
	if g := ed.e.groups[key]; g != nil {
		return g.Group
	}
	return nil
}

func (e *Engine) newID() string {
	id := e.draw()
	return hex.EncodeToString(id[:model.IDLength/2])
}

// maxWatchers bounds the changes that wait for one group.
const maxWatchers = 32

// enact applies a checked edit.
func (e *Engine) enact(ed *Edit) *model.Change {
	e.history.lastChange++
	change := &model.Change{
		ID: e.history.lastChange, Kind: string(ed.Kind), Target: ed.Target, Summary: ed.Summary,
		State: model.ChangeRunning, Began: e.now, By: ed.by, Key: ed.key,
	}
	w := model.Writes{Volumes: model.Delta[model.Volume]{Put: ed.volumes}}
	for _, ge := range ed.Groups {
		record := *ge.After
		change.Groups = append(change.Groups, record.Key)
		for len(record.Changes) > 0 && (ge.supersedes || len(record.Changes) >= maxWatchers) {
			e.closeGroup(record.Changes[0], record.Key, model.ChangeSuperseded, fmt.Sprintf("change %d (%s) took its place", change.ID, ed.Kind))
			record.Changes = record.Changes[1:]
		}
		if !ed.instant {
			record.Changes = append(slices.Clone(record.Changes), change.ID)
			change.Open = append(change.Open, record.Key)
		}
		if ge.changed {
			record.Edited = e.now
		}
		g := e.groups[record.Key]
		if g == nil {
			record.ID = e.newID()
			g = e.addGroup(&record)
		}
		g.Group, g.Instances = &record, mergeInstances(g.Instances, ge.instances)
		g.Status.State, g.Status.Outcome = model.Working, ""
		w.Groups.Put = append(w.Groups.Put, &record)
		w.Instances.Put = append(w.Instances.Put, ge.instances...)
		for _, v := range ed.volumes {
			if v.GroupID == "" && v.Group == record.Key {
				v.GroupID = record.ID
			}
		}
	}
	for _, a := range ed.Actions {
		if a.ID == "" {
			a.ID, a.Queued = e.newID(), e.now
		}
	}
	if len(ed.Actions) > 0 {
		w.Actions.Put = ed.Actions
		g := e.groups[ed.Actions[0].Group]
		g.Actions = mergeActions(g.Actions, w.Actions)
	}
	for _, ge := range ed.Groups {
		g := e.groups[ge.After.Key]
		e.link(g)
		e.unstick(g)
		if len(ed.Groups) == 1 && max(len(g.Instances), g.Group.Size()) <= batchSize {
			e.agenda.hurry(g.Group.Key)
		}
	}
	e.self.stale = e.self.stale || ed.Kind == Adopt
	if len(change.Open) == 0 {
		change.State, change.Ended = model.ChangeDone, e.now
	}
	event := model.Event{At: e.now, Kind: model.EventRequest, Text: fmt.Sprintf("change %d: %s %s", change.ID, ed.Kind, ed.Target)}
	if ed.Summary != "" {
		event.Text += " (" + ed.Summary + ")"
	}
	if ed.by != "" {
		event.Text += " by " + ed.by
	}
	if len(change.Groups) > 0 {
		event.Group = change.Groups[0]
	}
	w.Events = []model.Event{event}
	e.store(&w)
	e.addChange(change)
	return change
}

// unstick has a group planned again, with all that were stuck behind it.
func (e *Engine) unstick(g *plan.Group) {
	g.Status.Stuck = ""
	e.agenda.mark(g.Group.Key)
	for _, other := range slices.Concat(g.Needs, g.Dependants) {
		if e.agenda.mark(other.Group.Key); other.Status.Stuck != "" {
			e.unstick(other)
		}
	}
}

func mergeInstances(instances, changed []*model.Instance) []*model.Instance {
	if len(changed) == 0 {
		return instances
	}
	instances = slices.Clone(instances)
	for _, in := range changed {
		if i, found := slices.BinarySearchFunc(instances, in, func(a, b *model.Instance) int { return a.Number - b.Number }); found {
			instances[i] = in
		} else {
			instances = slices.Insert(instances, i, in)
		}
	}
	return instances
}

// Fork returns an engine that holds what the edit concerns, with the edit applied. Running it
// against a fake world shows what would happen, and changes nothing here.
func (ed *Edit) Fork() *Engine {
	e := ed.e
	fork := empty(e.now, e.seed)
	fork.seed[0]++
	var visit func(key model.GroupKey)
	visit = func(key model.GroupKey) {
		g := e.groups[key]
		if g == nil || fork.groups[key] != nil {
			return
		}
		record := *g.Group
		record.Changes = nil
		copied := fork.addGroup(&record)
		copied.Instances, copied.Facts, copied.Status = g.Instances, g.Facts.Known(), g.Status
		copied.Facts.Hint()
		for _, in := range g.Instances {
			for _, attached := range in.Volumes {
				if v := e.volumes.Get(attached.ID); v != nil {
					fork.volumes.Put(v)
				}
			}
			if len(g.Dependants) > 0 || g.Group.Spec.SSH != nil {
				for _, v := range e.volumes.OnHost(in.ID) {
					fork.volumes.Put(v)
				}
			}
		}
		for _, v := range e.volumes.OfGroup(key) {
			fork.volumes.Put(v)
		}
		for _, other := range slices.Concat(g.Needs, g.Dependants) {
			visit(other.Group.Key)
		}
	}
	for _, ge := range ed.Groups {
		visit(ge.After.Key)
		for _, name := range ge.After.DependsOn() {
			visit(ge.After.Key.Sibling(name))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fork.groups)) {
		fork.link(fork.groups[key])
		fork.agenda.mark(key)
	}
	fork.SetSelf(e.self.Own, e.self.Successor)
	fork.self.Rehearsal = true
	fork.advance(e.now)
	fork.enact(&Edit{Kind: ed.Kind, Target: ed.Target, Groups: ed.Groups, volumes: ed.volumes, instant: ed.instant})
	return fork
}
