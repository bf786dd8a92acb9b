//go:build real

package providers

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"example.com/ebb/internal/provider/kubernetes/kubetest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestOnKubernetes(t *testing.T) {
	isolated(t, func(t *testing.T) {
		// The image's etcd is the server within ebb.
		server := testbed.Write(t, t.TempDir()+"/etcd", "#!/bin/sh\nexec ebb etcd\n")
		testbed.Run(t, "chmod", "755", server)
		k := kube{kubetest.Start(t, ebbtest.Binary(), server)}
		k.Grant(t, "../../../examples/kubernetes/rbac.yaml")
		var cases sync.WaitGroup
		for name, run := range map[string]func(*testing.T){"OnlyAGoodDrainRemovesPodAndThenClaim": k.drain, "Etcd": k.etcd, "AControllerInAPod": k.inside} {
			cases.Go(func() { t.Run(name, run) })
		}
		cases.Wait()
	})
}

type kube struct{ *kubetest.Cluster }

func (k kube) user(t *testing.T) *ebbtest.User {
	u := ebbtest.New(t)
	config, err := os.ReadFile(k.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	u.Write("kubeconfig", string(config))
	u.Env = []string{"KUBECONFIG=" + u.Dir + "/kubeconfig"}
	return u
}

// objects returns the UID of each object, with the time of its deletion if that has begun.
func (k kube) objects(t *testing.T, resource, stack string) string {
	t.Helper()
	var all []string
	for _, o := range k.List(t, resource, "ebb/stack="+stack) {
		all = append(all, o.Metadata.UID+o.Metadata.DeletionTimestamp)
	}
	return strings.Join(all, " ")
}

func (k kube) drain(t *testing.T) {
	u := k.user(t)
	u.Write("drain", "#!/bin/sh\n[ -e room ] || { echo no room for the ranges >&2; exit 1; }\necho 0\n")
	u.Write("ebb.yaml", `version: 1
stack: db
vars: {size: 3, deadline: 5m}
groups:
  nodes:
    size: ${var.size}
    provider: kubernetes
    volumes: [data]
    units: {main: {image: `+testbed.Busybox+`, command: [sh, -c, "trap exit TERM; echo rows > $EBB_VOLUME_DATA/table; sleep 1000 & wait"]}}
    hooks: {drain: [./drain], settled: [test, -e, replicated]}
    removal: {settleFor: 0s, keepData: 0s}
    deadline: ${var.deadline}
    poll: 200ms
`)
	u.Write("replicated", "")
	u.Run("apply")
	pods, claims := k.objects(t, "pods", "db"), k.objects(t, "persistentvolumeclaims", "db")
	want(t, "Pods and claims", count(pods+" "+claims), 6)

	// A refused credential is not a reason to touch anything.
	good := u.Read("kubeconfig")
	u.Write("kubeconfig", strings.Replace(good, "token: ebb", "token: revoked", 1))
	awaitWhy(u, "nodes", "Unauthorized")
	u.Write("kubeconfig", good)

	u.Expect(4, "no room for the ranges", "apply", "--var", "size=2", "--var", "deadline=5s", "--yes")
	want(t, "Pods after a failed drain", k.objects(t, "pods", "db"), pods)
	want(t, "claims after a failed drain", k.objects(t, "persistentvolumeclaims", "db"), claims)

	// The drain itself leaves the cluster short of copies, until the test says otherwise.
	u.Write("drain", "#!/bin/sh\nrm -f replicated\necho 0\n")
	removed := u.Start("apply", "--var", "size=2", "--resume", "--yes")
	u.Await("the Pod to go", func() bool { return count(k.objects(t, "pods", "db")) == 2 })
	awaitWhy(u, "nodes", "the settled hook says no")
	want(t, "claims while the cluster settles", k.objects(t, "persistentvolumeclaims", "db"), claims)
	u.Write("replicated", "")
	want(t, "the shrink's exit code", removed().Code, 0)
	u.Await("the claim to go", func() bool { return count(k.objects(t, "persistentvolumeclaims", "db")) == 2 })
	for _, claim := range k.List(t, "persistentvolumeclaims", "ebb/stack=db") {
		data, _ := os.ReadFile(k.Folder(claim.Metadata.Name) + "/table")
		want(t, "the data of "+claim.Metadata.Labels["ebb/name"], string(data), "rows\n")
	}
}

func (k kube) etcd(t *testing.T) {
	u, data := k.user(t), &ledger{t: t}
	u.Write("ebb.yaml", example(t, "kubernetes/ebb.yaml"))
	check := func(members int) {
		t.Helper()
		var pods struct {
			Items []struct{ Status struct{ PodIP string } }
		}
		if err := k.Get(kubetest.Default+"/pods?labelSelector=ebb/stack=etcd", &pods); err != nil {
			t.Fatal(err)
		}
		var endpoints []string
		for _, pod := range pods.Items {
			endpoints = append(endpoints, pod.Status.PodIP+":2379")
		}
		data.check(endpoints, members)
	}
	u.Run("apply", "--var", "image="+testbed.Busybox, "--var", "program=/bin/etcd", "--var", "settleFor=0s")
	check(3)

	// With no controller, the kubelet starts a killed member again.
	before := k.objects(t, "pods", "etcd")
	u.Run("shutdown")
	killed := k.List(t, "pods", "ebb/stack=etcd")[1].Metadata.Name
	k.Kill(t, killed)
	u.Await("the kubelet to start it again", func() bool {
		var pod struct {
			Status struct{ ContainerStatuses []struct{ RestartCount int } }
		}
		return k.Get(kubetest.Default+"/pods/"+killed, &pod) == nil && pod.Status.ContainerStatuses[0].RestartCount == 1
	})
	u.Run("wait", "kv")
	check(3)
	want(t, "the Pods after the kubelet's restart", k.objects(t, "pods", "etcd"), before)
	switches := func() int {
		return strings.Count(k.Must(t, http.MethodGet, kubetest.Default+"/pods?labelSelector=ebb/stack=etcd", ""), `"ebb/may-start":"yes"`)
	}
	u.Run("pause", "kv")
	want(t, "Pods that may restart in a pause", switches(), 0)
	u.Run("resume", "kv")
	u.Await("all Pods to be supervised", func() bool { return switches() == 3 })

	candidate := k.List(t, "pods", "ebb/stack=etcd")[0].Metadata
	k.Must(t, http.MethodDelete, kubetest.Default+"/pods/"+candidate.Name, "")
	u.Await("the deleted Pod to be back", func() bool {
		now := k.objects(t, "pods", "etcd")
		return count(now) == 3 && !strings.Contains(now, candidate.UID) && u.Group("kv").Counts.Healthy == 3
	})
	check(3)
	want(t, "Pods that were left alone", count(before)-1, countShared(before, k.objects(t, "pods", "etcd")))

	u.Run("remove", candidate.Labels["ebb/name"], "--yes")
	check(2)
	u.Run("destroy", "etcd", "--yes")
	for resource, left := range map[string]int{"pods": 0, "services": 0, "poddisruptionbudgets": 0, "persistentvolumeclaims": 3} {
		want(t, resource, count(k.objects(t, resource, "etcd")), left)
	}
}

// inside has no kubeconfig, and probes its instance by name.
func (k kube) inside(t *testing.T) {
	u := k.user(t)
	u.Write("ebb.yaml", `version: 1
stack: outer
groups:
  ctl:
    size: 1
    provider: {type: kubernetes, podTemplate: {spec: {serviceAccountName: ebb}}}
    units:
      main:
        image: `+testbed.Busybox+`
        command: [sh, -c, "trap exit TERM; ebb apply -f {{.Files}}/ebb.yaml; echo exit $?; sleep 1000 & wait"]
        env: {EBB_HOME: /tmp/home, KUBERNETES_SERVICE_HOST: `+kubetest.Address+`, KUBERNETES_SERVICE_PORT: 6443}
        files:
          ebb.yaml: |
            version: 1
            stack: inner
            groups:
              echo:
                size: 1
                provider: kubernetes
                units: {main: {image: `+testbed.Busybox+`, command: [nc, -ll, -p, 7000, -e, cat]}}
                health: {tcp: '{{"{{.Address}}"}}:7000'}
`)
	u.Run("apply")
	u.Await("the apply in the Pod to end", func() bool { return strings.Contains(u.Run("logs", "ctl-1"), "exit ") })
	u.Expect(0, "exit 0", "logs", "ctl-1")
	want(t, "Pods made from inside", count(k.objects(t, "pods", "inner")), 1)
}

func countShared(a, b string) (n int) {
	for word := range strings.FieldsSeq(a) {
		n += strings.Count(b, word)
	}
	return n
}

func TestTheExampleOfCockroachDBOnKubernetesIsValid(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", example(t, "kubernetes/cockroach.yaml"))
	u.Expect(0, "4 instances", "validate")
}
