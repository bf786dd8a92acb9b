package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/forecast"
)

// keptPrefix begins the keys of the blobs that hold keptCredentials.
const keptPrefix = "credentials/"

// keptCredentials outlast their group, because its retained volumes or released instances need them.
type keptCredentials struct {
	model.Credentials
	Released bool `json:"released,omitempty"`
}

// keepCredentials comes before the commit that drops the groups. The caller holds mu.
func (c *Controller) keepCredentials(ctx context.Context, dropped []*model.Group) (err error) {
	for _, g := range dropped {
		if g.Spec.Flavored() {
			err = errors.Join(err, c.driver.ForgetPassword(ctx, g.Key))
		}
		if g.Spec.RunsHooks() {
			err = errors.Join(err, c.driver.ForgetHookState(ctx, g))
		}
		switch blobs, key := c.config.Term.Blobs(), keptPrefix+string(g.Key); {
		case g.Credentials.Seeds == model.Seeds{}:
		case g.Released || len(c.engine.Volumes().OfGroup(g.Key)) > 0:
			data, _ := json.Marshal(keptCredentials{g.Credentials, g.Released}) // plain data
			err = errors.Join(err, blobs.Put(ctx, key, data))
		default:
			err = errors.Join(err, blobs.Delete(ctx, key))
		}
	}
	return err
}

func (c *Controller) kept(ctx context.Context, key model.GroupKey) (kept keptCredentials, err error) {
	data, found, err := c.config.Term.Blobs().Get(ctx, keptPrefix+string(key))
	if err == nil && found {
		err = json.Unmarshal(data, &kept)
	}
	return kept, err
}

// loadKeptCredentials drops those that nothing needs any more, and gives the driver the others, with which
// it may have to delete a volume. It runs before the term takes requests.
func (c *Controller) loadKeptCredentials(ctx context.Context) {
	keys, err := c.config.Term.Blobs().Keys(ctx, keptPrefix)
	for _, blob := range keys {
		key := model.GroupKey(strings.TrimPrefix(blob, keptPrefix))
		switch kept, unread := c.kept(ctx, key); {
		case unread != nil:
			err = errors.Join(err, unread)
		case !kept.Released && len(c.engine.Volumes().OfGroup(key)) == 0:
			err = errors.Join(err, c.config.Term.Blobs().Delete(ctx, blob))
		default:
			c.driver.KnowSeed(key, kept.Secrets)
		}
	}
	if err != nil {
		slog.Warn("cannot read the credentials of groups that are gone", "error", err)
	}
}

// CarryCredentials takes the credentials that a store has now into a backup that replaces it, since the
// members have those. It returns blobs to add, for the groups that the backup lacks.
func CarryCredentials(ctx context.Context, blobs model.Blobs, now []*model.Group, restored *model.Records) (map[string][]byte, error) {
	added := map[string][]byte{}
	for _, prefix := range []string{keptPrefix, driver.PasswordPrefix} {
		keys, err := blobs.Keys(ctx, prefix)
		for i := 0; i < len(keys) && err == nil; i++ {
			added[keys[i]], _, err = blobs.Get(ctx, keys[i])
		}
		if err != nil {
			return nil, err
		}
	}
	for _, g := range now {
		i := slices.IndexFunc(restored.Groups, func(old *model.Group) bool { return old.Key == g.Key })
		if i < 0 {
			if g.Credentials.Seeds != (model.Seeds{}) {
				added[keptPrefix+string(g.Key)], _ = json.Marshal(keptCredentials{g.Credentials, true}) // plain data
			}
			continue
		}
		old := restored.Groups[i]
		// The seed of the secrets is never rotated, so it tells a cluster from a later one of the same name.
		if old.ID != g.ID && (old.Credentials.Secrets == "" || old.Credentials.Secrets != g.Credentials.Secrets) || g.Credentials.Round < old.Credentials.Round {
			continue
		}
		if old.Credentials = g.Credentials; old.Spec.Traits.Access.Restarts(&old.Credentials.Rotation) {
			old.RestartRound++ // the backup does not say who has restarted
		}
	}
	return added, nil
}

