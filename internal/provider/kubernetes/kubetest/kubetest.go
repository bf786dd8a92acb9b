// Package kubetest starts a real Kubernetes cluster of one node for a test: etcd, the API server, the
// controller manager, the scheduler, containerd and the kubelet. Only its DNS server is a stand-in.
package kubetest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/testbed"
)

const (
	// Address is the node's, within the test's own network namespace.
	Address = "10.78.0.1"
	server  = "https://" + Address + ":6443"
)

// Cluster is a running cluster.
type Cluster struct {
	// Kubeconfig has the contexts admin, ebb (the current one, a user without any role yet) and
	// stranger (a token that the server does not know).
	Kubeconfig string
	dir        string
	client     *http.Client
}

// Start starts a cluster whose node has the image testbed.Busybox, with each of programs in its /bin.
// It needs testbed.Isolate.
func Start(t *testing.T, programs ...string) *Cluster {
	t.Helper()
	c := &Cluster{dir: testbed.Scratch(t)}
	testbed.Run(t, testbed.Tool(t, "ip"), "addr", "add", Address+"/32", "dev", "lo")
	c.startServer(t)
	admin := "--kubeconfig=" + c.writeKubeconfig(t, "admin")
	c.Kubeconfig = c.writeKubeconfig(t, "ebb")

	// The provisioner's folder is fixed.
	testbed.Run(t, "mkdir", "-p", "/tmp/hostpath_pv")
	testbed.Run(t, "mount", "-t", "tmpfs", "tmpfs", "/tmp/hostpath_pv")
	testbed.Daemon(t, testbed.Tool(t, "kube-controller-manager"), admin, "--leader-elect=false", "--secure-port=0",
		"--enable-hostpath-provisioner", "--pvclaimbinder-sync-period=1s", "--kube-api-qps=500", "--kube-api-burst=500",
		"--flex-volume-plugin-dir="+c.dir+"/flex", "--root-ca-file="+c.dir+"/apiserver.crt",
		"--controllers=serviceaccount,endpoint,disruption,persistentvolume-binder,pvc-protection,pv-protection,nodelifecycle,root-ca-cert-publisher")
	testbed.Daemon(t, testbed.Tool(t, "kube-scheduler"), admin, "--leader-elect=false", "--secure-port=0")
	c.startNode(t, admin, programs)
	c.serveDNS(t)
	// A Pod that ends with the test's namespaces would leave its cgroups on the machine.
	t.Cleanup(func() {
		c.Must(t, http.MethodDelete, Default+"/pods?gracePeriodSeconds=1", "")
		testbed.Until(t, func() error {
			if left := c.List(t, "pods", ""); len(left) > 0 {
				return fmt.Errorf("these Pods are left: %+v", left)
			}
			return nil
		})
	})
	c.Create(t, "/apis/storage.k8s.io/v1/storageclasses",
		`{metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: kubernetes.io/host-path}`)
	testbed.Until(t, func() error {
		var node struct {
			Spec struct{ Taints []struct{ Key string } }
		}
		if err := c.Get("/api/v1/nodes/node", &node); err != nil || len(node.Spec.Taints) > 0 {
			return fmt.Errorf("the node is not ready: %v: %w", node.Spec.Taints, err)
		}
		return c.Get("/api/v1/namespaces/default/serviceaccounts/default", &struct{}{})
	})
	return c
}

