package etcd_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd"
	"example.com/ebb/internal/flavor/etcd/builtin"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/kit/access"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "etcd" {
		builtin.Main(os.Args[2:])
	}
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	t.Parallel()
	flavortest.Run(t, program(t, false))
}

func TestConformanceWithTLSAndAuth(t *testing.T) {
	t.Parallel()
	flavortest.Run(t, program(t, true))
}

const keys = 20

// program runs the given command, or the built-in server.
func program(t *testing.T, secure bool, command ...string) flavortest.Program {
	settings := &etcd.Settings{}
	spec := &model.GroupSpec{Dir: t.TempDir(), Units: []model.UnitSpec{{Name: "etcd", Command: command}}}
	if secure {
		settings.TLS, settings.Auth = flavortest.Secure(t, spec.Dir)
	}
	return flavortest.Program{
		Size: 3, Step: 2,
		Rig: func(t *testing.T) *flavortest.Rig { return flavortest.New(t, settings, spec) },
		Write: func(r *flavortest.Rig) {
			client := connect(r, settings)
			defer client.Close()
			for i := range keys {
				if _, err := client.Put(t.Context(), fmt.Sprint("key/", i), "value"); err != nil {
					t.Fatal(err)
				}
			}
		},
		Verify: func(r *flavortest.Rig) {
			client := connect(r, settings)
			defer client.Close()
			if got, err := client.Get(t.Context(), "key/", clientv3.WithPrefix()); err != nil || got.Count != keys {
				t.Fatalf("read %v, %v", got, err)
			}
			var want []string
			for _, in := range r.Members {
				want = append(want, in.Name)
			}
			slices.Sort(want)
			if got := voters(t, client); !slices.Equal(got, want) {
				t.Fatalf("the members are %q, want %q", got, want)
			}
		},
	}
}

func connect(r *flavortest.Rig, settings *etcd.Settings) *clientv3.Client {
	r.T.Helper()
	config := clientv3.Config{Logger: zap.NewNop(), DialTimeout: time.Minute}
	for _, in := range r.Members {
		config.Endpoints = append(config.Endpoints, layout.Endpoint(in.Info(), "client"))
	}
	var err error
	if settings.TLS != nil {
		if config.TLS, err = settings.TLS.Config(r.Cluster(), r.Members[0].Info()); err != nil {
			r.T.Fatal(err)
		}
	}
	if settings.Auth != nil {
		config.Username, config.Password = "root", flavortest.Password
	}
	client, err := clientv3.New(config)
	if err != nil {
		r.T.Fatal(err)
	}
	r.T.Cleanup(func() { _ = client.Close() })
	return client
}

