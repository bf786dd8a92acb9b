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
	"syscall"
	"time"
)

// The files of a working folder. All but the module's own lie beside its folder.
const (
	moduleDir = "module"
	dataDir   = "data"
	stateFile = "terraform.tfstate"
	planFile  = "plan"
	// readyFile names the input that the folder was initialised for.
	readyFile = "ready"
	// runFile names the last run that could change the state, and logFile has its output.
	runFile = "run"
	logFile = "run.log"
	// readFile has the output of the last other run.
	readFile = "read.log"
	errFile  = "stderr.log"
	pidFile  = "pid"

	// varsFile is in the module's folder, where every command of every version loads it: before 1.10 the
	// apply of a saved plan refuses -var-file. Such files load in the order of their names, so it wins.
	varsFile = "~ebb.auto.tfvars.json"
)

func (d *deployment) path(name ...string) string {
	return filepath.Join(append([]string{d.dir}, name...)...)
}

func (d *deployment) write(name string, data []byte) error {
	return os.WriteFile(d.path(name), data, 0o600)
}

func (d *deployment) writeJSON(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return d.write(name, data)
}

// setUp makes the working folder hold the input and the stored state, whatever it held before.
func (d *deployment) setUp(ctx context.Context, in input, imports map[string]string) error {
	stored, err := d.p.getPacked(ctx, stateKey(d.key))
	if err != nil {
		return err
	}
	if len(in.Backend) == 0 && len(stored) == 0 && len(d.Resources) > 0 {
		return fmt.Errorf("the state of %s is missing from ebb's store", d.Name)
	}
	if err := d.write(stateFile, stored); err != nil {
		return err
	}
	importFile := filepath.Join(moduleDir, "ebb_import.tf.json")
	if err := os.RemoveAll(d.path(importFile)); err != nil {
		return err
	}
	if err := d.initialise(ctx, in); err != nil || len(imports) == 0 {
		return err
	}
	var blocks []map[string]string
	literal := strings.NewReplacer("${", "$${", "%{", "%%{")
	for _, address := range slices.Sorted(maps.Keys(imports)) {
		blocks = append(blocks, map[string]string{"to": address, "id": literal.Replace(imports[address])})
	}
	return d.writeJSON(importFile, map[string]any{"import": blocks})
}

// initialise gives the module its variables, and runs init unless it has been run for the same input.
func (d *deployment) initialise(ctx context.Context, in input) error {
	writeVariables := func() error { return d.writeJSON(filepath.Join(moduleDir, varsFile), in.Variables) }
	// A property can name the source or the version of a module that this one calls.
	needs := input{Module: in.Module, Variables: maps.Clone(in.Variables)}
	maps.DeleteFunc(needs.Variables, func(name string, _ json.RawMessage) bool { return isOwnVariable(name) })
	ready := needs.digest() + string(in.Backend) + d.p.Binary + d.p.PluginDir
	if was, _ := os.ReadFile(d.path(readyFile)); string(was) == ready {
		return writeVariables()
	}
	backend, err := backendBlock(in.Backend, stateName(d.key))
	if err != nil {
		return err
	}
	err = errors.Join(os.RemoveAll(d.path(readyFile)), os.RemoveAll(d.path(moduleDir)), in.Module.unpack(d.path(moduleDir)), writeVariables(),
		d.writeJSON(filepath.Join(moduleDir, "ebb_override.tf.json"), map[string]any{"terraform": map[string]any{"backend": backend}}))
	if err != nil {
		return err
	}
	args := []string{"init", "-no-color", "-input=false", "-reconfigure"}
	if d.p.PluginDir != "" {
		args = append(args, "-plugin-dir="+within(d.specDir, d.p.PluginDir))
	} else {
		// Terraform's plugin cache does not bear two inits at once.
		unlock, err := lockFolder(ctx, d.p.pluginCache())
		if err != nil {
			return err
		}
		defer unlock()
	}
	if _, err := d.read(ctx, args...); err != nil {
		return err
	}
	return d.write(readyFile, []byte(ready))
}

func (p *provider) pluginCache() string { return filepath.Join(p.env.Home, "tofu", "plugins") }

// lockFolder makes a folder and locks it. The lock is the system's because providers with different
// settings work on the same states. Its holder may remove the folder.
func lockFolder(ctx context.Context, dir string) (unlock func(), err error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if unlock, err = tryLock(dir); err == nil {
			return unlock, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another run in %s had not finished: %w", dir, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

func tryLock(dir string) (unlock func(), err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		locked, _ := folder.Stat()
		if current, _ := os.Stat(dir); !os.SameFile(locked, current) {
			err = os.ErrNotExist
		}
	}
	if err != nil {
		folder.Close()
		return nil, err
	}
	return func() { folder.Close() }, nil
}
