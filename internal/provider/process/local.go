package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/keylock"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

const loopback = "127.0.0.1"

// local runs instances on the controller's machine. All that it knows is in their folders, so a new
// controller takes over by listing them.
type local struct {
	env   adapter.Env
	root  unitdir.Root
	locks keylock.Set // by instance folder

	open     context.Context
	close    func()
	watchers sync.WaitGroup
	mu       sync.Mutex
	watches  map[proc.ID]*watch
}

func newLocal(env adapter.Env) *local {
	p := &local{env: env, root: unitdir.Root(filepath.Join(env.Home, "process")), watches: map[proc.ID]*watch{}}
	p.open, p.close = context.WithCancel(context.Background())
	return p
}

// Close stops watching. The processes run on.
func (p *local) Close() error {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.watchers.Wait()
	return nil
}

func (p *local) FilesDir(s *model.Subject) string { return unitdir.Files(p.root.Instance(s.Instance)) }

func (p *local) Create(_ context.Context, s *model.Subject) (model.Placement, error) {
	if err := p.checkPresent(s); err != nil {
		return model.Placement{}, err
	}
	placed := model.Placement{Machine: model.Machine{Address: loopback}, Volumes: map[string]string{}}
	for name, v := range s.Volumes {
		if v.Path == "" {
			v.Path = p.root.Volume(v.ID)
			if err := os.MkdirAll(v.Path, 0o700); err != nil {
				return model.Placement{}, fmt.Errorf("cannot make volume %s: %w", name, err)
			}
		}
		placed.Volumes[name] = v.Path
	}
	return placed, p.label(s)
}

func (p *local) label(s *model.Subject) error {
	dir := p.root.Instance(s.Instance)
	if err := os.MkdirAll(unitdir.Files(dir), 0o700); err != nil {
		return fmt.Errorf("cannot make the folder of %s: %w", s.Name, err)
	}
	return replaceFile(filepath.Join(dir, "labels"), unitdir.Labels(s.Instance))
}

func (p *local) Start(ctx context.Context, s *model.Subject) error {
	unlock, err := p.locks.Lock(ctx, p.root.Instance(s.Instance))
	if err != nil {
		return err
	}
	defer unlock()
	if err := p.checkPresent(s); err != nil {
		return err
	}
	if err := p.label(s); err != nil {
		return err
	}
	for i, want := range s.Units {
		u := p.unit(s, want.Name)
		id, err := u.process()
		if err != nil {
			return err
		}
		if id.Alive() {
			u.remove(stoppingNote)
			continue
		}
		main, staysDown := i == 0, s.Revive && !want.Revives
		if main {
			if err := p.stopAll(ctx, s); err != nil {
				return err
			}
		}
		switch {
		case staysDown && main:
			return nil
		case staysDown:
			continue
		}
		if err := p.launch(ctx, s, u, want); err != nil {
			return fmt.Errorf("cannot start unit %s: %w", want.Name, err)
		}
	}
	return nil
}

func (p *local) Stop(ctx context.Context, s *model.Subject) error {
	unlock, err := p.locks.Lock(ctx, p.root.Instance(s.Instance))
	if err != nil {
		return err
	}
	defer unlock()
	return p.stopAll(ctx, s)
}

// stopAll also stops units that only an earlier revision had.
func (p *local) stopAll(ctx context.Context, s *model.Subject) error {
	names, err := unitsIn(p.root.Instance(s.Instance), unitdir.UnitNames(s))
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(names) {
		if err := p.stop(ctx, p.unit(s, name), s.StopTimeout); err != nil {
			return fmt.Errorf("cannot stop unit %s: %w", name, err)
		}
	}
	return nil
}

