//go:build real

package kubernetes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kubernetes/kubetest"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

// TestMain lets more cases run at once than there are cores, since they mostly wait for the kubelet.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestRealKubernetes(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		k := kube{kubetest.Start(t)}
		k.Grant(t, "../../../examples/kubernetes/rbac.yaml")
		var cases sync.WaitGroup
		for name, run := range map[string]func(*testing.T){
			"Conformance":                     func(t *testing.T) { providertest.Run(t, k.config("", waiter("main", ""), waiter("side", ""))) },
			"UnitsSeeTheirSettings":           k.unitsSeeTheirSettings,
			"PodsAreReachedByNameAndByTunnel": k.network,
			"ACrashIsReportedAndRevived":      k.crash,
			"TheKubeletRestartsWhileItMay":    k.supervised,
			"OnlyEbbTakesAPodAway":            k.eviction,
			"FilesAreReloadedUntilItWorks":    k.reload,
			"ReclaimPolicies":                 k.reclaim,
			"ErrorsComeInTheServersWords":     k.errors,
			"AGroupStaysWhereItWasMade":       k.pinned,
		} {
			cases.Go(func() { t.Run(name, run) })
		}
		cases.Wait()
	})
}

type kube struct{ *kubetest.Cluster }

// waiter is a unit that runs a script and then waits for its signal.
func waiter(name, script string) model.Unit {
	return model.Unit{Name: name, Image: testbed.Busybox, Command: []string{"sh", "-c", "trap exit TERM\n" + script + "\nsleep 1000 & wait"}, Revives: true}
}

func (k kube) config(more string, units ...model.Unit) providertest.Config {
	return providertest.Config{
		Type: "kubernetes", New: New, Settings: fmt.Sprintf(`{"kubeconfig": %q%s}`, k.Kubeconfig, more), Units: units,
		Parallel: true, Timeout: 2 * time.Minute,
		Volumes: providertest.Folders(func(v *model.Volume) string { return cmp.Or(k.Folder(claimName(v.ID)), "/run/no-such-claim") }),
	}
}

func inside(t *testing.T, r *providertest.Rig, s *model.Subject, script string) string {
	t.Helper()
	out, err := r.Provider.(model.Executor).Exec(t.Context(), s, model.Exec{Args: []string{"sh", "-c", script}})
	if err != nil || out.Code != 0 {
		t.Fatalf("%s: %v, exit %d: %s", script, err, out.Code, out.Stderr)
	}
	return strings.TrimSpace(string(out.Stdout))
}

func podPath(s *model.Subject) string { return kubetest.Default + "/pods/" + nameOf(s.Instance) }

func (k kube) uid(t *testing.T, s *model.Subject) string {
	t.Helper()
	var o kubetest.Object
	if err := k.Get(podPath(s), &o); err != nil {
		t.Fatal(err)
	}
	return o.Metadata.UID
}

func awaitDetail(r *providertest.Rig, s *model.Subject, words string) {
	r.Until(func() error {
		if l := r.Find(s); !strings.Contains(l.Detail, words) {
			return fmt.Errorf("%s is listed as %+v, want %q", s.Name, l, words)
		}
		return nil
	})
}

func (k kube) unitsSeeTheirSettings(t *testing.T) {
	main := waiter("main", `echo first; echo $(id -u):$(id -g) $TOKEN $PLAIN $POD $(cat $EBB_FILES/etc/a.conf)`)
	main.User, main.Env, main.Secrets = "1000:1001", []string{"PLAIN=$(EBB_ID)$$"}, []string{"TOKEN=hunter2"}
	main.Files = map[string]string{"etc/a.conf": "hello"}
	r := providertest.NewRig(t, k.config(`, "podTemplate": {"metadata": {"labels": {"team": "a"}},
		"spec": {"containers": [{"name": "main", "env": [{"name": "POD", "value": "mine"}]}]}}`, main))
	s := r.Record()
	manifest, err := model.ParseManifest(r.Up(s).Manifest)
	if err != nil || manifest.Volumes["data"] != s.Volumes["data"] || manifest.Machine.Address != s.Address {
		t.Errorf("the manifest is %+v: %v", manifest, err)
	}
	r.Until(func() error {
		var log bytes.Buffer
		err := r.Provider.(model.LogReader).Logs(t.Context(), s, model.LogOptions{Tail: 1}, &log)
		if want := "1000:1001 hunter2 $(EBB_ID)$$ mine hello\n"; err != nil || log.String() != want {
			return fmt.Errorf("the log is %q, want %q: %w", log.String(), want, err)
		}
		return nil
	})
	if pod := k.Must(t, http.MethodGet, podPath(s), ""); strings.Contains(pod, "hunter2") || !strings.Contains(pod, `"team":"a"`) {
		t.Errorf("the Pod shows the secret or lacks its label: %s", pod)
	}

	executor, input := r.Provider.(model.Executor), strings.Repeat("in\n", 50_000)
	out, err := executor.Exec(t.Context(), s, model.Exec{Args: []string{"sh", "-c", `cat; echo "$A" >&2; exit 3`}, Env: []string{"A=b\n'$c\\"}, Stdin: []byte(input)})
	if err != nil || out.Code != 3 || string(out.Stdout) != input || string(out.Stderr) != "b\n'$c\\\n" {
		t.Errorf("got exit %d, %d bytes, %q, %v", out.Code, len(out.Stdout), out.Stderr, err)
	}
	_, err = executor.Exec(t.Context(), s, model.Exec{Args: []string{"no-such-program"}})
	wantError(t, err, "not found")

	r.Down(s)
	for _, resource := range []string{"pods", "services", "secrets", "poddisruptionbudgets"} {
		if left := k.List(t, resource, labelID+"="+s.ID); len(left) > 0 {
			t.Errorf("%s are left: %+v", resource, left)
		}
	}
}

