package cockroach

import (
	"regexp"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

const (
	sqlPort  = "sql"
	httpPort = "http"
	// rpcPort carries the traffic between nodes with splitPorts. Without it sqlPort does.
	rpcPort = "rpc"
)

// rpcPortOf names the port at which the instance takes RPC. While splitPorts is being changed, that
// differs between instances. A port named rpc in a spec without the setting is the user's own.
func (f *flavor) rpcPortOf(c *model.Cluster, in *model.InstanceInfo) string {
	if _, declared := c.Spec.Ports[rpcPort]; in.Ports[rpcPort] == 0 || declared && !f.SplitPorts {
		return sqlPort
	}
	return rpcPort
}

func (f *flavor) rpcEndpoint(c *model.Cluster, in *model.InstanceInfo) string {
	return layout.Endpoint(in, f.rpcPortOf(c, in))
}

// portFor names the port that a subcommand of the CLI connects to.
func (k cli) portFor(what string) string {
	if what == "sql" || what == "node status" {
		return sqlPort
	}
	return k.rpcPortOf(k.c, k.in)
}

// flagPort matches the end of an address: a number, or the template of a named port.
var flagPort = regexp.MustCompile(`:(?:(\d+)|\{\{\s*\.Ports\.(\w+)\s*\}\})$`)

// checkPorts refuses a command that splits SQL from RPC in a way that ebb could not follow.
func (s *Settings) checkPorts(g *model.GroupSpec, d *adapter.Description) {
	u := &model.Unit{Command: g.Units[0].Command}
	if !s.SplitPorts && !layout.HasFlag(u, "sql-addr") {
		return
	}
	listen, remedy := sqlPort, "remove --sql-addr and --listen-addr, and set flavor.splitPorts: true"
	if s.SplitPorts {
		listen, remedy = rpcPort, "remove the flag, and give the number under ports"
	}
	for _, want := range []struct{ flag, port string }{{"sql-addr", sqlPort}, {"listen-addr", listen}} {
		for _, value := range layout.FlagValues(u, want.flag) {
			if m := flagPort.FindStringSubmatch(strings.TrimSpace(value)); m != nil && m[2] != want.port && m[1] != strconv.Itoa(g.Ports[want.port]) {
				d.Refuse("flavor", "--"+want.flag+"="+value+" is not the port "+want.port+", where ebb would connect", remedy)
				return
			}
		}
	}
}