// inherit gives a request the credentials of earlier groups, for those of its groups that take over
// their instances or may take over their volumes.
func (c *Controller) inherit(ctx context.Context, req *engine.Request) error {
	if req.Stack == nil {
		return nil
	}
	req.Inherited = map[model.GroupKey]model.Credentials{}
	for name, spec := range req.Stack.Groups {
		if !spec.Generates() {
			continue
		}
		key := model.KeyOf(req.Stack.Name, name)
		kept, err := c.kept(ctx, key)
		if err == nil && kept.Seeds != (model.Seeds{}) {
			err = c.read(func() error {
				if c.engine.Group(key) == nil && (req.Kind == engine.Adopt || len(c.engine.Volumes().OfGroup(key)) > 0) {
					req.Inherited[key] = kept.Credentials
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readPasswords gives a request to rotate passwords those that are in force, and the user's new ones.
func (c *Controller) readPasswords(ctx context.Context, req *engine.Request) error {
	if req.Kind != engine.Rotate || req.What != model.Password {
		return nil
	}
	var scenes []*model.Scene
	if err := c.read(func() error {
		groups, err := c.engine.Rotating(*req)
		for _, g := range groups {
			if g.Group.Credentials.Rotation.What == "" {
				scenes = append(scenes, g.Scene())
			}
		}
		return err
	}); err != nil {
		return err
	}
	req.Passwords = map[model.GroupKey]model.Rotation{}
	for _, scene := range scenes {
		change, err := c.driver.PasswordChange(ctx, scene)
		if err != nil {
			return api.Errorf(api.Unsafe, "cannot rotate the password of %s: %v\nNothing was changed.", scene.Group.Key, err)
		}
		req.Passwords[scene.Group.Key] = change
	}
	return nil
}

// checkRotation asks the flavor about each member of a group whose rotation the request begins.
func (c *Controller) checkRotation(ctx context.Context, d *draft, g forecast.Group) error {
	scene := d.scenes[g.Key]
	begins := slices.ContainsFunc(d.edit.Groups, func(ge *engine.GroupEdit) bool {
		return ge.After.Key == g.Key && ge.Before != nil && ge.After.Credentials.Round != ge.Before.Credentials.Round
	})
	if scene == nil || !begins {
		return nil
	}
	return c.ask(ctx, d, model.Call{Op: model.OpCheckRotation, Scene: scene}, scene.Serving(), "take the new "+string(d.req.What))
}

// checkAccount says what a spec with another `auth` does to a living cluster, and refuses one with which
// ebb would be locked out.
func (c *Controller) checkAccount(ctx context.Context, d *draft, g forecast.Group) error {
	i := slices.IndexFunc(d.edit.Groups, func(ge *engine.GroupEdit) bool { return ge.After.Key == g.Key && ge.Before != nil })
	scene := d.scenes[g.Key]
	if d.req.Stack == nil || i < 0 || scene == nil || len(scene.Serving()) == 0 {
		return nil
	}
	before := d.edit.Groups[i].Before
	switch was, will := &before.Spec.Traits.Access, &scene.Group.Spec.Traits.Access; {
	case was.User == will.User && was.Password != will.Password:
		d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("if that is another password, ebb cannot log in to %s until you run `ebb rotate %[1]s password`", g.Key))
	case was.User == will.User:
	case was.User == "":
		d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf("%s will refuse each client that does not have its password. `ebb connect %[1]s` prints it.", g.Key))
	case before.Good == nil || before.Good.Traits.Access.User != will.User: // the way back is never refused
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		seen := c.driver.Do(ctx, &model.Call{Op: model.OpObserve, Scene: scene, Timeout: askTimeout / 2}).Observation
		if seen != nil && !seen.View.Available && strings.Contains(seen.View.Reason, "cannot log in") {
			return api.Errorf(api.Unsafe, "with this spec, %s\nebb makes no account in a cluster that has a password, and turns none off: do that first, with the program's own client. Nothing was changed.", seen.View.Reason)
		}
	}
	return nil
}

// checkStarts refuses to restart members whose certificates or password cannot be read.
func (c *Controller) checkStarts(ctx context.Context, d *draft, g forecast.Group) error {
	scene := d.scenes[g.Key]
	if d.req.Kind != engine.Restart || scene == nil {
		return nil
	}
	if access := &scene.Group.Spec.Traits.Access; !access.HasTLS() && access.User == "" {
		return nil
	}
	for _, step := range d.outlook.Steps {
		for _, in := range scene.Serving() {
			if step.Group != g.Key || step.Do != "restart" || step.Instance != "" && step.Instance != in.Name {
				continue
			}
			if err := c.driver.CanStart(ctx, scene, in); err != nil {
				return api.Errorf(api.Unsafe, "%s could not be started again: %v\nNothing was changed.", in.Path(), err)
			}
		}
	}
	return nil
}

// staleLinks warns of a paused group whose files may hold certificates that expire.
func staleLinks(g *plan.Group) (warnings []string) {
	if g.Group.Paused != model.ByUser {
		return nil
	}
	for _, other := range g.Needs {
		if other.Group.Spec.Traits.Access.Issues() && g.Group.Watches(other.Group) {
			warnings = append(warnings, fmt.Sprintf("while it is paused, its files do not get the renewed certificates of %s", other.Group.Key))
		}
	}
	return warnings
}

// warnOfOpenClusters warns of each cluster in a spec that anyone on its network can use.
func (d *draft) warnOfOpenClusters() {
	for _, ge := range d.edit.Groups {
		access := &ge.After.Spec.Traits.Access
		if scene := d.scenes[ge.After.Key]; d.req.Stack != nil && scene != nil && ge.After.Size() > 0 && access.Port != "" && !access.HasTLS() && access.User == "" && !onLoopback(scene) {
			fix := "A living cluster can be given `auth: auto`; `tls: auto` needs a new group."
			if len(scene.Instances) == 0 {
				fix = "Add `tls: auto` and `auth: auto` to its flavor."
			}
			if ge.After.Spec.Flavor.Type == "cockroach" {
				fix = "A new group can have `tls: auto`."
			}
			d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf("%s listens beyond loopback with neither TLS nor a password, so anyone who reaches it can read and delete its data. %s", ge.After.Key, fix))
		}
	}
}

// onLoopback reports whether all that is known of a group's addresses says that only this machine reaches it.
func onLoopback(scene *model.Scene) bool {
	spec, instances := scene.Group.Spec, scene.Instances
	var addresses []string
	if hosts, ok := scene.Sibling(spec.Hosts); ok {
		instances = slices.Concat(instances, hosts.Instances)
		for _, machine := range hosts.Group.Spec.Traits.Pool {
			addresses = append(addresses, machine.Address)
		}
	}
	for _, in := range instances {
		if in.Address != "" {
			addresses = append(addresses, in.Address)
		}
	}
	if len(addresses) == 0 {
		return spec.Hosts == "" && spec.Traits.Local && spec.Traits.Exact
	}
	return !slices.ContainsFunc(addresses, func(address string) bool {
		ip, _ := netip.ParseAddr(address)
		return address != "localhost" && !ip.IsLoopback()
	})
}

// Connect returns how a client reaches a group or one instance, with files in dir. It leaves out members that are not healthy.
func (c *Controller) Connect(ctx context.Context, target, dir, by string) (*api.Connection, error) {
	if !filepath.IsAbs(dir) {
		return nil, api.Errorf(api.Invalid, "dir must be an absolute path")
	}
	if err := c.awaitFirstLook(ctx, target); err != nil {
		return nil, err
	}
	var scene *model.Scene
	var members []*model.Instance
	if err := c.read(func() error {
		t, err := c.engine.Resolve(target, engine.AtGroup|engine.AtInstance)
		if err != nil {
			return err
		}
		g := t.Groups[0]
		if scene, members = g.Scene(), g.Serving(); t.Instance != nil {
			members = []*model.Instance{t.Instance}
		}
		failing := func(in *model.Instance) bool { return g.Facts.Of(in.ID).Health != facts.Healthy }
		if slices.ContainsFunc(members, func(in *model.Instance) bool { return !failing(in) }) {
			members = slices.DeleteFunc(members, failing)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	switch spec := scene.Group.Spec; {
	case spec.Traits.Access.Port == "" && len(spec.Generated) == 0:
		return nil, api.Errorf(api.Invalid, "%s has neither a flavor with a client nor generated secrets; `ebb status %[1]s` shows its addresses", scene.Group.Key)
	case spec.Traits.Access.Port != "" && (len(members) == 0 || members[0].Address == ""):
		return nil, api.Errorf(api.Unsafe, "no member of %s serves; see `ebb why %[1]s`", scene.Group.Key)
	}
	conn, err := c.driver.Connect(ctx, scene, members, dir, by)
	return &api.Connection{Connection: conn, Group: scene.Group.Key}, err
}
