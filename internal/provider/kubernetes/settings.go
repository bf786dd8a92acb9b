package kubernetes

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

type settings struct {
	// Kubeconfig is the file to read in place of KUBECONFIG and ~/.kube/config.
	Kubeconfig   string          `json:"kubeconfig,omitempty"`
	Context      string          `json:"context,omitempty"`
	Namespace    string          `json:"namespace,omitempty"`
	StorageClass string          `json:"storageClass,omitempty"`
	PodTemplate  json.RawMessage `json:"podTemplate,omitempty"`
}

// New returns the provider's settings.
func New() adapter.ProviderSettings { return &settings{} }

func (c *settings) Open(env adapter.Env) (model.Provider, error) {
	return &provider{settings: *c, env: env, watches: map[model.GroupKey]*podWatch{}}, nil
}

func (c *settings) Describe(g *model.GroupSpec) (d adapter.Description) {
	g.Traits.RunsUnits, g.Traits.CanStop, g.Traits.CanStart = true, true, true
	g.Traits.Site = fmt.Sprintf("%q %q %q", c.Kubeconfig, c.Context, c.Namespace)
	d.Shape = g.Traits.Site + " " + string(c.PodTemplate)
	if c.Namespace != "" && len(validation.IsDNS1123Label(c.Namespace)) > 0 {
		d.Refuse("provider.namespace", fmt.Sprintf("%q is not the name of a namespace", c.Namespace), "use lower-case letters, digits and -")
	}
	if g.Hosts != "" {
		d.Refuse("hosts", "Kubernetes places Pods itself", "remove it, and use a nodeSelector in podTemplate")
	}
	if g.SSH != nil {
		d.Refuse("ssh", "Pods cannot be hosts", "remove it")
	}
	if len(g.Properties) > 0 {
		d.Refuse("provider.properties", "the kubernetes provider takes no properties", "put settings of the Pod in podTemplate")
	}
	checkUnits(g, &d)
	checkVolumes(g, &d)
	checkTemplate(c.PodTemplate, &d)
	return d
}

func checkUnits(g *model.GroupSpec, d *adapter.Description) {
	if len(g.Units) == 0 {
		d.Refuse("units", "the kubernetes provider needs a unit to run", "add units: {main: {image: NAME}}")
	}
	for _, u := range g.Units {
		key := "units." + u.Name
		switch {
		case u.UnitFile != "":
			d.Refuse(key+".unitFile", "a container has no unit file", "use image and command, or the systemd provider")
		case u.Image == "":
			d.Refuse(key+".image", "unit "+u.Name+" needs an image", "add units: {"+u.Name+": {image: NAME}}")
		case len(validation.IsDNS1123Label(u.Name)) > 0:
			d.Refuse(key, u.Name+" cannot be the name of a container", "use lower-case letters, digits and -")
		}
		if _, _, err := userOf(u.User); err != nil && !strings.Contains(u.User, "{{") {
			d.Refuse(key+".user", err.Error(), "write UID or UID:GID")
		}
	}
}

var numericUser = regexp.MustCompile(`^([0-9]{1,9})(?::([0-9]{1,9}))?$`)

// userOf reads UID or UID:GID. What is not given is nil.
func userOf(user string) (uid, gid *int, err error) {
	if user == "" {
		return nil, nil, nil
	}
	m := numericUser.FindStringSubmatch(user)
	if m == nil {
		return nil, nil, fmt.Errorf("a Pod names its user by number, and %q is none", user)
	}
	number := func(digits string) *int {
		n, err := strconv.Atoi(digits)
		if err != nil {
			return nil
		}
		return &n
	}
	return number(m[1]), number(m[2]), nil
}

func checkVolumes(g *model.GroupSpec, d *adapter.Description) {
	taken := map[string]string{filesDir: "the folder of files", "/": "the image"}
	for _, name := range slices.Sorted(maps.Keys(g.Volumes)) {
		key, at := "volumes."+name, mountPoint(g, name)
		switch {
		case g.Volumes[name].Within != "":
			d.Refuse(key+".within", "a claim cannot lie within another", "remove it")
		case !path.IsAbs(at):
			d.Refuse(key+".path", "a volume cannot be mounted at "+at, "write an absolute path such as /var/lib/"+name)
		case taken[at] != "":
			d.Refuse(key+".path", taken[at]+" is mounted at "+at+" too", "give the volume a path of its own")
		}
		taken[at] = "volume " + name
	}
}

func mountPoint(g *model.GroupSpec, volume string) string {
	if at := g.Volumes[volume].Path; at != "" {
		return path.Clean(at)
	}
	return "/ebb/volumes/" + volume
}

// checkTemplate leaves the fields that it does not know to the API server, which refuses a wrong one.
func checkTemplate(raw json.RawMessage, d *adapter.Description) {
	const key = "provider.podTemplate"
	t, err := parseTemplate(raw)
	if err != nil {
		d.Refuse(key, err.Error(), "write it as {metadata: {labels, annotations}, spec: {...}}")
		return
	}
	for _, field := range []string{"restartPolicy", "terminationGracePeriodSeconds", "activeDeadlineSeconds"} {
		if t.Spec.other[field] != nil {
			d.Refuse(key+".spec."+field, "ebb decides when a Pod starts and stops, so "+field+" cannot be set", "remove it; see a unit's restart, and removal.stopTimeout")
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(t.Metadata.Labels)), slices.Sorted(maps.Keys(t.Metadata.Annotations))) {
		if strings.HasPrefix(name, ownPrefix) {
			d.Refuse(key+".metadata", "names that begin with "+ownPrefix+" are ebb's, as "+name+" does", "rename it")
		}
	}
}