func (c *Cluster) startServer(t *testing.T) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := testbed.Write(t, c.dir+"/sa.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	tokens := testbed.Write(t, c.dir+"/tokens", "admin,admin,1,system:masters\nebb,system:serviceaccount:default:ebb,2\n")
	testbed.Daemon(t, testbed.Tool(t, "etcd"), "--data-dir="+c.dir+"/etcd", "--heartbeat-interval=20", "--election-timeout=200")
	testbed.Daemon(t, testbed.Tool(t, "kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379", "--cert-dir="+c.dir,
		"--bind-address="+Address, "--advertise-address="+Address, "--service-cluster-ip-range=10.79.0.0/24",
		"--token-auth-file="+tokens, "--authorization-mode=RBAC", "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=test", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--enable-priority-and-fairness=false", "--watch-cache=false")
	testbed.Until(t, func() error {
		authority, err := os.ReadFile(c.dir + "/apiserver.crt")
		if err != nil {
			return err
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		_, err = c.Do(http.MethodGet, "/readyz", "")
		return err
	})
}

func (c *Cluster) writeKubeconfig(t *testing.T, current string) string {
	t.Helper()
	return testbed.Write(t, c.dir+"/"+current+".kubeconfig", `apiVersion: v1
kind: Config
current-context: `+current+`
clusters: [{name: test, cluster: {server: "`+server+`", certificate-authority: `+c.dir+`/apiserver.crt}}]
users: [{name: admin, user: {token: admin}}, {name: ebb, user: {token: ebb}}, {name: stranger, user: {token: expired}}]
contexts:
- {name: admin, context: {cluster: test, user: admin}}
- {name: ebb, context: {cluster: test, user: ebb}}
- {name: stranger, context: {cluster: test, user: stranger}}
`)
}

// Do makes a request as the administrator. A body is YAML, or for PATCH a JSON merge patch. The error
// of an answer other than a success begins with its status code.
func (c *Cluster) Do(method, path, body string) ([]byte, error) {
	req, err := http.NewRequest(method, server+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer admin")
	req.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%d for %s %s: %s", resp.StatusCode, method, path, data)
	}
	return data, err
}

// Must is Do for a request that has to succeed.
func (c *Cluster) Must(t *testing.T, method, path, body string) string {
	t.Helper()
	data, err := c.Do(method, path, body)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Get reads an object.
func (c *Cluster) Get(path string, into any) error {
	data, err := c.Do(http.MethodGet, path, "")
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Create adds an object to the collection at path.
func (c *Cluster) Create(t *testing.T, path, object string) {
	t.Helper()
	// A comment in front keeps YAML in braces from being taken for JSON.
	c.Must(t, http.MethodPost, path, "# YAML\n"+object)
}

// Grant creates the account and roles of a file, for the namespace default.
func (c *Cluster) Grant(t *testing.T, file string) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	const rbac = "/apis/rbac.authorization.k8s.io/v1"
	for object := range strings.SplitSeq(string(data), "\n---\n") {
		_, rest, _ := strings.Cut(object, "\nkind: ")
		kind, _, _ := strings.Cut(rest, "\n")
		c.Create(t, map[string]string{
			"ServiceAccount": Default + "/serviceaccounts",
			"Role":           rbac + "/namespaces/default/roles", "RoleBinding": rbac + "/namespaces/default/rolebindings",
			"ClusterRole": rbac + "/clusterroles", "ClusterRoleBinding": rbac + "/clusterrolebindings",
		}[kind], object)
	}
}

// Default is the path of the namespace default.
const Default = "/api/v1/namespaces/default"

// Object is what tests read of any object.
type Object struct {
	Metadata struct {
		Name, UID, DeletionTimestamp string
		Labels                       map[string]string
	}
	Spec   struct{ VolumeName string }
	Status struct{ Phase string }
}

// List returns the objects of a resource in the namespace default that have the labels.
func (c *Cluster) List(t *testing.T, resource, selector string) []Object {
	t.Helper()
	path := Default + "/" + resource
	if resource == "poddisruptionbudgets" {
		path = "/apis/policy/v1/namespaces/default/" + resource
	}
	var found struct{ Items []Object }
	if err := c.Get(path+"?labelSelector="+selector, &found); err != nil {
		t.Fatal(err)
	}
	return found.Items
}

// Folder returns the folder on the node that holds a claim's data, or "" if there is no such claim.
func (c *Cluster) Folder(claim string) string {
	var bound Object
	var volume struct {
		Spec struct{ HostPath struct{ Path string } }
	}
	if c.Get(Default+"/persistentvolumeclaims/"+claim, &bound) != nil || c.Get("/api/v1/persistentvolumes/"+bound.Spec.VolumeName, &volume) != nil {
		return ""
	}
	return volume.Spec.HostPath.Path
}