func (k kube) network(t *testing.T) {
	r := providertest.NewRig(t, k.config("", waiter("main", "nc -ll -p 7000 -e cat &")))
	a, b := r.Record(), r.Record()
	r.Up(a)
	r.Up(b)
	r.Until(func() error {
		if said := inside(t, r, b, "echo hello | nc -w 2 "+a.Address+" 7000 2>&1 || true"); said != "hello" {
			return fmt.Errorf("by its name, %s said %q", a.Name, said)
		}
		return nil
	})
	dialer := r.Provider.(model.Dialer)
	conn, err := dialer.Dial(t.Context(), a, 7000)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now())
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline: %v", err)
	}
	_ = conn.SetReadDeadline(time.Time{})
	sent := bytes.Repeat([]byte("0123456789"), 30_000)
	go func() { _, _ = conn.Write(sent) }()
	back := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, back); err != nil || !bytes.Equal(back, sent) {
		t.Errorf("the echo differs: %v", err)
	}
	closed, err := dialer.Dial(t.Context(), a, 7001)
	if err == nil {
		// On a loaded machine the refusal may come after the dial has returned.
		defer closed.Close()
		_, err = closed.Read(make([]byte, 1))
	}
	wantError(t, err, "connection refused")
}

func (k kube) crash(t *testing.T) {
	const data = "/ebb/volumes/data/"
	mortal := func(name string) model.Unit {
		return waiter(name, "echo up >> "+data+name+"; until rm "+data+"kill-"+name+" 2>/dev/null; do sleep 0.1; done; echo the disk is full; exit 7")
	}
	r := providertest.NewRig(t, k.config("", mortal("main"), mortal("side")))
	s := r.Record()
	r.Up(s)
	first := k.uid(t, s)
	s.Revive = true

	inside(t, r, s, "touch "+data+"kill-side; until [ $(wc -l < "+data+"side) = 2 ]; do sleep 0.1; done")
	r.Await(s, model.Running)
	r.Must(r.Provider.Start, s)
	if k.uid(t, s) != first || inside(t, r, s, "cat "+data+"main") != "up" {
		t.Fatal("only the side unit should have restarted")
	}

	for len(r.Notified) > 0 {
		<-r.Notified
	}
	testbed.Write(t, k.Folder(claimName(s.Volumes["data"].ID))+"/kill-main", "")
	if l := r.Await(s, model.Off); l.Detail != "unit main exited with 7: the disk is full" {
		t.Errorf("the crash is listed as %q", l.Detail)
	}
	<-r.Notified
	r.Must(r.Provider.Start, s)
	r.Await(s, model.Running)
	if got := inside(t, r, s, "cat "+data+"main"); got != "up\nup" {
		t.Errorf("the starts were %q", got)
	}
}

