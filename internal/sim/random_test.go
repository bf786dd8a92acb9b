package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/check"
)

// author writes random stacks and random requests about them.
type author struct {
	*sim
	// dice is that of the stack, or of the present request.
	dice
	stack     *model.StackSpec
	revisions int
}

func seconds(n int) model.Duration { return model.Duration(time.Duration(n) * time.Second) }

func (a *author) newStack() {
	groups := map[string]*model.GroupSpec{}
	a.stack = &model.StackSpec{Name: "s", Groups: groups}
	anyProvider := pick(a.dice, "process", "process", "container", "cloud", "script", "module", "none")
	anySoftware := pick(a.dice, "plain", "probed", "hooks", "hooks", "raft", "raft", "shards", "ranges")
	if anyProvider == "none" && anySoftware != "hooks" {
		anySoftware = "plain"
	}
	switch shape := a.rng.IntN(20); {
	case shape < 12:
		groups["db"] = a.newGroup(anyProvider, anySoftware, nil)
	case shape < 14:
		groups["db"] = a.newGroup(anyProvider, anySoftware, nil)
		groups["web"] = a.newGroup("process", pick(a.dice, "plain", "probed"), func(g *model.GroupSpec) {
			g.Needs, g.Size, g.Names = []string{"db"}, 1+a.rng.IntN(2), nil
			g.Units[0].Files = map[string]string{"peers": "{{.Links}}"}
			if a.chance(0.3) {
				g.Hooks[model.OpLinkDeparted] = commandFor(model.OpLinkDeparted)
			}
		})
	case shape < 15:
		groups["db"] = a.newGroup("cloud", "ranges", nil)
		groups["workers"] = a.newGroup("cloud", "ranges", func(g *model.GroupSpec) { g.Cluster = "db" })
	default:
		machines := func(g *model.GroupSpec) { g.Size, g.Names, g.Volumes, g.SSH = 2+a.rng.IntN(3), nil, nil, &model.SSH{} }
		groups["vms"] = a.newGroup(pick(a.dice, "cloud", "cloud", "script", "module", "inventory"), pick(a.dice, "plain", "probed"), machines)
		hosts := "vms"
		if shape == 19 {
			hosts = "boxes"
			groups[hosts] = a.newGroup("container", "plain", func(g *model.GroupSpec) { machines(g); g.Hosts, g.Size = "vms", 2 })
		}
		groups["db"] = a.newGroup(pick(a.dice, "process", "process", "container"), anySoftware, func(g *model.GroupSpec) {
			g.Hosts, g.Size, g.Names = hosts, min(g.Size, 3), nil
			if a.chance(0.25) && g.Size <= groups[hosts].Size {
				g.Ports = map[string]int{"client": 80}
			}
		})
	}
}