func (p *local) Destroy(ctx context.Context, s *model.Subject) error {
	dir := p.root.Instance(s.Instance)
	unlock, err := p.locks.Lock(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := p.stopAll(ctx, s); err != nil {
		return err
	}
	return unitdir.RemoveTree(dir)
}

func (p *local) Refresh(ctx context.Context, s *model.Subject) error {
	unlock, err := p.locks.Lock(ctx, p.root.Instance(s.Instance))
	if err != nil {
		return err
	}
	defer unlock()
	for _, want := range s.Units {
		if err := writeFiles(p.FilesDir(s), want); err != nil {
			return err
		}
	}
	for _, want := range s.Units {
		if err := p.reload(ctx, s, want); err != nil {
			return err
		}
	}
	return nil
}

func (p *local) reload(ctx context.Context, s *model.Subject, want model.Unit) error {
	u, digest := p.unit(s, want.Name), unitdir.Digest(want)
	id, err := u.process()
	if err != nil || len(want.Reload) == 0 || !id.Alive() || u.read(loadedNote) == digest {
		return err
	}
	env := append(unitdir.Env(want, u.dir), "EBB_PID="+strconv.Itoa(id.PID))
	out, err := p.env.Runner.Run(ctx, command.Request{Exec: model.Exec{Args: want.Reload, Env: env, Tail: true}, Dir: s.Dir, Serial: s.ID})
	if err == nil {
		err = command.Failure(want.Reload[0], out)
	}
	if err != nil {
		return fmt.Errorf("cannot reload unit %s: %w", want.Name, err)
	}
	return u.write(loadedNote, digest)
}

func (p *local) List(_ context.Context, scope *model.Scope) ([]model.Listed, error) {
	ids, err := p.present(scope)
	if err != nil {
		return nil, err
	}
	members := make(map[string]*model.Subject, len(scope.Members))
	for _, s := range scope.Members {
		members[s.ID] = s
	}
	var listed []model.Listed
	for _, id := range ids {
		l, err := p.inspect(scope.Group, id, members[id])
		if err != nil {
			l = model.Listed{ID: id, Presence: model.Unreachable, Detail: err.Error()}
		}
		listed = append(listed, l)
	}
	return listed, nil
}

// present returns the IDs of the scope's instances that have a folder.
func (p *local) present(scope *model.Scope) (ids []string, err error) {
	if scope.Partial {
		for _, s := range scope.Members {
			if _, err := os.Lstat(p.root.Instance(s.Instance)); s.Host == "" && !errors.Is(err, fs.ErrNotExist) {
				ids = append(ids, s.ID)
			}
		}
		return ids, nil
	}
	entries, err := os.ReadDir(p.root.Instances())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	prefix := unitdir.Prefix(scope.Group)
	for _, entry := range entries {
		if id, ours := strings.CutPrefix(entry.Name(), prefix); ours {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// inspect describes one instance. s is nil for one that has no record.
func (p *local) inspect(group model.GroupKey, id string, s *model.Subject) (l model.Listed, err error) {
	dir := p.root.Instance(&model.Instance{Group: group, ID: id})
	var names []string
	if s != nil {
		names = unitdir.UnitNames(s)
	}
	if names, err = unitsIn(dir, names); err != nil {
		return l, err
	}
	labels, _ := os.ReadFile(filepath.Join(dir, "labels")) // missing while it is made or destroyed
	l = model.Listed{ID: id, Address: loopback}
	l.Name, l.Revision, l.Manifest = unitdir.ParseLabels(string(labels))
	logs := map[string]string{}
	for _, name := range names {
		u := unit{group: group, instance: id, dir: dir, name: name}
		state, err := p.observe(u)
		if err != nil {
			return l, err
		}
		u.trimLog()
		if state.State == model.Off {
			logs[name] = u.lastWords(p.open)
		}
		l.Units = append(l.Units, state)
	}
	if unitdir.Summarize(&l, logs); s != nil && l.Presence == model.Off && s.Phase.Life() == model.Alive {
		if err := p.checkPresent(s); err != nil {
			l.Detail = err.Error()
		}
	}
	return l, nil
}

func (p *local) unit(s *model.Subject, name string) unit {
	return unit{group: s.Group, instance: s.ID, dir: p.root.Instance(s.Instance), name: name}
}
