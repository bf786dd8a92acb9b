//go:build real && linux

package flavors_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/swarm"
	"example.com/ebb/internal/flavor/swarm/swarmtest"
	"example.com/ebb/internal/testkit/testbed"
)

// TestSwarmConformance is here, and not with its flavor, to spend its long elections beside other tests.
func TestSwarmConformance(t *testing.T) {
	isolated(t, func(t *testing.T) {
		bed := swarmtest.New(t)
		verify := func(r *flavortest.Rig) {
			want := strings.Repeat("Ready Active manager\n", len(r.Members))
			if got := bed.Docker(r.Members[0].ID, "node", "ls", "--format={{.Status}} {{.Availability}} {{if .ManagerStatus}}manager{{end}}"); got+"\n" != want {
				t.Fatalf("with %d members, the nodes are:\n%s", len(r.Members), got)
			}
			if got := bed.Docker(r.Members[0].ID, "config", "ls", "--format={{.Name}}"); got != "kept" {
				t.Fatalf("the configs are %q", got)
			}
		}
		flavortest.Run(t, flavortest.Program{
			Size: 3, Step: 1, Verify: verify,
			Write: func(r *flavortest.Rig) {
				bed.Docker(r.Members[0].ID, "config", "create", "kept", testbed.Write(t, r.Dir+"/kept", "text"))
			},
			Rig: func(t *testing.T) *flavortest.Rig {
				r := flavortest.New(t, swarm.New(), &model.GroupSpec{Dir: bed.Dir, Units: []model.UnitSpec{{Name: "dockerd", Command: bed.Command}}})
				r.Place = func(in *model.Instance) { in.Address = fmt.Sprint("127.0.0.", 1+in.Number) }
				return r
			},
		})
	})
}
