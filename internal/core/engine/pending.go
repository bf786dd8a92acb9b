package engine

import "example.com/ebb/internal/core/model"

// pending gathers the writes of the next commit. The last write to a record wins.
type pending struct {
	groups    lastWins[model.GroupKey, model.Group]
	instances lastWins[string, model.Instance]
	volumes   lastWins[string, model.Volume]
	actions   lastWins[string, model.Action]
	changes   lastWins[uint64, model.Change]
}

func (p *pending) add(w *model.Writes) {
	p.groups.add(w.Groups, func(g *model.Group) model.GroupKey { return g.Key })
	p.instances.add(w.Instances, func(in *model.Instance) string { return in.ID })
	p.volumes.add(w.Volumes, func(v *model.Volume) string { return v.ID })
	p.actions.add(w.Actions, func(a *model.Action) string { return a.ID })
	p.changes.add(w.Changes, func(c *model.Change) uint64 { return c.ID })
}

func (p *pending) len() int {
	return len(p.groups.list) + len(p.instances.list) + len(p.volumes.list) + len(p.actions.list) + len(p.changes.list)
}

func (p *pending) take() model.Writes {
	return model.Writes{
		Groups: p.groups.take(), Instances: p.instances.take(), Volumes: p.volumes.take(),
		Actions: p.actions.take(), Changes: p.changes.take(),
	}
}

type lastWins[K comparable, T any] struct {
	list []write[T]
	at   map[K]int
}

type write[T any] struct {
	record *T
	drop   bool
}

func (l *lastWins[K, T]) add(delta model.Delta[T], keyOf func(*T) K) {
	for _, record := range delta.Put {
		l.set(keyOf(record), write[T]{record, false})
	}
	for _, record := range delta.Drop {
		l.set(keyOf(record), write[T]{record, true})
	}
}

func (l *lastWins[K, T]) set(key K, w write[T]) {
	if i, known := l.at[key]; known {
		l.list[i] = w
		return
	}
	if l.at == nil {
		l.at = map[K]int{}
	}
	l.at[key] = len(l.list)
	l.list = append(l.list, w)
}

func (l *lastWins[K, T]) take() (delta model.Delta[T]) {
	for _, w := range l.list {
		if w.drop {
			delta.Drop = append(delta.Drop, w.record)
		} else {
			delta.Put = append(delta.Put, w.record)
		}
	}
	l.list = l.list[:0]
	clear(l.at)
	return delta
}
