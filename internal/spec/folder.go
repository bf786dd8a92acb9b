package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

// Manifest is the name of the file that makes a folder a flavor.
const Manifest = "flavor.yaml"

// maxFolder bounds a packed folder, of which a group's record may hold several.
const maxFolder = 128 << 10

// manifestDoc is a flavor.yaml. Keys with several forms are left as nodes.
type manifestDoc struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	model.Program
	Settings *node               `json:"settings"`
	Ports    *node               `json:"ports"`
	Volumes  *node               `json:"volumes"`
	Secrets  *node               `json:"secrets"`
	Units    *node               `json:"units"`
	Health   *model.HealthSpec   `json:"health"`
	Publish  map[string]string   `json:"publish"`
	Cluster  model.Rules         `json:"cluster"`
	Roles    *node               `json:"roles"`
	Client   *model.Client       `json:"client"`
	Upgrades map[string][]string `json:"upgrades"`
	Guard    string              `json:"guard"`
	Test     *model.FolderTest   `json:"test"`
}

// folder is a flavor's folder while it is being read. Its group holds what it brings to the user's.
type folder struct {
	*group
	doc   manifestDoc
	files map[string]bundle.File
	// file is the manifest's name in messages.
	file string
	// dir is where it is on the machine that has packed it.
	dir string
}

// within has faults reported as those of the manifest.
func (f *folder) within(read func()) {
	r := f.report
	file, owner, generated := r.file, r.owner, r.generated
	r.file = f.file
	read()
	r.file, r.owner, r.generated = file, owner, generated
}

// FolderInfo is what a folder says of itself.
type FolderInfo struct {
	Name, Summary string
	model.Program
	Test *model.FolderTest
}

// ReadFolder checks a flavor's folder by itself.
func ReadFolder(dir string) (*FolderInfo, error) {
	archive, err := packFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("%s is not a flavor: %w", dir, err)
	}
	r := &report{sources: &adapter.Sources{Dir: dir}}
	f, err := openFolder(r, archive, dir)
	if err != nil {
		return nil, fmt.Errorf("%s is not a flavor: %w", dir, err)
	}
	f.within(func() { f.read("") })
	if err := r.err(); err != nil {
		return nil, err
	}
	return &FolderInfo{Name: f.doc.Name, Summary: f.doc.Summary, Program: f.doc.Program, Test: f.doc.Test}, nil
}

func packFolder(dir string) ([]byte, error) {
	if _, err := os.Stat(filepath.Join(dir, Manifest)); err != nil {
		return nil, fmt.Errorf("cannot read its %s: %w", Manifest, withoutPath(err))
	}
	return bundle.Pack(dir, []string{"."})
}

func openFolder(r *report, archive []byte, name string) (*folder, error) {
	if len(archive) > maxFolder {
		return nil, fmt.Errorf("it is over %d KiB when packed; bring programs with `artifacts`", maxFolder>>10)
	}
	files, err := bundle.Files(archive)
	if _, has := files[Manifest]; err != nil || !has {
		return nil, cmp.Or(err, errors.New("it has no "+Manifest))
	}
	return &folder{group: &group{report: r, spec: &model.GroupSpec{}, inFolder: true}, files: files, file: path.Join(name, Manifest)}, nil
}

// readFolder reads a flavor that has `from`, and gives the group what the folder brings.
func (g *group) readFolder(n *node, opts Options) (settings adapter.FlavorSettings, known bool) {
	var from string
	before := g.count
	if g.decode(n.get("from"), g.key("flavor.from"), &from); n.get("type") != nil {
		g.refuse("flavor.type", "a flavor has `type` or `from`, and not both", "keep one")
	}
	fresh := opts.Catalog.Flavors[model.FolderType]
	if g.count > before || fresh == nil {
		return nil, false
	}
	f, err := g.loadFolder(from, opts)
	if err != nil {
		g.refuse("flavor.from", quote(from)+" is not a flavor: "+err.Error(), "name a folder, from the spec's; `ebb flavor new DIR` writes one")
		return nil, false
	}
	f.within(func() { f.read(model.KeyOf(g.stack, cmp.Or(g.spec.Cluster, g.name))) })
	if g.count > before {
		return nil, false
	}
	stored := &model.Folder{
		Program: f.doc.Program, Rules: f.doc.Cluster, Client: f.doc.Client, Upgrades: f.doc.Upgrades, Guard: f.doc.Guard,
		Archive: g.folders[from], Files: map[string]string{}, Env: map[string]model.Value{},
	}
	for name, file := range f.files {
		stored.Files[name] = bundle.Digest(fmt.Append(file.Data, file.Executable))[:8]
	}
	for _, name := range f.spec.Generated {
		stored.Env["EBB_SECRET_"+model.VariableName(name)] = model.Value{Generated: string(model.KeyOf(g.stack, cmp.Or(g.spec.Cluster, g.name))) + "/" + name}
	}
	settings = fresh()
	g.decodeInto(n, settings, g.readSettings(f, n, stored))
	settings.(adapter.FolderSettings).SetFolder(stored)
	g.folder, g.spec.Flavor.Type, g.spec.Settings = f, model.FolderType+"/"+f.doc.Name, stored.Values
	g.shape = stored.Shape
	g.take(f, stored)
	g.warnOfGaps("flavor's step", func(op model.Op) bool { return op == model.OpSettled || op == model.OpLeader || f.doc.Takes(op) })
	return settings, true
}

