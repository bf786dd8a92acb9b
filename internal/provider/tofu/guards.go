package tofu

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/volumeguard"
)

// The group's newest modules decide what prevent_destroy protects, whichever module made a resource.
// So a guard holds from the moment that it is added, and ends when it is taken out.

// CanDestroy refuses an instance that has a protected resource.
func (p *provider) CanDestroy(ctx context.Context, s *model.Subject, present *model.GroupSpec) error {
	d, err := p.open(ctx, instanceKey(s.Group, s.ID), s.Dir)
	if err != nil {
		return err
	}
	defer d.close()
	if len(d.Resources) == 0 {
		return nil
	}
	found := guardsOf(p.Contents.Instance)
	if err := found.check(d.record); err != nil {
		return err
	}
	if s.Reason == model.ForDestroy && len(s.Volumes) == 0 { // otherwise the shared resources stay for those
		shared, _, err := p.record(ctx, sharedKey(s.Group))
		if err := errors.Join(err, guardsOf(p.Contents.Shared).check(shared)); err != nil {
			return err
		}
	}
	if !found.incomplete {
		return nil
	}
	return d.planDestroy(ctx, p.Contents.Instance, present)
}

// planDestroy asks tofu about the guards that ebb cannot read.
func (d *deployment) planDestroy(ctx context.Context, newest module, present *model.GroupSpec) error {
	in, err := d.storedInput(ctx)
	if err != nil {
		return err
	}
	properties, err := variablesOf(present.Properties)
	if err != nil {
		return err
	}
	for name, value := range properties {
		if _, had := in.Variables[name]; newest.declares(name) && (!had || !strings.Contains(string(value), "{{")) {
			in.Variables[name] = value
		}
	}
	in.Module = newest
	if err := d.setUp(ctx, in, nil); err != nil {
		return err
	}
	_, err = d.read(ctx, "plan", "-destroy", "-refresh=false", "-lock=false", "-json", "-input=false")
	if err != nil && strings.Contains(err.Error(), "prevent_destroy") {
		return model.Refusef("%v", err)
	}
	return err
}

// CanDeleteVolume refuses a volume that is protected, or that an instance of any group has.
func (p *provider) CanDeleteVolume(ctx context.Context, v *model.Volume) error {
	volume, found, err := p.record(ctx, volumeKey(v.ID))
	if err != nil || !found {
		return err
	}
	instances, err := p.records(ctx, keyPrefix+"instance/")
	if err != nil {
		return err
	}
	for _, r := range instances {
		if err := volumeguard.CheckManifest(v, r.Manifest); err != nil {
			return err
		}
	}
	return guardsOf(p.Contents.Volume).check(volume)
}

// guards is what a module's source says about prevent_destroy.
type guards struct {
	// resources are the addresses of the protected ones, without indexes.
	resources []string
	// renames says that the module has a moved block, so the state may know them by other addresses.
	renames bool
	// incomplete says that there may be more: in a module from elsewhere, or behind an expression.
	incomplete bool
}

// withoutKeys turns the address of a resource's instance, such as module.a["x"].b.c[0], into that of its block.
func withoutKeys(address string) string {
	steps, faults := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos)
	if faults.HasErrors() {
		return address
	}
	names := []string{steps.RootName()}
	for _, step := range steps {
		if attribute, ok := step.(hcl.TraverseAttr); ok {
			names = append(names, attribute.Name)
		}
	}
	return strings.Join(names, ".")
}

func (g *guards) check(r record) error {
	for _, address := range r.Resources {
		if slices.Contains(g.resources, withoutKeys(address)) || g.renames && len(g.resources) > 0 {
			return model.Refusef("%s of %s is protected by prevent_destroy in the module; to let it go, take that out and apply", address, r.Name)
		}
	}
	return nil
}

func guardsOf(m module) *guards {
	g := &guards{}
	g.read(m, []string{"."}, "")
	return g
}

// read adds the guards of the last of the folders, each of which calls the next.
func (g *guards) read(m module, folders []string, prefix string) {
	folder := folders[len(folders)-1]
	body, complete := m.parse(folder)
	g.incomplete = g.incomplete || !complete || len(m.sources(folder)) == 0 && prefix != ""
	g.renames = g.renames || len(g.blocks(body, "moved")) > 0
	for _, resource := range g.blocks(body, "resource", "type", "name") {
		for _, lifecycle := range g.blocks(resource.Body, "lifecycle") {
			if g.constant(lifecycle.Body, "prevent_destroy") == "true" {
				g.resources = append(g.resources, prefix+strings.Join(resource.Labels, "."))
			}
		}
	}
	for _, call := range g.blocks(body, "module", "name") {
		source := g.constant(call.Body, "source")
		local := strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../")
		if called := path.Join(folder, source); local && !slices.Contains(folders, called) {
			g.read(m, append(slices.Clone(folders), called), prefix+"module."+call.Labels[0]+".")
		} else {
			g.incomplete = true
		}
	}
}

func (g *guards) blocks(body hcl.Body, kind string, labels ...string) hcl.Blocks {
	blocks, complete := blocksOf(body, kind, labels...)
	g.incomplete = g.incomplete || !complete
	return blocks
}

// constant returns an attribute as text, or nothing if it is absent or only tofu can work it out.
func (g *guards) constant(body hcl.Body, name string) string {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}}) // it is optional
	attribute := content.Attributes[name]
	if attribute == nil {
		return ""
	}
	value, faults := attribute.Expr.Value(&hcl.EvalContext{})
	text, err := convert.Convert(value, cty.String)
	if faults.HasErrors() || err != nil || text.IsNull() || !text.IsKnown() {
		g.incomplete = true
		return ""
	}
	return text.AsString()
}
