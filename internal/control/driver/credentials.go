package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/generate"
	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

// reload has a running member take the certificates that a sync has written.
func (j *job) reload(ctx context.Context) error {
	what := j.group.Credentials.Rotation.What
	if !j.group.Spec.Traits.Access.Issues() && what != model.Certificates && what != model.Authority {
		return nil
	}
	return withFlavor(j, func(f model.Reloader) error { return f.Reload(ctx, j.cluster(), j.Instance.Info()) })
}

func (j *job) checkRotation(ctx context.Context) error {
	return withFlavor(j, func(f model.Secured) error {
		s, err := j.equipped(j.Instance)
		if err != nil {
			return model.Refusef("%v", err)
		}
		return f.CheckRotation(ctx, j.cluster(), launch(s))
	})
}

func (j *job) rotate(ctx context.Context) error {
	if !j.group.Spec.Flavored() {
		return nil
	}
	err := withFlavor(j, func(f model.Secured) error { return f.Rotate(ctx, j.cluster()) })
	r := &j.group.Credentials.Rotation
	if err != nil || r.What != model.Password {
		return err
	}
	password := string(r.To)
	if r.To == nil {
		password, err = generate.Password(j.group.Credentials.Password)
	}
	return cmp.Or(err, j.keepPassword(ctx, password))
}

// CanStart returns why an instance could not be given its units now, or nil.
func (d *Driver) CanStart(ctx context.Context, scene *model.Scene, in *model.Instance) error {
	return d.secrets.maskError(panics.Catch(func() error {
		_, err := d.job(ctx, &model.Call{Scene: scene}).equipped(in)
		return err
	}))
}

// Secrets returns the group's generated secrets by name.
func (j *job) Secrets(g *model.Group) (map[string]string, error) {
	secrets := map[string]string{}
	for _, spec := range append(olderSpecs(g), g.Spec) {
		for _, name := range spec.Generated {
			value, err := generate.Secret(g.Credentials.Secrets, name)
			if err != nil {
				return nil, err
			}
			j.secrets.remember(value)
			secrets[name] = value
		}
	}
	return secrets, nil
}

// Login returns what the group's instances need to get in to a group that they are linked to.
func (j *job) Login(linked model.Roster) (login model.Login, err error) {
	if linked.Group.Spec.Traits.Access.Port == "" {
		return login, fmt.Errorf("%s has no flavor that gives credentials", linked.Group.Key.Name())
	}
	other := j.job(j.ctx, &model.Call{Scene: &model.Scene{Roster: linked}})
	err = withFlavor(other, func(f model.Secured) error {
		login, err = f.Login(other.cluster(), j.group.Key.Name(), linked.Group.Credentials.Issued)
		return err
	})
	return login, err
}

// Connect returns how a person's client reaches some members of a group, with files in dir. Its
// variables hold the group's generated secrets too.
func (d *Driver) Connect(ctx context.Context, scene *model.Scene, members []*model.Instance, dir, by string) (conn model.Connection, err error) {
	j := d.job(ctx, &model.Call{Scene: scene})
	conn.Env = map[string]string{}
	if j.group.Spec.Traits.Access.Port != "" {
		err = panics.Catch(func() error {
			return withFlavor(j, func(f model.Secured) error {
				c := j.cluster()
				c.Members = model.Infos(members)
				login, err := f.Login(c, "person "+by, time.Now())
				conn = f.Connect(c, login, dir)
				return err
			})
		})
	}
	secrets, errSecrets := j.Secrets(j.group)
	for name, value := range secrets {
		conn.Env["EBB_SECRET_"+model.VariableName(name)] = value
	}
	return conn, d.secrets.maskError(errors.Join(err, errSecrets))
}

// learn is Learn, with all that ebb has generated for the instances of the job's group.
func (j *job) learn() {
	learn := func(g *model.Group) {
		j.Learn(g)
		_, _ = j.passwordInForce(g) // it is masked from then on
	}
	if learn(j.group); j.Scene.Lead() != j.group {
		learn(j.Scene.Lead())
	}
	remember := func(key generate.Key, err error) {
		if err == nil {
			j.secrets.remember(key.PEM)
		}
	}
	if c := &j.group.Credentials; j.group.Spec.Traits.Access.Issues() {
		remember(generate.ClientKey(c, model.MembersClient))
		for _, in := range j.Scene.Instances {
			remember(generate.MemberKey(c, in.ID))
		}
	}
	for _, r := range j.Scene.Related {
		if slices.Contains(j.group.Spec.Needs, r.Group.Key.Name()) {
			learn(r.Group)
			remember(generate.ClientKey(&r.Group.Credentials, j.group.Key.Name()))
		}
	}
}

// learnGenerated remembers a group's generated secrets and passwords, in order to mask them.
func (s *secrets) learnGenerated(g *model.Group) {
	c := &g.Credentials
	s.remember(string(c.Rotation.From))
	s.remember(string(c.Rotation.To))
	if password, err := generate.Password(c.Password); err == nil {
		s.remember(password)
	}
	for _, name := range g.Spec.Generated {
		if secret, err := generate.Secret(c.Secrets, name); err == nil {
			s.remember(secret)
		}
	}
}
