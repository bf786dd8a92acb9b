package spec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// field is a key that a user may write, and the field of a struct that takes it.
type field struct {
	key   string
	index []int
	typ   reflect.Type
	enum  []string
}

// fieldsOf lists the keys of a struct by its json tags, less those tagged `spec:"-"`.
func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !f.IsExported() || key == "" || key == "-" || f.Tag.Get("spec") == "-" {
			continue
		}
		var enum []string
		if choices := f.Tag.Get("enum"); choices != "" {
			enum = strings.Split(choices, ",")
		}
		fields = append(fields, field{key: key, index: f.Index, typ: f.Type, enum: enum})
	}
	return fields
}

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

// decode fills what into points to. A value that is refused leaves its default in place.
func (r *report) decode(n *node, path string, into any) {
	r.decodeValue(n, path, reflect.ValueOf(into).Elem())
}

func (r *report) decodeValue(n *node, path string, v reflect.Value) {
	if n.kind == brokenKind {
		r.count++
		return
	}
	switch into := v.Addr().Interface().(type) {
	case **node:
		*into = n
	case *json.RawMessage:
		n.eachBroken(func() { r.count++ })
		if n.kind != nullKind {
			*into = n.json()
		}
	case *model.Value:
		r.decodeSecret(n, path, into)
	case *model.Command:
		r.decodeCommand(n, path, into)
	case adapter.Automatic:
		switch {
		case n.scalar() && n.text == auto:
			into.SetAuto()
		case n.scalar():
			r.wrongType(n, path, "auto or a mapping", "write auto, and ebb generates it")
		default:
			r.decodeKind(n, path, v)
		}
	case encoding.TextUnmarshaler:
		if !n.scalar() {
			r.wrongType(n, path, "one value", "")
		} else if err := into.UnmarshalText([]byte(n.text[:min(len(n.text), 100)])); err != nil {
			r.add(n.at, path, label(path)+": "+err.Error(), unitHint(n, into))
		}
	default:
		r.decodeKind(n, path, v)
	}
}

func (n *node) eachBroken(visit func()) {
	if n.kind == brokenKind {
		visit()
	}
	for _, item := range n.items {
		item.eachBroken(visit)
	}
	for _, e := range n.entries {
		e.value.eachBroken(visit)
	}
}

func unitHint(n *node, into encoding.TextUnmarshaler) string {
	switch _, duration := into.(*model.Duration); {
	case !duration:
		return "write a count such as 1, or a percentage such as 25%"
	case n.kind == numberKind:
		return "add a unit: " + strings.TrimPrefix(n.text, "-") + "s"
	}
	return "write a whole number and a unit: ms, s, m, h or d"
}

func (r *report) decodeKind(n *node, path string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		r.decodeValue(n, path, v.Elem())
	case reflect.String:
		switch {
		case n.scalar():
			v.SetString(n.text)
		case n.kind == nullKind:
			r.wrongType(n, path, "text", "give it a value; null and ~ need quotes to be text")
		default:
			r.wrongType(n, path, "text", "put it in quotes if it begins with { or [")
		}
	case reflect.Bool:
		if k, literal := n.typed(); k == boolKind {
			v.SetBool(literal == "true")
		} else {
			r.wrongType(n, path, "true or false", "write true or false, without quotes")
		}
	case reflect.Int, reflect.Int32, reflect.Int64:
		r.decodeInt(n, path, v)
	case reflect.Slice:
		if n.kind != listKind && n.kind != nullKind {
			r.wrongType(n, path, "a list", listHint(n, path))
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), len(n.items), len(n.items)))
		for i, item := range n.items {
			r.decodeValue(item, path+"."+strconv.Itoa(i), v.Index(i))
		}
	case reflect.Map:
		r.decodeMap(n, path, v)
	case reflect.Struct:
		r.decodeStruct(n, path, v, nil)
	default:
		r.add(n.at, path, label(path)+" cannot be set in a spec", "remove it")
	}
}

// typed returns what a scalar stands for where a number or a boolean is expected.
func (n *node) typed() (kind, string) {
	if n.varied {
		return classify(n.text)
	}
	return n.kind, n.literal
}

func (r *report) decodeInt(n *node, path string, v reflect.Value) {
	k, literal := n.typed()
	literal = withoutZeroFraction(literal)
	number, err := strconv.ParseInt(literal, 10, 32)
	switch {
	case k != numberKind:
		r.wrongType(n, path, "a whole number", "write digits, without quotes")
	case strings.ContainsAny(literal, ".eE"):
		r.add(n.at, path, label(path)+" must be a whole number, and is "+n.text, "write digits only")
	case number < 0:
		r.add(n.at, path, label(path)+" cannot be negative", "write 0 or more")
	case err != nil:
		r.add(n.at, path, label(path)+" is too large", "write a smaller number")
	default:
		v.SetInt(number)
	}
}

// withoutZeroFraction takes 3.0, as some programs write a whole number, for 3.
func withoutZeroFraction(literal string) string {
	if whole, fraction, _ := strings.Cut(literal, "."); strings.Trim(fraction, "0") == "" {
		return whole
	}
	return literal
}

func listHint(n *node, path string) string {
	switch {
	case !n.scalar():
		return "write it as [A, B]"
	case strings.Contains(n.text, " ") || strings.HasSuffix(path, ".command"):
		return "write it as [PROGRAM, ARGUMENT], or as [sh, -c, \"...\"] for a shell"
	}
	return "write it as [" + quote(n.text) + "]"
}

func (r *report) isMap(n *node, path, hint string) bool {
	if n.kind != mapKind && n.kind != nullKind {
		r.wrongType(n, path, "a mapping", hint)
		return false
	}
	return true
}

func (r *report) decodeMap(n *node, path string, v reflect.Value) {
	if !r.isMap(n, path, "write it as {NAME: VALUE}") || len(n.entries) == 0 {
		return
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.entries)))
	for _, e := range n.entries {
		value := reflect.New(v.Type().Elem()).Elem()
		r.decodeValue(e.value, join(path, e.key), value)
		v.SetMapIndex(reflect.ValueOf(e.key).Convert(v.Type().Key()), value)
	}
}

// decodeStruct skips the keys in taken, which the caller has read.
func (r *report) decodeStruct(n *node, path string, v reflect.Value, taken []string) {
	fields := fieldsOf(v.Type())
	keys := append(keysOf(fields), taken...)
	if !r.isMap(n, path, "its keys are: "+strings.Join(keys, ", ")) {
		return
	}
	for _, e := range n.entries {
		i, key := slices.Index(keys, e.key), join(path, e.key)
		switch {
		case i < 0:
			r.unknownKey(e, path, keys, fields)
		case i >= len(fields):
		case fields[i].enum != nil && e.value.scalar() && !slices.Contains(fields[i].enum, e.value.text):
			r.add(e.value.at, key, label(key)+" cannot be "+quote(e.value.text), suggest(e.value.text, fields[i].enum))
		default:
			r.decodeValue(e.value, key, v.FieldByIndex(fields[i].index))
		}
	}
}

// unknownKey also finds a key that belongs one level down, such as maxGrowth outside update.
func (r *report) unknownKey(e entry, path string, keys []string, fields []field) {
	hint := suggest(e.key, keys)
	for _, f := range fields {
		if t := f.typ; t.Kind() == reflect.Struct && slices.Contains(keysOf(fieldsOf(t)), e.key) {
			hint = "it belongs under `" + f.key + "`"
		}
	}
	if slices.Contains(keys, "provider") {
		hint = groupKeyHint(e.key, hint)
	}
	where := " at the top level"
	if path != "" {
		where = " in " + label(path)
	}
	r.add(e.at, join(path, e.key), "unknown key "+quote(e.key)+where, hint)
}

func (r *report) decodeCommand(n *node, path string, into *model.Command) {
	before := r.count
	switch n.kind {
	case listKind:
		r.decode(n, path, &into.Command)
	case mapKind:
		r.decodeStruct(n, path, reflect.ValueOf(into).Elem(), nil)
	default:
		r.wrongType(n, path, "a list of arguments", "write it as [PROGRAM, ARGUMENT], or as [sh, -c, \"...\"] for a shell")
	}
	if r.count > before {
		return
	}
	if len(into.Command) == 0 || into.Command[0] == "" {
		r.add(n.at, path, label(path)+" names no program", "write it as [PROGRAM, ARGUMENT], or as {command: [PROGRAM], timeout: 1m}")
	}
	r.checkEnv(n.get("env"), path+".env")
	r.checkTimeout(n.get("timeout"), path+".timeout", into.Timeout)
}

func (r *report) wrongType(n *node, path, want, hint string) {
	switch {
	case n.kind == brokenKind:
		r.count++
		return
	case hint == "" && n.kind == nullKind:
		hint = "give it a value, or remove the key for its default"
	case hint == "":
		hint = "write it without brackets"
	}
	r.add(n.at, path, label(path)+" must be "+want+", and is "+n.describe(), hint)
}

// label shortens a path for a message: the line says which group it is in.
func label(path string) string {
	rest, ok := strings.CutPrefix(path, "groups.")
	if !ok {
		return path
	}
	if _, within, ok := strings.Cut(rest, "."); ok {
		return within
	}
	return "group " + rest
}
