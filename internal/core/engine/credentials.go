package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// newSeed returns a secret that no ID reveals anything of, since those are drawn from other inputs.
func (e *Engine) newSeed(key model.GroupKey, purpose model.Rotated) model.Seed {
	sum := sha256.Sum256(fmt.Appendf(e.seed[:len(e.seed):len(e.seed)], "secret %d %s %s", e.draws, key, purpose))
	return model.Seed(hex.EncodeToString(sum[:]))
}

// generate gives a group its seeds once its spec needs any. It keeps them for good after that.
func (ed *Edit) generate(g *model.Group) {
	if g.Spec.Generates() && g.Credentials.Seeds == (model.Seeds{}) {
		g.Credentials.Seeds = model.Seeds{
			Authority: ed.e.newSeed(g.Key, model.Authority), Password: ed.e.newSeed(g.Key, model.Password), Secrets: ed.e.newSeed(g.Key, "secrets"),
		}
		ed.Notes = append(ed.Notes, fmt.Sprintf("what ebb generates for %s is only in its own state: save that with `ebb backup`", g.Key))
		if validFor := g.Spec.Traits.Access.ValidFor; validFor > 0 {
			ed.Notes = append(ed.Notes, fmt.Sprintf("the certificates of %s last %s, and only a running controller renews them", g.Key, validFor))
		}
	}
}

// noteInheritance says where a new group's secrets come from, if an earlier group may have had others.
func (ed *Edit) noteInheritance(g *model.Group, adopted bool) {
	switch inherits := g.Credentials.Seeds != (model.Seeds{}); {
	case inherits && !adopted:
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s gets the authority, password and secrets of the earlier group, since its retained volumes need them", g.Key))
	case !inherits && adopted && g.Spec.Generates():
		ed.Grave = append(ed.Grave, fmt.Sprintf("generate new secrets for %s, whose instances get them in place of any that they have", g.Key))
	}
}

// checkAccess refuses a spec that changes what is being rotated.
func checkAccess(g *model.Group, spec *model.GroupSpec) error {
	was, will, what := &g.Spec.Traits.Access, &spec.Traits.Access, g.Credentials.Rotation.What
	if what == "" || was.User == will.User && was.Password == will.Password && was.Issues() == will.Issues() && slices.Equal(was.Keys, will.Keys) {
		return nil
	}
	return refuse(Unsafe, model.Remedies{model.Ebb("Wait for it", "wait", string(g.Key))}, "%s is rotating its %s, so its tls and auth cannot change yet", g.Key, what)
}

// Rotating returns the groups that a request to rotate concerns. Of a stack, those are the ones that have such credentials.
func (e *Engine) Rotating(req Request) ([]*plan.Group, error) {
	if !slices.Contains([]model.Rotated{model.Certificates, model.Authority, model.Password}, req.What) {
		return nil, errorf(Invalid, "name what to rotate: certificates, ca or password")
	}
	t, err := e.Resolve(req.Target, AtStack|AtGroup)
	if err != nil {
		return nil, err
	}
	groups := slices.DeleteFunc(slices.Clone(t.Groups), func(g *plan.Group) bool {
		access := &g.Group.Spec.Traits.Access
		return req.What == model.Password && access.User == "" || req.What != model.Password && !access.HasTLS()
	})
	switch {
	case len(groups) > 0:
		return groups, nil
	case req.What == model.Password:
		return nil, errorf(Invalid, "%s has no password: no flavor there has `auth`", t.Path)
	}
	return nil, errorf(Invalid, "%s has no certificates: no flavor there has `tls`", t.Path)
}

func (ed *Edit) rotate(req Request) error {
	groups, err := ed.e.Rotating(req)
	if err == nil {
		_, err = ed.resolve(req.Target, AtStack|AtGroup)
	}
	ed.Summary = string(req.What)
	for i := 0; i < len(groups) && err == nil; i++ {
		err = ed.rotateGroup(groups[i], req)
	}
	return err
}

