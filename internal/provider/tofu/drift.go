package tofu

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

// checkTimeout bounds one check for drift, during which its instance cannot be changed.
const checkTimeout = 2 * time.Minute

// drift holds what read-only refreshes have found. A listing starts them when they are due and does
// not wait for them, so they end with the listings. Nothing of this is stored.
type drift struct {
	life   context.Context
	end    context.CancelFunc
	checks sync.WaitGroup

	mu     sync.Mutex
	groups map[model.GroupKey]*groupDrift
}

type groupDrift struct {
	findings map[string]finding
	// cancel ends the check under way. It is nil while there is none.
	cancel context.CancelFunc
}

type finding struct {
	at      time.Time
	deleted bool
	detail  string
}

func (d *drift) of(group model.GroupKey, id string) finding {
	d.mu.Lock()
	defer d.mu.Unlock()
	if g := d.groups[group]; g != nil {
		return g.findings[id]
	}
	return finding{}
}

// checkDrift starts a check of the instance that has waited longest, if it is due.
func (p *provider) checkDrift(group model.GroupKey, dir string, running []string) {
	p.drift.mu.Lock()
	defer p.drift.mu.Unlock()
	g := p.drift.groups[group]
	if g == nil {
		g = &groupDrift{findings: map[string]finding{}}
		p.drift.groups[group] = g
	}
	maps.DeleteFunc(g.findings, func(id string, _ finding) bool { return !slices.Contains(running, id) })
	var due string
	for _, id := range running {
		if _, known := g.findings[id]; !known {
			g.findings[id] = finding{at: time.Now()}
		}
		if at := g.findings[id].at; time.Since(at) > p.DriftEvery.Std() && (due == "" || at.Before(g.findings[due].at)) {
			due = id
		}
	}
	if due == "" || g.cancel != nil || p.drift.life.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.drift.life, checkTimeout)
	g.cancel = cancel
	p.drift.checks.Add(1)
	panics.Go(func() {
		defer p.drift.checks.Done()
		defer cancel()
		found, name := finding{}, due
		err := panics.Catch(func() (err error) {
			found, name, err = p.refresh(ctx, instanceKey(group, due), dir)
			return err
		})
		p.drift.mu.Lock()
		before, current := g.findings[due], p.drift.groups[group] == g && p.drift.life.Err() == nil
		if err != nil {
			found = finding{deleted: before.deleted, detail: "cannot check for drift: " + err.Error()}
		}
		found.at = time.Now()
		g.findings[due], g.cancel = found, nil
		p.drift.mu.Unlock()
		if current && found.detail != before.detail {
			if found.detail != "" {
				p.warn(group, name+": "+found.detail)
			}
			p.env.Notify(group)
		}
	})
}

// refresh compares an instance's resources with its state, and changes neither.
func (p *provider) refresh(ctx context.Context, key, dir string) (found finding, name string, err error) {
	d, err := p.open(ctx, key, dir)
	if err != nil {
		return found, stateName(key), err
	}
	defer d.close()
	if !d.Applied {
		return found, d.Name, nil
	}
	in, err := d.storedInput(ctx)
	if err == nil {
		err = d.setUp(ctx, in, nil)
	}
	if err != nil {
		return found, d.Name, err
	}
	log, err := d.read(ctx, "plan", "-refresh-only", "-lock=false", "-json", "-input=false")
	var changes []string
	for _, step := range log.drifted {
		what := "changed"
		if step.action == "delete" {
			found.deleted, what = true, "deleted"
		}
		changes = append(changes, fmt.Sprintf("%s was %s outside ebb", step.address, what))
	}
	found.detail = strings.Join(changes, ", ")
	return found, d.Name, err
}

// Forget ends the group's check.
func (p *provider) Forget(group model.GroupKey) {
	p.drift.mu.Lock()
	defer p.drift.mu.Unlock()
	if g := p.drift.groups[group]; g != nil && g.cancel != nil {
		g.cancel()
	}
	delete(p.drift.groups, group)
}

// Close ends all checks, and waits for their processes.
func (p *provider) Close() error {
	p.drift.mu.Lock()
	p.drift.end()
	p.drift.mu.Unlock()
	p.drift.checks.Wait()
	return nil
}
