//go:build real && linux

package hosts

import (
	"crypto/tls"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// secured is a cluster that `ebb init FLAVOR --hosts` has described.
type secured struct {
	site
	group string
	open  opener
}

func newSecured(t *testing.T, group string, open opener, args ...string) secured {
	s, network := secured{site{User: ebbtest.New(t), t: t}, group, open}, newNetwork(t)
	var addresses []string
	for range 3 {
		h := network.SystemdHost(t)
		s.hosts, addresses = append(s.hosts, h), append(addresses, "admin@"+h.Address)
	}
	s.Run(slices.Concat([]string{"init", "--hosts", strings.Join(addresses, ",")}, args)...)
	return s
}

func newSecuredEtcd(t *testing.T) secured { return newSecured(t, "kv", openEtcd, "etcd") }

// The program of this machine is not on the hosts' PATH, and it finds its libraries only where it is.
func newSecuredValkey(t *testing.T) secured {
	s := newSecured(t, "cache", openValkey, "valkey")
	s.Write("ebb.yaml", s.Read("ebb.yaml")+"    units: {valkey: {command: ["+flavortest.Find(t, "valkey", "valkey-server")+"]}}\n")
	return s
}

func (s secured) login() ebbtest.Login {
	s.t.Helper()
	login, err := s.Connect(s.group)
	if err != nil {
		s.t.Fatal(err)
	}
	return login
}

// wantRefused demands that each member turns away a login that is spoiled so, and takes it otherwise.
func (s secured) wantRefused(what string, spoil func(*ebbtest.Login)) {
	s.t.Helper()
	login := s.login()
	var all sync.WaitGroup // etcd's client tries until its time is up
	for _, endpoint := range login.Endpoints {
		good := login
		good.Endpoints = []string{endpoint}
		bad := good
		bad.TLS = good.TLS.Clone()
		spoil(&bad)
		all.Go(func() {
			if _, err := s.open.write(bad, "refused"); err == nil {
				s.t.Errorf("%s takes a client with %s", endpoint, what)
			}
			if _, err := s.open.write(good, "taken"); err != nil {
				s.t.Errorf("%s refuses a proper client: %v", endpoint, err)
			}
		})
	}
	all.Wait()
}

func (s secured) wantStrangersRefused() {
	s.t.Helper()
	s.wantRefused("no password", func(l *ebbtest.Login) { l.User, l.Password = "", "" })
	s.wantRefused("no certificate", func(l *ebbtest.Login) { l.TLS.GetClientCertificate = nil })
}

// wantOldAuthorityRefused needs certificates that last, or one would be refused for its age.
func (s secured) wantOldAuthorityRefused() {
	old := s.login()
	s.Run("rotate", s.group, "ca", "--yes")
	s.wantRefused("a certificate of the old authority", func(l *ebbtest.Login) { l.TLS.GetClientCertificate = old.TLS.GetClientCertificate })
	s.wantRefused("trust in the old authority alone", func(l *ebbtest.Login) { l.TLS.RootCAs = old.TLS.RootCAs })
}

func TestThreeCommandsFromBareHostsToEtcdctl(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		s, etcdctl := newSecuredEtcd(t), flavortest.Find(t, "etcd", "etcdctl")
		s.Run("apply")
		s.Expect(0, "OK", "connect", "kv", "--", etcdctl, "put", "x", "a value")
		s.Expect(0, "a value", "connect", "kv-2", "--", etcdctl, "get", "x")
		s.wantStrangersRefused()
		s.wantOldAuthorityRefused()

		// A client's certificate does not make it a peer, whom no password is asked of.
		peer := s.Group("kv").Instances[0].Address + ":2380"
		conn, err := tls.Dial("tcp", peer, s.login().TLS)
		if err == nil {
			defer conn.Close()
			if _, err = conn.Write([]byte("GET /members HTTP/1.0\r\n\r\n")); err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
		}
		if err == nil {
			t.Fatal("the peer port answers a client")
		}
	})
}

func TestThreeCommandsFromHostsToValkeyCli(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		s, cli := newSecured(t, "cache", openValkey, "valkey", "--program", flavortest.Find(t, "redis", "redis-server")), flavortest.Find(t, "valkey", "valkey-cli")
		s.Run("apply")
		for _, key := range []string{"a", "b", "c"} { // one for each shard
			s.Expect(0, "OK", "connect", "cache", "--", cli, "set", key, "a value")
			s.Expect(0, "a value", "connect", "cache-4", "--", cli, "get", key)
		}
		s.wantStrangersRefused()
		s.wantOldAuthorityRefused()
	})
}

