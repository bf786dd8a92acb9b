package controller

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/forecast"
	"example.com/ebb/internal/spec"
)

// describe turns the edit and its outlook into a plan.
func (d *draft) describe() {
	ed := d.edit
	d.plan = api.Plan{
		Kind: string(ed.Kind), Target: ed.Target, Summary: ed.Summary, Changes: ed.Changes() || len(d.outlook.Steps) > 0,
		Groups: []api.GroupPlan{}, Steps: []api.Step{}, Grave: slices.Clone(ed.Grave), Notes: slices.Concat(d.found, ed.Notes, d.differences), Truncated: d.outlook.Truncated,
		Warnings: d.outlook.Warnings, Basis: ed.Basis(),
	}
	fared := map[model.GroupKey]forecast.Group{}
	for _, g := range d.outlook.Groups {
		fared[g.Key] = g
	}
	for _, ge := range ed.Groups {
		key := ge.After.Key
		part := api.GroupPlan{Group: key, New: ge.Before == nil, FewestAlive: fared[key].FewestAlive, MostExisting: fared[key].MostExisting}
		if ge.Before != nil && ge.Before.Spec != ge.After.Spec {
			part.Diff = spec.Diff(ge.Before.Spec, ge.After.Spec)
		}
		if ge.After.Paused == model.ByUser && ed.Kind.TakesSteps() {
			d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("%s is paused: its steps wait for `ebb resume %[1]s`", key))
		} else if canary := ge.After.Spec.Update.Canary; canary > 0 && !ge.After.Rollout.PastCanary && ge.Before != nil && ge.Before.Spec.Revision != ge.After.Spec.Revision {
			d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("%s pauses after its canary of %d, until `ebb resume %[1]s`", key, canary))
		}
		d.plan.Groups = append(d.plan.Groups, part)
	}
	for _, g := range d.outlook.Groups { // guests, which the request does not name
		if !slices.ContainsFunc(ed.Groups, func(ge *engine.GroupEdit) bool { return ge.After.Key == g.Key }) {
			d.plan.Groups = append(d.plan.Groups, api.GroupPlan{Group: g.Key, FewestAlive: g.FewestAlive, MostExisting: g.MostExisting})
		}
	}
	for _, step := range d.outlook.Steps {
		d.plan.Steps = append(d.plan.Steps, api.Step{
			Group: step.Group, Instance: step.Instance, Count: step.Count, Do: step.Do, Text: step.Text, Grave: step.Grave, Blocked: step.Blocked,
		})
	}
	d.noteOtherFolder()
	d.noteOtherChanges()
	d.askConsent()
}

// noteOtherChanges says which changes under way the request ends, or takes out of their windows.
func (d *draft) noteOtherChanges() {
	d.plan.Supersedes = d.superseded
	for _, change := range d.superseded {
		d.plan.Warnings = append(d.plan.Warnings, "this takes the place of "+describeChange(change)+", which is under way. What is left of that is among the steps.")
	}
	if d.req.Kind == engine.Resume || d.req.Kind == engine.Rollback || d.req.Kind == engine.Destroy {
		return
	}
	for _, ge := range d.edit.Groups {
		steps := slices.ContainsFunc(d.plan.Steps, func(step api.Step) bool { return step.Group == ge.After.Key })
		if steps && ge.Before != nil && ge.Before.Rollout.InWindow != nil && ge.After.Rollout.InWindow == nil {
			text := fmt.Sprintf("stop waiting for the window of %s, also with what was asked for earlier", ge.After.Key)
			if d.req.Kind.CanWait() && !d.req.Force && !d.req.AllAtOnce {
				text += " (--in-window would keep it waiting)"
			}
			d.plan.Grave = append(d.plan.Grave, text)
		}
	}
}

// noteOtherFolder warns of a spec that is not where the stack was last applied from, since two
// projects may have chosen the same name. If that folder is still there, touching an instance asks.
func (d *draft) noteOtherFolder() {
	for _, ge := range d.edit.Groups {
		if d.req.Stack == nil || ge.Before == nil || ge.Before.Spec.Dir == ge.After.Spec.Dir {
			continue
		}
		key, was := ge.After.Key, ge.Before.Spec.Dir
		warning := fmt.Sprintf("stack %s was applied from ANOTHER FOLDER, %s. This spec, in %s, takes its instances over. If they are two stacks, give this one another name.",
			key.Stack(), was, ge.After.Spec.Dir)
		if !slices.Contains(d.plan.Warnings, warning) {
			d.plan.Warnings = append(d.plan.Warnings, warning)
		}
		touches := slices.ContainsFunc(d.plan.Steps, func(step api.Step) bool { return step.Group == key && step.Do != "create" })
		if _, err := os.Stat(was); touches && !os.IsNotExist(err) {
			d.plan.Grave = append(d.plan.Grave, fmt.Sprintf("change the instances of %s, which were made from %s", key, was))
		}
	}
}

// askConsent sets the plan's Consent if it has anything that a person must agree to. Carrying a change
// on agrees to nothing new, unless that takes more than was agreed to.
func (d *draft) askConsent() {
	if d.outlook.Beyond {
		d.plan.Grave = append(d.plan.Grave, "go beyond what was agreed to when the change was stored")
	}
	grave := slices.Concat(d.plan.Grave, d.outlook.Unagreed())
	if len(grave) == 0 {
		return
	}
	for _, g := range d.outlook.Groups {
		grave = append(grave, fmt.Sprint(g.Key, " keeps ", g.FewestAlive))
	}
	d.plan.Consent = consent(d.plan.Basis, grave)
}

// confirmedBy reports whether a request agrees to its plan. One that answers an earlier plan does so
// only if nothing has been asked for since.
func confirmedBy(in *api.Request, plan *api.Plan) bool {
	return in.Yes || covers(in.Confirm, plan.Consent) && (in.Confirm == "" || covers(in.Confirm, plan.Basis))
}

// consent is a word for the requests that a plan builds on, and one for each thing in it that cannot
// be undone.
func consent(basis string, grave []string) string {
	words := []string{basis}
	for _, text := range grave {
		words = append(words, consentWord(text))
	}
	return strings.Join(words, ".")
}

func consentWord(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

func agreesTo(given, text string) bool { return strings.Contains(given+".", "."+consentWord(text)+".") }

// covers reports whether what was agreed to includes all that is needed.
func covers(given, needed string) bool {
	agreed := map[string]bool{"": true}
	for word := range strings.SplitSeq(given, ".") {
		agreed[word] = true
	}
	return !slices.ContainsFunc(strings.Split(needed, "."), func(word string) bool { return !agreed[word] })
}