func (a *author) newGroup(provider, software string, adjust func(*model.GroupSpec)) *model.GroupSpec {
	g := &model.GroupSpec{
		Size: pick(a.dice, 1, 2, 3, 3, 3, 4, 5), Revision: "r0", Provider: model.Adapter{Type: provider}, Hooks: map[model.Op]model.Command{},
		Units:    []model.UnitSpec{{Name: "main"}},
		Removal:  model.RemovalPolicy{StopTimeout: seconds(5), KeepData: pick(a.dice, 0, seconds(20), seconds(86400), model.Forever)},
		Repair:   model.RepairPolicy{After: pick(a.dice, model.Forever, seconds(8), seconds(15)), Brake: model.Amount{N: 25, Percent: true}},
		Deadline: seconds(20), Poll: seconds(10), ListLag: seconds(pick(a.dice, 4, 10)),
	}
	if a.chance(0.1) {
		g.Names = []string{"a", "b", "c", "d", "e"}[:g.Size]
	}
	if a.chance(0.3) {
		g.Ports = map[string]int{"client": 0}
	}
	if provider != "none" && (software != "plain" && software != "probed" || a.chance(0.3)) {
		g.Volumes = map[string]model.VolumeSpec{"data": {}}
		if a.chance(0.1) {
			g.Volumes["fs"] = model.VolumeSpec{Within: "data"}
		}
	}
	hooks := func(p float64, ops ...model.Op) {
		if a.chance(p) {
			for _, op := range ops {
				g.Hooks[op] = commandFor(op)
			}
		}
	}
	hooks(0.2, model.OpBeforeStop, model.OpAfterStart)
	hooks(0.1, model.OpBeforeChange)
	hooks(0.1, model.OpBeforeStart)
	if a.chance(0.15) {
		g.Cleanups = map[string]model.Command{"dns": commandFor(model.OpCleanup), "logs": commandFor(model.OpCleanup)}
	}
	if software == "probed" || software == "hooks" && provider != "none" && a.chance(0.7) {
		g.Health = probeAt(1)
	}
	if adjust != nil {
		adjust(g)
	}
	if d := a.diceFor("large"); g.Names == nil && g.Ports["client"] == 0 && d.chance(0.1) && slices.Contains([]string{"plain", "probed", "hooks"}, software) {
		g.Size = 8 + d.rng.IntN(4)
	}
	switch software {
	case "hooks":
		hooks(0.9, model.OpDrain, model.OpUndrain)
		hooks(0.7, model.OpJoin, model.OpLeave, model.OpHasLeft)
		hooks(0.4, model.OpCanLeave)
		hooks(0.5, model.OpSettled)
		hooks(0.3, model.OpLeader, model.OpHandoff)
	case "raft", "shards", "ranges":
		if g.Cluster == "" && a.diceFor("software").chance(0.3) {
			software = map[string]string{"raft": "streams", "shards": "replicas", "ranges": "ranges"}[software]
		}
		g.Flavor.Type = software
		flavor(g, software)
		if d := a.diceFor("traits"); g.Cluster == "" && d.chance(0.1) {
			anyFlavor(d, &g.Traits)
		}
	}
	if d := a.diceFor("start deadline"); d.chance(0.15) {
		g.StartDeadline = seconds(pick(d, 25, 40))
	}
	provide(g, provider)
	a.newPolicies(g)
	return g
}

// anyFlavor draws the rules and the optional steps of a flavor, as a folder may combine them.
func anyFlavor(d dice, t *model.Traits) {
	for _, rule := range []*bool{&t.Quorum, &t.OneAtATime, &t.DeadFirst, &t.FoundedTogether, &t.JoinsWhenUp, &t.LeavesByStopping} {
		*rule = d.chance(0.4)
	}
	t.JoinAtOnce, t.Ops = pick(d, 0, 0, 1, 2), []model.Op{model.OpJoin, model.OpLeave, model.OpHasLeft}
	for _, ops := range [][]model.Op{{model.OpEnroll}, {model.OpCanLeave}, {model.OpHandoff}, {model.OpDrain, model.OpUndrain}, {model.OpQuiesce}, {model.OpRejoin}, {model.OpTend}} {
		if d.chance(0.5) {
			t.Ops = append(t.Ops, ops...)
		}
	}
}

func (a *author) newPolicies(g *model.GroupSpec) {
	amount := func(n int) *model.Amount { return &model.Amount{N: n} }
	g.Update = model.UpdatePolicy{
		MaxGrowth: pick(a.dice, *amount(1), *amount(1), *amount(1), *amount(0), *amount(2), model.Amount{N: 100, Percent: true}),
		MinAlive:  pick(a.dice, nil, nil, nil, nil, amount(g.Size-1), amount(0), &model.Amount{N: 50, Percent: true}),
		ReadyFor:  pick(a.dice, 0, 0, seconds(1)), Canary: pick(a.dice, 0, 0, 0, 0, 1), OnFailure: pick(a.dice, "halt", "halt", "rollback"),
		Strategy: pick(a.dice, "", model.Replace, model.Restart),
	}
	if !g.CanRestart() {
		g.Update.Strategy = model.Replace
	}
	if g.Removal.Parallel = pick(a.dice, 0, 0, 2); g.Flavored() || g.HasRemovalHooks() {
		g.Removal.Parallel = pick(a.dice, 1, 1, 1, 2)
	}
	g.Removal.SettleFor = pick(a.dice, 0, 0, seconds(1))
}

