package e2e

import (
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestAGroupOfControllersKeepsItsStoreAndNamesAMemberAddedByHand(t *testing.T) {
	u := ebbtest.New(t)
	describe := func(more string) {
		u.Write("ebb.yaml", "version: 1\nstack: demo\ngroups:\n  ctl: {size: 3, provider: process, flavor: ebb, poll: 500ms"+more+"}\n")
	}
	describe("")
	u.Run("apply")
	u.Await("the first controller to retire", func() bool { return u.ControllerPID() == 0 })
	for more, refusal := range map[string]string{
		", units: {controller: {command: [env, EBB_HOME=elsewhere, " + ebbtest.Binary() + ", serve]}}": "its home is in the volume state",
		", units: {controller: {command: [" + ebbtest.Binary() + ", serve, --etcd, '127.0.0.1:7']}}":   "none of the state",
	} {
		describe(more)
		u.Expect(3, refusal, "plan")
	}

	controllers := func() []api.Controller { return ebbtest.JSON[api.Controllers](u, "controllers").Controllers }
	joiner := u.WithHome("joiner")
	joiner.Env = append(joiner.Env, "EBB_TOKEN="+strings.TrimSpace(u.Run("token", "create", "grow", "--join")))
	peer := ebbtest.FreeAddress()
	joiner.Serve("stray", "--peer", peer, "--join", controllers()[0].Address)
	var g api.Group
	u.Await("status to name the stray", func() bool {
		g = u.Group("ctl")
		return g.State == "degraded" && strings.Contains(g.Reason, peer) && len(controllers()) == 4
	})
	u.Run(append(g.Remedies[0].Command[1:], "--yes")...)
	u.Await("the store to have its three members", func() bool { return len(controllers()) == 3 && u.Group("ctl").State == "settled" })
}