func (k kube) supervised(t *testing.T) {
	const data = "/ebb/volumes/data/"
	r := providertest.NewRig(t, k.config("", waiter("main", "echo up >> "+data+"starts; until rm "+data+"kill 2>/dev/null; do sleep 0.1; done; exit 7")))
	s, supervisor := r.Record(), r.Provider.(model.Supervisor)
	if l := r.Up(s); l.Supervision.Possible || !strings.Contains(l.Supervision.Warning, "ebb restart") {
		t.Errorf("a Pod that never restarts is listed as %+v", l.Supervision)
	}
	r.Must(r.Provider.Stop, s)
	s.Supervisable = true
	r.Must(r.Provider.Start, s)
	first, uid, folder := r.Await(s, model.Running).Supervision, k.uid(t, s), k.Folder(claimName(s.Volumes["data"].ID))

	testbed.Write(t, folder+"/kill", "")
	r.Until(func() error {
		if now := r.Find(s).Supervision; !now.On || now.Run == "" || now.Run == first.Run {
			return fmt.Errorf("after %+v it is listed as %+v", first, now)
		}
		return nil
	})

	r.Must(supervisor.Unsupervise, s)
	if l := r.Find(s); l.Presence != model.Running || l.Supervision.On {
		t.Errorf("switched off, it is listed as %+v", l)
	}
	testbed.Write(t, folder+"/kill", "")
	r.Until(func() error {
		if said := k.Must(t, http.MethodGet, podPath(s), ""); !strings.Contains(said, "missing value for "+mayStartVariable) {
			return fmt.Errorf("the kubelet has not refused a start: %s", said)
		}
		return nil
	})
	if l := r.Find(s); l.Presence != model.Off || l.Detail != "unit main exited with 7" {
		t.Errorf("held down, it is listed as %+v", l)
	}
	if starts, err := os.ReadFile(folder + "/starts"); string(starts) != "up\nup\nup\n" || k.uid(t, s) != uid {
		t.Errorf("the starts were %q, want one in the first Pod and two in the second: %v", starts, err)
	}
}

func (k kube) eviction(t *testing.T) {
	r := providertest.NewRig(t, k.config("", waiter("main", "")))
	s := r.Record()
	r.Up(s)
	inside(t, r, s, "echo kept > /ebb/volumes/data/x")
	r.Until(func() error {
		var budget struct{ Status struct{ CurrentHealthy int } }
		if err := k.Get("/apis/policy/v1/namespaces/default/poddisruptionbudgets/"+nameOf(s.Instance), &budget); err != nil || budget.Status.CurrentHealthy != 1 {
			return fmt.Errorf("the budget does not count the Pod: %w", err)
		}
		return nil
	})
	_, err := k.Do(http.MethodPost, podPath(s)+"/eviction", "apiVersion: policy/v1\nkind: Eviction\nmetadata: {name: "+nameOf(s.Instance)+"}")
	wantError(t, err, "429", "disruption budget")
	wantError(t, r.DeleteVolume(r.Volume(s, "data")), "in use by Pod")

	// A delete that was meant for an earlier Pod of the same name.
	c, err := r.Provider.(*provider).connect(t.Context(), s.Group, s.Dir)
	if err != nil {
		t.Fatal(err)
	}
	earlier, err := c.podOf(t.Context(), s.Instance)
	if err != nil {
		t.Fatal(err)
	}
	k.Must(t, http.MethodDelete, podPath(s), "")
	if l := r.Await(s, model.Vanished); len(l.Units) != 1 || l.Units[0].State != model.Off {
		t.Errorf("without its Pod it is listed as %+v", l)
	}
	// A new path is for new instances, since this one's units are told the old one.
	r.Spec.Volumes["data"] = model.VolumeSpec{Path: "/elsewhere"}
	r.Must(r.Provider.Start, s)
	r.Await(s, model.Running)
	wantError(t, c.remove(t.Context(), pods, &earlier.object, nil), "UID")
	if got := inside(t, r, s, "cat /ebb/volumes/data/x"); got != "kept" {
		t.Errorf("the volume holds %q", got)
	}

	r.Must(r.Provider.Stop, s)
	k.Must(t, http.MethodDelete, kubetest.Default+"/persistentvolumeclaims/"+claimName(s.Volumes["data"].ID), "")
	r.Await(s, model.Off)
	wantError(t, r.Call(r.Provider.Start, s), "no empty one in its place")
	wantError(t, r.Call(r.Create, s), "no empty one in its place")
}

func (k kube) reload(t *testing.T) {
	main := waiter("main", "")
	main.Files = map[string]string{"peers": "a"}
	main.Reload = []string{"sh", "-c", "test ! -e /tmp/broken && cat $EBB_FILES/peers >> /tmp/loaded"}
	r := providertest.NewRig(t, k.config("", main))
	s := r.Record()
	r.Up(s)
	refresh := r.Provider.(model.Refresher).Refresh
	r.Must(refresh, s)
	s.Units[0].Files = map[string]string{"peers": "b"}
	inside(t, r, s, "touch /tmp/broken")
	wantError(t, r.Call(refresh, s), "exited with 1")
	inside(t, r, s, "rm /tmp/broken")
	r.Must(refresh, s)
	r.Must(refresh, s)
	if got := inside(t, r, s, "cat /tmp/loaded"); got != "b" {
		t.Errorf("the reloads read %q, want one that read b", got)
	}
}

