package access

import (
	"errors"
	"fmt"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// Auth is the account with which ebb manages a cluster.
type Auth struct {
	// User defaults to the program's own administrator.
	User     string      `json:"user,omitempty"`
	Password model.Value `json:"password"`
}

// Check adds the faults of the settings to d. Nil settings have none.
func (a *Auth) Check(d *adapter.Description) {
	// The spec is stored, so a password written into it would be too.
	if a != nil && !a.Password.IsSecret() {
		d.Refuse("flavor.auth.password", "the password must be a reference to a secret",
			"write password: {secretFile: password.txt} or {secretEnv: NAME}")
	}
}

// Secret reads the password.
func (a *Auth) Secret(c *model.Cluster) (string, error) {
	password, err := c.Resolve(a.Password)
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read the password: %w", err)
	case password == "":
		return "", errors.New("the password is empty")
	}
	return password, nil
}

// Advice says how to give ebb the right password, as a sentence without its full stop.
func (a *Auth) Advice() string {
	if a.Password.SecretEnv != "" {
		return "Set " + a.Password.SecretEnv + " to the password that the cluster has, and run `ebb shutdown`"
	}
	return "Put the password that the cluster has in " + a.Password.SecretFile
}
