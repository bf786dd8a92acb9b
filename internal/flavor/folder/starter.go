package folder

import (
	"bytes"
	"embed"
	"os"
	"path/filepath"
	"regexp"
)

//go:embed starter
var starter embed.FS

var plainName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,60}[A-Za-z0-9]$`)

// WriteStarter writes a small flavor that needs only a shell. It is named after its folder, if that can be a name.
func WriteStarter(dir string) error {
	files, err := starter.ReadDir("starter")
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	for i := 0; i < len(files) && err == nil; i++ {
		content, _ := starter.ReadFile("starter/" + files[i].Name()) // it has just been listed
		if name := filepath.Base(dir); plainName.MatchString(name) {
			content = bytes.Replace(content, []byte("name: starter"), []byte("name: "+name), 1)
		}
		mode := os.FileMode(0o644)
		if bytes.HasPrefix(content, []byte("#!")) {
			mode = 0o755
		}
		err = os.WriteFile(filepath.Join(dir, files[i].Name()), content, mode)
	}
	return err
}
