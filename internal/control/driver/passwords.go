package driver

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"example.com/ebb/internal/adapter/generate"
	"example.com/ebb/internal/core/model"
)

// passwords keeps the user's own password that each cluster last accepted. Once the user has overwritten
// its file, only this copy can log in to set the new one. It is not encrypted: whoever can read the store
// can read it.
type passwords struct {
	blobs model.Blobs
	mu    sync.Mutex
	known map[model.GroupKey]string
}

// PasswordPrefix begins the keys of the blobs that hold the copies.
const PasswordPrefix = "password/"

func passwordKey(group model.GroupKey) string { return PasswordPrefix + string(group) }

// inForce returns the copy, or nothing.
func (p *passwords) inForce(ctx context.Context, group model.GroupKey) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load(ctx, group)
}

func (p *passwords) load(ctx context.Context, group model.GroupKey) (string, error) {
	if password, known := p.known[group]; known || p.blobs == nil {
		return password, nil
	}
	data, _, err := p.blobs.Get(ctx, passwordKey(group))
	if err == nil {
		data, err = base64.StdEncoding.AppendDecode(nil, data)
	}
	if err == nil {
		p.known[group] = string(data)
	}
	return string(data), err
}

// keep stores the copy, or drops it for an empty password.
func (p *passwords) keep(ctx context.Context, group model.GroupKey, password string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept, err := p.load(ctx, group)
	if err != nil || kept == password {
		return err
	}
	delete(p.known, group)
	if password == "" {
		return p.blobs.Delete(ctx, passwordKey(group))
	}
	return p.blobs.Put(ctx, passwordKey(group), base64.StdEncoding.AppendEncode(nil, []byte(password)))
}

// ForgetPassword drops the copy of a group's password.
func (d *Driver) ForgetPassword(ctx context.Context, group model.GroupKey) error {
	return d.passwords.keep(ctx, group, "")
}

// ownPassword returns the password that the group's spec names, and the last that its cluster accepted.
func (j *job) ownPassword(ctx context.Context) (given, inForce string, err error) {
	access := &j.group.Spec.Traits.Access
	if access.Password.IsSecret() {
		given, err = j.resolve(j.dir, access.Password)
	} else {
		given, err = generate.Password(j.group.Credentials.Password)
	}
	inForce, errKept := j.passwords.inForce(ctx, j.group.Key)
	if inForce == "" {
		inForce, _ = generate.Password(j.group.Credentials.Password) // it stays empty where none was generated
	}
	j.secrets.remember(inForce)
	return given, inForce, errors.Join(err, errKept)
}

// observeCluster is the flavor's observation. It keeps a copy of a password that has let ebb in to all members.
func (j *job) observeCluster(ctx context.Context, flavor model.Flavor) (model.ClusterView, error) {
	c, access := j.cluster(), &j.group.Spec.Traits.Access
	if access.User == "" || c.Credentials.Rotation.What == model.Password {
		return flavor.Observe(ctx, c)
	}
	given, inForce, unread := j.ownPassword(ctx)
	if c.PasswordChanged = unread == nil && inForce != "" && given != inForce; unread == nil && access.Password.IsSecret() {
		resolve := c.Resolve
		c.Resolve = func(v model.Value) (string, error) { // so that the password that is kept is the one that was tried
			if v == access.Password {
				return given, nil
			}
			return resolve(v)
		}
	}
	view, err := flavor.Observe(ctx, c)
	accepted := err == nil && unread == nil && view.Available && c.ID != "" && given != inForce
	for _, member := range view.Members {
		accepted = accepted && !member.Unknown
	}
	if accepted {
		if err := j.passwords.keep(ctx, j.group.Key, given); err != nil {
			slog.Warn("cannot keep the password that is in force", "group", j.group.Key, "error", err)
		}
	}
	return view, err
}

// PasswordChange returns From and To of a rotation of the group's password.
func (d *Driver) PasswordChange(ctx context.Context, scene *model.Scene) (model.Rotation, error) {
	j := d.job(ctx, &model.Call{Scene: scene})
	given, inForce, err := j.ownPassword(ctx)
	switch {
	case err != nil:
		return model.Rotation{}, err
	case given == "":
		return model.Rotation{}, errors.New("the new password is empty")
	case inForce == "":
		return model.Rotation{}, fmt.Errorf("ebb has not logged in to it yet. Put back the password that it has, wait for `ebb status %s` to show it settled, and then put the new one in its place", j.group.Key)
	case j.group.Spec.Traits.Access.GeneratesPassword():
		return model.Rotation{From: []byte(inForce)}, nil
	}
	return model.Rotation{From: []byte(inForce), To: []byte(given)}, nil
}
