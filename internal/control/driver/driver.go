// Package driver makes the engine's calls in the real world, through a group's provider, its flavor
// and its hooks. It decides nothing.
package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/artifact"
	"example.com/ebb/internal/adapter/keylock"
	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Driver is safe for concurrent use.
type Driver struct {
	// Runner runs users' commands. It is that of the adapters, unless a simulation replaces it.
	Runner Runner
	// OnHook, if set, is told of runs of hooks. It must not block.
	OnHook func(model.Event)

	catalog  adapter.Catalog
	env      adapter.Env
	place    Place
	secrets  secrets
	accounts accounts
	ports    *ports
	folders  folders
	states   hookStates
	log      hookLog
	viewing  keylock.Set // by group

	descriptions descriptions

	mu        sync.Mutex
	providers map[string]model.Provider
	flavors   map[string]model.Flavor
	// newest holds each group's present provider settings.
	newest map[model.GroupKey]model.Adapter
	// probing holds a place for each probe that a group has under way.
	probing map[model.GroupKey]chan struct{}
}

// Runner runs commands, here or on hosts.
type Runner interface {
	Run(ctx context.Context, req command.Request) (model.Output, error)
	Forget(ctx context.Context, gone *model.Host)
}

// Place says where the controller runs.
type Place struct {
	// Machine is the ID of its machine.
	Machine string
	// Shared says that there may be controllers on other machines.
	Shared bool
}

// sees returns why this controller cannot reach what is local to a machine, or nil.
func (p Place) sees(machine string) error {
	if p.Shared && machine != "" && machine != p.Machine {
		return fmt.Errorf("it is on machine %s, and the leading controller is on %s; only a controller there can see it", machine, p.Machine)
	}
	return nil
}

// New returns a driver. It supplies env.Resolve and env.Artifacts itself, and masks secrets in what goes to env.Warn.
func New(catalog adapter.Catalog, env adapter.Env, place Place) *Driver {
	d := &Driver{Runner: env.Runner, catalog: catalog, place: place, providers: map[string]model.Provider{}, flavors: map[string]model.Flavor{}}
	d.ports = newPorts()
	d.newest, d.probing = map[model.GroupKey]model.Adapter{}, map[model.GroupKey]chan struct{}{}
	d.folders = folders{home: env.Home, machine: place.Machine, blobs: env.Blobs}
	d.accounts.blobs, d.accounts.known = env.Blobs, map[model.GroupKey]account{}
	d.states.blobs, d.states.known, d.log.groups = env.Blobs, map[string]hookState{}, map[model.GroupKey]*groupLog{}
	warn := env.Warn
	env.Resolve, env.Artifacts = d.resolve, artifact.NewCache(env.Home)
	env.Warn = func(group model.GroupKey, message string) { warn(group, shorten(d.secrets.mask(message))) }
	d.env = env
	return d
}

// Do makes a call, and returns within its time-out or soon after. An observation has that for each of its parts.
func (d *Driver) Do(ctx context.Context, call *model.Call) (result model.Result) {
	if call.Op != model.OpObserve {
		var cancel func()
		ctx, cancel = limit(ctx, call)
		defer cancel()
	}
	err := panics.Catch(func() error { return d.dispatch(ctx, call, &result) })
	var pending *model.PendingError
	var refused *model.RefusedError
	switch {
	case err == nil:
		result.Outcome, result.Message = model.Done, shorten(d.secrets.mask(result.Message))
		return result
	case errors.As(err, &pending):
		result.Outcome = model.Pending
	case errors.As(err, &refused):
		result.Outcome = model.Refused
	default:
		result.Outcome = model.Failed
	}
	if call.Scene != nil && result.Outcome != model.Pending {
		d.Learn(call.Scene.Group) // one may have been rotated
	}
	result.Message = shorten(d.secrets.mask(err.Error()))
	return result
}

func limit(ctx context.Context, call *model.Call) (context.Context, func()) {
	return context.WithTimeoutCause(ctx, call.Timeout, fmt.Errorf("no answer within %s", model.Duration(call.Timeout)))
}

// shorten bounds a message that may quote a program's output. It keeps both ends.
func shorten(text string) string {
	const keep = 2 << 10
	if len(text) <= 2*keep {
		return text
	}
	return strings.ToValidUTF8(text[:keep]+" ... "+text[len(text)-keep:], "")
}

