package tofu

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// maxModuleSize leaves room in one record of the store for several revisions of a spec.
const maxModuleSize = 64 << 10

// module maps the path of each file of a module to the file.
type module map[string]model.SourceFile

func readModule(sources *adapter.Sources, path string) (m module, err error) {
	if m, err = sources.Folder(path, maxModuleSize, leftOut); errors.As(err, new(*adapter.TooLargeError)) {
		return nil, fmt.Errorf("it is stored with the spec, and holds more than %d KiB", maxModuleSize>>10)
	} else if err != nil {
		return nil, err
	}
	if len(m.sources(".")) == 0 {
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

// sources names the configuration files in a folder of the module, in order.
func (m module) sources(folder string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(path string) bool {
		ext := filepath.Ext(strings.TrimSuffix(path, ".json"))
		return ext != ".tf" && ext != ".tofu" || filepath.Dir(path) != folder
	})
}

// parse returns as much of a folder's configuration as can be read, and whether that is all of it.
// Syntax errors are left for tofu to report.
func (m module) parse(folder string) (body hcl.Body, complete bool) {
	var files []*hcl.File
	parser, complete := hclparse.NewParser(), true
	for _, path := range m.sources(folder) {
		parse := parser.ParseHCL
		if strings.HasSuffix(path, ".json") {
			parse = parser.ParseJSON
		}
		parsed, faults := parse(m[path].Data, path)
		files, complete = append(files, parsed), complete && !faults.HasErrors()
	}
	return hcl.MergeFiles(files), complete
}

// blocksOf returns the blocks of one kind, and whether all of them are well formed.
func blocksOf(body hcl.Body, kind string, labels ...string) (blocks hcl.Blocks, complete bool) {
	content, _, faults := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: kind, LabelNames: labels}}})
	return content.Blocks, !faults.HasErrors()
}

// variables lists what the root module declares. After a syntax error, the list may not be complete.
func (m module) variables() (names []string, complete bool) {
	body, parsed := m.parse(".")
	blocks, wellFormed := blocksOf(body, "variable", "name")
	for _, block := range blocks {
		names = append(names, block.Labels[0])
	}
	return names, parsed && wellFormed
}

// declares is true of every name in a module with a syntax error, so that the user hears of that error
// and not of a missing variable.
func (m module) declares(variable string) bool {
	names, complete := m.variables()
	return !complete || slices.Contains(names, variable)
}

func (m module) hasBackend() bool {
	body, _ := m.parse(".")
	settings, _ := blocksOf(body, "terraform")
	return slices.ContainsFunc(settings, func(block *hcl.Block) bool {
		backends, wellFormed := blocksOf(block.Body, "backend", "type")
		clouds, _ := blocksOf(block.Body, "cloud")
		return len(backends)+len(clouds) > 0 || !wellFormed
	})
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
