// Package render expands the templates of a spec for one instance.
package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"example.com/ebb/internal/core/model"
)

const maxOutput = 8 << 20

// Peer is an instance as a template sees it.
type Peer struct {
	Name, ID, Group, Address, Zone string
	Ports                          map[string]int
	// Publish holds the settings that it publishes. Only the instances of a link have them.
	Publish map[string]string
}

// Link is a group that the instance's group needs.
type Link struct {
	Instances []Peer
	// Publish holds the settings of its oldest serving instance.
	Publish map[string]string

	roster model.Roster
	source Source
}

// Data is what a template can name. Peers and links are worked out only if it does.
type Data struct {
	Stack, Group, Name, ID, Address, Zone, Revision string

	Ports   map[string]int
	Volumes map[string]string
	// Files is the folder that holds the instance's rendered files.
	Files string
	// Artifacts maps a name to a path on the instance's machine.
	Artifacts map[string]string
	Host      Peer

	scene *model.Scene
	in    *model.Instance
	// source is set only while a file is expanded.
	source Source
	// publishing keeps a published setting from following links in a circle.
	publishing bool
}

// For returns the data of an instance of the scene.
func For(scene *model.Scene, in *model.Instance) *Data {
	d := &Data{
		Stack: in.Group.Stack(), Group: in.Group.Name(), Name: in.Name, ID: in.ID, Address: in.Address, Zone: in.Zone,
		Revision: in.Revision, Ports: in.Ports, Volumes: make(map[string]string, len(in.Volumes)), scene: scene, in: in,
	}
	for name, v := range in.Volumes {
		d.Volumes[name] = v.Path
	}
	if in.Host != "" {
		for _, r := range scene.Related {
			if host := r.Find(in.Host); host != nil {
				d.Host = peerOf(host)
			}
		}
	}
	return d
}

func peerOf(in *model.Instance) Peer {
	return Peer{Name: in.Name, ID: in.ID, Group: in.Group.Name(), Address: in.Address, Zone: in.Zone, Ports: in.Ports}
}

// Links returns the groups that this one needs, by name, each with its serving instances.
func (d *Data) Links() (map[string]Link, error) {
	if d.publishing {
		return nil, errors.New("a published setting cannot use .Links")
	}
	links := map[string]Link{}
	for _, r := range d.scene.Related {
		name := r.Group.Key.Name()
		if !d.needs(name) {
			continue
		}
		link, scene := Link{roster: r, source: d.source}, &model.Scene{Roster: r}
		for _, in := range r.Serving() {
			peer := peerOf(in)
			var err error
			if peer.Publish, err = publish(scene, in); err != nil {
				return nil, err
			}
			link.Instances = append(link.Instances, peer)
		}
		if len(link.Instances) > 0 {
			link.Publish = link.Instances[0].Publish
		} else {
			link.Publish, _ = publish(scene, sample(r.Group, 0)) // what fails without an instance is left out
		}
		links[name] = link
	}
	return links, nil
}

// needs also counts the links of older revisions, whose instances still run with their templates.
func (d *Data) needs(name string) bool {
	g := d.scene.Group
	older := g.Older[d.Revision]
	return slices.Contains(g.Spec.Needs, name) || older != nil && slices.Contains(older.Needs, name)
}

func publish(scene *model.Scene, in *model.Instance) (map[string]string, error) {
	settings := scene.Group.Spec.Publish
	if len(settings) == 0 {
		return nil, nil
	}
	d := For(scene, in)
	d.publishing = true
	published := make(map[string]string, len(settings))
	for key, text := range settings {
		value, err := d.Text(text)
		if err != nil {
			return published, fmt.Errorf("publish.%s of %s: %w", key, in.Group.Name(), err)
		}
		published[key] = value
	}
	return published, nil
}

// Text expands one template.
func (d *Data) Text(text string) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	t, err := compile(text)
	if err != nil {
		return "", err
	}
	return d.execute(t)
}

func compile(text string) (*template.Template, error) {
	t, err := template.New("t").Option("missingkey=error").Funcs(functions()).Parse(text)
	return t, plain(err)
}

func (d *Data) execute(t *template.Template) (string, error) {
	var out bounded
	err := t.Execute(&out, d)
	return out.String(), plain(err)
}

// List expands each template of an argument list.
func (d *Data) List(texts []string) ([]string, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	expanded := make([]string, len(texts))
	for i, text := range texts {
		var err error
		if expanded[i], err = d.Text(text); err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// JSON expands each string of a document, and leaves all else as it is written.
func (d *Data) JSON(doc json.RawMessage) (json.RawMessage, error) {
	if !bytes.Contains(doc, []byte("{{")) {
		return doc, nil
	}
	var failure error
	expanded := jsonString.ReplaceAllFunc(doc, func(quoted []byte) []byte {
		var text string
		err := json.Unmarshal(quoted, &text)
		if err == nil {
			text, err = d.Text(text)
		}
		if err == nil {
			quoted, err = json.Marshal(text)
		}
		failure = errors.Join(failure, err)
		return quoted
	})
	return expanded, failure
}

var (
	jsonString  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	errorPrefix = regexp.MustCompile(`template: t:[\d:]+ (executing "t" at )?| in type \*?render\.\w+|error calling \w+: `)
)

// plain drops from an error the names that mean nothing to the spec's author.
func plain(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(errorPrefix.ReplaceAllString(err.Error(), ""))
}

type bounded struct{ strings.Builder }

func (b *bounded) Write(p []byte) (int, error) {
	if b.Len()+len(p) > maxOutput {
		return 0, fmt.Errorf("it expands to more than %d MiB", maxOutput>>20)
	}
	return b.Builder.Write(p)
}
