package access

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/generate"
	"example.com/ebb/internal/core/model"
)

// UnknownPassword is why a rotation is refused where neither the old password nor the new one gets in.
const UnknownPassword = "it accepts neither the last password that worked nor the new one, so ebb cannot log in to change it"

// Auth is the account with which ebb manages a cluster.
type Auth struct {
	// Auto has ebb generate the password.
	Auto bool `json:"auto,omitempty"`
	// User defaults to the program's own administrator.
	User     string      `json:"user,omitempty"`
	Password model.Value `json:"password,omitzero"`
}

// SetAuto takes the short form.
func (a *Auth) SetAuto() { a.Auto = true }

// Check adds the faults of the settings to d. Nil settings have none.
func (a *Auth) Check(d *adapter.Description) {
	switch {
	case a == nil:
	case a.Auto && a.Password != model.Value{}:
		d.Refuse("flavor.auth.password", "with auto, ebb makes the password", "remove password, or auto")
	case a.Auto && strings.ContainsFunc(a.User, func(r rune) bool { return r <= ' ' || r == ':' }):
		d.Refuse("flavor.auth.user", "clients cannot give a user's name that has a space or a colon", "write it like admin")
	case !a.Auto && !a.Password.IsSecret(): // the spec is stored, so a password written into it would be too
		d.Refuse("flavor.auth.password", "the password must be a reference to a secret",
			"write password: {secretFile: password.txt} or {secretEnv: NAME}, or write auth: auto")
	}
}

// Describe adds the settings to what the planner knows. administrator is the program's own.
func (a *Auth) Describe(access *model.Access, administrator string) {
	if a != nil {
		access.User, access.Password = cmp.Or(a.User, administrator), a.Password
	}
}

// Secret returns the password that ebb and other clients log in with.
func (a *Auth) Secret(c *model.Cluster) (string, error) {
	held, err := a.Passwords(c)
	return held.Clients, err
}

// Passwords returns those that are in use. A rotation has its own copies, so that it ends well whatever
// happens to the user's file.
func (a *Auth) Passwords(c *model.Cluster) (held model.Held[string], err error) {
	r, stage := &c.Credentials.Rotation, c.Credentials.StageOf(model.Password)
	var password string
	switch {
	case stage != "" && r.To != nil:
		password = string(r.To)
	case stage == "" && c.PasswordInForce != "":
		password = c.PasswordInForce
	case a.Auto:
		password, err = generate.Password(c.Credentials.Password)
	default:
		password, err = c.Resolve(a.Password)
	}
	switch {
	case err != nil:
		return held, fmt.Errorf("cannot read the password: %w", err)
	case password == "":
		return held, errors.New("the password is empty")
	}
	return model.HeldIn(stage, string(r.From), password), nil
}

// Remedies returns what to do when a member refuses the password. byHand says how to set it in the cluster.
func (a *Auth) Remedies(c *model.Cluster, byHand string) model.Remedies {
	rotate := model.Ebb("To give the cluster the new password", "rotate", string(c.Group), "password")
	var restore string
	switch {
	case a.Password.SecretEnv != "":
		restore = "Set " + a.Password.SecretEnv + " to the password that the cluster has, and run `ebb shutdown`"
	case a.Password.SecretFile != "":
		restore = "Put the password that the cluster has in " + a.Password.SecretFile
	case c.PasswordChanged:
		return model.Remedies{rotate}
	default:
		restore = "Give the cluster the password that `ebb connect " + string(c.Group) + "` prints, with " + byHand
	}
	if c.PasswordChanged {
		return model.Remedies{rotate, model.Advice(restore + ", to keep the old one.")}
	}
	return model.Remedies{model.Advice(restore + ".")}
}