func voters(t *testing.T, client *clientv3.Client) []string {
	t.Helper()
	list, err := client.MemberList(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, m := range list.Members {
		if m.IsLearner {
			m.Name += " (learner)"
		}
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

func cluster(t *testing.T, size int) *flavortest.Rig {
	r := flavortest.New(t, etcd.New(), &model.GroupSpec{})
	r.Once = true
	r.Grow(size)
	return r
}

// givenPassword returns a cluster of one that was founded without a password, and has been given one.
func givenPassword(t *testing.T) (*flavortest.Rig, *access.Auth) {
	t.Helper()
	r := cluster(t, 1)
	_, auth := flavortest.Secure(t, r.Dir)
	r.Open(&etcd.Settings{Auth: auth})
	r.Settle()
	return r, auth
}

func TestAddingAuthIsAChore(t *testing.T) {
	t.Parallel()
	r, auth := givenPassword(t)
	if _, err := connect(r, &etcd.Settings{}).Get(t.Context(), "key"); err == nil {
		t.Error("a client without a password can read")
	}
	if _, err := connect(r, &etcd.Settings{Auth: auth}).Get(t.Context(), "key"); err != nil {
		t.Error(err)
	}
	if u := r.Unit(r.Members[0]); strings.Contains(fmt.Sprint(u), flavortest.Password) {
		t.Error("the password reaches the unit")
	}
	r.Open(etcd.New())
	if view := r.View(); view.Available || !view.Members[r.Members[0].ID].Up || strings.Contains(view.Reason, "quorum") {
		t.Errorf("without the password, the view is %+v", view)
	}
}

// A password that gets in takes the place of the stored one, which may be the only copy of the right one.
func TestAWrongPasswordDoesNotGetInBesideTheRightOne(t *testing.T) {
	t.Parallel()
	r, _ := givenPassword(t)
	right, wrong := r.Cluster(), r.Cluster()
	wrong.PasswordInForce = "not set yet"
	for range 10 {
		views := layout.Each([]*model.Cluster{wrong, right, wrong, right}, func(c *model.Cluster) model.ClusterView {
			view, err := r.Flavor.Observe(t.Context(), c)
			if err != nil {
				t.Error(err)
			}
			return view
		})
		if views[0].Available || views[2].Available {
			t.Fatal("the wrong password has got in")
		}
	}
}

// A plan's checks log in as the rotation would, with either password, before anything has changed.
func TestALoginWithEitherPasswordDoesNotVouchForTheNewOne(t *testing.T) {
	t.Parallel()
	r, auth := givenPassword(t)
	planned, wrong := r.Cluster(), r.Cluster()
	right, err := auth.Secret(planned)
	if err != nil {
		t.Fatal(err)
	}
	wrong.PasswordInForce = "not set yet"
	planned.Credentials.Rotation = model.Rotation{What: model.Password, Stage: model.AcceptBoth, From: []byte(right), To: []byte(wrong.PasswordInForce)}
	if view, err := r.Flavor.Observe(t.Context(), planned); err != nil || !view.Available {
		t.Fatalf("neither password gets in: %v, %+v", err, view)
	}
	if view, err := r.Flavor.Observe(t.Context(), wrong); err != nil || view.Available {
		t.Fatalf("the new password alone: %v, %+v", err, view)
	}
}

func TestSwitchingTLSOnIsNotTakenForAnOutage(t *testing.T) {
	t.Parallel()
	r := cluster(t, 1)
	tls, _ := flavortest.Secure(t, r.Dir)
	r.Open(&etcd.Settings{TLS: tls})
	if view, err := r.Flavor.Observe(t.Context(), r.Cluster()); err == nil {
		t.Errorf("the view is %+v", view)
	}
}

func TestConfigureLeavesTheUsersSettingsAlone(t *testing.T) {
	r := flavortest.New(t, etcd.New(), &model.GroupSpec{Units: []model.UnitSpec{{
		Name: "etcd", Command: []string{"etcd", "--data-dir=/mine"}, Env: map[string]model.Value{"ETCD_PRE_VOTE": {Text: "false"}},
	}}})
	u := r.Unit(r.Enroll())
	if u.Builtin || slices.Contains(u.Env, "ETCD_PRE_VOTE=true") || strings.Contains(fmt.Sprint(u.Env), "ETCD_DATA_DIR") {
		t.Errorf("the unit is %+v", u)
	}
}

func TestDescribeRefusesWhatWouldBreakTheCluster(t *testing.T) {
	settings := &etcd.Settings{}
	_, settings.Auth = flavortest.Secure(t, t.TempDir())
	settings.Auth.Password = model.Value{Text: "in the spec"}
	spec := &model.GroupSpec{Units: []model.UnitSpec{{Name: "kv", Env: map[string]model.Value{"ETCD_INITIAL_CLUSTER_STATE": {Text: "new"}}}}}
	var got []string
	for _, problem := range settings.Describe(spec).Problems {
		got = append(got, problem.Key)
	}
	if want := []string{"flavor.auth.password", "units.kv.env.ETCD_INITIAL_CLUSTER_STATE"}; !slices.Equal(got, want) {
		t.Errorf("refused %q, want %q", got, want)
	}
	if !spec.Units[0].Builtin {
		t.Error("a unit with only env lost the built-in server")
	}
}

func isRefusal(err error) bool {
	var refused *model.RefusedError
	return errors.As(err, &refused)
}
