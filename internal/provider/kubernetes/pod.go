package kubernetes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/ebb/internal/core/model"
)

// template is the user's part of a Pod.
type template struct {
	Metadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec part `json:"spec"`
}

// part is a piece of a Pod in the API's own fields, of which ebb reads only those that it adds to.
type part struct {
	other map[string]json.RawMessage
	// err is the first field that was not of the type that ebb needed.
	err error
}

func (p *part) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &p.other) }

func (p part) MarshalJSON() ([]byte, error) {
	if p.err != nil {
		return nil, p.err
	}
	return json.Marshal(p.other)
}

func (p *part) read(field string, into any) {
	if raw := p.other[field]; raw != nil && json.Unmarshal(raw, into) != nil && p.err == nil {
		p.err = fmt.Errorf("%s in podTemplate has the wrong type", field)
	}
}

func (p *part) set(field string, value any) {
	data, err := json.Marshal(value)
	if p.other == nil {
		p.other = map[string]json.RawMessage{}
	}
	p.other[field], p.err = data, errors.Join(p.err, err)
}

// prefer sets a field unless the user has.
func (p *part) prefer(field string, value any) {
	if p.other[field] == nil {
		p.set(field, value)
	}
}

// add puts items at the end of a list.
func (p *part) add(field string, items ...any) {
	var written []json.RawMessage
	p.read(field, &written)
	all := make([]any, 0, len(written)+len(items))
	for _, item := range written {
		all = append(all, item)
	}
	p.set(field, append(all, items...))
}

// within changes a nested part.
func (p *part) within(field string, change func(*part)) {
	var inner part
	p.read(field, &inner)
	change(&inner)
	p.set(field, inner)
}

func (p *part) name() (name string) {
	p.read("name", &name)
	return name
}

func parseTemplate(raw json.RawMessage) (t template, err error) {
	if len(raw) == 0 {
		return t, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&t); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return t, fmt.Errorf("%s cannot be %s", strings.TrimSuffix("podTemplate."+wrong.Field, "."), wrong.Value)
		}
		return t, fmt.Errorf("podTemplate has an %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	for _, field := range []string{"containers", "initContainers", "volumes"} {
		t.Spec.read(field, new([]part))
	}
	return t, t.Spec.err
}

// podFor lays the instance over the podTemplate of its own revision.
func podFor(s *model.Subject) (metav1.ObjectMeta, part, error) {
	meta := metaOf(s.Instance)
	var own settings
	if raw := s.Spec.Provider.Settings; len(raw) > 0 {
		if err := json.Unmarshal(raw, &own); err != nil {
			return meta, part{}, err
		}
	}
	t, err := parseTemplate(own.PodTemplate)
	if err != nil {
		return meta, part{}, err
	}
	maps.Copy(meta.Labels, t.Metadata.Labels)
	meta.Annotations = map[string]string{"kubectl.kubernetes.io/default-container": s.Units[0].Name, noteFiles: digestOfFiles(s.Units...)}
	maps.Copy(meta.Annotations, t.Metadata.Annotations)

	spec := t.Spec
	spec.set("restartPolicy", "Never")
	spec.set("terminationGracePeriodSeconds", graceOf(s))
	// The variables of a Service named etcd would pass for settings of etcd.
	spec.prefer("enableServiceLinks", false)
	spec.prefer("affinity", spread(s.Group))
	mounts := addVolumes(&spec, s)
	var written, containers []part
	spec.read("containers", &written)
	var names []string
	for i, u := range s.Units {
		var container part
		if at := slices.IndexFunc(written, func(c part) bool { return c.name() == u.Name }); at >= 0 {
			container = written[at]
			written = slices.Delete(written, at, at+1)
		}
		if err := fillContainer(&container, s, u, mounts); err != nil {
			return meta, spec, err
		}
		if names = append(names, u.Name); len(u.Files) > 0 {
			meta.Annotations[noteLoaded(u)] = digestOfFiles(u)
		}
		if i == 0 && s.Supervisable {
			addSwitch(&meta, &spec, &container)
		}
		if i == 0 || !u.Revives {
			containers = append(containers, container)
			continue
		}
		// Only a sidecar can be restarted by itself, and the kubelet ends it with the main unit.
		container.set("restartPolicy", "Always")
		spec.add("initContainers", container)
	}
	spec.set("containers", append(containers, written...))
	meta.Annotations[noteUnits] = strings.Join(names, ",")
	if uid, gid, _ := userOf(s.Units[0].User); uid != nil && len(s.Volumes) > 0 {
		if gid == nil {
			gid = uid
		}
		spec.within("securityContext", func(c *part) { c.prefer("fsGroup", gid) })
	}
	return meta, spec, spec.err
}

// spread asks the scheduler to keep a group's Pods on different nodes, and in different zones.
func spread(group model.GroupKey) fields {
	var terms []fields
	for _, key := range []string{"kubernetes.io/hostname", "topology.kubernetes.io/zone"} {
		terms = append(terms, fields{"weight": 100, "podAffinityTerm": fields{
			"topologyKey": key, "labelSelector": fields{"matchLabels": fields{labelStack: group.Stack(), labelGroup: group.Name()}},
		}})
	}
	return fields{"podAntiAffinity": fields{"preferredDuringSchedulingIgnoredDuringExecution": terms}}
}

func addVolumes(spec *part, s *model.Subject) (mounts []any) {
	for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
		id := claimName(s.Volumes[name].ID)
		spec.add("volumes", fields{"name": id, "persistentVolumeClaim": fields{"claimName": id}})
		mounts = append(mounts, fields{"name": id, "mountPath": mountedAt(s, name)})
	}
	files := filesOf(s.Units)
	if len(files) == 0 {
		return mounts
	}
	var items []fields
	for _, name := range slices.Sorted(maps.Keys(files)) {
		items = append(items, fields{"key": fileKey(name), "path": name})
	}
	spec.add("volumes", fields{"name": "ebb-files", "secret": fields{"secretName": nameOf(s.Instance), "items": items}})
	return append(mounts, fields{"name": "ebb-files", "mountPath": filesDir, "readOnly": true})
}

func fillContainer(c *part, s *model.Subject, u model.Unit, mounts []any) error {
	if u.Builtin {
		return fmt.Errorf("unit %s would run ebb's own binary, which is not in the Pod: give it a command", u.Name)
	}
	c.set("name", u.Name)
	c.set("image", u.Image)
	c.prefer("terminationMessagePolicy", "FallbackToLogsOnError")
	c.add("volumeMounts", mounts...)
	if len(u.Command) > 0 {
		command := make([]string, len(u.Command))
		for i, arg := range u.Command {
			command[i] = literal(arg)
		}
		c.set("command", command)
	}
	variables := map[string]fields{}
	for _, v := range append([]string{"EBB_FILES=" + filesDir}, u.Env...) {
		name, value, _ := strings.Cut(v, "=")
		variables[name] = fields{"name": name, "value": literal(value)}
	}
	for _, v := range u.Secrets {
		name, _, _ := strings.Cut(v, "=")
		variables[name] = fields{"name": name, "valueFrom": fields{"secretKeyRef": fields{"name": nameOf(s.Instance), "key": secretKey(u, name)}}}
	}
	var env []any
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, variables[name])
	}
	c.add("env", env...)
	uid, gid, err := userOf(u.User)
	if uid != nil {
		c.within("securityContext", func(sc *part) {
			if sc.set("runAsUser", uid); gid != nil {
				sc.set("runAsGroup", gid)
			}
		})
	}
	return errors.Join(err, c.err)
}

// literal keeps the kubelet from expanding $(NAME), and from halving $$.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }
