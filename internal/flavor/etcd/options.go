package etcd

import (
	"cmp"
	"math"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// options are the flags that a member runs with, whether they come as arguments, as variables or
// from a configuration file.
type options struct {
	*model.Launch
	unit  *model.Unit
	flags map[string]string
	// file is the configuration file. With one that is not among the unit's files, flags is empty.
	file   string
	unread bool
}

// optionsOf reads a subject that has been configured.
func optionsOf(s *model.Launch) options {
	o := options{Launch: s, unit: &model.Unit{}}
	if len(s.Units) > 0 {
		o.unit = &s.Units[0]
	}
	words := layout.Arguments(o.unit)
	// A word may set a variable too, as after `env` or in a script.
	o.flags = parseFlags(words, slices.Concat(o.unit.Env, o.unit.Secrets, words))
	if o.file = o.flags["config-file"]; o.file != "" {
		text, among := o.unit.Files[path.Base(o.file)]
		var err error
		o.flags, err = parseConfig(text)
		o.unread = !among || err != nil
	}
	return o
}

// folders are where a member keeps its data.
type folders struct {
	Data layout.Folder `json:"data"`
	Log  layout.Folder `json:"log"`
}

func (o options) folders() folders {
	if o.unread { // all that is known is which file says so
		return folders{Data: layout.Folder{Path: "the folder that " + o.file + " names"}}
	}
	return folders{Data: layout.FolderOf(o.Launch, o.dataDir()), Log: layout.FolderOf(o.Launch, o.logDir())}
}

func (o options) dataDir() string {
	return cmp.Or(o.flags["data-dir"], cmp.Or(o.flags["name"], "default")+".etcd")
}

func (o options) logDir() string {
	return cmp.Or(o.flags["wal-dir"], path.Join(o.dataDir(), "member", "wal"))
}

func (o options) forcesNewCluster() bool {
	on, _ := strconv.ParseBool(o.flags["force-new-cluster"]) // etcd does not start with any other value
	return on
}

// quota returns the most bytes that the member's database may have.
func (o options) quota() int64 {
	switch given, _ := strconv.ParseInt(o.flags["quota-backend-bytes"], 10, 64); {
	case given < 0:
		return math.MaxInt64
	case given > 0:
		return given
	}
	return 2 << 30 // etcd's default
}

// lacks reports whether a flag lists URLs, and none of them has this scheme and port.
func (o options) lacks(flag, scheme string, port int) bool {
	for text := range strings.SplitSeq(o.flags[flag], ",") {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || strings.Contains(text, "$") || u.Scheme+"://" == scheme && u.Port() == strconv.Itoa(port) {
			return false
		}
	}
	return true
}

// optionsIn reads the user's own settings, with templates unexpanded.
func optionsIn(spec *model.SpecInfo) options {
	if len(spec.Units) == 0 {
		return optionsOf(&model.Launch{})
	}
	u := model.Unit{Command: spec.Units[0].Command, UnitText: spec.Units[0].UnitText}
	for name, value := range spec.Units[0].Env {
		u.Env = append(u.Env, name+"="+value.Text)
	}
	return optionsOf(&model.Launch{Units: []model.Unit{u}})
}

// warnings returns the risks in how the user starts members.
func warnings(spec *model.SpecInfo) (found []string) {
	o := optionsIn(spec)
	if o.file != "" {
		found = append(found, "with --config-file etcd ignores what ebb sets, so no member can be added or replaced: give its settings as ETCD_ variables")
	}
	for _, flag := range []string{"data-dir", "wal-dir"} {
		dir := o.flags[flag]
		if dir != "" && !strings.Contains(dir, ".Volumes") && !strings.Contains(dir, "$") && !strings.HasSuffix(dir, "{{") {
			found = append(found, "its "+flag+" is outside its volumes, so ebb does not retain that data when a member goes: use {{.Volumes.data}}")
		}
	}
	if o.forcesNewCluster() {
		found = append(found, "with force-new-cluster a member leaves the others at each start: remove it")
	}
	if o.flags["initial-cluster-state"] == "new" {
		found = append(found, "with --initial-cluster-state=new a member that has lost its data founds an empty cluster: remove it")
	}
	return found
}
