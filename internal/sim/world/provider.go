package world

import (
	"maps"
	"slices"
	"strconv"

	"example.com/ebb/internal/core/model"
)

func done() model.Result { return model.Result{Outcome: model.Done} }

func failed(why string) model.Result { return model.Result{Outcome: model.Failed, Message: why} }

func pending(why string) model.Result { return model.Result{Outcome: model.Pending, Message: why} }

// Do carries a call out, at once, and answers it.
func (w *World) Do(call *model.Call) model.Result {
	result := w.do(call)
	if !call.Op.Asks() && result.Outcome == model.Done {
		w.Changed()
	}
	return result
}

func (w *World) do(call *model.Call) model.Result {
	switch call.Op {
	case model.OpObserve:
		return model.Result{Outcome: model.Done, Observation: w.observe(call)}
	case model.OpRemoveVoter:
		return done() // the fake store has no members
	case model.OpSnapshot, model.OpRestore, model.OpFill:
		return w.copyData(call)
	case model.OpRotate:
		return w.rotate(call.Scene)
	case model.OpReserve:
		return w.reserve(call)
	case model.OpCreate:
		return w.create(call)
	case model.OpDeleteVolume:
		return w.deleteVolume(call.Volume)
	case model.OpStart, model.OpRevive, model.OpStop, model.OpDestroy, model.OpSync, model.OpStage, model.OpAction,
		model.OpSupervise, model.OpUnsupervise, model.OpMaintain:
		return w.provide(call)
	default:
		return w.step(call)
	}
}

// Provides reports whether the call goes to a provider and changes something there.
func Provides(op model.Op) bool {
	switch op {
	case model.OpCreate, model.OpStart, model.OpRevive, model.OpStop, model.OpDestroy, model.OpDeleteVolume:
		return true
	default:
		return false
	}
}

func (w *World) reserve(call *model.Call) model.Result {
	result := done()
	result.Ports = map[string]int{}
	for i, name := range slices.Sorted(maps.Keys(call.Scene.Group.SpecOf(call.Instance).Ports)) {
		if result.Ports[name] = call.Instance.Ports[name]; result.Ports[name] == 0 {
			result.Ports[name] = 20000 + (call.Instance.Number*8+i)%40000
		}
	}
	return result
}

// Add makes a node for an instance, switched off, with its disks.
func (w *World) Add(g *model.Group, in *model.Instance) *Node {
	n := w.nodes[in.ID]
	if n == nil {
		n = &Node{ID: in.ID, Name: in.Name, Group: in.Group, Zone: in.Zone, Address: in.Address, Host: w.nodes[in.Host]}
		if n.Host != nil {
			n.Host.guests = append(n.Host.guests, n)
		} else if n.Zone == "" && w.Zones > 0 {
			n.Zone = "zone-" + strconv.Itoa((in.Number-1)%w.Zones+1)
		}
		w.nodes[in.ID], w.Nodes = n, append(w.Nodes, n)
		w.byGroup[in.Group] = append(w.byGroup[in.Group], n)
		n.shape(g, in)
		if n.Supervisable = w.Supervisors && n.Traits.RunsUnits; w.ShardSize > 0 && g.Spec.Flavored() && !n.Traits.Quorum {
			n.Shard = strconv.Itoa((in.Number - 1) / w.ShardSize)
		} else {
			n.Shard = w.neediestShard(n)
		}
	}
	n.Exists = true
	for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
		id := in.Volumes[name].ID
		d := w.disks[id]
		if d == nil {
			d = &Disk{ID: id, Name: name, Host: n.Host}
			w.disks[id], w.Disks = d, append(w.Disks, d)
			if n.Host != nil {
				n.Host.Holds = append(n.Host.Holds, d)
			}
		}
		if d.Exists = true; d.Owner != n {
			d.Owner, n.Disks = n, append(n.Disks, d)
		}
	}
	return n
}

func (n *Node) shape(g *model.Group, in *model.Instance) {
	site := g.SiteOf(in)
	n.Revision, n.Traits, n.Probed = in.Revision, site.Traits, site.Health != nil || site.Flavored()
	if n.Listens = ""; g.SpecOf(in).Health != nil {
		n.Listens = addressOf(g.SpecOf(in).Health)
	}
}

// nodeOf returns the instance's node, or nil. An inert provider's instances exist by being recorded.
func (w *World) nodeOf(g *model.Group, in *model.Instance) *Node {
	n := w.nodes[in.ID]
	if n == nil && g.SiteOf(in).Traits.Inert {
		n = w.Add(g, in)
		n.On, n.warm = true, true
		w.Version++
	}
	return n
}

func (w *World) hostAnswers(in *model.Instance) bool {
	host := w.nodes[in.Host]
	return host == nil || host.Runs() && !host.Hung && host.Reachable()
}

func (w *World) create(call *model.Call) model.Result {
	g, in := call.Scene.Group, call.Instance
	old := w.nodes[in.ID]
	if !w.hostAnswers(in) || old != nil && old.Cut {
		return failed("its machine does not answer")
	}
	fresh := old == nil || !old.Exists && in.Phase == model.Creating
	if !fresh && !old.Exists && !old.Vanished {
		return failed("there is no such instance")
	}
	n := w.Add(g, in)
	n.Vanished = false
	if fresh && !n.Traits.Exact {
		n.listedFrom = w.Now.Add(min(w.ListLag, g.SiteOf(in).ListLag.Std()))
		if limit := call.Began.Add(g.SiteOf(in).ListLag.Std()); n.listedFrom.After(limit) {
			n.listedFrom = limit
		}
	}
	if fresh && !n.Traits.RunsUnits {
		w.SwitchOn(n)
	}
	result := done()
	result.Placement.Zone, result.Placement.Handle = n.Zone, in.Name
	if in.Address == "" {
		result.Placement.Address = in.Name + ".invalid"
	}
	return result
}

