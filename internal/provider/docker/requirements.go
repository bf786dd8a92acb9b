package docker

import (
	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// Requirements has nothing for the controller's own daemon, which ebb reaches without the docker command.
func (c *settings) Requirements(_ *model.GroupSpec, on *model.Host, _ string) []adapter.Requirement {
	if on == nil {
		return nil
	}
	return []adapter.Requirement{{
		Check:  "docker",
		Script: `said=$(` + shell.Quote(c.cli("version", "--format", "{{.Server.Version}}")...) + ` 2>&1) || { echo Docker does not answer: $said; exit 1; }`,
		Fix:    model.Advice("Install and start Docker there, and set ssh.sudo or put the login in the group docker."),
	}}
}

func (c *settings) SharesAddress() bool { return c.Network == hostNetwork || c.Bind != "" }

// cli returns a docker command for a host's daemon.
func (c *settings) cli(args ...string) []string {
	if c.Host == "" {
		return append([]string{"docker"}, args...)
	}
	return append([]string{"docker", "--host", c.Host}, args...)
}