func (d *Driver) dispatch(ctx context.Context, call *model.Call, result *model.Result) (err error) {
	if call.Op == model.OpDeleteVolume {
		return d.deleteVolume(ctx, *call.Volume)
	}
	j := d.job(ctx, call)
	if call.Op == model.OpPrepareStart || call.Op == model.OpStart {
		if err := j.startAfresh(ctx); err != nil {
			return err
		}
	}
	switch call.Op {
	case model.OpObserve:
		result.Observation = j.observe(ctx)
	case model.OpReserve:
		result.Ports, err = j.reserve(ctx)
	case model.OpCreate, model.OpStart, model.OpRevive, model.OpStop, model.OpDestroy:
		result.Placement, err = j.provide(ctx)
	case model.OpSupervise, model.OpUnsupervise:
		err = j.supervise(ctx)
	case model.OpMaintain:
		err = j.maintain(ctx)
	case model.OpStage:
		err = j.stageNext(ctx)
	case model.OpClaim:
		result.Placement, err = j.claim(ctx)
	case model.OpSync:
		err = j.sync(ctx)
	case model.OpCleanup:
		err = j.cleanUp(ctx)
	case model.OpAction:
		err = j.act(ctx, result)
	case model.OpBeforeChange:
		err = j.hook(ctx, call.Op, nil)
	case model.OpTend:
		err = j.tend(ctx)
	case model.OpRotate:
		err = j.rotate(ctx)
	case model.OpCheckRotation:
		err = j.checkRotation(ctx)
	case model.OpCheckUpdate:
		err = j.checkUpdate(ctx)
	case model.OpCheckVersion:
		result.Upgrade, err = j.checkVersion(ctx)
	case model.OpSnapshot:
		result.Output, err = j.takeSnapshot(ctx)
	case model.OpRestore, model.OpFill:
		err = j.load(ctx)
	case model.OpCheckpoint:
		result.Checkpoint, err = j.checkpoint(ctx)
	case model.OpPrepareStart:
		err = j.prepareStart(ctx)
	case model.OpVerify:
		err = j.verify(ctx)
	case model.OpRemoveStray:
		err = j.removeStray(ctx)
	case model.OpCanDestroy:
		err = j.canDestroy(ctx)
	default:
		err = j.step(ctx, result)
	}
	return err
}

func (d *Driver) provider(a model.Adapter) (model.Provider, error) {
	return opened(d, d.providers, a, func() (model.Provider, error) {
		settings, err := d.catalog.Provider(a)
		if err != nil {
			return nil, err
		}
		return settings.Open(d.env)
	})
}

func (d *Driver) flavor(a model.Adapter) (model.Flavor, error) {
	return opened(d, d.flavors, a, func() (model.Flavor, error) {
		settings, err := d.catalog.Flavor(a)
		if err != nil {
			return nil, err
		}
		return settings.Open(d.env)
	})
}

// RefreshSteps gives stored specs the steps that their flavors have in this release. It comes before
// anything else reads the records.
func (d *Driver) RefreshSteps(groups []*model.Group) {
	for _, g := range groups {
		for _, spec := range append(olderSpecs(g), g.Spec, g.Good) {
			if spec == nil || !spec.Flavored() {
				continue
			}
			if flavor, err := d.flavor(spec.Flavor); err == nil { // or each call says what is wrong
				spec.Traits.TakeFrom(flavor)
			}
		}
	}
}

func olderSpecs(g *model.Group) []*model.GroupSpec { return slices.Collect(maps.Values(g.Older)) }

// opened returns the adapter that all groups with these settings share.
func opened[A comparable](d *Driver, open map[string]A, a model.Adapter, create func() (A, error)) (A, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := a.Type + string(a.Settings)
	if found, ok := open[key]; ok {
		return found, nil
	}
	made, err := create()
	if err == nil {
		open[key] = made
	}
	return made, err
}

// Track takes in committed writes: which ports are held, and what is gone.
func (d *Driver) Track(w *model.Writes) {
	d.ports.track(w.Instances)
	d.log.track(w)
	d.descriptions.forget(w.Instances.Drop)
	d.trackProviders(w.Groups)
	for _, g := range w.Groups.Put {
		d.secrets.setSeed(g.Key, g.Credentials.Secrets, true)
	}
	for _, g := range w.Groups.Drop {
		eachAdapter(d, func(f model.Forgetter) { f.Forget(g.Key) })
		d.mu.Lock()
		delete(d.probing, g.Key)
		d.mu.Unlock()
	}
}

// Close lets go of what the adapters hold. Instances run on.
func (d *Driver) Close() (err error) {
	d.ports.releaseClaims()
	eachAdapter(d, func(c io.Closer) { err = errors.Join(err, c.Close()) })
	return err
}

// eachAdapter visits the open adapters that are a T.
func eachAdapter[T any](d *Driver, visit func(T)) {
	var found []T
	d.mu.Lock()
	for _, p := range d.providers {
		if t, ok := p.(T); ok {
			found = append(found, t)
		}
	}
	for _, f := range d.flavors {
		if t, ok := f.(T); ok {
			found = append(found, t)
		}
	}
	d.mu.Unlock()
	for _, t := range found {
		panics.Log(func() { visit(t) })
	}
}
