package spec

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// schema is the part of JSON Schema that a spec needs.
type schema struct {
	Dialect    string             `json:"$schema,omitempty"`
	Title      string             `json:"title,omitempty"`
	Ref        string             `json:"$ref,omitempty"`
	Type       []string           `json:"type,omitempty"`
	Enum       []any              `json:"enum,omitempty"`
	Pattern    string             `json:"pattern,omitempty"`
	Minimum    *int               `json:"minimum,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Patterns   map[string]*schema `json:"patternProperties,omitempty"`
	// Others is false, or the schema of the values of all other keys.
	Others      any                `json:"additionalProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	OneOf       []*schema          `json:"oneOf,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
}

// Schema returns a JSON Schema of the spec, for editors. It knows keys and types; Parse checks more.
func Schema(catalog adapter.Catalog) []byte {
	top := structSchema(reflect.TypeFor[stackDoc]())
	top.Dialect, top.Title, top.Type = "http://json-schema.org/draft-07/schema#", "ebb spec", []string{"object"}
	top.Required = []string{"version", "stack", "groups"}
	top.Patterns = map[string]*schema{"^x-": {}}
	top.Properties["version"] = &schema{Enum: []any{Version}}
	top.Properties["vars"] = mapOf(&schema{Type: []string{"string", "number", "boolean", "null"}})
	top.Properties["groups"] = mapOf(groupSchema(catalog))
	text := ref("text")
	top.Definitions = map[string]*schema{
		"variable": {Type: []string{"string"}, Pattern: `\$\{var\.`},
		"text":     {Type: []string{"string", "number", "boolean"}},
		"count":    orVariable(&schema{Type: []string{"integer"}, Minimum: new(0)}),
		"amount":   anyOf(ref("count"), &schema{Type: []string{"string"}, Pattern: `^[0-9]+ *%?$`}),
		"duration": orVariable(&schema{Type: []string{"string", "integer"}, Pattern: `^(forever|never|0|([0-9.]+(ns|us|µs|ms|s|m|h|d))+)$`}),
		"value":    anyOf(text, structSchema(reflect.TypeFor[secretDoc]())),
		"command":  anyOf(listOf(text), structSchema(reflect.TypeFor[model.Command]())),
	}
	data, _ := json.MarshalIndent(top, "", "  ") // it holds only maps, lists and scalars
	return append(data, '\n')
}

func groupSchema(catalog adapter.Catalog) *schema {
	g := structSchema(reflect.TypeFor[groupDoc]())
	g.Required = []string{"provider"}
	g.OneOf = []*schema{{Required: []string{"size"}}, {Required: []string{"names"}}}
	g.Properties["provider"] = adapterSchema(catalog.Providers, map[string]*schema{"listLag": ref("duration"), "properties": mapOf(&schema{})})
	g.Properties["flavor"] = adapterSchema(catalog.BuiltInFlavors(), nil)
	folder := &schema{Type: []string{"object"}, Properties: map[string]*schema{"from": ref("text")}, Required: []string{"from"}}
	g.Properties["flavor"].AnyOf = append(g.Properties["flavor"].AnyOf, folder)
	g.Properties["ports"] = anyOf(listOf(ref("text")), mapOf(anyOf(ref("count"), &schema{Type: []string{"null"}})))
	g.Properties["volumes"] = anyOf(listOf(ref("text")), mapOf(schemaOf(reflect.TypeFor[model.VolumeSpec]())))
	unit := schemaOf(reflect.TypeFor[model.UnitSpec]())
	unit.Properties["files"] = mapOf(ref("value"))
	g.Properties["units"], g.Properties["secrets"] = mapOf(unit), mapOf(&schema{Enum: []any{generate}})
	hooks := structSchema(reflect.TypeFor[hookDefaults]())
	for _, name := range hookNames() {
		hooks.Properties[name] = ref("command")
	}
	g.Properties["hooks"] = hooks
	return g
}

func adapterSchema[S adapter.Describer](kinds map[string]func() S, own map[string]*schema) *schema {
	short := &schema{}
	forms := orVariable(short)
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		short.Enum = append(short.Enum, name)
		long := structSchema(reflect.TypeOf(kinds[name]()).Elem())
		maps.Copy(long.Properties, own)
		long.Properties["type"], long.Required = orVariable(&schema{Enum: []any{name}}), []string{"type"}
		forms.AnyOf = append(forms.AnyOf, long)
	}
	return forms
}

func schemaOf(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[*node](), reflect.TypeFor[json.RawMessage]():
		return &schema{}
	case reflect.TypeFor[model.Duration]():
		return ref("duration")
	case reflect.TypeFor[model.Amount]():
		return ref("amount")
	case reflect.TypeFor[model.Value]():
		return ref("value")
	case reflect.TypeFor[model.Command]():
		return ref("command")
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Struct:
		if reflect.PointerTo(t).Implements(reflect.TypeFor[adapter.Automatic]()) {
			return anyOf(&schema{Enum: []any{auto}}, ref("variable"), structSchema(t))
		}
		return structSchema(t)
	case reflect.Slice:
		return listOf(schemaOf(t.Elem()))
	case reflect.Map:
		return mapOf(schemaOf(t.Elem()))
	case reflect.Bool:
		return orVariable(&schema{Type: []string{"boolean"}})
	case reflect.String:
		return ref("text")
	}
	return ref("count")
}

func structSchema(t reflect.Type) *schema {
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Others: false}
	for _, f := range fieldsOf(t) {
		s.Properties[f.key] = schemaOf(f.typ)
		if f.enum != nil {
			choices := &schema{}
			for _, choice := range f.enum {
				choices.Enum = append(choices.Enum, choice)
			}
			s.Properties[f.key] = orVariable(choices)
		}
	}
	return s
}

func ref(name string) *schema        { return &schema{Ref: "#/definitions/" + name} }
func anyOf(forms ...*schema) *schema { return &schema{AnyOf: forms} }
func orVariable(s *schema) *schema   { return anyOf(s, ref("variable")) }
func listOf(item *schema) *schema    { return &schema{Type: []string{"array", "null"}, Items: item} }
func mapOf(value *schema) *schema    { return &schema{Type: []string{"object", "null"}, Others: value} }
