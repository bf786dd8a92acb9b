package spec

import (
	"fmt"
	"slices"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// groupDoc is a group as a user writes it. Keys with several forms are left as nodes.
type groupDoc struct {
	Size          int                       `json:"size"`
	Names         []string                  `json:"names"`
	Provider      *node                     `json:"provider"`
	Flavor        *node                     `json:"flavor"`
	Cluster       string                    `json:"cluster"`
	Hosts         string                    `json:"hosts"`
	SSH           *model.SSH                `json:"ssh"`
	Needs         []string                  `json:"needs"`
	Publish       map[string]string         `json:"publish"`
	Ports         *node                     `json:"ports"`
	Volumes       *node                     `json:"volumes"`
	Artifacts     map[string]model.Artifact `json:"artifacts"`
	Secrets       *node                     `json:"secrets"`
	Units         *node                     `json:"units"`
	Health        *model.HealthSpec         `json:"health"`
	Hooks         *node                     `json:"hooks"`
	Cleanups      map[string]model.Command  `json:"cleanups"`
	Snapshots     *model.SnapshotPolicy     `json:"snapshots"`
	Window        *model.Window             `json:"window"`
	MinSize       int                       `json:"minSize"`
	Update        model.UpdatePolicy        `json:"update"`
	Removal       model.RemovalPolicy       `json:"removal"`
	Repair        model.RepairPolicy        `json:"repair"`
	Deadline      model.Duration            `json:"deadline"`
	StartDeadline model.Duration            `json:"startDeadline"`
	Poll          model.Duration            `json:"poll"`
	Protect       bool                      `json:"protect"`
}

// group is one group while it is being read.
type group struct {
	*report
	name string
	at   position
	node *node
	spec *model.GroupSpec
	// described says that the adapters have completed the spec, so that its ports and volumes are known.
	described bool
	// unread lists the keys under the group whose values were refused.
	unread []string
	// links are the groups that its flavor needs.
	links []adapter.Link
	// folder is its flavor, if that is one. inFolder says that this is what such a folder brings.
	folder   *folder
	inFolder bool
	// shape holds the settings of its folder that are not live, as JSON.
	shape string
}

func readGroup(e entry, opts Options, r *report) *group {
	g := &group{report: r, name: e.key, at: e.at, node: e.value, spec: &model.GroupSpec{}}
	if !r.isMap(e.value, g.key(""), "write it as {size: 1, provider: process}") {
		return g
	}
	first, before := len(r.faults), r.count
	doc := defaultGroup()
	g.readSecrets(e.value.get("secrets"))
	r.decode(e.value, g.key(""), &doc)
	g.spec = &model.GroupSpec{
		Size: doc.Size, Names: nilIfEmpty(doc.Names), Dir: opts.Dir,
		Cluster: doc.Cluster, Hosts: doc.Hosts, SSH: doc.SSH, Needs: nilIfEmpty(doc.Needs), Publish: doc.Publish,
		Health: doc.Health, Cleanups: doc.Cleanups, Generated: g.generated, Snapshots: doc.Snapshots, Window: doc.Window,
		MinSize: doc.MinSize, Update: doc.Update, Removal: doc.Removal, Repair: doc.Repair,
		Deadline: doc.Deadline, StartDeadline: doc.StartDeadline, Poll: doc.Poll, ListLag: defaultListLag, Protect: doc.Protect,
	}
	g.readSize()
	g.readPorts(doc.Ports)
	g.readVolumes(doc.Volumes)
	g.readArtifacts(doc.Artifacts)
	g.readUnits(doc.Units)
	g.readHooks(doc.Hooks)
	flavor, provider, known := g.readAdapters(doc, opts)
	for _, f := range r.faults[first:] {
		g.unread = append(g.unread, label(f.Key))
	}
	// A value whose fault was reported earlier, or under another group, names no key to keep quiet about.
	if known && r.count-before == len(g.unread) {
		g.describe(flavor, provider)
	}
	g.checkHealth()
	g.checkWithin()
	g.checkSnapshots()
	g.checkWindow()
	g.setPolicyDefaults()
	g.checkPolicies()
	g.warnOfHooks()
	if g.described && r.count == before {
		if err := g.spec.CheckSize(); err != nil {
			g.refuseSize(err)
		}
	}
	return g
}

func nilIfEmpty(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	return list
}

// key returns the path from the top of the file to a key of the group.
func (g *group) key(within string) string {
	if g.inFolder {
		return within
	}
	if within == "" {
		return "groups." + g.name
	}
	return "groups." + g.name + "." + within
}

// refuse reports a fault at a dotted key of the group.
func (g *group) refuse(key, message, hint string) {
	if g.full() {
		g.count++
		return
	}
	g.add(g.node.locate(key, g.at), g.key(key), message, hint)
}

func (g *group) warn(text string) { g.warnings = append(g.warnings, "group "+g.name+": "+text) }

func (g *group) refuseSize(err error) {
	key := "size"
	if g.spec.Names != nil {
		key = "names"
	}
	at := g.node.locate(key, g.at)
	g.addFault(Fault{
		Line: at.line, Column: at.column, Key: g.key(key), Unsafe: true,
		Message: "group " + g.name + ": " + err.Error(), Hint: "choose another size; `ebb destroy` removes a whole group",
	})
}

func (g *group) readSize() {
	size, names := g.node.get("size"), g.node.get("names")
	switch {
	case size == nil && names == nil && !misspelt(g.node, "size") && !misspelt(g.node, "names"):
		g.refuse("size", "group "+g.name+" has neither `size` nor `names`", "add `size: 3`, or `names: [a, b, c]`")
	case size != nil && names != nil:
		g.refuse("names", "group "+g.name+" has both `size` and `names`", "keep one: the names give the size")
	case names != nil && names.kind == nullKind:
		g.refuse("names", "names is empty", "list the names, or write `size: 0` for no instances")
	case names != nil:
		g.spec.Size = len(g.spec.Names)
		seen := map[string]bool{}
		for _, item := range names.items {
			if !item.scalar() {
				continue
			}
			g.checkName(item.at, g.key("names"), "an instance", item.text, instanceName)
			if seen[item.text] {
				g.add(item.at, g.key("names"), quote(item.text)+" is listed twice in names", "keep one of them")
			}
			seen[item.text] = true
		}
	}
	if g.spec.Size > model.MaxSize {
		g.refuse("size", fmt.Sprintf("size %d is over the limit of %d", g.spec.Size, model.MaxSize), "split the group")
	}
}

// groupKeyHint knows keys that people expect in a group, and that go by another name or elsewhere.
func groupKeyHint(key, otherwise string) string {
	switch key {
	case "replicas", "count", "instances":
		return `did you mean "size"?`
	case "dependsOn", "depends_on", "links":
		return `did you mean "needs"?`
	case "command", "image", "env", "files", "unitFile", "reload":
		return "it belongs in a unit: `units: {NAME: {" + key + ": ...}}`"
	case "properties", "listLag":
		return "it belongs beside the provider's `type`"
	case "backup", "backups", "snapshot":
		return `did you mean "snapshots"?`
	case "maintenanceWindow", "maintenance", "schedule":
		return `did you mean "window"?`
	case "tls", "auth", "history":
		return "it belongs beside the flavor's `type`"
	}
	if slices.Contains(hookNames(), key) {
		return "it belongs under `hooks`"
	}
	return otherwise
}
