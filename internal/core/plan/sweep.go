package plan

import (
	"cmp"
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// deleteTimeout bounds one attempt at deleting a volume, which has no spec to give it a deadline.
const deleteTimeout = 10 * time.Minute

// Sweep decides about the volumes that no instance has. groupOf returns the living group of a key.
func Sweep(vs *facts.Volumes, groupOf func(model.GroupKey) *Group, now time.Time) Output {
	var out Output
	w := &out.Writes
	under := map[string]bool{}
	due := vs.LooseWhere(func(v *model.Volume) bool {
		if under[v.Within] = true; v.State == model.Retained && v.Until.After(now) {
			out.Wake = earliest(out.Wake, v.Until)
		}
		return v.State == model.Deleting || keptLonger(v, groupOf(v.Group)) || permitDeletion(v, groupOf(v.Group), now)
	})
	for _, v := range due {
		if w.Len() >= maxEdits {
			break
		}
		note := func(text string) {
			w.Events = append(w.Events, model.Event{At: now, Group: v.Group, Instance: v.Owner, Kind: model.EventVolume, Text: "volume " + v.Name + " " + text})
		}
		try := vs.Try(v.ID)
		switch g := groupOf(v.Group); {
		case keptLonger(v, g):
			kept := *v
			kept.Until = Expiry(v, g.Group.Spec)
			w.Volumes.Put = append(w.Volumes.Put, &kept)
		case v.State == model.Retained:
			expired := *v
			expired.State, expired.Since = model.Deleting, now
			w.Volumes.Put = append(w.Volumes.Put, &expired)
		case under[v.ID], try.Running:
		case try.Done():
			w.Volumes.Drop = append(w.Volumes.Drop, v)
			note("is deleted")
		case v.Forced && (try.Failures >= forceAttempts || v.WithHost):
			w.Volumes.Drop = append(w.Volumes.Drop, v)
			note("(" + v.ID + ") is forgotten by force, and may remain at " + cmp.Or(v.Path, "its provider") + ": " + cmp.Or(try.Result.Message, InUse(v, g)))
			w.Events[len(w.Events)-1].Kind = model.EventWarning
		case !permitDeletion(v, g, now):
		case try.Count > 0 && try.Due().After(now):
			out.Wake = earliest(out.Wake, try.Due())
		case vs.Running+len(out.Calls) < maxCalls:
			out.Calls = append(out.Calls, model.Call{Op: model.OpDeleteVolume, Volume: v, Timeout: deleteTimeout})
		}
	}
	return out
}

// Expiry returns when a retained volume is due to be deleted under a spec. Zero is never.
func Expiry(v *model.Volume, spec *model.GroupSpec) time.Time {
	if v.Proof == "" || spec.Removal.KeepData == model.Forever {
		return time.Time{}
	}
	return v.Since.Add(spec.Removal.KeepData.Std())
}

// keptLonger reports whether the present spec of a volume's group keeps it for longer than its record
// says. A shorter time needs consent, so only a request sets that.
func keptLonger(v *model.Volume, g *Group) bool {
	if v.State != model.Retained || v.Until.IsZero() || g == nil {
		return false
	}
	until := Expiry(v, g.Group.Spec)
	return until.IsZero() || until.After(v.Until)
}

// InUse says which instance that ebb cannot stop has the volume, if one has.
func InUse(v *model.Volume, g *Group) string {
	if v.WithHost {
		return v.Owner + " may still run, so it goes with its host"
	}
	if g != nil {
		if stray, sure := g.Facts.StrayOn(v); sure {
			return cmp.Or(stray.Name, stray.ID) + " has it, and ebb has no record of that instance"
		}
	}
	return ""
}

// Held returns why an expired volume is still kept, if it is: its group is in doubt. That is the group
// that has the name now, which may have been adopted or made since.
func Held(v *model.Volume, g *Group) string {
	switch {
	case g == nil || g.Group.Released:
		return ""
	case slices.Contains(g.Group.Restore, v.ID) || g.Group.Source.Needs(v.ID):
		return "it is being restored"
	case g.Group.Suspended() || g.Status.State != model.Settled:
		return "its group has not settled"
	}
	if stray, _ := g.Facts.StrayOn(v); stray != nil {
		return cmp.Or(InUse(v, g), cmp.Or(stray.Name, stray.ID)+" may have it, and ebb has no record of that instance")
	}
	return ""
}