// loadFolder prefers the copy that came with the spec, which may be from another machine.
func (g *group) loadFolder(from string, opts Options) (f *folder, err error) {
	archive, dir := opts.Folders[from], from
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(opts.Dir, dir)
	}
	if archive == nil && opts.Sealed {
		return nil, adapter.ErrNotCarried
	} else if archive == nil {
		if archive, err = packFolder(dir); err != nil {
			return nil, err
		}
	}
	g.folders[from] = archive
	if f, err = openFolder(g.report, archive, from); err == nil {
		f.dir = dir
	}
	return f, err
}

// checkFolderForSecrets refuses a folder that holds a secret file of the stack, since a folder is stored whole.
func (g *group) checkFolderForSecrets(all *groupSet) {
	if g.folder == nil || g.sources.Sealed {
		return
	}
	secrets := bundle.SecretFiles(&model.StackSpec{Groups: all.specs})
	for _, name := range slices.Sorted(maps.Keys(g.folder.files)) {
		info, err := os.Stat(filepath.Join(g.folder.dir, name))
		if err == nil && slices.ContainsFunc(secrets, func(secret os.FileInfo) bool { return os.SameFile(secret, info) }) {
			g.refuse("flavor.from", "the flavor's folder holds the secret file "+quote(name)+", which would be stored with it", "move the file out of the folder")
		}
	}
}

// read checks the manifest. owner is the group that generates its secrets.
func (f *folder) read(owner model.GroupKey) {
	if f.node = readTree(f.files[Manifest].Data, f.report); f.node == nil || !f.isMap(f.node, Manifest, "`ebb flavor new DIR` writes one") {
		return
	}
	f.node = f.node.without(func(key string) bool { return len(key) > 2 && key[:2] == "x-" })
	f.at = f.node.at
	f.readSecrets(f.node.get("secrets"))
	f.owner = owner
	f.decode(f.node, "", &f.doc)
	for _, key := range []string{"name", "hook", "steps"} {
		if f.node.get(key) == nil && !misspelt(f.node, key) {
			f.refuse(key, "the flavor has no `"+key+"`", "add it")
		}
	}
	if name := f.node.get("name"); name != nil && name.scalar() {
		f.checkName(name.at, "name", "a flavor", f.doc.Name, plainName)
	}
	f.checkProgram()
	f.includeFiles(f.doc.Units)
	f.spec.Generated, f.spec.Health, f.spec.Publish = f.generated, f.doc.Health, f.doc.Publish
	f.readPorts(f.doc.Ports)
	f.readVolumes(f.doc.Volumes)
	f.readUnits(f.doc.Units)
	f.checkHealth()
	f.checkSettings()
	f.checkRules("cluster", f.doc.Cluster)
	if f.doc.Guard != "" {
		f.doc.Guard = f.text(f.node.get("guard"), "guard")
	}
	if c := f.doc.Client; c != nil {
		if _, has := f.spec.Ports[c.Port]; !has {
			f.refuse("client.port", "the flavor has no port "+quote(c.Port), suggest(c.Port, slices.Sorted(maps.Keys(f.spec.Ports))))
		}
		f.checkEnv(f.node.get("client").get("env"), "client.env")
	}
}

