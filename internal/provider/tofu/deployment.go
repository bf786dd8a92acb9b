package tofu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// deployment is one state, locked for a call.
type deployment struct {
	record
	p     *provider
	key   string
	found bool
	// dir is its working folder, and specDir the base of the spec's relative paths.
	dir     string
	specDir string
	unlock  func()
}

// open locks a state, and stores the outcome of any run that a controller left behind.
func (p *provider) open(ctx context.Context, key, specDir string) (*deployment, error) {
	d := &deployment{p: p, key: key, specDir: specDir, dir: filepath.Join(p.env.Home, "tofu", "work", stateName(key))}
	var err error
	if d.unlock, err = lockFolder(ctx, d.dir); err != nil {
		return nil, err
	}
	if err = d.outlastOrphan(ctx); err == nil {
		d.record, d.found, err = p.record(ctx, key)
	}
	if err == nil && d.Run != "" {
		err = d.recover(ctx)
	}
	if err != nil {
		d.unlock()
		return nil, err
	}
	return d, nil
}

func (d *deployment) close() {
	if !d.found {
		_ = os.RemoveAll(d.dir) // Nothing in it is needed.
	}
	d.unlock()
}

func (d *deployment) save(ctx context.Context) error {
	data, err := json.Marshal(d.record)
	if err != nil {
		return err
	}
	d.found = true
	return d.p.env.Blobs.Put(ctx, d.key, data)
}

func (d *deployment) storedInput(ctx context.Context) (in input, err error) {
	data, err := d.p.getPacked(ctx, inputKey(d.key))
	if err == nil {
		err = json.Unmarshal(data, &in)
	}
	if err != nil {
		return in, fmt.Errorf("cannot read the stored module of %s: %w", d.Name, err)
	}
	return in, nil
}

// change says what an apply takes over, and what it must not do.
type change struct {
	imports map[string]string
	// forbid lists actions that no resource may undergo. The remedy is shown if one would.
	forbid []string
	remedy string
}

func (d *deployment) apply(ctx context.Context, in input, c change) error {
	if len(d.Resources) > 0 || len(d.Doubts) > 0 {
		// A state stays in the backend where it began.
		stored, err := d.storedInput(ctx)
		if err != nil {
			return err
		}
		in.Backend = stored.Backend
	}
	digest := in.digest()
	imports, run := map[string]string{}, in
	if len(d.Doubts) > 0 && in.Module.declares(varRecovering) {
		run.Variables = maps.Clone(in.Variables)
		run.Variables[varRecovering] = json.RawMessage("true")
	} else {
		imports = d.Doubts.withIDs()
	}
	maps.Copy(imports, c.imports)
	if err := d.setUp(ctx, run, imports); err != nil {
		return err
	}
	args := []string{"apply", "-json", "-input=false", "-auto-approve"}
	if len(imports) > 0 || len(c.forbid) > 0 || len(d.Doubts) > 0 {
		if err := d.review(ctx, c); err != nil {
			return err
		}
		args = []string{"apply", "-json", "-input=false", filepath.Join("..", planFile)}
	}
	data, err := json.Marshal(in)
	if err != nil {
		return err
	}
	if err := d.p.putPacked(ctx, inputKey(d.key), data); err != nil {
		return err
	}
	d.Digest = ""
	if err := d.mutate(ctx, true, args...); err != nil {
		return d.Doubts.explain(err)
	}
	d.Applied, d.Digest, d.Doubts = true, digest, nil
	return d.save(ctx)
}

// review saves a plan, and fails if it does what must not be done.
func (d *deployment) review(ctx context.Context, c change) error {
	plan, err := d.read(ctx, "plan", "-json", "-input=false", "-out="+filepath.Join("..", planFile))
	if err != nil {
		return d.Doubts.explain(err)
	}
	for _, step := range plan.planned {
		_, imported := c.imports[step.address]
		switch {
		case d.Doubts.cover(step.address) && (step.action == "create" || step.action == "replace"):
			return d.Doubts.explain(fmt.Errorf("ebb will not create %s a second time", step.address))
		case imported && step.action == "replace":
			return fmt.Errorf("the module would replace the imported %s: make it describe the resource as it is", step.address)
		case slices.Contains(c.forbid, step.action):
			return fmt.Errorf("the change would %s %s: %s", step.action, step.address, c.remedy)
		}
	}
	return nil
}

// destroy destroys the resources with the module that made them, unless the newest module protects one.
// If that fails it tries the newest, so that a fault or a guard in the old one can be taken out.
func (d *deployment) destroy(ctx context.Context, newest module) error {
	if !d.found {
		return nil
	}
	if err := guardsOf(newest).check(d.record); err != nil {
		return err
	}
	if len(d.Resources) > 0 {
		in, err := d.storedInput(ctx)
		if err != nil {
			return err
		}
		err = d.destroyWith(ctx, in)
		if err != nil && ctx.Err() == nil && newest != nil && newest.digest() != in.Module.digest() {
			if in.Module = newest; d.destroyWith(ctx, in) == nil {
				err = nil
			}
		}
		if err != nil {
			return err
		}
	}
	if len(d.Doubts) > 0 {
		d.p.warn(d.Group, fmt.Sprintf("%s may have leaked %s: look for it by hand", d.Name, d.Doubts))
	}
	for _, key := range []string{stateKey(d.key), inputKey(d.key), d.key} {
		if err := d.p.env.Blobs.Delete(ctx, key); err != nil {
			return err
		}
	}
	d.found = false
	return nil
}

func (d *deployment) destroyWith(ctx context.Context, in input) error {
	if err := d.setUp(ctx, in, nil); err != nil {
		return err
	}
	if err := d.mutate(ctx, false, "destroy", "-json", "-input=false", "-auto-approve"); err != nil {
		return err
	}
	if len(d.Resources) > 0 {
		return errors.New("the state still has " + strings.Join(d.Resources, ", "))
	}
	return nil
}

func (p *provider) warn(group model.GroupKey, message string) {
	if p.env.Warn != nil {
		p.env.Warn(group, message)
	}
}
