//go:build real && linux

package stores

import (
	"encoding/json"
	"errors"
	"net"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/folder"
	"example.com/ebb/internal/flavor/opensearch"
	"example.com/ebb/internal/flavor/postgres"
	"example.com/ebb/internal/flavor/postgres/runner"
	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/spec"
	"example.com/ebb/internal/testkit/clients"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// becomeNobody makes the isolated test an ordinary user's, and returns a copy of ebb that it can run.
func becomeNobody(t *testing.T) string {
	testbed.Run(t, "install", ebbtest.Binary(), "/run/ebb")
	if err := errors.Join(syscall.Setgid(testbed.Nobody), syscall.Setuid(testbed.Nobody)); err != nil {
		t.Fatal(err)
	}
	return "/run/ebb"
}

// conform runs the suite under a writing client.
func conform(t *testing.T, r *flavortest.Rig, port string, client clients.Client) {
	endpoints := func() (endpoints []string) {
		for _, in := range r.Members {
			endpoints = append(endpoints, net.JoinHostPort(in.Address, strconv.Itoa(in.Ports[port])))
		}
		return endpoints
	}
	var w *clients.Writer
	flavortest.Run(t, flavortest.Program{
		Rig: func(*testing.T) *flavortest.Rig { return r }, Size: 3, Step: 1,
		Write: func(*flavortest.Rig) { w = clients.StartWriter(t, client, endpoints()) },
		Verify: func(*flavortest.Rig) {
			w.Aim(endpoints())
			w.Verify("that")
			w.VerifyMembers("that")
		},
	})
}

func TestPostgresConforms(t *testing.T) {
	long(t)
	isolated(t, "postgres", func(t *testing.T) {
		ebb := becomeNobody(t)
		testbed.Daemon(t, ebb, "etcd", "--data-dir", t.TempDir())
		settings := postgres.New().(*postgres.Settings)
		settings.Store, settings.FailoverAfter = "kv", model.Duration(20*time.Second)
		r := flavortest.New(t, settings, &model.GroupSpec{})
		r.Builtin, r.Spec.Needs, r.Spec.Flavor.Settings = ebb, nil, []byte(`{"store": "kv"}`)
		r.Spec.Units[0].Files[runner.StoreFile] = `{"endpoints": ["http://127.0.0.1:2379"], "draining": {{.Draining}}, "founder": {{.Bootstrap}}}`
		var login ebbtest.Login
		conform(t, r, "sql", &clients.Postgres{Login: func() ebbtest.Login {
			if login.User == "" {
				given, err := r.Flavor.(model.Secured).Login(r.Cluster(), "test", time.Now())
				if err != nil {
					t.Error(err)
				}
				login.User, login.Password = given.User, given.Password
			}
			return login
		}})
	})
}

func TestOpenSearchConforms(t *testing.T) {
	long(t)
	isolated(t, "opensearch", func(t *testing.T) {
		becomeNobody(t)
		settings := opensearch.New().(*opensearch.Settings)
		settings.Heap = "256m"
		conform(t, flavortest.New(t, settings, &model.GroupSpec{}), "http", &clients.OpenSearch{})
	})
}

func TestNATSConforms(t *testing.T) {
	long(t)
	isolated(t, "nats", func(t *testing.T) {
		dir, _ := filepath.Abs("../../../flavors")
		stack, err := spec.Parse([]byte("version: 1\nstack: test\ngroups:\n  db: {size: 3, provider: process, flavor: {from: nats}}\n"), spec.Options{Dir: dir, Catalog: adapter.Catalog{
			Providers: map[string]func() adapter.ProviderSettings{"process": process.New}, Flavors: map[string]func() adapter.FlavorSettings{model.FolderType: folder.New},
		}})
		if err != nil {
			t.Fatal(err)
		}
		group, settings := stack.Groups["db"], folder.New()
		if group.Dir = t.TempDir(); json.Unmarshal(group.Flavor.Settings, settings) != nil {
			t.Fatalf("the settings are %s", group.Flavor.Settings)
		}
		conform(t, flavortest.New(t, settings, group), "client", &clients.NATS{Login: func() ebbtest.Login { return ebbtest.Login{} }, Replicated: true})
	})
}