func (f *folder) checkProgram() {
	p := &f.doc.Program
	if n := f.node.get("hook"); n != nil && n.scalar() {
		p.Hook = path.Clean(p.Hook)
		file, has := f.files[p.Hook]
		switch first, _, _ := bytes.Cut(file.Data, []byte("\n")); {
		case !has:
			f.refuse("hook", "the folder has no file "+quote(n.text), "name the program by its path in the folder")
		case !file.Executable:
			f.refuse("hook", quote(p.Hook)+" is not executable", "chmod +x it")
		case bytes.HasPrefix(first, []byte("#!")) && bytes.HasSuffix(first, []byte("\r")):
			f.refuse("hook", quote(p.Hook)+" has Windows line ends, so it cannot be run", "save it with LF line ends")
		}
	}
	var known []string
	for _, op := range model.FolderSteps() {
		known = append(known, string(op))
	}
	for _, op := range p.Steps {
		if !slices.Contains(known, string(op)) {
			f.refuse("steps."+string(op), "unknown step "+quote(string(op)), suggest(string(op), known))
		}
	}
	for _, op := range p.OnHost {
		if !p.Takes(op) || !op.HasInstance() {
			f.refuse("onHost."+string(op), quote(string(op))+" is not one of its steps that concern an instance", "remove it")
		}
	}
	for _, needs := range [][]model.Op{
		{model.OpSnapshot, model.OpVerifySnapshot}, {model.OpVerifySnapshot, model.OpRestore}, {model.OpRestore, model.OpSnapshot},
		{model.OpInspect, model.OpExport}, {model.OpExport, model.OpInspect}, {model.OpExport, model.OpRestore},
		{model.OpCheckpoint, model.OpVerify}, {model.OpVerify, model.OpCheckpoint},
	} {
		if p.Takes(needs[0]) && !p.Takes(needs[1]) {
			f.refuse("steps", "the step "+string(needs[0])+" needs "+string(needs[1]), "add it")
		}
	}
	if n := f.node.get("steps"); n != nil && (n.kind == listKind || n.kind == nullKind) && !p.Takes(model.OpObserve) {
		f.refuse("steps", "every flavor has the step observe", "add it")
	}
	if len(f.doc.Upgrades) > 0 && !p.Takes(model.OpVersion) {
		f.refuse("upgrades", "upgrades need the step version", "add it")
	}
}

func (f *folder) checkRules(key string, rules model.Rules) {
	for name, value := range map[string]model.Duration{"settleFor": rules.SettleFor, "startDeadline": rules.StartDeadline} {
		if value == model.Forever {
			f.refuse(key+"."+name, name+" must have an end", "write it like 30s")
		}
	}
}

// includeFiles puts the content of a file of the folder in the place of each {from: PATH}.
func (f *folder) includeFiles(units *node) {
	for i := 0; units != nil && i < len(units.entries); i++ {
		files := units.entries[i].value.get("files")
		for k := 0; files != nil && k < len(files.entries); k++ {
			if e := &files.entries[k]; e.value.get("from") != nil && len(e.value.entries) == 1 {
				e.value = &node{kind: textKind, at: e.value.at, text: f.text(e.value.get("from"), "units."+units.entries[i].key+".files."+e.key)}
			}
		}
	}
}

// text returns the file of the folder that a value names.
func (f *folder) text(name *node, key string) string {
	file, has := f.files[path.Clean(name.text)]
	text, valid := decodeText(file.Data)
	if !has {
		f.add(name.at, key, "the folder has no file "+quote(name.text), suggest(name.text, slices.Sorted(maps.Keys(f.files))))
	} else if !valid {
		f.add(name.at, key, quote(name.text)+" is not UTF-8 text", "save it as UTF-8")
	}
	return text
}

// take adds what the folder brings to the group. What the user has written wins.
func (g *group) take(f *folder, stored *model.Folder) {
	s, brought := g.spec, f.spec
	s.Ports, s.Volumes, s.Publish = merged(brought.Ports, s.Ports), merged(brought.Volumes, s.Volumes), merged(brought.Publish, s.Publish)
	s.Health, s.StartDeadline = cmp.Or(s.Health, brought.Health), cmp.Or(s.StartDeadline, stored.Rules.StartDeadline)
	if s.Cluster == "" {
		s.Generated = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Generated, brought.Generated))))
	}
	units := slices.Clone(brought.Units)
	for _, own := range s.Units {
		i := slices.IndexFunc(units, func(u model.UnitSpec) bool { return u.Name == own.Name })
		if i < 0 {
			units = append(units, own)
			continue
		}
		u := units[i]
		if len(own.Command) == 0 && own.UnitFile == "" {
			own.Command = u.Command
		}
		if len(own.Reload) == 0 {
			own.Reload = u.Reload
		}
		own.Image, own.User, own.Restart = cmp.Or(own.Image, u.Image), cmp.Or(own.User, u.User), cmp.Or(own.Restart, u.Restart)
		own.Env, own.Files, own.SecretFiles = merged(u.Env, own.Env), merged(u.Files, own.Files), merged(u.SecretFiles, own.SecretFiles)
		units[i] = own
	}
	for name, value := range stored.Env {
		if len(units) > 0 && value.IsSecret() && value.Generated == "" { // a setting, which no template may show
			units[0].Env = merged(map[string]model.Value{name: value}, units[0].Env)
		}
	}
	s.Units = units
}
