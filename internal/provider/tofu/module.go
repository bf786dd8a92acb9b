package tofu

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxModuleSize leaves room in one record of the store for several revisions of a spec.
const maxModuleSize = 64 << 10

var errTooLarge = fmt.Errorf("it is stored with the spec, and holds more than %d KiB", maxModuleSize>>10)

// module maps the path of each file of a module to the file.
type module map[string]file

type file struct {
	Data       []byte `json:"data"`
	Executable bool   `json:"executable,omitempty"`
}

func readModule(dir string) (module, error) {
	m, size, root := module{}, int64(0), os.DirFS(dir)
	var read func(folder string) error
	read = func(folder string) error {
		entries, err := fs.ReadDir(root, folder)
		for _, entry := range entries {
			if err != nil || leftOut(entry.Name()) {
				continue
			}
			path := filepath.Join(folder, entry.Name())
			// Links are followed, and the system's limit on them ends a loop.
			var info fs.FileInfo
			switch info, err = fs.Stat(root, path); {
			case err != nil:
			case info.IsDir():
				err = read(path)
			case info.Mode().IsRegular():
				if size += info.Size(); size > maxModuleSize {
					return errTooLarge
				}
				f := file{Executable: info.Mode()&0o100 != 0}
				f.Data, err = fs.ReadFile(root, path)
				m[path] = f
			}
		}
		return err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, errors.New("there is no such folder")
	}
	if err := read("."); err != nil {
		return nil, err
	}
	if native, inJSON := m.sources(); len(native)+len(inJSON) == 0 {
		return nil, errors.New("it has no .tf file")
	}
	return m, nil
}

// leftOut names what tools and editors leave in a module's folder, and what only describes it. A
// change there must not replace machines.
func leftOut(name string) bool {
	if name == ".terraform.lock.hcl" {
		return false
	}
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.Contains(name, ".tfstate") ||
		strings.HasSuffix(name, ".md") || name == "ebb.yaml"
}

// sources returns the configuration files of the root module.
func (m module) sources() (native, inJSON [][]byte) {
	for path, f := range m {
		base, isJSON := strings.CutSuffix(path, ".json")
		switch ext := filepath.Ext(base); {
		case ext != ".tf" && ext != ".tofu" || filepath.Dir(path) != ".":
		case isJSON:
			inJSON = append(inJSON, f.Data)
		default:
			native = append(native, f.Data)
		}
	}
	return native, inJSON
}

// variables lists what the module declares. It may name too many, such as one in a block comment,
// which costs a warning that nobody sees.
func (m module) variables() []string {
	var names []string
	native, inJSON := m.sources()
	block := regexp.MustCompile(`(?m)^[\x{feff} \t]*variable\s*"?([\pL\pN_-]+)"?\s*\{`)
	for _, source := range native {
		for _, match := range block.FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
	}
	for _, source := range inJSON {
		names = append(names, keysUnder(source, "variable")...)
	}
	return names
}

func (m module) declares(variable string) bool { return slices.Contains(m.variables(), variable) }

func (m module) hasBackend() bool {
	native, inJSON := m.sources()
	block := regexp.MustCompile(`(?m)^\s*(terraform\s*\{\s*)?backend\s+"\w+"\s*\{|terraform\s*\{\s*cloud\s*\{`)
	return slices.ContainsFunc(native, block.Match) || slices.ContainsFunc(inJSON, func(source []byte) bool {
		keys := keysUnder(source, "terraform")
		return slices.Contains(keys, "backend") || slices.Contains(keys, "cloud")
	})
}

// keysUnder lists the keys of a top-level block in the JSON syntax, which allows an object or a list
// of them. Faults are left for tofu to word.
func keysUnder(source []byte, block string) (keys []string) {
	var top map[string]json.RawMessage
	_ = json.Unmarshal(source, &top)
	objects := make([]map[string]json.RawMessage, 1)
	if json.Unmarshal(top[block], &objects[0]) != nil {
		_ = json.Unmarshal(top[block], &objects)
	}
	for _, object := range objects {
		keys = slices.AppendSeq(keys, maps.Keys(object))
	}
	return keys
}

// digest is part of the revision, so it must stay the same from one release to the next.
func (m module) digest() string {
	sum := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(m)) {
		fmt.Fprintf(sum, "%q %d\n%s", path, len(m[path].Data), m[path].Data)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

func (m module) unpack(dir string) error {
	for path, f := range m {
		mode := fs.FileMode(0o600)
		if f.Executable {
			mode = 0o700
		}
		if !filepath.IsLocal(path) {
			return fmt.Errorf("the stored module has a file outside its folder: %s", path)
		}
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, f.Data, mode); err != nil {
			return err
		}
	}
	return nil
}
