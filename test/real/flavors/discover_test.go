//go:build real && linux

package flavors_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"
	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

const etcdUnit = `[Install]
WantedBy=multi-user.target
[Service]
User=guest
LimitNOFILE=4096
Restart=always
Environment=ETCD_DATA_DIR=/var/lib/etcd/data ETCD_QUOTA_BACKEND_BYTES=123456789
ExecStart=/var/lib/etcd/etcd --name infra-%[1]s --wal-dir=/var/lib/etcd/wal --initial-cluster %[2]s \
  --listen-peer-urls http://%[1]s:2380 --initial-advertise-peer-urls http://%[1]s:2380 \
  --listen-client-urls http://%[1]s:2379,http://127.0.0.1:2379 --advertise-client-urls http://%[1]s:2379
`

func TestAnEtcdClusterStartedByHandIsDiscoveredAdoptedAndRolled(t *testing.T) {
	isolated(t, func(t *testing.T) {
		program, network := flavortest.Find(t, "etcd", "etcd"), testbed.NewSSHNetwork(t)
		var hosts []*testbed.SSHHost
		var peers, endpoints []string
		for range 3 {
			h := network.SystemdHost(t)
			hosts, peers, endpoints = append(hosts, h), append(peers, fmt.Sprintf("infra-%s=http://%[1]s:2380", h.Address)), append(endpoints, h.Address+":2379")
		}
		for _, h := range hosts {
			h.Run(t, "install", "-d", "-o", testbed.Guest, "/var/lib/etcd")
			h.Run(t, "install", program, "/var/lib/etcd/etcd")
			testbed.Write(t, h.Path("/run/systemd/system/etcd.service"), fmt.Sprintf(etcdUnit, h.Address, strings.Join(peers, ",")))
			h.Run(t, "systemctl", "enable", "--runtime", "--now", "etcd.service")
		}
		services := func(property string) (values string) {
			for _, h := range hosts {
				values += h.Run(t, "systemctl", "show", "--value", "-p", property, "etcd.service") + " "
			}
			return values
		}
		client := connectEtcd(t, clientv3.Config{Endpoints: endpoints})
		client.fill()
		before := services("MainPID")

		u := ebbtest.New(t)
		discover := []string{"discover", "http://" + endpoints[1], "--unit", "etcd.service", "--ssh-user", testbed.Admin, "--ssh-key", network.Key}
		u.Expect(1, "the member at "+endpoints[1], discover...)
		u.Expect(0, "LimitNOFILE", append(discover, "--sudo")...)
		u.Expect(3, "exists", append(discover, "--sudo")...)
		t.Log(u.Read("ebb.yaml"))
		u.Expect(3, "ebb adopt", "apply", "--yes")
		u.Expect(0, "etcd.service at "+hosts[2].Address, "adopt", "--dry-run")
		if services("Restart") != "always always always " || strings.Contains(services("UnitFileState"), "disabled") {
			t.Fatal("a service was changed before the adoption")
		}
		u.Run("adopt")
		u.Run("plan", "--check")
		if got := services("UnitFileState"); got != "enabled enabled enabled " {
			t.Fatalf("the services would not come back from a reboot: %s", got)
		}
		// Their own Restart= no longer counts once ebb switches its supervision off.
		u.Run("pause", "etcd/etcd")
		if services("MainPID") != before || services("Restart") != "no no no " {
			t.Fatalf("the processes were %s, and are %s with Restart=%s", before, services("MainPID"), services("Restart"))
		}

		if got := services("UnitFileState"); strings.Contains(got, "enabled") {
			t.Fatalf("systemd would still start the old services: %s", got)
		}

		u.Run("resume", "etcd/etcd")
		u.Run("restart", "etcd/etcd", "--yes")
		client.verify(3)
		if got := services("ActiveState") + services("UnitFileState"); strings.Contains(" "+got, " active") || strings.Contains(got, "enabled") {
			t.Errorf("the old services are %s", got)
		}
		for _, in := range u.Group("etcd/etcd").Instances {
			for _, h := range hosts {
				if h.Address != in.Address {
					continue
				}
				process := fmt.Sprint("/proc/", in.Units[0].PID)
				if env := h.Run(t, "cat", process+"/environ"); !strings.Contains(env, "=123456789") || h.Run(t, "stat", "-c%U", process) != testbed.Guest {
					t.Errorf("%s has lost its user or its settings: %q", in.Name, env)
				}
			}
		}

		t.Log("the state is lost as well")
		readopt(u, "etcd/etcd", loseState)
		u.Run("destroy", "etcd", "--yes", "--destroy-data")
		hosts[0].Run(t, "test", "-s", "/var/lib/etcd/data/member/snap/db", "-a", "-s", "/run/systemd/system/etcd.service")
	})
}

const etcdConfig = `name: m%[1]d
data-dir: m%[1]d
initial-cluster: m1=https://127.0.0.1:2401,m2=https://127.0.0.1:2402,m3=https://127.0.0.1:2403
listen-peer-urls: https://127.0.0.1:240%[1]d
initial-advertise-peer-urls: https://127.0.0.1:240%[1]d
listen-client-urls: https://127.0.0.1:230%[1]d
advertise-client-urls: https://127.0.0.1:230%[1]d
client-transport-security: {cert-file: node.pem, key-file: node-key.pem}
peer-transport-security: {cert-file: node.pem, key-file: node-key.pem, trusted-ca-file: ca.pem, client-cert-auth: true}
`

