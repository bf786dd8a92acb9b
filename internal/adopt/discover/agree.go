package discover

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/origin"
)

// agree returns each setting as one template that gives every member the value that it has now.
func agree(found []origin.Found, skip []string) (map[string]string, error) {
	all := map[string]origin.Setting{}
	for _, f := range found {
		maps.Copy(all, f.Settings)
	}
	settings := map[string]string{}
	var conflicts []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if slices.Contains(skip, name) && !all[name].Vital {
			continue
		}
		text, odd := common(found, name, !all[name].Placed)
		if odd != nil {
			text, odd = common(found, name, false)
		}
		if settings[name] = text; odd == nil {
			continue
		}
		remedy := "or leave it out with --skip " + name
		if all[name].Vital {
			remedy = "since their data depends on it"
		}
		conflicts = append(conflicts, fmt.Sprintf("%s is %s at %s, and %s at %s: make them alike, %s",
			name, shown(found[0], name), found[0].Name, shown(*odd, name), odd.Name, remedy))
	}
	if len(conflicts) > 0 {
		return nil, fmt.Errorf("a group has one template, and the members differ:\n  %s", strings.Join(conflicts, "\n  "))
	}
	return settings, nil
}

func shown(f origin.Found, name string) string {
	if setting, ok := f.Settings[name]; ok {
		return strconv.Quote(setting.Value)
	}
	return "not set"
}

// common returns the text that all members have for a setting, or a member that differs.
func common(found []origin.Found, name string, verbatim bool) (text string, odd *origin.Found) {
	for i, f := range found {
		setting, ok := f.Settings[name]
		own := literal(setting.Value)
		if !verbatim {
			own = generalize(setting.Value, f)
		}
		if i > 0 && (own != text || !ok || shown(found[0], name) == "not set") {
			return "", &found[i]
		}
		text = own
	}
	return text, nil
}

// literal keeps text from being read as a template or a variable.
func literal(text string) string {
	return strings.NewReplacer("{", `{{"{"}}`, "$", `{{"$"}}`).Replace(text)
}

// generalize puts templates in place of the member's own folders, address and ports.
func generalize(text string, f origin.Found) string {
	names := map[string]string{f.Address: "{{.Address}}"}
	for name, port := range f.Ports {
		names[strconv.Itoa(port)] = "{{.Ports." + name + "}}"
	}
	for name, folder := range f.Setup.Volumes {
		names[folder] = "{{.Volumes." + name + "}}"
	}
	var choices []string
	for _, own := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return len(b) - len(a) }) {
		pattern := regexp.QuoteMeta(strings.ToValidUTF8(own, "")) + `\b`
		if !strings.HasPrefix(own, "/") {
			pattern = `\b` + pattern
		}
		choices = append(choices, pattern)
	}
	var out strings.Builder
	end := 0
	for _, at := range regexp.MustCompile(strings.Join(choices, "|")).FindAllStringIndex(text, -1) {
		if template, ok := names[text[at[0]:at[1]]]; ok {
			out.WriteString(literal(text[end:at[0]]) + template)
			end = at[1]
		}
	}
	return out.String() + literal(text[end:])
}
