package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Kind is what a request asks for. Each is a command of the CLI.
type Kind string

// The kinds of request.
const (
	Apply           Kind = "apply"
	Update          Kind = "update"
	Adopt           Kind = "adopt"
	Scale           Kind = "scale"
	Remove          Kind = "remove"
	Replace         Kind = "replace"
	Restart         Kind = "restart"
	Stop            Kind = "stop"
	Start           Kind = "start"
	Rotate          Kind = "rotate"
	TakeSnapshot    Kind = "snapshot"
	RestoreSnapshot Kind = "restore-snapshot"
	Recover         Kind = "recover"
	Maintain        Kind = "maintain"
	Cordon          Kind = "cordon"
	Uncordon        Kind = "uncordon"
	Pause           Kind = "pause"
	Resume          Kind = "resume"
	Rollback        Kind = "rollback"
	Destroy         Kind = "destroy"
	Release         Kind = "release"
	PurgeVolume     Kind = "purge"
	RestoreVolume   Kind = "restore"
	Run             Kind = "run"
	CancelAction    Kind = "cancel"
)

// TakesSteps reports whether a request of this kind leads to steps on instances.
func (k Kind) TakesSteps() bool {
	return !slices.Contains([]Kind{Pause, Cordon, Uncordon, Release, PurgeVolume, Run, CancelAction, TakeSnapshot}, k)
}

// Request is one request of a user.
type Request struct {
	Kind Kind
	// Target is a stack, a group or an instance, or the ID of a volume or an action.
	Target string
	// More names further instances of the same group to Replace. Member is the ID of a stray to Remove.
	More   []string
	Member string
	// To is the host for the replacement.
	To    string
	Stack *model.StackSpec
	// Found holds, by group name, what Adopt takes over.
	Found map[string]Adoption
	// Reconciled holds what Adopt makes of the groups whose records are wrong.
	Reconciled map[model.GroupKey]*model.Reconciliation
	Size       int
	Command    []string
	// Inherited holds the credentials of earlier groups, for the new groups that carry their data on.
	Inherited map[model.GroupKey]model.Credentials

	// What is what Rotate replaces. Overlap is nil where it is not given.
	What    model.Rotated
	Overlap *model.Duration
	// Passwords holds From and To for each group whose password is rotated.
	Passwords map[model.GroupKey]model.Rotation

	// Source is what RestoreSnapshot or Recover loads. Lost holds the IDs of the members that had its slots.
	Source *model.Source
	Lost   []string
	// Volume is the ID of a retained volume to Recover from.
	Volume string

	All, Prune, KeepSize, Resume, Force, DestroyData, AllAtOnce, AcceptDataLoss, Done, InWindow, Now bool
	// Agreed holds what the user has agreed to, by group. The others keep the agreements that they have.
	Agreed map[model.GroupKey]*model.Agreement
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
	// Remedies say what would work instead.
	Remedies model.Remedies
}

func (e *Error) Error() string { return strings.TrimSpace(e.Message + "\n" + e.Remedies.Join("\n")) }

// refuse returns an error with remedies.
func refuse(code Code, remedies model.Remedies, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Remedies: remedies}
}

func errorf(code Code, format string, args ...any) error {
	return refuse(code, nil, format, args...)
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
	instant             bool
	allAtOnce, inWindow bool
	by, key             string
}

// GroupEdit is one group's part of an Edit.
type GroupEdit struct {
	// Before is nil for a new group.
	Before, After      *model.Group
	instances, dropped []*model.Instance
	// changed says that it asks for something new, and supersedes that it overrides earlier requests.
	changed, supersedes bool
}

// Prepare checks a request and returns what it would change. It changes nothing.
func (e *Engine) Prepare(req Request) (*Edit, error) {
	ed, err := e.prepare(req)
	var refusal *Error
	if errors.As(err, &refusal) {
		refusal.Remedies = e.accepted(refusal.Remedies, map[string]string{})
	}
	return ed, err
}

