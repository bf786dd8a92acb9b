package valkey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// launch is the configuration that a unit gives its server.
type launch struct {
	// values holds the last value of each setting that is given.
	values map[string]string
	// accounts are the names of the accounts that it declares.
	accounts []string
	// certain says that nothing else configures the server: no script, and no file that ebb cannot read.
	certain bool
	// edited is when a file outside the spec was last changed, in Unix time on the node's machine.
	edited int64
	// program is the server's executable, and image its container image. Either may be empty.
	program, image string
}

// storage says where a server keeps its data.
type storage struct {
	Dir       string `json:"dir"`
	Snapshot  string `json:"snapshot"`
	LogDir    string `json:"logDir"`
	LogName   string `json:"logName"`
	NodeTable string `json:"nodeTable"`
	// Logs says that appendonly is on, so that a start loads the log and ignores the snapshot.
	Logs bool `json:"logs"`
}

func defaultStorage() storage {
	return storage{Snapshot: "dump.rdb", LogDir: "appendonlydir", LogName: "appendonly.aof", NodeTable: "nodes.conf"}
}

// with returns the storage as the settings change it.
func (st storage) with(values map[string]string) storage {
	if value, given := values["appendonly"]; given {
		st.Logs = strings.EqualFold(value, "yes")
	}
	st.Dir = cmp.Or(values["dir"], st.Dir)
	st.Snapshot = cmp.Or(values["dbfilename"], st.Snapshot)
	st.LogDir = cmp.Or(values["appenddirname"], st.LogDir)
	st.LogName = cmp.Or(values["appendfilename"], st.LogName)
	st.NodeTable = cmp.Or(values["cluster-config-file"], st.NodeTable)
	return st
}

// storage returns where the server will keep its data. What an uncertain launch does not say is
// taken to stay as it was.
func (l launch) storage(was storage) storage {
	if l.certain {
		was = defaultStorage()
	}
	return was.with(l.values)
}

// readLaunch follows the main unit's command into its files and their includes.
func readLaunch(ctx context.Context, c *model.Cluster, s *model.Launch) launch {
	r := launchReader{launch: launch{values: map[string]string{}}, c: c, in: s.InstanceInfo}
	if len(s.Units) == 0 {
		return r.launch
	}
	r.unit, r.image = &s.Units[0], s.Units[0].Image
	words := r.unit.Command
	for line := range strings.Lines(strings.ReplaceAll(r.unit.UnitText, "\\\n", " ")) {
		if start, ok := strings.CutPrefix(strings.TrimSpace(line), "ExecStart="); ok {
			// The values of variables are systemd's to know.
			words = slices.DeleteFunc(splitWords(start), func(word string) bool { return strings.ContainsAny(word, "$%") })
		}
	}
	if len(words) == 0 {
		return r.launch
	}
	direct := slices.Contains([]string{"valkey-server", "redis-server"}, path.Base(words[0]))
	if r.certain = direct && r.unit.UnitText == ""; direct {
		r.program = words[0]
	}
	r.readArguments(ctx, words[1:], direct)
	if file := r.values["aclfile"]; file != "" {
		r.include(ctx, r.inDir(file))
	}
	return r.launch
}

type launchReader struct {
	launch
	c        *model.Cluster
	in       *model.InstanceInfo
	unit     *model.Unit
	included int
}

func (r *launchReader) readArguments(ctx context.Context, args []string, direct bool) {
	var line []string
	for i, arg := range args {
		switch name, isOption := strings.CutPrefix(arg, "--"); {
		case isOption:
			r.apply(ctx, line)
			line = splitWords(name)
		case len(line) > 0:
			line = append(line, arg)
		case direct && i == 0 || strings.HasSuffix(arg, ".conf"):
			r.include(ctx, arg)
		}
	}
	r.apply(ctx, line)
}

func (r *launchReader) apply(ctx context.Context, words []string) {
	if len(words) < 2 || strings.HasPrefix(words[0], "#") {
		return
	}
	switch name := strings.ToLower(words[0]); name {
	case "include":
		r.include(ctx, r.inDir(words[1]))
	case "user":
		r.accounts = append(r.accounts, words[1])
	default:
		r.values[name] = strings.Join(words[1:], " ")
	}
}

// inDir resolves a path as the server does, which changes its folder as soon as it reads `dir`.
func (r *launchReader) inDir(file string) string {
	if path.IsAbs(file) {
		return file
	}
	return path.Join(r.values["dir"], file)
}

func (r *launchReader) include(ctx context.Context, pattern string) {
	text, ok := r.read(ctx, pattern)
	if r.included++; !ok || r.included > maxIncludes {
		r.certain = false
		return
	}
	for line := range strings.Lines(text) {
		r.apply(ctx, splitWords(line))
	}
}

// read returns the files that match: the unit's own as they will be written, or else the machine's.
func (r *launchReader) read(ctx context.Context, pattern string) (text string, ok bool) {
	if dir, has := layout.Variable(r.unit, "EBB_FILES"); has && strings.HasPrefix(pattern, dir+"/") {
		for _, name := range slices.Sorted(maps.Keys(r.unit.Files)) {
			if matches, _ := path.Match(path.Clean(strings.TrimPrefix(pattern, dir+"/")), name); matches {
				text, ok = text+r.unit.Files[name]+"\n", true
			}
		}
		return text, ok
	}
	text, edited, err := readFiles(ctx, r.c, r.in, pattern)
	r.edited = max(r.edited, edited)
	return text, err == nil
}

var configWord = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\S+`)

// splitWords splits a line of a configuration file.
func splitWords(line string) []string {
	words := configWord.FindAllString(line, -1)
	for i, word := range words {
		if len(word) > 1 && word[0] == '\'' {
			words[i] = strings.ReplaceAll(word[1:len(word)-1], `\'`, "'")
		} else if text, err := strconv.Unquote(word); err == nil && word[0] == '"' {
			words[i] = text
		}
	}
	return words
}

// parseSize reads an amount of memory such as 100mb. It is 0 for anything else.
func parseSize(text string) int64 {
	text = strings.ToLower(text)
	digits := strings.TrimRight(text, "kmgb")
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n * map[string]int64{"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30}[text[len(digits):]]
}

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
