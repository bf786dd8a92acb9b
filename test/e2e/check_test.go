package e2e

import (
	"fmt"
	"net"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

func TestCheckTriesTheControllersMachineAndSaysWhatItCannot(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Run("init")
	u.Expect(0, "Checked 1 machine: 0 problems", "check")

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	port := taken.Addr().(*net.TCPAddr).Port
	u.Write("ebb.yaml", fmt.Sprintf(`version: 1
stack: site
groups:
  web: {size: 1, provider: process, ports: {http: %d}, units: {web: {command: ["./it's $(touch made) absent"]}}}
  vms: {size: 2, provider: {type: exec, create: ["false"], destroy: ["false"], list: ["false"]}, ssh: {user: admin}}
  app: {size: 1, provider: process, hosts: vms, units: {app: {command: [sleep, "600"]}}}
`, port))
	for _, text := range []string{
		"./it's $(touch made) absent does not exist", fmt.Sprintf("something listens on %d", port), "vms lacks 2 hosts in service", "2 problems",
	} {
		u.Expect(1, text, "check")
	}
}
