package process

import (
	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/scripted"
)

func (*settings) Requirements(g *model.GroupSpec, on *model.Host, home string) []adapter.Requirement {
	var tools []string
	if on != nil {
		tools = []string{"setsid"}
	}
	return append(scripted.Requirements(g, on, home, tools...),
		scripted.OpenFiles("ulimit -Hn", "Raise the hard nofile limit of that login, as in /etc/security/limits.conf."))
}

func (*settings) SharesAddress() bool { return true }
