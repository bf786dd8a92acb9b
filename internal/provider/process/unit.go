package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

// A note is a file about a unit in its instance's folder, named UNIT.NOTE.
type note string

const (
	// pidNote names the unit's process. It is written before the program runs, and removed only
	// when the whole process group has ended.
	pidNote note = "pid"
	// stoppingNote says that the group has been asked to end, and since when.
	stoppingNote note = "stopping"
	exitNote     note = "exit"
	// loadedNote is the digest of the files that the process last started or reloaded with.
	loadedNote note = "loaded"
	// writerNote names the process that writes the log.
	writerNote note = "log-writer"
	logNote    note = "log"
	oldLogNote note = "log.1"
)

// unit is one unit of a local instance.
type unit struct {
	group    model.GroupKey
	instance string
	dir      string
	name     string
}

func (u unit) path(n note) string { return filepath.Join(u.dir, u.name+"."+string(n)) }

func (u unit) read(n note) string {
	text, _ := os.ReadFile(u.path(n)) // but for pidNote, a lost note only costs a repeat
	return string(text)
}

func (u unit) write(n note, text string) error { return os.WriteFile(u.path(n), []byte(text), 0o600) }

func (u unit) remove(n note) { _ = os.Remove(u.path(n)) }

// process returns the unit's last process, or the zero ID. A note that was cut short belongs to a
// process that never got through the gate.
func (u unit) process() (proc.ID, error) {
	text, err := os.ReadFile(u.path(pidNote))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return proc.ID{}, fmt.Errorf("cannot tell whether unit %s runs: %w", u.name, err)
	}
	id, _ := proc.Parse(string(text))
	return id, nil
}

// left reports whether the dead process has left others behind.
func (u unit) left(id proc.ID) bool { return id.Left("EBB_ID="+u.instance, u.output()) }

// unitsIn returns the known units, and after them any other that has a process in the folder.
func unitsIn(dir string, known []string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), "."+string(pidNote)); ok && !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	return known, nil
}

func writeFiles(dir string, u model.Unit) error {
	names, err := unitdir.FileNames(u)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := replaceFile(path, u.Files[name]); err != nil {
			return err
		}
	}
	return nil
}

// replaceFile changes a file in one step, and leaves it alone if it has the content already.
func replaceFile(path, content string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return nil
	}
	next := path + ".ebb-new"
	if err := os.WriteFile(next, []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(next, path)
}
