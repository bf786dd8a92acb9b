package tofu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// idMark stands for the name of each state in the settings of a backend.
const idMark = "{id}"

type settings struct {
	Module       string `json:"module"`
	VolumeModule string `json:"volumeModule,omitempty"`
	SharedModule string `json:"sharedModule,omitempty"`
	// Init is a script that the first-boot script ends with.
	Init      string                 `json:"init,omitempty"`
	Env       map[string]model.Value `json:"env,omitempty"`
	Binary    string                 `json:"binary,omitempty"`
	PluginDir string                 `json:"pluginDir,omitempty"`
	Backend   json.RawMessage        `json:"backend,omitempty"`
	// Import maps an instance's name to the resources that it takes over, as address and ID.
	Import     map[string]map[string]string `json:"import,omitempty"`
	Parallel   int                          `json:"parallel"`
	DriftEvery model.Duration               `json:"driftEvery"`

	Contents contents `json:"contents" spec:"-"`
	sources  *adapter.Sources
}

func (c *settings) UseSources(sources *adapter.Sources) { c.sources = sources }

// contents is what the paths held when the spec was read.
type contents struct {
	Instance module `json:"instance"`
	Volume   module `json:"volume,omitempty"`
	Shared   module `json:"shared,omitempty"`
	Init     string `json:"init,omitempty"`
}

// New returns the provider's settings with their defaults.
func New() adapter.ProviderSettings {
	return &settings{Parallel: 8, DriftEvery: model.Duration(time.Hour)}
}

func (c *settings) Open(env adapter.Env) (model.Provider, error) {
	p := &provider{settings: *c, env: env, slots: make(chan struct{}, max(c.Parallel, 1))}
	p.drift.groups = map[model.GroupKey]*groupDrift{}
	p.drift.life, p.drift.end = context.WithCancel(context.Background())
	return p, nil
}

func (c *settings) Describe(g *model.GroupSpec) adapter.Description {
	var d adapter.Description
	if c.Module == "" {
		d.Refuse("provider.module", "the tofu provider needs a module", "add module: ./FOLDER")
	}
	c.capture(cmp.Or(c.sources, &adapter.Sources{Dir: g.Dir}), &d)
	if len(d.Problems) == 0 {
		c.checkProperties(g, &d)
	}
	c.checkGroup(g, &d)
	if _, err := backendBlock(c.Backend, ""); err != nil {
		d.Refuse("provider.backend", err.Error(), `write it as {type: s3, bucket: NAME, key: "ebb/{id}.tfstate"}`)
	}
	if c.Parallel < 1 {
		d.Refuse("provider.parallel", "at least one run must be allowed", "write 1 or more")
	}
	if c.DriftEvery <= 0 {
		d.Refuse("provider.driftEvery", "checks for drift need a pause between them", "write a duration such as 1h, or never")
	}
	// Each listing is read from the store, and a record precedes every run.
	g.Traits.Exact = true
	g.Traits.CanStop = c.Contents.Instance.declares(varRunning)
	g.Traits.CanStart = g.Traits.CanStop
	d.Shape = strings.Join([]string{c.Contents.Instance.digest(), c.Contents.Shared.digest(), c.Contents.Init}, " ")
	return d
}

func (c *settings) capture(sources *adapter.Sources, d *adapter.Description) {
	c.Contents = contents{}
	for _, m := range []struct {
		key, path string
		into      *module
	}{
		{"module", c.Module, &c.Contents.Instance},
		{"volumeModule", c.VolumeModule, &c.Contents.Volume},
		{"sharedModule", c.SharedModule, &c.Contents.Shared},
	} {
		if m.path == "" {
			continue
		}
		var err error
		if *m.into, err = readModule(sources, m.path); err != nil {
			d.Refuse("provider."+m.key, fmt.Sprintf("cannot use %s: %v", m.path, err), "name a folder that holds the module's .tf files and little else")
		} else if m.into.hasBackend() {
			d.Refuse("provider."+m.key, m.path+" has a backend of its own, in which all instances would share one state",
				"remove the block, and use the setting backend if the states should not be in ebb's store")
		}
	}
	if c.Init != "" {
		script, err := sources.File(c.Init, maxModuleSize)
		if err != nil {
			d.Refuse("provider.init", fmt.Sprintf("cannot use %s: %v", c.Init, err), "name a shell script")
		}
		c.Contents.Init = string(script.Data)
		if c.Contents.Instance != nil && !c.Contents.Instance.declares(varInit) {
			d.Refuse("provider.init", "the module does not take the first-boot script", `declare variable "`+varInit+`" and pass it on as user data`)
		}
	}
}

func (c *settings) checkProperties(g *model.GroupSpec, d *adapter.Description) {
	properties, err := variablesOf(g.Properties)
	if err != nil {
		d.Refuse("provider.properties", err.Error(), "write {NAME: VALUE}")
	}
	instance, allOfInstance := c.Contents.Instance.variables()
	volume, allOfVolume := c.Contents.Volume.variables()
	shared, allOfShared := c.Contents.Shared.variables()
	declared, complete := slices.Concat(instance, volume, shared), allOfInstance && allOfVolume && allOfShared
	slices.Sort(declared)
	declared = slices.DeleteFunc(slices.Compact(declared), isOwnVariable)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		key := "provider.properties." + name
		switch {
		case isOwnVariable(name):
			d.Refuse(key, "variables that begin with ebb_ are set by ebb", "rename it")
		case complete && !slices.Contains(declared, name):
			d.Refuse(key, "the module has no variable "+name, "declare it, or use one of: "+cmp.Or(strings.Join(declared, ", "), "(none)"))
		case slices.Contains(shared, name) && strings.Contains(string(properties[name]), "{{"):
			d.Refuse(key, "the shared module takes "+name+", so it cannot differ between instances", "write it without a template")
		}
	}
}

func (c *settings) checkGroup(g *model.GroupSpec, d *adapter.Description) {
	if len(g.Units) > 0 {
		d.Refuse("units", "the tofu provider makes machines and runs no units", "put the units, and any flavor that brings one, in another group whose hosts is this one")
	}
	if g.Hosts != "" {
		d.Refuse("hosts", "the tofu provider runs on the controller", "remove it")
	}
	if len(g.Volumes) > 0 && c.VolumeModule == "" {
		d.Refuse("volumes", "a volume needs a state of its own to outlive its instance", "add volumeModule: ./FOLDER to the provider")
	}
	for _, name := range slices.Sorted(maps.Keys(g.Volumes)) {
		if g.Volumes[name].Within != "" {
			d.Refuse("volumes."+name+".within", "the tofu provider cannot put one volume within another", "remove it")
		}
	}
}

// backendBlock turns the backend setting into the content of a backend block, for the state of that name.
func backendBlock(setting json.RawMessage, state string) (map[string]any, error) {
	if len(setting) == 0 {
		return map[string]any{"local": map[string]string{"path": filepath.Join("..", stateFile)}}, nil
	}
	if !strings.Contains(string(setting), idMark) {
		return nil, fmt.Errorf("no setting of the backend has %s in it, so all instances would share one state", idMark)
	}
	var config map[string]json.RawMessage
	var kind string
	err := json.Unmarshal([]byte(strings.ReplaceAll(string(setting), idMark, state)), &config)
	if err != nil || json.Unmarshal(config["type"], &kind) != nil || kind == "" {
		return nil, errors.New("the backend needs a type")
	}
	delete(config, "type")
	return map[string]any{kind: config}, nil
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