// edited returns the stack with one group changed.
func (a *author) edited(name string) *model.StackSpec {
	g := *a.stack.Groups[name]
	roll := a.rng.IntN(10)
	if roll < 7 {
		a.revisions++
		g.Revision = fmt.Sprint("r", a.revisions)
		switch {
		case a.chance(0.15):
			a.note("FAULT revision %s cannot start", g.Revision)
			a.world.Broken[g.Revision] = true
		case g.Flavored() && a.chance(0.1):
			a.note("FAULT revision %s starts without the data", g.Revision)
			a.world.Forgetful[g.Revision] = true
		case g.Health != nil && a.chance(0.3):
			a.note("revision %s answers probes at another address", g.Revision)
			g.Health = probeAt(1 + a.revisions)
		}
	}
	switch {
	case roll == 0 && g.SSH == nil && !g.Traits.Inert:
		if g.Volumes = maps.Clone(g.Volumes); g.Volumes == nil {
			g.Volumes = map[string]model.VolumeSpec{}
		}
		if _, has := g.Volumes["extra"]; has {
			delete(g.Volumes, "extra")
		} else {
			g.Volumes["extra"] = model.VolumeSpec{}
		}
	case roll == 1 && g.Traits.RunsUnits && g.SSH == nil && a.chance(0.7):
		// A move to another site: the other provider, and off its hosts or onto them.
		g.Provider.Type = pick(a.dice, "process", "container")
		if g.Hosts = ""; a.stack.Groups["vms"] != nil && a.chance(0.5) {
			g.Hosts = "vms"
		}
		g.Ports, g.Traits.Exact, g.Traits.Exclusive = nil, false, false
		provide(&g, g.Provider.Type)
	case roll == 9:
		a.newPolicies(&g)
	case roll >= 5 && len(g.Names) > 0:
		g.Names = slices.DeleteFunc([]string{"a", "b", "c", "d", "e"}, func(name string) bool { return name != "c" && a.chance(0.4) })
		g.Size = len(g.Names)
	case roll >= 5:
		g.Size = max(1, g.Size+a.rng.IntN(5)-2)
	}
	stack := &model.StackSpec{Name: a.stack.Name, Groups: maps.Clone(a.stack.Groups)}
	if stack.Groups[name] = &g; (name == "web" || name == "workers" || name == "app") && a.chance(0.1) {
		delete(stack.Groups, name)
	}
	return stack
}

// meddle makes one random request.
func (a *author) meddle() {
	a.dice = a.diceFor("request")
	name := pick(a.dice, sortedKeys(a.stack.Groups)...)
	key := model.KeyOf(a.stack.Name, name)
	group, instance := string(key), string(key)
	if instances := a.store.Of(key); len(instances) > 0 {
		instance = pick(a.dice, instances...).Path()
	}
	either := pick(a.dice, group, instance)
	req := engine.Request{Target: group}
	g := a.store.Groups[key]
	switch roll := a.rng.IntN(40); {
	case g != nil && (g.Halt != nil || g.Paused != "") && a.chance(0.6):
		req.Kind = pick(a.dice, engine.Resume, engine.Resume, engine.Rollback)
	case roll < 12:
		req = engine.Request{Kind: engine.Apply, Stack: a.edited(name), Resume: a.chance(0.3), Prune: true}
	case roll < 20:
		req.Kind, req.Size = engine.Scale, pick(a.dice, 0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6)
	case roll < 24:
		req = engine.Request{Kind: engine.Remove, Target: instance, Force: a.chance(0.3), DestroyData: a.chance(0.15)}
	case roll < 27:
		req.Kind, req.Target, req.DestroyData = engine.Replace, either, a.chance(0.15)
	case roll < 29:
		req.Kind, req.Target = engine.Restart, either
		req.AllAtOnce = either == group && a.chance(0.3)
	case roll < 32:
		req.Kind, req.Target = pick(a.dice, engine.Stop, engine.Stop, engine.Start), pick(a.dice, either, a.stack.Name)
	case roll < 35:
		req.Kind = pick(a.dice, engine.Pause, engine.Rollback, engine.Rollback)
	case roll < 37:
		req = engine.Request{Kind: engine.Destroy, Target: pick(a.dice, group, a.stack.Name), Force: a.chance(0.25), DestroyData: a.chance(0.4)}
	case roll < 38 && a.chance(0.2):
		req.Kind, req.Target = engine.Release, a.stack.Name
	case roll < 38:
		req.Kind, req.Target, req.Command = engine.Run, either, commandFor(model.OpAction).Command
	case len(a.store.Volumes) > 0:
		req.Kind, req.Target = pick(a.dice, engine.PurgeVolume, engine.RestoreVolume), pick(a.dice, sortedKeys(a.store.Volumes)...)
	default:
		return
	}
	if a.order(req) == nil && req.Stack != nil {
		a.stack = req.Stack
	}
}

