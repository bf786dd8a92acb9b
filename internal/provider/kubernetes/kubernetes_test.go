package kubernetes

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Fatalf("got %v, want an error with %q", err, w)
		}
	}
}

func TestDescribe(t *testing.T) {
	const unit = `"units": [{"name": "web", "image": "web:1"}]`
	for _, c := range []struct{ settings, group, refused string }{
		{`{"namespace": "a", "podTemplate": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "web"}]}}}`, `{` + unit + `}`, ""},
		{`{}`, `{"units": [{"name": "web", "image": "web:1", "user": "10:20"}]}`, ""},
		{`{}`, `{}`, "units"},
		{`{}`, `{"units": [{"name": "etcd", "builtin": true}]}`, "units.etcd.image"},
		{`{}`, `{"units": [{"name": "Web_1", "image": "a"}]}`, "units.Web_1"},
		{`{}`, `{"units": [{"name": "web", "unitFile": "a.service"}]}`, "units.web.unitFile"},
		{`{}`, `{"units": [{"name": "web", "image": "a", "user": "www"}]}`, "units.web.user"},
		{`{"namespace": "A"}`, `{` + unit + `}`, "provider.namespace"},
		{`{}`, `{` + unit + `, "hosts": "vms", "ssh": {}, "properties": {"a": 1}}`, "hosts ssh provider.properties"},
		{`{}`, `{` + unit + `, "volumes": {"a": {"path": "data"}, "b": {"within": "a"}}}`, "volumes.a.path volumes.b.within"},
		{`{}`, `{` + unit + `, "volumes": {"a": {"path": "/x"}, "b": {"path": "/x/"}, "c": {"path": "/ebb/files"}}}`, "volumes.b.path volumes.c.path"},
		{`{"podTemplate": {"nodeSelector": {}}}`, `{` + unit + `}`, "provider.podTemplate"},
		{`{"podTemplate": {"spec": {"containers": {"web": {}}}}}`, `{` + unit + `}`, "provider.podTemplate"},
		{`{"podTemplate": {"spec": {"restartPolicy": "Always"}}}`, `{` + unit + `}`, "provider.podTemplate.spec.restartPolicy"},
		{`{"podTemplate": {"metadata": {"labels": {"ebb/id": "x"}}}}`, `{` + unit + `}`, "provider.podTemplate.metadata"},
	} {
		providertest.WantRefused(t, New(), c.settings, c.group, c.refused)
	}
}

func TestNamesAreOneDNSLabel(t *testing.T) {
	const id = "0123456789abcdef0123"
	long := strings.Repeat("a", 62)
	for in, want := range map[[2]string]string{
		{"shop", "db-1"}:      "shop-db-1-0123456789",
		{"My_Shop", "10.0.1"}: "my-shop-10-0-1-0123456789",
		{"9", "a"}:            "ebb-9-a-0123456789",
		{long, long + "-12"}:  long[:50] + "-0123456789",
	} {
		meta := metaOf(&model.Instance{ID: id, Group: model.KeyOf(in[0], "g"), Name: in[1]})
		if meta.Name != want || len(validation.IsDNS1035Label(meta.Name))+len(validation.IsValidLabelValue(meta.Labels[labelName])) > 0 {
			t.Errorf("%v is named %s and labelled %s, want %s", in, meta.Name, meta.Labels[labelName], want)
		}
	}
}

const running = `"containerStatuses": [{"name": "main", "state": {"running": {}}}]`

// The states that a test cluster of one healthy node does not reach.
func TestPodStates(t *testing.T) {
	for status, want := range map[string]string{
		`"phase": "Running", ` + running: "running: ",
		`"phase": "Unknown", ` + running: "unknown: node n does not report on its Pod",
		`"conditions": [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}], ` + running:                                     "unknown: node n does not report on its Pod",
		`"conditions": [{"type": "Ready", "status": "False", "reason": "ReadinessGatesNotReady"}, {"type": "ContainersReady", "status": "True"}], ` + running: "running: ",
		`"phase": "Failed", "reason": "Evicted", "message": "low on memory", ` + running:                                                                      "stopped: its Pod ended: Evicted: low on memory",
		`"containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]`:                                          "stopped: unit main killed for lack of memory",
		`"initContainerStatuses": [{"name": "prepare", "state": {"waiting": {"reason": "ErrImagePull", "message": "denied"}}}]`:                               "starting: container prepare waits: ErrImagePull: denied",
		`"phase": "Pending"`: "starting: its Pod is pending",
	} {
		var p pod
		if err := json.Unmarshal([]byte(`{"metadata": {"annotations": {"ebb/units": "main"}}, "spec": {"nodeName": "n"}, "status": {`+status+`}}`), &p); err != nil {
			t.Fatal(err)
		}
		var l model.Listed
		if p.describe(&l); string(l.Presence)+": "+l.Detail != want {
			t.Errorf("%s:\n got %s: %s\nwant %s", status, l.Presence, l.Detail, want)
		}
	}
}

func TestAProxysNotFoundIsNotGone(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	config := testbed.Write(t, t.TempDir()+"/config",
		"clusters: [{name: c, cluster: {server: '"+proxy.URL+"'}}]\ncontexts: [{name: c, context: {cluster: c}}]\n")
	p, err := (&settings{Kubeconfig: config, Context: "c", Namespace: "n"}).Open(adapter.Env{})
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, p.Destroy(t.Context(), &model.Subject{Instance: &model.Instance{ID: "1", Group: "s/g", Name: "g-1"}}), "cannot read Pod")
	wantError(t, p.DeleteVolume(t.Context(), &model.Volume{ID: "1", Group: "s/g"}), "cannot read PersistentVolumeClaim")
}

func FuzzPod(f *testing.F) {
	f.Add(`{"metadata": {"annotations": {"ebb/units": "main,side"}}, "status": {` + running + `}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var p pod
		if json.Unmarshal([]byte(text), &p) != nil {
			return
		}
		var l model.Listed
		if p.describe(&l); (l.Presence == model.Off) != p.ended() || l.Presence != model.Running && l.Detail == "" {
			t.Errorf("listed as %+v", l)
		}
	})
}

func FuzzExitCode(f *testing.F) {
	f.Add(`{"status": "Success"}`)
	f.Add(`{"status": "Failure", "details": {"causes": [{"reason": "ExitCode", "message": "0"}]}}`)
	f.Add(`{}`)
	f.Fuzz(func(t *testing.T, text string) {
		var said struct{ Status string }
		if code, err := exitCode([]byte(text)); code == 0 && err == nil && (json.Unmarshal([]byte(text), &said) != nil || said.Status != "Success") {
			t.Error("a failure passed for a success")
		}
	})
}
