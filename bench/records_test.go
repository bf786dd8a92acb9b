package bench

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/testkit/ebbtest"
)

// records is a spec of groups that the none provider keeps. Each rolls by growth at a time.
func records(stack string, groups, size int, growth string) string {
	var spec strings.Builder
	fmt.Fprintf(&spec, "version: 1\nstack: %s\nvars: {v: '1'}\ngroups:\n", stack)
	for i := range groups {
		fmt.Fprintf(&spec, "  g%d: {size: %d, provider: {type: none, properties: {v: '${var.v}'}}, update: {readyFor: 0s, maxGrowth: %s}}\n", i, size, growth)
	}
	return spec.String()
}

func BenchmarkRecords(b *testing.B) {
	s, u := measure(b), running(b)
	u.Write("ebb.yaml", records("b", 1, 100, "1"))
	u.Write("empty.yaml", records("e", 1, 0, "1"))
	u.Run("apply", "-f", "empty.yaml")
	u.Run("apply")
	kube := startKubernetes(b)
	for version := 2; b.Loop(); version++ {
		s.run("ebb-up1000", u, "scale", "e/g0", "1000")
		s.run("ebb-down1000", u, "scale", "e/g0", "0", "--yes")
		s.run("ebb-roll100", u, "apply", "--yes", "--var", fmt.Sprint("v=", version))
		if kube != nil {
			s.time("kube-up1000", func() { kube.scale(1000) })
			s.time("kube-down1000", func() { kube.scale(0) })
		}
	}
	s.ratio("up-times-faster", "kube-up1000-s", "ebb-up1000-s")
	s.ratio("down-times-faster", "kube-down1000-s", "ebb-down1000-s")
}

// kubernetes is an API server with the StatefulSet controller and no nodes, so Pods are records only.
type kubernetes struct {
	b       *testing.B
	address string
	client  *http.Client
}

func freePort(b *testing.B) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

func startKubernetes(b *testing.B) *kubernetes {
	server, manager := peer(b, "kube-apiserver"), peer(b, "kube-controller-manager")
	if server == "" || manager == "" {
		return nil
	}
	u, port, store, token := ebbtest.New(b), freePort(b), "http://127.0.0.1:"+freePort(b), rand.Text()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		b.Fatal(err)
	}
	u.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	u.Write("tokens", token+",admin,admin,system:masters\n")
	u.Write("kubeconfig", `{"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:`+port+`", "insecure-skip-tls-verify": true}}], "users": [{"name": "u", "user": {"token": "`+token+`"}}]}`)
	daemon(u, ebbtest.Binary(), "etcd", "--data-dir", "etcd", "--listen-client-urls", store, "--advertise-client-urls", store, "--listen-peer-urls", "http://127.0.0.1:"+freePort(b))
	daemon(u, server, "--etcd-servers="+store, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--secure-port="+port, "--cert-dir=certs", "--token-auth-file=tokens", "--service-account-key-file=key.pem",
		"--service-account-signing-key-file=key.pem", "--service-account-issuer=bench", "--service-cluster-ip-range=10.0.0.0/24",
		"--disable-admission-plugins=ServiceAccount", "--enable-priority-and-fairness=false")
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} // its certificate is self-signed
	k := &kubernetes{b: b, address: "https://127.0.0.1:" + port, client: &http.Client{Transport: bearer{token, transport}}}
	until(b, "the API server", 200*time.Millisecond, func() bool {
		return strings.Contains(k.ask("POST", statefulSets, `{"metadata": {"name": "p"}, "spec": {"replicas": 0, "podManagementPolicy": "Parallel",
"selector": {"matchLabels": {"a": "p"}}, "template": {"metadata": {"labels": {"a": "p"}}, "spec": {"containers": [{"name": "p", "image": "p"}]}}}}`), `"uid"`)
	})
	daemon(u, manager, "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--controllers=statefulset",
		"--kube-api-qps=100000", "--kube-api-burst=100000", "--flex-volume-plugin-dir=flex")
	k.scale(1)
	k.scale(0)
	return k
}

const statefulSets = "/apis/apps/v1/namespaces/default/statefulsets"

type bearer struct {
	token string
	next  http.RoundTripper
}

func (t bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", "Bearer "+t.token)
	return t.next.RoundTrip(req)
}

func (k *kubernetes) ask(method, path, body string) string {
	req, _ := http.NewRequest(method, k.address+path, strings.NewReader(body))
	req.Header.Set("Content-Type", map[bool]string{true: "application/merge-patch+json", false: "application/json"}[method == http.MethodPatch])
	resp, err := k.client.Do(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return string(answer)
}

// scale returns once n Pods exist. It reads one Pod and the count of the rest.
func (k *kubernetes) scale(n int) {
	k.ask("PATCH", statefulSets+"/p", fmt.Sprintf(`{"spec": {"replicas": %d}}`, n))
	want := map[int]string{0: `"items":[]`, 1: `"name":"p-0"`}[n]
	if want == "" {
		want = fmt.Sprintf(`"remainingItemCount":%d}`, n-1)
	}
	until(k.b, "the Pods", 50*time.Millisecond, func() bool {
		return strings.Contains(k.ask("GET", "/api/v1/namespaces/default/pods?limit=1", ""), want)
	})
}