// randomRun makes a random stack, meddles with it under faults, heals it, and destroys it.
// Every fourth seed makes its calls through the real driver.
func randomRun(seed uint64, traced bool) *sim {
	s := newSim(seed)
	if traced {
		s.trace = &trace{}
	}
	return s.runRandomly()
}

func (s *sim) runRandomly() *sim {
	if s.seed%4 == 0 {
		s.useDriver()
	}
	a, d := &author{sim: s, dice: s.diceFor("stack")}, s.diceFor("course")
	a.newStack()
	a.equipHosts()
	a.secure()
	a.addSnapshots()
	a.addWindows()
	st := newStorm(s, a.stack)
	if a.stack.Groups["db"].Flavor.Type == "shards" && d.chance(0.3) {
		s.world.FailoverLag = 2 * time.Second
	}
	if s.trace != nil {
		for _, name := range sortedKeys(a.stack.Groups) {
			s.note("%s", sketch(name, a.stack.Groups[name]))
		}
	}
	if d.chance(0.1) {
		s.plantStray(a.stack)
	}
	if _, err := s.ask(engine.Request{Kind: engine.Apply, Stack: a.stack}); err != nil {
		s.check.Fail(check.ItFinishes, "the stack is refused: %v", err)
		return s
	}
	if d.chance(0.75) {
		s.run(s.timeout(), s.atRest)
	}
	if !a.stack.Groups["db"].Traits.Inert && d.chance(0.15) {
		s.moveIn("s/db")
	}
	st.begin()
	for range 2 + d.rng.IntN(10) {
		if !d.chance(0.55) {
			st.strike()
		} else if !a.tendHosts() && !a.rotate() && !a.restore() {
			a.meddle()
		}
		st.idle()
	}
	if settled := s.finish(); len(s.store.Groups) > 0 && s.check.Violation() == nil && d.chance(0.3) {
		s.tearDown(a.stack.Name, !settled)
	}
	return s
}

// moveIn has the controllers run on a group's instances from now on.
func (s *sim) moveIn(key model.GroupKey) {
	if s.home = key; s.engine != nil {
		s.takeSeat()
	}
}

// plantStray puts an instance into the world that carries a group's label and is not ebb's.
func (s *sim) plantStray(stack *model.StackSpec) {
	g := &model.Group{Key: model.KeyOf(stack.Name, "db"), Spec: stack.Groups["db"]}
	s.world.SwitchOn(s.world.Add(g, &model.Instance{ID: "0123456789abcdef0123", Group: g.Key, Name: "stray", Number: 1, Revision: "r0"}))
}

func sketch(name string, g *model.GroupSpec) string {
	t := &g.Traits
	rules := map[string]bool{"quorum": t.Quorum, "oneAtATime": t.OneAtATime, "deadFirst": t.DeadFirst, "together": t.FoundedTogether, "whenUp": t.JoinsWhenUp, "byStopping": t.LeavesByStopping}
	maps.DeleteFunc(rules, func(_ string, set bool) bool { return !set })
	return fmt.Sprintf("%s: %s %s size=%d names=%v hosts=%s probed=%v ports=%v volumes=%d hooks=%v cleanups=%d update=%+v removal=%+v repair=%v listLag=%v rules=%v joinAtOnce=%d steps=%v",
		name, g.Provider.Type, g.Flavor.Type, g.Size, g.Names, g.Hosts, g.Health != nil, g.Ports, len(g.Volumes), slices.Sorted(maps.Keys(g.Hooks)),
		len(g.Cleanups), g.Update, g.Removal, g.Repair.After, g.ListLag, sortedKeys(rules), t.JoinAtOnce, t.Ops)
}