func (w *World) provide(call *model.Call) model.Result {
	g, in := call.Scene.Group, call.Instance
	n := w.nodeOf(g, in)
	switch {
	case !w.hostAnswers(in) || n != nil && n.Cut:
		return failed("its machine does not answer")
	case n == nil && (call.Op == model.OpStop || call.Op == model.OpDestroy || call.Op == model.OpUnsupervise):
		return done()
	case n == nil:
		return failed("there is no such instance")
	}
	switch call.Op {
	case model.OpStop:
		w.switchOff(n)
		n.Stopped, n.Supervised, n.Sick, n.Wrecked = true, false, false, false
	case model.OpDestroy:
		w.remove(n)
		n.Destroyed = true
		if !g.Spec.Does(model.OpLeave) {
			n.quit()
		}
	case model.OpStart, model.OpRevive:
		if !n.Exists && !n.Vanished {
			return failed("there is no such instance")
		}
		if !n.On {
			n.shape(g, in)
			n.Links = linksOf(call.Scene)
		}
		n.Exists, n.Vanished, n.Stopped = true, false, false
		n.writeFiles(g)
		w.SwitchOn(n)
	case model.OpSync:
		n.Links = linksOf(call.Scene)
		n.writeFiles(g)
	case model.OpSupervise, model.OpUnsupervise:
		n.Supervised = call.Op == model.OpSupervise && n.Exists
		w.restartLater(n)
	case model.OpMaintain:
		return w.maintain(n, in)
	case model.OpStage:
	default:
		return model.Result{Outcome: model.Done, Output: "ran on " + in.Name}
	}
	return done()
}

func linksOf(scene *model.Scene) []string {
	var ids []string
	for _, r := range scene.Related {
		if scene.Group.Watches(r.Group) {
			for _, in := range r.Serving() {
				ids = append(ids, in.ID)
			}
		}
	}
	return ids
}

func (w *World) deleteVolume(v *model.Volume) model.Result {
	if n := w.nodes[v.ID]; n != nil { // a leftover
		if !n.Reachable() {
			return failed("its machine does not answer")
		}
		w.remove(n)
		n.Destroyed = true
	}
	d := w.disks[v.ID]
	if d == nil {
		return done()
	}
	if host := d.Host; host != nil && (!host.Traits.Borrowed || !host.Destroyed) && (!host.Runs() || host.Hung || !host.Reachable()) {
		return failed("its machine does not answer")
	}
	d.Exists = false
	return done()
}

// observe shows no more than the call asks for.
func (w *World) observe(call *model.Call) *model.Observation {
	scene, g := call.Scene, call.Scene.Group
	obs := &model.Observation{Listed: make([]model.Listed, 0, len(call.Observes()))}
	var nodes []*Node
	for _, in := range call.Observes() {
		if !in.MayExist() && !g.SiteOf(in).Traits.Inert {
			continue
		}
		n := w.nodeOf(g, in)
		if n != nil {
			w.TakePart(g, in, n)
			nodes = append(nodes, n)
		}
		if !w.hostAnswers(in) || n != nil && n.Cut {
			obs.Listed = append(obs.Listed, model.Listed{ID: in.ID, Presence: model.Unreachable, Detail: "its machine does not answer"})
		}
		if g.SiteOf(in).Health != nil && in.Phase != model.Creating && !in.Phase.Departed() {
			if obs.Probes == nil {
				obs.Probes = make(map[string]model.Probe, len(call.Observes()))
			}
			found := Probe(n, g.SiteOf(in).Health)
			found.PassesEarlier = found.Verdict != model.Pass && slices.ContainsFunc(g.EarlierProbes(in), func(earlier *model.HealthSpec) bool {
				return earlier == nil || Probe(n, earlier).Verdict == model.Pass
			})
			obs.Probes[in.ID] = found
		}
	}
	if call.Name == "" {
		nodes = w.byGroup[g.Key]
	}
	for _, n := range nodes {
		if !n.Exists && !n.Vanished || !n.Reachable() || n.Unlisted || n.listedFrom.After(w.Now) {
			continue
		}
		l := model.Listed{ID: n.ID, Name: n.Name, Revision: n.Revision, Presence: model.Running, Supervision: n.supervision()}
		switch {
		case n.Traits.Inert && scene.Find(n.ID) == nil:
			continue
		case n.Vanished:
			l.Presence = model.Vanished
		case !n.On:
			l.Presence, l.Detail = model.Off, "it has exited"
		}
		obs.Listed = append(obs.Listed, l)
	}
	if g.Spec.HasView() && call.Only == nil {
		obs.View = w.view(scene)
	}
	return obs
}

func addressOf(health *model.HealthSpec) string { return health.TCP + health.HTTP }

// Probe returns what a probe finds at a node, which may be nil.
func Probe(n *Node, health *model.HealthSpec) model.Probe {
	switch {
	case n == nil || !n.Answers() || n.Listens != "" && n.Listens != addressOf(health):
		return model.Probe{Verdict: model.Silent, Detail: "its probe got no answer"}
	case n.Sick:
		return model.Probe{Verdict: model.Unready, Detail: "it says that it is not ready"}
	}
	return model.Probe{Verdict: model.Pass}
}
