package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"example.com/ebb/internal/adapter/generate"
	"example.com/ebb/internal/core/model"
)

// PasswordPrefix begins the keys of the blobs that hold the accounts in force.
const PasswordPrefix = "password/"

// account is what a cluster last accepted. Once the user has overwritten the password's file, only
// this copy can log in. It is not encrypted: whoever can read the store can read it.
type account struct {
	User     string `json:"user"`
	Password []byte `json:"password"`
}

// accounts keeps the account that is in force in each cluster.
type accounts struct {
	// blobs is nil in a driver that has no store.
	blobs model.Blobs
	mu    sync.Mutex
	known map[model.GroupKey]account
}

func (as *accounts) get(ctx context.Context, group model.GroupKey) (account, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	return as.load(ctx, group)
}

func (as *accounts) load(ctx context.Context, group model.GroupKey) (account, error) {
	a, known := as.known[group]
	if known || as.blobs == nil {
		return a, nil
	}
	data, found, err := as.blobs.Get(ctx, PasswordPrefix+string(group))
	if err == nil && found {
		err = json.Unmarshal(data, &a)
	}
	if err == nil {
		as.known[group] = a
	}
	return a, err
}

// keep stores an account, or drops the group's for one without a password.
func (as *accounts) keep(ctx context.Context, group model.GroupKey, a account) error {
	as.mu.Lock()
	defer as.mu.Unlock()
	kept, err := as.load(ctx, group)
	if err != nil || kept.User == a.User && slices.Equal(kept.Password, a.Password) || as.blobs == nil {
		return err
	}
	delete(as.known, group)
	if len(a.Password) == 0 {
		return as.blobs.Delete(ctx, PasswordPrefix+string(group))
	}
	data, _ := json.Marshal(a) // plain data
	return as.blobs.Put(ctx, PasswordPrefix+string(group), data)
}

// ForgetPassword drops the copy of a group's password.
func (d *Driver) ForgetPassword(ctx context.Context, group model.GroupKey) error {
	return d.accounts.keep(ctx, group, account{})
}

// passwordInForce returns the last password that a group's cluster accepted for the user of its spec, or nothing.
func (j *job) passwordInForce(g *model.Group) (string, error) {
	user := g.Spec.Traits.Access.User
	if user == "" {
		return "", nil
	}
	kept, err := j.accounts.get(j.ctx, g.Key)
	if j.secrets.remember(string(kept.Password)); kept.User != user {
		return "", err
	}
	return string(kept.Password), err
}

// givenPassword returns the password that the group's spec names.
func (j *job) givenPassword() (string, error) {
	if own := j.group.Spec.Traits.Access.Password; own.IsSecret() {
		return j.resolve(j.dir, own)
	}
	return generate.Password(j.group.Credentials.Password)
}

func (j *job) keepPassword(ctx context.Context, password string) error {
	return j.accounts.keep(ctx, j.group.Key, account{User: j.group.Spec.Traits.Access.User, Password: []byte(password)})
}

// startAfresh comes before a planned start. Where members get their password from a file and none runs
// with the earlier one, they all start with that of the spec.
func (j *job) startAfresh(ctx context.Context) error {
	access := &j.group.Spec.Traits.Access
	runs := func(in *model.Instance) bool {
		off := in.Phase == model.Stopped || in.Phase.Departed() || in.Phase == model.Restarting && (in.Mode == model.Together || in.Mode == model.Start)
		return in.ID != j.Instance.ID && !off
	}
	if access.User == "" || access.OnePassword || j.Instance.Step != j.Op || slices.ContainsFunc(j.Scene.Instances, runs) {
		return nil
	}
	if given, _ := j.givenPassword(); given != "" { // or the one in force will do
		return j.keepPassword(ctx, given)
	}
	return nil
}

// observeCluster is the flavor's observation, with the spec's password. One that gets in is then in force.
func (j *job) observeCluster(ctx context.Context, flavor model.Flavor) (model.ClusterView, error) {
	c, access := j.cluster(), &j.group.Spec.Traits.Access
	if access.User == "" || c.Credentials.Rotation.What == model.Password {
		return flavor.Observe(ctx, c)
	}
	given, _ := j.givenPassword() // the flavor says why it cannot be read
	inForce := c.PasswordInForce
	c.PasswordInForce, c.PasswordChanged = given, inForce != "" && given != inForce
	view, err := flavor.Observe(ctx, c)
	refused, tried := false, view.Available
	for _, member := range view.Members {
		// A password that is the cluster's can be tried only with a quorum.
		refused, tried = refused || member.Unknown, tried || member.Up && !access.OnePassword
	}
	// A call without a number only asks what would be.
	if err == nil && tried && !refused && c.ID != "" && given != "" && given != inForce && j.Seq != 0 {
		if err := j.keepPassword(ctx, given); err != nil {
			slog.Warn("cannot keep the password that is in force", "group", j.group.Key, "error", err)
		}
	}
	return view, err
}

// PasswordChange returns From and To of a rotation of the group's password.
func (d *Driver) PasswordChange(ctx context.Context, scene *model.Scene) (model.Rotation, error) {
	j := d.job(ctx, &model.Call{Scene: scene})
	given, errGiven := j.givenPassword()
	inForce, errKept := j.passwordInForce(j.group)
	switch err := errors.Join(errGiven, errKept); {
	case err != nil:
		return model.Rotation{}, err
	case j.group.Spec.Traits.Access.GeneratesPassword():
		return model.Rotation{From: []byte(cmp.Or(inForce, given))}, nil
	case given == "":
		return model.Rotation{}, errors.New("the new password is empty")
	case inForce == "":
		return model.Rotation{}, fmt.Errorf("ebb has not logged in to it yet. Put back the password that it has, wait for `ebb status %s` to show it settled, and then put the new one in its place", j.group.Key)
	}
	return model.Rotation{From: []byte(inForce), To: []byte(given)}, nil
}
