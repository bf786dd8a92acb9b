package tofu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// The variables that change how a module is run.
const (
	varInit       = "ebb_init"
	varRunning    = "ebb_running"
	varRecovering = "ebb_recovering"
)

func isOwnVariable(name string) bool { return strings.HasPrefix(name, "ebb_") }

// values are variables or outputs by name.
type values map[string]json.RawMessage

func variablesOf(properties json.RawMessage) (values, error) {
	var v values
	if len(properties) > 0 && json.Unmarshal(properties, &v) != nil {
		return nil, errors.New("the properties must map the module's variables to values")
	}
	return v, nil
}

// text returns an output that is a string. One that is absent or null is empty.
func (v values) text(name string) (text string, err error) {
	if raw, ok := v[name]; ok && json.Unmarshal(raw, &text) != nil {
		return "", fmt.Errorf("the module's output %s must be a string", name)
	}
	return text, nil
}

// input is all that a run depends on. It is stored, so that what it made can be destroyed with it.
type input struct {
	Module    module          `json:"module"`
	Variables values          `json:"variables"`
	Backend   json.RawMessage `json:"backend,omitempty"`
}

// inputFor offers a module the subject's properties and ebb's own variables.
func (p *provider) inputFor(m module, s *model.Subject, own map[string]any) (input, error) {
	all, err := variablesOf(s.Properties)
	if err != nil {
		return input{}, err
	}
	in := input{Module: m, Variables: values{}, Backend: p.Backend}
	own["ebb_stack"], own["ebb_group"] = s.Group.Stack(), s.Group.Name()
	declared, _ := m.variables() // tofu reports a syntax error
	for _, name := range declared {
		if value, ok := own[name]; ok {
			if in.Variables[name], err = json.Marshal(value); err != nil {
				return input{}, err
			}
		} else if value, ok := all[name]; ok {
			in.Variables[name] = value
		}
	}
	return in, nil
}

// firstBoot returns a script that notes who the machine is, lets in the group's SSH key, and then
// runs the user's own.
func firstBoot(s *model.Subject, own string) string {
	var script strings.Builder
	script.WriteString("#!/bin/sh\nset -e\n")
	identity := fmt.Sprintf("EBB_STACK=%s\nEBB_GROUP=%s\nEBB_INSTANCE=%s\nEBB_ID=%s\nEBB_REVISION=%s",
		s.Group.Stack(), s.Group.Name(), s.Name, s.ID, s.Revision)
	fmt.Fprintf(&script, "mkdir -p /etc/ebb\necho %s > /etc/ebb/instance.env\nset -a\n. /etc/ebb/instance.env\nset +a\n", shell.Quote(identity))
	if key := publicKey(s); key != "" {
		fmt.Fprintf(&script, `user=%s
home=$(getent passwd "$user" | cut -d: -f6)
if [ -n "$home" ]; then
  mkdir -p -m 700 "$home/.ssh"
  echo %s >> "$home/.ssh/authorized_keys"
  chown -R "$user" "$home/.ssh"
fi
`, shell.Quote(cmp.Or(s.Spec.SSH.User, "root")), shell.Quote(key))
	}
	if own != "" {
		fmt.Fprintf(&script, "printf %%s %s > /etc/ebb/init\nchmod 700 /etc/ebb/init\n/etc/ebb/init\n", shell.Quote(strings.ReplaceAll(own, "\r\n", "\n")))
	}
	return script.String()
}

// publicKey returns the public half of the group's SSH key, or "" where it cannot be had. SSH itself
// reports a key that cannot be read.
func publicKey(s *model.Subject) string {
	if s.Spec.SSH == nil || s.Spec.SSH.Key == "" {
		return ""
	}
	path := within(s.Dir, s.Spec.SSH.Key)
	if rest, ok := strings.CutPrefix(s.Spec.SSH.Key, "~/"); ok {
		home, _ := os.UserHomeDir()
		path = within(home, rest)
	}
	private, _ := os.ReadFile(path)
	var key ssh.PublicKey
	if signer, err := ssh.ParsePrivateKey(private); err == nil {
		key = signer.PublicKey()
	} else {
		public, _ := os.ReadFile(path + ".pub")
		if key, _, _, _, err = ssh.ParseAuthorizedKey(public); err != nil {
			return ""
		}
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}
