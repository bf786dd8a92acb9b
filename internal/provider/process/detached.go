package process

import (
	_ "embed"
	"errors"
	"fmt"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/scripted"
)

//go:embed detached.sh
var detachedLibrary string

// detached runs units on a host, each in a session of its own.
type detached struct{}

func (detached) Library() string { return fmt.Sprintf("max_log=%d\n%s", maxLog, detachedLibrary) }

func (detached) Prepare(*model.Subject, []scripted.Program) (string, error) {
	return scripted.Put(`"$dir"/`+writerFile, writerScript), nil
}

func (detached) Launch(_ *model.Subject, p scripted.Program) (string, error) {
	if len(p.Args) == 0 {
		return "", errors.New("its command is empty")
	}
	return fmt.Sprintf("%senviron() { export %s; }\nlaunch %s %s", p.CheckRunnable(), shell.Quote(p.Environ...),
		shell.Quote(p.Name, p.WorkDir), shell.Quote(p.Args...)), nil
}
