package kubernetes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/ebb/internal/core/model"
)

// place is where a group's objects are. The context is empty for the cluster that ebb runs in.
type place struct {
	Context   string `json:"context"`
	Namespace string `json:"namespace"`
}

// cluster is a client for one place.
type cluster struct {
	place
	config *rest.Config
	client dynamic.Interface
	// inside says that the controller runs in a Pod of this cluster, and so can reach others.
	inside bool
	// pinned says that the place needs no storing, or has been stored.
	pinned bool
}

// connect reads the kubeconfig afresh, so that renewed credentials take effect. Connections are kept
// by client-go.
//
// A group whose spec leaves out the context or the namespace stays where it was first made. If it
// followed the kubeconfig, a `kubectl config use-context` would make all its instances look gone.
func (p *provider) connect(ctx context.Context, group model.GroupKey, dir string) (*cluster, error) {
	c := &cluster{place: place{p.Context, p.Namespace}, pinned: p.Context != "" && p.Namespace != ""}
	if !c.pinned {
		data, found, err := p.env.Blobs.Get(ctx, p.pinKey(group))
		if c.pinned = found; err == nil && found {
			err = json.Unmarshal(data, &c.place)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read where %s lives: %w", group, err)
		}
	}
	err := c.load(p.kubeconfig(dir))
	if err == nil {
		// The controller bounds its own calls.
		c.config.QPS, c.config.UserAgent, c.config.WarningHandler = -1, "ebb", rest.NoWarnings{}
		c.client, err = dynamic.NewForConfig(c.config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to Kubernetes: %w", err)
	}
	return c, nil
}

func (p *provider) kubeconfig(dir string) string {
	if rest, ok := strings.CutPrefix(p.Kubeconfig, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	if p.Kubeconfig == "" || filepath.IsAbs(p.Kubeconfig) {
		return p.Kubeconfig
	}
	return filepath.Join(dir, p.Kubeconfig)
}

func (c *cluster) load(file string) error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = file, nil
	all, err := rules.Load()
	if err != nil {
		return err
	}
	if !c.pinned {
		c.Context = cmp.Or(c.Context, all.CurrentContext)
	}
	switch chosen := all.Contexts[c.Context]; {
	case c.Context == "":
		return c.loadInside()
	case chosen == nil:
		return fmt.Errorf("the controller's kubeconfig has no context %q", c.Context)
	default:
		c.Namespace = cmp.Or(c.Namespace, chosen.Namespace, "default")
	}
	c.config, err = clientcmd.NewNonInteractiveClientConfig(*all, c.Context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	return err
}

func (c *cluster) loadInside() (err error) {
	if c.config, err = rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
		return errors.New("the controller has no kubeconfig with a current context, and does not run in a Pod: set the provider's kubeconfig or context")
	} else if err != nil {
		return err
	}
	own, _ := os.ReadFile(filepath.Join(filepath.Dir(c.config.BearerTokenFile), "namespace"))
	c.Namespace, c.inside = cmp.Or(c.Namespace, strings.TrimSpace(string(own)), "default"), true
	return nil
}

func (p *provider) pinKey(group model.GroupKey) string {
	site := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", p.Kubeconfig, p.Context, p.Namespace))
	return fmt.Sprintf("kubernetes/place/%s/%x", group, site[:8])
}

// pin stores the place, before anything is made there.
func (p *provider) pin(ctx context.Context, c *cluster, group model.GroupKey) error {
	if c.pinned {
		return nil
	}
	data, _ := json.Marshal(c.place) // two strings
	return p.env.Blobs.Put(ctx, p.pinKey(group), data)
}

// unpinIfEmpty forgets the place once no instance or volume of the group is left in it.
func (p *provider) unpinIfEmpty(ctx context.Context, c *cluster, group model.GroupKey) error {
	if p.Context != "" && p.Namespace != "" || !c.pinned {
		return nil
	}
	// A create under way is about to fill it again.
	if !p.creating.TryLock() {
		return nil
	}
	defer p.creating.Unlock()
	for _, k := range []kind{services, claims} {
		if left, _, err := list[object](ctx, c, k, selectorOf(group)); err != nil || len(left) > 0 {
			return err
		}
	}
	return p.env.Blobs.Delete(ctx, p.pinKey(group))
}
