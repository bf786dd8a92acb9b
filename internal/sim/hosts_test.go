package sim

import (
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// equipHosts draws what the providers' supervisors and the machines of a stack are like.
func (a *author) equipHosts() {
	a.dice = a.diceFor("machines")
	a.world.Supervisors, a.world.ShardSize = a.chance(0.5), pick(a.dice, 0, 2)
	if vms := a.stack.Groups["vms"]; vms != nil && vms.Traits.Borrowed && a.chance(0.5) {
		same := *vms
		a.stack.Groups["same"] = &same
		a.stack.Groups["app"] = a.newGroup("process", pick(a.dice, "probed", "raft"), func(g *model.GroupSpec) {
			g.Hosts, g.Size, g.Names = "same", min(g.Size, 3), nil
		})
	}
}

// tendHosts may make one random request about a host, and reports whether it has.
func (a *author) tendHosts() bool {
	a.dice = a.diceFor("host request")
	if a.stack.Groups["vms"] == nil || !a.chance(0.35) {
		return false
	}
	name := pick(a.dice, "vms", "vms", "vms", "same", "boxes")
	if a.stack.Groups[name] == nil {
		name = "vms"
	}
	hosts, guests := a.store.Of(model.KeyOf(a.stack.Name, name)), a.store.Of(model.KeyOf(a.stack.Name, "db"))
	if len(hosts) == 0 || len(guests) == 0 {
		return false
	}
	host, guest := pick(a.dice, hosts...), pick(a.dice, guests...)
	command := []string{pick(a.dice, "reboot", "reboot", "patch")}
	_ = a.order(pick(a.dice, // a refusal is an answer too
		engine.Request{Kind: engine.Maintain, Target: host.Path()},
		engine.Request{Kind: engine.Maintain, Target: host.Path()},
		engine.Request{Kind: engine.Maintain, Target: host.Path(), Command: command},
		engine.Request{Kind: engine.Maintain, Target: string(host.Group), Command: command},
		engine.Request{Kind: engine.Maintain, Target: string(host.Group), Command: command},
		engine.Request{Kind: engine.Maintain, Target: pick(a.dice, host.Path(), string(host.Group)), Done: true},
		engine.Request{Kind: pick(a.dice, engine.Cordon, engine.Cordon, engine.Uncordon), Target: host.Path()},
		engine.Request{Kind: engine.Replace, Target: guest.Path(), To: host.Name},
		engine.Request{Kind: engine.Replace, Target: string(pick(a.dice, host, guest).Group), Force: true},
	))
	return true
}
