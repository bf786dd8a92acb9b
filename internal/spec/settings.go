package spec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// roleSetting is the setting that a folder with roles has.
const roleSetting = "role"

// settingDoc declares a setting of a folder. One without a default must be given.
type settingDoc struct {
	Type    string   `json:"type" enum:"text,number,bool,duration,list,secret"`
	Default *node    `json:"default"`
	Choices []string `json:"choices"`
	// Live says that only the hook program reads it, so that a change restarts nothing.
	Live bool   `json:"live"`
	Help string `json:"help"`
}

// declared returns the folder's settings in their order, its roles among them.
func (f *folder) declared() (names []string, docs map[string]settingDoc) {
	docs = map[string]settingDoc{}
	if n := f.doc.Settings; n != nil && f.isMap(n, "settings", "write it as {NAME: {type: text, default: VALUE}}") {
		for _, e := range n.entries {
			doc := settingDoc{Type: "text"}
			f.decode(e.value, "settings."+e.key, &doc)
			names, docs[e.key] = append(names, e.key), doc
		}
	}
	if n := f.doc.Roles; n != nil && f.isMap(n, "roles", "write it as {NAME: {quorum: true}}") && len(n.entries) > 0 {
		doc := settingDoc{Type: "text", Default: &node{kind: textKind, text: n.entries[0].key}}
		for _, e := range n.entries {
			doc.Choices = append(doc.Choices, e.key)
		}
		names, docs[roleSetting] = append(names, roleSetting), doc
	}
	return names, docs
}

func (f *folder) checkSettings() {
	names, docs := f.declared()
	if n := f.doc.Settings; n != nil {
		f.checkVariableNames(n.entries, "settings", "a setting", "EBB_SETTING_")
		for _, e := range n.entries {
			if slices.Contains([]string{"from", "type", "tls", "auth", roleSetting}, e.key) {
				f.add(e.at, "settings."+e.key, "ebb has its own meaning for "+quote(e.key), "rename it")
			}
		}
	}
	for _, name := range names {
		doc := docs[name]
		if len(doc.Choices) > 0 && doc.Type != "text" {
			f.refuse("settings."+name+".choices", "only a setting of the type text can have choices", "remove them, or the type")
		}
		if doc.Default != nil {
			f.readSetting(doc.Default, "settings."+name+".default", doc)
		}
	}
	for _, role := range docs[roleSetting].Choices {
		if n := f.doc.Roles.get(role); n != nil {
			var rules model.Rules
			f.decode(n, "roles."+role, &rules)
			f.checkRules("roles."+role, rules)
		}
	}
}

// readSettings fills in the values of a folder's settings and the rules of its role. It returns their keys.
func (g *group) readSettings(f *folder, n *node, stored *model.Folder) (keys []string) {
	names, docs := f.declared()
	values, shape := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for _, name := range names {
		doc, written := docs[name], n.get(name)
		if written == nil {
			written = doc.Default
		}
		if written == nil {
			if !misspelt(n, name) {
				g.refuse("flavor", "flavor "+f.doc.Name+" needs the setting "+quote(name), strings.TrimSuffix("add it beside `from`: "+doc.Help, ": "))
			}
			continue
		}
		if values[name], stored.Env["EBB_SETTING_"+model.VariableName(name)] = g.readSetting(written, g.key("flavor."+name), doc); !doc.Live {
			shape[name] = values[name]
		}
		if rules := f.doc.Roles.get(written.text); name == roleSetting && rules != nil {
			g.decode(rules, g.key("flavor.role"), &stored.Rules)
		}
	}
	stored.Values, _ = json.Marshal(values) // each is JSON
	text, _ := json.Marshal(shape)
	stored.Shape = string(text)
	return names
}

// readSetting returns a value as JSON, and as that of a variable.
func (r *report) readSetting(n *node, key string, doc settingDoc) (json.RawMessage, model.Value) {
	switch doc.Type {
	case "number":
		return readAs[int](r, n, key)
	case "bool":
		return readAs[bool](r, n, key)
	case "duration":
		return readAs[model.Duration](r, n, key)
	case "list":
		list := []string{}
		r.decode(n, key, &list)
		data, _ := json.Marshal(list) // plain data
		return data, model.Value{Text: strings.Join(list, "\n")}
	case "secret":
		var secret model.Value
		before := r.count
		if r.decode(n, key, &secret); r.count == before && secret.SecretFile == "" && secret.SecretEnv == "" {
			r.add(n.at, key, label(key)+" must name a secret of your own", "write {secretFile: PATH} or {secretEnv: NAME}")
		}
		data, _ := json.Marshal(secret) // plain data
		return data, secret
	}
	if len(doc.Choices) > 0 && n.scalar() && !slices.Contains(doc.Choices, n.text) {
		r.add(n.at, key, label(key)+" cannot be "+quote(n.text), suggest(n.text, doc.Choices))
	}
	return readAs[string](r, n, key)
}

func readAs[T int | bool | string | model.Duration](r *report, n *node, key string) (json.RawMessage, model.Value) {
	var value T
	r.decode(n, key, &value)
	data, _ := json.Marshal(value) // plain data
	return data, model.Value{Text: fmt.Sprint(value)}
}