// rotate kills the controller once in each of the stages, and returns once the rotation has ended.
func (s secured) rotate(what string, stages ...model.Stage) {
	s.t.Helper()
	overlap := "0s"
	if slices.Contains(stages, model.HandOut) {
		overlap = "8s"
	}
	s.Run("rotate", s.group, what, "--overlap", overlap, "--yes", "--detach")
	s.KillController() // in the first stage
	killed := []model.Stage{stages[0]}
	for limit := time.Now().Add(5 * time.Minute); ; {
		var status api.Status
		if json.Unmarshal([]byte(s.Try("status", s.group, "-o", "json").Stdout), &status) != nil {
			continue
		}
		g := status.Stacks[0].Groups[0]
		if g.Rotation == nil {
			break
		}
		if g.State == model.Halted || time.Now().After(limit) {
			s.t.Fatal(s.Run("why"), s.Run("events"))
		}
		if !slices.Contains(killed, g.Rotation.Stage) && s.KillController() {
			killed = append(killed, g.Rotation.Stage)
		}
		time.Sleep(50 * time.Millisecond)
	}
	for _, stage := range stages {
		if !slices.Contains(killed, stage) {
			s.t.Fatalf("the controller was killed only in %v", killed)
		}
	}
	s.Run("wait", s.group)
}

func (s secured) pids() (pids string) {
	for _, in := range s.Group(s.group).Instances {
		pids += s.show(in, "MainPID") + " "
	}
	return pids
}

func (s secured) renewals() int { return strings.Count(s.Run("events"), "renewing its certificates") }

// liveThrough has a cluster with certificates of a minute go through all that can happen to them.
// seamless says that its program takes all of that while it runs.
func (s secured) liveThrough(seamless bool) {
	t, all := s.t, []model.Stage{model.AcceptBoth, model.HandOut, model.UseNew, model.DropOld}
	// The reload makes each stage that changes a file last long enough to be seen.
	spec := strings.Replace(s.Read("ebb.yaml"), "tls: auto", "tls: {auto: true, validFor: 1m}", 1) + "    update: {readyFor: 0s}\n"
	if strings.Contains(spec, "units:") {
		spec = strings.Replace(spec, "]}}\n", "], reload: [sleep, '2']}}\n", 1)
	} else {
		spec += "    units: {etcd: {reload: [sleep, '2']}}\n"
	}
	s.Write("ebb.yaml", spec)
	s.Run("apply")
	v, started, first := startVisitor(t, s.User, s.group, s.open), s.pids(), s.Group(s.group).Certificates.Expires
	for time.Now().Before(first.Add(time.Second)) {
		time.Sleep(time.Second)
	}
	if err := v.failed(); err != nil || s.renewals() == 0 {
		t.Fatalf("after %d renewals: %v", s.renewals(), err)
	}
	want(t, "the processes after a renewal", s.pids(), started)

	old := s.login()
	if seamless {
		s.rotate("password", all...)
		want(t, "what failed in the rotation of the password", v.failed(), nil)
	} else {
		s.rotate("password", model.AcceptBoth)
		t.Log("what failed in the rotation of the password: ", v.failed())
	}
	s.wantRefused("the old password", func(l *ebbtest.Login) { l.Password = old.Password })
	for before := s.renewals(); s.renewals() == before; {
		time.Sleep(time.Second)
	}

	s.rotate("ca", all...)
	if seamless {
		want(t, "what failed in the rotation of the authority", v.failed(), nil)
		want(t, "the processes after both rotations", s.pids(), started)
	} else {
		t.Log("what failed in the rotation of the authority: ", v.failed())
	}
	s.wantRefused("trust in the old authority alone", func(l *ebbtest.Login) { l.TLS.RootCAs = old.TLS.RootCAs })
	for s.renewals() < 3 {
		time.Sleep(time.Second)
	}
	v.stop()
	v.readBack(t)

	// No controller runs until all have expired. The hosts then lose power, so no connection is left open either.
	expires := s.login()
	s.Run("wait", s.group)
	s.Run("shutdown")
	time.Sleep(time.Minute + time.Second)
	if _, err := s.open.write(expires, "expired"); err == nil {
		t.Fatal("no certificate has expired")
	}
	s.cutPower()
	s.Await("the group to settle", func() bool { return s.Group(s.group).State == model.Settled })
	v.readBack(t)
}

func TestEtcdLivesThroughRenewalsRotationsAndExpiry(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) { newSecuredEtcd(t).liveThrough(false) })
}

func TestValkeyLivesThroughRenewalsRotationsAndExpiry(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) { newSecuredValkey(t).liveThrough(true) })
}