func TestAnEtcdClusterWithTLSAndConfigurationFilesIsAdoptedAndGrown(t *testing.T) {
	isolated(t, func(t *testing.T) {
		program := flavortest.Find(t, "etcd", "etcd")
		testbed.UserManager(t)
		u := ebbtest.New(t)
		flavortest.Secure(t, u.Dir)
		testbed.Write(t, os.Getenv("XDG_RUNTIME_DIR")+"/units/etcd@.service",
			"[Unit]\nDefaultDependencies=no\n[Service]\nWorkingDirectory="+u.Dir+"\nExecStart="+program+" --config-file %i.yaml\n")
		for i := 1; i <= 3; i++ {
			u.Write(fmt.Sprint(i, ".yaml"), fmt.Sprintf(etcdConfig, i))
			testbed.Run(t, "systemctl", "--user", "start", fmt.Sprint("etcd@", i))
		}
		// Its clients have no certificates, and must not come to need one.
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(u.Read("ca.pem")))
		client := connectEtcd(t, clientv3.Config{Endpoints: []string{"https://127.0.0.1:2301"}, TLS: &tls.Config{RootCAs: roots}})
		client.fill()

		discover := []string{"discover", "https://127.0.0.1:2301", "--unit", "etcd@*.service", "--manager", "user", "--group", "kv"}
		u.Expect(2, "--ca", discover...)
		u.Await("every member to have started", func() bool {
			return u.Try(append(discover, "--ca", "ca.pem", "--cert", "root.pem", "--key", "root-key.pem")...).Code == 0
		})
		u.Run("adopt")
		u.Run("plan", "--check")
		rolled(u, "kv")
		u.Run("scale", "kv", "4")
		client.verify(4)
	})
}

func TestARedisClusterStartedByHandIsDiscoveredAdoptedAndRolled(t *testing.T) {
	isolated(t, func(t *testing.T) {
		server, cli := flavortest.Find(t, "redis", "redis-server"), flavortest.Find(t, "redis", "redis-cli")
		testbed.UserManager(t)
		u := ebbtest.New(t)
		u.Write("password.txt", "sesame\n")
		u.Write("common.conf", "cluster-enabled yes\nbind 127.0.0.1\nrequirepass sesame\nmasterauth sesame\nsave 3600 1\nrename-command FLUSHALL \"\"\n")
		testbed.Write(t, os.Getenv("XDG_RUNTIME_DIR")+"/units/cache@.service", "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart="+server+" "+u.Dir+"/%i/redis.conf --hz 20\n")
		var nodes []string
		for _, port := range []string{"7001", "7002", "7003"} {
			u.Write(port+"/redis.conf", fmt.Sprintf("include %s/common.conf\nport %s\ndir %[1]s/%[2]s\ncluster-config-file nodes-%[2]s.conf\n", u.Dir, port))
			testbed.Run(t, "systemctl", "--user", "start", "cache@"+port)
			nodes = append(nodes, "127.0.0.1:"+port)
			testbed.Until(t, func() error { return exec.Command(cli, "-p", port, "PING").Run() })
		}
		t.Setenv("REDISCLI_AUTH", "sesame")
		testbed.Run(t, append(append([]string{cli, "--cluster", "create"}, nodes...), "--cluster-yes")...)
		ask := func(port string, words ...string) string {
			return testbed.Run(t, append([]string{cli, "-p", port}, words...)...)
		}
		u.Await("the cluster", func() bool {
			return strings.Count(ask("7001", "CLUSTER", "INFO")+ask("7002", "CLUSTER", "INFO")+ask("7003", "CLUSTER", "INFO"), "cluster_state:ok") == 3
		})
		connect := func() valkey.Client {
			return valkeytest.Connect(t, valkey.ClientOption{InitAddress: nodes, Password: "sesame"})
		}
		valkeytest.Fill(t, connect(), "key", keys)

		discover := []string{"discover", nodes[0], "--unit", "cache@", "--manager", "user", "--password-file", "password.txt", "--group", "cache"}
		u.Expect(1, "cannot log in", discover[:6]...)
		ask("7002", "CONFIG", "SET", "maxmemory", "1gb")
		u.Expect(1, "--skip maxmemory", discover...)
		u.Run(append(discover, "--skip", "maxmemory")...)
		if t.Log(u.Read("ebb.yaml")); strings.Contains(u.Read("ebb.yaml"), "sesame") {
			t.Fatal("the password is in the spec")
		}
		before := testbed.Run(t, "systemctl", "--user", "show", "--value", "-p", "MainPID", "cache@7001")
		u.Run("adopt")
		u.Run("plan", "--check")
		if now := fmt.Sprint(pids(u, "cache")["cache-1"]); now != before {
			t.Fatalf("the process was %s, and is %s", before, now)
		}

		t.Log("the records of the claimed services are lost")
		readopt(u, "cache", loseState)

		// Its keys are in a snapshot alone, which a server that turned appendonly on would ignore.
		rolled(u, "cache")
		valkeytest.ReadBack(t, connect(), "key", keys)
		if got := ask("7003", "CONFIG", "GET", "hz") + ask("7003", "FLUSHALL"); !strings.Contains(got, "20") || !strings.Contains(got, "unknown command") {
			t.Errorf("settings were lost: %s", got)
		}
		u.Run("scale", "cache", "4")
		valkeytest.ReadBack(t, connect(), "key", keys)
	})
}
