package bench

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// BenchmarkValkeyCommands founds three shards with a replica each, gives them 300 keys, and adds and removes a shard.
func BenchmarkValkeyCommands(b *testing.B) {
	s, server, cli := measure(b), peer(b, "valkey-server"), peer(b, "valkey-cli")
	if server == "" || cli == "" {
		b.Skip("it needs Valkey")
	}
	for b.Loop() {
		u := running(b)
		u.Write("ebb.yaml", fmt.Sprintf("version: 1\nstack: b\ngroups:\n  kv:\n    size: 6\n    provider: process\n    flavor: {type: valkey, replicas: 1}\n"+
			"    removal: {settleFor: 0s}\n    units: {valkey: {command: [%q]}}\n", server))
		eachKey := func(command string) (answers []string) {
			var input strings.Builder
			for key := range 300 {
				fmt.Fprintf(&input, command+"\n", key)
			}
			cmd := exec.Command(cli, "-c", "-p", strconv.Itoa(u.Group("kv").Instances[0].Ports["client"]))
			cmd.Stdin = strings.NewReader(input.String())
			out, err := cmd.Output()
			if err != nil {
				b.Fatal(err)
			}
			return strings.Fields(string(out))
		}
		wantKeys := func() {
			if found := strings.Count(strings.Join(eachKey("GET k%d"), " "), "kept"); found != 300 {
				b.Fatalf("%d of 300 keys read back", found)
			}
		}
		s.run("found", u, "apply", "--yes")
		eachKey("SET k%d kept")
		s.run("grow", u, "scale", "kv", "8", "--yes")
		wantKeys()
		s.run("shrink", u, "scale", "kv", "6", "--yes")
		wantKeys()
		u.KillAll()
	}
}
