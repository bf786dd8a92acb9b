package infrakit

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/infrakit/plugintest"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

const withFlavor = `, "flavor": {"plugin": "role", "properties": {"Init": ["a", "b"]}}`

func config(p *plugintest.Plugins, more string) providertest.Config {
	return providertest.Config{Type: "infrakit", New: New, Settings: fmt.Sprintf(`{"plugin": "cloud/vm", "pluginsDir": %q%s}`, p.Dir, more)}
}

func start(t *testing.T, more string) (*plugintest.Plugins, *providertest.Rig) {
	p := plugintest.Start(t)
	return p, providertest.NewRig(t, config(p, more))
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

func wantChanges(t *testing.T, p *plugintest.Plugins, want string) {
	t.Helper()
	if got := strings.Join(p.Changes(), ", "); got != want {
		t.Errorf("the plugins did: %s\nwant: %s", got, want)
	}
}

func TestConformanceOnAStandIn(t *testing.T) {
	for name, more := range map[string]string{"alone": "", "with a flavor": withFlavor + `, "group": "cattle"`} {
		t.Run(name, func(t *testing.T) {
			p := plugintest.Start(t)
			p.With(func(s *plugintest.State) { s.Sloppy = more != "" })
			providertest.Run(t, config(p, more))
		})
	}
}

func TestPluginsThatListenOnTCP(t *testing.T) {
	p := plugintest.StartOnTCP(t)
	r := providertest.NewRig(t, config(p, withFlavor))
	s := r.Record()
	r.Up(s)
	r.Down(s)
	wantChanges(t, p, "provision vm-1, drain vm-1, terminate vm-1")

	testbed.Write(t, p.Dir+"/bad.listen", "tcp://")
	bad := &provider{settings: settings{Plugin: "bad", PluginsDir: p.Dir}, env: r.Env}
	wantError(t, bad.Destroy(t.Context(), s), `bad.listen holds "tcp://"`)
}

func TestTagsFitWhateverTheLengthOfTheManifest(t *testing.T) {
	p, r := start(t, "")
	for n := range 150 {
		s := r.Record()
		s.Ports = map[string]int{strings.Repeat("p", n+1): 80}
		r.Must(r.Create, s)
		r.Down(s)
	}
	s := r.Record()
	s.Ports = map[string]int{"http": 80}
	want := s.Manifest()
	if l := r.Up(s); l.Manifest != want {
		t.Errorf("a short manifest is listed as %q after %s", l.Manifest, p.Changes())
	}
}

func TestInstancesWithTheEarlierGroupTagAreFound(t *testing.T) {
	p, r := start(t, "")
	old, fresh := r.Record(), r.Record()
	p.With(func(w *plugintest.State) {
		w.Machines = []plugintest.Machine{{ID: "old", Tags: map[string]string{tagID: old.ID, tagGroup: string(r.Group), tagName: old.Name}}}
	})
	r.Up(old)
	r.Up(fresh)
	if listed := r.List(r.Group); len(listed) != 2 {
		t.Fatalf("the listing is %+v", listed)
	}
	r.Down(old)
	wantChanges(t, p, "provision vm-1, terminate old")
}

func TestProvisionGetsTheWholeSpec(t *testing.T) {
	p, r := start(t, withFlavor+`, "address": "Properties.nics.1.ip"`)
	r.Spec.Names = []string{"web-1"}
	s := r.Record()
	s.Properties = json.RawMessage(`{"nics":[{},{"ip":"10.0.0.7"}]}`)
	r.Up(s)
	p.With(func(world *plugintest.State) {
		m := world.Machines[0]
		if m.Init != "a\nb" || *m.LogicalID != "web-1" || m.Tags["role"] != "set" || m.Tags[tagRevision] != s.Revision || s.Address != "10.0.0.7" || s.Handle != m.ID {
			t.Errorf("%+v was made for %+v", m, s.Instance)
		}
	})
	bare := r.Record()
	for range 2 {
		wantError(t, r.Create(t.Context(), bare), "does not yet describe vm-2 with Properties.nics.1.ip")
	}
}

func TestALaggingListingMakesNothingTwice(t *testing.T) {
	p, r := start(t, "")
	r.Spec.ListLag = model.Duration(time.Hour)
	answered, cut := r.Record(), r.Record()
	p.With(func(s *plugintest.State) { s.Lagging = true })
	r.Must(r.Create, answered)
	p.With(func(s *plugintest.State) { s.HangUp = "Instance.Provision" })
	wantError(t, r.Create(t.Context(), cut), "Instance.Provision of plugin cloud/vm")
	p.With(func(s *plugintest.State) { s.HangUp = "" })
	r.Reopen()
	r.Must(r.Create, answered)
	wantError(t, r.Create(t.Context(), cut), "cut short")
	wantChanges(t, p, "provision vm-1, provision vm-2")

	// A listing that lags for longer than the spec says costs a second machine, and leaks neither.
	r.Spec.ListLag = 0
	r.Must(r.Create, cut)
	p.With(func(s *plugintest.State) { s.Lagging = false })
	r.Await(cut, model.Running)
	r.Down(cut)
	r.Down(answered)
	wantChanges(t, p, "provision vm-1, provision vm-2, provision vm-3, terminate vm-2, terminate vm-3, terminate vm-1")
	if left, _ := r.Env.Blobs.Keys(t.Context(), ""); len(left) > 0 {
		t.Errorf("left in the store: %v", left)
	}
}

func TestErrorsComeInThePluginsWords(t *testing.T) {
	p, r := start(t, withFlavor)
	r.Spec.ListLag = model.Duration(time.Hour)
	s := r.Record()
	for _, method := range []string{"Instance.DescribeInstances", "Instance.Validate", "Flavor.Validate", "Flavor.Prepare", "Instance.Provision"} {
		p.With(func(w *plugintest.State) { w.Fail = map[string]string{method: "AuthFailure: the key has expired"} })
		err := r.Create(t.Context(), s)
		wantError(t, err, method)
		wantError(t, err, "AuthFailure: the key has expired")
	}
	p.With(func(w *plugintest.State) { clear(w.Fail) })
	r.Up(s)
	wantChanges(t, p, "provision vm-1")

	absent := &provider{settings: settings{Plugin: "gone", PluginsDir: p.Dir}, env: r.Env}
	wantError(t, absent.Destroy(t.Context(), s), "it does not run: dial unix "+p.Dir+"/gone")
}

func TestAFailedDrainDestroysNothingUnlessForced(t *testing.T) {
	p, r := start(t, withFlavor)
	a, b := r.Record(), r.Record()
	r.Up(a)
	r.Up(b)
	p.With(func(w *plugintest.State) { w.Fail["Flavor.Drain"] = "tasks are left" })
	wantError(t, r.Call(r.Provider.Destroy, a), "tasks are left")
	b.Forced = true
	r.Down(b)
	p.With(func(w *plugintest.State) { w.Fail = map[string]string{"Instance.Destroy": "throttled"} })
	wantError(t, r.Call(r.Provider.Destroy, a), "throttled")
	p.With(func(w *plugintest.State) { clear(w.Fail) })
	a.Reason = model.ForUpdate
	r.Down(a)
	wantChanges(t, p, "provision vm-1, provision vm-2, terminate vm-2, drain vm-1, rolling_update vm-1")
}

func TestOnlyUnhealthyCountsAgainstAnInstance(t *testing.T) {
	p, r := start(t, withFlavor)
	s := r.Record()
	r.Up(s)
	for health, want := range []model.Presence{model.Unreachable, model.Running, model.Starting} {
		p.With(func(w *plugintest.State) { w.Health = health })
		if l := r.Find(s); l.Presence != want {
			t.Errorf("health %d is listed as %+v", health, l)
		}
	}
	p.With(func(w *plugintest.State) { w.Fail["Flavor.Healthy"] = "no route" })
	if l := r.Find(s); l.Presence != model.Unreachable || !strings.Contains(l.Detail, "no route") {
		t.Errorf("a failed call is listed as %+v", l)
	}
}

func TestInstancesOfAnInfraKitGroupAreFound(t *testing.T) {
	p, r := start(t, `, "group": "pets"`)
	r.Spec.Names = []string{"10.0.0.1"}
	p.With(func(w *plugintest.State) {
		w.Machines = []plugintest.Machine{
			{ID: "pet", Tags: map[string]string{tagInfraKitGroup: "pets", tagLogicalID: "10.0.0.1"}},
			{ID: "cow", Tags: map[string]string{tagInfraKitGroup: "cattle"}},
		}
	})
	listed := r.List(r.Group)
	if len(listed) != 1 || !model.IsID(listed[0].ID) || listed[0].Name != "10.0.0.1" || listed[0].Address != "10.0.0.1" {
		t.Fatalf("the listing is %+v", listed)
	}
	s := r.Record()
	s.ID = listed[0].ID
	r.Reopen()
	r.Up(s)
	r.Down(s)
	wantChanges(t, p, "terminate pet")
}

func TestDescribe(t *testing.T) {
	for _, c := range []struct{ settings, group, refused string }{
		{`{"plugin": "aws/ec2-instance", "flavor": {"plugin": "vanilla"}, "address": "Tags.a.b"}`, `{}`, ""},
		{`{}`, `{}`, "provider.plugin"},
		{`{"plugin": "../a", "flavor": {}, "address": "ip"}`, `{}`, "provider.plugin provider.flavor.plugin provider.address"},
		{`{"plugin": "a"}`, `{"units": [{}], "volumes": {"a": {}}, "hosts": "b"}`, "units volumes hosts"},
	} {
		providertest.WantRefused(t, New(), c.settings, c.group, c.refused)
	}
}

func FuzzReply(f *testing.F) {
	f.Add(`{"result": {"OK": true, "Descriptions": [{"ID": "a", "Properties": {"a": ["x"]}}]}}`, "a.0")
	f.Add(`{"result": {"OK": true}, "error": {"message": "no"}}`, "")
	f.Add(`{}`, "-1")
	f.Fuzz(func(t *testing.T, text, path string) {
		answer, err := parseReply([]byte(text))
		var reply struct{ Result, Error any }
		if err == nil && (json.Unmarshal([]byte(text), &reply) == nil && (reply.Result == nil || reply.Error != nil)) {
			t.Errorf("%+v was taken for a success", answer)
		}
		textAt(answer.Descriptions, strings.Split(path, "."))
	})
}