func (k kube) reclaim(t *testing.T) {
	var mu sync.Mutex
	var warnings string
	rig := func(class, policy string) (*providertest.Rig, *model.Subject) {
		k.Create(t, "/api/v1/persistentvolumes", fmt.Sprintf(`{metadata: {name: %s}, spec: {storageClassName: %[1]s, persistentVolumeReclaimPolicy: %s,
			capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %q}}}`, class, policy, testbed.Scratch(t)))
		config := k.config(`, "storageClass": "`+class+`"`, waiter("main", ""))
		config.AdjustEnv = func(env *adapter.Env) {
			env.Warn = func(_ model.GroupKey, message string) {
				mu.Lock()
				defer mu.Unlock()
				warnings += message + "\n"
			}
		}
		r := providertest.NewRig(t, config)
		return r, r.Record()
	}
	warned := func(r *providertest.Rig, words string) {
		r.Until(func() error {
			r.List(r.Group)
			mu.Lock()
			defer mu.Unlock()
			if !strings.Contains(warnings, words) {
				return fmt.Errorf("no warning has %q: %s", words, warnings)
			}
			return nil
		})
	}
	mend := func(volume string) {
		k.Must(t, http.MethodPatch, "/api/v1/persistentvolumes/"+volume, `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	}

	r, s := rig("recycled", "Recycle")
	wantError(t, r.Call(r.Create, s), "recycled has the reclaim policy Recycle")
	wantError(t, r.DeleteVolume(r.Volume(s, "data")), "Recycle")
	mend("recycled")
	r.Must(r.Create, s)
	warned(r, "recycled has the reclaim policy Retain")
	// The only volume of the class is kept, and must not go to the next instance.
	r.Down(s)
	if err := r.DeleteVolume(r.Volume(s, "data")); err != nil {
		t.Fatal(err)
	}
	wantError(t, r.Create(t.Context(), r.Record()), "is not bound")

	k.Create(t, "/apis/storage.k8s.io/v1/storageclasses", `{metadata: {name: late}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`)
	r, s = rig("late", "Recycle")
	r.Up(s)
	warned(r, "late has the reclaim policy Recycle")
	mend("late")
}

func (k kube) errors(t *testing.T) {
	attempt := func(more string) error {
		r := providertest.NewRig(t, k.config("", waiter("main", "")))
		s, other := r.Record(), New()
		if err := json.Unmarshal([]byte(k.config(more).Settings), other); err != nil {
			t.Fatal(err)
		}
		p, err := other.Open(r.Env)
		if err != nil {
			t.Fatal(err)
		}
		_, errList := p.List(t.Context(), &model.Scope{Group: s.Group})
		_, errCreate := p.Create(t.Context(), s)
		if errList == nil || p.Destroy(t.Context(), s) == nil {
			t.Errorf("%s: a listing or a destroy succeeded", more)
		}
		return errCreate
	}
	wantError(t, attempt(`, "context": "stranger"`), "Unauthorized")
	wantError(t, attempt(`, "namespace": "kube-system"`), `cannot get resource "services"`)
	wantError(t, attempt(`, "context": "gone"`), `no context "gone"`)

	r := providertest.NewRig(t, k.config(`, "podTemplate": {"spec": {"nodeSelecter": {}}}`, waiter("main", "")))
	s := r.Record()
	r.Must(r.Create, s)
	wantError(t, r.Call(r.Provider.Start, s), `unknown field "spec.nodeSelecter"`)

	absent := waiter("main", "")
	absent.Image = "absent:1"
	for more, words := range map[string]string{
		`{"nodeSelector": {"disk": "ssd"}}`:                              "didn't match Pod's node affinity/selector",
		`{"containers": [{"name": "main", "imagePullPolicy": "Never"}]}`: "ErrImageNeverPull",
	} {
		r := providertest.NewRig(t, k.config(`, "podTemplate": {"spec": `+more+`}`, absent))
		s := r.Record()
		r.Must(r.Create, s)
		r.Must(r.Provider.Start, s)
		awaitDetail(r, s, words)
	}
}

func (k kube) pinned(t *testing.T) {
	original, err := os.ReadFile(k.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	k = kube{new(*k.Cluster)}
	k.Kubeconfig = testbed.Write(t, t.TempDir()+"/config", string(original))
	r := providertest.NewRig(t, k.config("", waiter("main", "")))
	s := r.Record()
	r.Must(r.Create, s)
	testbed.Write(t, k.Kubeconfig, strings.NewReplacer("current-context: ebb", "current-context: admin", "user: admin}", "user: admin, namespace: kube-public}").Replace(string(original)))
	r.Reopen()
	r.Await(s, model.Off)
	r.Down(s)
	if err := r.DeleteVolume(r.Volume(s, "data")); err != nil || k.Folder(claimName(s.Volumes["data"].ID)) != "" {
		t.Fatalf("the claim is left: %v", err)
	}
	if left, _ := r.Env.Blobs.Keys(t.Context(), ""); len(left) > 0 {
		t.Errorf("an empty group is still tied to its place: %v", left)
	}
}