func (e *Engine) prepare(req Request) (*Edit, error) {
	ed := &Edit{Kind: req.Kind, Target: req.Target, by: req.By, key: req.Key, inWindow: req.InWindow, e: e, byKey: map[model.GroupKey]*GroupEdit{}}
	var err error
	switch req.Kind {
	case Apply, Update:
		err = ed.apply(req)
	case Adopt:
		err = ed.adoptAll(req)
	case Scale:
		err = ed.scale(req)
	case Remove, Destroy:
		err = ed.destroy(req)
	case Release:
		err = ed.release(req)
	case Replace, Restart, Stop, Start:
		err = ed.cycle(req)
	case Rotate:
		err = ed.rotate(req)
	case TakeSnapshot:
		err = ed.takeSnapshot(req)
	case RestoreSnapshot, Recover:
		err = ed.loadFrom(req)
	case Maintain:
		err = ed.maintain(req)
	case Cordon, Uncordon:
		err = ed.cordon(req)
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
		err = ed.applyWindow(req)
	}
	if err == nil {
		err = ed.checkRelations()
	}
	if err != nil {
		return nil, err
	}
	for _, ge := range ed.Groups {
		ed.generate(ge.After)
	}
	ed.noteConditions()
	ed.noteWindows()
	slices.SortFunc(ed.Groups, func(a, b *GroupEdit) int { return cmp.Compare(a.After.Key, b.After.Key) })
	return ed, nil
}

// noteConditions says where the edit lifts a pause or a halt in passing, and where it must wait for a start.
func (ed *Edit) noteConditions() {
	for _, ge := range ed.Groups {
		before, after := ge.Before, ge.After
		switch {
		case before == nil || !ge.changed || ed.instant || after.Released:
		case before.Paused == model.ByUser && after.Paused == "" && ed.Kind != Resume:
			ed.Notes = append(ed.Notes, fmt.Sprintf("this lifts the pause of %s", after.Key))
		case before.Halt != nil && after.Halt == nil && after.Life == model.Alive && ed.Kind != Resume && ed.Kind != Rollback && ed.Kind != Apply && ed.Kind != Adopt && after.Source == nil:
			ed.Notes = append(ed.Notes, fmt.Sprintf("this clears the halt of %s, so the change that halted goes on too", after.Key))
		case before.Stopped && after.Stopped && ed.Kind != Stop:
			ed.Notes = append(ed.Notes, fmt.Sprintf("%s is to stay stopped: its other steps wait for `ebb start %[1]s`", after.Key))
		}
	}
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
	change := e.enact(ed)
	e.agree(req.Agreed)
	return change, ed, nil
}

// Basis sums up the earlier requests that the edit builds on.
func (ed *Edit) Basis() string {
	sum := sha256.New()
	for _, ge := range ed.Groups {
		if ge.Before != nil {
			fmt.Fprintln(sum, ge.Before.ID, ge.Before.Edited.UnixNano())
		}
		if ed.Kind == Rollback { // where it leads changes whenever the group settles
			fmt.Fprintln(sum, ge.After.Spec.Revision, ge.After.Spec.Size, ge.changed)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// Changes reports whether the edit asks for anything new.
func (ed *Edit) Changes() bool {
	return len(ed.volumes)+len(ed.Actions) > 0 || ed.Kind == TakeSnapshot || slices.ContainsFunc(ed.Groups, func(ge *GroupEdit) bool { return ge.changed })
}

// Stacks returns the names of the stacks that the edit concerns.
func (ed *Edit) Stacks() (names []string) {
	for _, ge := range ed.Groups {
		names = append(names, ge.After.Key.Stack())
	}
	for _, v := range ed.volumes {
		names = append(names, v.Group.Stack())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Superseded returns the changes under way whose place the edit takes, oldest first.
func (ed *Edit) Superseded() (changes []*model.Change) {
	for _, change := range ed.e.history.changes {
		if slices.ContainsFunc(ed.Groups, func(ge *GroupEdit) bool { return ge.supersedes && slices.Contains(ge.After.Changes, change.ID) }) {
			changes = append(changes, change)
		}
	}
	return changes
}

// AnswersHalt reports whether the edit clears a halt.
func (ed *Edit) AnswersHalt() bool {
	return slices.ContainsFunc(ed.Groups, func(ge *GroupEdit) bool { return ge.Before != nil && ge.Before.Halt != nil && ge.After.Halt == nil })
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
		State: model.ChangeRunning, Began: e.now, By: ed.by, Key: ed.key, InWindow: ed.inWindow,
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
		if ed.Kind == Adopt {
			applyAdoption(g, ge)
			w.Instances.Drop = append(w.Instances.Drop, ge.dropped...)
			w.Volumes.Drop = append(w.Volumes.Drop, e.leftoversOf(ge.instances)...)
		}
		g.Group, g.Instances = &record, mergeInstances(g.Instances, ge.instances)
		g.Status.State, g.Status.Outcome, g.Status.OnlyWindow = model.Working, "", false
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
	for _, other := range slices.Concat(g.Needs, g.Dependants, g.Sharers) {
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
