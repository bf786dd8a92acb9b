package layout

import (
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

var scriptFlag = regexp.MustCompile(`^-[a-z]*c$`)

// Arguments returns the words that may reach the unit's program: those of its command, of a script
// that it gives to a shell, of a script among its files that the command names, and of its unit file.
// It does not see into a program that wraps the server.
func Arguments(u *model.Unit) (words []string) {
	for i, arg := range u.Command {
		script, isFile := u.Files[path.Base(arg)]
		switch {
		case i > 0 && scriptFlag.MatchString(u.Command[i-1]):
			words = append(words, scriptWords(u, arg)...)
		case isFile && (i == 0 || strings.HasSuffix(u.Command[i-1], "sh")):
			words = append(words, scriptWords(u, script)...)
		default:
			words = append(words, arg)
		}
	}
	return append(words, scriptWords(u, u.UnitText)...)
}

func scriptWords(u *model.Unit, script string) (words []string) {
	unquote := strings.NewReplacer(`"`, "", `'`, "")
	lookUp := func(name string) string {
		if value, ok := Variable(u, name); ok {
			return value
		}
		return "$" + name
	}
	for line := range strings.Lines(script) {
		for word := range strings.FieldsSeq(line) {
			if strings.HasPrefix(word, "#") {
				break
			}
			if bare := unquote.Replace(word); bare != word {
				words = append(words, os.Expand(bare, lookUp))
			} else if word != `\` {
				words = append(words, strings.Fields(os.Expand(word, lookUp))...)
			}
		}
	}
	return words
}

// FlagValues returns each value that Arguments give to a flag with one of these names.
func FlagValues(u *model.Unit, names ...string) (values []string) {
	words := Arguments(u)
	for i, word := range words {
		name, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
		switch {
		case !strings.HasPrefix(word, "-") || !slices.Contains(names, name):
		case joined:
			values = append(values, value)
		case i+1 < len(words):
			values = append(values, words[i+1])
		}
	}
	return values
}

// Folder is where a member keeps data. A volume keeps its ID when it is mounted elsewhere, so two
// folders are the same if their Volume and Path are.
type Folder struct {
	// Volume is the ID of the volume that holds it, and Path is then relative to that volume.
	Volume string `json:"volume,omitempty"`
	Path   string `json:"path"`
}

// FolderOf locates a path that the subject's program is given.
func FolderOf(s *model.Launch, dir string) Folder {
	if !path.IsAbs(dir) {
		dir = path.Join(s.Spec.Dir, dir)
	}
	found := Folder{Path: path.Clean(dir)}
	for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
		volume := s.Volumes[name]
		rest, inside := strings.CutPrefix(path.Clean(dir)+"/", path.Clean(volume.Path)+"/")
		if inside && volume.Path != "" && (found.Volume == "" || len(rest) < len(found.Path)) {
			if found = (Folder{Volume: volume.ID, Path: path.Clean(rest)}); volume.ID == "" {
				found.Volume = newVolume + name
			}
		}
	}
	return found
}

const newVolume = "the new volume "

// Describe names the folder as the spec of the instance does.
func (f Folder) Describe(in *model.InstanceInfo) string {
	volume := f.Volume
	for name, attached := range in.Volumes {
		if attached.ID == f.Volume {
			volume = "the volume " + name
		}
	}
	switch {
	case f.Volume == "":
		return f.Path
	case f.Path == ".":
		return volume
	}
	return f.Path + " in " + volume
}

// ByReplacement ends the refusal of a change that only new members can take.
const ByReplacement = "Leave that as it is, or apply it with `update: {strategy: replace}`, so that new members take over from the old ones"

// CheckMove refuses a restart after which a member would look for what it keeps in another folder.
func CheckMove(what string, now, next *model.Launch, from, to Folder) error {
	if from == to {
		return nil
	}
	return model.Refusef("its %s is in %s, and it would start without it in %s. %s",
		what, from.Describe(now.InstanceInfo), to.Describe(next.InstanceInfo), ByReplacement)
}

// CheckPort refuses a restart that changes a port which the cluster has on record.
func CheckPort(name string, now, next *model.Launch) error {
	if now.Ports[name] == next.Ports[name] {
		return nil
	}
	return model.Refusef("the cluster has its %s port on record, and could not reach it at another. %s", name, ByReplacement)
}