func (ed *Edit) rotateGroup(g *plan.Group, req Request) error {
	record, access := g.Group, &g.Group.Spec.Traits.Access
	key, under := record.Key, record.Credentials.Rotation
	// New files may be what a halted group needs, and what it was rolling out when it halted.
	fixes := !access.Issues() && req.What != model.Password && under.What != model.Password
	answers := fixes || req.What == model.Password && !g.Facts.View.Available // so may a password, where ebb cannot log in
	if err := changeable(g); err != nil && (!answers || living(record) != nil) {
		return err
	}
	ge := ed.group(g)
	after := &ge.After.Credentials
	ge.After.Halt, ge.changed = nil, record.Halt != nil
	switch {
	case fixes:
		if under.What == model.Authority {
			req.What = under.What
		}
	case under.What == req.What:
		if req.Overlap != nil && slices.Contains(access.Stages(req.What), model.DropOld) {
			after.Rotation.Overlap, ge.changed = *req.Overlap, ge.changed || under.Overlap != *req.Overlap
		}
		return nil
	case under.What != "":
		return refuse(Unsafe, model.Remedies{model.Ebb("Wait for it", "wait", string(key))}, "%s is still rotating its %s", key, under.What)
	}
	switch change := req.Passwords[key]; {
	case change.To != nil && slices.Equal(change.From, change.To):
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s has the password that its spec names already. Put a new one there first, or use `auth: auto`", key))
		return nil
	case record.Stopped:
		return refuse(Unsafe, model.Remedies{model.Ebb("Start it", "start", string(key))}, "%s is stopped", key)
	case record.Size() == 0:
		return errorf(Unsafe, "%s has no members", key)
	case req.What == model.Password && access.OnePassword && req.Overlap != nil && *req.Overlap > 0:
		return errorf(Unsafe, "an account of %s cannot have two passwords, so there can be no --overlap", key)
	}
	for _, other := range g.Dependants {
		if other.Group.Paused == model.ByUser && other.Group.Watches(record) && req.What != model.Certificates {
			return refuse(Unsafe, model.Remedies{model.Ebb("Resume it", "resume", string(other.Group.Key))}, "%s is paused, and would not get the new %s of %s", other.Group.Key, req.What, key)
		}
	}
	if req.What == model.Authority && access.RestartsForAuthority {
		if err := checkCycle(g, nil, Request{Kind: Restart}); err != nil {
			return errorf(Unsafe, "a member reads its authorities only when it starts, and ebb %v", err)
		}
	}
	after.Rotation, ge.changed, ge.After.Rollout.Prepared, ge.After.Rollout.RolledBack = model.Rotation{What: req.What}, true, false, ""
	switch r := &after.Rotation; {
	case req.What == model.Password:
		r.From, r.To = req.Passwords[key].From, req.Passwords[key].To
		if access.GeneratesPassword() {
			r.Old, after.Password = after.Password, ed.e.newSeed(key, req.What)
		}
	case req.What == model.Authority && access.Issues():
		r.Old, after.Authority = after.Authority, ed.e.newSeed(key, req.What)
	}
	stages := access.Stages(req.What)
	ge.After.Begin(stages[0], g.Instances, ed.e.now)
	ed.describeRotation(ge.After, req, slices.Contains(stages, model.DropOld))
	return nil
}

// describeRotation says what becomes of the clients that ebb does not run. overlaps says that members can accept both for a while.
func (ed *Edit) describeRotation(g *model.Group, req Request, overlaps bool) {
	if overlaps && req.Overlap != nil {
		g.Credentials.Rotation.Overlap = *req.Overlap
	}
	if g.Credentials.Rotation.Old != "" {
		ed.Notes = append(ed.Notes, fmt.Sprintf("earlier backups of ebb's state lack the new %s of %s: take a new one afterwards", req.What, g.Key))
	}
	switch {
	case overlaps:
		ed.Grave = append(ed.Grave, fmt.Sprintf("have %s refuse each client that has only its old %s", g.Key, req.What))
		if g.Credentials.Rotation.Overlap == 0 {
			ed.Notes = append(ed.Notes, fmt.Sprintf("to give the clients of %s time to take the new %s, add --overlap 1h", g.Key, req.What))
		}
	case req.What == model.Password:
		ed.Grave = append(ed.Grave, fmt.Sprintf("have %s refuse its old password at once, since its program cannot hold two", g.Key))
	case req.Overlap != nil && *req.Overlap > 0:
		ed.Notes = append(ed.Notes, fmt.Sprintf("--overlap has no effect on this rotation of %s", g.Key))
	}
}
