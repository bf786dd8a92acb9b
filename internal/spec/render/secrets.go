package render

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Source has the secrets that a template can name.
type Source interface {
	// Secrets returns a group's generated secrets by name.
	Secrets(g *model.Group) (map[string]string, error)
	// Login returns the credentials for a linked group.
	Login(linked model.Roster) (model.Login, error)
}

// errNotAFile keeps secrets out of argument lists, and out of variables, which a renewal could not reach.
var errNotAFile = errors.New("only a unit's files can hold secrets and certificates; a variable can be {secret: NAME}")

// File expands the template of a file.
func (d *Data) File(text string, source Source) (string, error) {
	with := *d
	with.source = source
	return with.Text(text)
}

// Secrets returns the group's generated secrets, and those of the group whose cluster it joins.
func (d *Data) Secrets() (map[string]string, error) {
	if d.source == nil {
		return nil, errNotAFile
	}
	secrets, errLead := d.source.Secrets(d.scene.Lead())
	own, errOwn := d.source.Secrets(d.scene.Group)
	if err := errors.Join(errLead, errOwn); err != nil {
		return nil, err
	}
	maps.Copy(secrets, own)
	return secrets, nil
}

// Secrets returns the linked group's generated secrets.
func (l Link) Secrets() (map[string]string, error) {
	if l.source == nil {
		return nil, errNotAFile
	}
	return l.source.Secrets(l.roster.Group)
}

// Endpoints is a list that prints with commas between its items.
type Endpoints []string

func (e Endpoints) String() string { return strings.Join(e, ",") }

// Endpoints returns where clients reach the serving instances.
func (l Link) Endpoints() (endpoints Endpoints, err error) {
	access := &l.roster.Group.Spec.Traits.Access
	if access.Port == "" {
		return nil, fmt.Errorf("%s has no flavor that names its endpoints; use its .Instances", l.roster.Group.Key.Name())
	}
	for _, in := range l.Instances {
		endpoints = append(endpoints, access.Scheme+net.JoinHostPort(in.Address, strconv.Itoa(in.Ports[access.Port])))
	}
	return endpoints, nil
}

// User returns the administrator's name. It is empty without `auth`.
func (l Link) User() string { return l.roster.Group.Spec.Traits.Access.User }

func (l Link) login() (model.Login, error) {
	if l.source == nil {
		return model.Login{}, errNotAFile
	}
	return l.source.Login(l.roster)
}

// Password returns the administrator's password. It is empty without `auth`.
func (l Link) Password() (string, error) {
	login, err := l.login()
	return login.Password, err
}

// CA returns the authorities to trust, in PEM. It is empty without `tls`, as Cert and Key are.
func (l Link) CA() (string, error) {
	login, err := l.login()
	return login.CA, err
}

// Cert returns a client's certificate.
func (l Link) Cert() (string, error) {
	login, err := l.login()
	return login.Cert, err
}

// Key returns the key of Cert.
func (l Link) Key() (string, error) {
	login, err := l.login()
	return login.Key, err
}

// sampleSource stands in for the secrets when a spec is read.
type sampleSource struct{}

func (sampleSource) Secrets(g *model.Group) (map[string]string, error) {
	secrets := map[string]string{}
	for _, name := range g.Spec.Generated {
		secrets[name] = name
	}
	return secrets, nil
}

func (sampleSource) Login(linked model.Roster) (model.Login, error) {
	if linked.Group.Spec.Traits.Access.Port == "" {
		return model.Login{}, fmt.Errorf("%s has no flavor that gives credentials", linked.Group.Key.Name())
	}
	return model.Login{}, nil
}
